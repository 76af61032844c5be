"""Grids made from a grid, by cropping or coarsening, and the way of maps between grids."""

import math
from itertools import product

import numpy as np
from scipy import sparse

from climate_vit.errors import InputError
from climate_vit.grid.base import Extent, Grid
from climate_vit.grid.interpolation import Interpolator
from climate_vit.grid.latlon import LatLonGrid
from climate_vit.grid.overlaps import shared_areas
from climate_vit.grid.regions import TOLERANCE, Region

_FINER = 0.7  # A grid is finer than another if its spacing is below this share of the other's.
_NEAR_CORNER = 0.49  # in cells from the centre, so that rounding does not move a corner outside
_CELLS_AT_ONCE = 2**20


def cropped(grid: Grid, region: Region, label: str) -> Grid:
    """The part of a grid in a region. `label` names the grid's data in messages."""
    inside = grid.in_region(region)
    if not inside.any():
        raise InputError(f"data.region={region.name} lies outside the grid of {label}: {grid}.")
    part = grid.around(inside)
    gaps = np.diff(part.longitude) if isinstance(part, LatLonGrid) else np.empty(0)
    if len(region.bands) > 1 or (gaps.size and gaps.max() > 1.5 * gaps.min()):
        raise InputError(
            f"data.region={region.name} cuts {label} into two separate parts. Choose one box."
        )
    return part


def at_resolution(grid: Grid, degrees: float, label: str) -> Grid:
    """The part of a global grid of this spacing that lies within the given one."""
    if degrees < _FINER * grid.spacing:
        raise InputError(
            f"data.resolution={degrees:g} is finer than {label}, which is {grid.spacing:.4g}° "
            "apart. Regridding cannot add detail: give finer data, or a coarser resolution."
        )
    count = round(360 / degrees)
    closes = abs(count * degrees - 360) < 0.01
    if grid.periodic and not closes:
        raise InputError(
            f"data.resolution={degrees:g} does not divide 360°. Try {360 / count:.6g}."
        )
    degrees = 360 / count if closes else degrees
    # WeatherBench's grids of 2^n columns have no rows at the poles; its others do.
    on_poles = not closes or (count % 4 == 0 and not math.log2(count).is_integer())
    offset = 0.0 if on_poles or count % 4 == 2 else degrees / 2
    south, north, west, east = span(grid)
    latitude = _multiples(south, north, degrees, offset)
    west, east = (0, 360 - degrees) if east - west >= 360 else (west, east)
    longitude = _multiples(west, east, degrees, 0.0)
    if latitude.size and longitude.size:
        box = LatLonGrid.ordered(latitude, longitude)[0]
        if (inside := reached(grid, box)).any():
            return box.around(inside)
    raise InputError(f"data.resolution={degrees:g} leaves no point within {label}: {grid}.")


def span(grid: Grid) -> Extent:
    """The grid's extent, with any pole that it surrounds and all the longitudes that it circles."""
    south, north, west, east = grid.extent
    if isinstance(grid, LatLonGrid):
        return Extent(*grid.latitude_range, *((0, 360) if grid.periodic else (west, east)))
    poles = np.array([-90.0, 90.0])
    surrounded = grid.contains(poles, np.zeros(2))
    south, north = np.where(surrounded, poles, (south, north))
    return Extent(south, north, *((0, 360) if surrounded.any() else (west, east)))


def _multiples(low: float, high: float, step: float, offset: float) -> np.ndarray:
    first = math.ceil((low - offset - TOLERANCE) / step)
    return offset + step * np.arange(first, math.floor((high - offset + TOLERANCE) / step) + 1)


def reached(source: Grid, target: Grid) -> np.ndarray:
    """(row, column): the cells of the target to which regridding gives a value.

    Their centres lie in the source. A projected grid's edge cuts across cells at any angle, and a
    mean over part of a cell is not the cell's, so there a mean also needs the cell's corners.
    """
    inside = np.broadcast_to(source.contains(*target.places), target.shape).copy()
    if not (_are_lat_lon(source, target) or _is_finer(target, source)):
        rows, columns = np.nonzero(inside)
        for up, right in product((-_NEAR_CORNER, _NEAR_CORNER), repeat=2):
            inside[rows, columns] &= source.contains(*target.places_at(rows + up, columns + right))
    return inside


def spans(source: Grid, target: Grid) -> bool:
    """Whether regridding reaches every row and column of the target, if not its corners."""
    inside = reached(source, target)
    return bool(inside.any(0).all() and inside.any(1).all())


class Regridder:
    """Takes maps to another grid, as weighted means of the cells in some `rows` and `columns`.

    The weights are the areas in common, which conserves area integrals. To a finer grid they are
    bilinear, unless both grids are of latitudes and longitudes. A cell is missing if it is not
    `reached`, or takes anything from a missing one.
    """

    def __init__(self, source: Grid, target: Grid) -> None:
        if _is_finer(target, source) and not _are_lat_lon(source, target):
            latitude, longitude = np.broadcast_arrays(*target.places)
            weights = Interpolator(source, latitude, longitude, snap=True).matrix()
        else:
            weights = shared_areas(source, target)
        totals = weights.sum(1)
        self._shape, self._has_value = target.shape, reached(source, target).ravel() & (totals > 0)
        if not self._has_value.any():
            raise InputError(f"The grid {target} has no cell that lies within {source}.")
        weights = sparse.diags_array(self._has_value / np.where(totals > 0, totals, 1)) @ weights
        weights.eliminate_zeros()
        used = weights.sum(0).reshape(source.shape) > 0
        self.rows, self.columns = np.flatnonzero(used.any(1)), np.flatnonzero(used.any(0))
        self._weights = weights[:, (self.rows[:, None] * source.shape[1] + self.columns).ravel()]

    def __call__(self, maps: np.ndarray) -> np.ndarray:
        """`maps` is (..., row, column), and holds only the `rows` and `columns`."""
        cells = maps.reshape(-1, self._weights.shape[1])
        means = np.empty((len(cells), len(self._has_value)))
        count = max(_CELLS_AT_ONCE // max(self._weights.shape), 1)
        for first in range(0, len(cells), count):
            means[first : first + count] = (self._weights @ cells[first : first + count].T).T
        means[np.isinf(means) | ~self._has_value] = np.nan
        return means.reshape(*maps.shape[:-2], *self._shape)


def _is_finer(grid: Grid, other: Grid) -> bool:
    return grid.spacing < _FINER * other.spacing


def _are_lat_lon(*grids: Grid) -> bool:
    return all(isinstance(grid, LatLonGrid) for grid in grids)
