"""Plain layers, with the traits that training selects them by."""

from typing import Any

from timm.layers import Mlp
from torch import nn

from climate_vit.model.traits import declare


def hidden_linear(inputs: int, outputs: int, bias: bool = True) -> nn.Linear:
    """A layer that reads tokens, and not a code or a condition."""
    return declare(nn.Linear(inputs, outputs, bias), "hidden")


def attention_linear(inputs: int, outputs: int) -> nn.Linear:
    return declare(hidden_linear(inputs, outputs), "adaptable")


def hidden_mlp(width: int, inner_width: int, **options: Any) -> Mlp:
    mlp = Mlp(width, inner_width, **options)
    for layer in (mlp.fc1, mlp.fc2):
        declare(layer, "hidden")
    return mlp
