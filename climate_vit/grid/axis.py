"""One axis of a grid: the ascending centres of its rows, or of its columns."""

import numpy as np


def clean(values: np.ndarray) -> np.ndarray:
    """Float64 without the noise of storage: 0.1 from float32, 0 from 1e-13."""
    if values.dtype == np.float32:
        values = values.astype(str)
    return np.asarray(values.astype(np.float64).round(6) + 0.0)


def cell_edges(centres: np.ndarray) -> np.ndarray:
    """Edges midway between ascending centres, the outer ones half a cell out."""
    if len(centres) == 1:
        return centres[0] + np.array([-0.5, 0.5])
    middle = (centres[1:] + centres[:-1]) / 2
    return np.concatenate([[2 * centres[0] - middle[0]], middle, [2 * centres[-1] - middle[-1]]])


def axis_at(centres: np.ndarray, indexes: np.ndarray) -> np.ndarray:
    """The axis at fractional indexes. Beyond its ends, it goes on with the outer cells' widths."""
    widths = np.diff(cell_edges(centres))
    within = np.clip(indexes, 0, len(centres) - 1)
    beyond = (indexes - within) * np.where(indexes < 0, widths[0], widths[-1])
    return np.asarray(np.interp(within, np.arange(len(centres)), centres) + beyond)


def block_centres(centres: np.ndarray, side: int) -> np.ndarray:
    """The mean of each whole block of `side` centres."""
    return clean(centres[: len(centres) // side * side].reshape(-1, side).mean(1))
