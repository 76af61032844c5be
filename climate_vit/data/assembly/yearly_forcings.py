"""A scenario's forcings as yearly means, whether they come as a table, as series or as maps."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from climate_vit.channels import Channel, pick
from climate_vit.console import log
from climate_vit.data.assembly.dataset import GriddedDataset
from climate_vit.data.readers.catalogue import Catalogue
from climate_vit.data.readers.series import InterpolatedSeries
from climate_vit.errors import InputError, listing
from climate_vit.grid import Grid
from climate_vit.times import EQUAL_MONTHS, Calendar

_WHOLE_YEAR = 0.95  # of the most values that any year has


@dataclass(frozen=True)
class YearlyForcings:
    """Forcings for consecutive years, without a gap.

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
    """The forcings in the units of `channels`, with maps on `grid`. Case and hyphens may differ."""
    held = {_folded(channel): channel for channel in forcings_in(catalogue, None)}
    if lacking := [channel for channel in channels if _folded(channel) not in held]:
        raise InputError(
            f"{catalogue.label} lacks {listing(lacking, 40)}, which the model reads. It holds "
            f"{listing(held.values(), 40)}. Add what is missing. If it is there under another "
            f"name, say so, as in data.rename.NAME={lacking[0]}."
        )
    found = []
    for channel in channels:
        own = held[_folded(channel)]
        # A table need not state its units.
        units = channel.units if channel.units and own.units else own.units
        found.append(_yearly(catalogue, Channel(own.variable, own.level, units), grid))
    years = _common_years(catalogue.label, dict(zip(channels, map(set, found), strict=True)))
    means, maps = np.empty((len(years), len(channels))), {}
    for column, (channel, by_year) in enumerate(zip(channels, found, strict=True)):
        values = np.stack([by_year[year] for year in years])
        if values[0].size > 1:
            maps[channel.name], weights = values, np.isfinite(values) * grid.areas
            values = np.average(np.nan_to_num(values), (1, 2), weights)
        means[:, column] = values.ravel()
    return YearlyForcings(catalogue.label, tuple(channels), years, means, maps)


def _folded(channel: Channel) -> str:
    return channel.name.lower().replace("-", "_")


def _common_years(label: str, held: Mapping[Channel, set[int]]) -> np.ndarray:
    """From the first year that has all forcings to the last. A gap is refused."""

    def lack(years: set[int]) -> str:
        names = [channel for channel, own in held.items() if years - own]
        return f"{label} lacks {listing(names, 4)} in {listing(sorted(years), 3)}"

    common, some = set.intersection(*held.values()), set.union(*held.values())
    if not common:
        raise InputError(f"{label} has no whole year with all of {listing(held)}. Add them.")
    first, last = min(common), max(common)
    if gaps := set(range(first, last)) - common:
        raise InputError(
            f"{lack(gaps)}. The climate of a year depends on every year before it, so fill the "
            "gap, for example by interpolation."
        )
    if outer := some - common:
        log.warning(f"{lack(outer)}, so only {first} to {last} are read.")
    return np.arange(first, last + 1)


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
