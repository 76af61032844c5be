"""Cutting maps into patches and joining them again, for any grid size."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor, nn

from climate_vit.model.columns import channel_groups


@dataclass(frozen=True)
class Lattice:
    """A grid of cells or tokens.

    `circumference` counts the columns once round the globe, and is None for a region. It is
    fractional where the last patch reaches past the first meridian. Tokens may come in `layers`,
    one after the other, and each may be `merged` from that many of the finest along each side.
    The first `mirrored` rows are read as in a mirror: see `climate_vit.model.network.mirror`.
    """

    rows: int
    columns: int
    circumference: float | None
    layers: int = 1
    merged: int = 1
    mirrored: int = 0

    @property
    def size(self) -> int:
        """The number of cells or tokens in one layer."""
        return self.rows * self.columns

    def coarsened(self, factor: int) -> "Lattice":
        ring = self.circumference and self.circumference / factor
        rows, columns = -(-self.rows // factor), -(-self.columns // factor)
        mirrored = rows if self.mirrored == self.rows else round(self.mirrored / factor)
        return Lattice(rows, columns, ring, mirrored=mirrored)

    def halved(self) -> "Lattice":
        return replace(self.coarsened(2), layers=self.layers, merged=2 * self.merged)


def by_cell(maps: Tensor) -> Tensor:
    """(batch, history, channel, row, column) to (batch, cell, history x channel), contiguous."""
    return maps.flatten(1, 2).flatten(2).transpose(1, 2).contiguous()


def stored_by_cell(maps: Tensor) -> Tensor:
    """The same maps, laid out so that `by_cell` copies nothing; but large ones stay as they are."""
    if len(list(channel_groups(maps.shape[2], maps[:, :, 0].numel()))) > 1:
        return maps
    return by_cell(maps).transpose(1, 2).view(maps.shape)


class Patches(nn.Module):
    """Square patches that cover a lattice, with a halo of `overlap` cells.

    `owned` is the number of cells in a patch, and `seen` is that number with the halo.
    Beyond an edge the outermost cell repeats, except round a globe, where columns wrap.
    `from_north` counts rows as Aurora does: a single row that is left over in the south is not
    seen. `join` fills it from its neighbour, and the stepper then masks it.
    A mirrored patch lists its rows from north to south.
    """

    gather: Tensor
    scatter: Tensor

    def __init__(
        self, cells: Lattice, size: int, overlap: int = 0, from_north: bool = False
    ) -> None:
        super().__init__()
        used = cells.rows
        if from_north and used > size and used % size == 1:
            used -= 1
        self.cells, self.tokens = cells, replace(cells, rows=used).coarsened(size)
        self.seen, self.owned = (size + 2 * overlap) ** 2, size**2
        # The map's row at each (row of tokens, row within it).
        self.rows = np.arange(self.tokens.rows * size).reshape(-1, size).clip(max=used - 1)
        if from_north:
            self.rows = cells.rows - 1 - self.rows
        offsets = torch.arange(-overlap, size + overlap)
        rows = (torch.arange(self.tokens.rows)[:, None] * size + offsets).clamp(0, used - 1)
        columns = torch.arange(self.tokens.columns)[:, None] * size + offsets
        if cells.circumference:
            columns = columns % cells.columns
        else:
            columns = columns.clamp(0, cells.columns - 1)
        row, column = torch.arange(cells.rows)[:, None], torch.arange(cells.columns)
        if from_north:
            rows, row = cells.rows - 1 - rows, row.flip(0).clamp(max=used - 1)
        mirrored = self.tokens.mirrored
        rows[:mirrored] = rows[:mirrored].flip(1)
        row_in_patch = torch.where(row // size < mirrored, size - 1 - row % size, row % size)
        gather = rows[:, None, :, None] * cells.columns + columns[None, :, None, :]
        token = row // size * self.tokens.columns + column // size
        scatter = token * size**2 + row_in_patch * size + column % size
        self.register_buffer("gather", gather.flatten(), persistent=False)
        self.register_buffer("scatter", scatter.flatten(), persistent=False)

    def cut(self, cells: Tensor, shift: int = 0) -> Tensor:
        """(batch, cell, feature) to (batch, token, seen cell, feature).

        With `shift`, as if the maps were first rolled eastwards by that many columns.
        """
        gather = self.gather
        if shift:
            column = gather % self.cells.columns
            gather = gather - column + (column - shift) % self.cells.columns
        return cells.index_select(1, gather).unflatten(1, (self.tokens.size, self.seen))

    def cut_maps(self, maps: Tensor, shift: int = 0, contiguous: bool = True) -> Tensor:
        """(batch, history, channel, row, column) to (batch, token, channel, seen cell, history).

        If not `contiguous`, the channel varies fastest in memory, which saves a slow copy.
        """

        def cut(some: Tensor) -> Tensor:
            cells = self.cut(by_cell(some), shift)
            return cells.unflatten(-1, some.shape[1:3]).permute(0, 1, 4, 2, 3)

        batch, history, channels = maps.shape[:3]
        groups = list(channel_groups(channels, batch * history * self.cells.size))
        if maps.requires_grad or len(groups) < 2:
            # Each write into a part of a tensor would copy all of its gradient.
            return cut(maps).contiguous() if contiguous else cut(maps)
        patches = maps.new_empty(batch, self.tokens.size, channels, self.seen, history)
        if not contiguous:
            patches = patches.view(batch, -1, self.seen, history, channels).permute(0, 1, 4, 2, 3)
        for group in groups:
            patches[:, :, group] = cut(maps[:, :, group])
        return patches

    def join(self, patches: Tensor, shift: int = 0) -> Tensor:
        """(batch, token, owned cell x feature) to (batch, cell, feature): the inverse of `cut`."""
        scatter = self.scatter
        if shift:
            scatter = scatter.view(self.cells.rows, -1).roll(-shift, 1).flatten()
        return patches.unflatten(2, (self.owned, -1)).flatten(1, 2).index_select(1, scatter)
