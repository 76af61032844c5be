"""The statistics and static fields of a trained model, carried to other channels or another grid.

Weights mean something only with the statistics that they were trained with.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from climate_vit.channels import Channel
from climate_vit.data.assembly.regrid import covers, regridded
from climate_vit.grid import Grid
from climate_vit.model.card import ModelCard
from climate_vit.model.step.stepper import Scales, Stepper, map_scales


def _moved(maps: Tensor, source: Grid, target: Grid) -> Tensor | None:
    if not covers(source, target):
        return None
    return torch.from_numpy(regridded(maps.numpy(), source, target).copy())


def inherited_statics(
    source: Stepper | None, grid: Grid, channels: Sequence[Channel], maps: Tensor
) -> tuple[tuple[Channel, ...], Tensor, Tensor]:
    """Static fields, their maps and their scales: the source's first, then the data's others.

    Where both have a field, the map is the data's and the scale the source's.
    """
    own = zip(channels, maps, map_scales(maps).T, strict=True)
    found = {channel: (values, scale.float()) for channel, values, scale in own}
    if source:
        scales, known = source.scales, {}
        moved = _moved(scales.statics, source.card.grid, grid)
        for n, channel in enumerate(source.card.statics):
            if channel in found or moved is not None:
                values = found[channel][0] if channel in found or moved is None else moved[n]
                known[channel] = values, scales.static_scales[:, n]
        found = known | {channel: pair for channel, pair in found.items() if channel not in known}
    if not found:
        return (), maps, torch.zeros(2, 0)
    values, pairs = zip(*found.values(), strict=True)
    return tuple(found), torch.stack(values), torch.stack(pairs, 1)


def inherit(source: Stepper, card: ModelCard, own: Scales) -> Scales:
    """`own`, with the source's statistics for each channel that it has. Masks stay the data's."""
    theirs = source.scales
    mean, spread, change = (part.float().clone() for part in (own.mean, own.spread, own.change))
    maps = _moved(theirs.mean, source.card.grid, card.grid)
    if card.architecture.normalisation == "channel":
        maps = (
            theirs.mean.double().nanmean((1, 2), keepdim=True).float().expand(-1, *card.grid.shape)
        )
    for column, channel in enumerate(card.channels):
        decoded = channel not in card.inputs
        if channel not in (source.card.channels if decoded else source.card.inputs):
            continue
        place = source.card.channels.index(channel)
        if maps is not None and not decoded:
            mean[column] = torch.where(
                (mean[column] + maps[place]).isnan(), mean[column], maps[place]
            )
        spread[column] = theirs.spread[place]
        if source.card.step == card.step:
            change[:, column] = theirs.change[:, place]
    return Scales(mean, spread, change, own.statics, own.static_scales)


def inherit_cycle(source: Stepper, card: ModelCard, own: Scales) -> Scales:
    """`own`, with the source's cycle for each channel that it has, if it was at the same hours."""
    old, cycle = source.card, own.cycle.clone()
    if not (len(cycle) and len(source.cycle)) or (old.step, old.offset) != (card.step, card.offset):
        return own
    maps = _moved(source.scales.cycle, old.grid, card.grid)
    for column, channel in enumerate(card.channels):
        if maps is not None and channel in old.channels:
            cycle[:, column] = maps[:, old.channels.index(channel)] * own.mean[column].isfinite()
    return replace(own, cycle=cycle)


def scales_without_data(source: Stepper, card: ModelCard, statics: tuple[Tensor, Tensor]) -> Scales:
    """For a model that normalises by channel. New levels are interpolated in log pressure."""
    theirs, known = source.scales, source.card.inputs
    masks = _moved(theirs.mean, source.card.grid, card.grid)
    table = torch.stack([theirs.mean.double().nanmean((1, 2)), theirs.spread.double().log()], 1)
    means, spreads = [], []
    for channel in card.channels:
        if channel in known:
            mean, log_spread = table[known.index(channel)]
            hole = 0 if masks is None else 0 * masks[known.index(channel)]
        else:
            peers = [n for n, c in enumerate(known) if c.variable == channel.variable and c.level]
            levels = np.log([known[n].level or 1 for n in peers])
            wanted = np.log(channel.level or 1)
            # The levels on either side or, beyond the outermost, the two nearest.
            above = int(np.clip(np.searchsorted(levels, wanted), 1, len(peers) - 1))
            share = (wanted - levels[above - 1]) / (levels[above] - levels[above - 1])
            mean, log_spread = table[peers[above - 1]].lerp(table[peers[above]], float(share))
            hole = 0
        means.append(mean.float().expand(card.grid.shape) + hole)
        spreads.append(log_spread.exp())
    spread = torch.stack(spreads)
    change = spread.repeat(len(theirs.change), 1)
    for column, channel in enumerate(card.channels):
        if channel in known:
            change[:, column] = theirs.change[:, known.index(channel)]
    return Scales(torch.stack(means), spread, change, *statics)
