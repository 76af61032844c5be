"""The training array without a copy: its maps are read from their Zarr store when needed."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from climate_vit.data import cache
from climate_vit.data.assembly.dataset import GriddedDataset
from climate_vit.data.prepared.array import checksums
from climate_vit.data.readers.fields import close_files
from climate_vit.errors import InputError


@dataclass(eq=False)
class InPlace:
    """The values that a `Prepared` array would hold, through the reader that would write them.

    A forked process may read it, since Zarr keeps no file open and starts a new event loop there.

    folder: in the cache, for the summary alone
    expected: (time, channel), the checksums of the maps from which the summary was made
    seconds: how long this process has spent reading
    """

    dataset: GriddedDataset
    times: np.ndarray
    folder: Path
    expected: np.ndarray | None = None
    seconds: float = 0.0

    @classmethod
    def of(cls, dataset: GriddedDataset, times: np.ndarray) -> "InPlace":
        identity = cache.key("in place", dataset.fingerprint, times.tobytes())
        with cache.entry("prepared", identity) as folder:
            folder.mkdir(exist_ok=True)
        # A time series may lie in NetCDF, which no forked process can read. Once read, it is kept.
        dataset.read(times[:1])
        close_files()
        return cls(dataset, times, folder)

    @property
    def shape(self) -> tuple[int, ...]:
        return len(self.times), len(self.dataset.channels), *self.dataset.grid.shape

    def content_key(self) -> bytes:
        """Empty: the folder's name follows the size and times of every file in the store."""
        return b""

    def read(self, rows: np.ndarray, columns: Sequence[int]) -> np.ndarray:
        """A new (*rows.shape, channel, row, column) array. A map that has changed is an error."""
        began, flat, columns = time.monotonic(), np.ravel(rows), list(columns)
        values = self.dataset.read(self.times[flat], columns)
        if self.expected is not None:
            changed = checksums(values) != self.expected[flat[:, None], columns]
            for row, column in np.argwhere(changed)[:1]:
                raise self._changed_error(int(self.times[flat[row]]), columns[column])
        self.seconds += time.monotonic() - began
        return values.reshape(*np.shape(rows), *values.shape[1:])

    def _changed_error(self, valid_time: int, column: int) -> InputError:
        dataset, channel = self.dataset, self.dataset.channels[column]
        return InputError(
            f"{dataset.where(channel, valid_time)}: {channel} at "
            f"{dataset.calendar.format(valid_time)} has other values than when it was audited, so "
            "a chunk has been changed, damaged or lost. Restore the store, then repeat the "
            f"command: it continues. If the store is sound, remove {self.folder} first."
        )
