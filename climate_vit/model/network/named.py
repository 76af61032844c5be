"""Weights that belong to a channel or variable, and are stored under its name.

Subsets, other orders, fine-tuning and sharing between data sets then all come down to matching
the names in a state dict.
"""

import math
from collections.abc import Callable, Iterable

import torch
from torch import Tensor, nn

from climate_vit.model.traits import M

MARK = "@"


def key_of(name: object) -> str:
    """A name as the key of a parameter. torch forbids dots, and names that a module has."""
    return MARK + str(name).replace(".", ",")


class NamedParameters(nn.Module):
    """One parameter for each name. `initial` makes its first value from the name's index."""

    def __init__(self, names: Iterable[object], initial: Callable[[int], Tensor]) -> None:
        super().__init__()
        for place, name in enumerate(names):
            self.register_parameter(key_of(name), nn.Parameter(initial(place)))

    def forward(self, dim: int = 0) -> Tensor:
        """The parameters, stacked along `dim`."""
        return torch.stack(list(self.parameters()), dim)


def truncated_normal(*shape: int) -> Tensor:
    """Initial weights with a deviation of 0.02, as timm draws them: by the inverse CDF."""
    return torch.empty(shape).uniform_(-1, 1).erfinv_().mul_(0.02 * math.sqrt(2)).clamp_(-2, 2)


def uniform(fan_in: int, *shape: int) -> Tensor:
    """Initial weights, as torch draws them for a linear layer with `fan_in` inputs."""
    return torch.empty(shape).uniform_(-(fan_in**-0.5), fan_in**-0.5)


def zeroed(layer: M) -> M:
    for parameter in layer.parameters():
        nn.init.zeros_(parameter)
    return layer
