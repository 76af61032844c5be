"""A grid that is known only by the latitude and longitude of each cell."""

import base64
import hashlib
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from climate_vit.grid.axis import block_centres
from climate_vit.grid.base import Index
from climate_vit.grid.plane import KM_PER_DEGREE, PlaneGrid, places_of, unit_vectors, without_jump

_MICRO = 1e6  # places are kept in whole microdegrees, a tenth of a metre
_NEWTON_STEPS = 4
_EDGE_POINTS = 64


@dataclass(frozen=True, eq=False)
class CurvilinearGrid(PlaneGrid):
    """Cells at (row, column) latitudes and longitudes, between which places are bilinear."""

    latitude: np.ndarray
    longitude: np.ndarray

    dims = ("y", "x")

    @classmethod
    def ordered(
        cls, latitude: np.ndarray, longitude: np.ndarray
    ) -> tuple[Self, np.ndarray, np.ndarray]:
        """The canonical grid of these places, and the rows and columns that give it.

        A mirrored grid has its columns reversed if they run westwards, and otherwise its rows.
        """
        rows, columns = map(np.arange, latitude.shape)
        row, column = (len(rows) - 1) // 2, (len(columns) - 1) // 2
        middle = np.s_[row : row + 2, column : column + 2]
        (here, right), (above, _) = unit_vectors(latitude[middle], longitude[middle])
        if here @ np.cross(right, above) < 0:
            runs_west = np.cross(here, right)[2] < 0
            rows, columns = (rows, columns[::-1]) if runs_west else (rows[::-1], columns)
        cells = np.ix_(rows, columns)
        return cls._rounded(latitude[cells], longitude[cells]), rows, columns

    @classmethod
    def _rounded(cls, latitude: np.ndarray, longitude: np.ndarray) -> Self:
        places = latitude.astype(np.float64), without_jump(longitude.astype(np.float64))
        return cls(*(np.rint(degrees * _MICRO) / _MICRO for degrees in places))

    @property
    def places(self) -> tuple[np.ndarray, np.ndarray]:
        return self.latitude, self.longitude

    @cached_property
    def _padded(self) -> np.ndarray:
        """The centres as vectors, continued by one cell on every side."""
        padded = _continued(_continued(unit_vectors(*self.places)).swapaxes(0, 1)).swapaxes(0, 1)
        return _normalised(padded)

    @property
    def folded(self) -> np.ndarray:
        """Which squares between four centres are turned over, or have no area."""
        centres = self._padded[1:-1, 1:-1]
        here, right, above = centres[:-1, :-1], centres[:-1, 1:], centres[1:, :-1]
        return np.asarray(np.vecdot(here, np.cross(right - here, above - here)) <= 0)

    @cached_property
    def corners(self) -> np.ndarray:
        pairs = self._padded[:-1] + self._padded[1:]
        return _normalised(pairs[:, :-1] + pairs[:, 1:])

    def places_at(self, rows: np.ndarray, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return places_of(self._surface(np.asarray(rows), np.asarray(columns))[0])

    def indexes(self, latitude: np.ndarray, longitude: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        vectors = unit_vectors(latitude, longitude)
        points = vectors.reshape(-1, 3)
        rows, columns, near = self._nearest(points)
        rows[near], columns[near] = self._refined(points[near], rows[near], columns[near])
        return rows.reshape(vectors.shape[:-1]), columns.reshape(vectors.shape[:-1])

    @cached_property
    def _trees(self) -> tuple[Any, Any, np.ndarray]:
        """Search trees of the centres and of the padding, and the padding's (cell, 2) indexes."""
        from scipy.spatial import KDTree

        is_padding = np.pad(np.zeros(self.shape, bool), 1, constant_values=True)
        centres = KDTree(self._padded[~is_padding], balanced_tree=False)
        # Seen from afar, all points of a line are nearly as near, which makes a long search.
        some = np.argwhere(is_padding)[:: max(is_padding.sum() // _EDGE_POINTS, 1)]
        return centres, KDTree(self._padded[*some.T]), some - 1

    def _nearest(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each point's nearest cell, and whether it is near. A far one gets a cell of padding."""
        centres, padding, padding_indexes = self._trees
        diagonals = np.linalg.norm(self.corners[1:, 1:] - self.corners[:-1, :-1], axis=-1)
        distance, cell = centres.query(points, distance_upper_bound=2 * diagonals.max())
        near = np.isfinite(distance)
        indexes = np.stack(np.divmod(cell, self.shape[1]), 1).astype(float)
        indexes[~near] = padding_indexes[padding.query(points[~near])[1]]
        return indexes[:, 0], indexes[:, 1], near

    def _refined(
        self, points: np.ndarray, rows: np.ndarray, columns: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Newton's method for the indexes at which the bilinear surface lies under each point."""
        for _ in range(_NEWTON_STEPS):
            here, up, right = self._surface(rows, columns)
            area = np.vecdot(points, np.cross(up, right))
            area[area == 0] = np.inf  # cells that coincide give no direction
            rows = rows - np.vecdot(points, np.cross(here, right)) / area
            columns = columns - np.vecdot(points, np.cross(up, here)) / area
            rows, columns = rows.clip(-1, self.shape[0]), columns.clip(-1, self.shape[1])
        return rows, columns

    def _surface(
        self, rows: np.ndarray, columns: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The vectors at fractional indexes, and their changes by row and by column."""
        row = np.floor(rows).astype(int).clip(-1, self.shape[0] - 1)
        column = np.floor(columns).astype(int).clip(-1, self.shape[1] - 1)
        high, wide = (rows - row)[..., None], (columns - column)[..., None]
        first = self._padded[row + 1, column + 1]
        up = self._padded[row + 2, column + 1] - first
        right = self._padded[row + 1, column + 2] - first
        twist = self._padded[row + 2, column + 2] - first - up - right
        here = first + high * up + wide * (right + high * twist)
        return here, up + wide * twist, right + high * twist

    def part(self, rows: Index, columns: Index) -> Self:
        return self._rounded(self.latitude[rows][:, columns], self.longitude[rows][:, columns])

    def coarsened(self, side: int) -> Self:
        rows, columns = (block_centres(np.arange(size), side) for size in self.shape)
        return self._rounded(*self.places_at(rows[:, None], columns))

    def to_json(self) -> dict[str, Any]:
        # A million places would take 20 MB and several seconds as decimals.
        packed = np.rint(np.stack([self.latitude, self.longitude]) * _MICRO).astype("<i4")
        text = base64.b64encode(packed.tobytes()).decode()
        return {"kind": "curvilinear", "shape": list(self.shape), "microdegrees": text}

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        packed = np.frombuffer(base64.b64decode(stored["microdegrees"]), "<i4")
        return cls(*packed.reshape(2, *stored["shape"]) / _MICRO)

    @cached_property
    def identity(self) -> tuple[Any, ...]:
        return self.shape, hashlib.sha256(np.stack(self.places).tobytes()).hexdigest()

    def __str__(self) -> str:
        return self._described("curvilinear", f"about {KM_PER_DEGREE * self.spacing:.3g} km")


def _continued(values: np.ndarray) -> np.ndarray:
    """One more entry at each end of the first axis, on the parabola through the outer three."""
    weights = {1: [1], 2: [2, -1]}.get(len(values), [3, -3, 1])
    before, after = (np.tensordot(weights, end[:3], 1)[None] for end in (values, values[::-1]))
    return np.concatenate([before, values, after])


def _normalised(vectors: np.ndarray) -> np.ndarray:
    return np.asarray(vectors / np.linalg.norm(vectors, axis=-1, keepdims=True))
