"""What projected and curvilinear grids share: every cell has a place and a shape of its own."""

from abc import abstractmethod
from functools import cached_property
from typing import Any, Self

import numpy as np

from climate_vit.grid.base import Coordinate, Grid
from climate_vit.grid.regions import TOLERANCE, Region

KM_PER_DEGREE = 111.195
_REGION_SAMPLES = 65  # points along each side of a region


class PlaneGrid(Grid):
    """A grid whose rows need not be parallels. Seen from above, rows go up and columns right.

    Geometry is done with unit vectors, to which the poles and the date line are like any place.
    """

    @property
    @abstractmethod
    def corners(self) -> np.ndarray:
        """(row + 1, column + 1, 3): the cells' corners as unit vectors."""

    @abstractmethod
    def indexes(self, latitude: np.ndarray, longitude: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Points as fractional rows and columns, which go one cell beyond the grid at most."""

    @cached_property
    def areas(self) -> np.ndarray:
        corners = self.corners
        first, opposite = corners[:-1, :-1], corners[1:, 1:]
        areas = _triangle_areas(first, corners[:-1, 1:], opposite)
        areas += _triangle_areas(first, opposite, corners[1:, :-1])
        # One row of places says nothing about the cells' height.
        return np.asarray(areas / areas.mean()) if min(self.shape) > 1 else np.ones(self.shape)

    @cached_property
    def north_angle(self) -> np.ndarray:
        sides = np.diff(self.corners, axis=1)
        x, y, z = np.moveaxis(sides[:-1] + sides[1:], -1, 0)
        latitude, longitude = map(np.deg2rad, self.places)
        outwards = x * np.cos(longitude) + y * np.sin(longitude)
        east = y * np.cos(longitude) - x * np.sin(longitude)
        north = z * np.cos(latitude) - outwards * np.sin(latitude)
        return np.asarray(np.rad2deg(np.arctan2(-north, east)))

    @cached_property
    def spacing(self) -> float:
        return float(np.median(_arcs(np.diff(self.corners, axis=1))))

    @cached_property
    def row_spacing(self) -> float:
        return float(_arcs(np.diff(self.corners, axis=0)).max())

    @property
    def _tolerance(self) -> float:
        """The degrees by which rounded coordinates may miss a place."""
        return float(np.clip(TOLERANCE, 0.02 * self.spacing, 0.25 * self.spacing))

    def locate(
        self, latitude: np.ndarray, longitude: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        rows, columns = self.indexes(latitude, longitude)
        inside = self._within(rows, columns, self._tolerance / self.spacing)
        return rows.clip(0, self.shape[0] - 1), columns.clip(0, self.shape[1] - 1), inside

    def contains(self, latitude: np.ndarray, longitude: np.ndarray) -> np.ndarray:
        return self._within(*self.indexes(latitude, longitude), 0.501)

    def _within(self, rows: np.ndarray, columns: np.ndarray, margin: float) -> np.ndarray:
        """Whether indexes lie less than `margin` cells beyond the outer centres."""
        last_row, last_column = self.shape[0] - 1, self.shape[1] - 1
        along = (-margin < rows) & (rows < last_row + margin)
        return np.asarray(along & (-margin < columns) & (columns < last_column + margin))

    def covers_region(self, region: Region) -> bool:
        latitude = np.concatenate([np.linspace(*band, _REGION_SAMPLES) for band in region.bands])
        longitude = region.west + np.linspace(0, region.width, _REGION_SAMPLES)
        reaches = self._within(*self.indexes(latitude[:, None], longitude), 1.0).all()
        return bool(reaches and self.in_region(region).any())

    def around(self, cells: np.ndarray) -> Self:
        return self.part(_span(cells.any(1)), _span(cells.any(0)))

    def matches(self, other: Grid) -> bool:
        return self is other or (self.shape == other.shape and self.has_block(other))

    def find_block(self, other: Grid) -> tuple[np.ndarray, np.ndarray] | None:
        first = self.nearest_cell(*other.place_of(0, 0))
        if first is None or np.greater(np.add(first, other.shape), self.shape).any():
            return None
        rows, columns = first[0] + np.arange(other.shape[0]), first[1] + np.arange(other.shape[1])
        own = unit_vectors(*self.place_of(rows[:, None], columns))
        offset = _arcs(own - unit_vectors(*other.places)).max()
        return (rows, columns) if offset < self._tolerance else None

    def coordinates(self) -> dict[str, Coordinate]:
        latitude, longitude = self.places
        return {
            name: (self.dims, values, {"standard_name": name, "units": units})
            for name, values, units in (
                ("latitude", latitude, "degrees_north"),
                ("longitude", longitude, "degrees_east"),
            )
        }

    def _described(self, kind: str, spacing: str) -> str:
        south, north, west, east = self.extent
        rows, columns = self.shape
        return (
            f"{rows}x{columns} ({kind}, {spacing} apart, latitude {south:.2f} to {north:.2f}, "
            f"longitude {west:.2f} to {east:.2f})"
        )


def unit_vectors(latitude: np.ndarray, longitude: np.ndarray) -> np.ndarray:
    """(..., 3): places as seen from the earth's centre."""
    north, east = np.deg2rad(latitude, dtype=np.float64), np.deg2rad(longitude, dtype=np.float64)
    parts = np.cos(north) * np.cos(east), np.cos(north) * np.sin(east), np.sin(north)
    return np.stack(np.broadcast_arrays(*parts), -1)


def places_of(vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The latitudes and longitudes to which (..., 3) vectors point."""
    x, y, z = np.moveaxis(vectors, -1, 0)
    return np.rad2deg(np.arctan2(z, np.hypot(x, y))), np.rad2deg(np.arctan2(y, x))


def without_jump(longitude: np.ndarray) -> np.ndarray:
    """(row, column) longitudes that are continuous, unless they surround a pole."""
    middle = longitude[len(longitude) // 2, longitude.shape[1] // 2]
    longitude = longitude - 360 * np.round((longitude - middle) / 360)
    if np.ptp(longitude) > 350:
        return np.asarray((longitude + 180) % 360 - 180)
    return np.asarray(longitude - 360 * np.floor((longitude.min() + 180) / 360))


def _span(wanted: Any) -> slice:
    """From the first wanted index to the last. One alone gets a neighbour, to keep its size."""
    first, last = np.flatnonzero(wanted)[[0, -1]]
    first = max(min(first, len(wanted) - 2), 0)
    return slice(first, max(last, first + 1) + 1)


def _arcs(chords: np.ndarray) -> np.ndarray:
    """The degrees between unit vectors, from their (..., 3) differences."""
    return np.asarray(np.rad2deg(2 * np.arcsin((np.linalg.norm(chords, axis=-1) / 2).clip(0, 1))))


def _triangle_areas(a: np.ndarray, b: np.ndarray, c: np.ndarray) -> np.ndarray:
    """The areas of triangles on the unit sphere (Van Oosterom and Strackee 1983)."""
    volume = np.abs(np.vecdot(a, np.cross(b - a, c - a)))
    sides = np.vecdot(a, b) + np.vecdot(b, c) + np.vecdot(c, a)
    return np.asarray(2 * np.arctan2(volume, 1 + sides))
