"""Score an ensemble of 8 at 1, 3 and 5 days; print the figures as JSON.

    python scripts/measure_ensemble.py DATA RUN --start 2022-01-02/2022-12-26 --every 54h

Roughness is the root mean square of the members' second differences, over the truth's.
"""

import argparse
import json
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
from measuring import cpu_name

import climate_vit as cv

HOURS = [24, 72, 120]
METRICS = ["crps", "spread_skill", "activity", "rmse"]


def members_of(model: cv.Forecaster, data: Path, names: list[str], **options: Any) -> xr.Dataset:
    states = [
        state[names]
        for state in model.states(data, lead=f"{HOURS[-1]}h", members=8, **options)
        if state.prediction_timedelta / np.timedelta64(1, "h") in HOURS
    ]
    return xr.concat(states, "prediction_timedelta", coords="different", compat="equals")


def curvature(maps: xr.DataArray) -> xr.DataArray:
    """For each lead, the mean square of the second differences along both axes of the grid."""
    others = [axis for axis in maps.dims if axis != "prediction_timedelta"]
    weights = np.cos(np.radians(maps.latitude))
    down, across = (maps.diff(axis, 2) ** 2 for axis in ("latitude", "longitude"))
    return down.weighted(weights).mean(others) + across.weighted(weights).mean(others)


def figures(members: xr.Dataset, data: Path) -> dict[str, Any]:
    scores = cv.evaluate(members, data, metrics=METRICS)
    scores = scores.sel(model="forecast", region="all", lead_hours=HOURS)
    truth = cv.open_fields(data)
    found: dict[str, Any] = {"starts": members.sizes["time"]}
    for name, maps in members.items():
        times = members.valid_time
        observed = truth[name].sel(time=np.unique(times)).load().sel(time=times.variable)
        own = {metric: scores[metric].sel(variable=name) for metric in METRICS}
        own["roughness"] = (curvature(maps) / curvature(observed)) ** 0.5
        found[str(name)] = {
            key: [float(f"{x:.4g}") for x in row.values] for key, row in own.items()
        }
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("run", type=Path)
    parser.add_argument("--start", required=True)
    parser.add_argument("--every", required=True)
    parser.add_argument("--variables", nargs="+", help="all channels by default")
    parser.add_argument("--combine", default="equal")
    args = parser.parse_args()
    model = cv.Forecaster.load(args.run)
    options = {"start": args.start, "every": args.every, "combine": args.combine}
    members = members_of(model, args.data, args.variables or model.channels, **options)
    print(json.dumps(figures(members, args.data) | {"cpu": cpu_name()}))


if __name__ == "__main__":
    main()
