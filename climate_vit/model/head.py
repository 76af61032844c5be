"""From tokens back to patches of fields."""

import torch
from torch import Tensor, nn

from climate_vit.model.blocks import AdaptiveNorm, zeroed
from climate_vit.model.patches import Patches


class IncrementHead(nn.Module):
    """Predicts each channel's change. It starts at zero: the untrained model is persistence.

    Beside the tokens, a linear path leads from a channel's own history in a patch to its change
    there, so that fine detail need not squeeze through the token's width.
    """

    def __init__(
        self, patches: Patches, channels: int, history: int, width: int, condition_width: int
    ) -> None:
        super().__init__()
        self.norm = AdaptiveNorm(width, condition_width)
        self.project = zeroed(nn.Linear(width, patches.owned * channels))
        self.linear_path = nn.Parameter(torch.zeros(channels, patches.seen, history, patches.owned))

    def forward(self, tokens: Tensor, states: Tensor, condition: Tensor) -> Tensor:
        """`states` is (batch, token, seen cell, history, channel), normalised.

        Returns (batch, token, owned cell x channel), in standard deviations of one step's change.
        """
        direct = torch.einsum("btshc,csho->btoc", states, self.linear_path).flatten(2)
        result: Tensor = self.project(self.norm(tokens, condition)).to(tokens.dtype) + direct
        return result
