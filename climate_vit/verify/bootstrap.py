"""A circular block bootstrap over starts, since neighbouring starts share their weather."""

import math
from dataclasses import dataclass

import numpy as np

DRAWS = 1000
FEWEST_BLOCKS = 8
FEWEST_INDEPENDENT = 30
_PERCENTILES = (2.5, 97.5)


@dataclass(frozen=True)
class Resampling:
    """`weights` is (draw, bin): how often each draw takes each bin. `block` is in bins."""

    weights: np.ndarray
    block: int
    independent: float

    @property
    def is_reliable(self) -> bool:
        used = int(self.weights.any(0).sum())
        return self.independent >= FEWEST_INDEPENDENT and used >= FEWEST_BLOCKS * self.block


def resampling(series: np.ndarray, overlap: int = 1, seed: int = 0) -> Resampling:
    """Draws for (bin, series) values in time order, with blocks that suit the most persistent.

    `overlap` is the fewest bins that a block may have: forecasts that overlap in time share errors.
    """
    used = np.flatnonzero(np.isfinite(series).any(1))
    count, weights = len(used), np.zeros((DRAWS, len(series)))
    if count < 2:
        return Resampling(weights, 1, count)
    correlations = _persistence(series[used])
    r, typical = correlations.max(), float(np.median(correlations))
    # The length that minimises the error of the variance, for a first-order autoregression.
    best = (2 * r / (1 - r**2)) ** (2 / 3) * (1.5 * count) ** (1 / 3)
    block = min(max(math.ceil(best), overlap), max(count // 3, 1))
    firsts = np.random.default_rng(seed).integers(count, size=(DRAWS, -(-count // block), 1))
    taken = ((firsts + np.arange(block)) % count).reshape(DRAWS, -1)[:, :count]
    np.add.at(weights, (np.arange(DRAWS)[:, None], used[taken]), 1)
    return Resampling(weights, block, count * (1 - typical) / (1 + typical))


def interval(draws: np.ndarray) -> np.ndarray:
    """(2, ...): the central 95 % of the draws along the first axis; NaN if any is undefined."""
    return np.asarray(np.percentile(draws, _PERCENTILES, axis=0))


def _persistence(series: np.ndarray) -> np.ndarray:
    """The lag-one correlation of each series that varies, from 0 to 0.95."""
    present = np.isfinite(series)
    values = np.where(present, series, 0)
    anomalies = (values - values.sum(0) / np.maximum(present.sum(0), 1)) * present
    power = np.square(anomalies).sum(0)
    varies = power > 1e-20 * np.square(values).sum(0)
    lagged = (anomalies[1:] * anomalies[:-1]).sum(0)[varies] / power[varies]
    return np.asarray(lagged.clip(0, 0.95)) if len(lagged) else np.zeros(1)
