"""The rows and columns in an anemoi data set's list of cells, found from their places."""

import math
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from climate_vit.data.conventions.grid_mappings import projections_of
from climate_vit.data.readers.lazy_variables import as_maps
from climate_vit.data.readers.reduced_grids import reduced_gaussian
from climate_vit.errors import InputError
from climate_vit.grid import TOLERANCE, LatLonGrid
from climate_vit.grid.plane import unit_vectors
from climate_vit.grid.projection import GRID_MAPPING

_ABSENT = -1
_LEAST_SHARE = 0.05  # of the rows and columns that a masked data set spans


class _Arrangement(NamedTuple):
    """The (row, column) number of each cell in the list, and the coordinates of those maps."""

    cells: np.ndarray
    dims: tuple[str, str]
    coordinates: dict[str, Any]


def arranged(
    latitude: np.ndarray, longitude: np.ndarray, attrs: Mapping[str, Any], dim: str, label: str
) -> Callable[[xr.Dataset], xr.Dataset]:
    """What puts a dataset of the cells along `dim` on its grid. Cells that it lacks are missing."""
    if found := _on_parallels_and_meridians(latitude, longitude):
        return partial(_rearranged, found, dim)
    if reduced_gaussian(latitude, longitude):  # regridded later, as one from any other file is
        places = {"latitude": (dim, latitude), "longitude": (dim, longitude)}
        return lambda dataset: dataset.assign_coords(places)
    projection = attrs.get("proj_string")
    found = _in_whole_rows(latitude, longitude, attrs.get("field_shape"))
    if not found and projection:
        found = _on_the_plane(latitude, longitude, projection)
    if not found:
        raise InputError(
            f"{label}: its {len(latitude):,} cells form no single grid of rows and columns, and no "
            "reduced Gaussian one. If it is a cutout that nests one grid in another, or a part of "
            "a projected grid, give one of the data sets that it was made from."
        )
    if projection:
        found.coordinates[GRID_MAPPING] = (), 0, {"proj4": projection}
    return partial(_rearranged, found, dim)


def _rearranged(arrangement: _Arrangement, dim: str, dataset: xr.Dataset) -> xr.Dataset:
    cells, absent = arrangement.cells, arrangement.cells == _ABSENT

    def to_maps(points: np.ndarray) -> np.ndarray:
        maps = points.take(cells, 1)
        maps[:, absent] = np.nan
        return maps

    sizes = dict(zip(arrangement.dims, cells.shape, strict=True))
    maps = {name: as_maps(each.variable, dim, sizes, to_maps) for name, each in dataset.items()}
    return dataset.assign(maps).assign_coords(arrangement.coordinates)


def _on_parallels_and_meridians(latitude: np.ndarray, longitude: np.ndarray) -> _Arrangement | None:
    (parallels, rows), (meridians, columns) = (
        _axis(each, TOLERANCE) for each in (latitude, longitude)
    )
    if (cells := _numbered(rows, columns)) is None:
        return None
    ordered = LatLonGrid.ordered(parallels, meridians)[0].places
    if any(
        len(gaps := np.diff(each.ravel())) and np.ptp(gaps) > gaps.min() / 10 for each in ordered
    ):
        return None
    coordinates = {"latitude": parallels, "longitude": meridians}
    return _Arrangement(cells, ("latitude", "longitude"), coordinates)


def _in_whole_rows(latitude: np.ndarray, longitude: np.ndarray, shape: Any) -> _Arrangement | None:
    """Rows end where the list jumps. A data set that was cut out may state its parent's shape."""
    count = len(latitude)
    steps = np.linalg.norm(np.diff(unit_vectors(latitude, longitude), axis=0), axis=-1)
    starts = np.flatnonzero(steps > 1.9 * np.median(steps)) + 1
    if (
        len(starts)
        and not count % starts[0]
        and np.array_equal(starts, range(0, count, starts[0])[1:])
    ):
        shape = count // starts[0], starts[0]
    elif not (shape and len(shape) == 2 and math.prod(shape) == count):
        return None
    return _with_places(np.arange(count).reshape(shape), latitude, longitude)


def _on_the_plane(latitude: np.ndarray, longitude: np.ndarray, text: str) -> _Arrangement | None:
    """For a part of a projected grid whose rows differ in length."""
    try:
        (projection,) = projections_of({"proj4": text}, 1.0)
    except ValueError:  # the text is of no projection, or of one that cannot be used
        return None
    y, x = projection.to_plane(latitude, longitude)
    step = np.median(np.hypot(np.diff(y), np.diff(x)))
    (y, rows), (x, columns) = _axis(y, step / 10), _axis(x, step / 10)
    if (cells := _numbered(rows, columns)) is None:
        return None
    return _with_places(cells, *projection.to_globe(y[:, None], x))


def _with_places(cells: np.ndarray, latitude: np.ndarray, longitude: np.ndarray) -> _Arrangement:
    dims, places = ("y", "x"), {"latitude": latitude, "longitude": longitude}
    coordinates = {name: (dims, each.reshape(cells.shape)) for name, each in places.items()}
    return _Arrangement(cells, dims, coordinates)


def _axis(values: np.ndarray, tolerance: float) -> tuple[np.ndarray, np.ndarray]:
    """The ascending values that differ by more than the tolerance, and which of them each is."""
    distinct = np.unique(values)
    axis = distinct[np.diff(distinct, prepend=-np.inf) > tolerance]
    return axis, np.searchsorted(axis, values, "right") - 1


def _numbered(rows: np.ndarray, columns: np.ndarray) -> np.ndarray | None:
    """(row, column): the number of the cell there; None if the cells are no grid's."""
    shape = int(rows.max()) + 1, int(columns.max()) + 1
    if len(rows) < _LEAST_SHARE * math.prod(shape):
        return None
    cells = np.full(shape, _ABSENT)
    cells[rows, columns] = np.arange(len(rows))
    return cells if np.count_nonzero(cells != _ABSENT) == len(rows) else None
