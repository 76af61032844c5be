"""Each cell's quantiles for the hour and the season, in the climatology's window of days."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from climate_vit.console import progress
from climate_vit.data.assembly.passes import Advance, counting, divided
from climate_vit.data.conventions.bounds import limits_of
from climate_vit.verify.climatology.cache import CachedMaps
from climate_vit.verify.climatology.means import announce_transfer, wanted_maps
from climate_vit.verify.climatology.seasons import (
    Seasons,
    cache_key,
    days_apart,
    slots_of,
    window_weights,
)

_DAYS_AT_ONCE = 50  # divides the stride of slots, so no span holds two times of day
_MOST_SAMPLES = 2**27  # read at once
_SORTED_SAMPLES = 2**20
_BLOCK = 128


class SeasonalQuantiles:
    """The least values of one channel that `shares` of a window's weight do not exceed.

    above: only values above this count, such as the wet ones among amounts of rain
    """

    _kind = "quantiles"

    def __init__(
        self, seasons: Seasons, column: int, shares: Sequence[float], above: float = -np.inf
    ) -> None:
        self._seasons, self._column, self._shares, self._above = seasons, column, shares, above
        dataset = seasons.dataset
        key = cache_key(dataset, seasons.period, self._kind, column, list(shares), float(above))
        shape = (len(shares), *dataset.grid.shape)
        self._maps = CachedMaps(key, shape, seasons.needed, self._compute)

    def at(self, times: np.ndarray) -> np.ndarray:
        """(time, share, row, column); NaN where a cell has no value in the window."""
        return self._maps.at(slots_of(times, self._seasons.calendar))

    def _compute(self, targets: np.ndarray, _: list[int]) -> Iterator[tuple[int, int, np.ndarray]]:
        seasons, firsts = self._seasons, _first_of_span(targets)
        spans = [targets[firsts == first] for first in np.unique(firsts)]
        rows = [np.isin(seasons.slots, self._sources(span)) for span in spans]
        announce_transfer(seasons.dataset, [(seasons.times[used], [self._column]) for used in rows])
        cells = int(np.sum(rows)) * seasons.dataset.grid.size
        with divided(self._of_span, cells) as sorting, progress("Quantiles", len(spans)) as show:
            for span, found in zip(spans, sorting.results(spans, counting(show)), strict=True):
                for share, maps in enumerate(found):
                    for target, values in zip(span.tolist(), maps.T, strict=True):
                        yield target, share, values

    def _of_span(self, span: np.ndarray, advance: Advance) -> np.ndarray:
        """(share, cell, target)."""
        seasons = self._seasons
        used = np.isin(seasons.slots, self._sources(span))
        parts = [
            self._quantiles(values, seasons.slots[used], span).astype(np.float32)
            for values in self._samples(seasons.times[used])
        ]
        advance(1)
        return np.concatenate(parts, 1)

    def _sources(self, targets: np.ndarray) -> np.ndarray:
        """The slots that are read for some targets of one span."""
        return self._seasons.sources(targets)

    def _quantiles(self, values: np.ndarray, slots: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """(share, cell, target), of (cell, sample) values from these slots."""
        slots, groups = np.unique(slots, return_inverse=True)
        weights = window_weights(targets, slots, self._seasons.calendar)
        return weighted_quantiles(values, groups, weights, self._shares)

    def _samples(self, times: np.ndarray) -> Iterator[np.ndarray]:
        """(cell, time), a few cells at a time. A fine grid is read once for each band of cells."""
        dataset = self._seasons.dataset
        band = max(_MOST_SAMPLES // len(times), 1)
        few = max(_SORTED_SAMPLES // max(len(times), _DAYS_AT_ONCE * _BLOCK), 1)
        wanted = wanted_maps(dataset, times, [self._column])
        for first in range(0, dataset.grid.size, band):
            values = np.empty((min(band, dataset.grid.size - first), len(times)), np.float32)
            for block in dataset.blocks(times, wanted):
                cells = block.values.reshape(len(block.rows), -1)
                values[:, block.rows] = cells[:, first : first + band].T
            for part in np.array_split(values, math.ceil(len(values) / few)):
                yield np.where(part > self._above, part, np.inf)


class SeasonalPercentile(SeasonalQuantiles):
    """A quantile for events. The season's drift across the window is taken out first.

    Otherwise the window's warmer end would set a spring day's limit, and extremes would be too
    rare. A channel with a physical bound, such as rain, keeps its values.
    """

    _kind = "percentile"

    def _sources(self, targets: np.ndarray) -> np.ndarray:
        """Those of the whole span, so that no limit depends on which other days are scored."""
        return super()._sources(_first_of_span(targets[:1]) + np.arange(_DAYS_AT_ONCE))

    def _quantiles(self, values: np.ndarray, slots: np.ndarray, targets: np.ndarray) -> np.ndarray:
        if limits_of(self._seasons.dataset.channels[self._column]):
            return super()._quantiles(values, slots, targets)
        middle = _first_of_span(targets[:1]) + _DAYS_AT_ONCE // 2
        at_samples, at_targets = (
            np.vander(days_apart(middle, each, self._seasons.calendar)[0] / _DAYS_AT_ONCE, 4)
            for each in (slots, targets)
        )
        # For each cell, the least-squares cubic in the day through the values that it has.
        known = np.isfinite(values)
        normal = np.tensordot(known, at_samples[:, :, None] * at_samples[:, None], 1)
        moments = np.where(known, values, 0) @ at_samples
        cubics = np.einsum("cij,cj->ci", np.linalg.pinv(normal, 1e-10), moments)
        anomalies = values - cubics @ at_samples.T
        return np.asarray(super()._quantiles(anomalies, slots, targets) + cubics @ at_targets.T)


def _first_of_span(slots: np.ndarray) -> np.ndarray:
    return slots - slots % _DAYS_AT_ONCE


def weighted_quantiles(
    values: np.ndarray, groups: np.ndarray, weights: np.ndarray, shares: Sequence[float]
) -> np.ndarray:
    """(share, cell, target), of (cell, sample) values, among which the missing ones are infinite.

    A sample weighs what its group does in the (target, group) whole `weights`. All targets share
    one sort. The weights of blocks of sorted values then show which block holds a quantile, so
    that only this one is summed value by value.
    """
    padding = -values.shape[1] % _BLOCK
    values = np.pad(values, ((0, 0), (0, padding)), constant_values=np.inf)
    order, shape = np.argsort(values), (len(values), -1, _BLOCK)
    ascending = np.take_along_axis(values, order, 1).reshape(shape)
    weights = np.pad(weights, ((0, 0), (0, 1))).astype(float)  # the last group is the missing
    targets, count = weights.shape
    groups = np.where(
        np.isinf(ascending), count - 1, np.pad(groups, (0, padding))[order].reshape(shape)
    )

    blocks = np.arange(groups.size // _BLOCK).reshape(len(values), -1, 1)
    counts = np.bincount((blocks * count + groups).ravel(), minlength=blocks.size * count)
    in_blocks = (counts.reshape(-1, count) @ weights.T).reshape(len(values), -1, targets)
    running = in_blocks.cumsum(1)
    cell, target = np.ogrid[: len(values), :targets]
    quantiles = []
    for share in shares:
        needed = share * running[:, -1] * (1 - 1e-12)  # a share that is met exactly is met
        block = (running >= needed[:, None]).argmax(1)
        needed -= (running - in_blocks)[cell, block, target]
        within = weights[target[..., None], groups[cell, block]].cumsum(-1)
        quantiles.append(ascending[cell, block, (within >= needed[..., None]).argmax(-1)])
    return np.where(running[:, -1] > 0, quantiles, np.nan)
