"""A grid on the plane of a map projection, or about a rotated pole."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from climate_vit.grid.axis import axis_at, block_centres, cell_edges, clean
from climate_vit.grid.base import Coordinate, Index
from climate_vit.grid.plane import PlaneGrid, unit_vectors, without_jump
from climate_vit.grid.projection import GRID_MAPPING, MapProjection


@dataclass(frozen=True, eq=False)
class ProjectedGrid(PlaneGrid):
    """Rows of equal `y` and columns of equal `x`. Both ascend, in metres or in rotated degrees."""

    projection: MapProjection
    y: np.ndarray
    x: np.ndarray

    @classmethod
    def ordered(
        cls, projection: MapProjection, y: np.ndarray, x: np.ndarray
    ) -> tuple[Self, np.ndarray, np.ndarray]:
        """The canonical grid of these coordinates, and the rows and columns that give it."""
        y, x = clean(y), clean(x)
        if projection.period:
            x = clean(np.unwrap(x, period=projection.period))
        rows, columns = np.argsort(y), np.argsort(x)
        return cls(projection, y[rows], x[columns]), rows, columns

    @property
    def dims(self) -> tuple[str, str]:
        return self.projection.dims

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.y), len(self.x)

    @cached_property
    def places(self) -> tuple[np.ndarray, np.ndarray]:
        latitude, longitude = self.projection.to_globe(self.y[:, None], self.x)
        return latitude, without_jump(longitude)

    @cached_property
    def corners(self) -> np.ndarray:
        y, x = self._edges()
        if self.projection.is_rotated:
            y = y.clip(-90, 90)
        return unit_vectors(*self.projection.to_globe(y[:, None], x))

    def _edges(self) -> tuple[np.ndarray, np.ndarray]:
        """The cells' edges along y and x. Those of a single row or column make square cells."""
        half = np.diff(cell_edges(max(self.y, self.x, key=len)))[0] / 2
        y, x = (
            cell_edges(axis) if len(axis) > 1 else axis + np.array([-half, half])
            for axis in (self.y, self.x)
        )
        return y, x

    def places_at(self, rows: np.ndarray, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self.projection.to_globe(axis_at(self.y, rows), axis_at(self.x, columns))

    def indexes(self, latitude: np.ndarray, longitude: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        y, x = self.projection.to_plane(latitude, longitude)
        if period := self.projection.period:
            x = np.nan_to_num(x, posinf=0.0)
            x = x - period * np.round((x - self.x.mean()) / period)
        y_edges, x_edges = self._edges()
        return _index_along(y, self.y, y_edges), _index_along(x, self.x, x_edges)

    def part(self, rows: Index, columns: Index) -> Self:
        return type(self)(self.projection, self.y[rows], self.x[columns])

    def coarsened(self, side: int) -> Self:
        y, x = block_centres(self.y, side), block_centres(self.x, side)
        return type(self)(self.projection, y, x)

    def coordinates(self) -> dict[str, Coordinate]:
        return self.projection.coordinates(self.y, self.x) | super().coordinates()

    @property
    def map_attributes(self) -> dict[str, str]:
        return {"grid_mapping": GRID_MAPPING}

    def to_json(self) -> dict[str, Any]:
        axes = {"y": self.y.tolist(), "x": self.x.tolist()}
        return {"kind": "projected", "projection": self.projection.attributes, **axes}

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        return cls(
            MapProjection(stored["projection"]), np.array(stored["y"]), np.array(stored["x"])
        )

    def __str__(self) -> str:
        step = np.diff(self._edges()[1]).mean()
        spacing = f"{step:.4g}°" if self.projection.is_rotated else f"{step / 1000:.4g} km"
        return self._described(str(self.projection), spacing)


def _index_along(values: np.ndarray, centres: np.ndarray, edges: np.ndarray) -> np.ndarray:
    before, after = 2 * edges[[0, -1]] - centres[[0, -1]]
    return np.asarray(np.interp(values, [before, *centres, after], np.arange(-1, len(centres) + 1)))
