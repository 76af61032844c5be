"""The one step function, for training, validation, rollout and evaluation."""

from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from climate_vit.model.attention import Carry, Frames
from climate_vit.model.card import ModelCard
from climate_vit.model.clock import Moment
from climate_vit.model.network import Network
from climate_vit.times import Calendar


@dataclass(frozen=True)
class Scales:
    """Statistics of the training period, in physical units.

    mean: (channel, row, column); NaN marks a cell under a lasting mask
    spread: (channel,), root mean square of the anomaly from `mean`
    change: (interval, channel), root mean square of the change over each of the model's intervals
    statics: (static, row, column)
    static_scales: (2, static), their means and spreads
    """

    mean: Tensor
    spread: Tensor
    change: Tensor
    statics: Tensor
    static_scales: Tensor


def map_scales(maps: Tensor) -> Tensor:
    """(2, map): the mean and the spread of each map over its cells."""
    mean = maps.double().nanmean((1, 2))
    spread = (maps - mean[:, None, None]).square().nanmean((1, 2)).sqrt()
    return torch.stack([mean, spread])


class Stepper(nn.Module):
    """A network with its statistics. Physical float32 states in, physical float32 states out."""

    mean: Tensor
    spread: Tensor
    change: Tensor
    statics: Tensor
    static_scales: Tensor
    valid: Tensor
    geography: Tensor
    intervals: Tensor

    def __init__(self, card: ModelCard, scales: Scales) -> None:
        super().__init__()
        self.card, architecture = card, card.architecture
        for name, values in vars(scales).items():
            self.register_buffer(name, values.float().clone())
        geography = _standardised(self.statics, self.static_scales)
        if architecture.embedding == "patches":
            means = self.mean[: len(card.inputs)]
            geography = torch.cat([_standardised(means, map_scales(means)), geography])
        derived = {
            "valid": self.mean.isfinite(),
            "geography": geography,
            "intervals": card.step * torch.tensor(architecture.intervals),
        }
        for name, values in derived.items():
            self.register_buffer(name, values, persistent=False)
        self.network = Network(card)

    @property
    def scales(self) -> Scales:
        return Scales(**{name: getattr(self, name).cpu() for name in Scales.__annotations__})

    def forward(
        self,
        history: Tensor,
        valid_time: Tensor,
        interval: Tensor,
        calendar: Calendar,
        carry: Carry | None = None,
        hidden: Tensor | None = None,
    ) -> Tensor:
        """The state at `valid_time`, which is `interval` seconds after the newest in `history`.

        history: (batch, time, channel, row, column), oldest first; masked cells are ignored
        valid_time, interval: (batch,), int64 seconds
        carry: what a sequence model keeps between steps; it is updated in place
        hidden: (batch, row, column); withhold these cells, and reconstruct the newest state instead

        Returns (batch, time, channel, row, column), NaN under a lasting mask. A sequence model
        gives the successor of each state that it decodes, and any other model one state.
        """
        architecture, inputs = self.card.architecture, len(self.card.inputs)
        mean, spread = self.mean, self.spread[:, None, None]
        anomalies = torch.where(self.valid[:inputs], history[:, :, :inputs] - mean[:inputs], 0.0)
        if hidden is not None:
            anomalies = anomalies.masked_fill(hidden[:, None, None], 0.0)
        windows = anomalies.unfold(1, architecture.history, 1).movedim(-1, 2)
        states, count = windows.flatten(0, 1), windows.shape[1]
        if architecture.embedding == "patches":
            changes = states.diff(dim=1) / self.change[0, :inputs, None, None]
            states = torch.cat([changes, states[:, -1:] / spread[:inputs]], 1)
        else:
            states = states / spread[:inputs]
        earlier = torch.arange(1 - count, 1, device=history.device) * interval[:, None]
        moment = Moment(
            (valid_time[:, None] + earlier).flatten(), interval.repeat_interleave(count), calendar
        )
        frames = Frames(count, {} if carry is None else carry)
        output = self.network(states, self.geography, moment, frames)

        state = mean.nan_to_num() + spread * output
        if hidden is None and not architecture.predicts_state:
            change = self.change_over(interval)[:, None, :inputs, None, None]
            stepped = history[:, -output.shape[1] :, :inputs] + change * output[:, :, :inputs]
            state = torch.cat([stepped, state[:, :, inputs:]], 2)
        return torch.where(self.valid, state, torch.nan)

    def change_over(self, interval: Tensor) -> Tensor:
        """(batch, channel): the typical change over each interval."""
        return self.change[(interval[:, None] == self.intervals).int().argmax(1)]

    def rollout(
        self,
        history: Tensor,
        start: Tensor,
        steps: int,
        calendar: Calendar,
        interval: Tensor | None = None,
    ) -> Iterator[Tensor]:
        """The states 1 to `steps` intervals after `start`, one at a time."""
        interval = torch.full_like(start, self.card.step) if interval is None else interval
        history, carry = history[:, :, : len(self.card.inputs)], Carry()
        for step in range(1, steps + 1):
            unseen = history[:, -self.card.architecture.history :] if carry else history
            state = self(unseen, start + step * interval, interval, calendar, carry)[:, -1]
            yield state
            history = torch.cat([history[:, 1:], state[:, None, : history.shape[2]]], 1)


def _standardised(maps: Tensor, scales: Tensor) -> Tensor:
    """0 where a map is missing, and all over one that is constant."""
    mean, spread = scales[:, :, None, None]
    return ((maps - mean) / spread).nan_to_num(0.0, 0.0, 0.0).float()
