"""A convolutional U-Net as a plug-in: climate-vit train DATA --plugin unet.py model=unet."""

import torch
from torch import Tensor, nn
from torch.nn.functional import avg_pool2d, gelu, interpolate, pad

import climate_vit as cv


class Block(nn.Module):
    """Two convolutions beside a skip. Round a globe, longitude wraps."""

    def __init__(self, width: int, periodic: bool) -> None:
        super().__init__()
        self.sideways = "circular" if periodic else "replicate"
        self.norm = nn.GroupNorm(1, width)
        self.first, self.second = nn.Conv2d(width, width, 3), nn.Conv2d(width, width, 3)
        cv.declare(self, "block")  # optional: recompute, compile and shard block by block

    def padded(self, maps: Tensor) -> Tensor:
        return pad(pad(maps, (1, 1, 0, 0), self.sideways), (0, 0, 1, 1), "replicate")

    def forward(self, maps: Tensor) -> Tensor:
        hidden = gelu(self.first(self.padded(self.norm(maps))))
        return maps + self.second(self.padded(hidden))


class UNet(nn.Module):
    def __init__(self, inputs: int, outputs: int, periodic: bool, width: int, levels: int) -> None:
        super().__init__()
        self.read = nn.Conv2d(inputs, width, 1)
        self.down = nn.ModuleList(Block(width, periodic) for _ in range(levels))
        self.up = nn.ModuleList(Block(width, periodic) for _ in range(levels))
        self.write = nn.Conv2d(width, outputs, 1)
        for parameter in self.write.parameters():
            torch.nn.init.zeros_(parameter)  # so that it begins as persistence

    def forward(self, inputs: Tensor) -> Tensor:
        maps, skips = self.read(inputs), []
        for block in self.down:
            skips.append(block(maps))
            maps = avg_pool2d(skips[-1], 2, ceil_mode=True)
        for block, skip in zip(self.up, reversed(skips), strict=True):
            maps = block(skip + interpolate(maps, skip.shape[-2:], mode="bilinear"))
        return self.write(maps)


@cv.register_network("unet")
def unet(
    in_channels: int, out_channels: int, grid: cv.Grid, width: int = 32, levels: int = 3
) -> nn.Module:
    return UNet(in_channels, out_channels, grid.periodic, width, levels)
