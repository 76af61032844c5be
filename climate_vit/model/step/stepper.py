"""The one step function, for training, validation, rollout and evaluation."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace

import torch
from torch import Tensor, nn

from climate_vit.model.card import ModelCard
from climate_vit.model.columns import columns_of
from climate_vit.model.network.attention import Carry, Frames
from climate_vit.model.network.clock import StepContext
from climate_vit.model.network.noise import strength_at
from climate_vit.model.network.plugin import PluginNetwork
from climate_vit.model.network.transformer import Transformer
from climate_vit.model.step.bounds import Bounds
from climate_vit.model.step.climatology import HarmonicClimatology
from climate_vit.model.step.denormaliser import Denormaliser
from climate_vit.model.step.limiter import SpectralLimiter
from climate_vit.model.step.normaliser import Normaliser
from climate_vit.model.step.response import ForcedResponse
from climate_vit.model.step.statistics import Statistics
from climate_vit.times import Calendar

# From (batch, time) int64 seconds to physical (batch, time, forcing, row, column).
Forcings = Callable[[Tensor], Tensor]


@dataclass(frozen=True)
class RolloutInputs:
    """What acts on a forecast besides its history. `noise` and `shift` are as in `StepContext`.

    forcings: needed by a model that has any
    boundary: imposes boundary conditions on each new (batch, channel, row, column) state
    limited: whether the spectral limiter acts after 15 days, if the model has one
    early_limiter: whether it acts after 8 steps, as it did where a stored blend was fitted
    on_limit: is told the lead in seconds, and which (batch, prognostic channel) the limiter cut
    training: whether gradients pass the physical bounds
    step: the number of the step, which the rollout sets
    """

    noise: Tensor | None = None
    shift: int = 0
    forcings: Forcings | None = None
    boundary: Callable[[Tensor], Tensor] | None = None
    limited: bool = True
    early_limiter: bool = False
    on_limit: Callable[[int, Tensor], None] | None = None
    training: bool = False
    step: int = 1


UNDISTURBED = RolloutInputs()


class Stepper(nn.Module):
    """One step of a model: normalise, network, denormalise, bound. States are physical float32.

    `std` is that of the channels that are forecast. Only the network has a state dict.
    """

    std: Tensor

    def __init__(self, card: ModelCard, statistics: Statistics) -> None:
        super().__init__()
        self.card = card
        self.forecast_columns = columns_of(card.channels, card.all_channels)
        self.prognostic_columns = columns_of(card.prognostic, card.channels)
        self.register_buffer("std", statistics.std[self.forecast_columns].float(), False)
        self.climatology = HarmonicClimatology(card, statistics.mean, statistics.cycles)
        self.normaliser = Normaliser(card, statistics)
        self.network = PluginNetwork(card) if card.architecture.network else Transformer(card)
        self.denormaliser = Denormaliser(card, statistics)
        self.bounds = Bounds(card, card.channels)
        self.forcing_bounds = Bounds(card, card.forcings)
        self.limiter = SpectralLimiter(card, statistics)
        self.response = ForcedResponse(card, statistics)
        self._fitted = nn.Module()
        self.add_fitted(statistics.fitted)
        # The large maps are kept once, by the parts that use them.
        nothing = torch.zeros(0)
        self._statistics = replace(statistics, mean=nothing, cycles={}, response=nothing, fitted={})
        self.trained_months = [int(month) for month in statistics.months] or [*range(12)]

    @property
    def device(self) -> torch.device:
        return self.std.device

    @property
    def statistics(self) -> Statistics:
        """Its statistics, in main memory."""
        return replace(
            self._statistics,
            mean=self.climatology.masked_mean.cpu(),
            cycles={name: maps.cpu() for name, maps in self.climatology.cycles.items()},
            largest_power=self.limiter.largest_power.cpu(),
            response=self.response.maps.cpu(),
            fitted={name: tensor.cpu() for name, tensor in self.fitted.items()},
        )

    @property
    def fitted(self) -> dict[str, Tensor]:
        """`Statistics.fitted`, on the model's device."""
        return dict(self._fitted.named_buffers(remove_duplicate=False))

    def add_fitted(self, tensors: Mapping[str, Tensor]) -> None:
        for name, tensor in tensors.items():
            self._fitted.register_buffer(name, tensor, persistent=False)

    @property
    def valid(self) -> Tensor:
        """(channel, row, column): the cells that are forecast: not masked, and no surplus row."""
        return self.climatology.valid[self.forecast_columns]

    def normal(self, time: Tensor, calendar: Calendar) -> Tensor:
        """(..., channel, row, column): the climatology of the channels that are forecast."""
        return self.climatology.at(time, calendar)[..., self.forecast_columns, :, :]

    def prognostic(self, states: Tensor) -> Tensor:
        """Of (..., channel, row, column) forecasts, the channels that the next step reads."""
        return states[..., self.prognostic_columns, :, :]

    def forward(
        self,
        history: Tensor,
        valid_time: Tensor,
        interval: Tensor,
        calendar: Calendar,
        inputs: RolloutInputs = UNDISTURBED,
        carry: Carry | None = None,
    ) -> Tensor:
        """The state at `valid_time`, which is `interval` seconds after the newest in `history`.

        history: (batch, time, prognostic channel, row, column), oldest first
        valid_time, interval: (batch,), int64 seconds
        carry: what a sequence model keeps between steps; it is updated in place

        Returns (batch, time, channel, row, column), NaN where masked. A sequence model
        gives the successor of each state that it decodes, and any other model one state.
        """
        times = _times(history, valid_time, interval)
        forcings, forced_change = self._forcings(times, inputs), None
        if forcings is not None and self.response.exists and not inputs.training:
            # The network runs in the nearest climate that it knows.
            excess = self.response.excess(self.climatology, forcings, times, calendar)
            forcings, forced_change = forcings - excess[..., None, None], self.response(excess)
            history = history - self.prognostic(forced_change[:, :-1])
        normalised = self.normaliser(
            self.normaliser.anomalies(self.climatology, history, forcings, times, calendar)
        )
        outputs = self._run_network(normalised, times, calendar, inputs, carry)
        del normalised
        states = self.denormaliser(self.climatology, outputs, history, times, calendar)
        if forced_change is not None:
            states = states + forced_change[:, -states.shape[1] :]
        return self._constrained(states, inputs)

    def reconstruct(
        self,
        history: Tensor,
        start: Tensor,
        interval: Tensor,
        calendar: Calendar,
        hidden: Tensor,
        inputs: RolloutInputs = UNDISTURBED,
    ) -> Tensor:
        """The newest state, with the (batch, row, column) `hidden` cells withheld from it."""
        times = _times(history, start + interval, interval)
        forcings = self._forcings(times, inputs)
        anomalies = self.normaliser.anomalies(self.climatology, history, forcings, times, calendar)
        normalised = self.normaliser(anomalies.masked_fill(hidden[:, None, None], 0.0))
        outputs = self._run_network(normalised, times, calendar, inputs, None)[:, -1]
        states = self.normal(start, calendar) + self.std[:, None, None] * outputs
        return self._constrained(states, inputs)

    def correction(
        self, features: Tensor, times: Tensor, calendar: Calendar, noise: Tensor | None
    ) -> Tensor:
        """The network alone, for a model that has a first guess. All is normalised.

        features: (sample, time, feature, row, column), valid at the (sample, time) `times`
        noise: an ensemble's key for each sample
        Returns (sample, time, channel, row, column).
        """
        keys = None if noise is None else noise.repeat_interleave(times.shape[1])
        steps = torch.stack([times - self.card.step, times], -1).flatten(0, 1)
        frames = features.flatten(0, 1)[:, None]
        outputs = self._run_network(frames, steps, calendar, RolloutInputs(keys), None)
        return outputs[:, -1].unflatten(0, times.shape)

    def rollout(
        self,
        history: Tensor,
        start: Tensor,
        steps: int,
        calendar: Calendar,
        interval: Tensor | None = None,
        inputs: RolloutInputs = UNDISTURBED,
    ) -> Iterator[Tensor]:
        """The physical (batch, channel, row, column) states 1 to `steps` intervals after `start`.

        The limiter and the boundary conditions act here, since the next step reads their result.
        """
        interval = torch.full_like(start, self.card.step) if interval is None else interval
        free_steps = self.limiter.free_steps(inputs.early_limiter)
        is_limited = inputs.limited and self.limiter.exists and steps > free_steps
        limit = self._limiter(history[:, -1], start, calendar, inputs) if is_limited else None
        carry = Carry()
        for step in range(1, steps + 1):
            time = start + step * interval
            first_unseen = -self.card.architecture.history if carry else 0
            inputs = replace(inputs, step=step)
            state = self(history[:, first_unseen:], time, interval, calendar, inputs, carry)[:, -1]
            if limit and step > free_steps:
                state = limit(state, time)
            if inputs.boundary:
                state = inputs.boundary(state)
            history = torch.cat([history[:, 1:], self.prognostic(state)[:, None]], 1)
            yield state
            del state  # at 0.25 degrees, every state that is kept counts

    def _limiter(
        self, initial: Tensor, start: Tensor, calendar: Calendar, inputs: RolloutInputs
    ) -> Callable[[Tensor, Tensor], Tensor]:
        """The spectral limiter of one rollout, as a function of a state and its valid time."""
        initial_power = self.limiter.power(self.climatology, initial, start, calendar)

        def limit(state: Tensor, time: Tensor) -> Tensor:
            allowed = self.limiter.allowed(initial_power, time - start, inputs.early_limiter)
            state, was_cut = self.limiter(self.climatology, state, allowed, time, calendar)
            if inputs.on_limit:
                inputs.on_limit(int((time - start)[0]), was_cut)
            return self.bounds(state, inputs.training)

        return limit

    def _forcings(self, times: Tensor, inputs: RolloutInputs) -> Tensor | None:
        if not self.card.forcings:
            return None
        assert inputs.forcings, "a model with forcings must be given them"
        return inputs.forcings(times)

    def _run_network(
        self,
        normalised: Tensor,
        times: Tensor,
        calendar: Calendar,
        inputs: RolloutInputs,
        carry: Carry | None,
    ) -> Tensor:
        frames = len(normalised) // len(times)
        interval = (times[:, -1] - times[:, -2]).repeat_interleave(frames)
        context = StepContext(
            time=times[:, -frames:].flatten(),
            interval=interval,
            calendar=calendar,
            noise=None if inputs.noise is None else inputs.noise.repeat_interleave(frames),
            shift=inputs.shift,
            noise_strength=strength_at(self.card, inputs.step * interval),
        )
        layout = Frames(
            count=frames,
            carry={} if carry is None else carry,
            without_adapters=0 < self.card.architecture.adapter_steps < inputs.step,
        )
        return self.network(normalised, self.normaliser.statics, context, layout)

    def _constrained(self, states: Tensor, inputs: RolloutInputs) -> Tensor:
        states = self.bounds(states, inputs.training)
        return torch.where(self.valid, states, torch.nan) if self.climatology.has_mask else states


def _times(history: Tensor, valid_time: Tensor, interval: Tensor) -> Tensor:
    """(batch, time + 1): those of the history, and then `valid_time`."""
    steps_back = torch.arange(-history.shape[1], 1, device=history.device)
    return valid_time[:, None] + steps_back * interval[:, None]
