"""The climatology of a date and hour: a mean, harmonics of the year and the day, and a trend."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import avg_pool2d, interpolate, pad

from climate_vit.channels import Channel
from climate_vit.grid import Grid
from climate_vit.model.card import ModelCard
from climate_vit.model.columns import columns_of
from climate_vit.model.devices import without_autocast
from climate_vit.model.network.clock import phases
from climate_vit.model.surplus_row import has_surplus_row
from climate_vit.times import Calendar


def terms(card: ModelCard, time: Tensor, calendar: Calendar) -> Tensor:
    """The (..., term) predictors at int64 seconds: constant, annual and daily waves, and trend.

    A model without seasons or a trend lacks those terms. The trend is held beyond its ends.
    """
    day, year = phases(time, calendar)
    yearly = [torch.ones_like(day)]
    if card.architecture.season:
        yearly += [wave(n * year) for n in (1, 2) for wave in (torch.sin, torch.cos)]
    daily = [wave(n * day) for n in (1, 2) for wave in (torch.sin, torch.cos)]
    found = [*yearly, *(season * hour for season in yearly[:3] for hour in daily)]
    if card.trend:
        first, last = card.trend
        found.append(((time - first) / (last - first)).clamp(0, 1) - 0.5)
    return torch.stack(found, -1)


def term_count(card: ModelCard) -> int:
    return terms(card, torch.zeros((), dtype=torch.int64), Calendar()).shape[-1]


def slow_terms(card: ModelCard) -> list[int]:
    """The places of the terms that do not change with the hour."""
    yearly = range(5 if card.architecture.season else 1)
    return [*yearly, term_count(card) - 1] if card.trend else [*yearly]


def coarsened(maps: Tensor, coarsening: int) -> Tensor:
    """(..., channel, row, column) to the means of blocks of `coarsening` cells a side."""
    return avg_pool2d(maps, coarsening, ceil_mode=True) if coarsening > 1 else maps


def refined(maps: Tensor, coarsening: int, grid: Grid) -> Tensor:
    """(map, channel, row, column) from blocks of `coarsening` cells a side to the grid."""
    if coarsening == 1:
        return maps
    padded = pad(maps, (1, 1, 0, 0), "circular" if grid.periodic else "replicate")
    fine = interpolate(padded, scale_factor=coarsening, mode="bilinear")
    rows, columns = grid.shape
    return fine[..., :rows, coarsening : coarsening + columns]


class _Cycles(nn.Module):
    """The cycles of the channels that share a coarsening."""

    maps: Tensor

    def __init__(
        self, card: ModelCard, channels: Sequence[Channel], cycles: Mapping[str, Tensor]
    ) -> None:
        super().__init__()
        self.names = [channel.name for channel in channels]
        self.columns = columns_of(channels, card.all_channels)
        self.coarsening, self.grid = card.coarsening.get(self.names[0], 1), card.grid
        maps = torch.stack([cycles[name].float() for name in self.names], 1)
        self.register_buffer("maps", maps, persistent=False)

    def forward(self, weights: Tensor) -> Tensor:
        """(time, term) to (time, channel, row, column)."""
        with without_autocast(weights):
            departures = torch.tensordot(weights.to(self.maps), self.maps, 1)
        return refined(departures, self.coarsening, self.grid)


class HarmonicClimatology(nn.Module):
    """The physical climatology of all the card's channels. In masked cells it means nothing.

    known: the cells that the training data had
    valid: those of them that the network reads and forecasts, which a surplus row is not
    """

    mean: Tensor
    known: Tensor
    valid: Tensor
    zonal_maps: Tensor

    def __init__(self, card: ModelCard, mean: Tensor, cycles: Mapping[str, Tensor]) -> None:
        super().__init__()
        self.card = card
        self.register_buffer("known", mean.isfinite(), persistent=False)
        self.register_buffer("valid", self.known.clone(), persistent=False)
        if has_surplus_row(card):
            self.valid[:, 0] = False
        self.register_buffer("mean", mean.float().nan_to_num().contiguous(), persistent=False)
        self.has_mask = not self.valid.all()
        by_coarsening = defaultdict(list)
        for channel in card.all_channels:
            if channel.name in cycles:
                by_coarsening[card.coarsening.get(channel.name, 1)].append(channel)
        self.groups = nn.ModuleList(_Cycles(card, some, cycles) for some in by_coarsening.values())
        if card.architecture.zonal_inputs:
            self.register_buffer("zonal_maps", self._zonal_maps(), persistent=False)

    @property
    def masked_mean(self) -> Tensor:
        """The mean, with NaN where the data is masked. A surplus row is kept, for other grids."""
        return torch.where(self.known, self.mean, torch.nan) if self.has_mask else self.mean

    @property
    def cycles(self) -> dict[str, Tensor]:
        return {
            name: maps
            for group in self.groups
            if isinstance(group, _Cycles)
            for name, maps in zip(group.names, group.maps.unbind(1), strict=True)
        }

    def at(self, time: Tensor, calendar: Calendar) -> Tensor:
        """(..., channel, row, column) at int64 seconds. It may be a view: do not write to it."""
        if not self.groups:
            return self.mean.expand(*time.shape, *self.mean.shape)
        return self._summed(terms(self.card, time, calendar)).add_(self.mean)

    def zonal_at(self, time: Tensor, calendar: Calendar) -> Tensor:
        """As `at`, but all save the daily cycle is averaged along each circle of latitude."""
        weights, slow = terms(self.card, time, calendar), slow_terms(self.card)
        with without_autocast(time):
            zonal = torch.tensordot(weights[..., slow].to(self.zonal_maps), self.zonal_maps, 1)
        if not self.groups:
            return zonal
        weights[..., slow] = 0
        return self._summed(weights).add_(zonal)

    def _zonal_maps(self) -> Tensor:
        """(slow term, channel, row, 1). The mean is part of the first."""

        def zonal_mean(maps: Tensor) -> Tensor:
            cells = self.valid.sum(-1, keepdim=True).clamp(min=1)
            return torch.where(self.valid, maps, 0.0).sum(-1, keepdim=True) / cells

        slow = torch.eye(term_count(self.card))[slow_terms(self.card)]
        maps = self.mean.new_zeros(len(slow), *self.mean.shape[:2], 1)
        maps[0] = zonal_mean(self.mean)
        if self.groups:
            maps += torch.stack([zonal_mean(self._summed(term)) for term in slow])
        return maps

    def change(self, first: Tensor, last: Tensor, calendar: Calendar) -> Tensor:
        """(..., channel, row, column): `at(last)` less `at(first)`."""
        if not self.groups:
            return self.mean.new_zeros(()).expand(*last.shape, *self.mean.shape)
        return self._summed(terms(self.card, last, calendar) - terms(self.card, first, calendar))

    def _summed(self, weights: Tensor) -> Tensor:
        """(..., term) to the weighted sum of the cycles."""
        by_time, shape = weights.reshape(-1, weights.shape[-1]), self.mean.shape
        groups = [group for group in self.groups if isinstance(group, _Cycles)]
        if len(groups[0].names) == len(self.mean):
            total = groups[0](by_time).contiguous()
        else:
            total = self.mean.new_zeros(len(by_time), *shape)
            for group in groups:
                for place in range(len(by_time)):
                    total[place, group.columns] = group(by_time[place, None])[0]
        return total.view(*weights.shape[:-1], *shape)
