"""The job of `measure_files.py` on a grid of CERRA's size. The fields are simulated waves."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from measuring import run_command

from climate_vit.grid import MapProjection, ProjectedGrid

_CELLS, _METRES = 1069, 5500.0
_LAMBERT = {
    "grid_mapping_name": "lambert_conformal_conic",
    "standard_parallel": [50.0, 50.0],
    "latitude_of_projection_origin": 50.0,
    "longitude_of_central_meridian": 8.0,
    "earth_radius": 6371229.0,
}
# The mean, and the size of the weather.
_CHANNELS = {
    **{"msl": (101_200, 700), "t2m": (283, 4), "u10": (0, 4), "v10": (0, 4)},
    **{"z500": (55_000, 500), "t500": (250, 3), "z850": (14_000, 400), "t850": (275, 3)},
    **{"u850": (5, 7), "v850": (0, 7)},
}
_ALONG_GRID = {"u": {"standard_name": "x_wind"}, "v": {"standard_name": "y_wind"}}


def write_days(folder: Path, days: int) -> Path:
    """A NetCDF file for each day, with maps every 6 h and winds along the grid."""
    axis = _METRES * (np.arange(_CELLS) - _CELLS // 2)
    grid = ProjectedGrid(MapProjection(_LAMBERT), axis, axis)
    north, east = (np.deg2rad(degrees).astype("f4") for degrees in grid.places)
    folder.mkdir()
    for day in range(days):
        times = pd.Timestamp("2020-01-01") + pd.to_timedelta(24 * day + np.arange(0, 24, 6), "h")
        drift = (day + np.arange(4, dtype="f4") / 4)[:, None, None]
        data = xr.Dataset(coords={"time": times, **grid.coordinates()}, attrs={"simulated": "true"})
        for phase, (name, (mean, size)) in enumerate(_CHANNELS.items()):
            waves = sum(np.cos(n * east - drift + phase) * np.cos(n * north) for n in (8, 19))
            attrs = grid.map_attributes | _ALONG_GRID.get(name[0], {})
            data[name] = ("time", *grid.dims), mean + size * waves, attrs
        data.to_netcdf(folder / f"{day}.nc")
    return folder


def projected(folder: Path) -> dict[str, Any]:
    """10 channels on 1069 x 1069 cells of a Lambert grid, 20 times."""
    data, run = write_days(folder / "data", 5), folder / "run"
    return {
        "dry run": run_command("train", data, "train.steps=5", "--dry-run"),
        "5 updates": run_command("train", data, "train.steps=5", "--out", run),
        "2-day rollout": run_command("rollout", run, data, "--lead=2d", "--out", folder / "2d.nc"),
    }
