"""The observations at stations that can be scored, and counts of those that cannot."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from climate_vit.channels import Channel
from climate_vit.data.assembly.dataset import GriddedDataset
from climate_vit.data.conventions.accumulations import accumulation_period
from climate_vit.data.conventions.variable_keys import key_value
from climate_vit.data.readers.table_numbers import decimal_mark, numbers
from climate_vit.data.readers.tables import Column
from climate_vit.errors import InputError, listing
from climate_vit.grid.interpolation import Interpolator
from climate_vit.options import FLAG
from climate_vit.read_options import ReadOptions
from climate_vit.times import DAY, format_duration
from climate_vit.verify.rain import is_accumulated_rain
from climate_vit.verify.stations.audit import SHIFTS, misread_sites, sample_times
from climate_vit.verify.stations.files import Stations, tables_of
from climate_vit.verify.stations.headings import ROLES, WIND_DIRECTION, WIND_SPEED
from climate_vit.verify.stations.positions import (
    POSITION,
    located,
    position_columns,
    positions_of,
    snapped,
)
from climate_vit.verify.stations.tables import StationTable
from climate_vit.verify.stations.times import require_time_of_day, times_of
from climate_vit.verify.stations.units import converted

_OTHER_TIMES = "at times that are not scored"
_ONE_VALUE = ["site", "time", "channel"]
_MOST_CONTRADICTIONS = 0.2
_SPEED = Channel(WIND_SPEED, None, "m s**-1")


@dataclass(frozen=True)
class Observations:
    """Rows in time order, each of one site: a station at one position.

    sites: `name`, `latitude`, `longitude` and `height`
    values: (row, channel), NaN where nothing was observed
    left_out: how many stations or values were left out, by cause
    """

    label: str
    sites: pd.DataFrame
    channels: list[Channel]
    times: np.ndarray
    site_of_row: np.ndarray
    values: np.ndarray
    left_out: dict[str, int]
    notes: list[str]


def read_observations(
    given: Stations, truth: GriddedDataset, valid_times: np.ndarray, read_options: ReadOptions
) -> Observations:
    if not truth.calendar.is_real:
        raise InputError(
            f"{FLAG.stations} needs real dates, but {truth.label} has a model's calendar."
        )
    tables = list(tables_of(given, read_options.rename))
    reader = _ObservationReader(truth, valid_times, read_options)
    observed = [table for table in tables if reader.quantities(table)]
    lists = [table for table in tables if not reader.quantities(table)]
    for table in lists:
        if not (observed and table.column("station") and len(position_columns(table)) >= 2):
            raise InputError(
                f"{table.label} has no column for a channel that is scored, "
                f"{listing(truth.channels)}. Its columns are {table.headings}. Say which is "
                "which, as in data.rename.COLUMN=CHANNEL."
            )
    positions = positions_of(lists)
    zones = [column for table in lists for column in table.all_of("zone")]
    parts = [part for table in observed for part in reader.values(table, positions, zones)]
    return reader.joined(parts, listing((table.label for table in tables), 3))


class _ObservationReader:
    """Turns tables into observations, and counts the stations and values that it leaves out."""

    def __init__(
        self, truth: GriddedDataset, valid_times: np.ndarray, read_options: ReadOptions
    ) -> None:
        self._truth, self._valid_times = truth, valid_times
        self._is_audited = read_options.is_audited
        self._scored = {channel.name.lower(): channel for channel in truth.channels}
        # A key that names a field of the truth is about that field.
        fields = {name for field in truth.fields for name in (field.name, *self._scored)}
        self._units = {
            name: unit for name, unit in read_options.units.items() if name not in fields
        }
        self._lost_values: Counter[str] = Counter()
        self._lost_stations: dict[str, set[str]] = defaultdict(set)
        self._notes: dict[str, None] = {}
        self._observed: list[int] = []  # the first and last time of each table

    def quantities(self, table: StationTable) -> dict[Channel, Column]:
        """The columns that are scored, or that something scored is made of."""
        found = {}
        for meaning in dict.fromkeys(column.heading.meaning for column in table.columns):
            rain = Channel(meaning, None, "m")
            if meaning.lower() in self._scored:
                found[self._scored[meaning.lower()]] = table.column(meaning)
            elif is_accumulated_rain(rain) and self._longer_than(rain):
                found[rain] = table.column(meaning)
        has_wind = {"u10", "v10"} <= {channel.name for channel in found}
        if {"u10", "v10"} & set(self._scored) and not has_wind and table.column(WIND_DIRECTION):
            found[_SPEED] = table.column(WIND_SPEED)
        return {channel: column for channel, column in found.items() if column}

    def _longer_than(self, rain: Channel) -> list[Channel]:
        """The scored accumulations of rain whose period is a multiple of this one's."""
        scored, short = filter(is_accumulated_rain, self._truth.channels), _period(rain)
        return [each for each in scored if _period(each) > short and _period(each) % short == 0]

    def values(
        self, table: StationTable, positions: pd.DataFrame, zones: list[Column]
    ) -> Iterator[pd.DataFrame]:
        """For each channel, the rows that have a value, a time that matters and a place."""
        table, times = self._timed(table, zones)
        mark = decimal_mark([*self.quantities(table).values(), *position_columns(table)])
        rows = located(table, mark, positions)
        rows = rows.assign(time=times, wanted=self._is_wanted(table, times))
        inside = self._inside(rows)
        self._lost_values[_OTHER_TIMES] += len(self.quantities(table)) * int(
            (inside & ~rows.wanted).sum()
        )
        # The audit also tries the rows around the times that it samples.
        sampled = sample_times(self._truth, self._valid_times, times)
        kept = inside & (rows.wanted.to_numpy() | np.isin(times, sampled[:, None] - SHIFTS))
        table, rows = table.where(kept), rows[kept]
        quantities, direction = self.quantities(table), table.column(WIND_DIRECTION)
        used = {column.heading.text for column in quantities.values()}
        for channel, column in quantities.items():
            own = self._in_units(table, column, channel, rows.assign(raw=numbers(column, mark)))
            found = {channel.name: own.value.to_numpy()}
            if channel == _SPEED and direction:
                found |= _components(found[channel.name], direction, mark)
                used.add(direction.heading.text)
            for name, each in found.items():
                yield own.assign(channel=name, value=each).dropna(subset="value")
        if (self._truth.step or DAY) < DAY and not np.any(times % DAY):
            require_time_of_day(table)
        if others := [
            each.heading.text
            for each in table.columns
            if each.heading.meaning not in ROLES and each.heading.text not in used
        ]:
            self._notes[f"These columns of the stations are not scored: {listing(others)}."] = None

    def _timed(self, table: StationTable, zones: list[Column]) -> tuple[StationTable, np.ndarray]:
        """The rows that have a time, and their times."""
        if table.columns[0].cells.empty:
            raise InputError(f"{table.label}: no usable row, since it has nothing but its header.")
        times = times_of(table, zones)
        timed = np.isfinite(times)
        self._observed += [int(end(times[timed])) for end in (np.min, np.max) if timed.any()]
        self._lost_values["without a time"] += len(self.quantities(table)) * int((~timed).sum())
        return table.where(timed), times[timed].astype(np.int64)

    def _is_wanted(self, table: StationTable, times: np.ndarray) -> np.ndarray:
        """Whether each is a valid time, or lies in an accumulation period that ends at one."""
        rains = filter(is_accumulated_rain, self.quantities(table))
        periods = [_period(longer) for rain in rains for longer in self._longer_than(rain)]
        following = np.append(self._valid_times, np.inf)[np.searchsorted(self._valid_times, times)]
        return following - times < max(periods, default=1)

    def _inside(self, rows: pd.DataFrame) -> np.ndarray:
        placed = rows[POSITION[:2]].notna().all(axis=1).to_numpy()
        at = rows[POSITION[:2]].fillna(0).to_numpy().T
        inside = Interpolator(self._truth.grid, *at).inside & placed
        self._lost_stations["without a position"] |= set(rows.key[~placed])
        self._lost_stations["outside the grid"] |= set(rows.key[placed & ~inside])
        return inside

    def _in_units(
        self, table: StationTable, column: Column, channel: Channel, rows: pd.DataFrame
    ) -> pd.DataFrame:
        """The rows with a `value` for each `raw` number, and what the audit needs to know."""
        text = column.heading.text
        stated = key_value("units", self._units, text) or column.heading.unit
        for units in table.all_of("unit"):
            if not stated or units.cells.nunique() > 1:
                raise InputError(
                    f"{table.label}: the column '{units.heading.text}' is not read. Give '{text}' "
                    f"one unit, and name it in the heading: '{column.heading.stem} (UNIT)'."
                )
        column = replace(column, heading=replace(column.heading, unit=stated))
        values, unit = converted(column, rows.raw.to_numpy(), channel)
        if not stated and (unit != channel.units or channel == _SPEED) and rows.raw.count():
            self._notes[f"The stations' '{text}' is read in {unit}."] = None
        self._lost_values["missing"] += int((rows.wanted & rows.raw.isna()).sum())
        self._lost_values["impossible"] += int(
            (rows.wanted & rows.raw.notna() & np.isnan(values)).sum()
        )
        words = f"the column '{text}', read in {unit},"
        return rows.assign(value=values, column=words, states_unit=bool(stated))

    def joined(self, parts: list[pd.DataFrame], label: str) -> Observations:
        """The `values` of all tables, without repeats and stations that fail the audit."""
        found = snapped(pd.concat(parts, ignore_index=True))
        found["site"] = found.groupby(["key", *POSITION], dropna=False).ngroup()
        sites = found.drop_duplicates("site").set_index("site")[["name", *POSITION]]
        found = found.drop(columns=["name", "key", *POSITION])
        wanted = self._with_sums(self._without_repeats(found[found.wanted], label))
        found = pd.concat([wanted, found[~found.wanted].drop_duplicates(_ONE_VALUE)])
        found = found[found.channel.str.lower().isin(self._scored)]
        if self._is_audited:
            misread = list(misread_sites(found, sites, self._truth, self._valid_times, label))
            self._lost_stations["that contradict the truth"] = set(sites.name[misread])
            found, sites = found[~found.site.isin(misread)], sites.drop(misread)
        found = found[found.wanted]
        scored = found.time.isin(self._valid_times)
        self._lost_values[_OTHER_TIMES] += int((~scored).sum())
        if not scored.any():
            raise self._nothing_usable(label)
        table = found[scored].pivot(index=["time", "site"], columns="channel", values="value")
        channels = [channel for channel in self._truth.channels if channel.name in table.columns]
        used, site_of_row = np.unique(table.index.get_level_values("site"), return_inverse=True)
        self._lost_stations["with no value that is scored"] = set(sites.name) - set(
            sites.name[used]
        )
        sites = sites.loc[used].reset_index(drop=True)
        # A station that has moved is a site of its own at each position.
        moves = sites.groupby("name").cumcount()
        sites["name"] = sites.name.where(moves == 0, sites.name + " #" + (moves + 1).astype(str))
        return Observations(
            label,
            sites,
            channels,
            table.index.get_level_values("time").to_numpy(),
            site_of_row,
            table[[channel.name for channel in channels]].to_numpy(),
            self._left_out(),
            list(self._notes),
        )

    def _without_repeats(self, found: pd.DataFrame, label: str) -> pd.DataFrame:
        """A repeated value counts once. Of two that disagree, neither is believed."""
        distinct = found.drop_duplicates([*_ONE_VALUE, "value"])
        conflicting = distinct.duplicated(_ONE_VALUE, keep=False)
        if self._is_audited and conflicting.sum() > max(_MOST_CONTRADICTIONS * len(distinct), 10):
            raise InputError(
                f"{label}: {conflicting.mean():.0%} of the values differ from another of their "
                "station and time. If a column tells them apart, say which with "
                "data.rename.COLUMN=hour, =minute or =station."
            )
        self._lost_values["repeated"] += len(found) - len(distinct)
        self._lost_values["that contradict each other"] += int(conflicting.sum())
        return distinct[~conflicting]

    def _with_sums(self, found: pd.DataFrame) -> pd.DataFrame:
        """Add longer accumulations of rain, where all the shorter ones in them were observed."""
        parts = [found]
        observed = [Channel(name, None, "m") for name in found.channel.unique()]
        for rain in sorted(filter(is_accumulated_rain, observed), key=_period, reverse=True):
            own, short = found[found.channel == rain.name], _period(rain)
            for channel in self._longer_than(rain):
                shifts = range(0, _period(channel), short)
                shifted = (own.assign(time=own.time + shift) for shift in shifts)
                pieces = pd.concat(each[each.time.isin(self._valid_times)] for each in shifted)
                groups = pieces.groupby(["site", "time"])
                sums = groups.first().assign(value=groups.value.sum(min_count=len(shifts)))
                parts.append(sums.dropna().reset_index().assign(channel=channel.name))
                note = (
                    f"The stations' accumulations over {format_duration(short)} are summed to "
                    f"{channel} where all {len(shifts)} are there."
                )
                self._notes[note] = None
        return pd.concat(parts).drop_duplicates(_ONE_VALUE)

    def _left_out(self) -> dict[str, int]:
        counts = {f"stations {cause}": len(keys) for cause, keys in self._lost_stations.items()}
        counts |= {f"values {cause}": count for cause, count in self._lost_values.items()}
        return {cause: count for cause, count in counts.items() if count}

    def _nothing_usable(self, label: str) -> InputError:
        calendar = self._truth.calendar
        causes = [f"{cause} ({count:,})" for cause, count in self._left_out().items()]
        told = [f"Left out: {'; '.join(causes)}." if causes else "", *self._notes]
        if self._observed:
            span = calendar.between(min(self._observed), max(self._observed))
            told.append(f"The observations are of {span}.")
        return InputError(
            f"{label}: no usable row. The forecasts are valid in "
            f"{calendar.between(*self._valid_times[[0, -1]])}, on {self._truth.grid}. "
            + " ".join(filter(None, told))
        )


def _period(rain: Channel) -> int:
    return accumulation_period(rain) or 0


def _components(speed: np.ndarray, direction: Column, mark: str | None) -> dict[str, np.ndarray]:
    """`u10` and `v10`. A direction is where the wind comes from; past 360 it is missing."""
    degrees, unit = numbers(direction, mark), direction.heading.unit
    is_narrow = len(np.unique(degrees[degrees <= 36])) > 8 and not np.any(degrees // 100 == 2)
    if not re.fullmatch(r"(?i)|°|deg(rees?)?([_ ]?true)?|grad", unit) or (is_narrow and not unit):
        raise InputError(
            f"{direction.label}: '{direction.heading.text}' does not seem to be in degrees from 0 "
            f"to 360. Convert it, and head it '{direction.heading.stem} (degrees)'."
        )
    angle = np.deg2rad(np.where((degrees >= 0) & (degrees <= 360), degrees, np.nan))
    angle = np.where(speed == 0, 0, angle)
    return {"u10": -speed * np.sin(angle), "v10": -speed * np.cos(angle)}
