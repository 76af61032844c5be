"""The first stage of a step: from physical states to the network's inputs."""

import torch
from torch import Tensor, nn

from climate_vit.model.card import ModelCard
from climate_vit.model.columns import columns_of
from climate_vit.model.step.climatology import HarmonicClimatology
from climate_vit.model.step.statistics import Statistics, map_moments
from climate_vit.times import Calendar


class Normaliser(nn.Module):
    """Anomalies from the climatology, in units of their size in training; 0 under a mask.

    `statics` holds the network's constant inputs: (static, row, column), standardised.
    """

    std: Tensor
    tendency_std: Tensor
    skewed: Tensor
    statics: Tensor

    def __init__(self, card: ModelCard, statistics: Statistics) -> None:
        super().__init__()
        self.history = card.architecture.history
        self.zonal_inputs = card.architecture.zonal_inputs
        self.tendency_inputs = card.architecture.tendency_inputs
        self.prognostic = columns_of(card.prognostic, card.all_channels)
        self.forcings = columns_of(card.forcings, card.all_channels)
        channels = (*card.prognostic, *card.forcings, *card.forcings)
        inputs = columns_of(channels, card.all_channels)
        is_skewed = [channel.name in card.skewed for channel in channels]
        self.compresses = any(is_skewed)
        statics = _standardised(statistics.statics.float(), statistics.static_moments.float())
        if card.architecture.mean_maps:
            means = statistics.mean[columns_of(card.with_mean_maps, card.all_channels)].float()
            statics = torch.cat([_standardised(means, map_moments(means)), statics])
        buffers = {
            "std": statistics.std.float()[inputs, None, None],
            "tendency_std": statistics.tendency_std.float()[0, inputs, None, None],
            "skewed": torch.tensor(is_skewed)[:, None, None],
            "statics": statics,
        }
        for name, values in buffers.items():
            self.register_buffer(name, values, persistent=False)

    def anomalies(
        self,
        climatology: HarmonicClimatology,
        history: Tensor,
        forcings: Tensor | None,
        times: Tensor,
        calendar: Calendar,
    ) -> Tensor:
        """(batch, time, network input, row, column), still in physical units.

        history: (batch, time, prognostic channel, row, column)
        forcings: (batch, time + 1, forcing, row, column), if the model has any
        times: (batch, time + 1), those of the history and then the one being forecast
        """
        normal_at = climatology.zonal_at if self.zonal_inputs else climatology.at
        normal = normal_at(times[:, :-1] if forcings is None else times, calendar)

        def anomalies_of(values: Tensor, columns: slice | list[int]) -> Tensor:
            found = values - normal[:, : values.shape[1], columns]
            if climatology.has_mask:
                return torch.where(climatology.valid[columns], found, 0.0)
            return found

        own = anomalies_of(history, self.prognostic)
        if forcings is None:
            return own
        given = anomalies_of(forcings, self.forcings)
        return torch.cat([own, given[:, :-1], given[:, 1:]], 2)

    def forward(self, anomalies: Tensor) -> Tensor:
        """(batch x frame, history, network input, row, column): a frame for each run of times.

        With tendency inputs, a frame holds the differences between consecutive input states, and
        then the last state.
        """
        if self.compresses:
            compressed = self.std / 2 * torch.asinh(4 * anomalies / self.std)
            anomalies = torch.where(self.skewed, compressed, anomalies)
        frames = anomalies.unfold(1, self.history, 1).movedim(-1, 2).flatten(0, 1)
        if not self.tendency_inputs:
            return frames / self.std
        units = torch.stack([self.tendency_std] * (self.history - 1) + [self.std])
        return torch.cat([frames.diff(dim=1), frames[:, -1:]], 1).div_(units)


def _standardised(maps: Tensor, moments: Tensor) -> Tensor:
    """0 where a map is missing, and all over one that is constant."""
    mean, std = moments[:, :, None, None]
    return ((maps - mean) / std).nan_to_num(0.0, 0.0, 0.0).float()
