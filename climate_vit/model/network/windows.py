"""Attention windows that wrap round a globe, and never across a region's edge or a pole."""

from itertools import pairwise

import torch
from torch import Tensor, nn

from climate_vit.model.network.patches import Lattice


def _runs(length: int, window: int, shifted: bool, wraps: bool) -> Tensor:
    """Divide one axis evenly into runs of at most `window`: (run, place), padded with -1."""
    count = -(-length // window)
    cuts = [round(run * length / count) for run in range(count + 1)]
    if shifted and count > 1:
        cuts = [cut + length // count // 2 for cut in cuts]
        if not wraps:
            cuts = [0, *cuts[:-1], length]
    runs = [torch.arange(a, b, device="cpu") % length for a, b in pairwise(cuts) if b > a]
    return nn.utils.rnn.pad_sequence(runs, batch_first=True, padding_value=-1)


class Windows(nn.Module):
    """A partition of the tokens. Every token lies in exactly one window."""

    members: Tensor
    places: Tensor
    occupied: Tensor

    def __init__(self, lattice: Lattice, window: tuple[int, int, int], shifted: bool) -> None:
        """`window` is the most layers, rows and columns in one."""
        super().__init__()
        # (layer run, row run, column run, layer, row, column)
        layers = _runs(lattice.layers, window[0], shifted, False)[:, None, None, :, None, None]
        rows = _runs(lattice.rows, window[1], shifted, False)[:, None, None, :, None]
        columns = _runs(lattice.columns, window[2], shifted, bool(lattice.circumference))
        columns = columns[:, None, None, :]
        occupied = ((layers >= 0) & (rows >= 0) & (columns >= 0)).flatten(3).flatten(0, 2)
        members = (layers * lattice.size + rows * lattice.columns + columns).flatten().clamp(min=0)
        taken = occupied.flatten().nonzero()[:, 0]
        self.register_buffer("members", members, persistent=False)
        self.register_buffer("places", taken[members[taken].argsort()], persistent=False)
        self.register_buffer("occupied", occupied, persistent=False)

    def split(self, tokens: Tensor) -> Tensor:
        """(batch, token, ...) to (batch x window, place, ...)."""
        return tokens.index_select(1, self.members).unflatten(1, self.occupied.shape).flatten(0, 1)

    def merge(self, windows: Tensor) -> Tensor:
        """The inverse of `split`."""
        places = windows.unflatten(0, (-1, len(self.occupied))).flatten(1, 2)
        return places.index_select(1, self.places)

    def key_mask(self, batch: int) -> Tensor:
        """(batch x window, 1, 1, place): false for padding."""
        return self.occupied.repeat(batch, 1)[:, None, None]
