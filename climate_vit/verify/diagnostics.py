"""What is summed beside the scores: zonal spectra and rank histograms."""

from collections.abc import Sequence

import numpy as np

from climate_vit.grid import Grid, area_weights
from climate_vit.verify.metrics import Case

_EARTH_RADIUS = 6_371_000.0
MOST_SHOWN = 6
_HEADLINE = ("z500", "t850", "msl", "t2m", "q700", "u850", "u10")


def shown_channels(
    names: Sequence[str], most: int = MOST_SHOWN, asked: Sequence[str] = ()
) -> list[str]:
    """The channels that get pictures: the field's usual ones first, if there are too many."""
    ranked = [*asked, *(name for name in _HEADLINE if name in names), *names]
    chosen = list(dict.fromkeys(ranked))[:most]
    return [name for name in names if name in chosen]


def zonal_spectrum(maps: np.ndarray, grid: Grid) -> np.ndarray:
    """(..., row, column) to (..., wavenumber): the area-weighted mean of the rows' spectra."""
    power = np.abs(np.fft.rfft(maps.astype(np.float64), norm="forward")) ** 2
    power[..., 1:] *= 2
    circumference = 2 * np.pi * _EARTH_RADIUS * np.cos(np.deg2rad(grid.latitude))
    return np.asarray(area_weights(grid.latitude) * circumference / grid.shape[0] @ power)


class Spectra:
    """Of each member, not of the smoother ensemble mean. A map with holes has none."""

    def __init__(self, grid: Grid, leads: int, channels: int) -> None:
        self.grid = grid
        self.sums = np.zeros((leads, channels, grid.shape[1] // 2 + 1))
        self.counts = np.zeros((leads, channels, 1))

    def add(self, lead: int, members: np.ndarray, truth: np.ndarray) -> None:
        """`members` is (start, member, channel, cell). Starts without truth are left out."""
        maps = members.reshape(*members.shape[:-1], *self.grid.shape)
        power = zonal_spectrum(maps, self.grid).mean(1)
        scored = np.isfinite(power[..., :1]) & np.isfinite(truth).all(-1, keepdims=True)
        self.sums[lead] += np.where(scored, power, 0).sum(0)
        self.counts[lead] += scored.sum(0)

    def result(self) -> np.ndarray:
        with np.errstate(invalid="ignore"):
            return np.asarray(self.sums / self.counts)


class Ranks:
    """How many members lie below the truth, by area. A tie is shared among the ranks it spans."""

    def __init__(self, grid: Grid, leads: int, channels: int, members: int) -> None:
        self.weights = np.repeat(area_weights(grid.latitude), grid.shape[1])
        self.sums = np.zeros((leads, channels, members + 1))

    def add(self, lead: int, case: Case) -> None:
        below = (case.members < case.truth[:, None]).sum(1)
        ties = (case.members == case.truth[:, None]).sum(1)
        shares = self.weights * np.isfinite(case.error) / (ties + 1)
        for column, sums in enumerate(self.sums[lead]):
            share, first = shares[:, column].ravel(), below[:, column].ravel()
            opened = np.bincount(first, share, len(sums) + 1)
            closed = np.bincount(first + ties[:, column].ravel() + 1, share, len(sums) + 1)
            sums += np.cumsum(opened - closed)[:-1]

    def result(self) -> np.ndarray:
        with np.errstate(invalid="ignore"):
            return np.asarray(self.sums / self.sums.sum(-1, keepdims=True))
