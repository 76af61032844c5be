"""Measures of how much a map looks like a climatology, however unusual its weather."""

import numpy as np

# What a correlation must gain: at least, and in units of what chance gives it.
_LEAST_GAIN, _CHANCES = 0.12, 6.0
# In standard deviations: the contrast that a climate needs, and the misfit that still is a fit.
_LEAST_CONTRAST, _MOST_MISFIT = 1.5, 1.5
_BETTER = 0.6


class Likeness:
    """Maps are (start, row, column), and results (start,). Missing cells count for nothing."""

    def __init__(self, row_weights: np.ndarray) -> None:
        self._weights = row_weights[:, None]

    def mean(self, maps: np.ndarray) -> np.ndarray:
        weights = np.where(np.isfinite(maps), self._weights, 0)
        with np.errstate(invalid="ignore"):
            return np.asarray(np.nansum(weights * maps, (1, 2)) / weights.sum((1, 2)))

    def size(self, maps: np.ndarray) -> np.ndarray:
        """The root mean square."""
        return np.sqrt(self.mean(np.square(maps)))

    def fine_gain(self, stored: np.ndarray, other: np.ndarray, climate: np.ndarray) -> np.ndarray:
        """Over 1 where `other` has the climate's fine structure and `stored` lacks it, past chance.

        Coasts and mountains mark a field in every weather and season, so their correlation is high
        for a sound map and nil for a misplaced one.
        """
        marks, own, others = map(_curvature, (climate, stored, other))
        gain = self._correlation(others, marks) - 2 * self._correlation(own, marks).clip(min=0)
        # Neighbouring cells are not independent, so there are fewer of them in effect.
        cells = np.isfinite(marks).sum((1, 2)).clip(min=1).astype(float)
        for axis in (1, 2):
            first, second = (self._correlation(m, np.roll(m, 1, axis)) for m in (others, marks))
            alike = (first * second).clip(0, 0.999)
            cells = cells * (1 - alike) / (1 + alike)
        return np.asarray(gain / np.maximum(_LEAST_GAIN, _CHANCES / np.sqrt(cells)))

    def fits_coarsely(
        self,
        stored: np.ndarray,
        flipped: np.ndarray,
        climate: np.ndarray,
        flipped_climate: np.ndarray,
        std: float,
    ) -> np.ndarray:
        """Whether the flipped map fits, far better, a climate whose contrast outweighs weather."""
        before, after = (self._pattern_size(each - climate) for each in (stored, flipped))
        contrast = self._pattern_size(climate - flipped_climate)
        fits = (after < _BETTER * before) & (after < _MOST_MISFIT * std)
        return np.asarray(fits & (contrast > _LEAST_CONTRAST * std))

    def _pattern_size(self, maps: np.ndarray) -> np.ndarray:
        return self.size(maps - self.mean(maps)[:, None, None])

    def _correlation(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        with np.errstate(invalid="ignore", divide="ignore"):
            share = self.mean(first * second) / (self.size(first) * self.size(second))
        return np.where(np.isfinite(share), share, 0)


def _curvature(maps: np.ndarray) -> np.ndarray:
    """Each cell less the mean of its four neighbours; NaN at the edges."""
    result = np.full(maps.shape, np.nan)
    around = maps[:, :-2, 1:-1] + maps[:, 2:, 1:-1] + maps[:, 1:-1, :-2] + maps[:, 1:-1, 2:]
    result[:, 1:-1, 1:-1] = maps[:, 1:-1, 1:-1] - around / 4
    return result
