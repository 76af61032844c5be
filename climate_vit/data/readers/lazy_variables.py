"""xarray variables whose values are computed only when, and only where, they are read."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import xarray as xr
from xarray.core import indexing

from climate_vit.data.conventions.fill_values import without_fills

_POINTS_AT_ONCE = 4 * 2**20


def lazy_variable(
    sizes: Mapping[str, int],
    read: Callable[..., np.ndarray],
    attrs: Mapping[Any, Any],
    encoding: Mapping[Any, Any],
) -> xr.Variable:
    """A float32 variable. `read` takes an array of indexes for each axis, and keeps every axis."""
    array = indexing.LazilyIndexedArray(_ComputedArray(tuple(sizes.values()), read))
    return xr.Variable(tuple(sizes), array, dict(attrs), dict(encoding))


class _ComputedArray(xr.backends.BackendArray):
    def __init__(self, shape: tuple[int, ...], read: Callable[..., np.ndarray]) -> None:
        self.shape, self.dtype, self._read = shape, np.dtype(np.float32), read

    def __getitem__(self, key: indexing.ExplicitIndexer) -> np.ndarray:
        support = indexing.IndexingSupport.OUTER
        return indexing.explicit_indexing_adapter(key, self.shape, support, self._outer)

    def _outer(self, key: tuple[Any, ...]) -> np.ndarray:
        indexes = [np.arange(size)[each] for size, each in zip(self.shape, key, strict=True)]
        values = self._read(*map(np.atleast_1d, indexes))
        return values.reshape([len(each) for each in indexes if each.ndim])


def as_maps(
    points: xr.Variable,
    dim: str,
    sizes: Mapping[str, int],
    to_maps: Callable[[np.ndarray], np.ndarray],
) -> xr.Variable:
    """A variable on a list of points along `dim`, with rows and columns of `sizes` in its place.

    `to_maps` takes (map, point) values to (map, row, column).
    """
    outer = {str(name): size for name, size in points.sizes.items() if name != dim}

    def read(*indexes: np.ndarray) -> np.ndarray:
        *along, rows, columns = indexes
        maps = np.empty([len(each) for each in indexes], np.float32)
        # All points are read however small the region, so a long read goes in parts.
        for part in _parts(maps.shape[:-2], points.sizes[dim]):
            selection = {name: each[n] for name, each, n in zip(outer, along, part, strict=True)}
            values = points.isel(selection).compute().transpose(*outer, dim).values
            values = without_fills(values.reshape(-1, 1, values.shape[-1]), points)[:, 0]
            cropped = to_maps(values).take(rows, 1).take(columns, 2)
            maps[part] = cropped.reshape(maps[part].shape)
        return maps

    return lazy_variable({**outer, **sizes}, read, points.attrs, points.encoding)


def _parts(shape: tuple[int, ...], points: int) -> list[tuple[slice, ...]]:
    """Blocks of maps, cut along the first axis."""
    if not shape:
        return [()]
    length = max(_POINTS_AT_ONCE // max(math.prod(shape[1:]) * points, 1), 1)
    others = (slice(None),) * (len(shape) - 1)
    return [(slice(first, first + length), *others) for first in range(0, shape[0], length)]
