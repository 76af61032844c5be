"""Training, validation and test periods: checked where given, chosen where not."""

from collections.abc import Mapping
from itertools import combinations

import numpy as np

from climate_vit.data.assembly.dataset import GriddedDataset
from climate_vit.errors import InputError
from climate_vit.options import FLAG
from climate_vit.periods import parse_period
from climate_vit.times import DAY, MONTH, Period

SPLITS = ("train", "val", "test")
_HELD_OUT_SHARE = 0.1
_FEWEST_HELD_OUT = 4  # two states of history, and something to forecast
# Of monthly or yearly data a year is too little to score, so it gives at least this much.
_MONTHS_HELD_OUT, _YEARS_HELD_OUT = 36, 12
_LARGEST_SHARE = 0.2
# Of a climate run, so many years in a row are validated on, once in so many years.
_VALIDATED_YEARS, _VALIDATION_CYCLE, _FIRST_VALIDATED = 5, 30, 10


def split_dataset(dataset: GriddedDataset, given: dict[str, str | None]) -> dict[str, Period]:
    """The given periods, checked, and the others chosen in time order from the times left.

    There is no test period if the given ones leave no time for it.
    """
    periods = _parsed(dataset, given)
    _require_apart(dataset, periods)
    missing = [name for name in SPLITS if name not in periods]
    if missing:
        periods |= _divide(dataset, _free_times(dataset.times, periods), missing)
    return {name: periods[name] for name in SPLITS if name in periods}


def split_further_dataset(
    dataset: GriddedDataset, given: dict[str, str | None], held_out: Mapping[str, Period]
) -> dict[str, Period]:
    """The periods of a dataset that is trained on beside a first one.

    `held_out` are the first one's `val` and `test` periods. Unless this dataset's training period
    is given, it leaves out those dates.
    """
    times, calendar = dataset.times, dataset.calendar
    if given["train"] is not None:
        return split_dataset(dataset, given)
    periods = _parsed(dataset, given)
    for name, period in held_out.items():
        inside = times[period.holds(times)]
        is_free = name not in periods and not any(map(period.overlaps, periods.values()))
        if is_free and len(inside) >= _FEWEST_HELD_OUT:
            periods[name] = calendar.between(inside[0], inside[-1])
    taken = [*periods.values(), *held_out.values()]
    free = times[~np.any([period.holds(times) for period in taken], axis=0)]
    missing = [name for name in SPLITS if name not in periods]
    if len(free) < _FEWEST_HELD_OUT * len(missing):
        reserved = " and ".join(f"data.{name}={period}" for name, period in held_out.items())
        raise InputError(
            f"{FLAG.also} {dataset.label} ({dataset.span}) has too few times outside {reserved}, "
            "which the first dataset holds out from all training. Give it other dates. If its "
            "weather is unrelated, as a climate model's is, give it its own data.train=PERIOD."
        )
    for name, period in _divide(dataset, free, missing).items():
        periods[name] = _without(dataset, free[period.holds(free)], taken)
    return split_dataset(dataset, {name: periods[name].text for name in SPLITS})


def split_run(
    dataset: GriddedDataset, given: dict[str, str | None], held_out: Mapping[str, Period]
) -> dict[str, Period]:
    """The periods of a climate run. There is no test period unless one is given.

    Training keeps the run's last years, which have the strongest forcing, so validation takes
    stretches from all of it. A further run holds out the first one's years, `held_out`, since the
    two may share their historical part.
    """
    times, periods = dataset.times, _parsed(dataset, given)
    if "train" not in periods:
        inside = {name: period for name, period in held_out.items() if period.holds(times).any()}
        periods = inside | periods

    def free_times() -> np.ndarray:
        return times[
            ~np.any([np.zeros(len(times)), *(p.holds(times) for p in periods.values())], 0)
        ]

    def years(times: np.ndarray) -> np.ndarray:
        return np.asarray(dataset.calendar.months(times)[0] // 12 + 1970)

    if "val" not in periods:
        own = years(free_times())
        if "train" not in periods:
            in_cycle = own[(own - _FIRST_VALIDATED) % _VALIDATION_CYCLE < _VALIDATED_YEARS]
            is_short = len(np.unique(own)) < _VALIDATION_CYCLE
            own = own[own > np.quantile(own, 1 - _LARGEST_SHARE)] if is_short else in_cycle
        periods["val"] = _of_years(dataset, own, "val")
    if "train" not in periods:
        free = free_times()
        partly_taken = years(np.setdiff1d(times, free))
        periods["train"] = _of_years(dataset, np.setdiff1d(years(free), partly_taken), "train")
    _require_apart(dataset, periods)
    return {name: periods[name] for name in SPLITS if name in periods}


def years_as_text(years: np.ndarray) -> str:
    """Years as `parse_period` reads them, such as `1850/1869,1875/1899`."""
    years = np.unique(years)
    stretches = np.split(years, np.flatnonzero(np.diff(years) > 1) + 1)
    return ",".join(f"{each[0]:04}/{each[-1]:04}" for each in stretches if len(each))


def _of_years(dataset: GriddedDataset, years: np.ndarray, name: str) -> Period:
    if not len(years):
        raise InputError(
            f"{dataset.label} ({dataset.span}) leaves no year for data.{name}. Give a longer run, "
            "or shorten the other periods. Without any, years from all of the run are validated on."
        )
    return parse_period(years_as_text(years), dataset.calendar, f"data.{name}")


def _require_apart(dataset: GriddedDataset, periods: dict[str, Period]) -> None:
    """Refuses a period that is empty, or that overlaps another."""
    for name, period in periods.items():
        if not period.holds(dataset.times).any():
            raise InputError(
                f"data.{name}={period} is empty: {dataset.label} has no time in it. "
                f"The data runs from {dataset.span}."
            )
    for (a, first), (b, second) in combinations(periods.items(), 2):
        if first.overlaps(second):
            raise InputError(
                f"data.{a}={first} and data.{b}={second} overlap, so scores would look better "
                "than they are. Both ends of a period are included; give periods that lie apart."
            )


def _parsed(dataset: GriddedDataset, given: dict[str, str | None]) -> dict[str, Period]:
    return {
        name: parse_period(text, dataset.calendar, f"data.{name}")
        for name, text in given.items()
        if text is not None
    }


def _without(dataset: GriddedDataset, times: np.ndarray, taken: list[Period]) -> Period:
    """The period of these times, with a gap wherever one of the `taken` periods lies."""
    cuts = np.searchsorted(times, sorted(period.first for period in taken))
    runs = [run for run in np.split(times, cuts) if len(run)]
    return Period.joined([dataset.calendar.between(run[0], run[-1]) for run in runs])


def _free_times(times: np.ndarray, periods: dict[str, Period]) -> np.ndarray:
    """The longest run of times outside all periods; after the training period, if there is one."""
    taken = np.any([np.zeros(len(times), bool), *(p.holds(times) for p in periods.values())], 0)
    runs = np.split(times[~taken], np.flatnonzero(np.diff(np.flatnonzero(~taken)) > 1) + 1)
    after = periods["train"].last if "train" in periods else np.inf
    return max(runs, key=lambda run: (len(run) >= _FEWEST_HELD_OUT and run[0] > after, len(run)))


def _divide(dataset: GriddedDataset, times: np.ndarray, names: list[str]) -> dict[str, Period]:
    if "train" not in names and len(times) < _FEWEST_HELD_OUT * len(names):
        names = [name for name in names if name != "test"]
    if len(times) < _FEWEST_HELD_OUT * len(names):
        keys = " and ".join(f"data.{name}" for name in names)
        raise InputError(
            f"{dataset.label} ({dataset.span}) leaves {len(times)} times for {keys}. Each "
            f"needs {_FEWEST_HELD_OUT} or more. Give a longer record, or shorten the other periods."
        )
    periods = {}
    total = len(times)
    for name in reversed(names[1:]):
        share = _HELD_OUT_SHARE if "train" in names else 1 / len(names)
        count = max(round(share * total), _FEWEST_HELD_OUT)
        if "train" in names and (dataset.step or 0) >= 28 * DAY:
            cut = len(times) - _whole_years(dataset, count, total)
        else:
            cut = _cut(dataset, times, count, at_most_a_year="train" in names)
        periods[name], times = dataset.calendar.between(times[cut], times[-1]), times[:cut]
    return periods | {name: dataset.calendar.between(times[0], times[-1]) for name in names[:1]}


def _whole_years(dataset: GriddedDataset, count: int, total: int) -> int:
    """How many times to hold out of monthly or yearly data: no season counts more than another."""
    per_year = max(round(12 * MONTH / (dataset.step or MONTH)), 1)
    wanted = _MONTHS_HELD_OUT * per_year // 12 if per_year > 1 else _YEARS_HELD_OUT
    count = max(count, min(wanted, int(_LARGEST_SHARE * total)))
    whole = count // per_year * per_year
    return whole if whole >= _FEWEST_HELD_OUT else count


def _cut(dataset: GriddedDataset, times: np.ndarray, count: int, at_most_a_year: bool) -> int:
    """Where the last `count` times begin, moved to a new year or a midnight if one is near."""
    year = dataset.calendar.year_days * DAY / (dataset.step or DAY)
    if at_most_a_year:
        count = min(count, max(round(year), _FEWEST_HELD_OUT))
    ideal = len(times) - count
    days = times // DAY
    new_days = np.flatnonzero(np.diff(days)) + 1
    year_starts = days[new_days] - dataset.calendar.day_of_year(times[new_days])
    new_years = new_days[1:][np.diff(year_starts) > 0]
    for cuts in (new_years if count > 0.7 * year else new_years[:0], new_days):
        near = cuts[(np.abs(cuts - ideal) <= count / 2) & (len(times) - cuts >= _FEWEST_HELD_OUT)]
        if len(near) and count > 2 * _FEWEST_HELD_OUT:
            return int(near[np.abs(near - ideal).argmin()])
    return ideal
