"""The weather at named places: tables of values, daily values and meteograms."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from climate_vit.channels import Channel
from climate_vit.charts.figures import file_stem, save_figure, styled
from climate_vit.charts.meteogram import meteogram
from climate_vit.charts.weather import time_text
from climate_vit.console import log, progress
from climate_vit.data.assembly.windows import length_in_words
from climate_vit.data.conventions.accumulations import accumulation_period
from climate_vit.data.conventions.variable_keys import refusing_unused_keys
from climate_vit.data.forecasts.base import Forecast, ForecastWrapper
from climate_vit.data.readers.catalogue import Data
from climate_vit.data.readers.fields import closing_files
from climate_vit.errors import InputError, listing
from climate_vit.grid.interpolation import Interpolator
from climate_vit.options import FLAG, takes_options
from climate_vit.options.products import PointsOptions
from climate_vit.outputs.destination import Destination
from climate_vit.products import selection
from climate_vit.products.inputs import open_truth, open_weather
from climate_vit.products.moments import Moment, maps_at
from climate_vit.products.tables import write_tables
from climate_vit.products.wind_speeds import WithWindSpeeds
from climate_vit.read_options import ReadOptions
from climate_vit.synoptic.daily import daily_values
from climate_vit.synoptic.places import Place, parse_place
from climate_vit.synoptic.winds import at_points, winds_of
from climate_vit.times import HOUR, commonest_spacing

Places = str | Sequence[str] | Mapping[str, str | tuple[float, float]]

_MOST_ROWS, _MOST_METEOGRAMS = 20_000_000, 50


@dataclass(frozen=True)
class Points:
    """The tables of `climate-vit points`, in ERA5's units, and each place's meteogram."""

    table: pd.DataFrame
    daily: pd.DataFrame | None
    truth: pd.DataFrame | None
    figures: dict[str, Figure]


@closing_files()
@takes_options(PointsOptions, positional=("at",))
def points(data: Data, *, reading: Mapping[str, object] | None = None, **keywords: Any) -> Points:
    """Interpolate a forecast, or reanalysis, bilinearly to places.

    `at` maps names to (latitude, longitude), or holds texts such as `London=51.5,-0.1`. `reading`
    holds the `data.*` keys. With `out`, the tables and meteograms are written to that folder.
    """
    options = PointsOptions.from_keywords(keywords)
    read_options = ReadOptions.parse(dict(reading or {}))
    folder, variables = None, options.variables
    if options.out is not None:
        folder = Destination(options.out, "points", options.overwrite, [data, options.truth])
    places = _named_places(options.at)

    def choose(offered: list[Channel]) -> list[Channel]:
        if variables is not None:
            return selection.named_channels(offered, variables)
        aloft = [speed for speed in winds_of(offered) if speed.level is not None]
        return [channel for channel in offered if channel not in aloft]

    with refusing_unused_keys(read_options):
        weather = open_weather(data, read_options, choose, selection.listed(variables or ()))
        if weather.window and options.daily:
            raise InputError(
                f"{FLAG.daily} needs states, and {weather.label} holds means {weather.window}. "
                "Leave it out."
            )
        if options.daily and not weather.has_leads:
            _require_days(weather)
        starts, leads = selection.starts_in(weather, options.start), weather.leads
        rows = len(places) * len(starts) * len(leads) * weather.members * len(weather.channels)
        if rows > _MOST_ROWS:
            raise InputError(
                f"The table would have {rows:,} rows, and the limit is {_MOST_ROWS:,}. "
                f"Choose fewer with {FLAG.start}, {FLAG.variables} or {FLAG.at}."
            )
        moments = [Moment(start, lead) for start in starts.tolist() for lead in leads.tolist()]
        times = np.unique([moment.valid for moment in moments])
        analysis = open_truth(options.truth, weather, read_options, times)
    series, observed = _PlaceSeries(weather, moments, places), None
    if analysis:
        held = np.intersect1d(times, analysis.starts)
        if len(held) < len(times):
            log.warning(
                f"{FLAG.truth} lacks {selection.times_text(weather, np.setdiff1d(times, held))}."
            )
        observed = _PlaceSeries(analysis, list(map(Moment, held.tolist())), places)
    with styled():
        result = Points(
            series.table(),
            series.daily_table() if options.daily else None,
            observed.table() if observed else None,
            dict(_meteograms(series, observed, every_channel=variables is not None)),
        )
        if folder:
            _write(result, folder, weather.origin.note)
    return result


def _require_days(weather: Forecast) -> None:
    unit, name = weather.calendar.lead_unit(commonest_spacing(weather.starts) or 0)
    if unit != HOUR:
        raise InputError(
            f"{FLAG.daily} needs days, and {weather.label} holds {name}. Leave it out."
        )


def _named_places(at: Places) -> dict[str, Place]:
    """The places by name. One without a name is called by its position."""
    pairs: list[tuple[str, str | tuple[float, float]]]
    if isinstance(at, Mapping):
        pairs = [(str(name), position) for name, position in at.items()]
    else:
        texts = [at] if isinstance(at, str) else list(at)
        if not all(isinstance(text, str) for text in texts):
            raise InputError(f"{FLAG.at} takes {{'London': (51.5, -0.1)}}, or 'London=51.5,-0.1'.")
        pairs = [text.rpartition("=")[::2] for text in texts]
    places: dict[str, Place] = {}
    for given, position in pairs:
        place = parse_place(position, FLAG.at)
        name = given.strip() or str(place).replace("°", "")
        if name in places:
            raise InputError(f"{FLAG.at} names {name} twice. Give each place a name of its own.")
        places[name] = place
    if not places:
        raise InputError(f"{FLAG.at} names no place. Give one, such as London=51.5,-0.1.")
    return places


class _AtPlaces(ForecastWrapper):
    """A forecast whose maps are interpolated to places, which replace its last two axes."""

    def __init__(self, source: Forecast, interpolator: Interpolator) -> None:
        super().__init__(source)
        self._interpolator = interpolator

    def stream(
        self, starts: np.ndarray, leads: np.ndarray, channels: Sequence[Channel]
    ) -> Iterator[np.ndarray]:
        for maps in self.source.stream(starts, leads, channels):
            by_channel = dict(zip(channels, np.moveaxis(maps, 2, 0), strict=True))
            yield np.stack(list(at_points(self._interpolator, by_channel).values()), 2)


class _PlaceSeries:
    """The weather at places. `values` is (place, moment, member, channel)."""

    def __init__(
        self, weather: WithWindSpeeds, moments: list[Moment], places: dict[str, Place]
    ) -> None:
        self.weather, self.places, self.channels = weather, places, weather.channels
        self.starts, self.leads = np.array(moments).T
        self.times = self.starts + self.leads
        interpolator = Interpolator(weather.grid, *np.array(list(places.values())).T)
        if not interpolator.inside.all():
            outside = [name for name, ok in zip(places, interpolator.inside, strict=True) if not ok]
            raise InputError(
                f"{FLAG.at}: {listing(f'{name} ({places[name]})' for name in outside)} lies "
                f"outside the grid of {weather.label}, which is {weather.grid}. The latitude "
                "comes first."
            )
        shape = len(places), len(moments), weather.members, len(self.channels)
        self.values = np.empty(shape, np.float32)
        # Speeds are made from the interpolated components, so that the table's columns agree.
        at_places = WithWindSpeeds(_AtPlaces(weather.source, interpolator), self.channels)
        with progress("Reading", len(moments)) as show:
            for row, maps in enumerate(maps_at(at_places, moments, self.channels)):
                self.values[:, row] = np.array([maps[channel] for channel in self.channels]).T
                show(row)
        for name, values in zip(places, self.values, strict=True):
            missing = np.asarray(np.isnan(values).all((0, 1)))
            lacking = [
                c for c, is_missing in zip(self.channels, missing, strict=True) if is_missing
            ]
            text = f"{weather.label} has no {listing(lacking)} at {name}, which is masked there"
            if missing.all():
                raise InputError(f"{FLAG.at}: {text}. Choose a place farther from the edge.")
            if lacking:
                log.warning(f"{text}; those cells stay empty.")

    def table(self) -> pd.DataFrame:
        weather = self.weather
        place, moment, member, channel = np.indices(self.values.shape, np.int32).reshape(4, -1)
        window = {"window_hours": weather.window.length / HOUR} if weather.window else {}
        return pd.DataFrame(
            {
                "name": np.array(list(self.places), object)[place],
                "start": self._start_dates(self.starts)[moment],
                "valid_time": weather.calendar.dates(self.times)[moment],
                "lead_hours": (self.leads / HOUR)[moment] if weather.has_leads else np.nan,
                **window,
                "member": weather.member_numbers[member],
                "variable": np.array([c.name for c in self.channels], object)[channel],
                "value": self.values.ravel(),
                "units": np.array([c.units for c in self.channels], object)[channel],
            }
        )

    def _start_dates(self, starts: np.ndarray) -> np.ndarray:
        """Fields without leads have no starts, so those cells stay empty."""
        if not self.weather.has_leads:
            return np.full(len(starts), np.datetime64("NaT", "ns"))
        return self.weather.calendar.dates(starts)

    def runs(self) -> list[np.ndarray]:
        """The moments of each start; fields without leads are a single run."""
        count = len(np.unique(self.starts)) if self.weather.has_leads else 1
        return np.split(np.arange(len(self.starts)), count)

    def daily_table(self) -> pd.DataFrame:
        columns = "name start date member variable statistic value units steps whole_day".split()  # noqa: SIM905
        table = pd.DataFrame(self._daily_rows(), columns=columns)
        order = {name: number for number, name in enumerate(self.places)}
        table = table.sort_values("name", key=lambda names: names.map(order), kind="stable")
        self._count_partial_totals(table)
        return table.astype({"value": np.float32}).reset_index(drop=True)

    def _count_partial_totals(self, table: pd.DataFrame) -> None:
        days = table[table.statistic == "total"].drop_duplicates(["variable", "start", "date"])
        for name, whole in days.groupby("variable").whole_day:
            if whole.all():
                continue
            fix = "" if whole.any() else " Give accumulations that cover every hour of a day."
            log.warning(
                f"{(~whole).sum():,} of {len(whole):,} daily totals of {name} are left empty: "
                f"{self.weather.label} does not cover those days from 00 to 24 UTC.{fix}"
            )

    def _daily_rows(self) -> Iterator[tuple[object, ...]]:
        weather, names = self.weather, list(self.places)
        for run in self.runs():
            start, times = self._start_dates(self.starts[run[:1]])[0], self.times[run]
            for column, channel in enumerate(self.channels):
                series = self.values[..., column][:, run].swapaxes(0, 1)
                period = accumulation_period(channel)
                # An accumulation at lead 0 fell before the start, and is no part of the forecast.
                kept = self.leads[run] > 0 if period and weather.has_leads else slice(None)
                step = commonest_spacing(times)
                ends = times + weather.accumulation_delay(channel) if period else times
                for day in daily_values(ends[kept], series[kept], step, period):
                    date = weather.calendar.format(day.day).partition("T")[0]
                    for (place, member), value in np.ndenumerate(day.values):
                        yield (
                            *(
                                names[place],
                                start,
                                date,
                                weather.member_numbers[member],
                                channel.name,
                            ),
                            *(day.statistic, value, channel.units, day.steps, day.whole_day),
                        )


def _meteograms(
    series: _PlaceSeries, observed: _PlaceSeries | None, every_channel: bool
) -> Iterator[tuple[str, Figure]]:
    """Each place's meteogram, for the first start."""
    weather, (run, *later) = series.weather, series.runs()
    times, calendar = series.times[run], weather.calendar
    if later:
        first = calendar.format(series.starts[0])
        log.info(f"The meteograms show the first start, {first}; {FLAG.start} chooses.")
    if len(series.places) > _MOST_METEOGRAMS:
        log.info(f"Only the first {_MOST_METEOGRAMS} places get a meteogram.")
    channels = series.channels[:12] if every_channel else selection.surface_first(series.channels)
    begun = f"Start {time_text(calendar, int(series.starts[0]))}"
    if weather.window:
        begun += f"; {length_in_words(weather.window.length)} means, each at its window's end"
    for row, (name, place) in enumerate(list(series.places.items())[:_MOST_METEOGRAMS]):
        lines = {c: series.values[row, run][..., series.channels.index(c)] for c in channels}
        truths = {}
        if observed:
            values = pd.DataFrame(observed.values[row, :, 0], observed.times).reindex(times)
            truths = dict(zip(observed.channels, values.to_numpy().T, strict=True))
        where = str(place) if name == str(place).replace("°", "") else f"{name}, {place}"
        heading = weather.origin.titled(f"{where}\n{begun}" if weather.has_leads else where)
        yield name, meteogram(calendar, times, lines, truths, selection.kind_name(weather), heading)


def _write(result: Points, folder: Destination, note: str) -> None:
    with folder.staged_folder() as stage:
        write_tables(stage, note, points=result.table, daily=result.daily)
        write_tables(stage, truth=result.truth)
        stems: set[str] = set()
        for number, (name, figure) in enumerate(result.figures.items(), 1):
            stem = f"meteogram-{file_stem(name)[:50]}"
            # Some disks take two names that differ in case for one.
            while stem.lower() in stems:
                stem += f"-{number}"
            stems.add(stem.lower())
            save_figure(figure, stage, stem)
