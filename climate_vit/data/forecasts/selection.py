"""Choosing a forecast's starts by the periods that a user gives, and its channels by name."""

from collections.abc import Iterable, Sequence

import numpy as np
import xarray as xr

from climate_vit.channels import Channel
from climate_vit.data.conventions.units import conversion
from climate_vit.data.forecasts.base import Forecast
from climate_vit.errors import InputError
from climate_vit.options import FLAG
from climate_vit.times import Calendar, Period


def start_periods(start: object, calendar: Calendar) -> list[Period]:
    """The periods that `start` names: none, a time or period, or a list or index of them."""
    if start is None:
        return []
    if isinstance(start, xr.DataArray | np.ndarray):
        start = np.asarray(start).ravel()
    given = start if isinstance(start, Iterable) and not isinstance(start, str) else [start]
    periods = [calendar.period(each, FLAG.start) for each in given]
    if not periods:
        raise InputError(f"{FLAG.start} is empty. Give a time or a period, or leave it out.")
    return periods


def select_starts(forecast: Forecast, periods: Sequence[Period], every: object) -> np.ndarray:
    """A forecast's starts in the periods, or all of them, `every` apart from each first one."""
    calendar, chosen = forecast.calendar, []
    whole = calendar.between(*forecast.starts[[0, -1]])
    for period in periods or [whole]:
        starts = forecast.starts[period.holds(forecast.starts)]
        if not len(starts):
            raise InputError(
                f"{forecast.label} has no start in {period}; its starts are in {whole}. "
                f"Change {FLAG.start}."
            )
        if every is not None:
            starts = starts[(starts - starts[0]) % calendar.duration(every, FLAG.every) == 0]
        chosen.append(starts)
    return np.unique(np.concatenate(chosen))


def select_channels(
    values: np.ndarray, own: Sequence[Channel], channels: Sequence[Channel], label: str
) -> np.ndarray:
    """From (start, member, `own` channel, row, column), those channels alone, in their units."""
    if tuple(channels) == tuple(own):
        return values
    columns = {channel.name: column for column, channel in enumerate(own)}
    maps = []
    for channel in channels:
        units = own[columns[channel.name]].units
        convert = conversion(units, channel.units)
        if convert is None:
            raise InputError(
                f"{label} gives {channel} in '{units}', which cannot be converted to "
                f"'{channel.units}'."
            )
        maps.append(convert(values[:, :, columns[channel.name]]))
    return np.stack(maps, 2, dtype=np.float32)
