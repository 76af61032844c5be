"""Train in place on 69 simulated channels at 1.5°, and print the figures as JSON.

    python scripts/measure_in_place.py SCRATCH_FOLDER [--layout anemoi] [KEY=VALUE ...]

The store is written once, and kept for further calls. Its copy would be too small to be avoided
unasked, so the run has data.in_place=true. Other keys replace its budget, train.time=10min.
"""

import argparse
import json
import os
import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numcodecs  # type: ignore[import-untyped]
import numpy as np
import pandas as pd
import xarray as xr
import zarr
from measuring import cpu_name
from waves import FIELDS, LEVELS, waves

_ROWS = 121
_TIMES_AT_ONCE = 8
_BLOSC = numcodecs.Blosc("lz4", 5, numcodecs.Blosc.SHUFFLE)  # Zarr 2's default
_MARS_NAMES = dict(zip(FIELDS, ("msl", "2t", "10u", "10v", "z", "t", "u", "v", "q"), strict=True))


def parts(times: pd.DatetimeIndex) -> Iterator[xr.Dataset]:
    for first in range(0, len(times), _TIMES_AT_ONCE):
        yield waves(times[first : first + _TIMES_AT_ONCE], _ROWS, tuple(FIELDS))


def write_weatherbench(store: Path, times: pd.DatetimeIndex) -> None:
    """An array for each variable, longitude before latitude, and a chunk for each time."""
    for part in parts(times):
        part = part.transpose(..., "longitude", "latitude")
        if store.exists():
            part.to_zarr(store, append_dim="time")
            continue
        encoding: dict[Any, Any] = {
            name: {"chunks": (1, *field.shape[1:]), "compressors": [_BLOSC]}
            for name, field in part.items()
        }
        encoding["time"] = {"units": "hours since 2020-01-01"}
        part.to_zarr(store, zarr_format=2, encoding=encoding)


def write_anemoi(store: Path, times: pd.DatetimeIndex) -> None:
    """One array, whose chunks hold every variable of a date, on a list of cells from the north."""
    first = next(parts(times[:1])).sortby("latitude", ascending=False)
    described = {}
    for name, parameter in _MARS_NAMES.items():
        for level in LEVELS.tolist() if "level" in first[name].dims else [None]:
            place = {"levtype": "pl", "levelist": level} if level else {"levtype": "sfc"}
            label = f"{parameter}_{level}" if level else parameter
            described[label] = {"mars": {"param": parameter, **place}}
    names = list(described)
    north, east = np.meshgrid(first.latitude, first.longitude, indexing="ij")
    state = len(names), 1, north.size
    group = zarr.open_group(store, mode="w", zarr_format=2)
    group.attrs.update({"variables": names, "frequency": "6h", "constant_fields": []})
    group.attrs["variables_metadata"] = described
    layout: dict[str, Any] = {"chunks": (1, *state), "compressors": _BLOSC, "fill_value": np.nan}
    data = group.create_array("data", shape=(0, *state), dtype="f4", **layout)
    for part in parts(times):
        shape = part.sizes["time"], -1, 1, north.size
        data.append(np.hstack([f.values[..., ::-1, :].reshape(shape) for f in part.values()]))
    axes = {"latitudes": north.ravel(), "longitudes": east.ravel(), "mean": np.zeros(len(names))}
    for name, values in (axes | {"dates": times.to_numpy("datetime64[s]")}).items():
        group.create_array(name, data=values)


def size_of(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


def train(store: Path, folder: Path, keys: list[str]) -> dict[str, Any]:
    command = [sys.executable, "-m", "climate_vit", "train", store, *keys, "--out", folder / "run"]
    environment = os.environ | {"CLIMATE_VIT_CACHE": str(folder / "cache")}
    ran = subprocess.run(
        list(map(str, command)), env=environment, stderr=subprocess.PIPE, text=True
    )
    sys.stderr.write(ran.stderr)
    ran.check_returncode()
    waited = re.search(r"waited for data ([\d.]+)% of the time, or ([\d.]+)%", ran.stderr)
    log = pd.read_csv(folder / "run" / "metrics.csv")
    return {
        "store_mb": round(size_of(store) / 1e6),
        "cache_percent_of_store": round(100 * size_of(folder / "cache") / size_of(store), 2),
        "waiting_percent_of_time": float(waited[1]) if waited else None,
        "waiting_percent_with_set_up": float(waited[2]) if waited else None,
        "updates": int(log.step.max()),
        "seconds": round(log.seconds.max()),
    }


def main() -> None:
    writers = {"weatherbench": write_weatherbench, "anemoi": write_anemoi}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scratch", type=Path)
    parser.add_argument("keys", nargs="*", default=["train.time=10min"])
    parser.add_argument("--layout", choices=list(writers), default="weatherbench")
    parser.add_argument("--days", type=int, default=90, help="32 MB each, before compression")
    args = parser.parse_intermixed_args()
    store = args.scratch / f"{args.layout}-{args.days}-days.zarr"
    with TemporaryDirectory(dir=args.scratch) as name:
        if not store.exists():
            times = pd.date_range("2020-01-01", periods=4 * args.days, freq="6h")
            writers[args.layout](Path(name, store.name), times)
            Path(name, store.name).rename(store)
        figures = train(store, Path(name), ["data.in_place=true", *args.keys])
    print(json.dumps(figures | {"cpu": cpu_name()}, indent=1))


if __name__ == "__main__":
    main()
