"""Measure reading, training and scoring on large simulated files; print the figures as JSON.

    python scripts/measure_files.py JOB SCRATCH_FOLDER

prepare                     compressed NetCDF, beside a bare xarray read and, with --beside, 2a533a7
rollout, scoring            many files and many starts; `scoring` needs the `scores` package
coarse, fine, largest       training 69 channels at 1.5°, two at 0.25°, and 69 at 0.25°
projected                   a dry run, 5 updates and a rollout on 1069 x 1069 Lambert cells
sharing                     training beside a busy process
climatology                 `evaluate` on 69 channels at 1.5° with a year's climatology; 15 GB

`prepare` and `largest` need 20 GB of disk.
"""

import argparse
import json
import os
import shutil
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

import netCDF4
import numpy as np
import xarray as xr
from measure_projected import projected
from measure_scoring import climatology
from measure_sizes import coarse, fine, largest, sharing
from measuring import cpu_name, run_command, run_function, run_python

import climate_vit as cv

BARE_READ = """
import sys, xarray
for path in sys.argv[1:]:
    xarray.load_dataset(path)
"""
# What `train` does first in 2a533a7, which has no command for it.
RELEASED = """
import sys
import numpy as np
from climate_vit.data.assembly.record import Record
from climate_vit.data.prepared.array import prepare
from climate_vit.data.prepared.summary import summary_of
from climate_vit.data.readers.catalogue import open_catalogue
from climate_vit.reading import Reading

catalogue = open_catalogue(sys.argv[1:], Reading())
record = Record(catalogue, catalogue.channels)
with prepare(record, record.times) as prepared:
    summary_of(prepared, record, np.ones(len(record.times), dtype=bool))
"""


def write_files(folder: Path, count: int, times: int, rows: int) -> list[Path]:
    """Consecutive zlib-compressed files that hold the same noise."""
    noise = np.random.default_rng(0).normal(280, 5, (times, rows, 2 * rows)).round(2)
    axes = {
        "time": ("time", 6 * np.arange(times), {"units": "hours since 2000-01-01"}),
        "latitude": np.linspace(89, -89, rows),
        "longitude": np.arange(2 * rows) * 180 / rows,
    }
    data = xr.Dataset({"t2m": (list(axes), noise.astype("f4"), {"units": "K"})}, axes)
    paths = [folder / f"{number:04}.nc" for number in range(count)]
    folder.mkdir()
    data.to_netcdf(paths[0], encoding={"t2m": {"zlib": True, "chunksizes": (1, rows, 2 * rows)}})
    for number, path in enumerate(paths[1:], 1):
        with netCDF4.Dataset(shutil.copy(paths[0], path), "a") as file:
            file["time"][:] = 6 * (number * times + np.arange(times))
    return paths


def _timed_with_cache(*arguments: object, checkout: Path | None = None) -> dict[str, float]:
    """A Python process with an empty cache, and with the climate-vit of a `checkout`."""
    with TemporaryDirectory(dir=Path(os.environ["CLIMATE_VIT_CACHE"]).parent) as cache:
        path = {"PYTHONPATH": str(checkout.resolve())} if checkout else {}
        with patch.dict(os.environ, {"CLIMATE_VIT_CACHE": cache} | path):
            os.sync()  # what the last one wrote is not left for this one to wait for
            return run_python("-P", *arguments)


def prepare(args: argparse.Namespace) -> dict[str, Any]:
    """Whole processes, on files that are kept in the scratch folder for the next time."""
    folder = args.scratch / f"compressed-{args.gigabytes}-gb"
    if not folder.exists():
        with TemporaryDirectory(dir=args.scratch) as stage:
            write_files(Path(stage, "data"), 10 * args.gigabytes, 386, 180)  # 100 MB each
            Path(stage, "data").rename(folder)
    paths = sorted(folder.glob("*.nc"))
    for path in paths:
        path.read_bytes()  # so that all find the files in the page cache
    periods = "data.train=2000-01-03/2999", "data.val=2000-01-01/2000-01-02"
    figures = {
        "bare xarray": _timed_with_cache("-c", BARE_READ, *paths),
        "prepare": _timed_with_cache("-m", "climate_vit", "prepare", folder, *periods),
    }
    if args.beside:
        figures["2a533a7"] = _timed_with_cache("-c", RELEASED, *paths, checkout=args.beside)
    bare = figures["bare xarray"]["seconds"]
    return {
        name: each | {"ratio": round(each["seconds"] / bare, 2)} for name, each in figures.items()
    }


def rollout(folder: Path) -> dict[str, Any]:
    from xarray.backends.netCDF4_ import NetCDF4ArrayWrapper

    paths, read = write_files(folder / "data", 1000, 4, 90), set()
    model = cv.train(paths[:20], ["train.steps=2"], out=folder / "run")
    assert isinstance(model, cv.Forecaster)
    original: Any = NetCDF4ArrayWrapper.__getitem__

    def spy(array: Any, key: Any) -> Any:
        if array.variable_name == "t2m":
            read.add(array.datastore._filename)
        return original(array, key)

    with patch.object(NetCDF4ArrayWrapper, "__getitem__", spy):
        began = time.monotonic()
        model.rollout(folder / "data", "2001-06-01T00")
    figures: dict[str, Any] = {"seconds": time.monotonic() - began, "files read": len(read)}
    for lead in ("4d", "40d"):
        start = ["--start=2000-01-10/2000-01-11", f"--lead={lead}", f"--out={folder / lead}.nc"]
        figures[f"lead {lead}"] = run_command("rollout", folder / "run", *paths[:20], *start)
    return figures


def score_ours(forecast: Path, truth: Path) -> float:
    scores = cv.evaluate(forecast, truth, metrics=["mae", "bias"])
    return float(scores.rmse.sel(model="forecast", region="all")[0, -1])


def score_theirs(forecast: Path, truth: Path) -> float:
    from scores import continuous

    from climate_vit.grid import LatLonGrid

    made, known = xr.load_dataset(forecast).t2m, xr.load_dataset(truth).t2m.rename(time="valid")
    seen = known.sel(valid=made.time + made.prediction_timedelta)
    grid = LatLonGrid(made.latitude.values[::-1], made.longitude.values)
    weights = made.latitude.copy(data=grid.areas[::-1, 0])
    found = [
        metric(made, seen, preserve_dims=["prediction_timedelta"], weights=weights)
        for metric in (continuous.rmse, continuous.mae, continuous.additive_bias)
    ]
    return float(found[0][-1])


def scoring(folder: Path) -> dict[str, Any]:
    (truth,) = write_files(folder / "data", 1, 2100, 64)
    data, figures = xr.load_dataset(truth).drop_encoding(), {}
    data.to_netcdf(truth)
    leads = np.arange(1, 21) * np.timedelta64(6, "h")
    for count in (200, 2000):
        path = folder / f"{count}.nc"
        data.isel(time=slice(count)).expand_dims(prediction_timedelta=leads, axis=1).to_netcdf(path)
        figures[f"{count} starts"] = run_function(score_ours, path, truth)
    return figures | {"2000 starts, scores": run_function(score_theirs, path, truth)}


def main() -> None:
    known = rollout, scoring, coarse, fine, largest, projected, sharing, climatology
    jobs = {job.__name__: job for job in known}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", choices=["prepare", *jobs])
    parser.add_argument("scratch", type=Path)
    parser.add_argument("--gigabytes", type=int, default=10, help="for prepare: of float32")
    parser.add_argument("--beside", type=Path, help="for prepare: a checkout of 2a533a7")
    args = parser.parse_args()
    with TemporaryDirectory(dir=args.scratch) as folder:
        os.environ["CLIMATE_VIT_CACHE"] = f"{folder}/cache"
        figures = prepare(args) if args.job == "prepare" else jobs[args.job](Path(folder))
        print(json.dumps(figures | {"cpu": cpu_name()}, indent=1))


if __name__ == "__main__":
    main()
