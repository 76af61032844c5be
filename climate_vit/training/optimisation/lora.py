"""Low-rank updates to the attention layers of a frozen backbone, merged for inference."""

import copy
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import linear

from climate_vit.model.network.attention import Attention, CrossAttention
from climate_vit.model.network.named import uniform
from climate_vit.model.step.stepper import Stepper
from climate_vit.model.weights.transfer import tie


class LowRank(nn.Module):
    """`up` starts at zero, so a fresh one changes nothing."""

    def __init__(self, base: nn.Linear, rank: int) -> None:
        super().__init__()
        self.base = base
        self.down = nn.Parameter(uniform(base.in_features, rank, base.in_features))
        self.up = nn.Parameter(torch.zeros(base.out_features, rank))

    def forward(self, tokens: Tensor) -> Tensor:
        return torch.add(self.base(tokens), linear(linear(tokens, self.down), self.up))


def add_lora(stepper: Stepper, rank: int) -> None:
    for attention in list(stepper.network.backbone.modules()):
        if isinstance(attention, Attention | CrossAttention):
            for name, layer in list(attention.named_children()):
                if isinstance(layer, nn.Linear):
                    setattr(attention, name, LowRank(layer, rank))


def merged(steppers: Sequence[Stepper]) -> Sequence[Stepper]:
    """The same model with plain layers only."""
    if not any(isinstance(module, LowRank) for module in steppers[0].modules()):
        return steppers
    copies = copy.deepcopy(list(steppers))
    for parent in [module for stepper in copies for module in stepper.modules()]:
        for name, layer in list(parent.named_children()):
            if isinstance(layer, LowRank):
                layer.base.weight = nn.Parameter(layer.base.weight + layer.up @ layer.down)
                setattr(parent, name, layer.base)
    tie(copies)
    return copies
