"""Aurora's Fourier codes of position, scale, pressure, lead and time."""

import math

import numpy as np
import torch
from torch import Tensor

from climate_vit.grid import Grid

_RADIUS_KM = 6371.0


def _area(south: np.ndarray, north: np.ndarray, degrees: np.ndarray) -> np.ndarray:
    """In km², times a factor of pi that the published network has."""
    band = np.sin(np.deg2rad(north)) - np.sin(np.deg2rad(south))
    return np.asarray(math.pi * _RADIUS_KM**2 * band * np.deg2rad(degrees))


# The shortest and the longest wavelength of each code.
DEGREES = (0.01, 720.0)
SCALE = (float(_area(*np.array([89.99, 90, 0.01]))), 4 * math.pi * _RADIUS_KM**2)
HECTOPASCALS = (0.01, 1e5)
LEAD_HOURS = (1 / 60, 504.0)
CLOCK_HOURS = (1.0, 8766.0)


def precise(values: Tensor) -> Tensor:
    """In float64, which Apple's GPUs lack."""
    return (values.cpu() if values.is_mps else values).double()


def code(values: Tensor | np.ndarray, wavelengths: tuple[float, float], width: int) -> Tensor:
    """(..., width), sines then cosines. Float64 keeps the phase of a large value's short waves."""
    exact = precise(values if isinstance(values, Tensor) else torch.from_numpy(values))
    shortest, longest = map(math.log10, wavelengths)
    lengths = torch.logspace(shortest, longest, width // 2, dtype=exact.dtype, device=exact.device)
    phases = 2 * math.pi * exact[..., None] / lengths
    return torch.cat([phases.sin(), phases.cos()], -1).float()


def patch_codes(grid: Grid, patch_size: int, width: int) -> tuple[Tensor, Tensor]:
    """(token, width) codes of each patch's mean position, and of its size."""
    spans = []
    for axis in (grid.latitude, grid.longitude):
        patches = np.split(axis, range(patch_size, len(axis), patch_size))
        spans.append(np.array([(patch[0], patch.mean(), patch[-1]) for patch in patches]).T)
    (south, latitude, north), (west, longitude, east) = spans
    latitudes, longitudes = np.meshgrid(latitude, longitude % 360, indexing="ij")
    position = torch.cat([code(x.ravel(), DEGREES, width // 2) for x in (latitudes, longitudes)], 1)
    scale = np.sqrt(_area(south[:, None], north[:, None], east - west))
    return position, code(scale.ravel(), SCALE, width)
