"""Reading the southern hemisphere in a mirror, so that one set of weights serves both.

The atmosphere obeys the same laws after a reflection in the equator, if northward winds and
vorticities change their sign. Without the mirror, a network must learn each law twice, with
cyclones that turn one way and the other. `Patches` and `Halo` reverse the rows; this module
chooses those rows, and the signs. Tables by latitude still tell the hemispheres apart.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

from climate_vit.channels import Channel
from climate_vit.grid import Grid
from climate_vit.model.network.patches import Lattice

# Stored weights depend on this set. A variable that is not in it is only learnt more slowly.
_REVERSED = frozenset({"v", "v10", "v100", "vo", "pv"})


def southern_rows(grid: Grid) -> int:
    """The number of first rows that lie wholly south of the equator."""
    latitude, _ = grid.places
    return int((latitude < 0).all(1).cumprod().sum())


def mirror_signs(channels: Sequence[Channel], tokens: Lattice) -> Tensor | None:
    """(token, channel): -1 where the mirror reverses a channel, else 1. None if all are 1."""
    reversed_ = [place for place, channel in enumerate(channels) if channel.variable in _REVERSED]
    if not (reversed_ and tokens.mirrored):
        return None
    signs = torch.ones(tokens.size, len(channels))
    signs[: tokens.mirrored * tokens.columns, reversed_] = -1
    return signs
