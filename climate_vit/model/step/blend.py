"""Blending a rollout towards its own running mean and the climatology, as its skill fades."""

from typing import NamedTuple

import torch
from torch import Tensor

from climate_vit.model.step.stepper import Stepper
from climate_vit.times import Calendar

_UNBLENDED = [[1.0, 0.0]]


class Ingredients(NamedTuple):
    """Physical (batch, channel, row, column). In the mean, later leads weigh more."""

    climatology: Tensor
    anomaly: Tensor
    mean_anomaly: Tensor


class Blend:
    """Takes the states of one rollout in order. The rollout itself goes on unblended."""

    def __init__(self, stepper: Stepper, start: Tensor, calendar: Calendar) -> None:
        self.stepper, self.start, self.calendar = stepper, start, calendar
        self._steps = 0
        self._mean_anomaly = torch.zeros(0)

    def ingredients(self, state: Tensor) -> Ingredients:
        self._steps += 1
        time = self.start + self._steps * self.stepper.card.step
        climatology = self.stepper.normal(time, self.calendar)
        anomaly = state - climatology
        if self._steps == 1:
            self._mean_anomaly = anomaly
        else:
            self._mean_anomaly = self._mean_anomaly.lerp(anomaly, 2 / (self._steps + 1))
        return Ingredients(climatology, anomaly, self._mean_anomaly)

    def __call__(self, state: Tensor) -> Tensor:
        """Beyond the last lead that was fitted, its shares hold."""
        parts, card = self.ingredients(state), self.stepper.card
        tables = [card.blend.get(channel.name, _UNBLENDED) for channel in card.channels]
        shares = [table[min(self._steps, len(table)) - 1] for table in tables]
        own, mean = torch.tensor(shares).to(state).T[..., None, None]
        blended = torch.addcmul(parts.climatology, own, parts.anomaly)
        return self.stepper.bounds(blended.addcmul_(mean, parts.mean_anomaly))
