"""The statistics and static fields of a trained model, carried to other channels or another grid.

Weights mean something only with the statistics that they were trained with.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from climate_vit.channels import Channel
from climate_vit.data.assembly.regrid import regridded
from climate_vit.grid import Grid
from climate_vit.grid.regridding import reached
from climate_vit.model.card import ModelCard
from climate_vit.model.step.climatology import coarsened, refined
from climate_vit.model.step.statistics import Statistics, map_moments
from climate_vit.model.step.stepper import Stepper


class Statics(NamedTuple):
    """`maps` is (static, row, column), and `moments` (2, static): means and deviations."""

    channels: tuple[Channel, ...]
    maps: Tensor
    moments: Tensor


def _on_grid(maps: Tensor, source: Grid, target: Grid) -> Tensor | None:
    if not reached(source, target).all():
        return None
    return torch.from_numpy(regridded(maps.numpy(), source, target).copy())


def inherited_statics(
    source: Stepper | None, grid: Grid, channels: Sequence[Channel], maps: Tensor
) -> Statics:
    """The static fields of the source model, and then the data's other ones.

    Where both have a field, the map is the data's and the moments are the source's.
    """
    own = zip(channels, maps, map_moments(maps).T, strict=True)
    found = {channel: (values, moments.float()) for channel, values, moments in own}
    if source:
        theirs, known = source.statistics, {}
        moved = _on_grid(theirs.statics, source.card.grid, grid)
        for place, channel in enumerate(source.card.statics):
            if channel in found:
                known[channel] = found[channel][0], theirs.static_moments[:, place]
            elif moved is not None:
                known[channel] = moved[place], theirs.static_moments[:, place]
        found = known | {channel: pair for channel, pair in found.items() if channel not in known}
    if not found:
        return Statics((), maps, torch.zeros(2, 0))
    values, moments = zip(*found.values(), strict=True)
    return Statics(tuple(found), torch.stack(values), torch.stack(moments, 1))


def inherited_moments(source: Stepper, card: ModelCard, own: Statistics) -> Statistics:
    """`own`, with the source's means and deviations for each channel that it has.

    Masks stay the data's. A light decoder's channel is normalised in a way of its own.
    """
    old, theirs = source.card, source.statistics
    mean, std, tendency_std = own.mean.clone(), own.std.clone(), own.tendency_std.clone()
    for column, channel in enumerate(card.all_channels):
        if channel not in old.all_channels or channel in (*old.decoded, *card.decoded):
            continue
        place = old.all_channels.index(channel)
        inherited = _on_grid(theirs.mean[place], old.grid, card.grid)
        if card.architecture.normalisation == "channel":
            inherited = theirs.mean[place].double().nanmean().float()
        if inherited is not None:
            mean[column] = torch.where((mean[column] + inherited).isnan(), mean[column], inherited)
        std[column] = theirs.std[place]
        if old.step == card.step:
            tendency_std[:, column] = theirs.tendency_std[: len(tendency_std), place]
    return replace(own, mean=mean, std=std, tendency_std=tendency_std)


def inherited_cycles(source: Stepper, card: ModelCard) -> dict[str, Tensor]:
    """The source's cycle of each channel that it has, if that was fitted at the same hours."""
    old = source.card
    has_same_hours = (old.step, old.offset) == (card.step, card.offset)
    if not (has_same_hours and reached(old.grid, card.grid).all()):
        return {}
    names, cycles = {channel.name for channel in card.all_channels}, {}
    for name, cycle in source.climatology.cycles.items():
        if name not in names:
            continue
        before, after = old.coarsening.get(name, 1), card.coarsening.get(name, 1)
        if before != after or not old.grid.matches(card.grid):
            fine = refined(cycle[None], before, old.grid)[0].numpy()
            cycle = coarsened(torch.tensor(regridded(fine, old.grid, card.grid)), after)
        cycles[name] = cycle
    return cycles


def inherited_largest_anomaly(source: Stepper, card: ModelCard, own: Tensor) -> Tensor:
    """`own`, with the source's value for each channel that it has: its weights expect that."""
    theirs = dict(zip(source.card.all_channels, source.statistics.largest_anomaly, strict=True))
    pairs = zip(card.all_channels, own, strict=True)
    return torch.stack([theirs.get(channel, largest) for channel, largest in pairs])


def around_frozen(frozen: Stepper, card: ModelCard, own: Statistics) -> Statistics:
    """The frozen model's statistics, bit for bit, and `own` for the channels that it lacks."""
    theirs, known = frozen.statistics, frozen.card.all_channels
    mean, std, tendency_std = own.mean.clone(), own.std.clone(), own.tendency_std.clone()
    columns = [card.all_channels.index(channel) for channel in known]
    mean[columns], std[columns] = theirs.mean, theirs.std
    tendency_std[:, columns] = theirs.tendency_std
    names = {channel.name for channel in known}
    cycles = {name: cycle for name, cycle in own.cycles.items() if name not in names}
    return replace(
        theirs,
        mean=mean,
        std=std,
        tendency_std=tendency_std,
        cycles={**theirs.cycles, **cycles},
        largest_anomaly=own.largest_anomaly,
    )


def statistics_without_data(source: Stepper, card: ModelCard, statics: Statics) -> Statistics:
    """For a model that normalises by channel. New levels are interpolated in log pressure."""
    theirs, known = source.statistics, source.card.all_channels
    moved = _on_grid(theirs.mean, source.card.grid, card.grid)
    table = torch.stack([map_moments(theirs.mean)[0], theirs.std.double().log()], 1)
    means, stds, tendencies = [], [], []
    for channel in card.all_channels:
        is_known = channel in known
        mean, log_std = (
            table[known.index(channel)]
            if is_known
            else _between_levels(channel, source.card, table)
        )
        means.append(mean.float().expand(card.grid.shape))
        stds.append(log_std.exp())
        tendencies.append(stds[-1].float().expand(len(theirs.tendency_std)))
        if is_known:
            tendencies[-1] = theirs.tendency_std[:, known.index(channel)]
        if is_known and moved is not None:
            means[-1] = means[-1].masked_fill(moved[known.index(channel)].isnan(), torch.nan)
    return Statistics(
        torch.stack(means),
        torch.stack(stds).float(),
        torch.stack(tendencies, 1),
        statics.maps,
        statics.moments,
    )


def _between_levels(channel: Channel, card: ModelCard, table: Tensor) -> Tensor:
    """A row of `table` from the levels on either side or, beyond the outermost, the two nearest."""
    peers = [c for c in card.prognostic if c.variable == channel.variable and c.level]
    levels, wanted = np.log([peer.level or 1 for peer in peers]), np.log(channel.level or 1)
    above = int(np.clip(np.searchsorted(levels, wanted), 1, len(peers) - 1))
    share = (wanted - levels[above - 1]) / (levels[above] - levels[above - 1])
    first, second = (table[card.all_channels.index(peers[n])] for n in (above - 1, above))
    return first.lerp(second, float(share))
