"""How much is left after two days of warm patches that are added to the starts; printed as JSON.

python scripts/measure_heat_wave.py DATA RUN 2022-07
"""

import argparse
import json
from pathlib import Path

import numpy as np

import climate_vit as cv

KELVINS = 3, 10, 20
RADIUS = 3.0  # the patch's standard deviation, in degrees


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("run", type=Path)
    parser.add_argument("month")
    args = parser.parse_args()
    model, fields = cv.Forecaster.load(args.run), cv.open_fields(args.data)
    fields = fields.sel(time=args.month).load()
    north, east = (fields[axis] - fields[axis].mean() for axis in ("latitude", "longitude"))
    patch = np.exp(-(north**2 + east**2) / (2 * RADIUS**2))
    starts = f"{args.month}-03/{args.month}-28"
    forecasts = {}
    for kelvin in (0, *KELVINS):
        heated = fields.assign(t2m=fields.t2m.copy(data=(fields.t2m + kelvin * patch).values))
        forecast = model.rollout(heated, starts, "2d", "60h", audit=False)
        forecasts[kelvin] = forecast.t2m.isel(prediction_timedelta=-1).mean("time")
    shares = {
        f"{kelvin} K": float(((forecasts[kelvin] - forecasts[0]) * patch).sum() / (patch**2).sum())
        / kelvin
        for kelvin in KELVINS
    }
    print(json.dumps(shares))


if __name__ == "__main__":
    main()
