"""The nearest fine maps whose block means are given."""

import torch
from torch import Tensor

from climate_vit.model.step.bounds import Bounds

_BISECTIONS = 24  # as many as float32 has bits


def block_shares(areas: Tensor, side: int) -> Tensor:
    """Of (channel, row, column) areas, 0 under a mask: each cell's share of its block."""
    blocks = _blocks(areas, side)
    return (blocks / blocks.sum(-1, keepdim=True)).nan_to_num()


def conserved(maps: Tensor, means: Tensor, shares: Tensor, bounds: Bounds) -> Tensor:
    """Shift each block of (sample, channel, row, column) maps until it has its coarse mean.

    A cell that would pass a bound stops at it, and the others make up for that. Gradients ignore
    the bounds, so that a dry cell can learn to rain.
    """
    side = maps.shape[-1] // means.shape[-1]
    blocks, means = _blocks(maps, side), bounds(means.clone())[..., None]
    # Departures are summed, since float32 holds a pressure only to a hundredth of a pascal.
    shifted = blocks - ((blocks - means) * shares).sum(-1, keepdim=True)
    if bounds.bounds_any:
        low, high = bounds.low[..., None], bounds.high[..., None]
        some = (low.isfinite() | high.isfinite()).flatten()
        plain = shifted.detach()
        plain[:, some] = _within(
            plain[:, some], means[:, some], shares[some], low[some], high[some]
        )
    return shifted.unflatten(-1, (side, side)).transpose(-3, -2).reshape(maps.shape)


def _within(blocks: Tensor, means: Tensor, shares: Tensor, low: Tensor, high: Tensor) -> Tensor:
    """The shift is found by bisection, and a last factor removes what that leaves."""
    least, most = means - blocks.amax(-1, keepdim=True), means - blocks.amin(-1, keepdim=True)
    for _ in range(_BISECTIONS):
        middle = (least + most) / 2
        is_short = ((blocks + middle).clamp(low, high) * shares).sum(-1, keepdim=True) < means
        least, most = torch.where(is_short, middle, least), torch.where(is_short, most, middle)
    excess = (blocks + most).clamp(low, high) - low
    mean_excess = (excess * shares).sum(-1, keepdim=True)
    return torch.where(mean_excess > 0, low + excess * ((means - low) / mean_excess), means)


def _blocks(maps: Tensor, side: int) -> Tensor:
    """(..., row, column) to (..., coarse row, coarse column, cell of the block)."""
    return maps.unflatten(-1, (-1, side)).unflatten(-3, (-1, side)).transpose(-3, -2).flatten(-2)
