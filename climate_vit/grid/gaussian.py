"""Gaussian latitudes, and conservative regridding from the points of a reduced Gaussian grid."""

from dataclasses import dataclass
from functools import cache
from typing import Self

import numpy as np
from scipy import sparse, special

from climate_vit.grid.latlon import LatLonGrid
from climate_vit.grid.overlaps import SLIVER, overlap_lengths
from climate_vit.grid.regions import TOLERANCE
from climate_vit.grid.regridding import at_resolution

_LARGEST_NUMBER = 4000
# In degrees. They give N320 and O96 the 0.25° and 1° at which ERA5 is usually distributed.
_USUAL_SPACINGS = np.array(
    [20, 15, 10, 7.5, 5, 4, 3, 2.5, 2, 1.5, 1, 0.75, 0.5, 0.4, 0.25, 0.2, 0.15, 0.1, 0.075, 0.05]
)


@cache
def gaussian_rows(number: int) -> tuple[np.ndarray, np.ndarray]:
    """The ascending latitudes of a grid with `number` rows a hemisphere, and their edges' sines."""
    sines, weights = special.roots_legendre(2 * number)
    return np.rad2deg(np.arcsin(sines)), np.cumsum([-1, *weights])


def find_gaussian_rows(latitude: np.ndarray) -> tuple[int, np.ndarray] | None:
    """The Gaussian number of these adjacent, ascending latitudes, and their rows on the globe."""
    if len(latitude) < 2:
        return None
    # The rows lie about 180° / (2 number + 0.5) apart.
    guess = round(90 * (len(latitude) - 1) / np.ptp(latitude) - 0.25)
    for number in (guess, guess - 1, guess + 1):
        if len(latitude) / 2 <= number <= _LARGEST_NUMBER:
            own = gaussian_rows(number)[0]
            first = min(int(np.abs(own - latitude[0]).argmin()), len(own) - len(latitude))
            rows = first + np.arange(len(latitude))
            if np.abs(own[rows] - latitude).max() < TOLERANCE:
                return number, rows
    return None


@dataclass(frozen=True, eq=False)
class ReducedGaussian:
    """Points on Gaussian latitudes, evenly spaced in each row, in any order.

    number: the rows between a pole and the equator, as in N320
    rows, longitude: of each point; rows count from the south pole
    counts: for each row, how many points it would have round the globe
    """

    number: int
    rows: np.ndarray
    longitude: np.ndarray
    counts: np.ndarray

    @classmethod
    def of(cls, latitude: np.ndarray, longitude: np.ndarray) -> Self | None:
        """The grid of these points, which may be a part of the globe; None if they form none."""
        parallels, places = np.unique(latitude, return_inverse=True)
        if not (found := find_gaussian_rows(parallels)):
            return None
        number, rows, east = found[0], found[1][places], longitude.astype(np.float64) % 360
        order = np.lexsort((east, rows))
        counts = np.zeros(2 * number)
        for points in np.split(order, np.flatnonzero(np.diff(rows[order])) + 1):
            if (count := _count_round_the_globe(east[points])) is None:
                return None
            counts[rows[points[0]]] = count
        # A row of one point shows no spacing, and takes that of its neighbours.
        if not (known := np.flatnonzero(counts > 1)).size:
            return None
        return cls(number, rows, east, np.interp(np.arange(len(counts)), known, counts[known]))

    @property
    def usual_spacing(self) -> float:
        """The round number of degrees that is nearest to the distance between its rows."""
        return float(_USUAL_SPACINGS[np.abs(np.log(_USUAL_SPACINGS * self.number / 90)).argmin()])

    def __str__(self) -> str:
        from_pole = np.minimum(self.rows, 2 * self.number - 1 - self.rows)
        is_octahedral = np.mean(self.counts[self.rows] == 20 + 4 * from_pole) > 0.9
        return f"{'O' if is_octahedral else 'N'}{self.number}"


def _count_round_the_globe(east: np.ndarray) -> int | None:
    """How many evenly spaced points a row would have, of which these ascending ones are some."""
    gaps = np.diff(east, append=east[0] + 360)
    if gaps.min() < 2 * TOLERANCE:
        return None
    count = round(360 / gaps[gaps < 1.5 * gaps.min()].mean())
    step = 360 / count
    return count if np.abs(gaps - step * np.rint(gaps / step)).max() < step / 10 else None


class GaussianRegridder:
    """Takes the points of a reduced Gaussian grid to `grid`, of this spacing in degrees.

    Each point stands for its share of its row, whose area is the Gaussian weight. A cell gets the
    mean by area of the points' shares in it. It is missing if one of those points is, or if they
    cover less than half of it.
    """

    def __init__(self, source: ReducedGaussian, degrees: float) -> None:
        latitude, edges = gaussian_rows(source.number)
        meridians = np.linspace(0, 360, 4 * source.number, endpoint=False)
        label = f"the reduced Gaussian grid {source}"
        globe = at_resolution(LatLonGrid(latitude, meridians), degrees, label)
        assert isinstance(globe, LatLonGrid)
        down = _band_shares(np.sin(np.deg2rad(globe.latitude_edges)), edges)
        across = _column_shares(source, len(globe.longitude))
        coverage = down @ across.sum(1).reshape(len(latitude), -1)
        self.grid = globe.around(coverage >= 0.5)
        block = globe.find_block(self.grid)
        assert block
        rows, self._columns = block
        self._down, self._across = down[rows], across
        self._coverage = np.where(coverage >= 0.5, coverage, np.nan)[np.ix_(*block)]

    def __call__(self, points: np.ndarray) -> np.ndarray:
        """(map, point) to (map, row, column)."""
        maps = np.empty((len(points), *self.grid.shape), np.float32)
        for index, values in enumerate(points):
            bands = (self._across @ values).reshape(self._down.shape[1], -1)
            maps[index] = (self._down @ bands)[:, self._columns] / self._coverage
        return maps


def _band_shares(target: np.ndarray, source: np.ndarray) -> sparse.csr_array:
    """(target, source): the share of each target band that each source band covers."""
    shares = overlap_lengths(source, target) / np.diff(target)[:, None]
    return sparse.csr_array(shares * (shares > SLIVER))


def _column_shares(source: ReducedGaussian, columns: int) -> sparse.csr_array:
    """(Gaussian row and column, point): the share of each column that each point covers."""
    # In columns, of which number n reaches from n to n + 1.
    centre, half = source.longitude * columns / 360 + 0.5, columns / source.counts[source.rows] / 2
    west, east = centre - half, centre + half
    first = np.floor(west).astype(np.int64)
    lengths = np.ceil(east).astype(np.int64) - first
    point = np.arange(len(first)).repeat(lengths)
    column = np.arange(len(point)) + (first + lengths - np.cumsum(lengths))[point]
    shares = np.minimum(east[point], column + 1) - np.maximum(west[point], column)
    cell = source.rows[point] * columns + column % columns
    kept = shares > SLIVER
    shape = 2 * source.number * columns, len(first)
    return sparse.csr_array((shares[kept], (cell[kept], point[kept])), shape)
