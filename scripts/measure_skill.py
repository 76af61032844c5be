"""Train and score on a reference task through the command line; print the figures as JSON.

    python scripts/measure_skill.py europe DATA/era5-europe OUT train.time=5min
    python scripts/measure_skill.py global DATA/era5-global OUT train.time=3min model=swin
    python scripts/measure_skill.py demo - OUT

`--on val` scores the validation period, which is the one to tune on.
"""

import argparse
import json
from pathlib import Path
from typing import Any

import pandas as pd
import xarray as xr
from measuring import processor, run_command

TASKS = {
    "europe": {
        "keys": "data.train=1950/2020 data.val=2021 data.test=2022",
        "test": "2022-01-02/2022-12-26T12",
        "val": "2021-01-02/2021-12-26T12",
    },
    "global": {
        "keys": "data.variables=[msl] data.train=2025-12-01/2026-02-07 "
        "data.val=2026-02-08/2026-02-14 data.test=2026-02-15/2026-02-28",
        "test": "2026-02-15/2026-02-23T12",
        "val": "2026-02-08T12/2026-02-09T12",
    },
}


def summary(run: Path, scores_folder: Path) -> dict[str, Any]:
    log = pd.read_csv(run / "metrics.csv")
    with xr.open_dataset(scores_folder / "scores.nc") as scores:
        rmse = scores.rmse.sel(region="all", lead_hours=[6, 24, 48, 72, 120])
        # How the 24 h error beside longitude 0 compares with that of all other columns.
        columns = (scores.rmse_map.sel(map_lead_hours=24)[0] ** 2).mean("latitude").values ** 0.5
    return {
        "training_seconds": float(log.seconds.max()),
        "updates": int(log.step.max()),
        "rmse": {
            f"{channel} {model}": [
                float(f"{v:.4g}") for v in rmse.sel(model=model, variable=channel)
            ]
            for channel in rmse["variable"].values
            for model in rmse.model.values
        },
        "edge_columns_over_median": float(columns[[0, -1]].mean() / pd.Series(columns).median()),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", choices=[*TASKS, "demo", "any"])
    parser.add_argument("data")
    parser.add_argument("out", type=Path)
    parser.add_argument("keys", nargs="*")
    parser.add_argument("--on", choices=["test", "val"], default="test")
    args = parser.parse_intermixed_args()
    scores = args.out / "scores"
    if args.task == "demo":
        result = {"demo": run_command("demo", "--out", args.out)} | summary(
            args.out / "run", scores
        )
    else:
        task = TASKS.get(args.task, {})
        keys = [*task.get("keys", "").split(), *args.keys]
        starts = ["--start", task[args.on]] if task else []
        result = {
            "train": run_command("train", args.data, *keys, "--out", args.out),
            "evaluate": run_command(
                "evaluate",
                args.out,
                args.data,
                *starts,
                "--every=12h",
                "--lead=5d",
                "--out",
                scores,
            ),
        } | summary(args.out, scores)
    print(json.dumps({"task": args.task, "keys": args.keys, "processor": processor(), **result}))


if __name__ == "__main__":
    main()
