"""Whether training reads a dataset from a copy in the cache, or in place from its Zarr store."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from climate_vit.console import format_bytes
from climate_vit.data import cache
from climate_vit.data.assembly.dataset import GriddedDataset
from climate_vit.data.prepared.array import Prepared
from climate_vit.data.prepared.copying import Remaining, prepare, remaining
from climate_vit.data.prepared.in_place import InPlace
from climate_vit.data.readers.fields import Field
from climate_vit.errors import InputError
from climate_vit.outputs import free_space
from climate_vit.parallel.group import SINGLE_PROCESS, ProcessGroup

LARGE_COPY = 20 * 10**9  # bytes; some minutes of writing
_FEW_TIMES = 8  # in a chunk, all of which is decoded for a sample of two or three
_MOST_SURPLUS = 4  # values decoded for each that is used, beyond which a copy repays its size
_USABLE_SHARE = 0.9  # of the free space; the run's folder may be on the same disk
_FORMATS = {"netcdf": "a NetCDF file", "grib": "a GRIB file", "remote": "remote"}

TrainingArray = Prepared | InPlace


class WantedArray(NamedTuple):
    """The times of a dataset that training reads. `in_place` is its `data.in_place` key."""

    dataset: GriddedDataset
    times: np.ndarray
    in_place: bool | None


class Storage(NamedTuple):
    """Where an array is read from, a sentence on why, and what remains to do for its copy."""

    in_place: bool
    text: str
    copy: Remaining = Remaining(0, 0, 0)


def choose_storage(arrays: Sequence[WantedArray]) -> list[Storage]:
    """The storage of each array. It reads no field values and writes nothing."""
    room = _USABLE_SHARE * free_space(cache.root())
    chosen: dict[int, Storage] = {}
    # Those that must be copied have the first claim on the disk.
    for number in sorted(range(len(arrays)), key=lambda n: _may_stay(arrays[n])):
        chosen[number] = _storage_of(arrays[number], room)
        room -= chosen[number].copy.to_write
    return [chosen[number] for number in range(len(arrays))]


@contextmanager
def opened(
    dataset: GriddedDataset,
    times: np.ndarray,
    storage: Storage,
    process_group: ProcessGroup = SINGLE_PROCESS,
) -> Iterator[TrainingArray]:
    if storage.in_place:
        yield InPlace.of(dataset, times)
    else:
        with prepare(dataset, times, process_group) as prepared:
            yield prepared


def _may_stay(array: WantedArray) -> bool:
    return array.in_place is not False and not _obstacle(array.dataset)


def _storage_of(array: WantedArray, room: float) -> Storage:
    dataset, times, asked = array
    copy = remaining(dataset, times)
    size = format_bytes(copy.size)
    if obstacle := _obstacle(dataset):
        if asked:
            raise InputError(
                f"data.in_place=true needs every map in a Zarr store on disk, but {obstacle}. "
                "Leave the key out, or give the path of such a store."
            )
        in_place, reason = False, obstacle
    elif asked is not None:
        in_place, reason = asked, f"data.in_place={str(asked).lower()}"
    else:
        in_place, reason = _weighed(dataset, copy.to_write, room)
        reason += f"; data.in_place={str(not in_place).lower()} overrides that"
    if in_place:
        return Storage(True, f"{dataset.label} in place, without a copy of {size}, since {reason}")
    text = f"{dataset.label} from a copy of {size} in the cache, since {reason}"
    return Storage(False, text, copy)


def _obstacle(dataset: GriddedDataset) -> str | None:
    """What rules out reading in place, if anything does."""
    if dataset.fingerprint is None:
        return "the data was given as an xarray dataset"
    for field in _fields_read(dataset):
        if field.source.format != "zarr":
            return f"{field.label} is {_FORMATS[field.source.format]}"
    return None if dataset.fields else f"{dataset.label} holds only time series"


def _weighed(dataset: GriddedDataset, to_write: int, room: float) -> tuple[bool, str]:
    """Whether to read in place where both ways are open, and why."""
    if not to_write:
        return False, "the copy is there already"
    if to_write <= min(room, LARGE_COPY):
        return False, "that is small"
    times, values = _decoded(dataset)
    if times > _FEW_TIMES:
        return False, f"each chunk holds {times:,} times, which are slow to read for one sample"
    if to_write > room:
        return True, f"that would not fit in {cache.root()}"
    surplus = values / (len(dataset.channels) * dataset.grid.size)
    if surplus > _MOST_SURPLUS:
        return False, f"its chunks hold {surplus:,.0f} times as many values as are used"
    return True, "that would be large"


def _fields_read(dataset: GriddedDataset) -> list[Field]:
    return [*dataset.fields, *(field.other_wind for field in dataset.fields if field.other_wind)]


def _decoded(dataset: GriddedDataset) -> tuple[int, int]:
    """The most times that a chunk holds, and the values that are decoded for each of its times.

    Maps count as whole, even where they are tiled.
    """
    # Not at the top: a rollout imports this module, and needs zarr only for a store.
    import zarr

    from climate_vit.data.readers.local_store import open_local_group

    times, values = 1, {}
    for field in _fields_read(dataset):
        if field.source.times_at_once:  # anemoi's one array, on (date, variable, member, cell)
            data = open_local_group(field.source)["data"]
            assert isinstance(data, zarr.Array)
            dates, _, members, _ = data.chunks
            times, values["data"] = max(times, dates), data.shape[1] * members * data.shape[3]
            continue
        levels = (field.level_of(channel) for channel in dataset.channels)
        stacks = {level // field.chunk("level") for level in levels if level is not None}
        maps = max(len(stacks), 1) * math.prod(map(field.chunk, ("level", "member", "lead")))
        times = max(times, field.chunk("time"))
        values[field.name] = maps * field.axes.layout.grid.size
    return times, sum(values.values())
