"""The time-major copy of a dataset that training reads, and the checksums of its maps."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from pathlib import Path

import numpy as np

from climate_vit.errors import InputError

UNWRITTEN = 0  # in a journal, which has a checksum for each map that has been safely written
_ENTRY = np.dtype("<u8")
DAMAGED = "damaged"  # a file that asks for a check of the whole array
_MOST_MAPPED = 256 * 2**20  # bytes
_RUN_CELLS = 4 * 2**20


def checksums(maps: np.ndarray) -> np.ndarray:
    """The sum of the 32-bit words of each (..., row, column) map; never `UNWRITTEN`.

    It cannot overflow, so any zeroed stretch and any flipped bit changes it. It is several times
    faster than reading from a disk.
    """
    return np.asarray(maps.view(np.uint32).sum((-2, -1), dtype=np.uint64) + np.uint64(1))


class Journal:
    """(time, channel) entries in a file. Those that a truncated file lacks count as unwritten."""

    def __init__(self, path: Path, channels: int) -> None:
        self.path, self._channels = path, channels

    def read(self, first: int, stop: int) -> np.ndarray:
        entries = np.full((stop - first) * self._channels, UNWRITTEN, _ENTRY)
        if self.path.is_file():
            stored = np.fromfile(self.path, _ENTRY, entries.size, offset=self._offset(first))
            entries[: len(stored)] = stored
        return entries.reshape(-1, self._channels)

    def write(self, first: int, entries: np.ndarray) -> None:
        self.path.touch()
        with self.path.open("r+b") as file:
            file.seek(self._offset(first))
            file.write(entries.astype(_ENTRY).tobytes())

    def _offset(self, row: int) -> int:
        return row * self._channels * _ENTRY.itemsize


@dataclass(frozen=True)
class Prepared:
    """The float32 (time, channel, row, column) array on disk. Workers can unpickle it.

    `checked` says that all of it has just been written, or compared with its checksums.
    """

    folder: Path
    times: np.ndarray
    shape: tuple[int, ...]
    checked: bool = False

    @property
    def path(self) -> Path:
        return self.folder / "fields.f32"

    @property
    def journal(self) -> Journal:
        return Journal(self.folder / "journal", self.shape[1])

    @property
    def revisions(self) -> Journal:
        """For each time, the revision of the remote chunks that it was read from."""
        return Journal(self.folder / "revisions", 1)

    @property
    def map_bytes(self) -> int:
        return 4 * self.shape[2] * self.shape[3]

    @property
    def state_bytes(self) -> int:
        return self.shape[1] * self.map_bytes

    def content_key(self) -> bytes:
        """It changes with any map. One that its store has turned over keeps its checksum."""
        count = len(self.times)
        return self.journal.read(0, count).tobytes() + self.revisions.read(0, count).tobytes()

    def open(self) -> np.ndarray:
        """A read-only memory map, whose values are not compared with their checksums."""
        return np.memmap(self.path, np.float32, "r", 0, self.shape)

    def read(self, rows: np.ndarray, columns: Sequence[int]) -> np.ndarray:
        """A new (*rows.shape, channel, row, column) array. A damaged map is an error."""
        rows, columns = np.asarray(rows), list(columns)
        if self.checked and self.state_bytes * len(self.times) <= _MOST_MAPPED:
            return np.asarray(self._mapped[rows[..., None], columns])
        flat = rows.ravel()
        places = flat[:, None] * self.shape[1] + columns
        values = self._stored(places.ravel()).reshape(*places.shape, *self.shape[2:])
        if not self.checked:
            for n in np.flatnonzero(~self._verified[flat[:, None], columns].all(1)):
                self._require_sound(int(flat[n]), columns, values[n])
                self._verified[flat[n], columns] = True
        return values.reshape(*rows.shape, *values.shape[1:])

    def __getstate__(self) -> dict[str, object]:
        """A worker maps the file itself; pickling the map would copy all of it."""
        return {name: value for name, value in vars(self).items() if name != "_mapped"}

    def damaged(self, entries: np.ndarray) -> np.ndarray:
        """(time, channel): the written maps that do not match their `entries` in the journal."""
        entries, found = entries.reshape(-1), np.zeros(entries.size, dtype=bool)
        length = max(4 * _RUN_CELLS // self.map_bytes, 1)
        for first in range(0, len(entries), length):
            expected = entries[first : first + length]
            if (written := expected != UNWRITTEN).any():
                maps = self._stored(first + np.arange(len(expected)))
                found[first : first + length] = written & (checksums(maps) != expected)
        return found.reshape(self.shape[:2])

    @cached_property
    def _mapped(self) -> np.ndarray:
        return self.open()

    @cached_property
    def _verified(self) -> np.ndarray:
        return np.zeros(self.shape[:2], dtype=bool)

    def _stored(self, places: np.ndarray) -> np.ndarray:
        """Maps by their place in the file. A memory map's pages would count as this process's."""
        maps = np.zeros((len(places), *self.shape[2:]), np.float32)
        with self.path.open("rb") as file:
            for run in adjacent_runs(places):
                file.seek(int(places[run.start]) * self.map_bytes)
                file.readinto(maps[run].data)
        return maps

    def _require_sound(self, row: int, columns: list[int], maps: np.ndarray) -> None:
        expected = self.journal.read(row, row + 1)[0, columns]
        never_arrived = np.isnan(maps[:, 0, 0]) & (expected == UNWRITTEN)
        if np.any((checksums(maps) != expected) & ~never_arrived):
            with suppress(OSError):
                (self.folder / DAMAGED).touch()
            raise InputError(
                f"The prepared array in {self.folder} is damaged: a map no longer matches its "
                "checksum. Repeat the command: it checks the whole array, repairs it and continues."
            )


def adjacent_runs(places: np.ndarray) -> list[slice]:
    """The stretches of `places` that lie side by side in the file."""
    firsts = np.flatnonzero(np.diff(places, prepend=-2) != 1).tolist()
    return [slice(first, stop) for first, stop in pairwise([*firsts, len(places)])]
