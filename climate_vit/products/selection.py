"""From what a user asks for to the starts, leads and valid times that the files hold."""

from collections.abc import Sequence
from datetime import timedelta

import numpy as np

from climate_vit.channels import Channel, pick
from climate_vit.charts.selection import MOST_SHOWN, shown_channels
from climate_vit.data.conventions.naming import variable_of
from climate_vit.data.forecasts.base import Forecast
from climate_vit.errors import InputError, listing
from climate_vit.options import FLAG
from climate_vit.products.moments import Moment
from climate_vit.synoptic.winds import winds_of
from climate_vit.times import HOUR, Calendar

Duration = str | timedelta | np.timedelta64

_AT_A_PLACE = ("t2m", "tp", "tprate", "wind10m", "si10", "msl")


def listed(given: str | Sequence[str]) -> list[str]:
    """The names in a list, or in a text with commas."""
    return [part.strip() for part in given.split(",")] if isinstance(given, str) else list(given)


def named_channels(offered: Sequence[Channel], variables: str | Sequence[str]) -> list[Channel]:
    """The channels that `variables` names, in that order."""
    if not (names := listed(variables)):
        raise InputError(f"{FLAG.variables} is empty. Choose from {listing(offered, 40)}.")
    return list(dict.fromkeys(pick(offered, [name], FLAG.variables)[0] for name in names))


def headline_channels(channels: Sequence[Channel]) -> list[Channel]:
    by_name = {channel.name: channel for channel in channels}
    return [by_name[name] for name in shown_channels(list(by_name))]


def surface_first(channels: Sequence[Channel]) -> list[Channel]:
    """The few channels that describe the weather at a place. Speeds replace components."""
    components = {
        part for speed, pair in winds_of(channels).items() if speed in channels for part in pair
    }
    others = [channel for channel in channels if channel not in components]
    usual = [c for name in _AT_A_PLACE for c in others if variable_of(c.name) == name]
    return list(dict.fromkeys([*usual, *headline_channels(others)]))[:MOST_SHOWN]


def kind_name(weather: Forecast) -> str:
    """What pictures call the fields."""
    if weather.has_leads:
        return "Forecast"
    return "Analysis" if weather.is_reanalysis else "Prediction"


def starts_in(weather: Forecast, when: object, option: str = "start") -> np.ndarray:
    """The starts, or the times of fields without leads, in a period; by default all."""
    if when is None:
        return weather.starts
    flag = getattr(FLAG, option)
    starts = weather.starts[weather.calendar.period(when, flag).holds(weather.starts)]
    if not len(starts):
        holds = "starts at" if weather.has_leads else "holds"
        raise InputError(
            f"{flag} {when}: {weather.label} {holds} {times_text(weather, weather.starts)}."
        )
    return starts


def parse_leads(given: Duration | Sequence[Duration], calendar: Calendar) -> np.ndarray:
    """The leads as sorted seconds. Lead 0 is the start itself."""
    each = listed(given) if isinstance(given, str) else np.atleast_1d(np.array(given, object))
    if not len(each):
        raise InputError(f"{FLAG.leads} is empty. Give durations such as 24h,72h.")
    zero = ("0", "0h", "0d", "0min", "0s", "0mo", "0y")
    return np.unique(
        [0 if not one or str(one) in zero else calendar.duration(one, FLAG.leads) for one in each]
    )


def leads_in(weather: Forecast, given: Duration | Sequence[Duration] | None) -> np.ndarray:
    if given is None:
        return weather.leads
    leads = parse_leads(given, weather.calendar)
    if len(lacking := np.setdiff1d(leads, weather.leads)):
        raise InputError(
            f"{FLAG.leads}: {weather.label} has no lead of {leads_text(weather, lacking)}. Choose "
            f"from {leads_text(weather, weather.leads)}."
        )
    return leads


def lead_name(weather: Forecast, lead: int) -> str:
    """A lead as a user types it: `72h`, or for monthly and yearly data `3mo` or `1y`."""
    unit, _ = weather.calendar.lead_unit(int(np.gcd.reduce([*weather.leads, lead])))
    return f"{lead / HOUR:g}h" if unit == HOUR else weather.calendar.format_step(lead)


def leads_text(weather: Forecast, leads: np.ndarray) -> str:
    texts = [lead_name(weather, lead) for lead in leads.tolist()]
    if len(texts) > 8 and len(set(np.diff(leads))) == 1:
        texts = [*texts[:3], "...", texts[-1]]
    return listing(texts, 100)


def times_text(weather: Forecast, times: np.ndarray) -> str:
    """Times for a message: each of a few, or the first and last of many."""
    if len(times) <= 6:
        return listing(map(weather.calendar.format, times))
    return f"{len(times):,} times in {weather.calendar.between(times[0], times[-1])}"


def moments_at(
    weather: Forecast, starts: np.ndarray, leads: np.ndarray, valid: object
) -> list[Moment]:
    """The starts and leads that are valid in a period, by start."""
    times = starts[:, None] + leads
    rows, columns = np.nonzero(weather.calendar.period(valid, FLAG.valid).holds(times))
    if not len(rows):
        raise InputError(
            f"{FLAG.valid} {valid}: the chosen forecasts of {weather.label} are valid at "
            f"{times_text(weather, np.unique(times))}."
        )
    return list(map(Moment, starts[rows].tolist(), leads[columns].tolist()))
