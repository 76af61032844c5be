"""The tables and the figure of the tracks of a low."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from climate_vit.charts.styles import title_of
from climate_vit.charts.track_map import Bundle, track_map
from climate_vit.console import log
from climate_vit.data.forecasts.base import Forecast
from climate_vit.products.selection import kind_name
from climate_vit.synoptic.places import Place, distance_km, signed_longitude
from climate_vit.synoptic.tracks import Track
from climate_vit.synoptic.winds import lowest_wind
from climate_vit.times import HOUR

# The track of each start and member.
Tracks = dict[tuple[int, int], Track]


def _keyed(weather: Forecast, rows: list[tuple[int, int, int]]) -> pd.DataFrame:
    """The columns that say whose fix a row is, from starts, members and valid times."""
    starts, members, times = np.array(rows, np.int64).reshape(-1, 3).T
    dates = weather.calendar.dates
    return pd.DataFrame({"start": dates(starts), "member": members, "valid_time": dates(times)})


def fixes_table(weather: Forecast, tracks: Tracks) -> pd.DataFrame:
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


def endings_table(weather: Forecast, tracks: Tracks) -> pd.DataFrame:
    table = _keyed(weather, [(*key, each.fixes[-1].time) for key, each in tracks.items()])
    return table.assign(cause=[each.ending or "there is no later map" for each in tracks.values()])


def errors_table(weather: Forecast, tracks: Tracks, truth: Track) -> pd.DataFrame:
    """The errors where both have a low. A positive `msl_error` is a low that is too shallow."""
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
        lead_hours=[(fix.time - start) / HOUR * weather.has_leads for start, _, fix, _ in pairs],
        position_error_km=[round(distance_km(f.low.place, low.place), 1) for *_, f, low in pairs],
        msl_error=[round(fix.low.pressure - low.pressure, 1) for *_, fix, low in pairs],
    )


def tracks_figure(
    weather: Forecast, tracks: Tracks, observed: Tracks | None, place: Place
) -> Figure:
    bundles = []
    for start in dict.fromkeys(start for start, _ in tracks):
        own = [each.fixes for key, each in tracks.items() if key[0] == start]
        begun = f"Start {weather.calendar.format(start).replace('T', ' ')} UTC"
        name = begun if weather.has_leads else kind_name(weather)
        if weather.members > 1:
            name += f", {len(own)} of {weather.members} members"
        bundles.append(Bundle(name, own))
    if observed:
        bundles.append(Bundle("Truth", [each.fixes for each in observed.values()], is_truth=True))
    wind = lowest_wind(weather.channels)
    heading = weather.origin.titled(f"The low near {place}") + "\nLabels: day/hour in UTC, and hPa"
    coasts = not weather.simulated
    wind_name = title_of(wind) if wind else None
    return track_map(weather.grid, weather.calendar, bundles, wind_name, heading, coasts)
