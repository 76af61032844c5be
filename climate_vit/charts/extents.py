"""The shape and projection of a map: a box of degrees, or a rectangle on the data's own plane."""

from dataclasses import replace
from typing import NamedTuple

import cartopy.crs as ccrs
import numpy as np
import shapely

from climate_vit.errors import InputError
from climate_vit.grid import TOLERANCE, Grid, LatLonGrid, ProjectedGrid, Region
from climate_vit.grid.plane import PlaneGrid
from climate_vit.grid.projection import MERCATOR
from climate_vit.grid.regridding import span
from climate_vit.options import FLAG
from climate_vit.synoptic.places import Place, bearing_and_distance, signed_longitude

DEGREES = ccrs.PlateCarree()

_CENTRAL_MERIDIAN = "longitude_of_projection_origin"
_MARGIN = 1e6  # metres by which a projection goes on beyond its grid
_SAMPLES = 91  # points along each side of an outline, or across a region
_WIDEST_KM = 7000  # from the middle of a curvilinear grid that is drawn in its own shape


def extent_of(grid: Grid, region: Region | None = None) -> "Box | Rectangle":
    """What a grid covers, or the part of it in a region."""
    if region and len(region.bands) > 1:
        raise InputError(f"{FLAG.region} {region.name} has two parts. Choose one box.")
    if isinstance(grid, PlaneGrid):
        whole = Rectangle(grid, (0, grid.shape[0] - 1), (0, grid.shape[1] - 1))
        if isinstance(grid, ProjectedGrid) or whole.radius() < _WIDEST_KM:
            return whole.around(region) if region else whole
    return Box.of(grid, region)


def _outside(grid: Grid, region: Region) -> InputError:
    return InputError(f"{FLAG.region} {region.name} lies outside the grid, {grid}.")


class Box(NamedTuple):
    """A latitude-longitude box, in degrees. `east` is greater than `west`, and may be past 180."""

    south: float
    north: float
    west: float
    east: float

    @classmethod
    def of(cls, grid: Grid, region: Region | None = None) -> "Box":
        extent = grid.extent if isinstance(grid, LatLonGrid) else span(grid)
        south, north = np.where(grid.poles, (-90, 90), extent[:2])
        circles = grid.periodic or extent.east - extent.west >= 360
        west, east = (-180, 180) if circles else extent[2:]
        if region is None:
            return cls(south, north, west, east)
        south, north = max(south, region.bands[0][0]), min(north, region.bands[0][1])
        if region.width < 360:
            first = signed_longitude(region.west)
            parts = [(first + turn, first + turn + region.width) for turn in (0, -360, 360)]
            if not circles:
                parts = [(max(west, left), min(east, right)) for left, right in parts]
            west, east = max(parts, key=lambda part: round(part[1] - part[0], 6))
        if south >= north or west >= east:
            raise _outside(grid, region)
        return cls(south, north, west, east)

    def contains(self, latitude: np.ndarray, longitude: np.ndarray) -> np.ndarray:
        slack = TOLERANCE / 2
        between = (latitude >= self.south - slack) & (latitude <= self.north + slack)
        return between & (
            (longitude - self.west + slack) % 360 <= self.east - self.west + TOLERANCE
        )

    def projection(self) -> ccrs.Projection:
        south, north, west, east = self
        width, height, middle = east - west, north - south, signed_longitude((west + east) / 2)
        nearest, farthest = sorted((abs(south), abs(north)))
        in_one_hemisphere, side = south * north >= 0, np.sign(south + north)
        if width > 300 and height > 140:
            return ccrs.Robinson(middle)
        if in_one_hemisphere and (farthest > 80 or (width > 150 and nearest >= 15)):
            return ccrs.NorthPolarStereo(middle) if side > 0 else ccrs.SouthPolarStereo(middle)
        if in_one_hemisphere and nearest + farthest >= 50 and width <= 150:
            parallels = south + height / 6, north - height / 6
            return ccrs.LambertConformal(middle, standard_parallels=parallels, cutoff=-60 * side)
        return ccrs.Mercator(middle) if farthest <= 45 else ccrs.PlateCarree(middle)

    def outline(self, projection: ccrs.Projection) -> shapely.Polygon:
        south, north, west, east = self
        # Just inside the ends, so that each end of a whole circle stays on its own side of the map.
        degrees = shapely.box(west + 1e-6, south, east - 1e-6, north).segmentize((east - west) / 90)
        outline = shapely.Polygon(
            projection.transform_points(DEGREES, *np.array(degrees.exterior.xy))
        )
        surrounds_pole = east - west >= 360 and 90 in (north, -south)
        return shapely.force_2d(outline.convex_hull if surrounds_pole else outline)


class Rectangle(NamedTuple):
    """The first and last of a grid's rows and of its columns, as fractional indexes."""

    grid: PlaneGrid
    rows: tuple[float, float]
    columns: tuple[float, float]

    def around(self, region: Region) -> "Rectangle":
        """The smallest part that holds all that the grid has of a region."""
        latitude = np.linspace(*region.bands[0], _SAMPLES)[:, None]
        longitude = region.west + np.linspace(0, region.width, _SAMPLES)
        rows, columns, inside = self.grid.locate(latitude, longitude)
        cells = np.argwhere(self.grid.in_region(region))
        points = np.vstack([cells, np.column_stack([rows[inside], columns[inside]])])
        if not (len(points) and np.ptp(points, axis=0).all()):
            raise _outside(self.grid, region)
        (bottom, left), (top, right) = points.min(0), points.max(0)
        return Rectangle(self.grid, (bottom, top), (left, right))

    @property
    def cells_across(self) -> float:
        return float(max(np.ptp(self.rows), np.ptp(self.columns)))

    @property
    def middle(self) -> Place:
        indexes = np.array(np.mean(self.rows)), np.array(np.mean(self.columns))
        return Place(*map(float, self.grid.places_at(*indexes)))

    def radius(self) -> float:
        """The kilometres from its middle to the farthest point."""
        return float(bearing_and_distance(self.middle, *self._places())[1].max())

    def _places(self) -> tuple[np.ndarray, np.ndarray]:
        """(sample, sample): latitudes and longitudes, evenly over the rectangle."""
        rows, columns = (np.linspace(*ends, _SAMPLES) for ends in (self.rows, self.columns))
        return self.grid.places_at(rows[:, None], columns)

    @property
    def box(self) -> Box:
        """The degrees that it spans."""
        rows, columns = (slice(int(a), int(np.ceil(b)) + 1) for a, b in (self.rows, self.columns))
        return Box(*span(self.grid.part(rows, columns)))

    def contains(self, latitude: np.ndarray, longitude: np.ndarray) -> np.ndarray:
        pairs = zip(self.grid.indexes(latitude, longitude), (self.rows, self.columns), strict=True)
        along, across = ((at > first - 0.01) & (at < last + 0.01) for at, (first, last) in pairs)
        return np.asarray(along & across)

    def projection(self) -> ccrs.Projection:
        """The grid's own, with any seam turned to the far side; without one, a local view."""
        latitude, longitude = self.middle
        if not isinstance(self.grid, ProjectedGrid):
            return ccrs.Stereographic(latitude, longitude)
        own = self.grid.projection
        if own.is_rotated:
            pole = (own.attributes[f"grid_north_pole_{axis}"] for axis in ("longitude", "latitude"))
            origin = own.attributes.get("north_pole_grid_longitude", 0.0)
            return ccrs.RotatedPole(*pole, origin - float(own.to_plane(latitude, longitude)[1]))
        if own.name == MERCATOR:
            own = replace(own, attributes=own.attributes | {_CENTRAL_MERIDIAN: longitude})
        projection = ccrs.Projection(own.crs)
        # Cartopy takes the limits of a projection from its area of use, which a grid's has not.
        y, x = own.to_plane(*self._places())
        projection.bounds = (*_widened(x), *_widened(y))
        projection.threshold = max(np.ptp(x), np.ptp(y)) / 500
        return projection

    def outline(self, projection: ccrs.Projection) -> shapely.Polygon:
        latitude, longitude = self._places()
        mesh = projection.transform_points(DEGREES, longitude, latitude)[..., :2]
        return shapely.Polygon(np.vstack([mesh[0], mesh[:, -1], mesh[-1, ::-1], mesh[::-1, 0]]))


def _widened(metres: np.ndarray) -> tuple[float, float]:
    return metres.min() - _MARGIN, metres.max() + _MARGIN
