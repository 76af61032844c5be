"""The areas that the cells of two grids share, which are the weights of conservative regridding."""

import math
from collections.abc import Iterator

import numpy as np
from scipy import sparse

from climate_vit.grid.axis import cell_edges
from climate_vit.grid.base import Grid
from climate_vit.grid.latlon import LatLonGrid
from climate_vit.grid.plane import PlaneGrid

# A smaller share is left by rounded coordinates, and would spread missing values by a cell.
SLIVER = 1e-5
_STRAIGHT_DEGREES = 1.0  # the longest piece of a cell's side that is taken for straight
_AT_ONCE = 2**18  # pairs of cells


def shared_areas(source: Grid, target: Grid) -> sparse.csr_array:
    """(target cell, source cell): the area in common, in a unit that may differ by target cell."""
    if isinstance(source, PlaneGrid):
        return _on_plane(target, source)
    if isinstance(target, PlaneGrid):
        return _on_plane(source, target).T.tocsr()
    assert isinstance(source, LatLonGrid)
    assert isinstance(target, LatLonGrid)
    return sparse.csr_array(sparse.kron(*_along_axes(source, target), format="csr"))


def _along_axes(source: LatLonGrid, target: LatLonGrid) -> list[sparse.csr_array]:
    """The (target, source) shares of rows, and those of columns."""
    # Area is uniform in the sine of latitude, which is exact for Gaussian rows and at the poles.
    down = overlap_lengths(*(np.sin(np.deg2rad(grid.latitude_edges)) for grid in (source, target)))
    edges = cell_edges(source.longitude), cell_edges(target.longitude)
    across = np.sum([overlap_lengths(edges[0] + turn, edges[1]) for turn in (-360, 0, 360)], axis=0)
    shares = (part / part.sum(1, keepdims=True).clip(1e-300) for part in (down, across))
    return [sparse.csr_array(part * (part > SLIVER)) for part in shares]


def overlap_lengths(source_edges: np.ndarray, target_edges: np.ndarray) -> np.ndarray:
    """(target, source): the length that the intervals between ascending edges have in common."""
    return np.diff(source_edges.clip(target_edges[:-1, None], target_edges[1:, None]))


def _on_plane(grid: Grid, plane: PlaneGrid) -> sparse.csr_array:
    """(cell of `grid`, cell of `plane`): the area in common.

    In the plane's fractional indexes its own cells are unit squares, and the other's are polygons.
    There neither a pole nor the date line is special.
    """
    nothing = np.zeros(0, np.int32)
    pairs = [(np.zeros(0), nothing, nothing)]
    for cells, rows, columns in _polygons(grid, plane):
        polygon, row, column = _squares_under(rows, columns, plane.shape)
        areas = _in_unit_square(rows[:, polygon] - row, columns[:, polygon] - column)
        kept = areas > SLIVER * np.bincount(polygon, areas)[polygon].clip(max=1)
        polygon, row, column = polygon[kept], row[kept], column[kept]
        square = (row * plane.shape[1] + column).astype(np.int32)
        pairs.append((areas[kept] * plane.areas[row, column], cells[polygon], square))
    areas, *indexes = map(np.concatenate, zip(*pairs, strict=True))
    return sparse.csr_array((areas, tuple(indexes)), shape=(grid.size, plane.size))


def _polygons(grid: Grid, plane: PlaneGrid) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Batches of the cells near the plane, with their outlines as (point, cell) rows and columns.

    These count from the plane's corner, so that its first cell lies between 0 and 1.
    """
    middle_rows, middle_columns = (each.ravel() for each in plane.indexes(*grid.places))
    near = (middle_rows > -1) & (middle_rows < plane.shape[0])
    near &= (middle_columns > -1) & (middle_columns < plane.shape[1])
    pieces = max(math.ceil(grid.spacing / _STRAIGHT_DEGREES), 1)
    up, right = _outline(pieces)
    squares = (1.5 * grid.spacing / plane.spacing + 2) ** 2  # under one polygon, roughly
    batches = math.ceil(near.sum() * squares * pieces / _AT_ONCE)
    for cells in np.array_split(np.flatnonzero(near).astype(np.int32), max(batches, 1)):
        row, column = np.divmod(cells, grid.shape[1])
        rows, columns = plane.indexes(*grid.places_at(row + up, column + right))
        whole = _is_centred(rows, middle_rows[cells]) & _is_centred(columns, middle_columns[cells])
        yield cells[whole], rows[:, whole] + 0.5, columns[:, whole] + 0.5


def _is_centred(outline: np.ndarray, middle: np.ndarray) -> np.ndarray:
    """A cell on the seam of a plane that circles the globe is not: it stretches right across."""
    first, last = outline.min(0), outline.max(0)
    return np.asarray(np.abs((first + last) / 2 - middle) < 1 + (last - first) / 4)


def _outline(pieces: int) -> tuple[np.ndarray, np.ndarray]:
    """(point, 1) rows and columns round a cell, from its centre, with `pieces` to each side."""
    along, half = np.arange(pieces) / pieces - 0.5, np.full(pieces, 0.5)
    up = np.concatenate([-half, along, half, -along])[:, None]
    return up, np.roll(up, -pieces)


def _squares_under(
    rows: np.ndarray, columns: np.ndarray, shape: tuple[int, int]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The polygon, row and column of every square in each polygon's bounding box."""
    (bottom, top), (left, right) = (
        np.clip([np.floor(each.min(0)), np.ceil(each.max(0))], 0, size).astype(int)
        for each, size in zip((rows, columns), shape, strict=True)
    )
    counts = (top - bottom) * (right - left)
    polygon = np.repeat(np.arange(len(counts)), counts)
    in_box = np.arange(len(polygon)) - (counts.cumsum() - counts)[polygon]
    row, column = np.divmod(in_box, (right - left)[polygon])
    return polygon, bottom[polygon] + row, left[polygon] + column


def _in_unit_square(y: np.ndarray, x: np.ndarray) -> np.ndarray:
    """The area of each (point, polygon) within the unit square, by Green's theorem.

    It is the integral of y dx round the polygon, with x and y each held between 0 and 1.
    """
    area = np.zeros(y.shape[1])
    for y0, x0, y1, x1 in zip(y, x, np.roll(y, -1, 0), np.roll(x, -1, 0), strict=True):
        begin, end = x0.clip(0, 1), x1.clip(0, 1)
        slope = (y1 - y0) / np.where(begin == end, np.inf, x1 - x0)
        area += (end - begin) * _mean_height(y0 + slope * (begin - x0), y0 + slope * (end - x0))
    return np.abs(area)


def _mean_height(first: np.ndarray, last: np.ndarray) -> np.ndarray:
    """The mean of a straight line between two heights, where it is held between 0 and 1."""
    low, high = np.minimum(first, last), np.maximum(first, last)
    held_low, held_high = low.clip(0, 1), high.clip(0, 1)
    integral = (held_high - held_low) * (held_high + held_low) / 2 + high.clip(1) - low.clip(1)
    return np.asarray(np.divide(integral, high - low, out=held_low, where=high - low > 1e-6))
