"""The dataset: chosen channels on one grid and one time axis, read from files on demand."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from climate_vit.channels import Channel
from climate_vit.data import cache
from climate_vit.data.assembly.accumulation_reader import AccumulationReader
from climate_vit.data.assembly.regrid import mapping, wanted_grid
from climate_vit.data.assembly.segments import (
    chosen_member,
    open_question,
    require_one_member,
    segments_of,
    to_units,
)
from climate_vit.data.assembly.statics import read_statics
from climate_vit.data.assembly.stored_maps import BLOCK_CELLS, MapBlock, StoredMaps
from climate_vit.data.readers.catalogue import Catalogue
from climate_vit.data.readers.fields import Field
from climate_vit.data.readers.series import InterpolatedSeries
from climate_vit.data.readers.sources import IN_MEMORY, Source
from climate_vit.errors import InputError, listing
from climate_vit.grid import Grid
from climate_vit.grid.regridding import spans
from climate_vit.options import FLAG
from climate_vit.times import Calendar, among, commonest_spacing, distinct, format_duration

MOST_TIMES = 5_000_000
_READER_VERSION = 2  # raised when files are read differently, so that no cache outlives that
_PACKING = ("dtype", "scale_factor", "add_offset")


class GriddedDataset:
    """Channels of a catalogue, on one grid and one time axis.

    `times` are those at which every channel has a map, and `all_times` those at which any has.
    Given `onto`, all fields are regridded to it.

    A time series takes the grid, calendar and times of the maps beside it. Without maps it needs
    `onto`, exists at every hour that it spans, and is counted in `calendar`.
    """

    def __init__(
        self,
        catalogue: Catalogue,
        channels: Sequence[Channel],
        onto: Grid | None = None,
        calendar: Calendar | None = None,
    ) -> None:
        catalogue.require(channels, "the command")
        self.catalogue, self.label, self.channels = catalogue, catalogue.label, tuple(channels)
        self._onto = onto
        # Each channel is a series, an accumulation or instantaneous. All are keyed by their number.
        series = {n: channel for n, channel in enumerate(channels) if catalogue.is_series(channel)}
        accumulations = {
            n: accumulation
            for n, channel in enumerate(channels)
            if n not in series and (accumulation := catalogue.accumulation_of(channel.name))
        }
        self._instant = [n for n in range(len(channels)) if n not in series | accumulations]
        instant = [channels[n] for n in self._instant]
        quantities = dict.fromkeys(each.quantity for each in accumulations.values())
        stored = [catalogue.accumulations[quantity] for quantity in quantities]

        self.fields = self._fields_holding([*instant, *(each.channel for each in stored)])
        self.grid = self._common_grid()
        parts = [each for each in catalogue.all_series if each.channel.name in map(str, channels)]
        self.calendar = self._common_calendar() if self.fields else calendar or parts[0].calendar

        segments = [s for field in self.fields for s in segments_of(field, catalogue.read_options)]
        # Under the file's own name, an accumulation is read as it is stored.
        as_stored = [s for s in segments if not s.field.accumulated or s.field.naming.as_spelt]
        self._maps = StoredMaps(as_stored, instant, self.grid)
        readers = {
            each.quantity: AccumulationReader(each, segments, self.grid, self.calendar)
            for each in stored
        }
        self._accumulations = {
            n: (readers[each.quantity], each.period) for n, each in accumulations.items()
        }
        self._series = {
            n: InterpolatedSeries(c, [s for s in parts if s.channel.name == c.name], self.calendar)
            for n, c in series.items()
        }
        self._find_times()

    def _fields_holding(self, channels: list[Channel]) -> list[Field]:
        read_options, fields = self.catalogue.read_options, []
        for field in chosen_member(self.catalogue.varying, read_options):
            if held := [channel for channel in channels if field.level_of(channel) is not None]:
                to_units(field, held[0])  # refuses wrong units before anything is read
                fields.append(field)
        require_one_member(fields, read_options)
        for field in fields:
            if question := open_question(field, read_options):
                raise InputError(question)
        return fields

    def _grid_of(self, field: Field) -> Grid:
        own = field.axes.layout.grid
        if self._onto is None:
            return wanted_grid(own, self.catalogue.read_options, field.label)
        if not spans(own, self._onto):
            raise InputError(f"{field.label} covers {own}, which does not include {self._onto}.")
        return self._onto

    def _common_grid(self) -> Grid:
        if not self.fields:
            if self._onto is None:
                raise InputError(
                    f"{listing(self.channels)} in {self.label} is a time series without a grid. "
                    "Name a gridded field too."
                )
            return self._onto
        first, *others = {id(field.axes.layout): field for field in self.fields}.values()
        grid = self._grid_of(first)
        for other in others:
            if not grid.matches(self._grid_of(other)):
                raise InputError(
                    f"The data is on two grids: {first.name} in {first.label} on {grid}, and "
                    f"{other.name} in {other.label} on {self._grid_of(other)}. Bring them to one "
                    "with data.resolution and data.region, or choose with data.variables. To "
                    f"train with task=downscale, give the coarse one as {FLAG.inputs}."
                )
        return grid

    def _common_calendar(self) -> Calendar:
        by_calendar = {field.axes.calendar or Calendar(): field for field in self.fields}
        if len(by_calendar) > 1:
            each = " and ".join(f"{f.label} ({c.name})" for c, f in by_calendar.items())
            raise InputError(f"The data mixes calendars: {each}. Give files of one calendar.")
        return next(iter(by_calendar))

    def _find_times(self) -> None:
        present = [self._maps.keys_of(n) for n in range(len(self._instant))]
        present = list({id(times): times for times in present}.values())
        present += [self.times_of(self.channels[n]) for n in self._accumulations]
        first, *others = present or [series.hours() for series in self._series.values()]
        self.times = self.all_times = distinct(first)
        for times in others:
            if not np.array_equal(times, first):
                self.all_times = distinct(np.concatenate([self.all_times, times]))
                self.times = self.times[among(self.times, times)]
        if self.fields and len(self.all_times) > MOST_TIMES:
            raise InputError(f"{self.label} has over {MOST_TIMES:,} times. Name fewer files.")
        self.step = commonest_spacing(self.times)
        if self.fields and (step := self.catalogue.read_options.step_seconds):
            self._thin(step)
        for series in self._series.values():
            self.times = self.times[series.reaches(self.times)]

    def _thin(self, step: int) -> None:
        """Keep the times a whole number of steps from 00 UTC, or from the data's nearest hour."""
        spacing = int(np.gcd.reduce(np.diff(self.times))) or step
        if step % spacing:
            raise InputError(
                f"data.step={format_duration(step)} is not a multiple of the spacing of "
                f"{self.label}, which is {self.calendar.format_step(self.step or spacing)}."
            )
        phases, counts = np.unique(self.times % step, return_counts=True)
        if len(phases):
            phase = phases[counts * 2 >= counts.max()][0] if len(self.times) > 2 else phases[0]
            self.times = self.times[self.times % step == phase]
            self.all_times = self.all_times[self.all_times % step == phase]
        self.step = step

    def times_of(self, channel: Channel) -> np.ndarray:
        """The times at which one channel exists, before thinning to `data.step`."""
        column = self.channels.index(channel)
        if column in self._series:
            return self._series[column].times
        if column in self._accumulations:
            reader, period = self._accumulations[column]
            return reader.times(period)
        return distinct(self._maps.keys_of(self._instant.index(column)))

    def holds(self, times: np.ndarray) -> np.ndarray:
        """Whether every channel exists at each of these times."""
        if self.fields:
            return among(times, self.times)
        reached = [series.reaches(times.ravel()) for series in self._series.values()]
        return np.asarray(np.all(reached, axis=0)).reshape(times.shape)

    def require_maps(self, forecast: Sequence[Channel]) -> None:
        """Refuse to forecast a series between its own times: those values know the next one."""
        for channel in filter(self.catalogue.is_series, forecast):
            if not np.isin(self.times, self.times_of(channel)).all():
                raise InputError(
                    f"{channel} in {self.label} is a series with fewer times than the maps, so "
                    f"it cannot be forecast. Train with it as a forcing: "
                    f"'data.forcings=[{channel}]'."
                )

    @property
    def is_regridded(self) -> bool:
        return any(mapping(f.axes.layout, self.grid).weights is not None for f in self.fields)

    @property
    def span(self) -> str:
        if not len(self.times):
            return "no time at which all channels exist"
        return " to ".join(self.calendar.format(time) for time in self.times[[0, -1]])

    def where(self, channel: Channel, time: int) -> str:
        """The file that holds a map."""
        column = self.channels.index(channel)
        if column in self._series:
            return self._series[column].parts[0].label
        if column in self._accumulations:
            return self._accumulations[column][0].field_at(time).label
        return self._maps.field_at(self._instant.index(column), time).label

    def period_notes(self, step: int) -> list[str]:
        """A warning for each accumulation that covers only part of the step."""
        notes = (
            reader.stored.period_note(self.channels[column], period, step, self.calendar)
            for column, (reader, period) in self._accumulations.items()
        )
        return [note for note in notes if note]

    @cached_property
    def _sources(self) -> set[Source]:
        parts = [part for series in self._series.values() for part in series.parts]
        winds = [field.other_wind for field in self.fields if field.other_wind]
        return {field.source for field in (*self.fields, *winds)} | {part.source for part in parts}

    @cached_property
    def fingerprint(self) -> str | None:
        """A hash that changes whenever the values may have; None for data in memory.

        Corrections to a remote store show in `revisions` instead.
        """
        if IN_MEMORY in self._sources:
            return None
        stamps = sorted({source.stamp for source in self._sources})
        meanings = [
            (field.name, field.variable.attrs, [field.variable.encoding.get(n) for n in _PACKING])
            for field in self.fields
            if field.is_remote
        ]
        choices = self.channels, self.grid.identity, self.catalogue.read_options, self.calendar
        moved = sorted({field.moved or "" for field in self.fields})
        return cache.key(_READER_VERSION, stamps, meanings, choices, moved)

    @cached_property
    def _times_at_once(self) -> int:
        return min(filter(None, (each.times_at_once for each in self._sources)), default=0)

    def require_unchanged(self) -> None:
        """Refuse to go on if one of its files has been rewritten since it was found."""
        for source in self._sources:
            source.require_unchanged()

    def read(self, times: np.ndarray, columns: Sequence[int] | None = None) -> np.ndarray:
        """Float32 (time, channel, row, column) maps; NaN where a channel lacks a time."""
        chosen = list(range(len(self.channels)) if columns is None else columns)
        ordered, order = np.unique(times, return_inverse=True)
        wanted = np.zeros((len(ordered), len(self.channels)), dtype=bool)
        wanted[:, chosen] = True
        values = np.full((len(ordered), len(chosen), *self.grid.shape), np.nan, dtype=np.float32)
        for block in self.blocks(ordered, wanted):
            values[block.rows[:, None], [chosen.index(c) for c in block.columns]] = block.values
        return values if np.array_equal(ordered, times) else values[order]

    def blocks(self, times: np.ndarray, wanted: np.ndarray) -> Iterator[MapBlock]:
        """The maps that `wanted` (time, channel) marks, in the order that is cheapest to read."""
        count = self._times_at_once or max(len(times), 1)
        for first in range(0, len(times), count):
            for block in self._blocks(times[first : first + count], wanted[first : first + count]):
                yield replace(block, rows=first + block.rows)

    def _blocks(self, times: np.ndarray, wanted: np.ndarray) -> Iterator[MapBlock]:
        for _, block in self._maps.blocks(times, wanted[:, self._instant]):
            yield replace(block, columns=[self._instant[n] for n in block.columns])
        for column, (reader, period) in self._accumulations.items():
            if len(rows := np.flatnonzero(wanted[:, column])):
                for block in reader.blocks(times[rows], period):
                    yield replace(block, rows=rows[block.rows], columns=[column])
        length = max(BLOCK_CELLS // self.grid.size, 1)
        for column, series in self._series.items():
            rows = np.flatnonzero(wanted[:, column])
            for first in range(0, len(rows), length):
                some = rows[first : first + length]
                values = series.at(times[some]).astype(np.float32)[:, None, None, None]
                yield MapBlock(some, [column], np.tile(values, self.grid.shape), remote=False)

    def reads(
        self, times: np.ndarray, wanted: np.ndarray
    ) -> Iterator[tuple[np.ndarray, list[int]]]:
        """The rows and columns that are `wanted`, in pieces that few chunks of a file straddle."""
        columns, count = list(range(len(self.channels))), self._times_at_once
        if not count:
            for rows, some in self._maps.reads(times, wanted[:, self._instant]):
                yield rows, [self._instant[n] for n in some]
            columns = [*self._accumulations, *self._series]
            chunk = max((field.chunk("time") for field in self.fields), default=1)
            count = max(4 * BLOCK_CELLS // self.grid.size, 4 * chunk)
        rows = np.flatnonzero(wanted[:, columns].any(1))
        for first in range(0, len(rows), count):
            yield rows[first : first + count], columns

    def transfer_size(self, times: np.ndarray, wanted: np.ndarray) -> int:
        """Bytes of remote chunks that `blocks` would fetch, before their compression."""
        return self._maps.transfer_size(times, wanted[:, self._instant]) + sum(
            reader.transfer_size(times[wanted[:, column]], period)
            for column, (reader, period) in self._accumulations.items()
        )

    def read_statics(self) -> tuple[list[Channel], np.ndarray]:
        return read_statics(self.catalogue, self.grid)
