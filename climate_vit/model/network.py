"""The one network: embedding, position code, conditioning, backbone, head."""

import torch
from torch import Tensor, nn

from climate_vit.model.architecture import Architecture
from climate_vit.model.backbones import backbone
from climate_vit.model.head import IncrementHead
from climate_vit.model.patches import Lattice, Patches
from climate_vit.model.positions import added_position

_CONDITION_WIDTH = 32


class Network(nn.Module):
    def __init__(
        self, architecture: Architecture, cells: Lattice, channels: int, forcings: int, clocks: int
    ) -> None:
        super().__init__()
        width, history = architecture.width, architecture.history
        self.patches = Patches(cells, architecture.patch_size, architecture.overlap)
        self.forcing_patches = Patches(cells, architecture.patch_size)
        tokens = self.patches.tokens
        self.embed_states = nn.Linear(self.patches.seen * history * channels, width)
        self.embed_forcings = nn.Linear(self.patches.owned * forcings, width, bias=False)
        added = [name for name in architecture.positions if name != "rotary"]
        self.position = nn.Sequential(*(added_position(name, tokens, width) for name in added))
        self.conditioning = nn.Sequential(nn.Linear(clocks, _CONDITION_WIDTH), nn.SiLU())
        self.backbone = backbone(architecture, tokens, _CONDITION_WIDTH)
        self.head = IncrementHead(self.patches, channels, history, width, _CONDITION_WIDTH)

    def forward(self, states: Tensor, forcings: Tensor, clock: Tensor) -> Tensor:
        """Normalised in and out. Returns the change as (batch, channel, row, column).

        states: (batch, history, channel, row, column)
        forcings: (batch, forcing, row, column), fields that are given and not forecast
        clock: (batch, clock)
        """
        patches = self.patches.cut(_by_cell(states.flatten(1, 2)))
        given = self.forcing_patches.cut(_by_cell(forcings))
        tokens = self.embed_states(patches.flatten(2)) + self.embed_forcings(given.flatten(2))
        condition = self.conditioning(clock)
        # The residual stream keeps the precision of the inputs under autocast.
        tokens = self.backbone(self.position(tokens.to(states.dtype)), condition)
        change = self.head(tokens, patches.unflatten(-1, states.shape[1:3]), condition)
        return torch.unflatten(self.patches.join(change).transpose(1, 2), 2, states.shape[-2:])


def _by_cell(maps: Tensor) -> Tensor:
    """(batch, feature, row, column) to (batch, cell, feature)."""
    return maps.flatten(2).transpose(1, 2).contiguous()
