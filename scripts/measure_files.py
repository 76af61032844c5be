"""Measure reading, training and scoring on large simulated files; print the figures as JSON.

    python scripts/measure_files.py JOB SCRATCH_FOLDER

prepare, rollout, scoring   many files and many starts; `scoring` needs the `scores` package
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
from measuring import cpu_name, run_command, run_function

import climate_vit as cv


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


def prepare_once(paths: list[Path]) -> None:
    from climate_vit.data.assembly.dataset import GriddedDataset
    from climate_vit.data.prepared.array import prepare
    from climate_vit.data.prepared.summary import summary_of
    from climate_vit.data.readers.catalogue import open_catalogue
    from climate_vit.read_options import ReadOptions

    catalogue = open_catalogue(paths, ReadOptions())
    dataset = GriddedDataset(catalogue, catalogue.channels)
    with prepare(dataset, dataset.times) as prepared:
        summary_of(prepared, dataset, np.ones(len(dataset.times), dtype=bool))


def read_plainly(paths: list[Path]) -> None:
    for path in paths:
        xr.load_dataset(path)


def prepare(folder: Path) -> dict[str, Any]:
    paths = write_files(folder / "data", 100, 386, 180)  # 100 MB of float32 each
    return {
        "1 GB": run_function(prepare_once, paths[:10]),
        "10 GB": run_function(prepare_once, paths),
        "10 GB, plain xarray": run_function(read_plainly, paths),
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
    known = prepare, rollout, scoring, coarse, fine, largest, projected, sharing, climatology
    jobs = {job.__name__: job for job in known}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", choices=list(jobs))
    parser.add_argument("scratch", type=Path)
    args = parser.parse_args()
    with TemporaryDirectory(dir=args.scratch) as folder:
        os.environ["CLIMATE_VIT_CACHE"] = f"{folder}/cache"
        print(json.dumps(jobs[args.job](Path(folder)) | {"cpu": cpu_name()}, indent=1))


if __name__ == "__main__":
    main()
