"""The track of a low through a forecast, each of its members, or reanalysis."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from climate_vit.channels import Channel
from climate_vit.console import log, progress
from climate_vit.data.readers.catalogue import Data, PathLike
from climate_vit.data.readers.fields import close_files
from climate_vit.errors import ON_COMMAND_LINE, InputError, listing, naming_arguments
from climate_vit.reading import Reading
from climate_vit.report.charts.styles import title_of
from climate_vit.report.charts.track_map import Bundle, track_map
from climate_vit.report.style import save_figure, styled
from climate_vit.synoptic.lows import lows_near
from climate_vit.synoptic.places import Place, distance_km, parse_place, signed_longitude
from climate_vit.synoptic.sampling import Sampler
from climate_vit.synoptic.tracks import Track, longest_move
from climate_vit.synoptic.winds import lowest_wind
from climate_vit.times import DAY, HOUR, commonest_spacing, parse_duration
from climate_vit.workflows.products import choices
from climate_vit.workflows.products.folders import staged_folder, vacant_folder, write_table
from climate_vit.workflows.products.weather import Moment, Weather, open_truth, open_weather

_OWN_FILES = ("track.csv", "truth.csv", "errors.csv", "track.png", "track.pdf")
# How near the given position a low must be, and how far to look for others to offer instead.
_NEAR_KM, _OFFERED_KM = 500.0, 4000.0
_LONGEST_LIFE = 30 * DAY

# The track of each start and member.
Tracks = dict[tuple[int, int], Track]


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


@naming_arguments
def track(
    data: Data,
    position: str | tuple[float, float],
    *,
    start: object = None,
    valid: object = None,
    lead: choices.Duration | None = None,
    truth: Data | None = None,
    reading: Mapping[str, object] | None = None,
    out: PathLike | None = None,
    overwrite: bool = False,
) -> LowTrack:
    """Follow the low nearest to `position`, a (latitude, longitude), in a forecast or reanalysis.

    The low is there at the start, or at the time `valid`. The other arguments are the flags of
    `climate-vit track`, and `reading` holds its `data.*` keys. With `out`, the tables and the
    figure are written to that folder.
    """
    flag = "--from" if ON_COMMAND_LINE.get() else "`position`"
    folder, place = vacant_folder(out, overwrite, _OWN_FILES), parse_place(position, flag)
    keys = Reading.parse(dict(reading or {}))
    longest = None if lead is None else parse_duration(lead, "--lead")
    weather = open_weather(data, keys, _needs)
    if weather.is_forecast:
        runs = _forecast_runs(weather, start, valid, longest)
    else:
        runs = [_analysis_run(weather, start, valid, longest)]
    times = np.unique([moment.valid for run in runs for moment in run])
    analysis = None if truth is None else open_truth(truth, weather, keys, times)
    # The position is that at the start, unless it is given for a valid time.
    sighted = runs[0][0].start if valid is None else runs[0][0].valid
    tracks = _follow(weather, runs, _Sighting(place, sighted, flag))
    observed = None
    if analysis:
        _needs(analysis.channels)
        run = _unbroken(analysis, sighted, int(times[-1]))
        observed = _follow(analysis, [run], _Sighting(place, sighted, f"--truth at {flag}"))
    close_files()
    with styled():
        result = LowTrack(
            _table(weather, tracks),
            _endings(weather, tracks),
            _table(analysis, observed) if analysis and observed else None,
            _errors(weather, tracks, *observed.values()) if observed else None,
            _figure(weather, tracks, observed, place),
        )
        if folder:
            _write(result, folder)
    return result


def _needs(offered: list[Channel]) -> list[Channel]:
    pressure = [channel for channel in offered if channel.name == "msl"]
    if not pressure:
        raise InputError(
            f"A low is tracked in msl, the mean sea level pressure, but there is only "
            f"{listing(offered, 40)}. If one of them is that, say so with data.rename.NAME=msl."
        )
    wind = lowest_wind(offered)
    return [*pressure, wind] if wind else pressure


def _forecast_runs(
    weather: Weather, start: object, valid: object, longest: int | None
) -> list[list[Moment]]:
    """The first start; or, from a valid time on, every start that reaches it."""
    starts = choices.starts_in(weather, start)
    leads = weather.leads if longest is None else weather.leads[weather.leads <= longest]
    if not len(leads):
        raise InputError(f"--lead is shorter than all of {choices.leads_text(weather.leads)}.")
    if valid is None:
        firsts = [Moment(int(starts[0]), int(leads[0]))]
        if len(starts) > 1:
            log.info(
                f"Following {weather.calendar.format(starts[0])}, the first of {len(starts):,} "
                "starts. --start chooses another, and --valid takes all that reach one time."
            )
    else:
        moments = choices.moments_at(weather, starts, leads, valid)
        earliest = min(moment.valid for moment in moments)
        firsts = [moment for moment in moments if moment.valid == earliest]
    return [[Moment(each.start, n) for n in leads.tolist() if n >= each.lead] for each in firsts]


def _analysis_run(
    weather: Weather, start: object, valid: object, longest: int | None
) -> list[Moment]:
    """From the first time in a period; to its last if both ends are given, as in A/B."""
    if (start is None) == (valid is None):
        if start is not None:
            raise InputError(f"{weather.label} is reanalysis: give --start or --valid, not both.")
        first = weather.calendar.format(weather.starts[0])
        log.info(f"Beginning at {first}, the first time of {weather.label}; --start chooses.")
    flag, when = ("--start", start) if valid is None else ("--valid", valid)
    times = choices.starts_in(weather, when, flag)
    last = times[0] + (longest or _LONGEST_LIFE)
    return _unbroken(weather, int(times[0]), min(last, times[-1]) if "/" in str(when) else last)


def _unbroken(analysis: Weather, first: int, last: int) -> list[Moment]:
    """The times of reanalysis between two, up to a gap that a low could be lost in."""
    times = analysis.starts[(analysis.starts >= first) & (analysis.starts <= last)]
    longest = max(commonest_spacing(analysis.starts) or 0, 12 * HOUR)
    gaps = np.flatnonzero(np.diff(times) > longest)
    return list(map(Moment, (times[: gaps[0] + 1] if len(gaps) else times).tolist()))


@dataclass(frozen=True)
class _Sighting:
    """Where the low is said to be, and when. `flag` is named in messages."""

    place: Place
    time: int
    flag: str

    def radius(self, time: int) -> float:
        """A forecast's first map may be some hours later, when the low has moved."""
        return max(_NEAR_KM, min(longest_move(time - self.time), 3 * _NEAR_KM))


def _follow(weather: Weather, runs: Sequence[list[Moment]], sighting: _Sighting) -> Tracks:
    grid, place = weather.grid, sighting.place
    if not (grid.periodic or Sampler(grid, *np.array(place)[:, None]).inside.all()):
        raise InputError(
            f"{sighting.flag} {place} lies outside the grid of {weather.label}, {grid}."
        )
    if min(grid.shape) < 3:
        raise InputError(f"The grid of {weather.label}, {grid}, is too small to hold a low.")
    pressure_channel, wind_channel = _needs(weather.channels)[0], lowest_wind(weather.channels)
    tracks: Tracks = {}
    with progress("Tracking", len(runs)) as show:
        for done, run in enumerate(runs):
            own: dict[int, Track] = {}
            for moment, maps in zip(run, weather.maps(run, weather.channels), strict=True):
                for member, pressure in enumerate(maps[pressure_channel]):
                    wind = maps[wind_channel][member] if wind_channel else None
                    if moment == run[0]:
                        near = lows_near(grid, pressure, place, sighting.radius(moment.valid))
                        if low := next((low for low in near if not low.at_edge), None):
                            own[member] = Track(grid, moment.valid, low, wind)
                    elif member in own and not own[member].ending:
                        own[member].advance(moment.valid, pressure, wind)
                if all(each.ending for each in own.values()):
                    break
            tracks |= {(run[0].start, weather.members[n]): each for n, each in own.items()}
            show(done + 1)
    if not tracks:
        raise _no_low(weather, runs[-1][0], sighting)
    if lacking := len(runs) * len(weather.members) - len(tracks):
        log.warning(
            f"{lacking:,} of {lacking + len(tracks):,} forecasts have no low near {place}, and so "
            "no track. They count in no error."
        )
    return tracks


def _no_low(weather: Weather, moment: Moment, sighting: _Sighting) -> InputError:
    channel = _needs(weather.channels)[0]
    (maps,) = weather.maps([moment], [channel])
    found = lows_near(weather.grid, maps[channel][0], sighting.place, _OFFERED_KM)
    lows = [low for low in found if not low.at_edge][:5]
    offer = (
        f"The nearest are {listing(lows)}." if lows else f"Nor is one within {_OFFERED_KM:g} km."
    )
    hint = ""
    if moment.lead == weather.leads[0]:
        flag = "--valid" if weather.is_forecast else "--start"
        hint = f" For a low that forms or arrives later, give its time with {flag}."
    return InputError(
        f"{sighting.flag} {sighting.place}: {weather.label} has no low within "
        f"{sighting.radius(moment.valid):.0f} km at {weather.calendar.format(moment.valid)}. "
        f"{offer}{hint}"
    )


def _keyed(weather: Weather, rows: list[tuple[int, int, int]]) -> pd.DataFrame:
    """The columns that say whose fix a row is, from starts, members and valid times."""
    starts, members, times = np.array(rows, np.int64).reshape(-1, 3).T
    dates = weather.calendar.dates
    return pd.DataFrame({"start": dates(starts), "member": members, "valid_time": dates(times)})


def _table(weather: Weather, tracks: Tracks) -> pd.DataFrame:
    fixes = [(key, fix) for key, each in tracks.items() for fix in each.fixes]
    table = _keyed(weather, [(*key, fix.time) for key, fix in fixes]).assign(
        latitude=[round(fix.low.place.latitude, 3) for _, fix in fixes],
        longitude=[round(signed_longitude(fix.low.place.longitude), 3) for _, fix in fixes],
        msl=[round(fix.low.pressure, 1) for _, fix in fixes],
    )
    if wind := lowest_wind(weather.channels):
        table["wind10m" if wind.name == "si10" else wind.name] = [
            round(f.wind, 2) for _, f in fixes
        ]
    return table


def _endings(weather: Weather, tracks: Tracks) -> pd.DataFrame:
    table = _keyed(weather, [(*key, each.fixes[-1].time) for key, each in tracks.items()])
    return table.assign(cause=[each.ending or "there is no later map" for each in tracks.values()])


def _errors(weather: Weather, tracks: Tracks, truth: Track) -> pd.DataFrame:
    """At the times that both have a low. A positive `msl_error` is a low that is too shallow."""
    true_lows = {fix.time: fix.low for fix in truth.fixes}
    pairs = [
        (start, member, fix, true_lows[fix.time])
        for (start, member), each in tracks.items()
        for fix in each.fixes
        if fix.time in true_lows
    ]
    if not pairs:
        log.warning("The true low has ended before the forecast's begins, so there are no errors.")
    return _keyed(weather, [(start, member, fix.time) for start, member, fix, _ in pairs]).assign(
        lead_hours=[(fix.time - start) / HOUR for start, _, fix, _ in pairs],
        position_error_km=[round(distance_km(f.low.place, low.place), 1) for *_, f, low in pairs],
        msl_error=[round(fix.low.pressure - low.pressure, 1) for *_, fix, low in pairs],
    )


def _figure(weather: Weather, tracks: Tracks, observed: Tracks | None, place: Place) -> Figure:
    bundles = []
    for start in dict.fromkeys(start for start, _ in tracks):
        own = [each.fixes for key, each in tracks.items() if key[0] == start]
        name = f"Start {weather.calendar.format(start).replace('T', ' ')} UTC"
        if len(weather.members) > 1:
            name += f", {len(own)} of {len(weather.members)} members"
        bundles.append(Bundle(name if weather.is_forecast else "Analysis", own))
    if observed:
        bundles.append(Bundle("Truth", [each.fixes for each in observed.values()], is_truth=True))
    wind = lowest_wind(weather.channels)
    heading = weather.origin.titled(f"The low near {place}") + "\nLabels: day/hour in UTC, and hPa"
    coasts = not weather.origin.simulated
    wind_name = title_of(wind) if wind else None
    return track_map(weather.grid, weather.calendar, bundles, wind_name, heading, coasts)


def _write(result: LowTrack, folder: Path) -> None:
    with staged_folder(folder) as stage:
        for stem, table in (
            ("track", result.table),
            ("truth", result.truth),
            ("errors", result.errors),
        ):
            if table is not None:
                write_table(table, stage / f"{stem}.csv")
        save_figure(result.figure, stage, "track")
