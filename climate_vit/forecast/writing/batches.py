"""The loop of every writer: a whole forecast, one batch of starts and one lead at a time."""

import math
from collections import deque
from collections.abc import Iterator

import numpy as np

from climate_vit.console import log, progress
from climate_vit.data.forecasts.base import Forecast
from climate_vit.data.forecasts.wrappers import excursion_notes


def starts_per_batch(forecast: Forecast) -> int:
    """Batches are of even size, since a chunk of a file takes its room however empty it is."""
    count = len(forecast.starts)
    return math.ceil(count / math.ceil(count / forecast.batch_size))


def batches(forecast: Forecast) -> Iterator[tuple[slice, int, np.ndarray]]:
    """The index of some starts, that of a lead, and (start, member, channel, row, column) values.

    Delete the values before asking for more, or two states are in memory at once.
    """
    starts, leads, size = forecast.starts, forecast.leads, starts_per_batch(forecast)
    title = "Predicting" if forecast.is_prediction else "Forecasting"
    with progress(title, len(starts) * len(leads)) as show:
        for first in range(0, len(starts), size):
            batch = slice(first, min(first + size, len(starts)))
            stream = forecast.stream(starts[batch], leads, forecast.channels)
            for lead in range(len(leads)):
                yield batch, lead, next(stream)
                show(first * len(leads) + (lead + 1) * (batch.stop - first))
    for note in excursion_notes(forecast):
        log.warning(note)


def discard(forecast: Forecast) -> None:
    """Compute a forecast and keep nothing, as the ranks do that leave the writing to rank zero."""
    deque(batches(forecast), maxlen=0)
