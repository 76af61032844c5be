"""Time axes that xarray cannot decode: dates written as digits, and counts of months or years."""

import re
from collections.abc import Hashable

import cftime
import numpy as np
import xarray as xr

from climate_vit.data.conventions.time_coordinates import is_time
from climate_vit.times import DAY, HOUR, TIME_UNITS, Calendar

_MONTHS_SINCE = re.compile(r"\s*(month|year)s? since (.+)", re.IGNORECASE)
_TIME_NAME = re.compile(r"(valid_?)?(time|date|datetime)s?|(year_?)?month|years?|yyyy\w*")
_CDO_UNITS = re.compile(r"(day|month|year) as %Y(%m(%d)?)?(\.%f)?")
_CDO_DIGITS = {"day": 8, "month": 6, "year": 4}
# Without units, other years mean that the numbers are a count, such as seconds since 1970.
_PLAUSIBLE_YEARS = range(1750, 2501)


class TimeCoder(xr.coders.CFDatetimeCoder):
    """Reads `months since` and `years since` as calendar months, as cdo and the IRI write them."""

    def decode(self, variable: xr.Variable, name: Hashable | None = None) -> xr.Variable:
        counted = _MONTHS_SINCE.fullmatch(str(variable.attrs.get("units")))
        if not counted:
            return super().decode(variable, name)
        calendar = _calendar_of(variable)
        origin = cftime.num2date(0, f"days since {counted[2]}", calendar.name)
        months, into_month = calendar.months(calendar.seconds(np.array([origin])))
        counts = variable.values.astype(np.float64) * (12 if counted[1].lower() == "year" else 1)
        # A twelfth of a year is stored a little short, or long.
        counts = np.where(abs(counts - counts.round()) < 0.02, counts.round(), counts)
        whole, fraction = np.divmod(counts.ravel(), 1)
        first, following = (calendar.month_starts(months + whole + n) for n in (0, 1))
        within = into_month + np.rint(fraction * (following - first) / HOUR) * HOUR
        if np.all(fraction == 0):  # counted from the 31st, say
            within = np.minimum(within, following - first - DAY + into_month % DAY)
        return _as_dates(variable, first + within.astype(np.int64), calendar)


def with_dates(dataset: xr.Dataset) -> xr.Dataset:
    """Decodes a time axis of YYYY, YYYYMM, YYYYMMDD, YYYYMMDDHH and so on, or of ISO text."""
    dated = {dim for clock in dataset.coords.values() if is_time(clock) for dim in clock.dims}
    has_clock = any(map(is_time, dataset.coords.values()))
    for name, coordinate in dataset.coords.items():
        units = str(coordinate.attrs.get("units", ""))
        is_axis = coordinate.dims == (name,) and name not in dated
        if is_time(coordinate) or not (is_axis or (not coordinate.ndim and not has_clock)):
            continue
        if not (_CDO_UNITS.fullmatch(units) or _TIME_NAME.fullmatch(str(name).lower())):
            continue
        calendar = _calendar_of(coordinate.variable)
        if (times := _read_digits(coordinate.variable, units, calendar)) is None:
            continue
        dates = {name: _as_dates(coordinate.variable, times, calendar)}
        bounds = dataset.variables.get(str(coordinate.attrs.get("bounds")))
        if bounds is not None and (edges := _read_digits(bounds, units, calendar)) is not None:
            dates[coordinate.attrs["bounds"]] = _as_dates(bounds, edges, calendar)
        return dataset.assign_coords(dates)
    return dataset


def _calendar_of(variable: xr.Variable) -> Calendar:
    name = str(variable.attrs.get("calendar", "standard")).lower()
    name = {"360": "360_day", "365": "365_day"}.get(name, name)
    return Calendar.of(np.array([cftime.num2date(0, TIME_UNITS, name)]))


def _as_dates(variable: xr.Variable, times: np.ndarray, calendar: Calendar) -> xr.Variable:
    attrs = {k: v for k, v in variable.attrs.items() if k not in ("units", "calendar")}
    return xr.Variable(variable.dims, calendar.dates(times).reshape(variable.shape), attrs)


def _read_digits(variable: xr.Variable, units: str, calendar: Calendar) -> np.ndarray | None:
    """The times, flattened; None unless every value is a date."""
    values, cdo = variable.values.ravel(), _CDO_UNITS.fullmatch(units)
    fractions = np.zeros(len(values))
    if values.dtype.kind in "iuf":
        # Single precision cannot hold eight digits.
        if not np.all((values >= 0) & (np.spacing(values) <= 1) | (values.dtype.kind != "f")):
            return None
        whole, fractions = np.divmod(values, 1)
        if fractions.any() and not cdo and whole.max() > 9999:  # 1850.5 is the middle of 1850
            return None
        texts = [f"{int(n):0{_CDO_DIGITS[cdo[1]] if cdo else 1}}" for n in whole]
    else:
        texts = [re.sub(r"[-:T ]|(\.0+)?Z?$", "", text) for text in values.astype(str)]
    widths = set(map(len, texts))
    if len(widths) != 1 or not widths <= {4, 6, 8, 10, 12, 14}:
        return None
    try:
        parts = [[int(text[:4]), *map(int, re.findall("..", text[4:]))] for text in texts]
        if not cdo and any(year not in _PLAUSIBLE_YEARS for year, *_ in parts):
            return None
        spans = np.array([calendar.span(each) for each in parts])
    except ValueError:
        return None
    lengths = spans[:, 1] + 1 - spans[:, 0]
    return np.asarray(spans[:, 0] + 60 * np.rint(fractions * lengths / 60).astype(np.int64))
