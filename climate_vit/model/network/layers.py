"""Plain layers, with the traits that training selects them by.

timm takes seconds to import, so it waits for a network that has one of its layers.
"""

from typing import Any

from torch import nn

from climate_vit.model.traits import declare


def hidden_linear(inputs: int, outputs: int, bias: bool = True) -> nn.Linear:
    """A layer that reads tokens, and not a code or a condition."""
    return declare(nn.Linear(inputs, outputs, bias), "hidden")


def attention_linear(inputs: int, outputs: int) -> nn.Linear:
    return declare(hidden_linear(inputs, outputs), "adaptable")


def hidden_mlp(width: int, inner_width: int, **options: Any) -> nn.Module:
    from timm.layers import Mlp

    mlp = Mlp(width, inner_width, **options)
    for layer in (mlp.fc1, mlp.fc2):
        declare(layer, "hidden")
    return mlp


def stochastic_depth(rate: float) -> nn.Module:
    if not rate:
        return nn.Identity()
    from timm.layers import DropPath

    return DropPath(rate)
