"""The third stage of a step: from the network's outputs back to physical states."""

import torch
from torch import Tensor, nn

from climate_vit.model.card import ModelCard
from climate_vit.model.columns import columns_of
from climate_vit.model.step.climatology import Climatology
from climate_vit.model.step.statistics import Statistics
from climate_vit.times import Calendar


class Restorer(nn.Module):
    """An output is added to the last anomaly, or to the climatology alone.

    The latter holds for diagnostics, for skewed channels, and where the head predicts states.
    """

    units: Tensor
    intervals: Tensor

    def __init__(self, card: ModelCard, statistics: Statistics) -> None:
        super().__init__()
        architecture = card.architecture
        incremental = () if architecture.predicts_state else card.prognostic
        carried = card.carried
        self.carries_all = len(carried) == len(card.channels)
        self.carries_any = bool(carried)
        self.forecast = columns_of(card.channels, card.all_channels)
        self.carried_in_history = columns_of(carried, card.prognostic)
        self.carried_in_forecast = columns_of(carried, card.channels)
        units = torch.where(
            torch.tensor([channel in incremental for channel in card.channels]),
            statistics.tendency_std[:, self.forecast],
            statistics.std[self.forecast],
        )
        intervals = card.step * torch.tensor(architecture.intervals)
        self.register_buffer("units", units.float(), persistent=False)
        self.register_buffer("intervals", intervals, persistent=False)

    def unit(self, interval: Tensor) -> Tensor:
        """(batch, channel): the physical size of an output of 1, over (batch,) seconds."""
        return self.units[(interval[:, None] == self.intervals).int().argmax(1)]

    def forward(
        self,
        climatology: Climatology,
        outputs: Tensor,
        history: Tensor,
        times: Tensor,
        calendar: Calendar,
    ) -> Tensor:
        """Normalised (batch, frame, channel, row, column) outputs to physical states.

        `history` and `times` are as the normaliser takes them.
        """
        frames = outputs.shape[1]
        before, after = times[:, -frames - 1 : -1], times[:, -frames:]
        if self.carries_any:
            change = climatology.change(before, after, calendar)[:, :, self.forecast]
            carried = history[:, -frames:, self.carried_in_history]
            base = carried = carried + change[:, :, self.carried_in_forecast]
        if not self.carries_all:
            base = climatology.at(after, calendar)[:, :, self.forecast]
            if self.carries_any:
                base = base.clone()
                base[:, :, self.carried_in_forecast] = carried
        unit = self.unit(after[:, -1] - before[:, -1])
        return torch.addcmul(base, unit[:, None, :, None, None], outputs)
