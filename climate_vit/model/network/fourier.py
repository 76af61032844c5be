"""Aurora's Fourier codes of position, scale, pressure, lead and time."""

import math

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d

from climate_vit.grid import Grid, LatLonGrid
from climate_vit.grid.plane import places_of, unit_vectors

_RADIUS_KM = 6371.0


def _area(south: np.ndarray, north: np.ndarray, degrees: np.ndarray) -> np.ndarray:
    """In km², times a factor of pi that the published network has."""
    band = np.sin(np.deg2rad(north)) - np.sin(np.deg2rad(south))
    return np.asarray(math.pi * _RADIUS_KM**2 * band * np.deg2rad(degrees))


# The shortest and the longest wavelength of each code.
DEGREES = (0.01, 720.0)
SCALE = (float(_area(*np.array([89.99, 90, 0.01]))), 4 * math.pi * _RADIUS_KM**2)
# The published weights need these to the last bit: the shortest wave is 1e-7 of a patch's size.
_PUBLISHED_SCALE = (0.00010814085263058073, 511207893.39581096)
HECTOPASCALS = (0.01, 1e5)
LEAD_HOURS = (1 / 60, 504.0)
CLOCK_HOURS = (1.0, 8766.0)


def precise(values: Tensor) -> Tensor:
    """The values in float64; on the CPU if they are on an Apple GPU, which lacks that type."""
    return (values.cpu() if values.is_mps else values).double()


def code(values: Tensor | np.ndarray, wavelengths: tuple[float, float], width: int) -> Tensor:
    """(..., width), sines then cosines. Float64 keeps the phase of a large value's short waves."""
    exact = precise(values if isinstance(values, Tensor) else torch.from_numpy(values))
    shortest, longest = map(math.log10, wavelengths)
    lengths = torch.logspace(shortest, longest, width // 2, dtype=exact.dtype, device=exact.device)
    phases = 2 * math.pi * exact[..., None] / lengths
    return torch.cat([phases.sin(), phases.cos()], -1).float()


def patch_codes(grid: Grid, rows: np.ndarray, width: int) -> tuple[Tensor, Tensor]:
    """(token, width) codes of each patch's mean position, and of its size.

    `rows` is (token row, row within it), as `Patches` has it.
    """
    if not isinstance(grid, LatLonGrid):
        return _projected_patch_codes(grid, rows, width)
    size = rows.shape[1]
    latitudes = [grid.latitude[np.unique(own)] for own in rows]
    longitudes = np.split(grid.longitude, range(size, len(grid.longitude), size))
    (south, latitude, north), (west, longitude, east) = (
        np.array([(patch[0], patch.mean(), patch[-1]) for patch in axis]).T
        for axis in (latitudes, longitudes)
    )
    centres = np.meshgrid(latitude, longitude % 360, indexing="ij")
    position = torch.cat([code(x.ravel(), DEGREES, width // 2) for x in centres], 1)
    scale = np.sqrt(_area(south[:, None], north[:, None], east - west))
    return position, code(scale.ravel(), SCALE, width)


def _projected_patch_codes(grid: Grid, rows: np.ndarray, width: int) -> tuple[Tensor, Tensor]:
    """Where rows are not parallels, both codes come from the four outer cells of a patch."""
    size, count = rows.shape[1], grid.shape[1]
    columns = (np.arange(0, count, size)[:, None] + [0, size - 1]).clip(max=count - 1)
    corners = unit_vectors(*grid.place_of(rows[:, None, [0, -1], None], columns[:, None]))
    first, right, above, opposite = corners.reshape(-1, 4, 3).swapaxes(0, 1)
    latitude, longitude = places_of(first + right + above + opposite)
    position = torch.cat([code(x, DEGREES, width // 2) for x in (latitude, longitude % 360)], 1)
    area = np.linalg.norm(np.cross(opposite - first, above - right), axis=-1) / 2
    return position, code(np.sqrt(math.pi * _RADIUS_KM**2 * area), SCALE, width)


def published_patch_codes(grid: Grid, rows: np.ndarray, width: int) -> tuple[Tensor, Tensor]:
    """As `patch_codes`, rounded as the published Aurora rounds: in float32, in this order.

    The short waves of both codes depend on that rounding.
    """
    if not isinstance(grid, LatLonGrid):
        return _projected_patch_codes(grid, rows, width)
    size, count = rows.shape[1], len(grid.longitude)
    columns = torch.arange(-(-count // size) * size).clamp(max=count - 1).view(-1, size)
    latitude = torch.tensor(_evenly_spaced(grid.latitude)[rows]).float()
    longitude = torch.tensor(_evenly_spaced(grid.longitude))[columns]
    # A patch across the first meridian keeps its longitudes in order.
    longitude = (longitude - longitude[:, :1] // 360 * 360).float()
    cells = torch.meshgrid(latitude.flatten(), longitude.flatten(), indexing="ij")
    middle_row, middle_column = (avg_pool2d(axis[None], size).flatten() for axis in cells)
    position = torch.cat(
        [code(x, DEGREES, width // 2) for x in (middle_row, middle_column % 360)], 1
    )
    south, north = (
        edge[:, None].repeat(1, len(columns)).deg2rad() for edge in latitude.aminmax(dim=1)
    )
    west, east = (edge.deg2rad() for edge in longitude.aminmax(dim=1))
    area = _RADIUS_KM**2 * math.pi * (north.sin() - south.sin()) * (east - west)
    return position, code(area.sqrt().flatten(), _PUBLISHED_SCALE, width)


def _evenly_spaced(degrees: np.ndarray) -> np.ndarray:
    """An even axis without the rounding that a `Grid` gives its coordinates."""
    count = len(degrees)
    candidates = [np.arange(count) * 360 / count, np.linspace(degrees[0], degrees[-1], count)]
    return next((even for even in candidates if np.abs(even - degrees).max() < 2e-5), degrees)
