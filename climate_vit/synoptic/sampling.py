"""Values between the points of a grid."""

import numpy as np
from scipy import ndimage

from climate_vit.grid import TOLERANCE, Grid

# Cells added beyond a seam or a pole. A spline's memory of an edge fades by 0.27 with each.
_PADDING = 8


def reaches_poles(grid: Grid) -> tuple[bool, bool]:
    """Whether a grid closes over the south pole, and over the north pole."""
    if not grid.periodic or grid.shape[0] < 2:
        return False, False
    spacing = np.diff(grid.latitude).max() + TOLERANCE
    return bool(grid.latitude[0] <= spacing - 90), bool(grid.latitude[-1] >= 90 - spacing)


class Sampler:
    """Fixed places on a grid. A place outside it takes the value at the nearest edge.

    rows, columns: the places as fractional indexes
    inside: whether each lies among the grid's points
    """

    def __init__(self, grid: Grid, latitude: np.ndarray, longitude: np.ndarray) -> None:
        self.grid, self.latitude = grid, latitude
        count, west = grid.shape[1], grid.longitude[0]
        meridians = np.append(grid.longitude, west + 360) if grid.periodic else grid.longitude
        middle = (west + meridians[-1]) / 2
        east = (longitude - middle + 180) % 360 - 180 + middle
        self.rows = np.interp(latitude, grid.latitude, np.arange(grid.shape[0]))
        self.columns = np.interp(east, meridians, np.arange(len(meridians)))
        self.inside = _within(latitude, grid.latitude) & _within(east, meridians)
        row, column = np.floor(self.rows).astype(int), np.floor(self.columns).astype(int)
        up, right = self.rows - row, self.columns - column
        # A neighbour without weight is not read, so that it may be missing.
        above, beside = row + (up > 0), (column + (right > 0)) % count
        self._corners = (
            (row, column % count, (1 - up) * (1 - right)),
            (row, beside, (1 - up) * right),
            (above, column % count, up * (1 - right)),
            (above, beside, up * right),
        )

    def bilinear(self, maps: np.ndarray) -> np.ndarray:
        """(..., row, column) to (..., *places); missing where any cell with weight is."""
        first, *others = (maps[..., row, column] * weight for row, column, weight in self._corners)
        return sum(others, first)

    def nearest(self, values: np.ndarray) -> np.ndarray:
        """The value of a (row, column) map in each place's own cell."""
        row, column = self.rows.round().astype(int), self.columns.round().astype(int)
        return values[row, column % self.grid.shape[1]]


def _within(values: np.ndarray, axis: np.ndarray) -> np.ndarray:
    return (values >= axis[0] - TOLERANCE) & (values <= axis[-1] + TOLERANCE)


class Spline:
    """The bicubic spline through a map, which continues round the globe and over the poles."""

    def __init__(self, grid: Grid, values: np.ndarray) -> None:
        self._missing = np.isnan(values)
        filled = fill_missing(values).astype(np.float64)
        self._latitude, filled = _over_poles(grid, filled)
        self._margin = _PADDING if grid.periodic else 0
        filled = np.pad(filled, ((0, 0), (self._margin, self._margin)), "wrap")
        # Slopes continue past an edge; mirrored, every isobar would bend to meet it squarely.
        filled = np.pad(filled, _PADDING, "reflect", reflect_type="odd")
        self._coefficients = ndimage.spline_filter(filled, mode="nearest")

    def at(self, places: Sampler) -> np.ndarray:
        """Missing where the nearest cell is."""
        rows = np.interp(places.latitude, self._latitude, np.arange(len(self._latitude)))
        indexes = [rows + _PADDING, places.columns + self._margin + _PADDING]
        values = ndimage.map_coordinates(self._coefficients, indexes, prefilter=False)
        return np.where(places.nearest(self._missing), np.nan, values)


def fill_missing(values: np.ndarray) -> np.ndarray:
    """A map in which each missing cell has the value of the nearest other."""
    missing = np.isnan(values)
    if missing.all() or not missing.any():
        return values
    nearest = ndimage.distance_transform_edt(missing, return_distances=False, return_indices=True)
    return values[tuple(nearest)]


def _over_poles(grid: Grid, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The latitudes and the map, continued down the far side of each pole that the grid reaches."""
    south, north = reaches_poles(grid)
    off_pole = np.abs(grid.latitude) < 90 - TOLERANCE
    far_latitude = grid.latitude[off_pole][::-1]
    far_side = np.roll(values[off_pole][::-1], grid.shape[1] // 2, axis=1)
    latitude = grid.latitude
    if south:
        latitude = np.concatenate([-180 - far_latitude[-_PADDING:], latitude])
        values = np.concatenate([far_side[-_PADDING:], values])
    if north:
        latitude = np.concatenate([latitude, 180 - far_latitude[:_PADDING]])
        values = np.concatenate([values, far_side[:_PADDING]])
    return latitude, values
