"""The track of a low through a forecast, each of its members, or reanalysis."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from climate_vit.channels import Channel
from climate_vit.charts.figures import save_figure, styled
from climate_vit.console import log, progress
from climate_vit.data.conventions.variable_keys import refusing_unused_keys
from climate_vit.data.forecasts.base import Forecast
from climate_vit.data.readers.catalogue import Data
from climate_vit.data.readers.fields import closing_files
from climate_vit.errors import InputError, listing
from climate_vit.grid.interpolation import Interpolator
from climate_vit.options import FLAG, takes_options
from climate_vit.options.products import TrackOptions
from climate_vit.outputs.destination import Destination
from climate_vit.products import selection
from climate_vit.products.inputs import open_truth, open_weather
from climate_vit.products.moments import Moment, maps_at
from climate_vit.products.tables import write_tables
from climate_vit.products.track_tables import (
    Tracks,
    endings_table,
    errors_table,
    fixes_table,
    tracks_figure,
)
from climate_vit.read_options import ReadOptions
from climate_vit.synoptic.lows import lows_near
from climate_vit.synoptic.places import Place, parse_place
from climate_vit.synoptic.tracks import Track, longest_move
from climate_vit.synoptic.winds import lowest_wind
from climate_vit.times import DAY, HOUR, commonest_spacing

# How near the given position a low must be, and how far to look for others to offer instead.
_NEAR_KM, _OFFERED_KM = 500.0, 4000.0
_LONGEST_LIFE = 30 * DAY


@dataclass(frozen=True)
class LowTrack:
    """The tables of `climate-vit track`, in ERA5's units, and its figure.

    endings: for each start and member, the last time of its track and why it ends there
    """

    table: pd.DataFrame
    endings: pd.DataFrame
    truth: pd.DataFrame | None
    errors: pd.DataFrame | None
    figure: Figure


@closing_files()
@takes_options(TrackOptions, positional=("position",))
def track(data: Data, *, reading: Mapping[str, object] | None = None, **keywords: Any) -> LowTrack:
    """Follow the low nearest to `position`, a (latitude, longitude), in a forecast or reanalysis.

    The low is there at the start, or at the time `valid`. `reading` holds the `data.*` keys. With
    `out`, the tables and the figure are written to that folder.
    """
    options = TrackOptions.from_keywords(keywords)
    read_options = ReadOptions.parse(dict(reading or {}))
    start, valid, lead, flag = options.start, options.valid, options.lead, FLAG.position
    folder = None
    if options.out is not None:
        folder = Destination(options.out, "track", options.overwrite, [data, options.truth])
    place = parse_place(options.position, flag)
    with refusing_unused_keys(read_options):
        weather = open_weather(data, read_options, _pressure_and_wind)
        if weather.window:
            raise InputError(
                f"{weather.label} holds means {weather.window}, in which a low has no place. Track "
                f"it in a forecast that was made without {FLAG.mean}."
            )
        longest = None if lead is None else weather.calendar.duration(lead, FLAG.lead)
        if weather.has_leads:
            runs = _forecast_runs(weather, start, valid, longest)
        else:
            runs = [_run_without_leads(weather, start, valid, longest)]
        times = np.unique([moment.valid for run in runs for moment in run])
        analysis = open_truth(options.truth, weather, read_options, times)
    # The position is that at the start, unless it is given for a valid time.
    seen_at = runs[0][0].start if valid is None else runs[0][0].valid
    tracks = _follow(weather, runs, _FirstGuess(place, seen_at, flag))
    observed = None
    if analysis:
        _pressure_and_wind(analysis.channels)  # refuses a truth without msl
        run = _unbroken(analysis, seen_at, int(times[-1]))
        observed = _follow(analysis, [run], _FirstGuess(place, seen_at, f"{FLAG.truth} at {flag}"))
    with styled():
        result = LowTrack(
            fixes_table(weather, tracks),
            endings_table(weather, tracks),
            fixes_table(analysis, observed) if analysis and observed else None,
            errors_table(weather, tracks, *observed.values()) if observed else None,
            tracks_figure(weather, tracks, observed, place),
        )
        if folder:
            with folder.staged_folder() as stage:
                write_tables(stage, weather.origin.note, track=result.table, errors=result.errors)
                write_tables(stage, truth=result.truth)
                save_figure(result.figure, stage, "track")
    return result


def _pressure_and_wind(offered: Sequence[Channel]) -> list[Channel]:
    pressure = [channel for channel in offered if channel.name == "msl"]
    if not pressure:
        raise InputError(
            f"A low is tracked in msl, the mean sea level pressure, but there is only "
            f"{listing(offered, 40)}. If one of them is that, say so with data.rename.NAME=msl."
        )
    wind = lowest_wind(offered)
    return [*pressure, wind] if wind else pressure


def _forecast_runs(
    weather: Forecast, start: object, valid: object, longest: int | None
) -> list[list[Moment]]:
    """The moments of the first start or, from a valid time on, of every start that reaches it."""
    starts = selection.starts_in(weather, start)
    leads = weather.leads if longest is None else weather.leads[weather.leads <= longest]
    if not len(leads):
        offered = selection.leads_text(weather, weather.leads)
        raise InputError(f"{FLAG.lead} is shorter than all of {offered}.")
    if valid is None:
        firsts = [Moment(int(starts[0]), int(leads[0]))]
        if len(starts) > 1:
            log.info(
                f"Following {weather.calendar.format(starts[0])}, the first of {len(starts):,} "
                f"starts. {FLAG.start} chooses another, and {FLAG.valid} takes all that reach "
                "one time."
            )
    else:
        moments = selection.moments_at(weather, starts, leads, valid)
        earliest = min(moment.valid for moment in moments)
        firsts = [moment for moment in moments if moment.valid == earliest]
    return [[Moment(each.start, n) for n in leads.tolist() if n >= each.lead] for each in firsts]


def _run_without_leads(
    weather: Forecast, start: object, valid: object, longest: int | None
) -> list[Moment]:
    """The moments from the first time in a period, and up to its last if it is given as A/B."""
    if (start is None) == (valid is None):
        if start is not None:
            raise InputError(
                f"{weather.label} has no leads: give {FLAG.start} or {FLAG.valid}, not both."
            )
        first = weather.calendar.format(weather.starts[0])
        log.info(f"Beginning at {first}, the first time of {weather.label}; {FLAG.start} chooses.")
    option, when = ("start", start) if valid is None else ("valid", valid)
    times = selection.starts_in(weather, when, option)
    last = times[0] + (longest or _LONGEST_LIFE)
    return _unbroken(weather, int(times[0]), min(last, times[-1]) if "/" in str(when) else last)


def _unbroken(analysis: Forecast, first: int, last: int) -> list[Moment]:
    """The times of reanalysis between two, up to a gap that a low could be lost in."""
    times = analysis.starts[(analysis.starts >= first) & (analysis.starts <= last)]
    longest = max(commonest_spacing(analysis.starts) or 0, 12 * HOUR)
    gaps = np.flatnonzero(np.diff(times) > longest)
    return list(map(Moment, (times[: gaps[0] + 1] if len(gaps) else times).tolist()))


@dataclass(frozen=True)
class _FirstGuess:
    """Where the low is said to be, and when. `flag` is named in messages."""

    place: Place
    time: int
    flag: str

    def radius(self, time: int) -> float:
        """A forecast's first map may be some hours later, when the low has moved."""
        return max(_NEAR_KM, min(longest_move(time - self.time), 3 * _NEAR_KM))


def _follow(weather: Forecast, runs: Sequence[list[Moment]], guess: _FirstGuess) -> Tracks:
    grid, place = weather.grid, guess.place
    if not (grid.periodic or Interpolator(grid, *np.array(place)[:, None]).inside.all()):
        raise InputError(f"{guess.flag} {place} lies outside the grid of {weather.label}, {grid}.")
    if min(grid.shape) < 3:
        raise InputError(f"The grid of {weather.label}, {grid}, is too small to hold a low.")
    pressure_channel, wind_channel = (
        _pressure_and_wind(weather.channels)[0],
        lowest_wind(weather.channels),
    )
    tracks: Tracks = {}
    numbers = weather.member_numbers.tolist()
    with progress("Tracking", len(runs)) as show:
        for done, run in enumerate(runs):
            own: dict[int, Track] = {}
            for moment, maps in zip(run, maps_at(weather, run, weather.channels), strict=True):
                for member, pressure in enumerate(maps[pressure_channel]):
                    wind = maps[wind_channel][member] if wind_channel else None
                    if moment == run[0]:
                        near = lows_near(grid, pressure, place, guess.radius(moment.valid))
                        if low := next((low for low in near if not low.at_edge), None):
                            own[member] = Track(grid, moment.valid, low, wind)
                    elif member in own and not own[member].ending:
                        own[member].advance(moment.valid, pressure, wind)
                if all(each.ending for each in own.values()):
                    break
            tracks |= {(run[0].start, numbers[n]): each for n, each in own.items()}
            show(done + 1)
    if not tracks:
        raise _no_low(weather, runs[-1][0], guess)
    if lacking := len(runs) * weather.members - len(tracks):
        log.warning(
            f"{lacking:,} of {lacking + len(tracks):,} forecasts have no low near {place}, and so "
            "no track. They count in no error."
        )
    return tracks


def _no_low(weather: Forecast, moment: Moment, guess: _FirstGuess) -> InputError:
    channel = _pressure_and_wind(weather.channels)[0]
    (maps,) = maps_at(weather, [moment], [channel])
    found = lows_near(weather.grid, maps[channel][0], guess.place, _OFFERED_KM)
    lows = [low for low in found if not low.at_edge][:5]
    offer = (
        f"The nearest are {listing(lows)}." if lows else f"Nor is one within {_OFFERED_KM:g} km."
    )
    hint = ""
    if moment.lead == weather.leads[0]:
        flag = FLAG.valid if weather.has_leads else FLAG.start
        hint = f" For a low that forms or arrives later, give its time with {flag}."
    return InputError(
        f"{guess.flag} {guess.place}: {weather.label} has no low within "
        f"{guess.radius(moment.valid):.0f} km at {weather.calendar.format(moment.valid)}. "
        f"{offer}{hint}"
    )
