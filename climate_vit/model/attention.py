"""Multi-head self-attention, over all tokens or within windows."""

import torch
from torch import Tensor, nn
from torch.nn.functional import scaled_dot_product_attention

from climate_vit.model.positions import Rotary
from climate_vit.model.windows import Windows


class Attention(nn.Module):
    def __init__(
        self, width: int, heads: int, rotary: Rotary | None, windows: Windows | None
    ) -> None:
        super().__init__()
        self.heads = heads
        self.qkv = nn.Linear(width, 3 * width)
        self.out = nn.Linear(width, width)
        self.rotary = rotary
        self.windows = windows

    def forward(self, tokens: Tensor) -> Tensor:
        """(batch, token, width) in and out."""
        result: Tensor = self.out(self.mix(*self.project(tokens)).flatten(2))
        return result

    def project(self, tokens: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Queries, keys and values, each (batch, token, head, head width)."""
        query, key, value = self.qkv(tokens).unflatten(-1, (3, self.heads, -1)).unbind(2)
        if self.rotary:
            query, key = self.rotary(query), self.rotary(key)
        return query, key, value

    def mix(self, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        """The attention-weighted mean of the values, in their shape."""
        mask = None
        if self.windows:
            mask = self.windows.key_mask(len(query))
            query, key, value = map(self.windows.split, (query, key, value))
        heads = [part.transpose(1, 2) for part in (query, key, value)]
        if query.is_cpu and query.dtype == torch.bfloat16:
            # On a processor, attention over few tokens is slower in bf16 than in float32.
            with torch.autocast("cpu", enabled=False):
                mixed = scaled_dot_product_attention(*(part.float() for part in heads), mask)
        else:
            mixed = scaled_dot_product_attention(*heads, mask)
        mixed = mixed.transpose(1, 2)
        return self.windows.merge(mixed) if self.windows else mixed
