"""The observations that can be scored, and the count of all that cannot."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd

from climate_vit.channels import Channel
from climate_vit.data.assembly.record import Record
from climate_vit.data.conventions.totals import accumulation_period
from climate_vit.errors import InputError, listing
from climate_vit.reading import Reading
from climate_vit.times import format_duration
from climate_vit.verify.rain import is_rain_total
from climate_vit.verify.stations.bilinear import Bilinear
from climate_vit.verify.stations.cells import decimal_mark, numbers, times_of
from climate_vit.verify.stations.headings import ROLES, WIND_DIRECTION, WIND_SPEED
from climate_vit.verify.stations.sources import (
    POSITION,
    Stations,
    position_columns,
    positions_of,
    sites_of,
    tables_of,
)
from climate_vit.verify.stations.tables import Column, Table
from climate_vit.verify.stations.units import settled

_SAMPLE_TIMES = 24
_SITE = ["key", *POSITION]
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
    given: Stations, truth: Record, valid_times: np.ndarray, reading: Reading
) -> Observations:
    if not truth.calendar.is_real:
        raise InputError(f"--stations needs real dates, and {truth.label} has a model's calendar.")
    tables = list(tables_of(given, reading.rename))
    reader = _Reader(truth, valid_times, reading)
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
    parts = [part for table in observed for part in reader.values(table, positions)]
    return reader.joined(parts, listing((table.label for table in tables), 3))


class _Reader:
    def __init__(self, truth: Record, valid_times: np.ndarray, reading: Reading) -> None:
        self._truth, self._valid_times = truth, valid_times
        self._scored = {channel.name.lower(): channel for channel in truth.channels}
        # A key that names a field of the truth is about that field.
        fields = {name for field in truth.fields for name in (field.name, *self._scored)}
        self._units = {name: unit for name, unit in reading.units.items() if name not in fields}
        self._values: Counter[str] = Counter()
        self._stations: dict[str, set[str]] = {
            "without a position": set(),
            "outside the grid": set(),
        }
        self._notes: dict[str, None] = {}

    def quantities(self, table: Table) -> dict[Channel, Column]:
        """The columns that are scored, or that something scored is made of."""
        found = {}
        for meaning in dict.fromkeys(column.heading.meaning for column in table.columns):
            total = Channel(meaning, None, "m")
            if meaning.lower() in self._scored:
                found[self._scored[meaning.lower()]] = table.column(meaning)
            elif is_rain_total(total) and self._sums_of(total):
                found[total] = table.column(meaning)
        has_wind = {"u10", "v10"} <= {channel.name for channel in found}
        if {"u10", "v10"} & set(self._scored) and not has_wind and table.column(WIND_DIRECTION):
            found[_SPEED] = table.column(WIND_SPEED)
        return {channel: column for channel, column in found.items() if column}

    def _sums_of(self, total: Channel) -> list[Channel]:
        """The totals of rain that are scored, and that several of these add up to."""
        short = accumulation_period(total) or 0
        return [
            channel
            for channel in filter(is_rain_total, self._truth.channels)
            if (long := accumulation_period(channel) or 0) > short and long % short == 0
        ]

    def values(self, table: Table, positions: pd.DataFrame) -> Iterator[pd.DataFrame]:
        """For each channel, the rows that have a value and a place in the grid."""
        quantities = self.quantities(table)
        mark = decimal_mark([*quantities.values(), *position_columns(table)])
        rows = self._rows(table, mark, positions)
        usable = self._usable(rows, len(quantities))
        rows, used = rows[usable], {column.heading.text for column in quantities.values()}
        for channel, column in quantities.items():
            unit = column.heading.unit or self._units.get(column.heading.text, "")
            raw = numbers(column, mark)[usable]
            column = replace(column, heading=replace(column.heading, unit=unit))
            column = replace(column, cells=column.cells[usable])
            sample = partial(self._sample, rows[np.isfinite(raw)], channel, np.isfinite(raw))
            values, unit = settled(column, raw, channel, sample)
            if not column.heading.unit and (unit != channel.units or channel == _SPEED):
                self._notes[f"The stations' '{column.heading.text}' is read in {unit}."] = None
            self._values["missing"] += int(np.isnan(raw).sum())
            self._values["impossible"] += int((np.isnan(values) & ~np.isnan(raw)).sum())
            found = {channel.name: values}
            direction = table.column(WIND_DIRECTION)
            if channel == _SPEED and direction:
                found |= _components(values, numbers(direction, mark)[usable])
                used.add(direction.heading.text)
            for name, each in found.items():
                yield rows.assign(channel=name, value=each).dropna(subset="value")
        if others := [
            each.heading.text
            for each in table.columns
            if each.heading.meaning not in ROLES and each.heading.text not in used
        ]:
            self._notes[f"These columns of the stations are not scored: {listing(others)}."] = None

    def _rows(self, table: Table, mark: str | None, positions: pd.DataFrame) -> pd.DataFrame:
        times = times_of(table)
        if times is None:
            raise InputError(
                f"{table.label} has no column of times among {table.headings}. Name it `time`, or "
                "say which it is with data.rename.COLUMN=time."
            )
        if not (table.column("latitude") and table.column("longitude")) and not len(positions):
            raise InputError(
                f"{table.label} has no latitude and longitude. Add them, or give a table of "
                "station,latitude,longitude with a second --stations."
            )
        rows = sites_of(table, mark).assign(time=times)
        for role in POSITION:
            rows[role] = rows[role].fillna(rows.key.map(positions[role]).astype(float))
        return rows

    def _usable(self, rows: pd.DataFrame, quantities: int) -> np.ndarray:
        timed = rows.time.notna().to_numpy()
        placed = rows[POSITION[:2]].notna().all(axis=1).to_numpy()
        at = rows[POSITION[:2]].fillna(0).to_numpy().T
        inside = Bilinear(self._truth.grid, *at).inside & placed
        self._stations["without a position"] |= set(rows.key[timed & ~placed])
        self._stations["outside the grid"] |= set(rows.key[timed & placed & ~inside])
        self._values["without a time"] += quantities * int((~timed).sum())
        return timed & inside

    def _sample(
        self, rows: pd.DataFrame, channel: Channel, among: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Some rows that `among` marks, and the truth there. A longer total is shared out."""
        held = channel if channel in self._truth.channels else self._sums_of(channel)[0]
        times = np.intersect1d(rows.time.to_numpy().astype(np.int64), self._valid_times)
        if not len(times):
            raise self._nothing_usable("The stations", rows.time)
        times = times[:: -(-len(times) // _SAMPLE_TIMES)]
        maps = self._truth.read(times, [self._truth.channels.index(held)]).reshape(len(times), -1)
        share = (accumulation_period(channel) or 1) / (accumulation_period(held) or 1)
        places, truth = [], []
        for time, cells in zip(times, maps, strict=True):
            now = (rows.time == time).to_numpy()
            places.append(np.flatnonzero(among)[now])
            truth.append(Bilinear(self._truth.grid, *rows[POSITION[:2]][now].to_numpy().T)(cells))
        return np.concatenate(places), share * np.concatenate(truth)

    def joined(self, parts: list[pd.DataFrame], label: str) -> Observations:
        found = pd.concat(parts, ignore_index=True)
        found["site"] = found.groupby(_SITE, dropna=False).ngroup()
        sites = found.drop_duplicates("site").set_index("site")[["name", *POSITION]]
        found = found[["site", "time", "channel", "value"]].astype({"time": np.int64})
        found = self._once_each(found)
        all_times = found.time
        found = self._with_sums(found)
        found = found[found.channel.str.lower().isin(self._scored)]
        scored = found.time.isin(self._valid_times)
        self._values["at times that are not scored"] += int((~scored).sum())
        if not scored.any():
            raise self._nothing_usable(label, all_times)
        table = found[scored].pivot(index=["time", "site"], columns="channel", values="value")
        channels = [channel for channel in self._truth.channels if channel.name in table.columns]
        used, site_of_row = np.unique(table.index.get_level_values("site"), return_inverse=True)
        self._stations["with no value that is scored"] = set(sites.name) - set(sites.name[used])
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

    def _once_each(self, found: pd.DataFrame) -> pd.DataFrame:
        """A repeated value counts once. Of two that disagree, neither is believed."""
        distinct = found.drop_duplicates()
        torn = distinct.duplicated(["site", "time", "channel"], keep=False)
        self._values["repeated"] += len(found) - len(distinct)
        self._values["that contradict each other"] += int(torn.sum())
        return distinct[~torn]

    def _with_sums(self, found: pd.DataFrame) -> pd.DataFrame:
        """Longer totals of rain from shorter ones, where all their parts were observed."""
        parts = [found]
        totals = [Channel(name, None, "m") for name in found.channel.unique()]
        for total in sorted(
            filter(is_rain_total, totals), key=lambda each: -(accumulation_period(each) or 0)
        ):
            own, short = found[found.channel == total.name], accumulation_period(total) or 0
            for channel in self._sums_of(total):
                shifts = range(0, accumulation_period(channel) or 0, short)
                shifted = (own.assign(time=own.time + shift) for shift in shifts)
                pieces = pd.concat(each[each.time.isin(self._valid_times)] for each in shifted)
                sums = pieces.groupby(["site", "time"]).value.sum(min_count=len(shifts)).dropna()
                parts.append(sums.reset_index().assign(channel=channel.name))
                note = (
                    f"The stations' totals over {format_duration(short)} are summed to {channel} "
                    f"where all {len(shifts)} are there."
                )
                self._notes[note] = None
        return pd.concat(parts).drop_duplicates(["site", "time", "channel"])

    def _left_out(self) -> dict[str, int]:
        counts = {f"stations {cause}": len(keys) for cause, keys in self._stations.items()}
        counts |= {f"values {cause}": count for cause, count in self._values.items()}
        return {cause: count for cause, count in counts.items() if count}

    def _nothing_usable(self, label: str, times: pd.Series) -> InputError:
        calendar = self._truth.calendar
        causes = [f"{count:,} {cause}" for cause, count in self._left_out().items()]
        told = [f"Left out: {'; '.join(causes)}." if causes else "", *self._notes]
        if len(times):
            told.append(f"The observations are of {calendar.between(times.min(), times.max())}.")
        return InputError(
            f"{label}: no usable row. The forecasts are valid in "
            f"{calendar.between(*self._valid_times[[0, -1]])}, on {self._truth.grid}. "
            + " ".join(filter(None, told))
        )


def _components(speed: np.ndarray, degrees: np.ndarray) -> dict[str, np.ndarray]:
    """A wind's direction is where it comes from. Codes past 360 mean variable or missing."""
    angle = np.deg2rad(np.where((degrees >= 0) & (degrees <= 360), degrees, np.nan))
    angle = np.where(speed == 0, 0, angle)
    return {"u10": -speed * np.sin(angle), "v10": -speed * np.cos(angle)}
