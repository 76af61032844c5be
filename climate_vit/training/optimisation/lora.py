"""Low-rank updates to a frozen network (LoRA; Hu et al. 2021), merged for inference."""

import copy
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import linear

from climate_vit.errors import InputError
from climate_vit.model.network.named import uniform
from climate_vit.model.step.stepper import Stepper
from climate_vit.model.traits import has_trait
from climate_vit.model.weights.transfer import tie


class LowRank(nn.Module):
    """Stands in for a linear or convolutional layer. `up` starts at zero: no change."""

    def __init__(self, base: Any, rank: int) -> None:
        super().__init__()
        self.base = base
        outputs, inputs = base.weight.flatten(1).shape
        self.down = nn.Parameter(uniform(inputs, rank, inputs))
        self.up = nn.Parameter(torch.zeros(outputs, rank))

    @property
    def weight(self) -> Tensor:
        return self.base.weight + (self.up @ self.down).view_as(self.base.weight)

    @property
    def bias(self) -> Tensor | None:
        return self.base.bias

    def forward(self, inputs: Tensor) -> Tensor:
        if self.base.weight.ndim > 2:
            return torch.func.functional_call(self.base, {"weight": self.weight}, (inputs,))
        return torch.add(self.base(inputs), linear(linear(inputs, self.down), self.up))


def add_lora(stepper: Stepper, rank: int) -> None:
    places = [
        (parent, name, layer)
        for parent in stepper.network.modules()
        for name, layer in parent.named_children()
        if has_trait(layer, "adaptable")
    ]
    if not places:
        raise InputError(
            "train.tune=lora needs linear or convolutional layers, and this network has none. Use "
            "train.tune=all."
        )
    for parent, name, layer in places:
        setattr(parent, name, LowRank(layer, rank))


def merged(steppers: Sequence[Stepper]) -> Sequence[Stepper]:
    """The same model with plain layers only."""
    if not any(isinstance(module, LowRank) for module in steppers[0].modules()):
        return steppers
    copies = copy.deepcopy(list(steppers))
    for parent in [module for stepper in copies for module in stepper.modules()]:
        for name, layer in list(parent.named_children()):
            if isinstance(layer, LowRank):
                layer.base.weight = nn.Parameter(layer.weight)
                setattr(parent, name, layer.base)
    tie(copies)
    return copies
