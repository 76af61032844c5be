"""Ridge regression from coarse maps and the clock to every fine cell.

A small domain is one tile, which reads the whole coarse map. A large one is cut into tiles that
each read a window around them, so that time and memory grow in proportion to the grid.
"""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from climate_vit.grid import Grid

_MOST_PREDICTORS = 512
_FEWEST_CELLS = 9  # of a window
_SAMPLES_PER_PREDICTOR = 4
_MOST_WEIGHTS = 2**25  # unless the fewest cells need more
_SUMS_AT_ONCE = 2**24
_RIDGES = 10.0 ** np.arange(-7.0, 2.5, 0.5)  # for each sample, of predictors with variance 1

# Each call runs through the same samples: (sample, input, row, column) standardised coarse maps,
# (sample, term) predictors from the clock, and (sample, output, row, column) fine targets.
Chunks = Callable[[], Iterator[tuple[Tensor, Tensor, Tensor]]]


class Tiling(NamedTuple):
    """Flat indexes of cells. A tile at an edge repeats its last row or column.

    windows: (tile, coarse cell) that each tile reads
    cells: (tile, fine cell) that it predicts
    places: (fine cell,), where it is in the flattened `cells`
    """

    windows: Tensor
    cells: Tensor
    places: Tensor


def affords_all_channels(inputs: int, outputs: int, fine: Grid) -> bool:
    """Whether every output can read every input on the smallest window."""
    predictors = _FEWEST_CELLS * inputs
    return predictors <= _MOST_PREDICTORS and predictors * outputs * fine.size <= _MOST_WEIGHTS


def window_size(inputs: int, outputs: int, fine: Grid, samples: float = math.inf) -> int:
    """The most coarse cells that a tile may read. `outputs` counts those of the whole model."""
    predictors = min(
        _MOST_PREDICTORS, _MOST_WEIGHTS / (outputs * fine.size), samples / _SAMPLES_PER_PREDICTOR
    )
    fewest = _FEWEST_CELLS if _FEWEST_CELLS * inputs <= _MOST_PREDICTORS else 1
    return max(int(predictors / inputs), fewest)


def tiling_of(coarse: Grid, fine: Grid, window: int) -> Tiling:
    """Square tiles, half as wide as their windows, which hold at most `window` cells."""
    if coarse.size <= window:
        every = torch.arange(fine.size)
        return Tiling(torch.arange(coarse.size)[None], every[None], every.clone())
    width = math.isqrt(window)
    located = coarse.locate(*np.broadcast_arrays(*fine.places))
    rows, columns = (np.asarray(each).ravel() for each in located[:2])
    covered = len(np.unique(rows.round() * coarse.shape[1] + columns.round()))
    side = max(round(math.sqrt(fine.size / covered) * max(width // 2, 1)), 1)
    down, across = (
        (np.arange(0, length, side)[:, None] + np.arange(min(side, length))).clip(max=length - 1)
        for length in fine.shape
    )
    cells = down[:, None, :, None] * fine.shape[1] + across[None, :, None, :]
    middles = cells[..., cells.shape[2] // 2, cells.shape[3] // 2].ravel()
    down = _runs(rows[middles], width, coarse.shape[0], wraps=False)
    across = _runs(columns[middles], width, coarse.shape[1], wraps=coarse.periodic)
    windows = down[:, :, None] * coarse.shape[1] + across[:, None, :]
    windows, cells = (each.reshape(len(middles), -1) for each in (windows, cells))
    places = np.unique(cells, return_index=True)[1]
    return Tiling(*map(torch.from_numpy, (windows, cells, places)))


def _runs(middles: np.ndarray, width: int, length: int, wraps: bool) -> np.ndarray:
    """(middle, place): `width` adjacent places on an axis, as centred as its ends allow."""
    width = min(width, length)
    firsts = np.round(middles - (width - 1) / 2).astype(int)
    firsts = firsts if wraps else firsts.clip(0, length - width)
    return np.asarray((firsts[:, None] + np.arange(width)) % length)


def _predictors(maps: Tensor, terms: Tensor, windows: Tensor) -> Tensor:
    """(tile, sample, predictor): each input on the tile's window, and then the terms."""
    values = maps.flatten(2)[:, :, windows].permute(2, 0, 1, 3).flatten(2)
    return torch.cat([values, terms.expand(len(windows), -1, -1)], -1)


def regressed(maps: Tensor, terms: Tensor, tiles: Tiling, weights: Tensor, fine: Grid) -> Tensor:
    """(sample, output, row, column), from (tile, predictor, output, fine cell) `weights`."""
    by_tile = _predictors(maps, terms, tiles.windows) @ weights.flatten(2)
    values = by_tile.unflatten(2, weights.shape[2:]).permute(1, 2, 0, 3).flatten(2)
    return values.index_select(2, tiles.places).unflatten(2, fine.shape)


def fit_weights(train: Chunks, val: Chunks, tiles: Tiling) -> Tensor:
    """The weights of `regressed`. Each tile and output takes the ridge that validates best."""
    maps, terms, targets = next(train())
    predictors = maps.shape[1] * tiles.windows.shape[1] + terms.shape[1]
    sums = predictors * (predictors + targets.shape[1] * tiles.cells.shape[1])
    length = max(_SUMS_AT_ONCE // sums, 1)
    groups = zip(tiles.windows.split(length), tiles.cells.split(length), strict=True)
    return torch.cat([_solved(_products(train, *some), _products(val, *some)) for some in groups])


def _products(chunks: Chunks, windows: Tensor, cells: Tensor) -> tuple[Tensor, Tensor]:
    """The mean products of the predictors with themselves, and with the targets, in float64.

    They are (tile, predictor, predictor) and (tile, predictor, output, fine cell).
    """
    gram, cross, count = torch.zeros(0), torch.zeros(0), 0
    for maps, terms, targets in chunks():
        known = _predictors(maps, terms, windows).double()
        wanted = targets.flatten(2)[:, :, cells].permute(2, 0, 1, 3).double()
        if not count:
            tiles, _, size = known.shape
            gram, cross = (
                known.new_zeros(tiles, size, size),
                known.new_zeros(tiles, size, *wanted.shape[2:]),
            )
        gram.baddbmm_(known.mT, known)
        cross.flatten(2).baddbmm_(known.mT, wanted.flatten(2))
        count += len(maps)
    return gram.div_(count), cross.div_(count)


def _solved(train: tuple[Tensor, Tensor], val: tuple[Tensor, Tensor]) -> Tensor:
    """In the predictors' eigenvectors, trying a ridge needs no new solution."""
    variances, vectors = torch.linalg.eigh(train[0])
    cross, val_cross = ((vectors.mT @ each[1].flatten(2)).view_as(each[1]) for each in (train, val))
    val_gram = vectors.mT @ val[0] @ vectors
    # The squared error in validation, less a constant, is a quadratic form in the gains.
    gains = 1 / (variances.clamp(min=0)[:, None] + torch.from_numpy(_RIDGES)[:, None])
    linear = torch.einsum("tpoc,tpoc->top", cross, val_cross)
    errors = []
    for output in range(cross.shape[2]):
        own = cross[:, :, output]
        quadratic = ((gains @ (val_gram * (own @ own.mT))) * gains).sum(-1)
        errors.append(quadratic - 2 * (gains * linear[:, None, output]).sum(-1))
    best = gains.take_along_dim(torch.stack(errors, 1).argmin(-1)[..., None], 1)
    return (vectors @ (best.mT[..., None] * cross).flatten(2)).view_as(cross).float()
