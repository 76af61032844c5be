"""One variable of one source, with its axes found and its channels named."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace

import numpy as np
import xarray as xr

from climate_vit.channels import Channel
from climate_vit.data.conventions.accumulations import Accumulation
from climate_vit.data.conventions.axes import Axes, find_axes
from climate_vit.data.conventions.horizontal import mapping_names, with_grid_coordinates
from climate_vit.data.conventions.naming import Naming, name_channels, names_in_attributes
from climate_vit.data.conventions.spellings import (
    GRID_VARIABLES,
    START_TIME_NAMES,
    VALID_RANGE_ATTRIBUTES,
    VALID_TIME_NAMES,
)
from climate_vit.data.conventions.variable_keys import key_value
from climate_vit.data.readers.accumulation_periods import (
    AccumulationPeriods,
    Basis,
    accumulation_periods_of,
)
from climate_vit.data.readers.formats import decoding
from climate_vit.data.readers.sources import Source
from climate_vit.read_options import UNUSED, ReadOptions
from climate_vit.times import HOUR

Index = int | slice | np.ndarray

# HDF5 keeps decompressed chunks for each open file, so only a few stay open.
_MOST_OPEN_FILES = 8
_open_files: list[Callable[[], None]] = []  # how to close each, the longest unused first
_file_lock = threading.Lock()


@dataclass(frozen=True, eq=False)
class Field:
    """One variable of one source.

    `accumulated` is None for an instantaneous field. A forecast that is stored `by_valid_time`
    gives a field for each lead. `moved` says how its times differ from those in the file. A wind
    that is relative to the grid has its `other_wind`, with which it is turned. `is_x_wind` says
    which of the two it is.
    """

    source: Source
    dataset: xr.Dataset
    name: str
    axes: Axes
    naming: Naming
    accumulated: AccumulationPeriods | None = None
    by_valid_time: bool = False
    moved: str | None = None
    other_wind: "Field | None" = None
    is_x_wind: bool = False

    @property
    def label(self) -> str:
        return self.source.label

    @property
    def variable(self) -> xr.Variable:
        return self.dataset.variables[self.name]

    @property
    def is_remote(self) -> bool:
        return self.source.format == "remote"

    @property
    def odd_axis(self) -> str | None:
        """An axis that is no time, lead, pressure level or member, such as soil layers."""
        return next(iter(self.axes.foreign), None)

    def level_of(self, channel: Channel) -> int | None:
        """The place along its levels at which it holds a channel, if it does."""
        if self.accumulated and channel.name == self.accumulated.quantity:
            return 0
        return self.naming.places.get(channel.name)

    def chunk(self, role: str) -> int:
        """How many steps along an axis are stored, and so decoded, together."""
        dim = self.axes.dims.get(role)
        if dim is None:
            return 1
        if self.variable.chunks:
            return max(self.variable.chunksizes[dim])
        return int(self.variable.encoding.get("preferred_chunks", {}).get(dim, 1))

    def read(self, **indexes: Index) -> np.ndarray:
        """Values in the file's units and order, with one axis per role as `indexes` lists them.

        An integer drops its axis. A role that is a scalar in the file has length one.
        """
        dims = self.axes.dims
        selection: dict[str, Index] = dict.fromkeys(map(str, self.variable.dims), 0)
        selection |= {dims[role]: index for role, index in indexes.items() if role in dims}
        kept = [role for role, index in indexes.items() if not isinstance(index, int)]
        with reading_from(self.source):
            part = self.variable.isel(selection).compute()
        values = part.transpose(*(dims[role] for role in kept if role in dims)).values
        return np.expand_dims(values, [n for n, role in enumerate(kept) if role not in dims])


@contextmanager
def reading_from(source: Source) -> Iterator[None]:
    """A block for reading values, which fails if the source has changed since it was found."""
    try:
        with decoding(source.label), _holding(source.release) if source.release else nullcontext():
            yield
    finally:
        source.require_unchanged()


@contextmanager
def _holding(release: Callable[[], None]) -> Iterator[None]:
    with _file_lock:
        _open_files[:] = [*(other for other in _open_files if other != release), release]
        while len(_open_files) > _MOST_OPEN_FILES:
            _open_files.pop(0)()
        yield


def close_files() -> None:
    """Release every file, so that others may write to it. Fields reopen theirs on demand."""
    with _file_lock:
        while _open_files:
            _open_files.pop()()


@contextmanager
def closing_files() -> Iterator[None]:
    """A block, or a decorator, that ends with `close_files`. A refused file can then be mended."""
    try:
        yield
    finally:
        close_files()


def fields_of(source: Source, dataset: xr.Dataset, read_options: ReadOptions) -> Iterator[Field]:
    """Every map in a dataset. Bounds, grid variables and whatever is not a number are left out."""
    # cdo turns a forecast's lead, and some writers its start, into variables.
    if times := [name for name, array in dataset.items() if _is_time_variable(str(name), array)]:
        dataset = dataset.set_coords(times)
    # Hundreds of variables may share a time axis of a million entries.
    shared: dict[object, Axes | None] = {}
    in_attributes = names_in_attributes(dataset)
    unused = {name: value for name, value in read_options.rename.items() if value == UNUSED}
    dataset = with_grid_coordinates(dataset)
    left_out = [name for name in unused if name in dataset and name not in dataset.dims]
    dataset = dataset.drop_vars([name for name in left_out if key_value("rename", unused, name)])
    for name, array in dataset.items():
        if array.dtype.kind not in "fiub" or str(name).lower() in GRID_VARIABLES or not array.size:
            continue
        form = array.dims, str(array.attrs.get("GRIB_gridType")), mapping_names(array)
        if form not in shared:
            shared[form] = find_axes(array, source.label)
        if (axes := shared[form]) is None:
            continue
        for part, part_axes in _by_start(dataset, axes):
            naming = name_channels(array, part_axes, read_options, in_attributes.get(str(name)))
            field = Field(source, part, str(name), part_axes, naming, None, axes.by_valid_time)
            yield from _with_periods(field, read_options)


def _with_periods(field: Field, read_options: ReadOptions) -> Iterator[Field]:
    """The field with its accumulation periods, if it has any, and named for them."""
    channel, accumulated = field.naming.channels[0], None
    if channel.level is None:
        accumulated = accumulation_periods_of(
            field.dataset, field.name, channel, field.axes, read_options, field.label
        )
    alternatives = [accumulated]
    # A model may call the daily sums in monthly means hourly: see migrations/monthly_data.py.
    may_be_monthly_mean = accumulated and accumulated.basis in (Basis.STEP_TYPE, Basis.ASSUMED)
    if accumulated and may_be_monthly_mean and read_options.equal_months:
        hourly = np.full(accumulated.periods.shape, HOUR)
        alternatives = [accumulated] if accumulated.basis is Basis.STEP_TYPE else []
        alternatives.append(AccumulationPeriods(accumulated.quantity, hourly, Basis.MODEL))
    for each in alternatives:
        naming = field.naming
        if each and (period := each.only_period):
            named = replace(channel, variable=Accumulation(each.quantity, period).name)
            naming = replace(naming, channels=(named,))
        yield replace(field, naming=naming, accumulated=each)


def _is_time_variable(name: str, array: xr.DataArray) -> bool:
    is_lead = array.ndim == 1 and str(array.attrs.get("standard_name")) == "forecast_period"
    return is_lead or name.lower() in START_TIME_NAMES | VALID_TIME_NAMES


def _by_start(dataset: xr.Dataset, axes: Axes) -> Iterator[tuple[xr.Dataset, Axes]]:
    """The dataset in parts whose times are starts: one for each lead, if stored by valid time."""
    if not axes.by_valid_time:
        yield dataset, axes
        return
    dims = {role: dim for role, dim in axes.dims.items() if role != "lead"}
    for index, lead in enumerate(axes.labels["lead"]):
        labels = axes.labels | {"time": axes.labels["time"] - lead, "lead": np.array([lead])}
        part = dataset.isel({axes.dims["lead"]: index}) if "lead" in axes.dims else dataset
        yield part, replace(axes, dims=dims, labels=labels, by_valid_time=False)


def usable_times(field: Field) -> np.ndarray:
    """Which entries of the time axis lie in the part of the store that has been filled."""
    times, calendar = field.axes.labels["time"], field.axes.calendar
    ends = [field.dataset.attrs.get(name) for name in VALID_RANGE_ATTRIBUTES]
    if calendar is None or not all(ends):
        return np.ones(len(times), dtype=bool)
    return calendar.period("/".join(str(end)[:32] for end in ends), field.label).holds(times)
