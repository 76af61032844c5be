"""The latitude-longitude grid, in its one canonical order."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from climate_vit.errors import InputError
from climate_vit.grid.axis import axis_at, block_centres, cell_edges, clean
from climate_vit.grid.base import Coordinate, Grid, Index, RegionSums
from climate_vit.grid.regions import TOLERANCE, Region


@dataclass(frozen=True, eq=False)
class LatLonGrid(Grid):
    """A grid whose rows are parallels, from south to north, and whose columns are meridians.

    Longitudes ascend without a jump. Those that circle the globe begin at or just east of 0. Any
    others begin in [-180, 180) and may run past 180.
    """

    latitude: np.ndarray
    longitude: np.ndarray

    dims = ("latitude", "longitude")

    @classmethod
    def ordered(
        cls, latitude: np.ndarray, longitude: np.ndarray
    ) -> tuple[Self, np.ndarray, np.ndarray]:
        """The canonical grid of these coordinates, and the rows and columns that give it."""
        latitude, longitude = clean(latitude), clean(longitude)
        rows = np.argsort(latitude)
        # A meridian that comes twice, as 0 and 360, is kept once.
        east, columns = np.unique(clean(clean(longitude % 360) % 360), return_index=True)
        if not _is_ring(east):
            gaps = np.diff(east, append=east[0] + 360)
            # A spacing that does not divide the globe leaves one short gap, between the ends.
            overruns = len(east) > 2 and gaps.max() < 1.1 * np.sort(gaps)[1]
            western = (int(gaps.argmin() if overruns else gaps.argmax()) + 1) % len(east)
            east, columns = np.roll(east, -western), np.roll(columns, -western)
            east = (east[0] + 180) % 360 - 180 + (east - east[0]) % 360
        return cls(latitude[rows], clean(east)), rows, columns

    @property
    def places(self) -> tuple[np.ndarray, np.ndarray]:
        return self.latitude[:, None], self.longitude[None, :]

    @property
    def areas(self) -> np.ndarray:
        """(row, 1). Rows at a pole get their half cell, not zero."""
        edges = cell_edges(self.latitude).clip(-90, 90)
        areas = np.abs(np.diff(np.sin(np.deg2rad(edges))))
        return np.asarray(areas / areas.mean())[:, None]

    @property
    def spacing(self) -> float:
        return float(np.median(np.diff(self.longitude))) if len(self.longitude) > 1 else 0.0

    @property
    def row_spacing(self) -> float:
        return float(np.diff(self.latitude).max(initial=0))

    @property
    def periodic(self) -> bool:
        return _is_ring(self.longitude)

    @property
    def poles(self) -> tuple[bool, bool]:
        if not self.periodic or len(self.latitude) < 2:
            return False, False
        reach = self.row_spacing + TOLERANCE
        return bool(self.latitude[0] <= reach - 90), bool(self.latitude[-1] >= 90 - reach)

    @property
    def open_rows(self) -> tuple[bool, bool]:
        south, north = np.abs(cell_edges(self.latitude)[[0, -1]]) < 90 - TOLERANCE
        return bool(south), bool(north)

    @property
    def latitude_range(self) -> tuple[float, float]:
        """The latitudes of the outer rows, or of a pole that lies less than a row beyond them."""
        beyond = _one_beyond(self.latitude)
        at_pole = self.periodic & (np.abs(beyond) > 90 + TOLERANCE)
        south, north = np.where(at_pole, np.sign(beyond) * 90, self.latitude[[0, -1]])
        return float(south), float(north)

    @property
    def latitude_edges(self) -> np.ndarray:
        """The parallels between rows. The outer two take in the whole `latitude_range`."""
        edges, (south, north) = cell_edges(self.latitude), self.latitude_range
        edges[0], edges[-1] = min(edges[0], south), max(edges[-1], north)
        return edges.clip(-90, 90)

    def places_at(self, rows: np.ndarray, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        rows, columns = np.broadcast_arrays(rows, columns)
        return axis_at(self.latitude, rows).clip(-90, 90), axis_at(self.longitude, columns)

    def locate(
        self, latitude: np.ndarray, longitude: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        west = self.longitude[0]
        meridians = np.append(self.longitude, west + 360) if self.periodic else self.longitude
        middle = (west + meridians[-1]) / 2
        longitude = (longitude - middle + 180) % 360 - 180 + middle
        rows = np.interp(latitude, self.latitude, np.arange(len(self.latitude)))
        columns = np.interp(longitude, meridians, np.arange(len(meridians)))
        return rows, columns, _within(latitude, self.latitude) & _within(longitude, meridians)

    def contains(self, latitude: np.ndarray, longitude: np.ndarray) -> np.ndarray:
        west, east = cell_edges(self.longitude)[[0, -1]]
        across = (longitude - west + TOLERANCE) % 360 <= east - west + 2 * TOLERANCE
        return np.asarray(_within(latitude, self.latitude_edges) & (across | self.periodic))

    def covers_region(self, region: Region) -> bool:
        south, north = _one_beyond(self.latitude)
        west, east = _one_beyond(self.longitude)
        inset = (region.west - west) % 360
        across = self.periodic or (inset > 0 and inset + region.width < east - west)
        along = all(south < band[0] and band[1] < north for band in region.bands)
        return bool(across and along and self.in_region(region).any())

    def region_sums(self, regions: Sequence[Region], weighted: bool = True) -> RegionSums:
        rows = np.stack([region.has_latitude(self.latitude) for region in regions], 1)
        columns = np.stack([region.has_longitude(self.longitude) for region in regions], 1)
        return _SumsByRow(rows * (self.areas if weighted else 1.0), columns.astype(float))

    def part(self, rows: Index, columns: Index) -> Self:
        return type(self)(self.latitude[rows], self.longitude[columns])

    def coarsened(self, side: int) -> Self:
        return type(self)(block_centres(self.latitude, side), block_centres(self.longitude, side))

    def around(self, cells: np.ndarray) -> Self:
        # Cells on both sides of the seam become neighbours.
        return self.ordered(self.latitude[cells.any(1)], self.longitude[cells.any(0)])[0]

    def coordinates(self) -> dict[str, Coordinate]:
        return {
            name: ((name,), values, {"standard_name": name, "units": units, "axis": axis})
            for name, values, units, axis in (
                ("latitude", self.latitude, "degrees_north", "Y"),
                ("longitude", self.longitude, "degrees_east", "X"),
            )
        }

    def to_json(self) -> dict[str, Any]:
        return {"latitude": self.latitude.tolist(), "longitude": self.longitude.tolist()}

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        return cls(np.array(stored["latitude"]), np.array(stored["longitude"]))

    def __str__(self) -> str:
        south, north = self.latitude[[0, -1]]
        west, east = self.longitude[[0, -1]]
        rows, columns = self.shape
        spacing = f"{(east - west) / (columns - 1):.4g}° apart, " if columns > 1 else ""
        return (
            f"{rows}x{columns} ({spacing}latitude {south:g} to {north:g}, "
            f"longitude {west:g} to {east:g})"
        )


class _SumsByRow(RegionSums):
    """Region sums whose weights are a product of (row, region) and (column, region) weights."""

    def __init__(self, rows: np.ndarray, columns: np.ndarray) -> None:
        self._rows, self._columns = rows, columns
        self.totals = rows.sum(0) * columns.sum(0)

    def __call__(self, values: np.ndarray) -> np.ndarray:
        by_row = values.reshape(-1, len(self._columns)) @ self._columns
        by_row = by_row.reshape(*values.shape[:-1], *self._rows.shape)
        return np.asarray((by_row * self._rows).sum(-2))


def as_lat_lon(grid: Grid, purpose: str) -> LatLonGrid:
    """The grid itself, for a `purpose` that only a latitude-longitude grid can serve."""
    if not isinstance(grid, LatLonGrid):
        raise InputError(f"{purpose} needs a latitude-longitude grid, but the grid is {grid}.")
    return grid


def _one_beyond(centres: np.ndarray) -> np.ndarray:
    """Where one more centre would lie, before the first and after the last."""
    return np.asarray(2 * cell_edges(centres)[[0, -1]] - centres[[0, -1]])


def _within(values: np.ndarray, axis: np.ndarray) -> np.ndarray:
    return np.asarray((values >= axis[0] - TOLERANCE) & (values <= axis[-1] + TOLERANCE))


def _is_ring(longitude: np.ndarray) -> bool:
    gaps = np.diff(longitude, append=longitude[0] + 360)
    return len(longitude) > 2 and bool(gaps.max() < 1.1 * gaps.min())
