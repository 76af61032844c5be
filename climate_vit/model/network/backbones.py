"""Backbones over one state: the ViT, the Swin U-Net, and Aurora's U-Net over levels."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn

from climate_vit.model.architecture import Architecture
from climate_vit.model.network.attention import Attention, AttentionKernel, Frames
from climate_vit.model.network.blocks import Stack
from climate_vit.model.network.layers import hidden_linear
from climate_vit.model.network.patches import Lattice, Patches
from climate_vit.model.network.positions import rotary_for
from climate_vit.model.network.windows import Windows


def stack(
    architecture: Architecture,
    lattice: Lattice,
    condition_width: int,
    blocks: Iterable[int],
    window: tuple[int, int, int] | None = None,
) -> Stack:
    """Width and heads double with each merging. Windows shift in the odd-numbered `blocks`."""
    width, heads = lattice.merged * architecture.width, lattice.merged * architecture.heads
    rotary = rotary_for(architecture, lattice)
    kernels = [
        AttentionKernel(lattice, window and Windows(lattice, window, n % 2 == 1)) for n in blocks
    ]
    attentions: list[list[nn.Module]] = [[Attention(width, heads, rotary, m)] for m in kernels]
    return Stack(architecture, attentions, width, condition_width)


def vit(architecture: Architecture, lattice: Lattice, condition_width: int) -> Stack:
    return stack(architecture, lattice, condition_width, range(architecture.depth))


class Swin(nn.Module):
    """Blocks, then the coarser stages on merged patches with a skip round them, then blocks."""

    def __init__(
        self,
        architecture: Architecture,
        lattice: Lattice,
        condition_width: int,
        left: tuple[int, int] | None = None,
    ) -> None:
        super().__init__()
        depth, stages = left or (architecture.depth, architecture.stages)
        stages = min(stages, (depth + 1) // 2)
        side, window = depth // (2 * stages - 1), (1, architecture.window, architecture.window)
        after = range(side, 2 * side if stages > 1 else side)
        self.before = stack(architecture, lattice, condition_width, range(side), window)
        self.after = stack(architecture, lattice, condition_width, after, window)
        self.coarser: Swin | None = None
        if stages > 1:
            width = lattice.merged * architecture.width
            self.patches = Patches(lattice, 2)
            self.merge = nn.Sequential(nn.LayerNorm(4 * width), hidden_linear(4 * width, 2 * width))
            self.expand = nn.Sequential(
                nn.LayerNorm(2 * width), hidden_linear(2 * width, 4 * width)
            )
            left = depth - 2 * side, stages - 1
            self.coarser = Swin(architecture, lattice.halved(), condition_width, left)

    def forward(self, tokens: Tensor, condition: Tensor, frames: Frames) -> Tensor:
        tokens = self.before(tokens, condition, frames)
        if self.coarser:
            merged = self.merge(self.patches.cut(tokens).flatten(2)).to(tokens.dtype)
            coarse = self.expand(self.coarser(merged, condition, frames))
            tokens = tokens + self.patches.join(coarse)
        result: Tensor = self.after(tokens, condition, frames)
        return result


class _Rescaling(nn.Module):
    """Merges 2 x 2 tokens of each layer into one of twice the width, and splits them again."""

    def __init__(self, lattice: Lattice, width: int) -> None:
        super().__init__()
        self.patches, self.layers = Patches(lattice, 2), lattice.layers
        self.merge = nn.Sequential(
            nn.LayerNorm(4 * width), hidden_linear(4 * width, 2 * width, False)
        )
        self.spread = hidden_linear(2 * width, 4 * width, False)
        self.settle = nn.Sequential(nn.LayerNorm(width), hidden_linear(width, width, False))

    def down(self, tokens: Tensor) -> Tensor:
        merged = self.merge(self.patches.cut(self._by_layer(tokens)).flatten(2))
        return torch.reshape(merged, (len(tokens), -1, merged.shape[-1])).to(tokens.dtype)

    def up(self, tokens: Tensor) -> Tensor:
        split = self.settle(self.patches.join(self.spread(self._by_layer(tokens))))
        return torch.reshape(split, (len(tokens), -1, split.shape[-1])).to(tokens.dtype)

    def _by_layer(self, tokens: Tensor) -> Tensor:
        return tokens.reshape(len(tokens) * self.layers, -1, tokens.shape[-1])


class Swin3d(nn.Module):
    """Aurora's U-Net. Only the first stage has a skip; it is also appended, doubling the width."""

    def __init__(self, architecture: Architecture, lattice: Lattice, condition_width: int) -> None:
        super().__init__()
        each = max(architecture.depth // (2 * architecture.stages), 1)
        depths = architecture.stage_depths or (each,) * architecture.stages
        window = (2, architecture.window, 2 * architecture.window)
        self.down, self.up = nn.ModuleList(), nn.ModuleList()
        rescalings = []
        for stage, depth in enumerate(depths):
            if stage:
                rescalings.append(_Rescaling(lattice, lattice.merged * architecture.width))
                lattice = lattice.halved()
            for side, blocks in ((self.down, range(depth)), (self.up, range(depth, 2 * depth))):
                side.append(stack(architecture, lattice, condition_width, blocks, window))
        self.rescalings = nn.ModuleList(rescalings)

    def forward(self, tokens: Tensor, condition: Tensor, frames: Frames) -> Tensor:
        rescalings = [module for module in self.rescalings if isinstance(module, _Rescaling)]
        tokens = skip = self.down[0](tokens, condition, frames)
        for rescaling, stage in zip(rescalings, self.down[1:], strict=True):
            tokens = stage(rescaling.down(tokens), condition, frames)
        for rescaling, stage in zip(rescalings[::-1], self.up[:0:-1], strict=True):
            tokens = rescaling.up(stage(tokens, condition, frames))
        tokens = self.up[0](tokens + skip if rescalings else tokens, condition, frames)
        return torch.cat([tokens, skip], -1)
