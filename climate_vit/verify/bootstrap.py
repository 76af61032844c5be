"""A circular block bootstrap over starts, since neighbouring starts share their weather."""

from dataclasses import dataclass

import numpy as np

DRAWS = 1000
FEWEST_BLOCKS = 8
FEWEST_INDEPENDENT = 30
_PERCENTILES = (2.5, 97.5)


@dataclass(frozen=True)
class Resampling:
    """`weights` is (draw, bin): how often each draw takes each bin. `block` is in bins.

    `reliable` says of each variable whether it has enough independent starts, and enough blocks.
    """

    weights: np.ndarray
    block: int
    reliable: np.ndarray

    @property
    def blocks(self) -> float:
        """How many blocks a draw is made of."""
        return float(self.weights[0].sum() / self.block)


def resampling(series: np.ndarray, overlap: int = 1, seed: int = 0) -> Resampling:
    """Draws for (bin, variable, series) values in time order.

    Blocks suit the most persistent variable that has enough of them, so that a slow one, such as
    sea temperature, does not spoil the others' intervals.
    `overlap` is the fewest bins that a block may have: forecasts that overlap in time share errors.
    """
    used = np.flatnonzero(np.isfinite(series).any((1, 2)))
    count, weights = len(used), np.zeros((DRAWS, len(series)))
    if count < 2:
        return Resampling(weights, 1, np.zeros(series.shape[1], dtype=bool))
    correlations = [_persistence(one) for one in series[used].swapaxes(0, 1)]
    r, typical = (np.array([*map(summary, correlations)]) for summary in (np.max, np.median))
    # The length that minimises the error of the variance, for a first-order autoregression.
    best = (2 * r / (1 - r**2)) ** (2 / 3) * (1.5 * count) ** (1 / 3)
    needed = np.maximum(np.ceil(best), overlap)
    fits = count >= FEWEST_BLOCKS * needed
    longest = count // FEWEST_BLOCKS if fits.any() else max(count // 3, 1)
    block = int(min(needed.max(), longest))
    firsts = np.random.default_rng(seed).integers(count, size=(DRAWS, -(-count // block), 1))
    taken = ((firsts + np.arange(block)) % count).reshape(DRAWS, -1)[:, :count]
    places = used[taken] + len(series) * np.arange(DRAWS)[:, None]
    weights += np.bincount(places.ravel(), minlength=weights.size).reshape(weights.shape)
    independent = count * (1 - typical) / (1 + typical)
    return Resampling(weights, block, fits & (independent >= FEWEST_INDEPENDENT))


def interval(draws: np.ndarray) -> np.ndarray:
    """(2, ...): the central 95 % of the draws along the first axis; NaN if any is undefined."""
    # Sorting along contiguous rows is several times faster than np.percentile.
    ordered = np.sort(np.ascontiguousarray(np.moveaxis(draws, 0, -1)))
    places = np.array(_PERCENTILES) / 100 * (len(draws) - 1)
    lower = places.astype(int)
    with np.errstate(invalid="ignore"):
        ends = ordered[..., lower] + places % 1 * (ordered[..., lower + 1] - ordered[..., lower])
    return np.moveaxis(np.where(np.isnan(ordered[..., -1:]), np.nan, ends), -1, 0)


def _persistence(series: np.ndarray) -> np.ndarray:
    """The lag-one correlation of each series that varies, from 0 to 0.95."""
    present = np.isfinite(series)
    values = np.where(present, series, 0)
    anomalies = (values - values.sum(0) / np.maximum(present.sum(0), 1)) * present
    power = np.square(anomalies).sum(0)
    varies = power > 1e-20 * np.square(values).sum(0)
    lagged = (anomalies[1:] * anomalies[:-1]).sum(0)[varies] / power[varies]
    return np.asarray(lagged.clip(0, 0.95)) if len(lagged) else np.zeros(1)
