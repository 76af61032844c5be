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
        self.by_latitude = Learned(lattice, 2 * width, by_latitude=True)
        self.up = hidden_linear(width, 2 * inner_width)
        self.down = hidden_linear(inner_width, width)
        self.dropout = nn.Dropout(dropout)

    def forward(self, tokens: Tensor) -> Tensor:
        """(batch, token, width) in and out."""
        maps = tokens.reshape(-1, self.lattice.rows, self.lattice.columns, tokens.shape[-1])
        wrapped = maps
        if self.lattice.circumference:
            wrapped = torch.cat([maps[:, :, -1:], maps, maps[:, :, :1]], 2)
        mixed = maps + self.neighbours(wrapped.permute(0, 3, 1, 2)).permute(0, 2, 3, 1)
        shift, scale = self.by_latitude.table.chunk(2, -1)
        tokens = torch.addcmul(shift, mixed, 1 + scale).reshape(tokens.shape)
        if self.training or torch.is_grad_enabled():
            return self._gated(tokens)
        # As one long sample, whose chunks are contiguous and need no copy.
        return in_chunks(self._gated, tokens.flatten(0, 1)[None]).view(tokens.shape)

    def _gated(self, tokens: Tensor) -> Tensor:
        gate, values = self.up(tokens).chunk(2, -1)
        return self.down(self.dropout(silu(gate) * values))


class Stencil(nn.Module):
    """A linear path from a channel's own history on 3 x 3 cells to its change in the middle one.

    It is the same at every cell, so it cannot draw the outline of a patch. Beyond an edge the
    outermost cell repeats, except round a globe, where columns wrap.
    """

    padded_cells: Tensor

    def __init__(self, names: tuple[object, ...], history: int, cells: Lattice) -> None:
        super().__init__()
        self.kernels = NamedParameters(names, lambda _: torch.zeros(history, 3, 3))
        places = torch.arange(cells.size).view(1, cells.rows, cells.columns)
        sideways = "circular" if cells.circumference else "replicate"
        padded_cells = pad(pad(places, (1, 1), sideways)[None], (0, 0, 1, 1), "replicate")
        self.register_buffer("padded_cells", padded_cells[0, 0], persistent=False)

    def forward(self, states: Tensor) -> Tensor:
        """(batch, history, channel, row, column) to (batch, cell, channel)."""
        kernels = self.kernels(1)
        groups = channel_groups(states.shape[2], states[:, :, 0].numel())
        changes = [self._applied(states[:, :, group], kernels[:, group]) for group in groups]
        return changes[0] if len(changes) == 1 else torch.cat(changes, -1)

    def _applied(self, states: Tensor, kernels: Tensor) -> Tensor:
        cells = by_cell(states).index_select(1, self.padded_cells.flatten())
        maps = cells.unflatten(1, self.padded_cells.shape).permute(0, 3, 1, 2)
        each = conv2d(maps, kernels.reshape(-1, 1, 3, 3), groups=maps.shape[1])
        by_age = each.permute(0, 2, 3, 1).flatten(1, 2).split(kernels.shape[1], -1)
        return reduce(torch.add, by_age)  # `sum` along an axis this short takes three times as long
