"""Means and spreads of the training period, accumulated in float64."""

from dataclasses import dataclass

import numpy as np

from climate_vit.grid import Grid, area_weights

_MOST_PAIRS = 500


@dataclass(frozen=True)
class Statistics:
    """In physical units; spreads are weighted by area.

    mean: (channel, row, column), NaN under a lasting mask
    spread: (channel,), root mean square of the anomaly from `mean`
    change: (channel,), root mean square of the change over one step
    """

    mean: np.ndarray
    spread: np.ndarray
    change: np.ndarray


class Moments:
    """Takes maps in time order. Missing values, and changes across a gap, count for nothing."""

    def __init__(self, grid: Grid, channels: int, step: int) -> None:
        self.grid, self.step = grid, step
        # Count, sum and sum of squares for each cell: of the values, and of their changes.
        self._sums = np.zeros((2, 3, channels, *grid.shape))
        self._last: tuple[int, np.ndarray] | None = None

    def add(self, times: np.ndarray, values: np.ndarray) -> None:
        if not len(times):
            return
        _accumulate(self._sums[0], values)
        if self._last and times[0] - self._last[0] == self.step:
            _accumulate(self._sums[1], values[:1] - self._last[1])
        changes, follows = np.diff(values, axis=0), np.diff(times) == self.step
        _accumulate(self._sums[1], changes if follows.all() else changes[follows])
        self._last = int(times[-1]), values[-1].copy()

    def result(self, masks: np.ndarray) -> Statistics:
        (count, total, squares), (pairs, _, change_squares) = self._sums
        weights = area_weights(self.grid.latitude)[:, None] * ~masks

        def root_mean(sums: np.ndarray, counts: np.ndarray) -> np.ndarray:
            return np.asarray(
                np.sqrt(np.nansum(weights * sums, (1, 2)) / (weights * counts).sum((1, 2)))
            )

        with np.errstate(invalid="ignore", divide="ignore"):
            mean = np.where(masks, np.nan, total / count)
            spread = root_mean(np.maximum(squares - total * mean, 0), count)
            return Statistics(mean, spread, root_mean(change_squares, pairs))


def _accumulate(sums: np.ndarray, values: np.ndarray) -> None:
    present = np.isfinite(values)
    if present.all():
        sums[0] += len(values)
    else:
        sums[0] += present.sum(0)
        values = np.where(present, values, 0)
    sums[1] += values.sum(0, dtype=np.float64)
    sums[2] += np.einsum("t...,t...->...", values, values, dtype=np.float64)


def sampled_change(
    array: np.ndarray, pairs: np.ndarray, columns: list[int], weights: np.ndarray
) -> np.ndarray:
    """(channel,): the root mean square change between (2, pair) rows, from an even sample."""
    sample = pairs.T[:: pairs.shape[1] // _MOST_PAIRS // 2 * 2 + 1]  # odd, so as to meet all hours
    total = np.zeros(len(columns))
    for first, second in sample:
        change = np.subtract(array[second, columns], array[first, columns], dtype=np.float64)
        total += np.nansum(weights * change**2, (1, 2))
    return np.asarray(np.sqrt(total / weights.sum((1, 2)) / max(len(sample), 1)))
