"""Station files, data frames and datasets, opened as tables."""

import glob
import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from climate_vit.data.readers.tables import Column, Heading
from climate_vit.errors import InputError
from climate_vit.options import FLAG
from climate_vit.times import HOUR
from climate_vit.verify.stations.headings import read_heading
from climate_vit.verify.stations.tables import MOST_BYTES, StationTable, read_table, table_of_frame

StationSource = str | os.PathLike[str] | pd.DataFrame | xr.Dataset
Stations = StationSource | Sequence[StationSource]

_NETCDF_SIGNATURES = (b"CDF\x01", b"CDF\x02", b"CDF\x05", b"\x89HDF")
_RAIN_AMOUNTS = ("precipitation_amount", "lwe_thickness_of_precipitation_amount")


def tables_of(given: Stations, rename: dict[str, str]) -> Iterator[StationTable]:
    for source in given if isinstance(given, list | tuple) else [given]:
        if isinstance(source, pd.DataFrame):
            yield table_of_frame(source, "the station table", rename)
        elif isinstance(source, xr.Dataset):
            yield _table_of_series(source, "the station dataset", rename)
        else:
            yield from (_read(path, rename) for path in _files(Path(str(source)).expanduser()))


def _files(path: Path) -> list[Path]:
    if path.is_file():
        return [path]
    matches = path.glob("[!.]*") if path.is_dir() else map(Path, glob.glob(str(path)))
    files = sorted(match for match in matches if match.is_file())
    if not files:
        raise InputError(f"{FLAG.stations} {path}: no such file. Check the path.")
    return files


def _read(path: Path, rename: dict[str, str]) -> StationTable:
    try:
        with path.open("rb") as file:
            if file.read(4) not in _NETCDF_SIGNATURES:
                return read_table(path, rename)
        with xr.open_dataset(path, decode_timedelta=False) as series:
            return _table_of_series(series, str(path), rename)
    except InputError:
        raise
    except (OSError, ValueError, IndexError) as error:
        raise InputError(f"Cannot read the stations in {path}: {error}") from error


def _table_of_series(series: xr.Dataset, label: str, rename: dict[str, str]) -> StationTable:
    """Time series in any layout of the CF conventions (chapter 9): padded, contiguous, indexed."""
    if series.nbytes > MOST_BYTES:
        raise InputError(f"{label} holds over {MOST_BYTES:,} bytes. Keep the times you score.")
    series = _unragged(series)
    times = [n for n, each in series.variables.items() if each.dtype.kind == "M"]
    bounds = {_bounds_name(series[name]) for name in times}
    time = max((n for n in times if n not in bounds), key=lambda n: series[n].size, default=None)
    headings = {n: _heading(str(n), each, rename) for n, each in series.variables.items()}
    if time is not None:
        headings[time] = Heading(str(time), "time", rank=-2)
        headings |= _rain_headings(series, series[time], rename)
    placed = [n for n, each in headings.items() if each.meaning in ("latitude", "longitude")]
    if len({series[name].dims for name in placed}) > 1:
        raise InputError(f"{label} is a grid, not time series at stations. Give it as DATA.")
    placed += [n for n, each in headings.items() if each.meaning == "station" or n == time]
    sizes = {dim: series.sizes[dim] for name in placed for dim in series[name].dims}
    columns = []
    for name, heading in headings.items():
        variable = series.variables[name]
        if set(variable.dims) <= set(sizes):
            if variable.dtype.kind == "S":
                variable = variable.copy(data=np.char.decode(variable.values, errors="replace"))
            cells = pd.Series(variable.to_base_variable().set_dims(sizes).values.ravel())
            columns.append(Column(heading, cells, label, "entry"))
    return StationTable(label, columns)


def _unragged(series: xr.Dataset) -> xr.Dataset:
    """Each station's own variables, repeated for each of its samples."""
    for name, variable in series.variables.items():
        if samples := variable.attrs.get("sample_dimension"):
            stations = np.repeat(np.arange(variable.size), variable.values.astype(int))
            picked = {samples: slice(len(stations))}
            along = {variable.dims[0]: xr.Variable(samples, stations)}
            return series.drop_vars([name]).isel(picked).isel(along)
        if dim := variable.attrs.get("instance_dimension"):
            used = series.isel({variable.dims[0]: variable.notnull().values})
            owners = xr.Variable(variable.dims[0], used[name].values.astype(int))
            return used.drop_vars([name]).isel({dim: owners})
    return series


def _heading(name: str, variable: xr.Variable, rename: dict[str, str]) -> Heading:
    attrs = variable.attrs
    if attrs.get("cf_role") == "timeseries_id":
        return Heading(name, "station", rank=-2)
    heading = read_heading(name, rename)
    standard = read_heading(str(attrs.get("standard_name", "")), {})
    if attrs.get("standard_name") == "height":
        # In CF it is that of the instrument above the ground.
        heading = Heading(name, "height above the ground")
    elif standard.meaning and standard.rank < heading.rank:
        heading = replace(standard, text=name, rank=standard.rank + 1)
    is_extreme = any(word in attrs.get("cell_methods", "") for word in ("maximum", "minimum"))
    if is_extreme and name not in rename:
        heading = Heading(name, f"an extreme of {heading.meaning}")
    return replace(heading, unit=str(attrs.get("units", heading.unit)))


def _bounds_name(time: xr.DataArray) -> Any:
    return time.attrs.get("bounds") or time.encoding.get("bounds")


def _rain_headings(
    series: xr.Dataset, time: xr.DataArray, rename: dict[str, str]
) -> dict[Any, Heading]:
    """Headings for rain whose accumulation period is given by bounds that end at the time."""
    if _bounds_name(time) not in series.variables:
        return {}
    bounds = series[_bounds_name(time)].values.reshape(-1, 2)
    known = ~np.isnat(bounds).any(1)
    hours = np.unique(np.diff(bounds[known]) / np.timedelta64(HOUR, "s"))
    if len(hours) != 1 or np.any(bounds[known, 1] != time.values.ravel()[known]):
        return {}
    meaning = read_heading(f"tp{hours[0]:g}h", {}).meaning
    return {
        name: Heading(str(name), meaning, str(each.attrs.get("units", "")))
        for name, each in series.variables.items()
        if (each.attrs.get("standard_name") in _RAIN_AMOUNTS or name == "tp") and name not in rename
    }
