"""Cutting maps into patches and joining them again, for any grid size."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor, nn


@dataclass(frozen=True)
class Lattice:
    """A grid of cells or tokens.

    `circumference` counts the columns once round the globe, and is None for a region. It is
    fractional where the last patch reaches past the first meridian. Tokens may come in `layers`,
    one after the other, and each may be `merged` from that many of the finest along each side.
    """

    rows: int
    columns: int
    circumference: float | None
    layers: int = 1
    merged: int = 1

    @property
    def size(self) -> int:
        """Of one layer."""
        return self.rows * self.columns

    def coarsened(self, factor: int) -> "Lattice":
        ring = self.circumference and self.circumference / factor
        return Lattice(-(-self.rows // factor), -(-self.columns // factor), ring)

    def halved(self) -> "Lattice":
        return replace(self.coarsened(2), layers=self.layers, merged=2 * self.merged)


class Patches(nn.Module):
    """Square patches that cover a lattice, each seen with a rim of `overlap` cells.

    Beyond an edge the outermost cell repeats, except round a globe, where columns wrap.
    """

    gather: Tensor
    scatter: Tensor

    def __init__(self, cells: Lattice, size: int, overlap: int = 0) -> None:
        super().__init__()
        self.cells, self.tokens = cells, cells.coarsened(size)
        self.seen, self.owned = (size + 2 * overlap) ** 2, size**2
        reach = torch.arange(-overlap, size + overlap)
        rows = (torch.arange(self.tokens.rows)[:, None] * size + reach).clamp(0, cells.rows - 1)
        columns = torch.arange(self.tokens.columns)[:, None] * size + reach
        if cells.circumference:
            columns = columns % cells.columns
        else:
            columns = columns.clamp(0, cells.columns - 1)
        gather = rows[:, None, :, None] * cells.columns + columns[None, :, None, :]

        row, column = torch.arange(cells.rows)[:, None], torch.arange(cells.columns)
        token = row // size * self.tokens.columns + column // size
        scatter = token * size**2 + row % size * size + column % size
        self.register_buffer("gather", gather.flatten(), persistent=False)
        self.register_buffer("scatter", scatter.flatten(), persistent=False)

    def cut(self, cells: Tensor) -> Tensor:
        """(batch, cell, feature) to (batch, token, seen cell, feature)."""
        return cells.index_select(1, self.gather).unflatten(1, (self.tokens.size, self.seen))

    def join(self, patches: Tensor) -> Tensor:
        """(batch, token, owned cell x feature) to (batch, cell, feature), without the padding."""
        cells = patches.unflatten(2, (self.owned, -1)).flatten(1, 2)
        return cells.index_select(1, self.scatter)
