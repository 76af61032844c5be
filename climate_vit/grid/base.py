"""The questions that every kind of grid answers."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from climate_vit.grid.regions import TOLERANCE, Region

Index = slice | np.ndarray
# Dimensions, values and attributes, as xarray takes them.
Coordinate = tuple[tuple[str, ...], np.ndarray, dict[str, Any]]


class Extent(NamedTuple):
    """The extremes of the cells' centres, in degrees. `east` may exceed 180."""

    south: float
    north: float
    west: float
    east: float


class Grid(ABC):
    """Cells on the globe, in rows and columns. A map on a grid is an array (..., row, column).

    A new kind of grid implements the abstract methods, and joins `climate_vit.grid.KINDS`.
    """

    # Where the cells are.

    @property
    @abstractmethod
    def places(self) -> tuple[np.ndarray, np.ndarray]:
        """The cells' latitudes and longitudes in degrees, as 2-D arrays that broadcast to `shape`.

        Longitudes may run past 180: they have no jump between neighbours, except round a pole.
        """

    @property
    @abstractmethod
    def areas(self) -> np.ndarray:
        """The cells' relative areas, with mean 1, as a 2-D array that broadcasts to `shape`."""

    @property
    @abstractmethod
    def spacing(self) -> float:
        """The usual distance between columns, in degrees; 0 if there is only one."""

    @property
    def row_spacing(self) -> float:
        """The largest distance between rows, in degrees."""
        return self.spacing

    @property
    def shape(self) -> tuple[int, int]:
        rows, columns = np.broadcast(*self.places).shape
        return rows, columns

    @property
    def size(self) -> int:
        rows, columns = self.shape
        return rows * columns

    @property
    def extent(self) -> Extent:
        latitude, longitude = self.places
        extremes = latitude.min(), latitude.max(), longitude.min(), longitude.max()
        return Extent(*map(float, extremes))

    @property
    def periodic(self) -> bool:
        """Whether the last column is the western neighbour of the first."""
        return False

    @property
    def poles(self) -> tuple[bool, bool]:
        """Whether the first row circles the south pole, and the last row the north pole."""
        return False, False

    @property
    def open_rows(self) -> tuple[bool, bool]:
        """Whether the globe goes on beyond the first row, and beyond the last."""
        return True, True

    @property
    def north_angle(self) -> np.ndarray:
        """The degrees by which the grid's north lies clockwise of true north, like `places`."""
        return np.zeros((1, 1))

    def place_of(self, rows: Any, columns: Any) -> tuple[Any, Any]:
        """The latitude and longitude of one cell, or of arrays of cells."""
        latitude, longitude = np.broadcast_arrays(*self.places)
        return latitude[rows, columns], longitude[rows, columns]

    # Points.

    @abstractmethod
    def places_at(self, rows: np.ndarray, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The latitudes and longitudes at fractional indexes, which may lie beyond the edges."""

    @abstractmethod
    def locate(
        self, latitude: np.ndarray, longitude: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Points as fractional rows and columns, and whether each lies among the cells' centres.

        A point outside moves to the nearest edge. Across the seam of a periodic grid, columns run
        up to the number of columns.
        """

    @abstractmethod
    def contains(self, latitude: np.ndarray, longitude: np.ndarray) -> np.ndarray:
        """Whether each point lies in a cell."""

    def nearest_cell(self, latitude: float, longitude: float) -> tuple[int, int] | None:
        """The row and column of the cell that contains a point, if any does."""
        point = np.array(latitude), np.array(longitude)
        if not self.contains(*point):
            return None
        row, column = (int(np.ceil(index - 0.5)) for index in self.locate(*point)[:2])
        return row, column % self.shape[1]

    # Regions and parts.

    @abstractmethod
    def covers_region(self, region: Region) -> bool:
        """Whether the grid has cells in the region, and reaches its edges to within one cell."""

    def in_region(self, region: Region) -> np.ndarray:
        """(row, column): whether each cell's centre lies in the region."""
        return region.contains(*self.places)

    def region_sums(self, regions: Sequence[Region], weighted: bool = True) -> "RegionSums":
        """Sums over each region's cells, weighted by area or, unless `weighted`, all alike."""
        weights = [self.in_region(region) * (self.areas if weighted else 1.0) for region in regions]
        return RegionSums(np.stack(weights, -1).reshape(self.size, -1))

    @abstractmethod
    def part(self, rows: Index, columns: Index) -> Self:
        """The grid of some rows and columns: a block, or every n-th."""

    @abstractmethod
    def coarsened(self, side: int) -> Self:
        """The grid of whole blocks of `side` x `side` cells, from the first row and column on."""

    def around(self, cells: np.ndarray) -> Self:
        """The grid of the rows and columns in which a (row, column) mask has any cell."""
        return self.part(np.flatnonzero(cells.any(1)), np.flatnonzero(cells.any(0)))

    # Other grids.

    def matches(self, other: "Grid") -> bool:
        """Whether both have the same cells, in the same order."""
        pairs = zip(self.places, other.places, strict=True)
        return self.shape == other.shape and all(np.abs(a - b).max() < TOLERANCE for a, b in pairs)

    def covers(self, other: "Grid") -> bool:
        """Whether the centre of each of the other's cells lies in a cell of this grid."""
        return bool(self.contains(*other.places).all())

    def find_block(self, other: "Grid") -> tuple[np.ndarray, np.ndarray] | None:
        """The adjacent rows and columns whose cells are the other grid's, if there are any."""
        first = self.nearest_cell(*other.place_of(0, 0))
        if first is None:
            return None
        rows = (first[0] + np.arange(other.shape[0])) % self.shape[0]
        columns = (first[1] + np.arange(other.shape[1])) % self.shape[1]
        pairs = zip(self.part(rows, columns).places, other.places, strict=True)
        offset = max(np.abs((a - b + 180) % 360 - 180).max() for a, b in pairs)
        return (rows, columns) if offset < TOLERANCE else None

    def has_block(self, other: "Grid") -> bool:
        """Whether maps reach the other grid by cropping alone, without regridding."""
        return self.find_block(other) is not None

    # Files.

    @property
    @abstractmethod
    def dims(self) -> tuple[str, str]:
        """The names of rows and columns in a file."""

    @property
    def map_attributes(self) -> dict[str, str]:
        """What ties a variable in a file to the `coordinates`."""
        return {}

    @abstractmethod
    def coordinates(self) -> dict[str, Coordinate]:
        """The CF coordinates that place maps in a file, by name."""

    @abstractmethod
    def to_json(self) -> dict[str, Any]:
        """The form that a model stores, and `climate_vit.grid.grid_from_json` reads."""

    @classmethod
    @abstractmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        """The inverse of `to_json`."""

    @property
    def identity(self) -> tuple[Any, ...]:
        """Plain values that differ between any two grids, for the keys of caches."""
        return tuple(self.to_json().values())

    @abstractmethod
    def __str__(self) -> str:
        """The shape and extent, for messages."""


class RegionSums:
    """Weighted sums of maps over regions. `totals` is the sum of each region's weights."""

    def __init__(self, weights: np.ndarray) -> None:
        self._weights = weights  # (cell, region)
        self.totals: np.ndarray = weights.sum(0)

    def __call__(self, values: np.ndarray) -> np.ndarray:
        """(..., cell) to (..., region)."""
        return np.asarray(values @ self._weights)
