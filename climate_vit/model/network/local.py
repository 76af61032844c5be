"""Layers that see neighbours by convolution, which costs the same for each place on any grid."""

from functools import reduce

import torch
from torch import Tensor, nn
from torch.nn.functional import conv2d, pad, silu

from climate_vit.model.columns import channel_groups
from climate_vit.model.network.chunks import in_chunks
from climate_vit.model.network.layers import hidden_linear
from climate_vit.model.network.named import NamedParameters
from climate_vit.model.network.patches import Lattice, by_cell
from climate_vit.model.network.positions import Learned


class Halo(nn.Module):
    """Lays values out so that a 3 x 3 convolution without padding finds each place's neighbours.

    Beyond an edge the outermost place repeats, except round a globe, where columns wrap.
    Mirrored rows come in reverse order, with a halo of their own.
    """

    padded: Tensor
    unfolded: Tensor | None

    def __init__(self, lattice: Lattice) -> None:
        super().__init__()
        places = torch.arange(lattice.size).view(1, lattice.rows, lattice.columns)
        sideways = "circular" if lattice.circumference else "replicate"
        padded = pad(pad(places, (1, 1), sideways)[None], (0, 0, 1, 1), "replicate")[0, 0]
        unfolded, mirrored = None, lattice.mirrored
        if mirrored:
            padded = torch.cat([padded[: mirrored + 2].flip(0), padded[mirrored:]])
            # The convolution gives two useless rows where the halos meet.
            rows = torch.arange(lattice.rows)
            unfolded = torch.where(rows < mirrored, mirrored - 1 - rows, rows + 2)
        self.register_buffer("padded", padded, persistent=False)
        self.register_buffer("unfolded", unfolded, persistent=False)

    def add(self, values: Tensor) -> Tensor:
        """(batch, place, feature) to the convolution's (batch, feature, row, column) input."""
        maps = values.index_select(1, self.padded.flatten()).unflatten(1, self.padded.shape)
        return maps.permute(0, 3, 1, 2)

    def unfold(self, maps: Tensor) -> Tensor:
        """The convolution's output, as (batch, row, column, feature), to the lattice's rows."""
        return maps if self.unfolded is None else maps.index_select(1, self.unfolded)


class LocalMlp(nn.Module):
    """A depthwise 3 x 3 convolution over the tokens, followed by a gated MLP (SwiGLU).

    The gate multiplies one field by another's gradient, as advection does. Features are shifted
    and scaled by latitude, with which the width of a cell and the Coriolis force change.
    """

    def __init__(self, lattice: Lattice, width: int, inner_width: int, dropout: float) -> None:
        super().__init__()
        self.lattice = lattice
        sideways = 0 if lattice.circumference else 1
        self.neighbours = nn.Conv2d(width, width, 3, padding=(1, sideways), groups=width)
        self.halo = Halo(lattice) if lattice.mirrored else None
        self.by_latitude = Learned(lattice, 2 * width, by_latitude=True)
        self.up = hidden_linear(width, 2 * inner_width)
        self.down = hidden_linear(inner_width, width)
        self.dropout = nn.Dropout(dropout)

    def forward(self, tokens: Tensor) -> Tensor:
        """(batch, token, width) in and out."""
        maps = tokens.reshape(-1, self.lattice.rows, self.lattice.columns, tokens.shape[-1])
        mixed = maps + self._convolved(maps)
        shift, scale = self.by_latitude.table.chunk(2, -1)
        tokens = torch.addcmul(shift, mixed, 1 + scale).reshape(tokens.shape)
        if self.training or torch.is_grad_enabled():
            return self._gated(tokens)
        # As one long sample, whose chunks are contiguous and need no copy.
        return in_chunks(self._gated, tokens.flatten(0, 1)[None]).view(tokens.shape)

    def _convolved(self, maps: Tensor) -> Tensor:
        """(batch, row, column, width) in and out."""
        if self.halo:
            kernels, bias = self.neighbours.weight, self.neighbours.bias
            folded = conv2d(self.halo.add(maps.flatten(1, 2)), kernels, bias, groups=len(kernels))
            return self.halo.unfold(folded.permute(0, 2, 3, 1))
        if self.lattice.circumference:
            maps = torch.cat([maps[:, :, -1:], maps, maps[:, :, :1]], 2)
        return self.neighbours(maps.permute(0, 3, 1, 2)).permute(0, 2, 3, 1)

    def _gated(self, tokens: Tensor) -> Tensor:
        gate, values = self.up(tokens).chunk(2, -1)
        return self.down(self.dropout(silu(gate) * values))


class Stencil(nn.Module):
    """A linear path from a channel's own history on 3 x 3 cells to its change in the middle one.

    It is the same at every cell, so it cannot draw the outline of a patch.
    """

    def __init__(self, names: tuple[object, ...], history: int, cells: Lattice) -> None:
        super().__init__()
        self.kernels = NamedParameters(names, lambda _: torch.zeros(history, 3, 3))
        self.halo = Halo(cells)

    def forward(self, states: Tensor) -> Tensor:
        """(batch, history, channel, row, column) to (batch, cell, channel)."""
        kernels = self.kernels(1)
        groups = channel_groups(states.shape[2], states[:, :, 0].numel())
        changes = [self._applied(states[:, :, group], kernels[:, group]) for group in groups]
        return changes[0] if len(changes) == 1 else torch.cat(changes, -1)

    def _applied(self, states: Tensor, kernels: Tensor) -> Tensor:
        maps = self.halo.add(by_cell(states))
        each = conv2d(maps, kernels.reshape(-1, 1, 3, 3), groups=maps.shape[1])
        by_age = each.permute(0, 2, 3, 1).split(kernels.shape[1], -1)
        changes = reduce(torch.add, by_age)  # `sum` along so short an axis takes thrice as long
        return self.halo.unfold(changes).flatten(1, 2)
