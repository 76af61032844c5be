"""The one step function, for training, validation, rollout and evaluation."""

from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from climate_vit.model.card import ModelCard
from climate_vit.model.clock import Clock
from climate_vit.model.network import Network
from climate_vit.model.patches import Lattice
from climate_vit.times import Calendar


@dataclass(frozen=True)
class Scales:
    """Statistics of the training period, in physical units.

    mean: (channel, row, column); NaN marks a cell under a lasting mask
    spread: (channel,), root mean square of the anomaly from `mean`
    change: (channel,), root mean square of one step's change
    statics: (static, row, column)
    """

    mean: Tensor
    spread: Tensor
    change: Tensor
    statics: Tensor


class Stepper(nn.Module):
    """A network with its statistics. Physical float32 states in, physical float32 states out."""

    mean: Tensor
    spread: Tensor
    change: Tensor
    statics: Tensor
    valid: Tensor
    geography: Tensor

    def __init__(self, card: ModelCard, scales: Scales) -> None:
        super().__init__()
        self.card = card
        for name, values in vars(scales).items():
            self.register_buffer(name, values.float())
        geography = _standardised(torch.cat([self.mean, self.statics]))
        self.register_buffer("valid", self.mean.isfinite(), persistent=False)
        self.register_buffer("geography", geography, persistent=False)
        self.clock = Clock(card.grid, card.architecture.season)
        rows, columns = card.grid.shape
        self.network = Network(
            card.architecture,
            Lattice(rows, columns, columns if card.grid.periodic else None),
            len(card.channels),
            len(geography) + Clock.FIELDS,
            Clock.FEATURES,
        )

    def forward(
        self, history: Tensor, valid_time: Tensor, interval: int, calendar: Calendar
    ) -> Tensor:
        """The state at `valid_time`, which is `interval` seconds after the newest in `history`.

        history: (batch, history, channel, row, column), oldest first; masked cells are ignored
        valid_time: (batch,), int64 seconds
        Returns (batch, channel, row, column), NaN under a lasting mask.
        """
        spread, change = self.spread[:, None, None], self.change[:, None, None]
        anomalies = torch.where(self.valid, history - self.mean, 0.0)
        states = torch.cat([anomalies.diff(dim=1) / change, anomalies[:, -1:] / spread], 1)
        sun = [self.clock.sun(time, calendar) for time in (valid_time - interval, valid_time)]
        geography = self.geography.expand(len(history), -1, -1, -1)
        forcings = torch.cat([geography, torch.stack(sun, 1).clamp(min=0)], 1)
        output = self.network(states, forcings, self.clock.features(valid_time, calendar))
        return torch.where(
            self.valid, history[:, -1] + change * output.to(history.dtype), torch.nan
        )

    def rollout(
        self, history: Tensor, start: Tensor, steps: int, calendar: Calendar
    ) -> Iterator[Tensor]:
        """The states 1 to `steps` steps after `start`, one at a time."""
        for step in range(1, steps + 1):
            state = self(history, start + step * self.card.step, self.card.step, calendar)
            yield state
            history = torch.cat([history[:, 1:], state[:, None]], 1)


def _standardised(maps: Tensor) -> Tensor:
    """Each map with mean 0 and spread 1 over its cells; 0 where it is missing or constant."""
    anomalies = maps.double() - maps.double().nanmean((1, 2), keepdim=True)
    spread = anomalies.square().nanmean((1, 2), keepdim=True).sqrt()
    return (anomalies / spread).nan_to_num(0.0, 0.0, 0.0).float()
