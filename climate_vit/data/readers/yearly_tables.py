"""A table with a row for each year, such as a scenario's forcings, as a dataset of time series."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

from climate_vit.console import format_bytes, log
from climate_vit.data.readers.table_numbers import decimal_mark, distinct_texts, numbers
from climate_vit.data.readers.tables import Column, Heading, SplitLine, read_rows
from climate_vit.errors import InputError
from climate_vit.options import FLAG
from climate_vit.times import Calendar

MOST_TABLE_BYTES = 50 * 10**6

# Where a table has several of these columns, the first in this order gives the year.
_YEAR_HEADINGS = (
    *("year", "years", "yr", "yyyy", "jahr", "année", "annee", "año", "anno", "jaar"),
    *("date", "time", "datetime", "timestamp", "datum", "timepoints"),
)
_WITH_UNIT = re.compile(r"(.+?)\s*[(\[](.*)[)\]]")
# 1850, 1850.5 or 1,850; or a date, whose day and month may come in either order.
_YEAR = re.compile(
    r"(\d)[ ,.'\u2019\u00a0\u202f]?(\d{3})(?:[.,]\d*)?"
    r"|(\d{4})[-/.]\d\d?(?:[-/.]\d\d?(?:[T ].*)?)?"
    r"|\d\d?[-/. ]\w{1,9}[-/. ](\d{4})(?:[T ].*)?"
)
_JULY = 6


def open_yearly_table(path: Path, label: str) -> xr.Dataset:
    """Each column of numbers, as yearly means that are dated 1 July."""
    if path.stat().st_size > MOST_TABLE_BYTES:
        raise InputError(
            f"{label} is over {format_bytes(MOST_TABLE_BYTES)}, which is too large for a table "
            f"with a row for each year. {_station_advice()}"
        )
    texts, rows = read_rows(path, lambda lines: _header(lines, label))
    headings = [_heading(text) for text in texts]
    place = _year_place(headings)
    if len(rows) and not any(map(_is_number, first := rows.iloc[0].astype(str))):  # a row of units
        headings = [_heading(text, unit) for text, unit in zip(texts, first, strict=False)]
        rows = rows.iloc[1:]
    columns = [Column(heading, rows[n], label) for n, heading in enumerate(headings)]
    years = _years(columns.pop(place))
    columns = _of_numbers(columns, label)
    mark = decimal_mark(columns)
    table = pd.DataFrame({each.heading.meaning: numbers(each, mark) for each in columns}, years)
    table = _each_year_once(table, label)
    calendar = Calendar()
    times = calendar.month_starts(12 * (table.index.to_numpy() - 1970) + _JULY)
    series = {
        name: ("time", table[name].to_numpy(), {"units": unit, "cell_methods": "time: mean"})
        for name, unit in ((each.heading.meaning, each.heading.unit) for each in columns)
    }
    return xr.Dataset(series, {"time": calendar.dates(times)})


def _heading(text: str, unit: str = "") -> Heading:
    """A unit may stand in brackets. Spaces in a name become underscores, so a key can hold it."""
    text = text.strip().lstrip("#").strip()
    with_unit = _WITH_UNIT.fullmatch(text)
    name, unit = with_unit.groups() if with_unit else (text, unit.strip().strip("[]()"))
    return Heading(text, "_".join(name.split()), "" if unit == "nan" else unit)


def _year_place(headings: list[Heading]) -> int:
    """The column of years. Without a name, it is the first, as pandas writes its index."""
    names = [heading.meaning.lower() for heading in headings]
    return next((names.index(name) for name in _YEAR_HEADINGS if name in names), 0)


def _header(lines: list[SplitLine], label: str) -> SplitLine:
    """The line with the most names, of those that name the year and hold no number."""

    def names_the_year(line: SplitLine) -> bool:
        headings = [_heading(cell[:200]) for cell in line.cells]
        return headings[_year_place(headings)].meaning.lower() in (*_YEAR_HEADINGS, "")

    def names(line: SplitLine) -> int:
        return sum(bool(cell.strip()) for cell in line.cells)

    found = [
        line
        for line in lines
        if names_the_year(line) and names(line) and not any(map(_is_number, line.cells))
    ]
    if not found:
        raise InputError(
            f"{label} has no header with a column 'year'. Save it as UTF-8 CSV with a row for each "
            f"year and a column for each series, as in year,co2,aerosol. {_station_advice()}"
        )
    return max(found, key=names)


def _is_number(cell: str) -> bool:
    return bool(re.fullmatch(r"[-+\u2212]?[\d.,]*\d(e[-+]?\d+)?", cell.strip(), re.IGNORECASE))


def _years(column: Column) -> np.ndarray:
    texts, places = distinct_texts(column, missing=False)
    matches = [_YEAR.fullmatch(text) for text in texts]
    wrong = np.array([match is None for match in matches], bool)
    column.refuse(wrong[places], "is no year of four digits. Correct it, or remove the line.")
    years = [int("".join(filter(None, match.groups()))) for match in matches if match]
    return np.array(years, np.int64)[places]


def _of_numbers(columns: list[Column], label: str) -> list[Column]:
    """Without the columns that have no name or no number, such as a scenario's name."""
    found: dict[str, Column] = {}
    for column in (each for each in columns if each.heading.meaning):
        name = column.heading.meaning
        # What only begins as a number, such as (0.4) or 2 W/m2, is read, and so refused by line.
        has_numbers = distinct_texts(column)[0].str.match(r"\W*\d").any()
        if name.lower() in _YEAR_HEADINGS or not has_numbers:
            log.info(f"{label}: passing over the column '{column.heading.text}'.")
        elif found.setdefault(name.lower(), column) is not column:
            raise InputError(f"{label} has two columns named {name}. Rename or remove one.")
    if not found:
        raise InputError(f"{label} has no column of numbers beside its years. {_station_advice()}")
    return list(found.values())


def _each_year_once(table: pd.DataFrame, label: str) -> pd.DataFrame:
    by_year = table.groupby(level=0)
    differs = (by_year.nunique() > 1).any(axis=1)
    if differs.any():
        raise InputError(
            f"{label} has several rows for the year {differs.idxmax()}, and they differ. Give one "
            f"row for each year, and each scenario a file of its own. {_station_advice()}"
        )
    return by_year.first()


def _station_advice() -> str:
    return f"A table of stations goes to evaluate, as {FLAG.stations}."
