"""Rank histograms and distributions of values, which are summed beside the scores."""

from collections.abc import Sequence

import numpy as np

from climate_vit.channels import Channel
from climate_vit.grid import Grid
from climate_vit.verify.areas import cell_weights
from climate_vit.verify.metrics import Case
from climate_vit.verify.rain import is_rain

QUANTILES = np.array(
    [0.0001, 0.001, 0.01, 0.05, 0.1, 0.25, 0.5, 0.75, 0.9, 0.95, 0.99, 0.999, 0.9999]
)

# A bin is 0.5 % of its distance from the centre wide, for distances from 1e-12 to 1e9.
_BINS_PER_E, _SMALLEST, _LAST_BIN = 200, 1e-12, 10_000


def rank_sums(case: Case, grid: Grid) -> np.ndarray:
    """(start, channel, rank): the area in which `rank` members lie below the truth.

    A tie is shared among the ranks that it spans.
    """
    below = (case.members < case.truth[:, None]).sum(1)
    ties = (case.members == case.truth[:, None]).sum(1)
    shares = (cell_weights(grid) * case.scored / (ties + 1)).ravel()
    shape = (*case.truth.shape[:2], case.size + 2)
    firsts = below + shape[2] * np.arange(shape[0] * shape[1]).reshape(*shape[:2], 1)
    opened = np.bincount(firsts.ravel(), shares, int(np.prod(shape)))
    closed = np.bincount((firsts + ties + 1).ravel(), shares, len(opened))
    return np.cumsum((opened - closed).reshape(shape), -1)[..., :-1]


class ValueBins:
    """Bins for each channel's values, which give its quantiles in fixed memory.

    They widen away from a centre: zero for rain, and otherwise the median of a (channel, cell)
    `sample`.
    """

    def __init__(self, channels: Sequence[Channel], sample: np.ndarray, grid: Grid) -> None:
        medians = [np.nanmedian(cells) if np.isfinite(cells).any() else 0 for cells in sample]
        self._centres = np.where([*map(is_rain, channels)], 0, medians).astype(float)
        self._weights = cell_weights(grid)

    def areas(self, case: Case) -> np.ndarray:
        """(channel, bin): the area of the scored values, of all starts and each member."""
        areas = np.zeros((len(self._centres), 2 * _LAST_BIN + 1))
        for column, centre in enumerate(self._centres):
            scored = case.scored[:, column]
            weights = np.broadcast_to(self._weights, scored.shape)[scored]
            for member in case.members[:, :, column].swapaxes(0, 1):
                places = np.rint(_BINS_PER_E * np.arcsinh((member[scored] - centre) / _SMALLEST))
                bins = places.clip(-_LAST_BIN, _LAST_BIN).astype(int) + _LAST_BIN
                areas[column] += np.bincount(bins, weights, areas.shape[1])
        return areas

    def quantiles(self, areas: np.ndarray) -> np.ndarray:
        """(channel, quantile), from the sum of `areas`."""
        upper_edges = np.arange(-_LAST_BIN, _LAST_BIN + 1) + 0.5
        below = areas.cumsum(1)
        places = np.array([np.interp(each[-1] * QUANTILES, each, upper_edges) for each in below])
        places[np.abs(places) <= 0.5] = 0  # dry stays dry
        values = self._centres[:, None] + _SMALLEST * np.sinh(places / _BINS_PER_E)
        return np.where(below[:, -1:] > 0, values, np.nan)
