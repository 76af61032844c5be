"""Maps that cost a pass over the training period, kept in the cache under checksums."""

import os
import tempfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np

from climate_vit.console import log
from climate_vit.data import cache
from climate_vit.errors import ClimateVitError, InputError
from climate_vit.options import FLAG
from climate_vit.outputs import require_space, writing
from climate_vit.parallel.scheduler import on_scheduler

_SECTION = "climatology"
_MOST_IN_MEMORY = 2**28
_CHECKSUM_BYTES = 4

# Given the numbers and the columns of what is missing, it yields maps as (number, column, values).
Computation = Callable[[np.ndarray, list[int]], Iterator[tuple[int, int, np.ndarray]]]


class CachedMaps:
    """Numbered float32 states of the shape (channel, row, column), a file for each.

    Only `numbers` are computed, and only where the cache does not hold them undamaged.
    `key` changes whenever their values may; with no key, nothing outlasts this object.
    """

    def __init__(
        self,
        key: str | None,
        shape: tuple[int, ...],
        numbers: np.ndarray,
        compute: Computation,
    ) -> None:
        self._shape, self._numbers, self._compute = shape, numbers, compute
        self._map_bytes = 4 * int(np.prod(shape[1:]))
        self._loaded: dict[int, np.ndarray] = {}
        self._in_memory = self._bytes(len(numbers)) <= _MOST_IN_MEMORY
        self._folder: Path | None = None
        if key is None and self._in_memory:
            self._fill_memory()
        elif key is None:
            self._temporary = tempfile.TemporaryDirectory(dir=cache.section(_SECTION))
            self._complete(Path(self._temporary.name))
        else:
            self._use_cache(key)

    def at(self, numbers: np.ndarray) -> np.ndarray:
        """(number, channel, row, column); NaN for a number that was not asked for."""
        values = np.empty((len(numbers), *self._shape), dtype=np.float32)
        asked = np.isin(numbers, self._numbers)
        values[~asked] = np.nan
        for place in np.flatnonzero(asked):
            number = int(numbers[place])
            state, unsound = (self._loaded[number], []) if self._in_memory else self._read(number)
            if unsound:
                raise ClimateVitError(
                    f"The climatology in {self._folder} was changed or removed while it was in "
                    "use. Run the command again."
                )
            values[place] = state
        return values

    def __getstate__(self) -> dict[str, object]:
        """A worker reads the files that it needs, and neither computes nor removes any."""
        state = {k: v for k, v in vars(self).items() if k not in ("_compute", "_temporary")}
        return state | ({"_loaded": {}, "_in_memory": False} if self._folder else {})

    def _bytes(self, count: int) -> int:
        return count * self._shape[0] * (self._map_bytes + _CHECKSUM_BYTES)

    def _use_cache(self, key: str) -> None:
        """The entry's lock makes other ranks wait for the one that computes."""
        try:
            with cache.entry(_SECTION, key) as folder:
                self._complete(folder)
        except InputError as error:
            unwritable = isinstance(error.__cause__, OSError) or isinstance(error, NoRoomError)
            if not (unwritable and self._in_memory):
                raise
            log.warning(f"The climatology is not cached. {error}")
            self._fill_memory()

    def _complete(self, folder: Path) -> None:
        """Compute the maps that the folder lacks, or holds damaged."""
        self._folder, lacking = folder, []
        columns: set[int] = set()
        for number in self._numbers.tolist():
            state, unsound = self._read(number)
            if unsound:
                lacking.append(number)
                columns.update(unsound)
            if self._in_memory:
                self._loaded[number] = state
        if not lacking:
            return
        if damaged := sum(self._path(number).exists() for number in lacking):
            log.warning(
                f"{damaged:,} files of the cached climatology are damaged or unfinished, and are "
                "computed again."
            )
        try:
            fix = f"Score fewer starts or {FLAG.variables}. {cache.MOVE_ADVICE}"
            require_space(folder, self._bytes(len(lacking) - damaged), "The climatology", fix)
        except InputError as error:
            raise NoRoomError(str(error)) from error
        with writing(folder):
            folder.mkdir(exist_ok=True)
            for number in lacking:
                self._path(number).touch()
                os.truncate(self._path(number), self._bytes(1))
            self._fill(np.array(lacking), sorted(columns))

    def _fill_memory(self) -> None:
        self._folder = None
        self._loaded = {n: np.empty(self._shape, np.float32) for n in self._numbers.tolist()}
        self._fill(self._numbers, list(range(self._shape[0])))

    def _fill(self, numbers: np.ndarray, columns: list[int]) -> None:
        with on_scheduler():
            for number, column, values in self._compute(numbers, columns):
                stored = values.astype("<f4").reshape(self._shape[1:])
                if self._in_memory:
                    self._loaded[number][column] = stored
                if self._folder:
                    content = stored.tobytes()
                    with self._path(number).open("r+b") as file:
                        file.seek(column * (self._map_bytes + _CHECKSUM_BYTES))
                        file.write(_checksum(content, number, column) + content)

    def _path(self, number: int) -> Path:
        assert self._folder
        return self._folder / f"{number}.maps"

    def _read(self, number: int) -> tuple[np.ndarray, list[int]]:
        """A state, and the columns in which it is absent or damaged."""
        rows = np.zeros(self._bytes(1), np.uint8).reshape(self._shape[0], -1)
        with suppress(OSError), self._path(number).open("rb") as file:
            file.readinto(rows.data)
        checksums, maps = rows[:, :_CHECKSUM_BYTES], rows[:, _CHECKSUM_BYTES:]
        unsound = [
            column
            for column, (checksum, one) in enumerate(zip(checksums, maps, strict=True))
            if checksum.tobytes() != _checksum(one.data, number, column)
        ]
        return maps.view("<f4").reshape(self._shape), unsound


class NoRoomError(InputError):
    """The cache's disk cannot hold the maps."""


def _checksum(content: bytes | memoryview, number: int, column: int) -> bytes:
    """A CRC of the map and its place, so that a map in the wrong place is noticed too."""
    place = zlib.crc32(f"{number} {column}".encode())
    return zlib.crc32(content, place).to_bytes(_CHECKSUM_BYTES)
