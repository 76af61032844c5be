"""A part of the Earth in the projection that suits it, with its coasts and graticule."""

from collections.abc import Iterator
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np
from matplotlib.path import Path
from matplotlib.ticker import MaxNLocator
from pyproj import Proj

from climate_vit.errors import InputError
from climate_vit.grid import Grid, cell_edges
from climate_vit.regions import Region
from climate_vit.resources import COASTLINES
from climate_vit.synoptic.places import EARTH_RADIUS_KM, signed_longitude
from climate_vit.synoptic.sampling import Sampler, Spline, fill_missing, reaches_poles

# Points along the longer side of the mesh that maps are drawn from.
_COARSEST_MESH, _FINEST_MESH = 140, 560


class Box(NamedTuple):
    """In degrees. `east` is greater than `west`, and may be past 180."""

    south: float
    north: float
    west: float
    east: float

    @classmethod
    def of(cls, grid: Grid, region: Region | None = None) -> "Box":
        """What a grid covers, or the part of it in a region."""
        south, north = _ends(grid.latitude).clip(-90, 90)
        to_south_pole, to_north_pole = reaches_poles(grid)
        south, north = -90 if to_south_pole else south, 90 if to_north_pole else north
        west, east = (-180, 180) if grid.periodic else _ends(grid.longitude)
        if region is None:
            return cls(south, north, west, east)
        if len(region.bands) > 1:
            raise InputError(f"--region {region.name} has two parts. Choose one box.")
        south, north = max(south, region.bands[0][0]), min(north, region.bands[0][1])
        if region.width < 360:
            first = signed_longitude(region.west)
            parts = [(first + turn, first + turn + region.width) for turn in (0, -360, 360)]
            if not grid.periodic:
                parts = [(max(west, left), min(east, right)) for left, right in parts]
            west, east = max(parts, key=lambda part: round(part[1] - part[0], 6))
        if south >= north or west >= east:
            raise InputError(f"--region {region.name} lies outside the grid, {grid}.")
        return cls(south, north, west, east)

    @property
    def middle(self) -> float:
        return (self.west + self.east) / 2

    @property
    def is_ring(self) -> bool:
        return self.east - self.west >= 360


def _ends(centres: np.ndarray) -> np.ndarray:
    return (centres if len(centres) > 1 else cell_edges(centres))[[0, -1]]


def _projection(box: Box) -> dict[str, str | float]:
    """PROJ's parameters: Robinson, polar stereographic, Lambert's conic, Mercator or plain."""
    width, height = box.east - box.west, box.north - box.south
    nearest, farthest = sorted((abs(box.south), abs(box.north)))
    in_one_hemisphere = box.south * box.north >= 0
    if width > 300 and height > 140:
        return {"proj": "robin"}
    if in_one_hemisphere and (farthest > 80 or (width > 150 and nearest >= 15)):
        return {"proj": "stere", "lat_0": np.sign(box.south + box.north) * 90}
    if in_one_hemisphere and nearest + farthest >= 50 and width <= 150:
        return {"proj": "lcc", "lat_1": box.south + height / 6, "lat_2": box.north - height / 6}
    return {"proj": "merc" if farthest <= 45 else "eqc"}


class EdgeLabel(NamedTuple):
    """Names a line of the graticule where it leaves the map, heading `outward`."""

    text: str
    point: np.ndarray
    outward: np.ndarray
    is_meridian: bool


class View:
    """Maps are resampled to one even mesh in the projection's plane, whatever grid they are on.

    So contours are smooth, a seam is like any other meridian, and a fine grid is cheap to draw.

    x, y: the mesh's axes, in km
    latitude, longitude, inside: (y, x); where its points are, and which of them are shown
    outline: the path round what is shown
    """

    def __init__(self, grid: Grid, box: Box, coasts: bool) -> None:
        self.box, self._has_coasts = box, coasts
        parameters = _projection(box)
        self.kind = parameters["proj"]
        self._proj = Proj(parameters | {"lon_0": box.middle, "R": EARTH_RADIUS_KM})
        self._samplers: dict[Grid, Sampler] = {}
        edges = self._edges()
        low, high = np.concatenate(edges).min(0), np.concatenate(edges).max(0)
        cells = max(
            (box.east - box.west) / np.diff(cell_edges(grid.longitude)).mean(),
            (box.north - box.south) / np.diff(cell_edges(grid.latitude)).mean(),
        )
        points = np.clip(3 * cells, _COARSEST_MESH, _FINEST_MESH)
        self.points_per_cell = float(points / cells)
        counts = np.maximum(points * (high - low) / (high - low).max(), 8).round().astype(int)
        self.x, self.y = (np.linspace(*each) for each in zip(low, high, counts, strict=True))
        self.latitude, self.longitude, self.inside = self._mesh()
        self._is_cropped = self.kind in ("lcc", "stere") and self._can_fill_frame(grid)
        if self._is_cropped:
            self.inside = np.ones_like(self.inside)
            corners = np.array([low, (high[0], low[1]), high, (low[0], high[1]), low])
            edges = [corners]
        self.outline = Path(np.concatenate(edges))
        if self.kind == "stere" and box.is_ring:
            edges = edges[::2]
        self.frame = _joined(edges)

    def _edges(self) -> list[np.ndarray]:
        """The box's southern, eastern, northern and western sides."""
        box, along = self.box, np.linspace(0, 1, 181)
        corners = [(box.south, box.west), (box.south, box.east), (box.north, box.east)]
        ring = np.array([*corners, (box.north, box.west), corners[0]])
        return [
            self.project(*(ring[n] + along[:, None] * (ring[n + 1] - ring[n])).T) for n in range(4)
        ]

    def _mesh(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        x, y = np.meshgrid(self.x, self.y)
        if self.kind == "robin":
            # PROJ has no answer beyond the rim. Longitude is even along each row, so it carries on.
            _, rows = self._proj(0 * self.y, self.y * (1 - 1e-6), inverse=True)
            per_degree = self.project(rows, np.full_like(rows, self.box.middle + 1))[:, :1]
            latitude, longitude = rows[:, None] + 0 * x, self.box.middle + x / per_degree
            return latitude, longitude, self._in_box(latitude, longitude)
        longitude, latitude = self._proj(x, y, inverse=True)
        return latitude, longitude, self._in_box(latitude, self._unwrapped(longitude))

    def _unwrapped(self, longitude: np.ndarray) -> np.ndarray:
        return (longitude - self.box.middle + 180) % 360 - 180 + self.box.middle

    def _in_box(self, latitude: np.ndarray, longitude: np.ndarray) -> np.ndarray:
        box, slack = self.box, 1e-3
        between = (latitude >= box.south - slack) & (latitude <= box.north + slack)
        return between & (np.abs(longitude - box.middle) <= (box.east - box.west) / 2 + slack)

    def _can_fill_frame(self, grid: Grid) -> bool:
        """Whether the grid has data for the corners round a fan."""
        return self.box.east - self.box.west < 150 and bool(self.sampler(grid).inside.all())

    @property
    def aspect(self) -> float:
        """Height over width."""
        return float(np.ptp(self.y) / np.ptp(self.x))

    @property
    def is_wide(self) -> bool:
        return self.box.east - self.box.west > 150 and self.box.north - self.box.south > 35

    def project(self, latitude: np.ndarray, longitude: np.ndarray) -> np.ndarray:
        """(..., 2): x and y."""
        return np.stack(self._proj(longitude, latitude), -1)

    def line(self, latitude: np.ndarray, longitude: np.ndarray) -> np.ndarray:
        """(point, 2), with NaN to lift the pen where the line crosses the back of the map."""
        east = self._unwrapped(longitude)
        points = self.project(latitude, east)
        points[~np.isfinite(points).all(1)] = np.nan
        if self.kind == "stere":
            return points
        return np.insert(points, np.flatnonzero(np.abs(np.diff(east)) > 180) + 1, np.nan, axis=0)

    def sampler(self, grid: Grid) -> Sampler:
        if grid not in self._samplers:
            self._samplers[grid] = Sampler(grid, self.latitude, self.longitude)
        return self._samplers[grid]

    def resampled(self, grid: Grid, values: np.ndarray, smooth: bool) -> np.ndarray:
        """A (row, column) map on the mesh. Where the grid falls short of the view it is missing."""
        places = self.sampler(grid)
        if smooth and self.points_per_cell > 1.5 and min(grid.shape) > 3:
            mesh = Spline(grid, values).at(places)
        else:
            mesh = places.bilinear(fill_missing(values))
            if (missing := np.isnan(values)).any():
                mesh[places.nearest(missing)] = np.nan
        if not any(reaches_poles(grid)):
            mesh[self.inside & ~places.inside] = np.nan
        return mesh.astype(np.float32)

    @cached_property
    def coasts(self) -> np.ndarray:
        """(point, 2); NaN lifts the pen. A simulated planet has none."""
        if not self._has_coasts:
            return np.zeros((0, 2))
        longitude, latitude = _coastlines(coarse=bool(np.ptp(self.x) > 9000)).T
        latitude = np.where(np.abs(latitude - self.latitude.mean()) < 120, latitude, np.nan)
        points = self.line(latitude, longitude)
        near = self._in_frame(points)
        near |= np.roll(near, 1) | np.roll(near, -1)
        return np.where(near[:, None], points, np.nan)[near | np.roll(near, 1)]

    def _in_frame(self, points: np.ndarray) -> np.ndarray:
        low, high = np.array([self.x[0], self.y[0]]), np.array([self.x[-1], self.y[-1]])
        return (np.abs(points - (low + high) / 2) <= 0.500001 * (high - low)).all(1)

    def _graticule(self) -> Iterator[tuple[float, bool, np.ndarray]]:
        """Each line's degrees, whether it is a meridian, and its points from the south or west."""
        box, along = self.box, np.linspace(0, 1, 400 if self._is_cropped else 90)
        south, north, west, east = box
        if self._is_cropped:
            longitude = self._unwrapped(self.longitude)
            south, north = self.latitude.min(), self.latitude.max()
            west, east = longitude.min(), longitude.max()
        for value in _round_degrees(box.west, box.east, 6):
            latitude = south + along * (north - south)
            yield value, True, self.project(latitude, np.full_like(latitude, value))
        for value in _round_degrees(box.south, box.north, 6 if self.aspect > 0.3 else 3):
            longitude = west + along * (east - west)
            if abs(value) < 90:
                yield value, False, self.project(np.full_like(longitude, value), longitude)

    @cached_property
    def graticule(self) -> np.ndarray:
        """(point, 2); NaN lifts the pen."""
        return _joined([points for _, _, points in self._graticule()])

    @cached_property
    def edge_labels(self) -> list[EdgeLabel]:
        """For the lines that leave the map at its bottom or its left."""
        labels = []
        is_cap = self.kind == "stere" and self.box.is_ring
        for value, is_meridian, line in self._graticule():
            points = line[self._in_frame(line)]
            if is_cap and self.box.north <= 0:
                points = points[::-1]
            if len(points) < 2 or (is_cap and not is_meridian):
                continue
            outward = (points[0] - points[1]) / np.hypot(*(points[0] - points[1]))
            if self.kind == "robin" or self._is_cropped:
                axis, ends = (1, self.y) if is_meridian else (0, self.x)
                outward = -np.eye(2)[axis]
                if self._is_cropped and points[0, axis] > ends[0] + 0.01 * np.ptp(ends):
                    continue
            # The next panel's first label would run into it.
            if is_meridian and value == self.box.east and self.kind != "robin":
                continue
            if outward[1 if is_meridian else 0] < -0.3:
                text = _degrees(value, "WE" if is_meridian else "SN")
                labels.append(EdgeLabel(text, points[0], outward, is_meridian))
        return labels


def _joined(lines: list[np.ndarray]) -> np.ndarray:
    return np.concatenate([np.vstack([line, [np.nan, np.nan]]) for line in lines])


def _round_degrees(low: float, high: float, most: int) -> np.ndarray:
    steps = [1, 2, 5, 10] if high - low <= 20 * most else [1, 3, 6, 9, 10]
    values = np.asarray(MaxNLocator(most, steps=steps).tick_values(low, high)).round(6)
    return values[(values >= low) & (values <= high)]


def _degrees(value: float, hemispheres: str) -> str:
    value = round(signed_longitude(value), 6)
    side = "" if value in (0, -180) else hemispheres[0] if value < 0 else hemispheres[1]
    return f"{abs(value):g}°{side}"


@cache
def _coastlines(coarse: bool) -> np.ndarray:
    """(point, 2) longitudes and latitudes; NaN lifts the pen. Coarse ones lack small islands."""
    with np.load(COASTLINES) as stored:
        lines = np.split(stored["hundredths"] / 100, stored["firsts"][1:])
    if coarse:
        lines = [np.vstack([line[:-1:5], line[-1]]) for line in lines if len(line) > 30]
    return _joined(lines)
