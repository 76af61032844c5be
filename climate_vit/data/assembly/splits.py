"""Training, validation and test periods: checked where given, chosen where not."""

from itertools import combinations

import numpy as np

from climate_vit.data.assembly.record import Record
from climate_vit.errors import InputError
from climate_vit.times import DAY, Period

SPLITS = ("train", "val", "test")
_HELD_OUT_SHARE = 0.1
_FEWEST_HELD_OUT = 4  # two states of history, and something to forecast


def split_record(record: Record, given: dict[str, str | None]) -> dict[str, Period]:
    """Periods that are not given come, in time order, from the times that no other holds.

    There is no test period if the given ones leave no time for it.
    """
    periods = {
        name: record.calendar.period(text, f"data.{name}")
        for name, text in given.items()
        if text is not None
    }
    for name, period in periods.items():
        if not period.holds(record.times).any():
            raise InputError(
                f"data.{name}={period} is empty: {record.label} has no time in it. "
                f"The data runs from {record.span}."
            )
    for (a, first), (b, second) in combinations(periods.items(), 2):
        if first.overlaps(second):
            raise InputError(
                f"data.{a}={first} and data.{b}={second} overlap, so scores would look better "
                "than they are. Both ends of a period are included; give periods that lie apart."
            )
    missing = [name for name in SPLITS if name not in periods]
    if missing:
        periods |= _divide(record, _free_times(record.times, periods), missing)
    return {name: periods[name] for name in SPLITS if name in periods}


def _free_times(times: np.ndarray, periods: dict[str, Period]) -> np.ndarray:
    """The longest run of times outside all periods; after the training period, if there is one."""
    taken = np.any([np.zeros(len(times), bool), *(p.holds(times) for p in periods.values())], 0)
    runs = np.split(times[~taken], np.flatnonzero(np.diff(np.flatnonzero(~taken)) > 1) + 1)
    after = periods["train"].last if "train" in periods else np.inf
    return max(runs, key=lambda run: (len(run) >= _FEWEST_HELD_OUT and run[0] > after, len(run)))


def _divide(record: Record, times: np.ndarray, names: list[str]) -> dict[str, Period]:
    if "train" not in names and len(times) < _FEWEST_HELD_OUT * len(names):
        names = [name for name in names if name != "test"]
    if len(times) < _FEWEST_HELD_OUT * len(names):
        keys = " and ".join(f"data.{name}" for name in names)
        raise InputError(
            f"{record.label} ({record.span}) leaves {len(times)} times for {keys}, and each needs "
            f"{_FEWEST_HELD_OUT} or more. Give a longer record, or shorten the other periods."
        )
    periods = {}
    total = len(times)
    for name in reversed(names[1:]):
        share = _HELD_OUT_SHARE if "train" in names else 1 / len(names)
        cut = _cut(record, times, max(round(share * total), _FEWEST_HELD_OUT), "train" in names)
        periods[name], times = record.calendar.between(times[cut], times[-1]), times[:cut]
    return periods | {name: record.calendar.between(times[0], times[-1]) for name in names[:1]}


def _cut(record: Record, times: np.ndarray, count: int, at_most_a_year: bool) -> int:
    """Where the last `count` times begin, moved to a new year or a midnight if one is near."""
    year = record.calendar.year_days * DAY / (record.step or DAY)
    if at_most_a_year:
        count = min(count, max(round(year), _FEWEST_HELD_OUT))
    ideal = len(times) - count
    days = times // DAY
    new_days = np.flatnonzero(np.diff(days)) + 1
    year_starts = days[new_days] - record.calendar.day_of_year(times[new_days])
    new_years = new_days[1:][np.diff(year_starts) > 0]
    for cuts in (new_years if count > 0.7 * year else new_years[:0], new_days):
        near = cuts[(np.abs(cuts - ideal) <= count / 2) & (len(times) - cuts >= _FEWEST_HELD_OUT)]
        if len(near) and count > 2 * _FEWEST_HELD_OUT:
            return int(near[np.abs(near - ideal).argmin()])
    return ideal
