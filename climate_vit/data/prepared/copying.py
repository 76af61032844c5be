"""The one pass over the files, which writes the prepared array or continues it."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np

from climate_vit.console import format_bytes, log, progress
from climate_vit.data import cache
from climate_vit.data.assembly.dataset import GriddedDataset
from climate_vit.data.assembly.passes import Advance, counting, divided
from climate_vit.data.assembly.revisions import revisions
from climate_vit.data.assembly.stored_maps import MapBlock
from climate_vit.data.prepared.array import DAMAGED, UNWRITTEN, Prepared, adjacent_runs, checksums
from climate_vit.data.readers.fields import close_files
from climate_vit.outputs import require_space, writing
from climate_vit.parallel.group import SINGLE_PROCESS, ProcessGroup

_LAYOUT = 2  # raise it when the same files would give another array
_CHECKED_AT_ONCE = 4 * 10**9  # bytes; a larger array is checked as its states are first read
_PART_CELLS = 16 * 2**20  # the least that is worth a worker's task
_SHRINK_ADVICE = (
    "Shrink it with data.variables, data.train, data.step, data.region or data.resolution."
)


class Remaining(NamedTuple):
    """Bytes of a prepared array: in all, still to write, and to fetch before their compression."""

    size: int
    to_write: int
    to_transfer: int


def remaining(dataset: GriddedDataset, times: np.ndarray) -> Remaining:
    """What `prepare` would have to do. It reads no field values and writes nothing."""
    shape = (len(times), len(dataset.channels), *dataset.grid.shape)
    lacking = np.ones(shape[:2], dtype=bool)
    if dataset.fingerprint is not None:
        folder = cache.root() / "prepared" / _identity(dataset, times)
        prepared = Prepared(folder, times, shape)
        lacking = _entries(prepared) == UNWRITTEN
        if not lacking.all():
            known = prepared.revisions.read(0, len(times))[:, 0]
            lacking[revisions(dataset, times) != known] = True
    map_bytes = 4 * dataset.grid.size
    transfer = dataset.transfer_size(times, lacking)
    return Remaining(lacking.size * map_bytes, int(lacking.sum()) * map_bytes, transfer)


@contextmanager
def prepare(
    dataset: GriddedDataset, times: np.ndarray, process_group: ProcessGroup = SINGLE_PROCESS
) -> Iterator[Prepared]:
    """Reuses, continues or begins the array. For data in memory it lasts until the block ends."""
    shape = (len(times), len(dataset.channels), *dataset.grid.shape)
    if dataset.fingerprint is None:
        with tempfile.TemporaryDirectory(dir=cache.section("scratch")) as name:
            if process_group.local_rank == 0:
                _fill(Prepared(Path(name), times, shape), dataset)
            first_on_node = process_group.rank - process_group.local_rank
            yield Prepared(Path(process_group.gather(name)[first_on_node]), times, shape, True)
        return
    with cache.entry("prepared", _identity(dataset, times)) as folder:
        _forget_corrected(Prepared(folder, times, shape), dataset)
        checked = _fill(Prepared(folder, times, shape), dataset)
    yield Prepared(folder, times, shape, checked)


def _identity(dataset: GriddedDataset, times: np.ndarray) -> str:
    """The cache entry's name. It stays when later times are added, so the array can grow."""
    shared = cache.key(_LAYOUT, dataset.fingerprint, times[:1].tobytes())
    path = cache.root() / "prepared" / shared / "times"
    stored = np.fromfile(path, np.int64, len(times)) if path.is_file() else times
    if np.array_equal(stored, times[: len(stored)]):
        return shared
    return cache.key(_LAYOUT, dataset.fingerprint, times.tobytes())


def _forget_corrected(prepared: Prepared, dataset: GriddedDataset) -> None:
    """Mark as unwritten the times at which a remote store has rewritten a chunk."""
    current = revisions(dataset, prepared.times)
    changed = current != prepared.revisions.read(0, len(current))[:, 0]
    if not changed.any():
        return
    entries = _entries(prepared)
    with writing(prepared.folder):
        prepared.folder.mkdir(exist_ok=True)
        if count := int((entries[changed] != UNWRITTEN).any(1).sum()):
            log.info(f"{dataset.label} was rewritten at {count:,} times, which are read again.")
        entries[changed] = UNWRITTEN
        prepared.journal.write(0, entries)
        prepared.revisions.write(0, current)


def _entries(prepared: Prepared) -> np.ndarray:
    """The journal, as far as the array and its list of times reach."""
    entries = prepared.journal.read(0, len(prepared.times))
    times = prepared.folder / "times"
    entries[_size(times) // 8 :] = UNWRITTEN
    entries.reshape(-1)[_size(prepared.path) // prepared.map_bytes :] = UNWRITTEN
    return entries


def _size(path: Path) -> int:
    return path.stat().st_size if path.is_file() else 0


def _fill(prepared: Prepared, dataset: GriddedDataset) -> bool:
    """Write the maps that are lacking or damaged. Says whether all are now known to be sound."""
    entries, size = _entries(prepared), prepared.state_bytes * len(prepared.times)
    suspect = prepared.folder / DAMAGED
    checked = size <= _CHECKED_AT_ONCE or suspect.exists() or not entries.any()
    if checked and (damaged := prepared.damaged(entries)).any():
        log.warning(f"{damaged.sum():,} map(s) in {prepared.folder} are damaged, and read again.")
        entries[damaged] = UNWRITTEN
    lacking = entries == UNWRITTEN
    if lacking.any():
        _announce(prepared, dataset, lacking)
        # What other machines have written is compared with its checksums when it is first read.
        checked &= _write_all(prepared, dataset, entries)
    else:
        log.info(f"Reusing the prepared array in {prepared.folder}")
    with writing(suspect):
        if suspect.exists():
            suspect.unlink()
    return checked


def _announce(prepared: Prepared, dataset: GriddedDataset, lacking: np.ndarray) -> None:
    advice = f"{_SHRINK_ADVICE} {cache.MOVE_ADVICE}"
    needed = int(lacking.sum()) * prepared.map_bytes
    require_space(prepared.folder, needed, "The prepared array", advice)
    verb = (
        "Preparing" if lacking.all() else f"Continuing, from {1 - lacking.mean():.0%}, to prepare"
    )
    log.info(f"{verb} {format_bytes(lacking.size * prepared.map_bytes)} in {prepared.folder}")
    if transfer := dataset.transfer_size(prepared.times, lacking):
        log.info(f"This transfers up to {format_bytes(transfer)}, less what compression saves.")


class _WantedMaps(NamedTuple):
    """Some maps of the array. `wanted` is (row, channel)."""

    rows: np.ndarray
    wanted: np.ndarray


class _Written(NamedTuple):
    """The (row, column) entries for the journal of maps that have been written."""

    rows: np.ndarray
    columns: list[int]
    entries: np.ndarray


def _write_all(prepared: Prepared, dataset: GriddedDataset, entries: np.ndarray) -> bool:
    """Workers write the maps, and this process alone the journal. Says if all were local."""
    lacking, folder = entries == UNWRITTEN, prepared.folder
    size = max(prepared.state_bytes * len(prepared.times), _size(prepared.path))
    with writing(folder):
        folder.mkdir(exist_ok=True)
        prepared.journal.write(0, entries)
        if _size(folder / "times") < prepared.times.nbytes:
            prepared.times.astype(np.int64).tofile(folder / "times")
        prepared.path.touch()
        os.truncate(prepared.path, size)
    job, cells = partial(_write, prepared, dataset), int(lacking.sum()) * dataset.grid.size
    with divided(job, cells, folder) as copying, progress("Preparing", lacking.size) as show:
        parts = _parts(dataset, prepared.times, lacking, _PART_CELLS if copying.workers else 0)
        for blocks in copying.results(parts, counting(show, int((~lacking).sum()))):
            for rows, columns, written in blocks:
                entries[rows[:, None], columns] = written
                with writing(folder):
                    prepared.journal.write(int(rows.min()), entries[rows.min() : rows.max() + 1])
        close_files()
        return copying.is_on_this_machine


def _parts(
    dataset: GriddedDataset, times: np.ndarray, lacking: np.ndarray, least_cells: int
) -> Iterator[list[_WantedMaps]]:
    part, cells = [], 0
    for rows, columns in dataset.reads(times, lacking):
        wanted = lacking[rows] & np.isin(np.arange(lacking.shape[1]), columns)
        part.append(_WantedMaps(rows, wanted))
        cells += int(wanted.sum()) * dataset.grid.size
        if cells >= least_cells:
            yield part
            part, cells = [], 0
    if part:
        yield part


def _write(
    prepared: Prepared, dataset: GriddedDataset, part: list[_WantedMaps], advance: Advance
) -> list[_Written]:
    """Writes to the file, since a full disk under a memory map kills the process silently."""
    written = []
    with writing(prepared.folder), prepared.path.open("r+b") as array:
        for rows, wanted in part:
            for block in dataset.blocks(prepared.times[rows], wanted):
                written.append(_store(replace(block, rows=rows[block.rows]), prepared, array))
                advance(len(block.rows) * len(block.columns))
    return written


def _store(block: MapBlock, prepared: Prepared, array: BinaryIO) -> _Written:
    maps = np.ascontiguousarray(block.values).reshape(-1, *prepared.shape[2:])
    places = (block.rows[:, None] * prepared.shape[1] + block.columns).ravel()
    for run in adjacent_runs(places):
        array.seek(int(places[run.start]) * prepared.map_bytes)
        array.write(maps[run].data)
    sums = checksums(maps).reshape(block.values.shape[:2])
    if block.remote:
        # A chunk that came back empty may have been lost: ask again next time.
        sums[np.isnan(block.values).all((2, 3))] = UNWRITTEN
    return _Written(block.rows, block.columns, sums)
