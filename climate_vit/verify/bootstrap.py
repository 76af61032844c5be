"""A circular block bootstrap over starts, since neighbouring starts share their weather.

Errors also follow the hour and the season. That is neither chance nor dependence between starts,
so these cycles are taken out before dependence is measured, and every draw has the same mix of
hours and seasons as the starts. A projection's years are too few for blocks: `yearly_resampling`.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr, stdtrit

from climate_vit.times import DAY

DRAWS = 1000
FEWEST_BLOCKS = 8
FEWEST_INDEPENDENT = 30
# Blocks that are best for the variance leave it too small, and intervals too narrow.
_LENGTHENING = 2
_DAILY_HARMONICS, _YEARLY_HARMONICS = 3, 2
# In a shorter share of its period, a cycle cannot be told from a slow drift.
_LEAST_OF_CYCLE = 0.8
# A harmonic that varies less from bin to bin has averaged out within them.
_LEAST_VARIATION = 0.02
# With fewer years, the slowest waves are no longer than El Niño's cycle.
FEWEST_YEARS = 20
_FEWEST_WAVES = 4


@dataclass(frozen=True)
class Resampling:
    """The draws of a block bootstrap.

    weights: (draw, bin): how much each draw takes of each bin
    block: the length of a block, in bins
    reliable: whether each variable has enough independent starts, and enough blocks
    """

    weights: np.ndarray
    block: float
    reliable: np.ndarray

    @property
    def blocks(self) -> float:
        """How many blocks a draw is made of."""
        return float(self.weights.any(0).sum() / self.block)


def cycles_of(starts: np.ndarray, bins: np.ndarray, year: float) -> np.ndarray:
    """(bin, term): the count of each bin's starts, then their sums of daily and yearly harmonics.

    `starts` and the length of the `year` are in seconds.
    """
    terms = [np.ones(len(starts))]
    for period, harmonics in ((DAY, _DAILY_HARMONICS), (year, _YEARLY_HARMONICS)):
        if len(starts) >= FEWEST_INDEPENDENT and np.ptp(starts) >= _LEAST_OF_CYCLE * period:
            angles = np.outer(np.arange(1, harmonics + 1), 2 * np.pi * (starts % period) / period)
            terms += [*np.cos(angles), *np.sin(angles)]
    return np.stack([np.bincount(bins, term) for term in terms], 1)


def resampling(
    series: np.ndarray, overlap: int = 1, cycles: np.ndarray | None = None, seed: int = 0
) -> Resampling:
    """Draws for (bin, variable, series) values in time order, and their `cycles_of`.

    Blocks suit the most persistent variable that has enough of them, so that a slow one, such as
    sea temperature, does not spoil the others' intervals.
    `overlap` is the fewest bins that a block may have: forecasts that overlap in time share errors.
    """
    used = np.flatnonzero(np.isfinite(series).any((1, 2)))
    count, weights = len(used), np.zeros((DRAWS, len(series)))
    if count < 2:
        return Resampling(weights, 1, np.zeros(series.shape[1], dtype=bool))
    cycles = np.ones((count, 1)) if cycles is None else cycles[used]
    sizes, harmonics = cycles[:, 0], _orthogonal_terms(cycles / cycles[:, :1])
    correlations = [_autocorrelation(one, harmonics) for one in series[used].swapaxes(0, 1)]
    r = np.array([each.max() for each in correlations])
    typical = np.array([np.median(each) for each in correlations])
    # The length that minimises the error of the variance, for a first-order autoregression.
    best = (2 * r / (1 - r**2)) ** (2 / 3) * (1.5 * count) ** (1 / 3)
    needed = np.maximum(np.ceil(best), overlap)
    fits = count >= FEWEST_BLOCKS * needed
    longest = count // FEWEST_BLOCKS if fits.any() else max(count // 3, 1)
    block = int(min(max(np.ceil(_LENGTHENING * best.max()), overlap), longest))
    firsts = np.random.default_rng(seed).integers(count, size=(DRAWS, -(-count // block), 1))
    taken = ((firsts + np.arange(block)) % count).reshape(DRAWS, -1)[:, :count]
    places = used[taken] + len(series) * np.arange(DRAWS)[:, None]
    weights += np.bincount(places.ravel(), minlength=weights.size).reshape(weights.shape)
    weights[:, used] = _calibrated(weights[:, used], sizes, harmonics)
    independent = count * (1 - typical) / (1 + typical)
    return Resampling(weights, block, fits & (independent >= FEWEST_INDEPENDENT))


def yearly_resampling(series: np.ndarray, seed: int = 0) -> Resampling:
    """Draws for (bin, variable) values of years in order, which may have a trend.

    The trend is forced, and no chance. Around it, the uncertainty of a mean comes from the slowest
    cosine waves, which hold what persists from year to year. They are independent samples of it,
    so Student's t applies (the equal-weighted cosine estimator; Lazarus et al. 2018).
    """
    used = np.flatnonzero(np.isfinite(series).any(1))
    count, weights = len(used), np.zeros((DRAWS, len(series)))
    waves = min(max(round(0.4 * count ** (2 / 3)), _FEWEST_WAVES), count - 2)
    if waves < 1:
        return Resampling(weights, 1, np.zeros(series.shape[1], dtype=bool))
    cosines = np.cos(np.pi * np.outer(np.arange(count) + 0.5, np.arange(2, waves + 2)) / count)
    around_trend = np.linalg.qr(np.column_stack([np.ones(count), used, cosines]))[0][:, 2:]
    amplitudes = np.random.default_rng(seed).standard_normal((DRAWS, waves))
    # As `interval` expects, the draws vary like a bootstrap's, of one more block than waves.
    weights[:, used] = 1 + np.sqrt(count / (waves + 1)) * amplitudes @ around_trend.T
    return Resampling(weights, count / (waves + 1), np.full(series.shape[1], count >= FEWEST_YEARS))


def interval(draws: np.ndarray, blocks: float) -> np.ndarray:
    """(2, ...) at 95 %, from draws along the first axis; NaN if any is undefined.

    Few `blocks` say little about their own spread, so the percentiles move outwards as Student's t
    does (the expanded percentile interval; Hesterberg 2015).
    """
    freedom = max(blocks - 1, 1)
    tail = max(ndtr(stdtrit(freedom, 0.025) * np.sqrt(1 + 1 / freedom)), 0.5 / len(draws))
    # Sorting along contiguous rows is several times faster than np.percentile.
    ordered = np.sort(np.ascontiguousarray(np.moveaxis(draws, 0, -1)))
    places = np.array([tail, 1 - tail]) * (len(draws) - 1)
    lower = places.astype(int)
    with np.errstate(invalid="ignore"):
        ends = ordered[..., lower] + places % 1 * (ordered[..., lower + 1] - ordered[..., lower])
    return np.moveaxis(np.where(np.isnan(ordered[..., -1:]), np.nan, ends), -1, 0)


def _orthogonal_terms(means: np.ndarray) -> np.ndarray:
    """(bin, term): a constant, and the orthogonal patterns in which these terms vary."""
    patterns, sizes, _ = np.linalg.svd(means - means.mean(0), full_matrices=False)
    scale = np.sqrt(len(means))
    return np.column_stack([means[:, 0], scale * patterns[:, sizes > _LEAST_VARIATION * scale]])


def _calibrated(weights: np.ndarray, sizes: np.ndarray, harmonics: np.ndarray) -> np.ndarray:
    """The nearest weights that give the harmonics their true sums (Deville and Särndal 1992)."""
    terms = harmonics.shape[1]
    if terms == 1:
        return weights
    products = np.einsum("b,bi,bj->bij", sizes, harmonics, harmonics)
    # The ridge steadies a draw that lacks a season altogether.
    normal = np.tensordot(weights, products, 1) + 0.01 * sizes.sum() * np.eye(terms)
    shortfall = ((1 - weights) * sizes) @ harmonics
    slopes = np.linalg.solve(normal, shortfall[..., None])[..., 0]
    return np.asarray(weights * np.maximum(1 + slopes @ harmonics.T, 0))


def _autocorrelation(series: np.ndarray, harmonics: np.ndarray) -> np.ndarray:
    """The lag-one correlation, from 0 to 0.95, of each series that is more than its cycles."""
    present = np.isfinite(series)
    values = np.where(present, series, 0)
    anomalies = (values - values.sum(0) / np.maximum(present.sum(0), 1)) * present
    anomalies = (anomalies - harmonics @ (harmonics.T @ anomalies) / len(harmonics)) * present
    power = np.square(anomalies).sum(0)
    varies = power > 1e-20 * np.square(values).sum(0)
    lagged = (anomalies[1:] * anomalies[:-1]).sum(0)[varies] / power[varies]
    return np.asarray(lagged.clip(0, 0.95)) if len(lagged) else np.zeros(1)
