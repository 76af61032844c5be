"""The one pass over the files, which writes the time-major array that training memory-maps."""

import tempfile
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import numpy as np

from climate_vit.console import format_bytes, log, progress
from climate_vit.data import cache
from climate_vit.data.assembly.record import Block, Record
from climate_vit.data.readers.fields import close_files
from climate_vit.outputs import require_space, writing
from climate_vit.parallel.group import SINGLE_PROCESS, ProcessGroup

_LAYOUT = 1  # raise it when the same files would give another array
_SHRINK_ADVICE = (
    "Shrink it with data.variables, data.train, data.step, data.region or data.resolution."
)


@dataclass(frozen=True)
class Prepared:
    """Float32 (time, channel, row, column) on disk. It holds no handle, so workers can take it."""

    folder: Path
    times: np.ndarray
    shape: tuple[int, ...]

    @property
    def path(self) -> Path:
        return self.folder / "fields.f32"

    @property
    def state_bytes(self) -> int:
        return 4 * int(np.prod(self.shape[1:]))

    def open(self, first: int = 0, stop: int | None = None) -> np.ndarray:
        """A read-only memory map of a run of times."""
        count = len(self.times[first:stop])
        shape = (count, *self.shape[1:])
        return np.memmap(self.path, np.float32, "r", first * self.state_bytes, shape)


@contextmanager
def prepare(
    record: Record, times: np.ndarray, process_group: ProcessGroup = SINGLE_PROCESS
) -> Iterator[Prepared]:
    """Reuses, continues or begins the array. That of data in memory lasts only for the block."""
    shape = (len(times), len(record.channels), *record.grid.shape)
    if record.fingerprint is None:
        with tempfile.TemporaryDirectory(dir=cache.section("scratch")) as name:
            if process_group.local_rank == 0:
                _fill(Prepared(Path(name), times, shape), record)
            yield Prepared(
                Path(process_group.gather(name)[process_group.rank - process_group.local_rank]),
                times,
                shape,
            )
        return
    with cache.entry("prepared", cache.key(_LAYOUT, record.fingerprint, times.tobytes())) as folder:
        prepared = Prepared(folder, times, shape)
        _fill(prepared, record)
    yield prepared


def _fill(prepared: Prepared, record: Record) -> None:
    """A journal has one byte per map, set once that map is safely written."""
    journal_path, size = prepared.folder / "journal", prepared.state_bytes * len(prepared.times)
    done = np.zeros(prepared.shape[:2], dtype=bool)
    sizes = [path.stat().st_size if path.exists() else 0 for path in (prepared.path, journal_path)]
    if sizes == [size, done.size]:
        done = np.fromfile(journal_path, dtype=bool).reshape(done.shape)
    if done.all():
        log.info(f"Reusing the prepared array in {prepared.folder}")
        return
    advice = f"{_SHRINK_ADVICE} {cache.MOVE_ADVICE}"
    require_space(prepared.folder, int(size * (1 - done.mean())), "The prepared array", advice)
    verb = f"Continuing, from {done.mean():.0%}, to prepare" if done.any() else "Preparing"
    log.info(f"{verb} {format_bytes(size)} in {prepared.folder}")
    if transfer := record.transfer_size(prepared.times, ~done):
        log.info(f"This transfers up to {format_bytes(transfer)}, less what compression saves.")

    with writing(prepared.folder):
        prepared.folder.mkdir(exist_ok=True)
        for summary in prepared.folder.glob("*.npz"):
            summary.unlink()
        if not done.any():
            done.tofile(journal_path)
        with (
            prepared.path.open("r+b" if done.any() else "wb") as array,
            journal_path.open("r+b") as journal,
            progress("Preparing", done.size) as show,
            ThreadPoolExecutor(1) as writer,  # a block is written while the next is decoded
        ):
            count = int(done.sum())
            pending: Future[object] = writer.submit(array.truncate, size)
            for block in record.blocks(prepared.times, ~done):
                pending.result()
                pending = writer.submit(_store, block, prepared, array, journal, done)
                count += len(block.rows) * len(block.columns)
                show(count)
            pending.result()
    close_files()


def _store(
    block: Block, prepared: Prepared, array: BinaryIO, journal: BinaryIO, done: np.ndarray
) -> None:
    _write(array, block, prepared)
    # A remote chunk that came back empty may have been lost: ask again next time.
    arrived = ~np.isnan(block.values).all((2, 3)) if block.remote else True
    done[block.rows[:, None], block.columns] = arrived
    journal.seek(int(block.rows.min()) * done.shape[1])
    journal.write(done[block.rows.min() : block.rows.max() + 1].tobytes())
    journal.flush()


def _write(array: BinaryIO, block: Block, prepared: Prepared) -> None:
    """Plain writes, since a full disk under a memory map kills the process without a message."""
    map_bytes = prepared.state_bytes // prepared.shape[1]
    for row, maps in zip(block.rows.tolist(), block.values, strict=True):
        for column, values in zip(block.columns, maps, strict=True):
            array.seek(row * prepared.state_bytes + column * map_bytes)
            array.write(np.ascontiguousarray(values).data)
    array.flush()
