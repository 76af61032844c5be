"""`open_fields`: a dataset as lazy xarray variables, with their CF attributes."""

import os
import uuid
from collections.abc import Mapping, Sequence
from datetime import timedelta
from typing import Any

import dask.array
import numpy as np
import xarray as xr
from dask.base import tokenize

from climate_vit.channels import Channel
from climate_vit.console import log
from climate_vit.data.assembly.dataset import GriddedDataset
from climate_vit.data.conventions.accumulations import accumulation_in
from climate_vit.data.conventions.naming import describe
from climate_vit.data.conventions.variable_keys import refusing_unused_keys
from climate_vit.data.readers.catalogue import ORIGIN, Data, open_catalogue, paths_of
from climate_vit.data.readers.sources import is_url
from climate_vit.grid import Grid
from climate_vit.read_options import ReadOptions
from climate_vit.times import HOUR, MINUTE, MONTH

_CHUNK_CELLS = 8 * 2**20


def open_fields(
    data: Data,
    *more: str | os.PathLike[str],
    variables: Sequence[str] | None = None,
    region: str | Sequence[float] | None = None,
    resolution: float | str | None = None,
    step: str | timedelta | np.timedelta64 | None = None,
    member: int | None = None,
    rename: Mapping[str, str] | None = None,
    units: Mapping[str, str] | None = None,
    accumulation: Mapping[str, str] | None = None,
    winds: str | None = None,
) -> xr.Dataset:
    """Open reanalysis files, folders, patterns or stores as one lazy dataset.

    It has one float32 variable per channel, in ERA5's units, on (time, latitude, longitude) with
    all three ascending, or on the two axes of a projected grid. Static fields lack the time axis.
    Each keyword is the `data.*` key of its name.
    """
    if not isinstance(data, xr.Dataset):
        data = paths_of(data) + paths_of(more)
    choices = {"region": region, "resolution": resolution, "step": step, "member": member}
    tables = {"rename": rename, "units": units, "accumulation": accumulation}
    read_options = ReadOptions.parse({**choices, **tables, "winds": winds})
    with refusing_unused_keys(read_options):
        catalogue = open_catalogue(data, read_options)
    catalogue.require_members(read_options.member)
    names = [variables] if isinstance(variables, str) else variables
    dataset = GriddedDataset(catalogue, catalogue.pick(names, "variables"))
    catalogue.note_passed_over(dataset.channels)
    for note in dataset.period_notes(read_options.step_seconds or 0):
        log.warning(note)
    fields = _as_dataset(dataset)
    if isinstance(data, list) and read_options == ReadOptions() and variables is None:
        paths = [
            path if is_url(path) else os.path.abspath(os.path.expanduser(path)) for path in data
        ]
        fields.encoding[ORIGIN] = paths, tokenize(fields)
    return fields


def variable_attributes(channel: Channel) -> dict[str, Any]:
    """CF attributes of a channel's variable."""
    known = describe(channel.variable)
    attributes = {
        "units": channel.units,
        "long_name": known.title if known else channel.variable,
        "standard_name": known.standard_name if known else "",
    }
    if accumulation := accumulation_in(channel):
        period = _in_words(accumulation.period)
        attributes["long_name"] = f"{known.title if known else accumulation.quantity} over {period}"
        attributes["cell_methods"] = f"time: sum (comment: over the {period} before the valid time)"
    return {name: value for name, value in attributes.items() if value}


def _in_words(period: int) -> str:
    if period == MONTH:
        return "1 month"
    return f"{period // HOUR} h" if period % HOUR == 0 else f"{period / MINUTE:g} min"


class _LazyChannel:
    """One channel, with as much of an array's interface as dask needs."""

    dtype = np.dtype(np.float32)
    ndim = 3

    def __init__(self, dataset: GriddedDataset, column: int) -> None:
        self.dataset, self.column = dataset, column
        self.shape = (len(dataset.all_times), *dataset.grid.shape)

    def __getitem__(self, key: tuple[Any, ...]) -> np.ndarray:
        times = self.dataset.all_times[key[0]]
        maps = self.dataset.read(np.atleast_1d(times), [self.column])[:, 0]
        return maps[slice(None) if np.ndim(times) else 0, *key[1:]]


def _as_dataset(dataset: GriddedDataset) -> xr.Dataset:
    identity = dataset.fingerprint or uuid.uuid4().hex
    chunks = (max(_CHUNK_CELLS // dataset.grid.size, 1), -1, -1)
    dims = ("time", *dataset.grid.dims)
    variables = {}
    for column, channel in enumerate(dataset.channels):
        lazy = dask.array.from_array(
            _LazyChannel(dataset, column),
            chunks,
            name=f"{channel}-{identity}",
            fancy=False,
            meta=np.empty((0, 0, 0), np.float32),
        )
        variables[channel.name] = xr.Variable(
            dims, lazy, _channel_attributes(channel, dataset.grid)
        )
    for channel, values in zip(*dataset.read_statics(), strict=True):
        static = xr.Variable(dims[1:], values, _channel_attributes(channel, dataset.grid))
        variables[channel.name] = static.chunk()
    time = xr.Variable("time", dataset.calendar.dates(dataset.all_times), {"standard_name": "time"})
    attributes = {"simulated": "true"} if dataset.catalogue.simulated else {}
    return xr.Dataset(variables, {"time": time, **dataset.grid.coordinates()}, attributes)


def _channel_attributes(channel: Channel, grid: Grid) -> dict[str, Any]:
    level = {"short_name": channel.variable, "level_hPa": channel.level}
    return (
        variable_attributes(channel)
        | grid.map_attributes
        | ({} if channel.level is None else level)
    )
