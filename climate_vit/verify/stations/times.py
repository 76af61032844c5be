"""The times in a station table. One that could be read in two ways is refused."""

import re
import warnings

import numpy as np
import pandas as pd

from climate_vit.data.readers.table_numbers import distinct_texts, numbers
from climate_vit.data.readers.tables import Column
from climate_vit.errors import InputError
from climate_vit.times import DAY, HOUR, MINUTE
from climate_vit.verify.stations.tables import StationTable

_COMPACT = re.compile(r"((?:18|19|20|21)\d\d)(\d\d)(\d\d)[T _]?(?:(\d\d)(\d\d)?(\d\d)?)?Z?")
_YEAR_LAST = re.compile(r"(\d\d?)([-/.])(\d\d?)\2(\d{4}|\d\d)(?!\d),?(.*)")
_CLOCK = re.compile(
    r"(\d\d?)(?:[:.h]?([0-5]\d)(?::?(\d\d))?)? ?([ap]m)? ?(?:z|utc)?", re.IGNORECASE
)
# Days since 1899-12-30, as spreadsheets count, of 1970-01-01.
_SPREADSHEET_EPOCH = 25569
_ISO_ADVICE = "Write times in ISO 8601 and UTC, such as 2022-02-01T06:00."
_UTC = r"|(?:etc/)?(?:utc|gmt|ut|z)?(?:[-+]?0+(?:[:.]0+)?)?"
# What a heading may say of its times: UTC, or a pattern such as DD/MM/YYYY. MST and JST are none.
_FORMAT = r"(?i)(?:utc|gmt|z|iso|8601|[-/.:, ymdhsaj]|(?<=d)t(?=h))*"
_SEEMS_LOCAL = (
    "suggests that the times are local. Write them in UTC or with their offsets; or, if they are "
    "UTC, say so in their heading: 'time (UTC)'."
)
_DISAGREES = (
    "disagrees with the row's time. Remove the column, or leave it unread with "
    "data.rename.COLUMN=unused."
)


def times_of(table: StationTable, zones: list[Column]) -> np.ndarray:
    """Seconds since 1970, NaN where a row has no time.

    Each column about the time either adds to it, as an hour does to a date, or must agree with it.
    `zones` are columns such as `timezone`, which do not say whether the times are in that zone.
    """
    time, date, clocks = table.column("time"), table.column("date"), table.all_of("hour")
    if time and (date or table.column("year")) and _is_clock(time):
        clocks.insert(0, time)
        time = None
    if stamp := time or date:
        seconds = _timestamps(stamp)
    elif all(parts := [table.column(part) for part in ("year", "month", "day")]):
        seconds = _days([each for each in parts if each])
    else:
        raise InputError(
            f"{table.label} has no column of times among {table.headings}. Name it `time`, or "
            "say which it is with data.rename.COLUMN=time."
        )
    stated = [_states_zone(each) for each in (stamp, *clocks) if each]
    if not any(stated):
        for zone in [*zones, *table.all_of("zone")]:
            texts, places = distinct_texts(zone)
            zone.refuse(~texts.str.fullmatch(_UTC, case=False).to_numpy()[places], _SEEMS_LOCAL)
        for other in table.all_of("time") if time else []:
            if other is not time and not _is_clock(other):
                other.refuse(np.abs(_timestamps(other) - seconds) > 0, _DISAGREES)
    return _with_clocks(seconds, [*clocks, *table.all_of("minute")], check=not any(stated[:1]))


def _with_clocks(seconds: np.ndarray, clocks: list[Column], check: bool) -> np.ndarray:
    """Add hours and minutes to times that lack them. Otherwise `check` that they agree."""
    for part in clocks:
        if part.heading.meaning == "minute":
            span, step, given = HOUR, MINUTE, MINUTE * numbers(part, None)
        else:
            span, step, given = DAY, HOUR, _clock_seconds(part)
        if not np.any(seconds % span > 0):
            seconds = seconds + given
        elif check:
            part.refuse(np.abs(seconds % span - given % span) >= step, _DISAGREES)
    return seconds


def require_time_of_day(table: StationTable) -> None:
    """Refuse dates alone: they may be daily means, or have their hour in an unknown column."""
    stamp = table.column("time") or table.column("date")
    shown = stamp and distinct_texts(stamp)[0].str.contains(r":|\d[Th]\d|\d{9}").any()
    if not (shown or table.column("hour") or (stamp and _is_clock(stamp))):
        raise InputError(
            f"{table.label} has dates but no time of day among {table.headings}. Say which column "
            "holds it with data.rename.COLUMN=hour, or write it: 2022-02-01T00:00."
        )


def _states_zone(column: Column) -> bool:
    """Whether the heading says UTC, or every cell has an offset. Other zones are refused."""
    unit = column.heading.unit
    if unit and not re.fullmatch(_FORMAT, unit):
        raise InputError(
            f"{column.label}: the column '{column.heading.text}' is not UTC. {_ISO_ADVICE}"
        )
    texts = distinct_texts(column)[0]
    has_offset = texts[texts != ""].str.contains(r"(?i)(?:z|utc|:\d\d ?[-+][\d:]+)$").all()
    return bool(has_offset or re.search("(?i)utc|gmt", unit))


def _is_clock(column: Column) -> bool:
    texts = distinct_texts(column)[0]
    return bool(texts.str.fullmatch(_CLOCK).any())


def _clock_seconds(column: Column) -> np.ndarray:
    texts, places = distinct_texts(column)
    seconds = np.full(len(texts), np.nan)
    texts = texts.str.removesuffix(".0")
    if texts.str.fullmatch(r"\d{3,4}").any():  # 10 is 00:10 beside 600
        texts = texts.mask(texts.str.isdigit(), texts.str.zfill(4))
    for place, text in enumerate(texts):
        if (match := _CLOCK.fullmatch(text)) and int(match[1]) <= 24:
            hour = int(match[1])
            if match[4]:
                hour = hour % 12 + (12 if match[4].lower() == "pm" else 0)
            seconds[place] = hour * HOUR + int(match[2] or 0) * MINUTE + int(match[3] or 0)
    column.refuse(
        (np.isnan(seconds) & (texts != ""))[places], f"is not a time of day. {_ISO_ADVICE}"
    )
    return seconds[places]


def _days(parts: list[Column]) -> np.ndarray:
    frame = pd.DataFrame({each.heading.meaning: numbers(each, None) for each in parts})
    seconds = _seconds(pd.to_datetime(frame, errors="coerce", utc=True))
    wrong = np.isnan(seconds) & frame.notna().all(axis=1).to_numpy()
    parts[-1].refuse(wrong, "is not a day of its month and year.")
    return seconds


def _timestamps(column: Column) -> np.ndarray:
    if column.cells.dtype.kind == "M":
        return _seconds(pd.to_datetime(column.cells, utc=True))
    texts, places = distinct_texts(column)
    # A footer such as "Total" or "Source: ..." has no digit, and is no time at all.
    texts = texts.where(texts.str.contains(r"\d"), "")
    day_first = _is_day_first(column, texts, places)
    spelt = pd.Series([_unambiguous(text, day_first) for text in texts], dtype=object)
    with warnings.catch_warnings(action="error"):
        seconds = _seconds(pd.to_datetime(spelt, format="mixed", utc=True, errors="coerce"))
    column.refuse((np.isnan(seconds) & (texts != ""))[places], f"is no time. {_ISO_ADVICE}")
    return seconds[places]


def _is_day_first(column: Column, texts: pd.Series, places: np.ndarray) -> bool:
    """Whether 01/02/2022 is in February: as the heading says, or a day past the 12th shows."""
    matches = [_YEAR_LAST.fullmatch(text) for text in texts]
    first, second = np.array(
        [(int(m[1]), int(m[3])) if m else (0, 0) for m in matches] or [(0, 0)]
    ).T
    stated = column.heading.unit.lower()
    if stated.startswith(("d", "m")):
        return stated.startswith("d")
    if first.max() > 12 or second.max() > 12:
        return bool(first.max() > 12)
    # Nobody writes the month first with dots.
    open_to_doubt = (first != second) & [bool(m and m[2] != ".") for m in matches]
    column.refuse(
        open_to_doubt[places],
        "is ambiguous: the day or the month may come first. Write ISO 8601, such as "
        f"2022-02-01T06:00, or head the column '{column.heading.stem} (DD/MM/YYYY)' or "
        f"'{column.heading.stem} (MM/DD/YYYY)'.",
    )
    return True


def _unambiguous(text: str, day_first: bool) -> str:
    """The same time in a spelling that pandas reads in one way; '' for one that is none."""
    if compact := _COMPACT.fullmatch(text.removesuffix(".0")):
        return "{}-{}-{}T{}:{}:{}".format(*compact.groups("00"))
    if match := _YEAR_LAST.fullmatch(text):
        day, month = (match[1], match[3]) if day_first else (match[3], match[1])
        year = int(match[4])
        if year < 100:
            year += 2000 if year < 69 else 1900  # as POSIX has it
        return f"{year}-{month:0>2}-{day:0>2}{match[5]}" if int(month) <= 12 else ""
    if re.fullmatch(r"\d{5}([.,]\d+)?", text):
        days = float(text.replace(",", ".")) - _SPREADSHEET_EPOCH
        return str(np.datetime64(round(days * DAY / MINUTE), "m"))
    if re.fullmatch(r"\d{9,10}(000)?", text):
        return str(np.datetime64(int(text[:10] if len(text) == 13 else text), "s"))
    # pandas takes UTC+1 for an hour behind UTC, and completes a clock time with today's date.
    text = re.sub(r"(?i) ?(?:UTC|GMT)(?=[-+]\d)", "", text)
    return text if re.search(r"(?<![\d.,])\d{4}|[A-Za-z]{3}[- ]\d\d", text) else ""


def _seconds(dates: pd.Series) -> np.ndarray:
    naive = dates.dt.tz_localize(None).to_numpy("datetime64[ms]")
    return np.rint((naive - np.datetime64(0, "ms")) / np.timedelta64(1, "s"))
