"""The part of the Earth that a map shows."""

from collections.abc import Iterable
from functools import cached_property

import numpy as np
import shapely

from climate_vit.charts.extents import DEGREES, Box, extent_of
from climate_vit.errors import InputError
from climate_vit.grid import Grid, LatLonGrid, Region
from climate_vit.grid.interpolation import Interpolator, Spline, fill_missing
from climate_vit.resources import COASTLINES

# Points along the longer side of the mesh that maps are drawn from.
_COARSEST_MESH, _FINEST_MESH = 140, 560
_WIDE_KM = 6000  # from the middle to a corner, beyond which a map is drawn with less detail
_WHOLE_GLOBE = LatLonGrid(np.arange(-90.0, 91, 10), np.arange(0.0, 360, 10))


def has_area(grid: Grid) -> bool:
    """A single row, column or cell makes no map."""
    return min(grid.shape) > 1


class Domain:
    """A grid's area, or a region of it, in the grid's projection or else one that suits it.

    Fields are resampled to one even mesh in the projection's plane, whatever grid they are on. So
    contours are smooth, the date line is like any other meridian, and a fine grid is cheap to draw.

    boundary: the edge of the map, in the projection's units
    x, y: the mesh's axes, in the same units
    latitude, longitude, inside: (y, x); where the mesh's points are, and which of them are shown
    """

    def __init__(self, grid: Grid, region: Region | None = None, *, coasts: bool) -> None:
        if not has_area(grid):
            raise InputError(
                f"A map needs at least two rows and two columns, and the grid is {grid}. "
                "Use `climate-vit points` for the values at a place."
            )
        extent, self.has_coasts = extent_of(grid, region), coasts
        self.projection = extent.projection()
        self.boundary = extent.outline(self.projection)
        self._interpolators: dict[Grid, Interpolator] = {}

        self.box = extent if isinstance(extent, Box) else extent.box
        south, north, west, east = self.box
        if isinstance(extent, Box):
            self.is_wide = east - west > 150 and north - south > 35
            cells = max((east - west) / grid.spacing, (north - south) / grid.row_spacing)
        else:
            self.is_wide, cells = extent.radius() > _WIDE_KM, extent.cells_across
        self.cell_degrees = grid.row_spacing
        points = np.clip(3 * cells, _COARSEST_MESH, _FINEST_MESH)
        self.points_per_cell = float(points / cells)
        left, bottom, right, top = self.boundary.bounds
        self.aspect = (top - bottom) / (right - left)
        self.x = np.linspace(left, right, max(round(points * min(1 / self.aspect, 1)), 8))
        self.y = np.linspace(bottom, top, max(round(points * min(self.aspect, 1)), 8))

        places = DEGREES.transform_points(self.projection, *np.meshgrid(self.x, self.y))
        self.inside = extent.contains(places[..., 1], places[..., 0])
        # The corners of a world map are no place on Earth.
        self.latitude, self.longitude = fill_missing(places[..., 1]), fill_missing(places[..., 0])
        # A box is a fan on a conic map. Where the grid fills the corners round it, they are shown.
        if east - west < 150 and self._covered_by(grid).all():
            self.boundary, self.inside = self.boundary.envelope, np.ones_like(self.inside)

    @classmethod
    def around(
        cls, places: np.ndarray, margin: float, grid: Grid = _WHOLE_GLOBE, *, coasts: bool
    ) -> "Domain":
        """The area round (place, 2) latitudes and longitudes, with a margin in degrees."""
        latitude, longitude = places[:, 0], np.unique(places[:, 1] % 360)
        south, north = max(latitude.min() - margin, -90), min(latitude.max() + margin, 90)
        margin *= 1.5 / np.cos(np.radians(min(np.abs(latitude).mean(), 80)))
        # The widest gap in longitude is left out.
        gaps = np.diff(longitude, append=longitude[0] + 360)
        west = longitude[(gaps.argmax() + 1) % len(longitude)] - margin
        width = 360 - gaps.max() + 2 * margin
        if width > 300 or 90 in (north, -south):
            west, width = 0, 360
        return cls(
            grid, Region("round the places", ((south, north),), west, west + width), coasts=coasts
        )

    def project(self, places: np.ndarray) -> np.ndarray:
        """From (place, 2) latitudes and longitudes to x and y."""
        return self.projection.transform_points(DEGREES, *places.T[::-1].astype(float))[:, :2]

    def project_lines(self, lines: Iterable[np.ndarray]) -> np.ndarray:
        """The lines, projected and joined by NaN. Cartopy's `project_geometry` takes seconds."""
        points = self.project(np.vstack([part for line in lines for part in (line, [np.nan] * 2)]))
        # These steps go round the back of the map.
        leaps = np.abs(np.diff(points[:, 0])) > np.ptp(self.projection.x_limits) / 4
        return np.insert(points, np.flatnonzero(leaps) + 1, np.nan, axis=0)

    def resampled(self, grid: Grid, values: np.ndarray, smooth: bool = False) -> np.ndarray:
        """A (row, column) field on the mesh; missing where the grid falls short of the map."""
        places = self._interpolator(grid)
        if smooth and self.points_per_cell > 1.5 and min(grid.shape) > 3:
            mesh = Spline(grid, values).at(places)
        else:
            mesh = places.bilinear(fill_missing(values))
            mesh[places.nearest(np.isnan(values))] = np.nan
        mesh[self.inside & ~self._covered_by(grid)] = np.nan
        return mesh.astype(np.float32)

    def cells_near(self, grid: Grid, values: np.ndarray, point: tuple[int, int]) -> np.ndarray:
        """A field's own values within four steps of a point of the mesh, or at least two cells."""
        places = self._interpolator(grid)
        reach = max(int(np.ceil(4 * np.ptp(places.rows) / len(self.y))), 2)
        nearby = np.arange(-reach, reach + 1)
        rows = values.take(round(places.rows[point]) + nearby, 0, mode="clip")
        columns = round(places.columns[point]) + nearby
        return rows.take(columns, 1, mode="wrap" if grid.periodic else "clip")

    def _interpolator(self, grid: Grid) -> Interpolator:
        if grid not in self._interpolators:
            self._interpolators[grid] = Interpolator(grid, self.latitude, self.longitude)
        return self._interpolators[grid]

    def _covered_by(self, grid: Grid) -> np.ndarray:
        """(y, x): the points of the mesh that lie among a grid's cells."""
        if isinstance(grid, LatLonGrid):
            return Box.of(grid).contains(self.latitude, self.longitude)
        return self._interpolator(grid).inside

    @cached_property
    def coastlines(self) -> np.ndarray:
        """The package's coastlines, projected once for all panels. Cartopy's need a download."""
        with np.load(COASTLINES) as stored:
            lines = np.split(stored["hundredths"][:, ::-1] / 100, stored["firsts"][1:])
        if self.is_wide:
            lines = [np.vstack([line[:-1:5], line[-1]]) for line in lines if len(line) > 30]
        points = self.project_lines(lines)
        near = shapely.contains_xy(self.boundary.envelope, points)
        near |= np.roll(near, 1) | np.roll(near, -1)
        return np.where(near[:, None], points, np.nan)[near | np.roll(near, 1)]
