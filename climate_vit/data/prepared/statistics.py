"""Means and standard deviations of the training period, accumulated in float64."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from climate_vit.grid import Grid


@dataclass(frozen=True)
class ChannelStatistics:
    """Each channel's statistics, in physical units. Deviations are weighted by area.

    mean: (channel, row, column), NaN under a lasting mask
    std: (channel,), root mean square of the anomaly from `mean`
    tendency_std: (channel,), root mean square of the change over one step
    """

    mean: np.ndarray
    std: np.ndarray
    tendency_std: np.ndarray


class Moments:
    """Running sums over maps in time order, without missing values or changes across a gap."""

    def __init__(self, shape: tuple[int, ...], step: int) -> None:
        self._step = step
        self._values, self._changes = _Squares(shape), _Squares(shape)
        self._total = np.zeros(shape)
        self._last: tuple[int, np.ndarray] | None = None

    def follow(self, time: int, state: np.ndarray) -> None:
        """Takes the state before the first one, for the change from it alone."""
        self._last = time, state.copy()

    def add(self, times: np.ndarray, values: np.ndarray) -> None:
        if not len(times):
            return
        self._total += self._values.add(values).sum(0, dtype=np.float64)
        if self._last:
            last_time, last_state = self._last
            if times[0] - last_time == self._step:
                self._changes.add(values[:1] - last_state)
        changes, follows = np.diff(values, axis=0), np.diff(times) == self._step
        if follows.any():
            self._changes.add(changes if follows.all() else changes[follows])
        self.follow(int(times[-1]), values[-1])

    def sums(self) -> dict[str, np.ndarray]:
        """(channel, row, column) arrays, which add up over spans of times."""
        return {
            "total": self._total,
            "squares": self._values.squares,
            "counts": self._values.counts(),
            "squared changes": self._changes.squares,
            "counts of changes": self._changes.counts(),
        }


def statistics_of(
    sums: Mapping[str, np.ndarray], grid: Grid, masks: np.ndarray
) -> ChannelStatistics:
    """From `Moments.sums`, leaving out the cells that the (channel, row, column) `masks` mark."""
    mean = np.empty(masks.shape)
    std, tendency_std = np.empty((2, len(masks)))
    with np.errstate(invalid="ignore", divide="ignore"):
        for n, mask in enumerate(masks):
            weights, total, count = (
                np.where(mask, 0.0, grid.areas),
                sums["total"][n],
                sums["counts"][n],
            )
            mean[n] = np.where(mask, np.nan, total / count)
            std[n] = _root_mean(np.maximum(sums["squares"][n] - total * mean[n], 0), count, weights)
            changes = sums["squared changes"][n], sums["counts of changes"][n]
            tendency_std[n] = _root_mean(*changes, weights)
    return ChannelStatistics(mean, std, tendency_std)


class _Squares:
    """For each (channel, row, column), the sum of squares of the values present, and how many."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        self.squares = np.zeros(shape)
        self._maps = 0
        self._missing = np.zeros(shape, dtype=np.int32)

    def add(self, values: np.ndarray) -> np.ndarray:
        """Adds (time, channel, row, column) values, and returns them with 0 for missing ones."""
        self._maps += len(values)
        squares = _sum_of_squares(values)
        if not np.isfinite(squares).all():
            present = np.isfinite(values)
            self._missing += (~present).sum(0)
            values = np.where(present, values, 0)
            squares = _sum_of_squares(values)
        self.squares += squares
        return values

    def counts(self) -> np.ndarray:
        return np.asarray(self._maps - self._missing)


def _sum_of_squares(values: np.ndarray) -> np.ndarray:
    return np.asarray(np.einsum("t...,t...->...", values, values, dtype=np.float64))


def _root_mean(squares: np.ndarray, counts: np.ndarray, weights: np.ndarray) -> float:
    return float(np.sqrt(np.nansum(weights * squares) / (weights * counts).sum()))
