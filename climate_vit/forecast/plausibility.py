"""Noticing when a rollout stops looking like weather."""

import numpy as np
import torch
from torch import Tensor

from climate_vit.data.conventions.bounds import possible_range
from climate_vit.errors import ClimateVitError
from climate_vit.model.step.stepper import Stepper
from climate_vit.times import Calendar, format_duration

_MOST_SPREADS = 6  # for the root mean square anomaly of a whole map


class Watch:
    """`found` holds each channel's earliest excursion: its lead, and a sentence."""

    def __init__(self, stepper: Stepper, calendar: Calendar) -> None:
        self.stepper, self.calendar = stepper, calendar
        self.found: dict[str, tuple[int, str]] = {}
        ranges = [possible_range(channel) for channel in stepper.card.channels]
        self._low, self._high = torch.tensor(ranges).to(stepper.mean).T[..., None, None]

    def check(self, states: Tensor, starts: np.ndarray, lead: int) -> None:
        """`states` is (start, member, channel, row, column). What is not finite is an error."""
        stepper, channels, at = self.stepper, self.stepper.card.channels, format_duration(lead)
        for start, _, column in (~states.isfinite() & stepper.valid).any((-2, -1)).nonzero()[:1]:
            raise ClimateVitError(
                f"The forecast from {self.calendar.format(starts[start])} blew up: "
                f"{channels[column]} is not finite at {at}. "
                "Use a shorter --lead, or a model trained on longer rollouts."
            )
        sizes = (states - stepper.mean).square().nanmean((-2, -1)).sqrt() / stepper.spread
        impossible = ((states < self._low) | (states > self._high)).any((-2, -1))
        for start, member, column in (impossible | (sizes > _MOST_SPREADS)).nonzero().tolist():
            name = channels[column].name
            if name in self.found and self.found[name][0] <= lead:
                continue
            how = f"it is {sizes[start, member, column]:.1f} times as far from its mean as usual"
            if impossible[start, member, column]:
                how = "it takes values that no weather has"
            self.found[name] = (
                lead,
                (
                    f"{name} leaves its plausible range at lead {at}, from "
                    f"{self.calendar.format(starts[start])}: {how}."
                ),
            )
