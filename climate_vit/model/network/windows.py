"""Attention windows that wrap round a globe, and never across a region's edge or a pole."""

from collections import defaultdict
from itertools import pairwise, product

import numpy as np
import torch
from torch import Tensor, nn

from climate_vit.model.network.patches import Lattice


def _runs(length: int, window: int, shifted: bool, wraps: bool) -> list[np.ndarray]:
    """Divide one axis evenly into runs of at most `window` places."""
    count = -(-length // window)
    cuts = [round(run * length / count) for run in range(count + 1)]
    if shifted and count > 1:
        cuts = [cut + length // count // 2 for cut in cuts]
        if not wraps:
            cuts = [0, *cuts[:-1], length]
    return [np.arange(first, stop) % length for first, stop in pairwise(cuts) if stop > first]


class Windows(nn.Module):
    """A partition of the tokens. Every token lies in exactly one window.

    Windows of one size go together, so none is padded: flash attention takes no mask.
    """

    members: Tensor
    places: Tensor

    def __init__(self, lattice: Lattice, window: tuple[int, int, int], shifted: bool) -> None:
        """`window` is the most layers, rows and columns in one."""
        super().__init__()
        by_size = defaultdict(list)
        for layers, rows, columns in product(
            _runs(lattice.layers, window[0], shifted, False),
            _runs(lattice.rows, window[1], shifted, False),
            _runs(lattice.columns, window[2], shifted, bool(lattice.circumference)),
        ):
            tokens = (
                layers[:, None, None] * lattice.size + rows[:, None] * lattice.columns + columns
            )
            by_size[tokens.size].append(tokens.ravel())
        self.counts = {size: len(windows) for size, windows in by_size.items()}
        members = np.concatenate([tokens for windows in by_size.values() for tokens in windows])
        self.register_buffer("members", torch.tensor(members), persistent=False)
        self.register_buffer("places", torch.tensor(members.argsort()), persistent=False)

    def split(self, tokens: Tensor) -> list[Tensor]:
        """(batch, token, ...) to a (batch x window, place, ...) for each size of window."""
        lengths = [size * count for size, count in self.counts.items()]
        groups = tokens.index_select(1, self.members).split(lengths, 1)
        return [
            group.reshape(-1, size, *tokens.shape[2:])
            for group, size in zip(groups, self.counts, strict=True)
        ]

    def merge(self, windows: list[Tensor], batch: int) -> Tensor:
        """The inverse of `split`."""
        groups = [group.reshape(batch, -1, *group.shape[2:]) for group in windows]
        return torch.cat(groups, 1).index_select(1, self.places)
