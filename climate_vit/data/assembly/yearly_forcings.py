"""A scenario's forcings as yearly means, whether they come as a table, as series or as maps."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from climate_vit.channels import Channel, pick
from climate_vit.data.assembly.dataset import GriddedDataset
from climate_vit.data.readers.catalogue import Catalogue
from climate_vit.data.readers.series import InterpolatedSeries
from climate_vit.errors import InputError, listing
from climate_vit.grid import Grid
from climate_vit.times import EQUAL_MONTHS, Calendar

_WHOLE_YEAR = 0.95  # of the most values that any year has


@dataclass(frozen=True)
class YearlyForcings:
    """Forcings for consecutive years. They are NaN in a year that the files lack, or a part of it.

    means: (year, forcing); of a map, the mean over the area
    maps: (year, row, column), for each forcing that has them
    """

    label: str
    channels: tuple[Channel, ...]
    years: np.ndarray
    means: np.ndarray
    maps: Mapping[str, np.ndarray]


def years_of(times: np.ndarray, calendar: Calendar) -> np.ndarray:
    return np.asarray(calendar.months(times)[0] // 12 + 1970)


def forcings_in(catalogue: Catalogue, names: Sequence[str] | None) -> list[Channel]:
    """The named series and maps; by default all."""
    held = [*catalogue.series, *catalogue.channels]
    if not held:
        raise InputError(
            f"{catalogue.label} holds no series or map with a time axis. Give the forcings a "
            "coordinate `time` or `year` that holds dates, or years such as 1850."
        )
    return held if names is None else pick(held, names, "data.input_variables")


def read_forcings(catalogue: Catalogue, channels: Sequence[Channel], grid: Grid) -> YearlyForcings:
    """The forcings in the units of `channels`, with maps on `grid`. Case does not matter."""
    held = {channel.name.lower(): channel for channel in forcings_in(catalogue, None)}
    if lacking := [channel for channel in channels if channel.name.lower() not in held]:
        raise InputError(
            f"{catalogue.label} lacks {listing(lacking, 40)}, which the model reads. It holds "
            f"{listing(held.values(), 40)}. Add what is missing. If it is there under another "
            f"name, say so, as in data.rename.NAME={lacking[0]}."
        )
    found = []
    for channel in channels:
        own = held[channel.name.lower()]
        # A table need not state its units.
        units = channel.units if channel.units and own.units else own.units
        found.append(_yearly(catalogue, Channel(own.variable, own.level, units), grid))
    present = [year for each in found for year in each]
    if not present:
        raise InputError(f"{catalogue.label} holds no value of {listing(channels)}. Fill it in.")
    years = np.arange(min(present), max(present) + 1)
    means, maps = np.full((len(years), len(channels)), np.nan), {}
    for column, (channel, by_year) in enumerate(zip(channels, found, strict=True)):
        for year, values in by_year.items():
            weights = np.isfinite(values) * (grid.areas if values.size > 1 else 1.0)
            means[year - years[0], column] = np.average(np.nan_to_num(values), weights=weights)
        if any(values.size > 1 for values in by_year.values()):
            nothing = np.full(grid.shape, np.nan, np.float32)
            maps[channel.name] = np.stack([by_year.get(year, nothing) for year in years])
    return YearlyForcings(catalogue.label, tuple(channels), years, means, maps)


def _yearly(catalogue: Catalogue, channel: Channel, grid: Grid) -> dict[int, np.ndarray]:
    """For each whole year, the mean: one number, or a (row, column) map."""
    if catalogue.is_series(channel):
        parts = [part for part in catalogue.all_series if part.channel.name == channel.name]
        calendars = {part.calendar for part in parts}
        series = InterpolatedSeries(
            channel, parts, calendars.pop() if len(calendars) == 1 else EQUAL_MONTHS
        )
        known = np.isfinite(series.values)
        years = _whole_years(series.times[known], series.calendar)
        return {year: series.values[known][rows].mean() for year, rows in years.items()}
    # `cdo fldmean` leaves a series on a grid of one cell.
    has_maps = any(
        field.axes.layout.grid.size > 1
        for field in catalogue.varying
        if field.level_of(channel) is not None
    )
    dataset = GriddedDataset(catalogue, [channel], onto=grid if has_maps else None)
    means = {
        year: dataset.read(dataset.times[rows])[:, 0].mean(0)
        for year, rows in _whole_years(dataset.times, dataset.calendar).items()
    }
    return {year: maps for year, maps in means.items() if np.isfinite(maps).any()}


def _whole_years(times: np.ndarray, calendar: Calendar) -> dict[int, slice]:
    """The places of each year among sorted times, unless part of the year is missing."""
    years, first, counts = np.unique(
        years_of(times, calendar), return_index=True, return_counts=True
    )
    whole = counts >= _WHOLE_YEAR * counts.max(initial=0)
    return {
        int(year): slice(place, place + count)
        for year, place, count in zip(years[whole], first[whole], counts[whole], strict=True)
    }
