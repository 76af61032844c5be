"""A model's forecast, which is rolled out while it is read."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import repeat

import numpy as np
import torch
from torch import Tensor

from climate_vit.channels import Channel
from climate_vit.data.forecasts.base import Excursions, Forecast
from climate_vit.data.forecasts.selection import select_channels
from climate_vit.errors import InputError
from climate_vit.forecast.batching import forecasts_at_once, inference, require_memory
from climate_vit.forecast.boundary import Boundary
from climate_vit.forecast.boundary_conditions import BoundaryConditions
from climate_vit.forecast.forcings import RolloutForcings
from climate_vit.forecast.pace import Pace
from climate_vit.forecast.plausibility import PlausibilityCheck
from climate_vit.forecast.provenance import caveat_of, masks_of, settings_of
from climate_vit.forecast.seasons import season_caveat
from climate_vit.forecast.starting.members import MemberStarts
from climate_vit.forecast.starting.states import StartStates
from climate_vit.model.network import noise
from climate_vit.model.step.blend import Blend
from climate_vit.model.step.leads import forecasts
from climate_vit.model.step.stepper import Forcings, RolloutInputs
from climate_vit.options.rollout import RolloutOptions


class ModelForecast(Forecast):
    """The rollouts of a model from its starts. `BoundModel.forecast` makes one.

    A member's noise follows from the seed, its start and its number, and from nothing else.
    `each_forcings` holds the forcings of each of the data's members, if the model has any.
    """

    def __init__(
        self,
        label: str,
        member_starts: MemberStarts,
        leads: np.ndarray,
        options: RolloutOptions,
        each_forcings: Sequence[RolloutForcings],
        boundary: Boundary | None,
    ) -> None:
        start_states, forcings = member_starts.states[0], next(iter(each_forcings), None)
        self._member_starts, self.stepper = member_starts, start_states.stepper
        self._options, self._forcings, self._boundary = options, each_forcings, boundary
        card, device, dataset = self.stepper.card, self.stepper.device, start_states.dataset

        self.label, self.starts, self.leads = label, start_states.starts, leads
        self.grid, self.calendar, self.channels = card.grid, dataset.calendar, card.channels
        self.members = member_starts.count
        self.periods = card.periods
        self.read_options = replace(dataset.catalogue.read_options.to_store(), step=None)
        if dataset.members:
            self.read_options = replace(self.read_options, member=None)
        self.simulated = card.simulated or dataset.catalogue.simulated
        self.future = bool(forcings and forcings.prescribed)
        if boundary:
            source = boundary.source
            self.label = f"{label} driven by {source.label}"
            self.simulated |= source.simulated
            self.future |= source.future
            # What the source was trained on is not unseen weather for this forecast either.
            seen = {f"boundary {name}": period for name, period in source.periods.items()}
            self.periods = {**card.periods, **seen}

        # The blend and the limiter were fitted to free rollouts. Boundary conditions and prescribed
        # forcings can push a forecast past the training range, so nothing damps it.
        self.is_free = not (boundary or (forcings and forcings.prescribed))
        # A stored model with no blend to ask for keeps the limiter that it was validated with.
        self._early_limiter = card.early_limiter and (options.combine == "blend" or not card.blend)
        is_long = leads[-1] // card.step > self.stepper.limiter.free_steps(self._early_limiter)
        self._limited = self.is_free and options.combine != "raw" and bool(is_long)
        self.masks = masks_of(self.stepper, boundary)
        self.caveat = caveat_of(card, member_starts, forcings, boundary)
        is_given_season = bool(boundary or (forcings and forcings.bring_season))
        of_season = season_caveat(
            self.stepper, self.calendar, self.starts, int(leads[-1]), is_given_season
        )
        self.caveat = f"{self.caveat} {of_season}".strip()
        self.settings = settings_of(self.stepper, dataset, options, forcings, self._limited)

        self._at_once = options.batch_size or forecasts_at_once(card, device)
        require_memory(card, device, min(self._at_once, len(self.starts) * self.members), label)
        self._pace = Pace(label, device, len(self.starts) * int(leads[-1] // card.step))
        self._plausibility = PlausibilityCheck(self.stepper, self.calendar)

    @property
    def member_numbers(self) -> np.ndarray:
        return self._member_starts.numbers

    @property
    def start_states(self) -> StartStates:
        """The one analysis of each start, for `tensors`."""
        first, *others = self._member_starts.states
        if others:
            raise InputError(
                f"This needs a single start, and {first.dataset.label} has {1 + len(others)} "
                f"members. Choose one, as in data.member={self.member_numbers[0]}."
            )
        return first

    def stream(
        self, starts: np.ndarray, leads: np.ndarray, channels: Sequence[Channel]
    ) -> Iterator[np.ndarray]:
        return self._stream(self._combined, self.members, starts, leads, channels)

    def stream_with_blend(
        self, starts: np.ndarray, leads: np.ndarray, channels: Sequence[Channel]
    ) -> Iterator[list[np.ndarray]]:
        """For each lead, the network's own states and their blend, from one rollout."""

        def side_by_side(
            history: Tensor, starts: np.ndarray, steps: np.ndarray
        ) -> Iterator[Tensor]:
            states = self._states(history, starts, steps)
            blend = self._blend(history, starts, steps)
            return (torch.cat([state, blend(state)], 1) for state in states)

        both = self._stream(side_by_side, 2 * self.members, starts, leads, channels)
        return map(partial(np.split, indices_or_sections=2, axis=1), both)

    def _stream(
        self,
        tensors: Callable[[Tensor, np.ndarray, np.ndarray], Iterator[Tensor]],
        members: int,
        starts: np.ndarray,
        leads: np.ndarray,
        channels: Sequence[Channel],
    ) -> Iterator[np.ndarray]:
        """Read the starts, roll out, and check each state.

        Unlike a loop's variable, `map` keeps no state alive while the next is computed.
        """
        steps = np.arange(self.stepper.card.step, leads[-1] + 1, self.stepper.card.step)
        history, complete = self._member_starts.read(starts)
        states = tensors(history, starts[complete], steps)
        del history  # from here on, each rollout holds only the states that it still needs
        states = inference(states, self.stepper.device, self._options.precision, self._at_once)
        states = map(self._plausibility.checked, states, repeat(starts[complete]), steps.tolist())

        self._pace.begin()
        for lead, is_wanted in zip(steps, np.isin(steps, leads), strict=True):
            values = self._with_missing(next(states) if complete.any() else None, complete, members)
            self._pace.advance(len(starts))
            if lead == leads[-1] and starts[-1] == self.starts[-1]:
                for each in self._member_starts.states:
                    each.dataset.require_unchanged()
            if is_wanted:
                yield select_channels(values, self.channels, channels, self.label)
            del values

    def tensors(self, history: Tensor, starts: np.ndarray, steps: np.ndarray) -> Iterator[Tensor]:
        """Physical (start, member, channel, row, column) at `steps`, of which none is left out."""
        return self._combined(history[:, None], starts, steps)

    def _combined(self, history: Tensor, starts: np.ndarray, steps: np.ndarray) -> Iterator[Tensor]:
        """`history` is (start, starting member, time, prognostic channel, row, column)."""
        states = self._states(history, starts, steps)
        if self._options.combine == "blend":
            return map(self._blend(history, starts, steps), states)
        return states

    def _blend(self, history: Tensor, starts: np.ndarray, steps: np.ndarray) -> Blend:
        twins = self._states(history, starts, steps, of_twins=True)
        times = torch.from_numpy(starts[:, None]).to(history.device)
        return Blend(self.stepper, times, self.calendar, twins if self.stepper.card.twins else None)

    def _states(
        self, history: Tensor, starts: np.ndarray, steps: np.ndarray, of_twins: bool = False
    ) -> Iterator[Tensor]:
        """The pairs of start and member, rolled out side by side in parts that fit the device."""
        conditions = None
        if self._boundary:
            initial = history[:, :, -1].mean(1)
            conditions = BoundaryConditions(
                self.stepper, self._boundary, self.members, initial, starts, steps
            )
        pairs = np.arange(len(starts) * self.members)
        parts = np.array_split(pairs, math.ceil(len(pairs) / self._at_once))
        rollouts = [
            self._rollout(history, starts, len(steps), part, conditions, of_twins) for part in parts
        ]
        del history
        for _ in steps:
            if conditions:
                conditions.advance()
            yield _joined([next(rollout) for rollout in rollouts]).unflatten(0, (-1, self.members))

    def _rollout(
        self,
        history: Tensor,
        starts: np.ndarray,
        step_count: int,
        pairs: np.ndarray,
        conditions: BoundaryConditions | None,
        of_twins: bool,
    ) -> Iterator[Tensor]:
        """(pair, channel, row, column) at each step, for some pairs of start and member."""
        rows, members = np.divmod(pairs, self.members)
        times, numbers = (torch.from_numpy(x).to(history.device) for x in (starts[rows], members))
        keys = noise.key(self._options.seed, times, numbers)
        inputs = RolloutInputs(
            noise=noise.key(keys) if of_twins else keys,
            forcings=self._forcings_of(times, members) if self._forcings else None,
            boundary=partial(conditions.imposed, rows, members) if conditions else None,
            limited=self._limited,
            early_limiter=self._early_limiter,
            on_limit=self._plausibility.note_limited,
        )
        combine = self._options.combine
        if rows[0] == rows[-1] and history.shape[1] == 1:
            own = history[rows[0]].expand(len(rows), -1, -1, -1, -1)  # shared, with no copy
        else:
            own = history[rows, members % history.shape[1]]
        return forecasts(self.stepper, own, times, step_count, self.calendar, combine, inputs)

    def _forcings_of(self, starts: Tensor, members: np.ndarray) -> Forcings:
        """Each pair takes the forcings of the data's member that it starts from."""
        needed, own = np.unique(members % len(self._forcings), return_inverse=True)
        readers = [self._forcings[number].for_starts(starts) for number in needed]
        return lambda times: torch.stack([read(times) for read in readers])[
            own, np.arange(len(own))
        ]

    def _with_missing(
        self, states: Tensor | None, complete: np.ndarray, members: int
    ) -> np.ndarray:
        """The values of all starts, with NaN for incomplete ones and in the boundary zone."""
        if states is not None and complete.all():
            values = states.cpu().numpy()
        else:
            shape = (len(complete), members, len(self.channels), *self.grid.shape)
            values = np.full(shape, np.nan, np.float32)
            if states is not None:
                values[complete] = states.cpu().numpy()
        if self._boundary:
            values[..., self._boundary.zone.mask] = np.nan
        return values

    @property
    def batch_size(self) -> int:
        fits_cache = self._options.batch_size is None and self.stepper.device.type == "cpu"
        own = super().batch_size if fits_cache else max(self._at_once // self.members, 1)
        return min(own, self._boundary.source.batch_size) if self._boundary else own

    def initial(self, starts: np.ndarray) -> np.ndarray:
        return self._member_starts.newest(starts)

    def excursions(self) -> Excursions:
        of_forcings = {key: each for own in self._forcings for key, each in own.excursions.items()}
        return of_forcings | self._plausibility.excursions

    def why_missing(self) -> str:
        return max(each.first_problem for each in self._member_starts.states)


def _joined(parts: list[Tensor]) -> Tensor:
    return parts[0] if len(parts) == 1 else torch.cat(parts)
