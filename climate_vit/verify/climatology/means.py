"""Means of a dataset: for each slot of the year, or over a whole period."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Protocol

import numpy as np

from climate_vit.console import format_bytes, log, progress
from climate_vit.data.assembly.dataset import GriddedDataset
from climate_vit.data.assembly.passes import Advance, counting, divided
from climate_vit.times import Period
from climate_vit.verify.climatology.cache import CachedMaps
from climate_vit.verify.climatology.seasons import (
    Seasons,
    cache_key,
    slots_of,
    time_of_day,
    window_weights,
)

# Float64 sums of one pass: at 1.5°, a variable's 13 levels for a month and its window.
_MOST_SUM_BYTES = 1_300_000_000
_MEANS_AT_ONCE = 32
_PARTS_PER_WORKER, _PART_BYTES = 2, 2**27
_SPAN_CELLS, _SHORTEST_SPAN = 2**26, 1024

Transform = Callable[[np.ndarray], np.ndarray]


class Climatology(Protocol):
    """The usual state at any time of the year."""

    label: str

    @property
    def period(self) -> Period | None: ...

    def at(self, times: np.ndarray) -> np.ndarray:
        """(time, channel, row, column)."""


@dataclass(frozen=True)
class _Pass:
    """One pass over the data. It sums the slots `sources`, for the means of `targets`."""

    targets: np.ndarray
    sources: np.ndarray
    columns: list[int]


class DatasetClimatology:
    """The mean over a period, in a triangular window of days. Only the days scored are kept."""

    def __init__(self, seasons: Seasons) -> None:
        self._seasons, dataset, times = seasons, seasons.dataset, seasons.times
        self.period = seasons.period
        self.label = f"{dataset.calendar.between(times[0], times[-1])} ({len(times):,} times)"
        key = cache_key(dataset, self.period, "window means")
        shape = (len(dataset.channels), *dataset.grid.shape)
        self._means = CachedMaps(key, shape, seasons.needed, self._compute)

    def at(self, times: np.ndarray) -> np.ndarray:
        return self._means.at(slots_of(times, self._seasons.calendar))

    def _compute(
        self, targets: np.ndarray, columns: list[int]
    ) -> Iterator[tuple[int, int, np.ndarray]]:
        seasons, dataset = self._seasons, self._seasons.dataset
        passes = list(self._passes(targets, columns))
        rows = [np.isin(seasons.slots, each.sources) for each in passes]
        reads = [(seasons.times[r], each.columns) for r, each in zip(rows, passes, strict=True)]
        announce_transfer(dataset, reads)
        with progress("Climatology", sum(len(t) * len(c) for t, c in reads)) as show:
            advance = counting(show)
            for each, used in zip(passes, rows, strict=True):
                places = np.searchsorted(each.sources, seasons.slots[used])
                days = seasons.calendar.day_of_year(seasons.times[used])
                sums = binned_sums(
                    dataset, each.columns, seasons.times[used], places, days, advance
                )
                for some in np.array_split(each.targets, -(-len(each.targets) // _MEANS_AT_ONCE)):
                    weights = window_weights(some, each.sources, seasons.calendar)
                    for column, means in sums.means(weights):
                        for target, values in zip(some.tolist(), means, strict=True):
                            yield target, column, values
                del sums  # before the next pass makes its own

    def _passes(self, targets: np.ndarray, columns: list[int]) -> Iterator[_Pass]:
        """Split until the sums fit in memory, first where no chunk of a file is read twice."""
        dataset, sources = self._seasons.dataset, self._seasons.sources(targets)
        variables = np.array([dataset.channels[column].variable for column in columns])
        hours = time_of_day(targets)
        fits = 8 * len(sources) * len(columns) * dataset.grid.size <= _MOST_SUM_BYTES
        if fits or len(targets) == len(columns) == 1:
            yield _Pass(targets, sources, columns)
            return
        if len(set(variables)) > 1:
            parts = [(targets, np.array(columns)[variables == v]) for v in np.unique(variables)]
        elif len(set(hours)) > 1:
            parts = [(targets[hours == hour], np.array(columns)) for hour in np.unique(hours)]
        elif len(columns) > 1:
            parts = [(targets, half) for half in np.array_split(columns, 2)]
        else:
            parts = [(half, np.array(columns)) for half in np.array_split(targets, 2)]
        for some_targets, some_columns in parts:
            yield from self._passes(some_targets, some_columns.tolist())


class WindowSums:
    """Sums of some channels' maps in bins, and counts of the values that are not missing."""

    def __init__(self, columns: list[int], bins: np.ndarray, cells: int) -> None:
        self.bins = bins
        self._sums = {column: np.zeros((len(bins), cells)) for column in columns}
        self._missing: dict[int, np.ndarray] = {}
        self._counts = np.zeros(len(bins))

    @classmethod
    def of(
        cls,
        dataset: GriddedDataset,
        columns: list[int],
        transform: Transform,
        part: tuple[np.ndarray, np.ndarray],
        advance: Advance,
    ) -> "WindowSums":
        """The sums of a part, which is some times and the bin of each."""
        times, (bins, places) = part[0], np.unique(part[1], return_inverse=True)
        own = cls(columns, bins, dataset.grid.size)
        own._counts += np.bincount(places)
        for block in dataset.blocks(times, wanted_maps(dataset, times, columns)):
            for place, column in enumerate(block.columns):
                maps = transform(block.values[:, place]).reshape(len(block.rows), -1)
                own._add(column, places[block.rows], maps)
            advance(len(block.rows) * len(block.columns))
        return own

    def _add(self, column: int, places: np.ndarray, maps: np.ndarray) -> None:
        if (missing := np.isnan(maps)).any():
            maps, counts = np.where(missing, 0, maps), self._missing_of(column)
            for place, cells in zip(places, missing, strict=True):
                counts[place] += cells
        for place, values in zip(places, maps, strict=True):
            self._sums[column][place] += values

    def _missing_of(self, column: int) -> np.ndarray:
        if column not in self._missing:
            self._missing[column] = np.zeros(self._sums[column].shape, np.float32)
        return self._missing[column]

    def merge(self, other: "WindowSums") -> None:
        """Add the sums of other times, in some of the same bins."""
        places = np.searchsorted(self.bins, other.bins)
        self._counts[places] += other._counts
        for column, sums in other._sums.items():
            self._sums[column][places] += sums
        for column, missing in other._missing.items():
            self._missing_of(column)[places] += missing

    def means(self, weights: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
        """Each column, with its (mean, cell) for (mean, bin) weights that are whole numbers."""
        first, last = np.flatnonzero(weights.any(0))[[0, -1]]
        used = slice(first, last + 1)
        weights = weights[:, used].astype(float)
        for column, sums in self._sums.items():
            counts = weights @ self._counts[used, None]
            if column in self._missing:
                counts = counts - weights @ self._missing[column][used]
            with np.errstate(invalid="ignore"):
                means = weights @ sums[used] / counts
            yield column, means


def binned_sums(
    dataset: GriddedDataset,
    columns: list[int],
    times: np.ndarray,
    bins: np.ndarray,
    days: np.ndarray,
    advance: Advance,
) -> WindowSums:
    """Workers take stretches of the year. No bin is split, so the sums are those of one process."""
    cells = len(columns) * dataset.grid.size
    with divided(
        partial(WindowSums.of, dataset, columns, np.asarray), len(times) * cells
    ) as summing:
        if not summing.workers:
            return summing.job((times, bins), advance)
        count = max(_PARTS_PER_WORKER * summing.workers, 8 * cells * bins.max() // _PART_BYTES)
        stretches = [np.isin(days, some) for some in np.array_split(np.unique(days), count)]
        total = WindowSums(columns, np.unique(bins), dataset.grid.size)
        parts = ((times[rows], bins[rows]) for rows in stretches if rows.any())
        for sums in summing.results(parts, advance):
            total.merge(sums)
        return total


def period_mean(
    dataset: GriddedDataset,
    period: Period,
    columns: list[int],
    kind: str = "mean",
    of: Transform = np.asarray,
) -> np.ndarray:
    """(channel, row, column): the mean over a whole period. `kind` names the transform `of`."""
    times = dataset.times[period.holds(dataset.times)]

    def compute(*_: object) -> Iterator[tuple[int, int, np.ndarray]]:
        announce_transfer(dataset, [(times, columns)])
        cells, bins = len(columns) * dataset.grid.size, np.zeros(len(times), int)
        # The spans follow from shapes alone, and so does the rounding of their sum.
        length = max(_SPAN_CELLS // cells, _SHORTEST_SPAN)
        spans = [
            (times[n : n + length], bins[n : n + length]) for n in range(0, len(times), length)
        ]
        sums = WindowSums(columns, np.zeros(1, int), dataset.grid.size)
        with (
            divided(partial(WindowSums.of, dataset, columns, of), len(times) * cells) as summing,
            progress("Climatology", len(times) * len(columns)) as show,
        ):
            for each in summing.results(spans, counting(show)):
                sums.merge(each)
        for column, means in sums.means(np.ones((1, 1))):
            yield 0, columns.index(column), means[0]

    key, only = cache_key(dataset, period, kind, columns), np.zeros(1, int)
    return CachedMaps(key, (len(columns), *dataset.grid.shape), only, compute).at(only)[0]


def announce_transfer(
    dataset: GriddedDataset, reads: Sequence[tuple[np.ndarray, list[int]]]
) -> None:
    """Log how much remote data the `reads`, each (times, columns), will download."""
    size = sum(dataset.transfer_size(t, wanted_maps(dataset, t, columns)) for t, columns in reads)
    if size:
        log.info(f"The climatology transfers up to {format_bytes(size)}.")


def wanted_maps(dataset: GriddedDataset, times: np.ndarray, columns: list[int]) -> np.ndarray:
    """The (time, channel) mask of some columns at all the times."""
    wanted = np.zeros((len(times), len(dataset.channels)), dtype=bool)
    wanted[:, columns] = True
    return wanted
