"""Values between the centres of a grid's cells: nearest, bilinear and bicubic."""

import numpy as np
from scipy import ndimage, sparse

from climate_vit.grid.base import Grid
from climate_vit.grid.latlon import LatLonGrid
from climate_vit.grid.regions import TOLERANCE

# Cells added beyond a seam or a pole. A spline's memory of an edge fades by 0.27 with each.
_PADDING = 8


class Interpolator:
    """Reads maps on a grid at fixed points. A point outside takes the nearest edge's value.

    rows, columns: the points as fractional indexes
    inside: whether each lies among the cells' centres

    With `snap`, a point that misses a row or column only by rounded coordinates lies on it.
    """

    def __init__(
        self, grid: Grid, latitude: np.ndarray, longitude: np.ndarray, snap: bool = False
    ) -> None:
        self.grid, self.latitude, self.longitude = grid, latitude, longitude
        self.rows, self.columns, self.inside = grid.locate(latitude, longitude)
        if snap:
            self.rows = _snapped(self.rows, grid.row_spacing)
            self.columns = _snapped(self.columns, grid.spacing)
        count = grid.shape[1]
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
        """(..., row, column) to (..., *points); missing where any cell with weight is."""
        first, *others = (maps[..., row, column] * weight for row, column, weight in self._corners)
        return sum(others, first)

    def bilinear_winds(
        self, eastward: np.ndarray, northward: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """As `bilinear`, for a wind. Each cell's is first turned to the point's east and north.

        Round a pole within a projected grid, these are other directions in each cell.
        """
        if isinstance(self.grid, LatLonGrid):
            return self.bilinear(eastward), self.bilinear(northward)
        parts = []
        for row, column, weight in self._corners:
            apart = np.deg2rad((self.grid.place_of(row, column)[1] - self.longitude + 180) % 360)
            turn = (apart - np.pi) * np.sin(np.deg2rad(self.latitude))
            wind = eastward[..., row, column] + 1j * northward[..., row, column]
            parts.append(weight * wind * np.exp(1j * turn))
        wind = np.sum(parts, axis=0)
        return wind.real, wind.imag

    def bilinear_of_present(self, maps: np.ndarray, masked: np.ndarray) -> np.ndarray:
        """(..., channel, row, column) to (..., channel, point).

        A channel that is `masked`, as by a coast, takes those of the four cells that have values.
        """
        values = np.stack([maps[..., row, column] for row, column, _ in self._corners], -2)
        left_out = np.isnan(values) & masked[:, None, None]
        weights = np.stack([weight for *_, weight in self._corners]) * ~left_out
        with np.errstate(invalid="ignore"):
            return np.asarray((np.where(left_out, 0, values) * weights).sum(-2) / weights.sum(-2))

    def matrix(self) -> sparse.csr_array:
        """(point, cell): the weights of bilinear interpolation."""
        rows, columns, weights = (np.stack(each, -1) for each in zip(*self._corners, strict=True))
        cells = (rows * self.grid.shape[1] + columns).ravel().astype(np.int32)
        firsts = np.arange(0, len(cells) + 1, len(self._corners), dtype=np.int32)
        return sparse.csr_array((weights.ravel(), cells, firsts), (self.rows.size, self.grid.size))

    def nearest(self, values: np.ndarray) -> np.ndarray:
        """The value of a (row, column) map in each point's own cell."""
        row, column = self.rows.round().astype(int), self.columns.round().astype(int)
        return values[row, column % self.grid.shape[1]]


def _snapped(indexes: np.ndarray, spacing: float) -> np.ndarray:
    nearest = indexes.round()
    return np.where(np.abs(indexes - nearest) * spacing < TOLERANCE, nearest, indexes)


class Spline:
    """The bicubic spline through a map, which continues round the globe and over the poles."""

    def __init__(self, grid: Grid, values: np.ndarray) -> None:
        self._missing = np.isnan(values)
        filled = fill_missing(values).astype(np.float64)
        self._latitude = None
        if any(grid.poles):
            self._latitude, filled = _over_poles(grid, filled)
        self._margin = _PADDING if grid.periodic else 0
        filled = np.pad(filled, ((0, 0), (self._margin, self._margin)), "wrap")
        # Slopes continue past an edge; mirrored, every isobar would bend to meet it squarely.
        filled = np.pad(filled, _PADDING, "reflect", reflect_type="odd")
        self._coefficients = ndimage.spline_filter(filled, mode="nearest")

    def at(self, points: Interpolator) -> np.ndarray:
        """Missing where the nearest cell is."""
        rows = points.rows
        if self._latitude is not None:
            rows = np.interp(points.latitude, self._latitude, np.arange(len(self._latitude)))
        indexes = [rows + _PADDING, points.columns + self._margin + _PADDING]
        values = ndimage.map_coordinates(self._coefficients, indexes, prefilter=False)
        return np.where(points.nearest(self._missing), np.nan, values)


def fill_missing(values: np.ndarray) -> np.ndarray:
    """A map in which each missing cell has the value of the nearest other."""
    missing = np.isnan(values)
    if missing.all() or not missing.any():
        return values
    nearest = ndimage.distance_transform_edt(missing, return_distances=False, return_indices=True)
    return values[tuple(nearest)]


def _over_poles(grid: Grid, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The latitudes and the map, continued down the far side of each pole that the grid reaches."""
    south, north = grid.poles
    latitude = grid.places[0][:, 0]
    off_pole = np.abs(latitude) < 90 - TOLERANCE
    far_latitude = latitude[off_pole][::-1]
    far_side = np.roll(values[off_pole][::-1], grid.shape[1] // 2, axis=1)
    if south:
        latitude = np.concatenate([-180 - far_latitude[-_PADDING:], latitude])
        values = np.concatenate([far_side[-_PADDING:], values])
    if north:
        latitude = np.concatenate([latitude, 180 - far_latitude[:_PADDING]])
        values = np.concatenate([values, far_side[:_PADDING]])
    return latitude, values
