"""Time series without a grid, such as CO2: as channels, they are the same in every cell."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import xarray as xr

from climate_vit.channels import Channel
from climate_vit.console import log
from climate_vit.data.conventions.fill_values import without_fills
from climate_vit.data.conventions.naming import shortened
from climate_vit.data.conventions.time_coordinates import is_time, times_of
from climate_vit.data.conventions.units import conversion
from climate_vit.data.conventions.variable_keys import key_value
from climate_vit.data.readers.fields import reading_from
from climate_vit.data.readers.sources import Source
from climate_vit.errors import InputError
from climate_vit.read_options import ReadOptions
from climate_vit.times import DAY, EQUAL_MONTHS, HOUR, MONTH, Calendar, distinct, format_duration

UNKNOWN = np.iinfo(np.int64).min
_UNEVEN = 1.11  # a month of 31 days beside one of 28


@dataclass(frozen=True, eq=False)
class Series:
    """One series of one source."""

    source: Source
    variable: xr.Variable
    channel: Channel
    times: np.ndarray
    calendar: Calendar

    @property
    def label(self) -> str:
        return self.source.label

    def read(self) -> np.ndarray:
        with reading_from(self.source):
            values = self.variable.values.reshape(1, -1)
        return np.asarray(without_fills(values, self.variable), np.float64).ravel()


def series_of(source: Source, dataset: xr.Dataset, read_options: ReadOptions) -> Iterator[Series]:
    for name, array in dataset.items():
        time_axes = [
            array[dim] for dim in array.dims if dim in array.coords and is_time(array[dim])
        ]
        is_along_time = len(time_axes) == 1 and 0 < array.size == len(time_axes[0])
        if array.dtype.kind not in "fiu" or not is_along_time:
            continue
        has_map = {"latitude", "lat"} & {str(dim).lower() for dim in array.dims}
        if has_map or time_axes[0].isnull().any():
            continue
        calendar = Calendar.of(time_axes[0].values)
        units = key_value("units", read_options.units, str(name))
        renamed = key_value("rename", read_options.rename, str(name))
        channel = Channel(
            renamed or str(name), None, units or shortened(array.attrs.get("units", ""))
        )
        yield Series(source, array.variable, channel, times_of(time_axes[0], calendar), calendar)


class InterpolatedSeries:
    """A series, interpolated linearly. At an end or a gap, a value holds for half a spacing."""

    def __init__(self, channel: Channel, parts: list[Series], calendar: Calendar) -> None:
        self.channel, self.parts, self.calendar = channel, parts, calendar
        self._stamps = np.concatenate([p.calendar.converted(p.times, calendar) for p in parts])
        self.times = np.unique(self._stamps)
        self.spacing = (
            int(np.quantile(np.diff(self.times), 0.5, method="lower")) if len(self.times) > 1 else 0
        )
        self._noted = False

    def hours(self) -> np.ndarray:
        """The series' own times, and every hour at which it has a value."""
        first, last = self.times[0] - self.spacing, self.times[-1] + self.spacing
        hours = np.arange(first // HOUR, last // HOUR + 1) * HOUR
        return distinct(np.concatenate([self.times, hours[self.reaches(hours)]]))

    def reaches(self, times: np.ndarray) -> np.ndarray:
        return np.isfinite(self._interpolated(self.times, np.zeros(len(self.times)), times))

    def at(self, times: np.ndarray) -> np.ndarray:
        """The values at these times; NaN where there is none."""
        known = np.isfinite(self.values)
        values = self._interpolated(self.times[known], self.values[known], times)
        if not self._noted and np.isfinite(values[~np.isin(times, self.times)]).any():
            self._noted = True
            log.info(
                f"{self.channel} in {self.parts[0].label} is given {self._how_often}, and "
                "interpolated linearly in time."
            )
        return values

    @property
    def _how_often(self) -> str:
        days = self.spacing / DAY
        if 28 <= days <= 31 or 360 <= days <= 366:
            return "monthly" if days <= 31 else "yearly"
        return f"every {format_duration(self.spacing)}"

    def _interpolated(self, known: np.ndarray, values: np.ndarray, times: np.ndarray) -> np.ndarray:
        if not len(known):
            return np.full(len(times), np.nan)
        after = np.searchsorted(known, times).clip(max=len(known) - 1)
        before = (after - 1).clip(min=0)
        inside = (known[before] <= times) & (times <= known[after])
        bridged = inside & (known[after] - known[before] <= _UNEVEN * self.spacing)
        nearest = np.where(times - known[before] < known[after] - times, before, after)
        held = np.where(2 * np.abs(times - known[nearest]) <= self.spacing, values[nearest], np.nan)
        return np.asarray(np.where(bridged, np.interp(times, known, values), held))

    @cached_property
    def values(self) -> np.ndarray:
        """The values at its own `times`."""
        stored = np.concatenate([self._converted(part) for part in self.parts])
        places = np.searchsorted(self.times, self._stamps)
        least, most = np.full((2, len(self.times)), np.nan)
        np.fmin.at(least, places, stored)
        np.fmax.at(most, places, stored)
        if (differs := most - least > 1e-6 * np.abs(most)).any():
            files = " and ".join(dict.fromkeys(part.label for part in self.parts))
            raise InputError(
                f"{files} give different values of {self.channel} at "
                f"{self.calendar.format(self.times[differs][0])}. Remove one of them from the data."
            )
        return np.asarray(least)

    def _converted(self, part: Series) -> np.ndarray:
        convert = conversion(part.channel.units, self.channel.units)
        if convert is None:
            raise InputError(
                f"{part.label}: the units of {part.channel}, '{part.channel.units}', "
                f"cannot be converted to '{self.channel.units}'. If the label is wrong, set "
                f"data.units.{part.channel}=UNITS."
            )
        return convert(part.read())


def latest_known(
    parts: Sequence[Series], calendar: Calendar, starts: np.ndarray, step: int
) -> np.ndarray:
    """For each start, the time of the series' newest value that could be known then.

    A mean over a month or a year is known once that has ended, unless the maps are such means too,
    with that `step`. Where there is no value yet, or a newer one is overdue, this is `UNKNOWN`.
    """
    series = InterpolatedSeries(parts[0].channel, list(parts), calendar)
    known_from = series.times
    is_mean = any("mean" in str(part.variable.attrs.get("cell_methods")) for part in parts)
    if is_mean and series.spacing >= 28 * DAY and series.spacing > _UNEVEN * step:
        length = max(round(series.spacing / MONTH), 1)
        ends = (calendar.months(series.times)[0] // length + 1) * length * MONTH
        known_from = np.maximum(series.times, EQUAL_MONTHS.converted(ends, calendar))
    newest = np.searchsorted(known_from, starts, "right") - 1
    is_current = (newest >= 0) & (starts - known_from[newest] <= _UNEVEN * series.spacing)
    return np.where(is_current, series.times[newest], UNKNOWN)
