"""Which starts, leads and members `plot` draws."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from climate_vit.charts.selection import evenly
from climate_vit.console import log
from climate_vit.data.forecasts.base import Forecast
from climate_vit.errors import InputError, listing
from climate_vit.options import FLAG
from climate_vit.products import selection
from climate_vit.products.moments import Moment

_USUAL_PANELS, _USUAL_ROWS, _MOST_STARTS = 6, 3, 11
_MOST_PANELS, _USUAL_MEMBERS, _MOST_MEMBERS = 24, 20, 64
_MOST_FRAMES = 120


@dataclass(frozen=True)
class Panels:
    """The moments of each figure. `by_start`: the sheet has several starts for one valid time."""

    shown: list[Moment]
    animated: list[Moment]
    of_probabilities: list[Moment]
    of_members: list[Moment]
    by_start: bool = False


def choose_panels(
    weather: Forecast,
    start: object,
    leads: selection.Duration | Sequence[selection.Duration] | None,
    valid: object,
    beside_truth: bool,
) -> Panels:
    if not weather.has_leads:
        moments = _valid_times(weather, start, leads, valid)
    else:
        starts, chosen = selection.starts_in(weather, start), selection.leads_in(weather, leads)
        if valid is not None:
            moments = selection.moments_at(weather, starts, chosen, valid)
            if moments[0].start != moments[-1].start:
                return _by_start(weather, moments, valid)
        else:
            moments = [Moment(int(starts[0]), lead) for lead in chosen.tolist()]
            if len(starts) > 1:
                first = weather.calendar.format(starts[0])
                log.info(
                    f"Drawing {first}, the first of {len(starts):,} starts; {FLAG.start} chooses."
                )
    animated = _some(moments, _MOST_FRAMES)
    if leads is not None:
        if len(moments) > _MOST_PANELS:
            raise InputError(
                f"{FLAG.leads} names {len(moments)} leads; a sheet holds {_MOST_PANELS}."
            )
        return Panels(moments, animated, moments, moments)
    few = [moments[n] for n in np.unique((len(moments) * np.array([2, 6, 10]) - 1) // 10)]
    shown = (
        few if beside_truth and len(moments) > _USUAL_ROWS + 1 else _some(moments, _USUAL_PANELS)
    )
    if (valid is not None or not weather.has_leads) and len(shown) < len(moments):
        flag = FLAG.valid if start is None and valid is None else FLAG.leads
        log.info(f"The sheet shows {len(shown)} of {len(moments):,} times; {flag} chooses.")
    return Panels(shown, animated, few, moments[-1:])


def _some(moments: list[Moment], most: int) -> list[Moment]:
    return [moments[place] for place in evenly(len(moments), most)]


def _by_start(weather: Forecast, moments: list[Moment], valid: object) -> Panels:
    times = np.unique([moment.valid for moment in moments])
    if len(times) > 1:
        raise InputError(
            f"{FLAG.valid} {valid} covers several starts and several times: "
            f"{selection.times_text(weather, times)}. Give one time to compare the starts, or "
            f"choose one {FLAG.start}."
        )
    shown = _some(moments, _MOST_STARTS)
    if len(shown) < len(moments):
        log.info(
            f"The sheet shows {len(shown)} of {len(moments):,} starts; "
            f"{FLAG.start} or {FLAG.leads} chooses."
        )
    return Panels(shown, _some(moments, _MOST_FRAMES), _some(shown, 3), shown[-1:], by_start=True)


def _valid_times(
    weather: Forecast,
    start: object,
    leads: selection.Duration | Sequence[selection.Duration] | None,
    valid: object,
) -> list[Moment]:
    """The times in a period, or at leads after its first; by default all, or reanalysis's last."""
    if start is not None and valid is not None:
        raise InputError(
            f"{weather.label} has no leads: give {FLAG.start} or {FLAG.valid}, not both."
        )
    if start is None and valid is None:
        if leads is not None:
            raise InputError(f"{weather.label} has no leads, so {FLAG.leads} needs a {FLAG.start}.")
        if not weather.is_reanalysis:
            return [Moment(time) for time in weather.starts.tolist()]
        log.info(
            f"Drawing the newest of {selection.times_text(weather, weather.starts)}; "
            f"{FLAG.valid} chooses."
        )
        return [Moment(int(weather.starts[-1]))]
    option, when = ("start", start) if valid is None else ("valid", valid)
    times = selection.starts_in(weather, when, option)
    if leads is not None:
        times = times[0] + selection.parse_leads(leads, weather.calendar)
        if len(lacking := np.setdiff1d(times, weather.starts)):
            raise InputError(
                f"{FLAG.leads}: {weather.label} lacks {selection.times_text(weather, lacking)}. "
                f"It holds {selection.times_text(weather, weather.starts)}."
            )
    return [Moment(time) for time in times.tolist()]


def choose_members(weather: Forecast, numbers: Sequence[int] | None) -> list[int]:
    """The indexes of the members that are drawn side by side."""
    count, offered = weather.members, weather.member_numbers.tolist()
    if numbers is None:
        if count > _USUAL_MEMBERS:
            log.info(
                f"{_USUAL_MEMBERS} of {count} members are drawn singly; {FLAG.members} chooses."
            )
        return list(range(min(count, _USUAL_MEMBERS)))
    if not numbers or not set(numbers) <= set(offered):
        raise InputError(f"{FLAG.members}: choose from {listing(offered, 60)}.")
    if len(numbers) > _MOST_MEMBERS:
        raise InputError(
            f"{FLAG.members} names {len(numbers)} members; a sheet holds {_MOST_MEMBERS}."
        )
    return [offered.index(number) for number in dict.fromkeys(numbers)]
