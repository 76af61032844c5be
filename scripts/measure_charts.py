"""Time `plot` on six leads of a simulated 0.25° globe.

python scripts/measure_charts.py SCRATCH_FOLDER
"""

import json
import sys
from pathlib import Path

import numpy as np
import xarray as xr
from measuring import run_command
from waves import write_waves

_SURFACE = (
    *("mean_sea_level_pressure", "2m_temperature"),
    *("10m_u_component_of_wind", "10m_v_component_of_wind"),
)


def write_forecast(folder: Path) -> Path:
    """The waves as a forecast. It is not marked as simulated, so that coasts are drawn too."""
    store = write_waves(folder / "waves.zarr", "2020-01-01T06", "2020-01-02T12", 721, _SURFACE)
    waves, start = xr.open_zarr(store), np.datetime64("2020-01-01", "ns")
    forecast = waves.rename(time="step").assign_coords(step=waves.time.values - start)
    path = folder / "forecast.nc"
    forecast.expand_dims(time=[start]).drop_attrs(deep=False).drop_encoding().to_netcdf(path)
    return path


def main(scratch: str) -> None:
    folder = Path(scratch)
    forecast = write_forecast(folder)
    for variables in ("msl", "msl,t2m", "msl,t2m,u10,v10"):
        out = folder / f"charts-{variables}"
        figures = run_command("plot", forecast, "--variables", variables, "--out", out)
        print(
            json.dumps({"variables": variables, "charts": len(list(out.glob("*.png"))), **figures})
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
