"""The one step function, for training, validation, rollout and evaluation."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import torch
from torch import Tensor, nn

from climate_vit.model.card import ModelCard
from climate_vit.model.network.attention import Carry, Frames
from climate_vit.model.network.clock import Moment
from climate_vit.model.network.transformer import Network
from climate_vit.model.step import climatology as cycle
from climate_vit.model.step import limiter as envelope
from climate_vit.times import Calendar


@dataclass(frozen=True)
class Scales:
    """Statistics of the training period, in physical units.

    mean: (channel, row, column); NaN marks a cell under a lasting mask
    spread: (channel,), root mean square of the anomaly from `mean`
    change: (interval, channel), root mean square of the change over each of the model's intervals
    statics: (static, row, column)
    static_scales: (2, static), their means and spreads
    cycle: (term, channel, row, column), how the usual state departs from `mean`; may be empty
    envelope: (input, wave), the most variance that each scale of the anomaly had; may be empty
    """

    mean: Tensor
    spread: Tensor
    change: Tensor
    statics: Tensor
    static_scales: Tensor
    cycle: Tensor = field(default_factory=lambda: torch.zeros(0))
    envelope: Tensor = field(default_factory=lambda: torch.zeros(0))


@dataclass(frozen=True)
class RolloutInputs:
    """What acts on a forecast besides its history. `noise` and `turn` are as in `Moment`.

    `drive` corrects each new (batch, channel, row, column) state from outside.
    """

    noise: Tensor | None = None
    turn: int = 0
    drive: Callable[[Tensor], Tensor] | None = None


UNDISTURBED = RolloutInputs()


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
    cycle: Tensor
    envelope: Tensor
    limits: Tensor
    skewed: Tensor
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
        limits = [[*card.limits.get(c.name, [-math.inf]), math.inf][:2] for c in card.channels]
        derived = {
            "limits": torch.tensor(limits, dtype=torch.float32).T[..., None, None],
            "skewed": torch.tensor([c.name in card.skewed for c in card.inputs])[:, None, None],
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
        rollout_inputs: RolloutInputs = UNDISTURBED,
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
        earlier = torch.arange(-history.shape[1], 1, device=history.device) * interval[:, None]
        times = valid_time[:, None] + earlier
        usual = self.usual(times, calendar)
        anomalies = torch.where(self.valid[:inputs], history[:, :, :inputs], 0.0)
        anomalies = anomalies - usual[:, :-1, :inputs]
        seen = anomalies if hidden is None else anomalies.masked_fill(hidden[:, None, None], 0.0)
        count = history.shape[1] - architecture.history + 1
        noise, turn = rollout_inputs.noise, rollout_inputs.turn
        moment = Moment(
            times[:, -count:].flatten(),
            interval.repeat_interleave(count),
            calendar,
            None if noise is None else noise.repeat_interleave(count),
            turn,
        )
        states, geography = (_turned(x, turn) for x in (self._normalised(seen), self.geography))
        frames = Frames(count, {} if carry is None else carry)
        output = _turned(self.network(states, geography, moment, frames), -turn)

        count, spread = output.shape[1], self.spread[:, None, None]
        if hidden is not None:
            state = usual[:, -count - 1 : -1] + spread * output
        elif architecture.predicts_state:
            state = usual[:, -count:] + spread * output
        else:
            change = self.change_over(interval)[:, None, :inputs, None, None]
            kept = history[:, -count:, :inputs]
            if len(self.cycle):
                kept = usual[:, -count:, :inputs] + anomalies[:, -count:]
            if self.card.skewed:
                kept = torch.where(self.skewed, usual[:, -count:, :inputs], kept)
            state = kept + change * output[:, :, :inputs]
            if self.card.decoded:
                state = torch.cat([state, (usual[:, -count:] + spread * output)[:, :, inputs:]], 2)
        return torch.where(self.valid, self.bounded(state), torch.nan)

    def usual(self, time: Tensor, calendar: Calendar) -> Tensor:
        """(..., channel, row, column): the mean and its cycle at int64 seconds; 0 under a mask."""
        mean = self.mean.nan_to_num()
        if not len(self.cycle):
            return mean.expand(*time.shape, *mean.shape)
        terms = cycle.terms(time, calendar, self.card.architecture.season, self.card.trend)
        with torch.autocast(time.device.type, enabled=False):
            return mean + torch.tensordot(terms.to(mean), self.cycle, 1)

    def bounded(self, state: Tensor) -> Tensor:
        """The gradient passes a bound, so that a dry cell can still learn to rain."""
        if not self.card.limits:
            return state
        return state.detach().clamp(*self.limits) + (state - state.detach())

    def spectra(self, states: Tensor, time: Tensor, calendar: Calendar) -> Tensor:
        """(batch, input, wave), of the anomalies of (batch, channel, row, column) states."""
        return envelope.spectra(self._anomalies(states, time, calendar), self.card.grid.periodic)

    def _anomalies(self, states: Tensor, time: Tensor, calendar: Calendar) -> Tensor:
        """Of the inputs, in units of their spread; 0 under a mask."""
        inputs = len(self.card.inputs)
        anomalies = states[:, :inputs] - self.usual(time, calendar)[:, :inputs]
        return torch.where(self.valid[:inputs], anomalies / self.spread[:inputs, None, None], 0.0)

    def _confined(self, state: Tensor, most: Tensor, time: Tensor, calendar: Calendar) -> Tensor:
        anomalies = self._anomalies(state, time, calendar)
        excess = envelope.excess(anomalies, most, self.card.grid.periodic)
        excess = nn.functional.pad(excess, (0, 0, 0, 0, 0, self.card.decoded))
        return self.bounded(state - excess * self.spread[:, None, None])

    def _normalised(self, anomalies: Tensor) -> Tensor:
        """(batch x frame, history, channel, row, column)."""
        architecture, inputs = self.card.architecture, len(self.card.inputs)
        spread = self.spread[:inputs, None, None]
        if self.card.skewed:
            compressed = spread / 2 * torch.asinh(4 * anomalies / spread)
            anomalies = torch.where(self.skewed, compressed, anomalies)
        states = anomalies.unfold(1, architecture.history, 1).movedim(-1, 2).flatten(0, 1)
        if architecture.embedding != "patches":
            return states / spread
        changes = states.diff(dim=1) / self.change[0, :inputs, None, None]
        return torch.cat([changes, states[:, -1:] / spread], 1)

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
        rollout_inputs: RolloutInputs = UNDISTURBED,
    ) -> Iterator[Tensor]:
        """The states 1 to `steps` intervals after `start`, one at a time."""
        interval = torch.full_like(start, self.card.step) if interval is None else interval
        history, carry = history[:, :, : len(self.card.inputs)], Carry()
        # What drives a region keeps it stable, and may rightly take it past any record.
        confines = len(self.envelope) and steps > envelope.FREE_STEPS and not rollout_inputs.drive
        if confines:
            initial = self.spectra(history[:, -1].detach(), start, calendar)
        for step in range(1, steps + 1):
            unseen = history[:, -self.card.architecture.history :] if carry else history
            time = start + step * interval
            state = self(unseen, time, interval, calendar, carry, None, rollout_inputs)[:, -1]
            if confines and step > envelope.FREE_STEPS:
                most = envelope.allowed(self.envelope, initial, step * interval)
                state = self._confined(state, most, time, calendar)
            state = rollout_inputs.drive(state) if rollout_inputs.drive else state
            yield state
            history = torch.cat([history[:, 1:], state[:, None, : history.shape[2]]], 1)


def _turned(maps: Tensor, columns: int) -> Tensor:
    return maps.roll(columns, -1) if columns else maps


def _standardised(maps: Tensor, scales: Tensor) -> Tensor:
    """0 where a map is missing, and all over one that is constant."""
    mean, spread = scales[:, :, None, None]
    return ((maps - mean) / spread).nan_to_num(0.0, 0.0, 0.0).float()
