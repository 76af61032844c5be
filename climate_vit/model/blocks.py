"""The transformer block, steered by a condition through adaptive norms."""

import torch
from timm.layers import Mlp
from torch import Tensor, nn
from torch.nn.functional import layer_norm

from climate_vit.model.attention import Attention


def zeroed(layer: nn.Linear) -> nn.Linear:
    for parameter in layer.parameters():
        nn.init.zeros_(parameter)
    return layer


class AdaptiveNorm(nn.Module):
    """LayerNorm whose shift and scale come from the condition. It starts as a plain one."""

    def __init__(self, width: int, condition_width: int) -> None:
        super().__init__()
        self.modulation = zeroed(nn.Linear(condition_width, 2 * width))

    def forward(self, tokens: Tensor, condition: Tensor) -> Tensor:
        """`tokens` is (batch, token, width), `condition` (batch, condition width)."""
        shift, scale = self.modulation(condition)[:, None].to(tokens.dtype).chunk(2, -1)
        return torch.addcmul(shift, layer_norm(tokens, tokens.shape[-1:]), 1 + scale)


class Block(nn.Module):
    def __init__(
        self, attention: Attention, width: int, mlp_ratio: float, condition_width: int
    ) -> None:
        super().__init__()
        self.attention_norm = AdaptiveNorm(width, condition_width)
        self.attention = attention
        self.mlp_norm = AdaptiveNorm(width, condition_width)
        self.mlp = Mlp(width, int(width * mlp_ratio))

    def forward(self, tokens: Tensor, condition: Tensor) -> Tensor:
        tokens = tokens + self.attention(self.attention_norm(tokens, condition))
        result: Tensor = tokens + self.mlp(self.mlp_norm(tokens, condition))
        return result
