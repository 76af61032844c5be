"""A coarse dataset made from a fine one, by means over square blocks of cells."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from climate_vit.channels import Channel
from climate_vit.data import cache
from climate_vit.data.assembly.dataset import GriddedDataset
from climate_vit.data.assembly.stored_maps import MapBlock
from climate_vit.data.readers.catalogue import Catalogue
from climate_vit.grid import Grid


def block_means(maps: np.ndarray, grid: Grid, side: int) -> np.ndarray:
    """(..., row, column) on `grid` to means by area over the cells of a block that have values."""
    rows, columns = grid.shape
    maps = np.ascontiguousarray(maps)  # or the order of the sums would follow the file's layout
    present = np.isfinite(maps)

    def sums(values: np.ndarray) -> np.ndarray:
        blocks = values.reshape(*maps.shape[:-2], rows // side, side, columns // side, side)
        return np.asarray(blocks.sum(-3).sum(-1))

    with np.errstate(invalid="ignore"):
        means = sums(np.where(present, maps, 0) * grid.areas) / sums(present * grid.areas)
    return np.asarray(means, np.float32)


class CoarsenedDataset(GriddedDataset):
    """The block means of a catalogue's maps on the `fine` grid, whose sides `side` divides.

    In the `unmasked` channels a missing cell is a fault, and so its block is missing too.
    """

    def __init__(
        self,
        catalogue: Catalogue,
        channels: Sequence[Channel],
        fine: Grid,
        side: int,
        unmasked: Sequence[str] = (),
    ) -> None:
        super().__init__(catalogue, channels, onto=fine)
        self._fine, self._side = GriddedDataset(catalogue, channels, onto=fine), side
        self.grid = fine.coarsened(side)
        self._unmasked = np.array([channel.name in unmasked for channel in channels])

    @cached_property
    def fingerprint(self) -> str | None:
        return self._fine.fingerprint and cache.key(
            self._fine.fingerprint, self._side, self._unmasked.tobytes()
        )

    def blocks(self, times: np.ndarray, wanted: np.ndarray) -> Iterator[MapBlock]:
        for block in self._fine.blocks(times, wanted):
            means = block_means(block.values, self._fine.grid, self._side)
            holes = np.isnan(block.values) & self._unmasked[block.columns, None, None]
            if holes.any():
                means[block_means(holes, self._fine.grid, self._side) > 0] = np.nan
            yield replace(block, values=means)
