"""The accumulations of a stored forecast, over whichever period is wanted."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from itertools import pairwise

import numpy as np

from climate_vit.channels import Channel
from climate_vit.console import log
from climate_vit.data.assembly.accumulation_reader import WeightedSums, fall_error
from climate_vit.data.assembly.segments import read_maps
from climate_vit.data.assembly.stored_maps import grouped, precision
from climate_vit.data.conventions.accumulations import Trend, is_unsigned, trend
from climate_vit.data.conventions.intervals import LONGEST_PERIOD, Intervals
from climate_vit.data.forecasts.file_kinds import is_predicted_at_valid_times
from climate_vit.data.forecasts.map_reader import MapReader, labels_of
from climate_vit.data.readers.accumulation_periods import AccumulationPeriods, Basis
from climate_vit.data.readers.fields import Field
from climate_vit.data.readers.stored_accumulations import StoredAccumulations
from climate_vit.errors import InputError, listing
from climate_vit.grid import Grid
from climate_vit.times import HOUR, Calendar, format_duration

_PROBED_STARTS, _PROBED_LEADS = 16, 6
_CONVINCING_RISES = 3
_CONVINCING_CELLS = 20


class ForecastAccumulations:
    """A stored forecast's accumulations of one quantity.

    The starts are laid end to end on one time axis, so far apart that no interval spans two.
    `question` is the error to raise if the files do not say what period their values cover.
    """

    def __init__(
        self, quantity: str, fields: list[Field], starts: np.ndarray, members: np.ndarray
    ) -> None:
        self._starts, self._members = starts, members
        self.grid: Grid = fields[0].axes.layout.grid
        self.calendar = fields[0].axes.calendar or Calendar()
        self.stored = StoredAccumulations(quantity, fields)
        self.question: str | None = None
        if assumed := self.stored.known_by(Basis.ASSUMED):
            self._infer_periods(assumed)
        leads = np.concatenate([labels_of(field, "lead") for field in fields])
        self._without_leads = is_predicted_at_valid_times(fields[0])
        self._start_spacing = 2 * (int(np.abs(leads).max()) + LONGEST_PERIOD)

    @property
    def key(self) -> str:
        return f"data.accumulation.forecast.{self.stored.fields[0].name}"

    def _infer_periods(self, assumed: list[Field]) -> None:
        """Infer whether values accumulate from the start. Converted GRIB files do not say."""
        leads = np.unique(np.concatenate([labels_of(field, "lead") for field in assumed]))
        leads, name = leads[leads > 0][:_PROBED_LEADS], assumed[0].name
        if not len(leads) or leads[-1] <= HOUR:
            return
        from_grib = "GRIB_stepType" in assumed[0].variable.attrs
        rises = falls = convincing = 0
        if is_unsigned(self.stored.quantity):
            for found, wet in self._trends(assumed, leads):
                rises, falls = rises + (found is Trend.RISES), falls + (found is Trend.FALLS)
                if found is Trend.RISES and wet >= _CONVINCING_CELLS:
                    convincing += 1
            doubtful = (
                convincing > falls or (rises and not falls) or (from_grib and len(leads) == 1)
            )
        else:
            doubtful = from_grib
        key = f"data.accumulation.forecast.{name}"
        if convincing >= _CONVINCING_RISES and not falls:
            log.info(
                f"{name} in {assumed[0].label} only grows with the lead, so it is taken as the "
                f"accumulation since the start. If it is not, set {key}."
            )
            fields = [_since_start(f) if f in assumed else f for f in self.stored.fields]
            self.stored = StoredAccumulations(self.stored.quantity, fields)
        elif doubtful:
            self.question = (
                f"{assumed[0].label} does not say what {name} covers, and its values do not tell: "
                f"at the leads {listing(format_duration(int(lead)) for lead in leads)}, intervals "
                f"of 1h or all the time since the start. Say which: {key}=start, or a period, as "
                f"in {key}=1h."
            )

    def _trends(self, fields: list[Field], leads: np.ndarray) -> Iterator[tuple[Trend, int]]:
        """Whether the values rise or fall from lead to lead, and how many cells are wet."""
        channel, telling = self.stored.channel, 0
        for start in self._starts[:_PROBED_STARTS]:
            maps = np.full((len(leads), *self.grid.shape), np.nan, np.float32)
            for field in fields:
                for time in np.flatnonzero(labels_of(field, "time") == start).tolist():
                    own = labels_of(field, "lead")
                    for lead in np.flatnonzero(np.isin(own, leads)).tolist():
                        read = read_maps(
                            field, [channel], self.grid, time=time, lead=lead, member=0
                        )
                        maps[np.searchsorted(leads, own[lead])] = read[0]
            errors = precision(fields[0], channel, maps)
            for first, second in pairwise(range(len(leads))):
                error = errors[first] + errors[second]
                if (found := trend(maps[first], maps[second], error)) is not Trend.STILL:
                    telling += 1
                    yield found, int((maps[first] > error).sum())
            if telling >= _PROBED_LEADS - 1:
                return

    def _positions(self, starts: np.ndarray, leads: np.ndarray) -> np.ndarray:
        """The position of each (start, lead) on the common time axis."""
        return np.asarray(
            np.searchsorted(self._starts, starts)[:, None] * self._start_spacing + leads
        )

    @cached_property
    def intervals(self) -> Intervals:
        ends, periods = [], []
        for field in self.stored.fields:
            assert field.accumulated
            own = field.accumulated.periods
            ends.append(
                self._positions(labels_of(field, "time"), labels_of(field, "lead"))[own > 0]
            )
            periods.append(own[own > 0])
        return Intervals(np.concatenate(ends), np.concatenate(periods))

    def covers(self, period: int, leads: np.ndarray) -> np.ndarray:
        """The leads at which any start has this accumulation, wholly after that start."""
        ends = self._positions(self._starts, leads)
        found = self.intervals.derivable(ends.ravel(), period).reshape(ends.shape)
        return np.asarray(found.any(0) & ((leads >= period) | self._without_leads))

    @cached_property
    def channels(self) -> list[Channel]:
        """A channel for each period that a name states, and one for the forecast's step."""
        named = self.stored.known_by(Basis.NAME, Basis.ASSUMED)
        periods = {field.accumulated.only_period or 0 for field in named if field.accumulated}
        if len(named) < len(self.stored.fields):
            leads = np.unique(self.intervals.ends % self._start_spacing)
            longest_step = int(np.diff(leads).max(initial=0))
            choices = [longest_step, *self.intervals.lengths.tolist()] if len(leads) else []
            periods.add(next((p for p in choices if p and self.covers(p, leads).any()), 0))
        return [self.stored.over(period) for period in sorted(periods - {0})]

    def read(
        self, channel: Channel, period: int, starts: np.ndarray, leads: np.ndarray
    ) -> np.ndarray:
        """(lead, start, member, row, column); NaN where the files do not give the period."""
        if self.question:
            raise InputError(self.question)
        intervals, shape = self.intervals, (len(self._members), *self.grid.shape)
        weights = intervals.weights(self._positions(starts, leads).T.ravel(), period)
        stored = np.unique(weights.indices)
        sums = WeightedSums(weights[:, stored], shape)
        numbers, stored_leads = np.divmod(intervals.ends[stored], self._start_spacing)
        as_stored = replace(self.stored.channel, units=channel.units)
        for _, part in grouped(intervals.key(stored_leads, intervals.periods[stored])):
            reader = MapReader(
                stored_leads[part[:1]],
                self._starts[numbers[part]],
                self._members,
                [as_stored],
                self.grid,
            )
            for field in self.stored.fields:
                reader.read(field, int(intervals.periods[stored[part[0]]]))
            sums.add(part, reader.values[0, :, :, 0], reader.errors.max((0, 2, 3)))
        unsigned = is_unsigned(self.stored.quantity)
        if unsigned and (fallen := sums.deepest_fall()):
            row, fall = fallen
            lead, start = leads[row // len(starts)], starts[row % len(starts)]
            when = f"up to lead {format_duration(int(lead))} from {self.calendar.format(start)}"
            raise fall_error(self.stored, fall, when, self.key)
        values = sums.result(unsigned).reshape(len(leads), len(starts), *shape)
        values[:, ~np.isin(starts, self._starts)] = np.nan
        return values


def _since_start(field: Field) -> Field:
    assert field.accumulated
    periods = np.broadcast_to(field.axes.lead_table.clip(min=0), field.accumulated.periods.shape)
    return replace(
        field, accumulated=AccumulationPeriods(field.accumulated.quantity, periods, Basis.VALUES)
    )
