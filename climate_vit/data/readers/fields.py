"""One variable of one source, with its axes found and its channels named."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass

import numpy as np
import xarray as xr

from climate_vit.data.conventions.axes import Axes, find_axes
from climate_vit.data.conventions.naming import Naming, name_channels
from climate_vit.data.conventions.spellings import GRID_VARIABLES, VALID_RANGE_ATTRIBUTES
from climate_vit.data.readers.formats import decoding
from climate_vit.data.readers.sources import Source
from climate_vit.reading import Reading
from climate_vit.times import HOUR

Index = int | slice | np.ndarray

# HDF5 keeps decompressed chunks for each open file, so only a few stay open.
_MOST_OPEN_FILES = 8
_open_files: list[Callable[[], None]] = []  # how to close each, the longest unused first
_file_lock = threading.Lock()


@dataclass(frozen=True, eq=False)
class Field:
    """`source` is None for a dataset that was passed in memory."""

    source: Source | None
    dataset: xr.Dataset
    name: str
    axes: Axes
    naming: Naming

    @property
    def label(self) -> str:
        return self.source.label if self.source else "the dataset"

    @property
    def variable(self) -> xr.Variable:
        return self.dataset.variables[self.name]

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
        release = self.source.release if self.source else None
        with decoding(self.label), _holding(release) if release else nullcontext():
            part = self.variable.isel(selection).compute()
        values = part.transpose(*(dims[role] for role in kept if role in dims)).values
        return np.expand_dims(values, [n for n, role in enumerate(kept) if role not in dims])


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


def fields_of(source: Source | None, dataset: xr.Dataset, reading: Reading) -> Iterator[Field]:
    """Every map in a dataset. Bounds, grid variables and whatever is not a number are left out."""
    label = source.label if source else "the dataset"
    for name, array in dataset.items():
        if array.dtype.kind not in "fiub" or str(name).lower() in GRID_VARIABLES or not array.size:
            continue
        axes = find_axes(array, label)
        if axes is None:
            continue
        for part, part_axes, period in _by_accumulation(dataset, array, axes, label):
            naming = name_channels(part[name], part_axes, reading, period)
            yield Field(source, part, str(name), part_axes, naming)


def usable_times(field: Field) -> np.ndarray:
    """Which entries of the time axis lie in the part of the store that has been filled."""
    times, calendar = field.axes.labels["time"], field.axes.calendar
    ends = [field.dataset.attrs.get(name) for name in VALID_RANGE_ATTRIBUTES]
    if calendar is None or not all(ends):
        return np.ones(len(times), dtype=bool)
    return calendar.period("/".join(map(str, ends)), field.label).holds(times)


def _by_accumulation(
    dataset: xr.Dataset, array: xr.DataArray, axes: Axes, label: str
) -> Iterator[tuple[xr.Dataset, Axes, int | None]]:
    """The parts of a variable that share an accumulation period, each with it in seconds."""
    attrs, time = array.attrs, axes.dims.get("time")
    bounds = time and time in array.coords and array[time].attrs.get("bounds")
    if "time: sum" in attrs.get("cell_methods", "") and bounds in dataset and axes.calendar:
        first, last = axes.calendar.seconds(dataset[bounds].values[0])
        yield dataset, axes, int(last - first)
    elif attrs.get("GRIB_stepType") != "accum" or "GRIB_endStep" not in attrs:
        yield dataset, axes, None
    elif attrs["GRIB_startStep"] == 0 and attrs["GRIB_endStep"] > 1 and "lead" in axes.dims:
        # A forecast's totals run from its start, so each lead has a period of its own.
        for index, lead in enumerate(axes.labels["lead"]):
            part = dataset.isel({axes.dims["lead"]: index})
            yield part, find_axes(part[array.name], label) or axes, int(lead)
    else:
        yield dataset, axes, int(attrs["GRIB_endStep"] - attrs["GRIB_startStep"]) * HOUR
