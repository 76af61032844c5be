"""The interval that each map of a total covers: by a key, its name, its messages or its bounds."""

import re
from dataclasses import dataclass
from enum import Enum

import numpy as np
import xarray as xr

from climate_vit.channels import Channel
from climate_vit.data.conventions.axes import Axes, lead_seconds
from climate_vit.data.conventions.clocks import is_time, seconds_of
from climate_vit.data.conventions.spellings import STATED_PERIODS
from climate_vit.data.conventions.totals import split_period, total_in
from climate_vit.errors import InputError
from climate_vit.outputs import FORMAT_ATTRIBUTE
from climate_vit.reading import SINCE_START, Reading, parse_accumulation
from climate_vit.times import DAY, HOUR, MONTH, Calendar


class Basis(Enum):
    """How the periods are known."""

    KEY = "data.accumulation"
    NAME = "its name"
    MESSAGES = "its GRIB messages"
    BOUNDS = "its time bounds"
    VALUES = "its values"
    ASSUMED = "ERA5's convention"


@dataclass(frozen=True, eq=False)
class Coverage:
    """`periods` is (time, lead) in seconds, with 0 where no map covers any time.

    `delays` holds, for the time or lead axis, how long after its labels the intervals end.
    """

    quantity: str
    periods: np.ndarray
    basis: Basis
    delays: tuple[str, np.ndarray] | None = None

    @property
    def only_period(self) -> int | None:
        """That of every map, if they share one."""
        longest = int(self.periods.max(initial=0))
        return longest if longest and np.all(self.periods % longest == 0) else None


def coverage_of(
    dataset: xr.Dataset, name: str, channel: Channel, axes: Axes, reading: Reading, label: str
) -> Coverage | None:
    """Of the array `name`, which holds `channel`. None if it is no total."""
    array, variable, total = dataset[name], channel.name, total_in(channel)
    quantity = total.quantity if total else variable
    times = axes.labels.get("time", np.zeros(1, np.int64))[:, None]
    shape = (len(times), len(axes.labels["lead"]) if "lead" in axes.dims else 1)

    def covering(periods: int | np.ndarray, basis: Basis) -> Coverage:
        return Coverage(quantity, np.broadcast_to(periods, shape), basis)

    given = reading.accumulation.get(name) or reading.accumulation.get(variable)
    if given == SINCE_START:
        if "lead" not in axes.labels:
            raise InputError(
                f"data.accumulation.{name}={given}: {name} in {label} has no leads, so it has no "
                f"start. For a forecast that is scored, set data.accumulation.forecast.{name}."
            )
        return covering(axes.lead_table.clip(min=0), Basis.KEY)
    if given:
        length, restarts = parse_accumulation(given, f"data.accumulation.{name}")
        periods = (times + axes.lead_table - 1) % length + 1 if restarts else length
        return covering(periods, Basis.KEY)
    if total and (split_period(variable)[1] is not None or FORMAT_ATTRIBUTE in dataset.attrs):
        return covering(total.period, Basis.NAME)
    if (stated := array.encoding.get(STATED_PERIODS)) is not None:
        return covering(stated, Basis.MESSAGES)
    methods = re.findall(r"(?:time\w*|step|lead\w*|period): (\w+)", _text(array, "cell_methods"))
    if ("sum" in methods or (total and not methods)) and axes.calendar:
        for coordinate in array.coords.values():
            if bounded := _by_bounds(dataset, coordinate, axes, label):
                periods, delays = bounded
                return Coverage(quantity, np.broadcast_to(periods, shape), Basis.BOUNDS, delays)
    return covering(HOUR, Basis.ASSUMED) if total else None


def _text(array: xr.DataArray, attribute: str) -> str:
    return str(array.attrs.get(attribute) or array.encoding.get(attribute, ""))


def _by_bounds(
    dataset: xr.Dataset, coordinate: xr.DataArray, axes: Axes, label: str
) -> tuple[np.ndarray, tuple[str, np.ndarray] | None] | None:
    """The (time, lead) periods and the delays that a coordinate's bounds give, if it has any."""
    name, calendar = _text(coordinate, "bounds"), axes.calendar or Calendar()
    roles = {axes.dims.get(role, role): role for role in ("time", "lead")}
    if name not in dataset.variables or not set(coordinate.dims) <= set(roles):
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
        raise InputError(f"{label}: the time bounds '{name}' have missing values.")
    periods, delays = (ends - begins).astype(np.int64), (ends - labels).astype(np.int64)
    if not periods.any():
        return None
    if is_time(coordinate) and (months := _whole_months(begins, periods, calendar)):
        return np.full(periods.shape, months * MONTH), None
    if not delays.any():
        return periods, None
    if min(delays.shape) > 1:
        raise InputError(
            f"{label}: '{coordinate.name}' is not at the end of its bounds '{name}'. Move it there."
        )
    along_lead = delays.shape[1] > 1 or coordinate.name == axes.lead_name
    return periods, ("lead" if along_lead else "time", delays.ravel())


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
