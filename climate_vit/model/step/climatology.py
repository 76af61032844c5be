"""The usual weather of a date and hour: harmonics of the year and the day, and a trend."""

import torch
from torch import Tensor

from climate_vit.model.network.clock import phases
from climate_vit.times import Calendar

TERMS = 18
SLOW = [0, 1, 2, 3, 4, 17]  # the terms that do not change with the hour


def terms(time: Tensor, calendar: Calendar, season: bool, trend: tuple[int, ...]) -> Tensor:
    """(..., term) at int64 seconds.

    `trend` is the first and last time of the trend, if there is one. It is held beyond them.
    """
    day, year = phases(time, calendar)
    one = torch.ones_like(day)
    yearly = [one, *(season * f(n * year) for n in (1, 2) for f in (torch.sin, torch.cos))]
    daily = [f(n * day) for n in (1, 2) for f in (torch.sin, torch.cos)]
    drift = 0 * one
    if trend:
        drift = ((time - trend[0]) / (trend[1] - trend[0])).clamp(0, 1) - 0.5
    return torch.stack([*yearly, *(a * b for a in yearly[:3] for b in daily), drift], -1)
