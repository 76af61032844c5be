"""Blending a rollout towards its own running mean and the usual state, as its skill fades."""

from collections.abc import Iterable, Iterator

import torch
from torch import Tensor

from climate_vit.model.step.stepper import Stepper
from climate_vit.times import Calendar


def ingredients(
    stepper: Stepper, states: Iterable[Tensor], start: Tensor, calendar: Calendar
) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
    """At each lead: the usual state, the forecast's anomaly, and the mean anomaly so far.

    In that mean, a lead counts in proportion to its length.
    """
    for lead, state in enumerate(states, 1):
        usual = stepper.usual(start + lead * stepper.card.step, calendar)
        anomaly = state - usual
        if lead == 1:
            running = anomaly
        running = running.lerp(anomaly, 2 / (lead + 1))
        yield usual, anomaly, running


def blended(
    stepper: Stepper, states: Iterable[Tensor], start: Tensor, calendar: Calendar
) -> Iterator[Tensor]:
    """The rollout itself goes on unblended. Beyond the last fitted lead its shares hold."""
    tables = [stepper.card.blend.get(c.name, [[1.0, 0.0]]) for c in stepper.card.channels]
    for lead, (usual, anomaly, running) in enumerate(ingredients(stepper, states, start, calendar)):
        shares = [table[min(lead, len(table) - 1)] for table in tables]
        own, mean = torch.tensor(shares).to(usual).T[..., None, None]
        yield stepper.bounded(usual + own * anomaly + mean * running)
