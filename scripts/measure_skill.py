"""Train on a reference task through the command line, and score; print the figures as JSON.

    python scripts/measure_skill.py europe DATA/era5-europe OUT train.time=5min
    python scripts/measure_skill.py global DATA/era5-global OUT train.time=3min model=swin --report
    python scripts/measure_skill.py any DATA OUT train.time=3min
    python scripts/measure_skill.py demo - OUT

`--on val` scores the validation period, which is the one to tune on.
"""

import argparse
import json
from pathlib import Path
from typing import Any

import pandas as pd
import xarray as xr
from measuring import cpu_name, run_command

import climate_vit as cv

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


def rmse_rows(scores: xr.Dataset) -> dict[str, list[float]]:
    """At those of 6, 24, 48, 72 and 120 h that were scored."""
    rmse = scores.rmse.sel(region="all", lead_hours=scores.lead_hours.isin([6, 24, 48, 72, 120]))
    return {
        f"{channel} {model}": [float(f"{v:.4g}") for v in rmse.loc[model, channel]]
        for channel in rmse["variable"].values
        for model in rmse.model.values
    }


def seam(scores: xr.Dataset) -> float:
    """How the 24 h error beside longitude 0 compares with that of all other columns."""
    columns = (scores.rmse_map.sel(map_lead_hours=24)[0] ** 2).mean("latitude").values ** 0.5
    return float(columns[[0, -1]].mean() / pd.Series(columns).median())


def measure(args: argparse.Namespace) -> dict[str, Any]:
    if args.task == "demo":
        cost = run_command("demo", "--out", args.out)
        return {"demo": cost, "test": rmse_rows(xr.load_dataset(args.out / "scores" / "scores.nc"))}
    task = TASKS.get(args.task, {})
    keys = [*task.get("keys", "").split(), *args.keys]
    result: dict[str, Any] = {"train": run_command("train", args.data, *keys, "--out", args.out)}
    stored = json.loads((args.out / "checkpoints" / "run.json").read_text(encoding="utf-8"))
    result |= {"model": stored["chosen"]["model"]["name"], **stored["outcome"]}
    every = "12h" if task and not any("data.step" in key for key in keys) else None
    for split in args.on:
        start = task.get(split, stored["chosen"]["data"][split] if split == "val" else None)
        scores = cv.evaluate(args.out, args.data, start, every, args.lead, metrics=["rmse"])
        result[split] = rmse_rows(scores)
    if args.report:
        flags = [f"--start={task['test']}", "--every=12h"] if task else []
        folder = args.out / "scores"
        result["evaluate"] = run_command("evaluate", args.out, args.data, *flags, "--out", folder)
        result["report_mb"] = (folder / "report.html").stat().st_size / 1e6
        result["edge_columns_over_median"] = seam(xr.load_dataset(folder / "scores.nc"))
    return result


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", choices=[*TASKS, "demo", "any"])
    parser.add_argument("data")
    parser.add_argument("out", type=Path)
    parser.add_argument("keys", nargs="*")
    parser.add_argument("--on", type=lambda text: text.split(","), default=["test"])
    parser.add_argument("--lead", default="5d")
    parser.add_argument("--report", action="store_true", help="also time the whole evaluation")
    args = parser.parse_intermixed_args()
    result = measure(args)
    print(json.dumps({"task": args.task, "keys": args.keys, "cpu": cpu_name(), **result}))


if __name__ == "__main__":
    main()
