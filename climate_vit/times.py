"""Durations, periods and calendars.

A time is an integer: seconds since 1970-01-01 UTC in the calendar of its dataset. Gaps, leads and
periods are then plain arithmetic in every calendar.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta
from fractions import Fraction
from itertools import product
from typing import Any

import cftime
import numpy as np

from climate_vit.errors import InputError

MINUTE = 60
HOUR = 3600
DAY = 86400
MONTH = 30 * DAY  # of the 360-day calendar, in which monthly and yearly data is counted
YEAR = 12 * MONTH
TIME_UNITS = "seconds since 1970-01-01"

UNIT_SECONDS = {"d": DAY, "h": HOUR, "min": MINUTE, "s": 1}
_DURATION = re.compile(r"(\d+(?:\.\d+)?) ?(d|h|min|s)", re.IGNORECASE)
_MOMENT = re.compile(
    r"(\d{4})(?:-(\d\d)(?:-(\d\d)(?:[T ](\d\d)(?::(\d\d)(?::(\d\d)(?:\.0+)?)?)?)?)?)?"
    r"(?:Z|\+00(?::?00)?)?",
    re.IGNORECASE,
)
_YEAR_DAYS = {
    "proleptic_gregorian": 365.2425,
    "julian": 365.25,
    "noleap": 365.0,
    "all_leap": 366.0,
    "360_day": 360.0,
}
_MONTHS = re.compile(r"(\d{1,4}) ?(mo|y)", re.IGNORECASE)
_LONGEST = 1000 * 366 * DAY


def count_of(length: float, size: float, unit: str) -> str:
    """A length in units of that size, such as `6 h`, `1 month` or `2 years`."""
    return f"{length / size:g} {unit.removesuffix('s') if length == size else unit}"


def parse_duration(text: object, name: str) -> int:
    """Seconds in a duration such as `6h`. `name` is the key or flag, for the message."""
    if isinstance(text, np.timedelta64):
        text = f"{text / np.timedelta64(1, 's'):f}s"
    elif isinstance(text, timedelta):
        text = f"{text.total_seconds():f}s"
    match = _DURATION.fullmatch(str(text).strip())
    if not match:
        raise InputError(
            f"{name}: '{text}' is not a duration. Give a number with a unit: 90s, 10min, 6h or 5d."
        )
    seconds = Fraction(match[1]) * UNIT_SECONDS[match[2].lower()]
    if not 0 < seconds <= _LONGEST or seconds.denominator != 1:
        raise InputError(f"{name}: '{text}' must be whole seconds, from 1s up to 1000 years.")
    return int(seconds)


def format_duration(seconds: int) -> str:
    """The duration in its largest whole unit, as `parse_duration` reads it."""
    unit = next(unit for unit, size in UNIT_SECONDS.items() if seconds % size == 0)
    return f"{seconds // UNIT_SECONDS[unit]}{unit}"


def distinct(times: np.ndarray) -> np.ndarray:
    """The sorted, distinct times. `np.unique` takes 100 times as long on a nearly sorted axis."""
    ordered = np.sort(times, axis=None, kind="stable")
    return np.asarray(ordered[np.diff(ordered, prepend=ordered[:1] - 1) > 0])


def among(times: np.ndarray, ordered: np.ndarray) -> np.ndarray:
    """Whether each time is in a sorted axis. For a few times it is much faster than `np.isin`."""
    if not len(ordered):
        return np.zeros(times.shape, dtype=bool)
    return np.asarray(ordered[np.searchsorted(ordered, times).clip(max=len(ordered) - 1)] == times)


def commonest_spacing(times: np.ndarray) -> int | None:
    """The most frequent distance between sorted times; none for a single time."""
    spacings, counts = np.unique(np.diff(times), return_counts=True)
    return int(spacings[counts.argmax()]) if len(spacings) else None


@dataclass(frozen=True)
class Period:
    """A stretch of time, both ends included, and the text that names it.

    One with gaps lists its `parts`, and its text joins theirs with commas.
    """

    first: int
    last: int
    text: str
    parts: tuple["Period", ...] = ()

    @classmethod
    def joined(cls, parts: Sequence["Period"]) -> "Period":
        first, last = min(part.first for part in parts), max(part.last for part in parts)
        return cls(first, last, ",".join(map(str, parts)), tuple(parts) if len(parts) > 1 else ())

    def holds(self, times: np.ndarray) -> np.ndarray:
        if self.parts:
            return np.asarray(np.any([part.holds(times) for part in self.parts], axis=0))
        return (times >= self.first) & (times <= self.last)

    def overlaps(self, other: "Period") -> bool:
        pairs = product(self.parts or [self], other.parts or [other])
        return any(a.first <= b.last and b.first <= a.last for a, b in pairs)

    def __str__(self) -> str:
        return self.text


@dataclass(frozen=True)
class Calendar:
    """A CF calendar, which turns dates into seconds and back."""

    name: str = "proleptic_gregorian"

    @classmethod
    def of(cls, dates: np.ndarray) -> "Calendar":
        """The calendar of decoded dates: datetime64, or cftime objects."""
        if dates.dtype.kind == "M" or dates.flat[0].calendar == "standard":
            return cls()
        return cls(dates.flat[0].calendar)

    @property
    def is_real(self) -> bool:
        return self == Calendar()

    @property
    def year_days(self) -> float:
        """Mean length of the year."""
        return _YEAR_DAYS[self.name]

    def seconds(self, dates: np.ndarray) -> np.ndarray:
        """Dates as times. They are rounded, since fractional days decode a little off the hour."""
        if dates.dtype.kind == "M":
            exact = dates.astype("datetime64[ms]").astype(np.int64) / 1000
        else:
            exact = np.asarray(cftime.date2num(dates, TIME_UNITS), dtype=np.float64)
        return np.rint(exact).astype(np.int64)

    def dates(self, times: np.ndarray) -> np.ndarray:
        """Times as the dates that xarray uses: datetime64, or cftime objects."""
        if not self.is_real:
            return np.asarray(cftime.num2date(times, TIME_UNITS, self.name))
        dates = np.asarray(times).astype("datetime64[s]")
        fits_nanoseconds = np.all(np.abs(times) < 2**63 // 10**9)
        return dates.astype("datetime64[ns]") if fits_nanoseconds else dates

    def day_of_year(self, times: np.ndarray) -> np.ndarray:
        """The day of the year of each time, counted from 1."""
        if not self.is_real:
            return np.array([date.dayofyr for date in self.dates(times)], dtype=np.int64)
        days = (times // DAY).astype("datetime64[D]")
        return (days - days.astype("datetime64[Y]")).astype(np.int64) + 1

    def months(self, times: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Whole months since 1970, and the seconds into each month."""
        if self.is_real:
            months = times.astype("datetime64[s]").astype("datetime64[M]")
            return months.astype(np.int64), times - months.astype("datetime64[s]").astype(np.int64)
        parts = [(12 * (d.year - 1970) + d.month - 1, d.day - 1) for d in self.dates(times)]
        months, days = np.array(parts, np.int64).reshape(-1, 2).T
        return months, days * DAY + times % DAY

    def month_starts(self, months: np.ndarray) -> np.ndarray:
        """The first second of each month, which is counted as `months` counts it."""
        present, place = np.unique(months.astype(np.int64), return_inverse=True)
        firsts = [self._second(1970 + n // 12, n % 12 + 1) for n in present.tolist()]
        return np.asarray(np.array(firsts, np.int64)[place])

    def converted(self, times: np.ndarray, other: "Calendar") -> np.ndarray:
        """The same dates in another calendar. A day that its month lacks runs into the next."""
        if other == self:
            return times
        months, into_month = self.months(times)
        return np.asarray(other.month_starts(months) + into_month)

    def duration(self, text: object, name: str) -> int:
        """The seconds in a duration such as `6h`; in the 360-day calendar, `3mo` and `1y` too."""
        match = _MONTHS.fullmatch(str(text).strip()) if self == EQUAL_MONTHS else None
        if match:
            text = f"{int(match[1]) * (360 if match[2].lower() == 'y' else 30)}d"
        return parse_duration(text, name)

    def format_step(self, seconds: int) -> str:
        """A step as `duration` reads it: `6h`, `1mo` or `1y`."""
        months, rest = divmod(seconds, MONTH)
        if self != EQUAL_MONTHS or rest or not months:
            return format_duration(seconds)
        return f"{months}mo" if months % 12 else f"{months // 12}y"

    def lead_unit(self, step: int) -> tuple[int, str]:
        """The seconds and the name of the unit for leads: `h`, `months` or `years`.

        `step` is the model's step, or the greatest common divisor of the leads.
        """
        if self != EQUAL_MONTHS or not step or step % MONTH:
            return HOUR, "h"
        return (MONTH, "months") if step % YEAR else (YEAR, "years")

    def format_lead(self, seconds: float, step: int | None = None) -> str:
        """A lead for people to read: `120 h`, `1 month` or `2 years`.

        With `step`, all leads of a forecast share one unit; without it, each has its own.
        """
        return count_of(seconds, *self.lead_unit(round(seconds) if step is None else step))

    def format(self, time: int) -> str:
        """A time in ISO 8601, to the hour unless it needs more."""
        text = cftime.num2date(int(time), TIME_UNITS, self.name).isoformat()
        return str(text).removesuffix(":00").removesuffix(":00")

    def between(self, first: int, last: int) -> Period:
        ends = dict.fromkeys((self.format(first), self.format(last)))
        return Period(int(first), int(last), "/".join(ends))

    def period(self, text: object, name: str) -> Period:
        """Reads `2021`, `2022-02-16T12` or `1950/2020`. An end includes all of its year or day."""
        spelt = str(text).strip()
        ends = [_MOMENT.fullmatch(end.strip()) for end in spelt.split("/")]
        moments = [[int(part) for part in end.groups() if part] for end in ends if end]
        if len(moments) != len(ends) or len(ends) > 2:
            raise InputError(
                f"{name}: '{spelt}' is not a time or period. Write it in ISO 8601 and UTC: "
                "2021, 2022-02-16T12 or 1950/2020."
            )
        if self == EQUAL_MONTHS and len(moments) == 2 and moments[1][2:3] == [31]:
            moments[1] = moments[1][:2]  # up to the end of the month
        try:
            first, last = self.span(moments[0])[0], self.span(moments[-1])[1]
        except ValueError:
            raise InputError(
                f"{name}: '{spelt}' names a date that the {self.name} calendar does not have."
            ) from None
        if first > last:
            raise InputError(
                f"{name}: '{spelt}' is empty: it ends before it begins. Swap the ends."
            )
        return Period(first, last, spelt)

    def span(self, parts: list[int]) -> tuple[int, int]:
        """First and last second of a year, month, day, hour, minute or second."""
        first = self._second(*parts)
        if len(parts) > 2:
            return first, first + (DAY, HOUR, MINUTE, 1)[len(parts) - 3] - 1
        month = parts[1] if len(parts) == 2 else 12
        return first, self._second(parts[0] + month // 12, month % 12 + 1) - 1

    def _second(self, year: int, month: int = 1, day: int = 1, *clock: Any) -> int:
        date = cftime.datetime(year, month, day, *clock, calendar=self.name)  # type: ignore[misc]
        return int(cftime.date2num(date, TIME_UNITS))


EQUAL_MONTHS = Calendar("360_day")
