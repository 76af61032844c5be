"""Bilinear interpolation from a grid to stations."""

import numpy as np

from climate_vit.grid import TOLERANCE, Grid

# A station this near a row or column, as a share of the spacing, takes nothing from the next.
_ON_THE_LINE = 1e-9


class Bilinear:
    """`inside` says which stations lie within the outermost cell centres."""

    def __init__(self, grid: Grid, latitude: np.ndarray, longitude: np.ndarray) -> None:
        columns = grid.longitude
        if grid.periodic:
            columns = np.append(columns, columns[0] + 360)
        east = (longitude - columns[0] + TOLERANCE) % 360 - TOLERANCE + columns[0]
        row, north_share, between_rows = _bracket(grid.latitude, latitude)
        column, east_share, between_columns = _bracket(columns, east)
        self.inside = between_rows & between_columns
        cells, weights = [], []
        for rows, row_weights in ((row, 1 - north_share), (row + (north_share > 0), north_share)):
            for each, share in ((column, 1 - east_share), (column + (east_share > 0), east_share)):
                cells.append(rows * grid.shape[1] + each % grid.shape[1])
                weights.append(row_weights * share)
        self._cells, self._weights = np.stack(cells), np.stack(weights)

    def __call__(self, cells: np.ndarray) -> np.ndarray:
        """(..., cell) to (..., station) in float64; NaN beside a missing cell."""
        return np.asarray((cells[..., self._cells] * self._weights).sum(-2))


def _bracket(axis: np.ndarray, at: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The point at or before each, its share of the way to the next, and whether it is within."""
    place = np.interp(at, axis, np.arange(len(axis)))
    before = np.floor(place + _ON_THE_LINE).astype(int)
    share = np.where(place - before < _ON_THE_LINE, 0, place - before)
    return before, share, (at >= axis[0] - TOLERANCE) & (at <= axis[-1] + TOLERANCE)
