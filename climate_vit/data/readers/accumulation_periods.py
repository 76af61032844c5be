"""The interval that each map of an accumulation covers: by a key, its name, GRIB or bounds."""

import re
from contextlib import suppress
from dataclasses import dataclass
from enum import Enum
from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from climate_vit.channels import Channel
from climate_vit.data.conventions.accumulations import accumulation_in, split_period
from climate_vit.data.conventions.axes import Axes, lead_seconds
from climate_vit.data.conventions.spellings import (
    MONTHLY_MEAN_STEP_TYPES,
    PERIODS_OF_THE_RUN,
    STATED_PERIODS,
    TOTALS_SINCE_START,
)
from climate_vit.data.conventions.time_coordinates import is_time, seconds_of
from climate_vit.data.conventions.variable_keys import key_value
from climate_vit.errors import InputError
from climate_vit.outputs import FORMAT_ATTRIBUTE
from climate_vit.read_options import SINCE_START, ReadOptions, parse_accumulation
from climate_vit.times import DAY, HOUR, MINUTE, MONTH, Calendar, format_duration

Delays = tuple[str, np.ndarray]

_AFTER = "-after"
_RESAMPLED_BY = re.compile(r"(?:daily[-_]|how=)(sum|mean|max|min)")
_CDO_SUM = re.compile(r"cdo .*\b(hour|day|mon|seas|year|tim|timsel)sum\b")
_CDO_SHIFT = re.compile(r"shifttime,([+-]?\d+)(s|mi|h|d)")
_CDO_SECONDS = {"s": 1, "mi": MINUTE, "h": HOUR, "d": DAY}


class Basis(Enum):
    """How the periods are known."""

    KEY = "data.accumulation"
    NAME = "its name"
    MESSAGES = "its GRIB messages"
    RUN = "the start of its run"
    BOUNDS = "its time bounds"
    STEP_TYPE = "its GRIB step type, that of a monthly mean of daily sums"
    TIME_SHIFT = "its time_shift attribute"
    MODEL = "the data that the model was trained on"
    VALUES = "its values"
    ASSUMED = "ERA5's convention"


@dataclass(frozen=True, eq=False)
class AccumulationPeriods:
    """The seconds that each (time, lead) map covers, with 0 where there is no map.

    `delays` holds, for the time or lead axis, how long after its labels the intervals end.
    """

    quantity: str
    periods: np.ndarray
    basis: Basis
    delays: Delays | None = None

    @property
    def only_period(self) -> int | None:
        """The period of every map, if they share one."""
        longest = int(self.periods.max(initial=0))
        return longest if longest and np.all(self.periods % longest == 0) else None


def accumulation_periods_of(
    dataset: xr.Dataset,
    name: str,
    channel: Channel,
    axes: Axes,
    read_options: ReadOptions,
    label: str,
) -> AccumulationPeriods | None:
    """The periods of the variable `name`, which holds `channel`; None unless accumulated."""
    array, variable, accumulation = dataset[name], channel.name, accumulation_in(channel)
    quantity = accumulation.quantity if accumulation else variable
    times = axes.labels.get("time", np.zeros(1, np.int64))[:, None]
    shape = (len(times), len(axes.labels["lead"]) if "lead" in axes.dims else 1)

    def covering(
        periods: int | np.ndarray, basis: Basis, delays: Delays | None = None
    ) -> AccumulationPeriods:
        return AccumulationPeriods(quantity, np.broadcast_to(periods, shape), basis, delays)

    given = key_value("accumulation", read_options.accumulation, name, variable)
    key = f"data.accumulation.{name}"
    if given == SINCE_START:
        if "lead" not in axes.labels:
            raise InputError(
                f"{key}={given}: {name} in {label} has no leads, so it has no start. For a "
                f"forecast that is scored, set data.accumulation.forecast.{name}."
            )
        return covering(axes.lead_table.clip(min=0), Basis.KEY)
    methods, stated = cell_methods(array), None
    if ("sum" in methods or (accumulation and not methods)) and axes.calendar:
        stated = _stated_intervals(dataset, name, axes, label)

    def as_stated(length: int, basis: Basis) -> AccumulationPeriods:
        """Where the file states the same period, it also says where the intervals lie."""
        if stated and stated.summand and stated.periods.max() == length:
            return covering(stated.periods, basis, stated.delays)  # the ends may be partial sums
        agrees = stated and np.all(stated.periods == length)
        return covering(length, basis, stated.delays if stated and agrees else None)

    if given:
        length, restarts = parse_accumulation(given.removesuffix(_AFTER), key)
        if restarts:
            return covering((times + axes.lead_table - 1) % length + 1, Basis.KEY)
        if given.endswith(_AFTER) and length % MONTH:
            role = "lead" if "lead" in axes.dims else "time"
            return covering(length, Basis.KEY, (role, np.array([length])))
        return as_stated(length, Basis.KEY)
    # cdo keeps a variable's name when it sums it, so `tp6h` may have become daily.
    if (
        stated
        and stated.summand
        and stated.summand == (accumulation.period if accumulation else HOUR)
    ):
        return covering(stated.periods, stated.basis, stated.delays)
    if accumulation and (
        split_period(variable)[1] is not None or FORMAT_ATTRIBUTE in dataset.attrs
    ):
        return as_stated(accumulation.period, Basis.NAME)
    if (in_messages := array.encoding.get(STATED_PERIODS)) is not None:
        return covering(in_messages, Basis.MESSAGES)
    if (of_the_run := array.encoding.get(PERIODS_OF_THE_RUN)) is not None:
        return covering(of_the_run, Basis.RUN)
    if accumulation and name in TOTALS_SINCE_START:
        return covering(axes.lead_table.clip(min=0), Basis.RUN)
    if accumulation and _text(array, "GRIB_stepType") in MONTHLY_MEAN_STEP_TYPES:
        return covering(DAY, Basis.STEP_TYPE)
    if stated and stated.summand:
        spacing = format_duration(stated.summand)
        raise InputError(
            f"{label}: cdo has summed values of {name} that lie {spacing} apart, and the file does "
            f"not say what each covered. If each covered {spacing}, set "
            f"{key}={format_duration(int(stated.periods.max()))}. If each covered one hour, as in "
            "ERA5, the hours between are missing: sum the hourly data instead."
        )
    if stated:
        return covering(stated.periods, stated.basis, stated.delays)
    return covering(HOUR, Basis.ASSUMED) if accumulation else None


class _Stated(NamedTuple):
    """The intervals that a file states. `summand` is the spacing of the values that cdo summed."""

    periods: np.ndarray
    basis: Basis
    delays: Delays | None
    summand: int = 0


def _stated_intervals(dataset: xr.Dataset, name: str, axes: Axes, label: str) -> _Stated | None:
    coordinates = dataset[name].coords.values()
    for coordinate in coordinates:
        if bounded := _by_bounds(dataset, coordinate, axes, label):
            return bounded
    spacings = np.diff(np.unique(axes.labels["time"]))
    is_daily = not np.any(axes.labels["time"] % DAY) and spacings.min(initial=27 * DAY) < 28 * DAY
    if not is_daily or resampled_by(dataset, label) not in ("sum", None):
        return None
    # earthkit adds the shift to the hourly times, and labels each day with its start.
    for coordinate in filter(is_time, coordinates):
        with suppress(KeyError, ValueError):
            shift = int(pd.Timedelta(coordinate.attrs["time_shift"]).total_seconds())
            delays = "time", np.array([DAY - HOUR - shift])
            return _Stated(np.array(DAY), Basis.TIME_SHIFT, delays)
    return None


def resampled_by(dataset: xr.Dataset, label: str) -> str | None:
    """The daily statistic, which the Climate Data Store names only in history and file name."""
    texts = str(dataset.attrs.get("history", "")), re.split(r"[/\\]", label)[-1]
    return next((found[1] for text in texts if (found := _RESAMPLED_BY.search(text))), None)


def cell_methods(array: xr.DataArray) -> list[str]:
    """The CF cell methods along time, such as `mean`."""
    pattern = r"(?:time\w*|date|step|lead\w*|period):(?: *\w+:)* *(\w+)"
    return re.findall(pattern, _text(array, "cell_methods"))


def time_bounds(
    dataset: xr.Dataset, name: str, axes: Axes, label: str
) -> tuple[np.ndarray, np.ndarray] | None:
    """When the interval of each time begins and ends, if the file says."""
    for coordinate in filter(is_time, dataset[name].coords.values()):
        with suppress(InputError):  # damaged bounds matter only for accumulations
            edges = edges_of(dataset, coordinate, axes, label)
            if edges and edges[0].shape == (len(axes.labels["time"]), 1):
                return edges[0][:, 0], edges[1][:, 0]
    return None


def _text(array: xr.DataArray, attribute: str) -> str:
    return str(array.attrs.get(attribute) or array.encoding.get(attribute, ""))


def edges_of(
    dataset: xr.Dataset, coordinate: xr.DataArray, axes: Axes, label: str
) -> tuple[np.ndarray, np.ndarray, np.ndarray] | None:
    """The (time, lead) beginnings, ends and labels of a coordinate that has bounds."""
    # Tools often lose the attribute, and keep the variable.
    names = _text(coordinate, "bounds"), f"{coordinate.name}_bnds", f"{coordinate.name}_bounds"
    name = next((name for name in names if name in dataset.variables), None)
    calendar = axes.calendar or Calendar()
    roles = {axes.dims.get(role, role): role for role in ("time", "lead")}
    if name is None or not set(coordinate.dims) <= set(roles):
        return None
    bounds = dataset[name]
    if is_time(coordinate) and is_time(bounds):
        labels, edges = seconds_of(coordinate, calendar), seconds_of(bounds, calendar)
    elif coordinate.name == axes.lead_name:
        bounds = bounds.assign_attrs(coordinate.attrs | bounds.attrs)
        labels, edges = (
            xr.Variable(each.dims, lead_seconds(each, label)) for each in (coordinate, bounds)
        )
    else:
        return None
    pair = [dim for dim in edges.dims if dim not in labels.dims]
    begins, ends, labels = (
        part.set_dims(list(roles)).values for part in (edges.min(pair), edges.max(pair), labels)
    )
    if not np.isfinite(ends - begins).all():
        raise InputError(
            f"{label}: the time bounds '{name}' have missing values. Repair them, or remove them."
        )
    return begins.astype(np.int64), ends.astype(np.int64), labels.astype(np.int64)


def _by_bounds(
    dataset: xr.Dataset, coordinate: xr.DataArray, axes: Axes, label: str
) -> _Stated | None:
    """The intervals that a coordinate's bounds give, if it has any."""
    if (edges := edges_of(dataset, coordinate, axes, label)) is None:
        return None
    (begins, ends, labels), calendar = edges, axes.calendar or Calendar()
    summand = 0
    if is_time(coordinate) and (summed := _cdo_sum_intervals(dataset, begins, ends)):
        begins, ends, summand = summed
    periods, delays = ends - begins, ends - labels
    if not periods.any():
        return None
    # cdo counts a value to the month of its label, so its months may begin one summand early.
    for firsts in (begins, begins + summand) if is_time(coordinate) else ():
        if months := _whole_months(firsts, periods, calendar):
            return _Stated(np.full(periods.shape, months * MONTH), Basis.BOUNDS, None, summand)
    if not delays.any():
        return _Stated(periods, Basis.BOUNDS, None, summand)
    if min(delays.shape) > 1:
        raise InputError(
            f"{label}: '{coordinate.name}' is not at the end of its bounds. Move it there."
        )
    along_lead = delays.shape[1] > 1 or coordinate.name == axes.lead_name
    role = "lead" if along_lead else "time"
    return _Stated(periods, Basis.BOUNDS, (role, delays.ravel()), summand)


def _whole_months(begins: np.ndarray, periods: np.ndarray, calendar: Calendar) -> int:
    """How many calendar months each interval is, if all are the same; otherwise 0."""
    if periods.min() < 28 * DAY:
        return 0
    firsts = begins.astype(np.int64).ravel()
    (first, into_first), (last, into_last) = (
        calendar.months(times) for times in (firsts, firsts + periods.ravel())
    )
    whole = not (into_first.any() or into_last.any()) and np.ptp(last - first) == 0
    return int(last[0] - first[0]) if whole else 0


def _cdo_sum_intervals(
    dataset: xr.Dataset, firsts: np.ndarray, lasts: np.ndarray
) -> tuple[np.ndarray, np.ndarray, int] | None:
    """The true beginnings and ends of cdo's sums, and the spacing of the values that it summed.

    Where its input has no bounds, cdo writes the times of the first and last value as bounds, such
    as 00 to 23 UTC. But the first value covers the hour before 00 UTC too. For other bounds, this
    returns None.
    """
    history = str(dataset.attrs.get("history", ""))
    if not _CDO_SUM.search(history):
        return None
    gaps = firsts[1:] - lasts[:-1] if len(firsts) > 1 else (firsts - lasts) % DAY
    spacing = round(gaps.min() / MINUTE) * MINUTE
    # Bounds of one whole day are true ones, even if the days do not follow each other.
    if not 0 < spacing <= DAY or np.all(lasts - firsts == DAY):
        return None
    # The usual recipe shifts the times back a little, to count 00 UTC to the day before.
    shift = sum(int(count) * _CDO_SECONDS[unit] for count, unit in _CDO_SHIFT.findall(history))
    undone = -shift if -spacing <= shift < 0 else 0
    firsts, lasts = ((each + undone + MINUTE // 2) // MINUTE * MINUTE for each in (firsts, lasts))
    return firsts - spacing, lasts, spacing
