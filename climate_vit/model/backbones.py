"""Stacks of blocks: the ViT with global attention, and the Swin U-Net."""

from torch import Tensor, nn

from climate_vit.model.architecture import Architecture
from climate_vit.model.attention import Attention
from climate_vit.model.blocks import Block
from climate_vit.model.patches import Lattice, Patches
from climate_vit.model.positions import Rotary
from climate_vit.model.windows import Windows


class Stack(nn.Module):
    """Blocks on one lattice. Each entry of `windows` makes a block; None attends globally."""

    def __init__(
        self,
        architecture: Architecture,
        lattice: Lattice,
        windows: list[Windows | None],
        condition_width: int,
        scale: int = 1,
    ) -> None:
        super().__init__()
        width, heads = scale * architecture.width, scale * architecture.heads
        rotary = Rotary(lattice, width // heads) if "rotary" in architecture.positions else None
        self.blocks = nn.ModuleList(
            Block(
                Attention(width, heads, rotary, partition),
                width,
                architecture.mlp_ratio,
                condition_width,
            )
            for partition in windows
        )

    def forward(self, tokens: Tensor, condition: Tensor) -> Tensor:
        for block in self.blocks:
            tokens = block(tokens, condition)
        return tokens


class SwinStage(nn.Module):
    """Blocks, then the coarser stages on merged patches with a skip round them, then blocks.

    Windows shift from each block of a stage to its next.
    """

    def __init__(
        self,
        architecture: Architecture,
        lattice: Lattice,
        condition_width: int,
        depth: int,
        stages: int,
        scale: int = 1,
    ) -> None:
        super().__init__()
        stages = min(stages, (depth + 1) // 2)
        side = depth // (2 * stages - 1)
        windows: list[Windows | None] = [
            Windows(lattice, architecture.window, shifted=index % 2 == 1)
            for index in range(side if stages == 1 else 2 * side)
        ]
        self.before = Stack(architecture, lattice, windows[:side], condition_width, scale)
        self.after = Stack(architecture, lattice, windows[side:], condition_width, scale)
        self.coarser: SwinStage | None = None
        if stages > 1:
            width = scale * architecture.width
            self.patches = Patches(lattice, 2)
            self.merge = nn.Sequential(nn.LayerNorm(4 * width), nn.Linear(4 * width, 2 * width))
            self.expand = nn.Sequential(nn.LayerNorm(2 * width), nn.Linear(2 * width, 4 * width))
            self.coarser = SwinStage(
                architecture,
                self.patches.tokens,
                condition_width,
                depth - 2 * side,
                stages - 1,
                2 * scale,
            )

    def forward(self, tokens: Tensor, condition: Tensor) -> Tensor:
        tokens = self.before(tokens, condition)
        if self.coarser:
            merged = self.merge(self.patches.cut(tokens).flatten(2)).to(tokens.dtype)
            tokens = tokens + self.patches.join(self.expand(self.coarser(merged, condition)))
        result: Tensor = self.after(tokens, condition)
        return result


def backbone(architecture: Architecture, lattice: Lattice, condition_width: int) -> nn.Module:
    if architecture.backbone == "swin":
        return SwinStage(
            architecture, lattice, condition_width, architecture.depth, architecture.stages
        )
    return Stack(architecture, lattice, [None] * architecture.depth, condition_width)
