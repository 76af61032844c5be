"""From a file's grid to the wanted one: reordering, cropping and regridding."""

from functools import lru_cache

import numpy as np

from climate_vit.data.conventions.axes import Layout
from climate_vit.grid import Grid, parse_region
from climate_vit.grid.regridding import Regridder, at_resolution, cropped
from climate_vit.read_options import ReadOptions


def wanted_grid(grid: Grid, read_options: ReadOptions, label: str) -> Grid:
    """What `data.resolution` and `data.region` make of a file's grid."""
    if read_options.resolution:
        grid = at_resolution(grid, read_options.resolution, label)
    if read_options.region:
        grid = cropped(grid, parse_region(read_options.region, "data.region"), label)
    return grid


class Mapping:
    """Takes maps from a file's layout to a target grid.

    `rows` and `columns` are the slices of the file that must be read. Where the target's points
    are a block of the file's, values are copied; otherwise they are regridded with `weights`.
    """

    def __init__(self, layout: Layout, target: Grid) -> None:
        self.weights: Regridder | None = None
        if block := layout.grid.find_block(target):
            rows, columns = block
        else:
            self.weights = Regridder(layout.grid, target)
            rows, columns = self.weights.rows, self.weights.columns
        self.rows, self._row_order = _bounded(layout.rows[rows])
        self.columns, self._column_order = _bounded(layout.columns[columns])

    @property
    def cells(self) -> int:
        """How many cells are read for each map."""
        return int((self.rows.stop - self.rows.start) * (self.columns.stop - self.columns.start))

    def __call__(self, values: np.ndarray) -> np.ndarray:
        """`values` is (..., row, column), as read with `rows` and `columns`."""
        values = values[..., self._row_order, :][..., self._column_order]
        return self.weights(values) if self.weights else values


@lru_cache(maxsize=64)
def mapping(layout: Layout, target: Grid) -> Mapping:
    return Mapping(layout, target)


def regridded(maps: np.ndarray, source: Grid, target: Grid) -> np.ndarray:
    """(..., row, column) from one canonical grid to another."""
    onto = mapping(_plain_layout(source), target)
    return onto(maps[..., onto.rows, onto.columns]).astype(np.float32, copy=False)


@lru_cache(maxsize=64)
def _plain_layout(grid: Grid) -> Layout:
    return Layout(grid, np.arange(grid.shape[0]), np.arange(grid.shape[1]))


def _bounded(indexes: np.ndarray) -> tuple[slice, slice | np.ndarray]:
    """The slice that holds these indexes, and their order within it, as a view where possible."""
    low, steps = int(indexes.min()), np.diff(indexes)
    order: slice | np.ndarray = indexes - low
    if np.all(steps == 1) or np.all(steps == -1):
        order = slice(None, None, int(steps[0]) if steps.size else 1)
    return slice(low, int(indexes.max()) + 1), order
