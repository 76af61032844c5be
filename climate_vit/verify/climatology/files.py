"""Climatologies in the WeatherBench 2 layout, with the axes `dayofyear` and, usually, `hour`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from climate_vit.channels import Channel
from climate_vit.data.assembly.dataset import GriddedDataset
from climate_vit.data.assembly.segments import read_maps, require_possible, to_units
from climate_vit.data.assembly.windows import Window
from climate_vit.data.conventions.accumulations import accumulation_period
from climate_vit.data.forecasts.base import Forecast
from climate_vit.data.forecasts.summed import part_of
from climate_vit.data.readers.catalogue import Data, open_catalogue
from climate_vit.data.readers.fields import Field
from climate_vit.errors import InputError, listing
from climate_vit.grid import Grid
from climate_vit.grid.regridding import spans
from climate_vit.options import FLAG
from climate_vit.read_options import ReadOptions
from climate_vit.times import DAY, HOUR, Calendar, Period
from climate_vit.verify.climatology.means import Climatology


@dataclass(frozen=True)
class FileRainClimatology:
    dry_share: np.ndarray
    heavy: Callable[[np.ndarray], np.ndarray]


class WindowedClimatology:
    """The means of a climatology over a window. Its `channels` have accumulations that add up."""

    period: Period | None = None

    def __init__(self, source: Climatology, channels: Sequence[Channel], window: Window) -> None:
        self._source, self._window, self.label = source, window, source.label
        self._periods = np.array([accumulation_period(channel) or 0 for channel in channels])

    def at(self, times: np.ndarray) -> np.ndarray:
        window, periods = self._window, self._periods
        spacings = np.where(periods, periods, window.step)
        shares = np.where(periods, 1, window.step / window.length)
        total = np.zeros(())
        for offset in np.unique([n for each in spacings for n in range(0, window.length, each)]):
            weights = np.where(offset % spacings, 0, shares)[:, None, None]
            total = total + weights * self._source.at(times - offset)
        return total.astype(np.float32)


def parts_among(channels: Sequence[Channel], offered: Sequence[Channel]) -> list[Channel]:
    """The channels, with each accumulation replaced by an offered one that adds up to it."""
    parts = [accumulation_period(c) and part_of(c, offered, step=1) for c in channels]
    return [
        replace(channel, variable=part.variable) if part else channel
        for channel, part in zip(channels, parts, strict=True)
    ]


class FileClimatology:
    """A climatology that is read from a file, as its days are needed.

    With `in_parts`, its `channels` may have shorter accumulations than those asked for.
    """

    period: Period | None = None

    def __init__(
        self,
        data: Data,
        channels: Sequence[Channel],
        grid: Grid,
        calendar: Calendar,
        regrid: bool,
        flag: str,
        in_parts: bool = False,
    ) -> None:
        catalogue = open_catalogue(data, ReadOptions())
        self.label, self._grid, self._calendar = catalogue.label, grid, calendar
        self._given = f"{flag} {self.label}"
        usable = [f for f in catalogue.fields if "dayofyear" in f.axes.dims and not f.axes.foreign]
        self._by_name = {field.name: field for field in usable}
        holders = {channel.name: field for field in usable for channel in field.naming.channels}
        if in_parts:
            channels = parts_among(channels, [c for f in usable for c in f.naming.channels])
        self.channels = channels
        if lacking := [channel for channel in channels if channel.name not in holders]:
            raise InputError(
                f"{self._given} lacks {listing(lacking)} on the axes `hour` and "
                "`dayofyear`. Give a file in the WeatherBench 2 layout, or a period."
            )
        self._fields = [(channel, holders[channel.name]) for channel in channels]
        for _, field in self._fields:
            own = field.axes.layout.grid
            if not (own.has_block(grid) or (regrid and spans(own, grid))):
                raise InputError(
                    f"{self._given} is on {own}, and is needed on {grid}. Give a climatology on "
                    f"that grid; for scores, {FLAG.regrid} will do."
                )

    def at(self, times: np.ndarray) -> np.ndarray:
        values = np.empty((len(times), len(self._fields), *self._grid.shape), dtype=np.float32)
        for column, (channel, field) in enumerate(self._fields):
            values[:, column] = self._maps(field, channel, times)
            require_possible(field, channel, values[:, column], times)
        return values

    def rain(self, column: int) -> FileRainClimatology | None:
        """A channel's `_seeps_threshold` and `_seeps_dry_fraction`, if the file has them."""
        channel, mean = self._fields[column]
        heavy = self._by_name.get(f"{mean.name}_seeps_threshold")
        dry = self._by_name.get(f"{mean.name}_seeps_dry_fraction")
        if heavy is None or dry is None:
            return None
        days = len(dry.axes.labels["dayofyear"])
        total = np.zeros(self._grid.shape)
        for first in range(0, days, 16):
            some = {"dayofyear": slice(first, first + 16), "hour": slice(None)}
            shares = read_maps(dry, [dry.naming.channels[0]], self._grid, **some)
            total += shares.reshape(-1, *self._grid.shape).sum(0, dtype=np.float64)
        # The threshold is in the unit of its channel, whatever attributes it has inherited.
        convert = to_units(mean, channel)
        return FileRainClimatology(
            total / days / len(dry.axes.labels.get("hour", [0])),
            lambda times: convert(self._maps(heavy, heavy.naming.channels[0], times)),
        )

    def _maps(self, field: Field, channel: Channel, times: np.ndarray) -> np.ndarray:
        wanted = {"dayofyear": self._calendar.day_of_year(times), "hour": times % DAY / HOUR}
        at, places = {}, []
        for role, labels in wanted.items():
            if role in field.axes.labels:
                matches = labels[:, None] == field.axes.labels[role]
                if not matches.any(1).all():
                    lacking = listing(f"{n:g}" for n in np.unique(labels[~matches.any(1)]))
                    raise InputError(f"{self._given} lacks the {role} {lacking}.")
                at[role], place = np.unique(matches.argmax(1), return_inverse=True)
                places.append(place)
        return read_maps(field, [channel], self._grid, **at)[*places, 0]


def file_climatology(
    data: Data, like: GriddedDataset | Forecast, window: Window | None, regrid: bool, flag: str
) -> Climatology:
    """A file's climatology for the channels and grid of `like`, or its means over a window.

    A window that states no step takes the four hours of WeatherBench 2's climatologies.
    """
    stored = FileClimatology(
        data, like.channels, like.grid, like.calendar, regrid, flag, bool(window)
    )
    return (
        WindowedClimatology(stored, stored.channels, window.sampled(6 * HOUR)) if window else stored
    )
