"""The boundary zone of a regional model, where boundary conditions are prescribed."""

import numpy as np
import scipy.sparse

from climate_vit.errors import InputError
from climate_vit.grid import Grid
from climate_vit.grid.interpolation import Interpolator
from climate_vit.options import FLAG


class BoundaryZone:
    """The outermost `width` cells. A pole is no edge, nor is the seam of a periodic grid."""

    def __init__(self, grid: Grid, width: int) -> None:
        south, north = grid.open_rows
        if grid.periodic and not (south or north):
            raise InputError(f"{FLAG.boundary} is for a regional model, and this one is global.")
        side = 0 if grid.periodic else width
        rows, columns = grid.shape
        if width < 1 or rows <= width * (south + north) or columns <= 2 * side:
            raise InputError(
                f"{FLAG.rim} is {width}. It must be 1 or more, and leave an interior on {grid}."
            )
        self.grid, self.mask = grid, np.ones(grid.shape, dtype=bool)
        self._interior = slice(width * south, rows - width * north), slice(side, columns - side)
        self.mask[self._interior] = False
        self.cells = np.flatnonzero(self.mask)
        down, across = _chain(rows, False), _chain(columns, grid.periodic)
        laplacian = scipy.sparse.kronsum(across, down, "csr")
        self._pull = -laplacian[np.flatnonzero(~self.mask)][:, self.cells]
        # The interior is a rectangle, so its Laplacian's modes are products of one along each axis.
        (by_row, self._row_modes), (by_column, self._column_modes) = (
            np.linalg.eigh(chain[inner, inner].toarray())
            for chain, inner in zip((down, across), self._interior, strict=True)
        )
        self._eigenvalues = by_row[:, None] + by_column

    def extended(self, values: np.ndarray) -> np.ndarray:
        """(..., zone cell) to (..., row, column): the smoothest map with these zone values."""
        given = values.reshape(-1, len(self.cells))
        pull = (self._pull @ given.T).T.reshape(len(given), *self._eigenvalues.shape)
        modes = self._row_modes.T @ pull @ self._column_modes / self._eigenvalues
        maps = np.empty((len(given), *self.grid.shape), dtype=np.float32)
        maps[:, self.mask] = given
        maps[:, *self._interior] = self._row_modes @ modes @ self._column_modes.T
        return maps.reshape(*values.shape[:-1], *self.grid.shape)


def _chain(length: int, periodic: bool) -> scipy.sparse.csr_array:
    """The Laplacian of cells in a row."""
    links = scipy.sparse.eye_array(length, k=1)
    if periodic:
        links += scipy.sparse.eye_array(length, k=1 - length)
    return scipy.sparse.csr_array(scipy.sparse.csgraph.laplacian(links + links.T))


class Sampling:
    """Bilinear interpolation from another grid to a boundary zone. It never extrapolates."""

    def __init__(self, source: Grid, zone: BoundaryZone, label: str) -> None:
        latitude, longitude = zone.grid.place_of(*np.nonzero(zone.mask))
        self._interpolator = Interpolator(source, latitude, longitude, snap=True)
        outside = np.flatnonzero(~self._interpolator.inside)
        if len(outside):
            example = f"{latitude[outside[0]]:g}, {longitude[outside[0]]:g}"
            raise InputError(
                f"{FLAG.boundary} {label} is on {source}, and misses {len(outside):,} of the "
                f"boundary zone's {len(zone.cells):,} cells, such as {example}. "
                f"Give data that covers {zone.grid}."
            )

    def __call__(self, maps: np.ndarray, masked: np.ndarray) -> np.ndarray:
        """(..., channel, row, column) to (..., channel, zone cell)."""
        return self._interpolator.bilinear_of_present(maps, masked)
