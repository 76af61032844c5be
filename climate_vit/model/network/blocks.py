"""Transformer blocks, and the four ways in which a layer can join the residual stream."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import layer_norm
from torch.utils.checkpoint import checkpoint

from climate_vit.model.architecture import Architecture
from climate_vit.model.network.attention import Carry, Frames
from climate_vit.model.network.chunks import in_chunks
from climate_vit.model.network.layers import hidden_mlp, stochastic_depth
from climate_vit.model.network.local import LocalMlp
from climate_vit.model.network.named import zeroed
from climate_vit.model.network.patches import Lattice
from climate_vit.model.traits import declare


class AdaptiveNorm(nn.Module):
    """The shift, scale and gate of a norm, from the condition (adaLN; Peebles and Xie 2023).

    It gives `count` of them, each (batch, 1, width). They start at zero.
    """

    def __init__(self, condition_width: int, width: int, count: int) -> None:
        super().__init__()
        self.modulation, self.count = zeroed(nn.Linear(condition_width, count * width)), count

    def forward(self, condition: Tensor, like: Tensor) -> tuple[Tensor, ...]:
        return tuple(self.modulation(condition)[:, None].to(like.dtype).chunk(self.count, -1))


class Residual(nn.Module):
    """A residual layer f, with a norm N and a shift, scale and gate from the condition.

    plain: x + f(N(x)), with N's own weights
    adaptive: x + f(N(x) (1 + scale) + shift)
    gated: x + gate f(N(x) (1 + scale) + shift)
    post: x + N(f(x)) scale + shift
    """

    def __init__(
        self, layer: nn.Module, style: str, width: int, condition_width: int, drop_path: float
    ) -> None:
        super().__init__()
        self.layer, self.style, self.drop = layer, style, stochastic_depth(drop_path)
        if style == "plain":
            self.norm = nn.LayerNorm(width)
        else:
            self.adaln = AdaptiveNorm(condition_width, width, 3 if style == "gated" else 2)

    def forward(self, tokens: Tensor, condition: Tensor, *arguments: Frames) -> Tensor:
        shape = tokens.shape[-1:]
        if self.style == "plain":
            update = self.layer(self.norm(tokens), *arguments)
        elif self.style == "post":
            shift, scale = self.adaln(condition, tokens)
            update = torch.addcmul(shift, layer_norm(self.layer(tokens, *arguments), shape), scale)
        else:
            shift, scale, *gate = self.adaln(condition, tokens)
            normed = layer_norm(tokens, shape, eps=1e-6)
            update = self.layer(torch.addcmul(shift, normed, 1 + scale), *arguments)
            update = gate[0] * update if gate else update
        return tokens + self.drop(update)


class Block(nn.Module):
    """A transformer block: any number of attention layers, then an MLP."""

    def __init__(
        self,
        architecture: Architecture,
        attentions: list[nn.Module],
        lattice: Lattice,
        width: int,
        condition_width: int,
        drop_path: float,
    ) -> None:
        super().__init__()
        style = architecture.block
        gelu: Any = partial(nn.GELU, "tanh" if style == "gated" else "none")
        inner_width = int(width * architecture.mlp_ratio)
        self.is_local = architecture.mlp == "local"
        mlp: nn.Module
        if self.is_local:
            mlp = LocalMlp(lattice, width, inner_width, architecture.dropout)
        else:
            mlp = hidden_mlp(width, inner_width, act_layer=gelu, drop=architecture.dropout)
        self.attentions = nn.ModuleList(
            Residual(layer, style, width, condition_width, drop_path) for layer in attentions
        )
        self.mlp = Residual(mlp, style, width, condition_width, drop_path)
        declare(self, "block")

    def forward(self, tokens: Tensor, condition: Tensor, frames: Frames) -> Tensor:
        for attention in self.attentions:
            tokens = attention(tokens, condition, frames)
        if self.is_local or self.training or torch.is_grad_enabled():
            return self.mlp(tokens, condition)
        return in_chunks(lambda chunk: self.mlp(chunk, condition), tokens)

    def recomputed(
        self, forward: Callable[..., Tensor], tokens: Tensor, condition: Tensor, frames: Frames
    ) -> Tensor:
        """`forward`, run again in the backward pass in place of keeping its activations.

        The second run must find the carry as the first did, and leave no trace in it.
        """
        before = dict(frames.carry)

        def run(tokens: Tensor, condition: Tensor) -> tuple[Tensor, Carry]:
            carry = dict(before)
            return forward(tokens, condition, replace(frames, carry=carry)), carry

        tokens, carry = checkpoint(run, tokens, condition, use_reentrant=False)
        frames.carry.update(carry)
        return tokens


class Stack(nn.Module):
    """Blocks in a row. Stochastic depth rises linearly along it."""

    def __init__(
        self,
        architecture: Architecture,
        attentions: list[list[nn.Module]],
        lattice: Lattice,
        width: int,
        condition_width: int,
    ) -> None:
        super().__init__()
        rate = architecture.drop_path / max(len(attentions) - 1, 1)
        self.blocks = nn.ModuleList(
            Block(architecture, layers, lattice, width, condition_width, place * rate)
            for place, layers in enumerate(attentions)
        )

    def forward(self, tokens: Tensor, condition: Tensor, frames: Frames) -> Tensor:
        for block in self.blocks:
            tokens = block(tokens, condition, frames)
        return tokens
