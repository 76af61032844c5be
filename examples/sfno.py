"""A spherical Fourier neural operator (Bonev et al. 2023) as a plug-in, for global grids.

pip install 'torch-harmonics<0.9'
climate-vit train DATA --plugin sfno.py model=sfno
"""

import torch
from torch import Tensor, nn
from torch.nn.functional import gelu
from torch_harmonics import InverseRealSHT, RealSHT

import climate_vit as cv


class Block(nn.Module):
    """A convolution on the sphere, which is a matrix for each degree, and then an MLP."""

    def __init__(self, width: int, analyse: RealSHT, synthesise: InverseRealSHT) -> None:
        super().__init__()
        self.analyse, self.synthesise = analyse, synthesise
        self.norm = nn.GroupNorm(1, width)
        self.filter = nn.Parameter(torch.randn(analyse.lmax, width, width, 2) / (2 * width) ** 0.5)
        self.beside = nn.Conv2d(width, width, 1)
        self.first, self.second = nn.Conv2d(width, 2 * width, 1), nn.Conv2d(2 * width, width, 1)
        cv.declare(self, "block")

    def forward(self, maps: Tensor) -> Tensor:
        normed = self.norm(maps)
        with torch.autocast(maps.device.type, enabled=False):
            waves = self.analyse(normed.float())
            waves = torch.einsum("bilm,lio->bolm", waves, torch.view_as_complex(self.filter))
            filtered = self.synthesise(waves)
        return maps + self.second(gelu(self.first(filtered + self.beside(normed))))


@cv.register_network("sfno")
def sfno(
    in_channels: int, out_channels: int, grid: cv.Grid, width: int = 48, depth: int = 3
) -> nn.Module:
    if not grid.periodic:
        raise ValueError("spherical harmonics need a global grid")
    # Rows that stop short of the poles are taken for Gauss's, which lie within half a cell.
    rows = "equiangular" if abs(grid.latitude).max() > 89.99 else "legendre-gauss"
    degrees = min(grid.shape[0], grid.shape[1] // 2) * 2 // 3
    transforms = [kind(*grid.shape, degrees, degrees, rows) for kind in (RealSHT, InverseRealSHT)]
    read = nn.Conv2d(in_channels, width, 1)
    blocks = [Block(width, *(each.float() for each in transforms)) for _ in range(depth)]
    write = nn.Conv2d(width, out_channels, 1)
    for parameter in write.parameters():
        nn.init.zeros_(parameter)  # so that it begins as persistence
    return nn.Sequential(read, *blocks, write)
