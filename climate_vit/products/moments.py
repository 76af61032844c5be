"""Reading a forecast's maps one start and lead at a time."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np

from climate_vit.channels import Channel
from climate_vit.data.forecasts.base import Forecast


class Moment(NamedTuple):
    """A start and a lead, in seconds. Without leads, every time is a start at lead 0."""

    start: int
    lead: int = 0

    @property
    def valid(self) -> int:
        return self.start + self.lead


def maps_at(
    weather: Forecast, moments: Sequence[Moment], channels: Sequence[Channel]
) -> Iterator[dict[Channel, np.ndarray]]:
    """For each moment, each channel's (member, row, column) values in ERA5's units."""
    for starts, leads in _batches(weather, moments):
        for of_lead in weather.stream(starts, leads, channels):
            for of_start in of_lead:
                yield dict(zip(channels, of_start.swapaxes(0, 1), strict=True))


def _batches(
    weather: Forecast, moments: Sequence[Moment]
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Starts and leads that keep the moments' order: one lead at a time, or one start."""
    if not weather.has_leads:
        times = np.array([moment.valid for moment in moments])
        for first in range(0, len(times), weather.batch_size):
            yield times[first : first + weather.batch_size], weather.leads
    else:
        for start, group in groupby(moments, lambda moment: moment.start):
            yield np.array([start]), np.array([moment.lead for moment in group])
