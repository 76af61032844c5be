"""Where a network looks from one place. It works through hooks, so ordinary runs pay nothing."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from climate_vit.model.attention import Attention
from climate_vit.model.backbones import Stack, SwinStage
from climate_vit.model.network import Network
from climate_vit.model.patches import Patches


@dataclass(frozen=True)
class Gaze:
    """Shares of attention over cells; each map sums to 1.

    layers: for each layer in the order it runs, (head, cell)
    rolled_up: (cell,), through all layers, with half of each passing along its residual path
    """

    layers: list[Tensor]
    rolled_up: Tensor


def gaze(network: Network, run: Callable[[], object], cell: int) -> Gaze:
    """`run` makes one forward pass of `network` with a batch of one."""
    inputs: dict[nn.Module, Tensor] = {}
    hooks = [
        module.register_forward_pre_hook(lambda module, args: inputs.update({module: args[0]}))
        for module in network.modules()
        if isinstance(module, Attention)
    ]
    try:
        with torch.no_grad():
            run()
    finally:
        for hook in hooks:
            hook.remove()
    place = torch.zeros(len(network.patches.scatter), device=network.patches.scatter.device)
    place[cell] = 1
    token = _pool(network.patches, place)
    layers, rolled_up = _trace(network.backbone, inputs, token, token)
    return Gaze(
        [_spread(network.patches, layer) for layer in layers], _spread(network.patches, rolled_up)
    )


def _trace(
    part: nn.Module, inputs: dict[nn.Module, Tensor], place: Tensor, shares: Tensor
) -> tuple[list[Tensor], Tensor]:
    """Each layer's attention from `place`, and `shares` carried back to the part's input."""
    if isinstance(part, Stack):
        layers = []
        for attention in reversed([m for m in part.modules() if isinstance(m, Attention)]):
            layers.insert(0, _attended(attention, inputs[attention], place))
            shares = (shares + _attended(attention, inputs[attention], shares).mean(0)) / 2
        return layers, shares
    assert isinstance(part, SwinStage)
    after, shares = _trace(part.after, inputs, place, shares)
    coarse: list[Tensor] = []
    if part.coarser:
        pooled = (_pool(part.patches, weights) for weights in (place, shares))
        coarse, through = _trace(part.coarser, inputs, *pooled)
        coarse = [_spread(part.patches, layer) for layer in coarse]
        shares = (shares + _spread(part.patches, through)) / 2
    before, shares = _trace(part.before, inputs, place, shares)
    return before + coarse + after, shares


def _attended(attention: Attention, tokens: Tensor, shares: Tensor) -> Tensor:
    """(head, token): the weighted sum of rows of the attention matrix, which is never built.

    Attention is linear in its values, so that sum is the gradient with respect to them.
    """
    query, key, value = (part.detach() for part in attention.project(tokens))
    probe = torch.zeros_like(value, requires_grad=True)
    with torch.enable_grad():
        total = (attention.mix(query, key, probe)[0, :, :, 0] * shares[:, None]).sum()
    return torch.autograd.grad(total, probe)[0][0, :, :, 0].T


def _pool(patches: Patches, shares: Tensor) -> Tensor:
    """From shares of cells to shares of the tokens that own them."""
    owner = patches.scatter // patches.owned
    return shares.new_zeros(patches.tokens.size).index_add(0, owner, shares)


def _spread(patches: Patches, shares: Tensor) -> Tensor:
    """Each token's share, divided evenly among its cells."""
    owner = patches.scatter // patches.owned
    return (shares / owner.bincount())[..., owner]
