"""Climatology for each hour of the day and day of the year: computed, or read from a file."""

import tempfile
from collections.abc import Sequence
from typing import Protocol

import numpy as np

from climate_vit.channels import Channel
from climate_vit.console import format_bytes, log, progress
from climate_vit.data import cache
from climate_vit.data.assembly.pieces import read_maps, require_possible
from climate_vit.data.assembly.record import Record
from climate_vit.data.assembly.regrid import covers, is_block
from climate_vit.data.readers.catalogue import Data, open_catalogue
from climate_vit.errors import InputError, listing
from climate_vit.grid import Grid
from climate_vit.outputs import require_space
from climate_vit.reading import Reading
from climate_vit.times import DAY, HOUR, Calendar, Period

WINDOW_DAYS = 61
# Every window must hold this share of one complete year's weight.
_LEAST_COVER = 0.5
_MOST_IN_MEMORY = 2**29
_BLOCK_CELLS = 2**21


class NoClimatologyError(InputError):
    """The record cannot give one."""


class Climatology(Protocol):
    label: str

    @property
    def period(self) -> Period | None: ...

    def at(self, times: np.ndarray) -> np.ndarray:
        """(time, channel, row, column)."""


class RecordClimatology:
    """The mean over a period, in a triangular window of days that wraps round the year."""

    def __init__(self, record: Record, period: Period, valid_times: np.ndarray) -> None:
        self.period, self._calendar = period, record.calendar
        self._hours = np.unique(valid_times % DAY)
        times = record.times[period.holds(record.times) & np.isin(record.times % DAY, self._hours)]
        self._days = int(np.ceil(record.calendar.year_days))
        slots = self._slots(times)
        counts = np.bincount(slots, minlength=len(self._hours) * self._days)
        window = _window(self._days)
        if (counts.reshape(-1, self._days) @ window).min() < _LEAST_COVER:
            raise NoClimatologyError(
                f"the {len(times):,} times of {record.label} in {period} do not cover every season "
                "at the hours scored"
            )
        self.label = f"{record.calendar.between(times[0], times[-1])} ({len(times):,} times)"
        self._means = self._sum(record, times, slots)
        self._smooth(window)

    def _slots(self, times: np.ndarray) -> np.ndarray:
        hours = np.searchsorted(self._hours, times % DAY)
        return np.asarray(hours * self._days + self._calendar.day_of_year(times) - 1)

    def _sum(self, record: Record, times: np.ndarray, slots: np.ndarray) -> np.ndarray:
        """(2, slot, channel, row, column): sums, and counts of the values that are not missing."""
        shape = (2, len(self._hours) * self._days, len(record.channels), *record.grid.shape)
        totals = _zeros(shape)
        wanted = np.ones((len(times), len(record.channels)), dtype=bool)
        if transfer := record.transfer_size(times, wanted):
            log.info(f"The climatology transfers up to {format_bytes(transfer)}.")
        done = 0
        with progress("Climatology", wanted.size) as show:
            for block in record.blocks(times, wanted):
                present = ~np.isnan(block.values)
                values = np.where(present, block.values, 0)
                for slot, maps, counted in zip(slots[block.rows], values, present, strict=True):
                    totals[0, slot, block.columns] += maps
                    totals[1, slot, block.columns] += counted
                done += len(block.rows) * len(block.columns)
                show(done)
        return totals

    def _smooth(self, window: np.ndarray) -> None:
        """In place, a few cells at a time: the sums become the windowed means."""
        by_day = self._means.reshape(2, len(self._hours), self._days, -1)
        length = max(_BLOCK_CELLS // (len(self._hours) * self._days), 1)
        for first in range(0, by_day.shape[-1], length):
            sums, counts = window @ by_day[..., first : first + length]
            with np.errstate(invalid="ignore"):
                by_day[0, ..., first : first + length] = sums / counts

    def at(self, times: np.ndarray) -> np.ndarray:
        return np.asarray(self._means[0, self._slots(times)])


def _window(days: int) -> np.ndarray:
    """(day, day) weights that fall to zero at the window's ends; each row sums to 1."""
    apart = np.abs(np.arange(days)[:, None] - np.arange(days))
    weights = np.maximum(1 - np.minimum(apart, days - apart) / (WINDOW_DAYS // 2), 0)
    return np.asarray(weights / weights.sum(1, keepdims=True))


def _zeros(shape: tuple[int, ...]) -> np.ndarray:
    size = 8 * int(np.prod(shape))
    if size <= _MOST_IN_MEMORY:
        return np.zeros(shape)
    folder = cache.section("scratch")
    try:
        require_space(folder, size, "it", "Score fewer channels with --variables")
    except InputError as error:
        raise NoClimatologyError(str(error)) from error
    with tempfile.TemporaryFile(dir=folder) as file:
        return np.memmap(file, np.float64, "w+", shape=shape)


class FileClimatology:
    """A file in the WeatherBench 2 layout, with the axes `dayofyear` and, usually, `hour`."""

    period: Period | None = None

    def __init__(
        self,
        data: Data,
        channels: Sequence[Channel],
        grid: Grid,
        calendar: Calendar,
        regrid: bool,
    ) -> None:
        catalogue = open_catalogue(data, Reading())
        self.label, self._grid, self._calendar = catalogue.label, grid, calendar
        holders = {
            channel.name: field
            for field in catalogue.fields
            if "dayofyear" in field.axes.dims and not field.axes.foreign
            for channel in field.naming.channels
        }
        if lacking := [channel for channel in channels if channel.name not in holders]:
            raise InputError(
                f"--climatology {self.label} lacks {listing(lacking)} on the axes `hour` and "
                "`dayofyear`. Give a file in the WeatherBench 2 layout, or a period."
            )
        self._fields = [(channel, holders[channel.name]) for channel in channels]
        for _, field in self._fields:
            own = field.axes.layout.grid
            if not (is_block(own, grid) or (regrid and covers(own, grid))):
                raise InputError(
                    f"--climatology {self.label} is on {own}, but the scores are on {grid}. "
                    "Pass --regrid, or give a climatology on that grid."
                )

    def at(self, times: np.ndarray) -> np.ndarray:
        values = np.empty((len(times), len(self._fields), *self._grid.shape), dtype=np.float32)
        wanted = {"dayofyear": self._calendar.day_of_year(times), "hour": times % DAY / HOUR}
        for column, (channel, field) in enumerate(self._fields):
            at, places = {}, []
            for role, labels in wanted.items():
                if role in field.axes.labels:
                    matches = labels[:, None] == field.axes.labels[role]
                    if not matches.any(1).all():
                        lacking = listing(f"{n:g}" for n in np.unique(labels[~matches.any(1)]))
                        raise InputError(f"--climatology {self.label} lacks the {role} {lacking}.")
                    at[role], place = np.unique(matches.argmax(1), return_inverse=True)
                    places.append(place)
            values[:, column] = read_maps(field, [channel], self._grid, **at)[*places, 0]
            require_possible(field, channel, values[:, column], times)
        return values
