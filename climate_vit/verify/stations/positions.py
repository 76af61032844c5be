"""The name and position of the station in each row of a table."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from climate_vit.data.conventions.units import conversion
from climate_vit.data.readers.table_numbers import decimal_mark, distinct_texts, numbers
from climate_vit.data.readers.tables import Column
from climate_vit.errors import InputError
from climate_vit.options import FLAG
from climate_vit.verify.stations.tables import StationTable

POSITION = ["latitude", "longitude", "height"]

_METRES = r"(?i)|m(eters?|etres?)?( .*)?|m\.?a\.?m?\.?s\.?l\.?|a?[ms]sl|asl"
# In degrees. Nearer positions of one station differ only in their rounding.
_SAME_PLACE = 0.011
_RANGES = {"latitude": (-90, 90), "longitude": (-360, 360), "height": (-500, 9000)}


def position_columns(table: StationTable) -> list[Column]:
    return [column for role in POSITION if (column := table.column(role))]


def _sites(table: StationTable, mark: str | None) -> pd.DataFrame:
    """For each row: the station's `name`, the `key` that it has in any table, and its position."""
    sites = pd.DataFrame(np.nan, range(len(table.columns[0].cells)), POSITION)
    for column in position_columns(table):
        role, unit, values = column.heading.meaning, column.heading.unit, numbers(column, mark)
        if role == "height" and not re.fullmatch(_METRES, unit):
            if not (convert := conversion(unit, "m")):
                raise InputError(f"{column.label}: give '{column.heading.text}' in m or ft.")
            values = convert(values)
        low, high = _RANGES[role]
        wrong = (values < low) | (values > high)
        if role == "height":
            wrong, values = wrong & (values != 9999), np.where(wrong, np.nan, values)
        column.refuse(wrong, f"is no {role}, which is from {low} to {high}.")
        sites[role] = values
    sites["longitude"] = ((sites.longitude + 180) % 360 - 180).round(10)
    if station := table.column("station"):
        texts, places = distinct_texts(station, missing=False)
        # A spreadsheet drops the zero of 07005, and pandas may have made it 7005.0.
        keys = [re.sub(r"^0*(\d+)(\.0)?$", r"\1", text).casefold() for text in texts]
        return sites.assign(name=texts.to_numpy(object)[places], key=np.array(keys, object)[places])
    names = sites.latitude.round(4).astype(str) + " " + sites.longitude.round(4).astype(str)
    return sites.assign(name=names, key=names)


def located(table: StationTable, mark: str | None, positions: pd.DataFrame) -> pd.DataFrame:
    """Each row's `name`, `key` and position: its own, that of `positions`, or its station's."""
    if not (table.column("latitude") and table.column("longitude")) and not len(positions):
        raise InputError(
            f"{table.label} has no latitude and longitude. Add them, or give a table of "
            f"station,latitude,longitude as well, with {FLAG.stations}."
        )
    rows = _sites(table, mark)
    for role in POSITION:
        stations = rows.groupby("key")[role]
        constant = stations.first()[stations.nunique() == 1]
        for known in (positions[role], constant):
            rows[role] = rows[role].fillna(rows.key.map(known).astype(float))
    return rows


def snapped(rows: pd.DataFrame) -> pd.DataFrame:
    """The rows, with positions that differ only by rounding set to their station's first."""
    first = rows.groupby("key")[POSITION].transform("first")
    apart = ((rows[POSITION[:2]] - first[POSITION[:2]] + 180) % 360 - 180).abs().max(axis=1)
    return rows.assign(**rows[POSITION].mask(apart < _SAME_PLACE, first, axis=0))


def positions_of(tables: Sequence[StationTable]) -> pd.DataFrame:
    """The positions in tables that only list stations, by `key`."""
    each = [_sites(table, decimal_mark(position_columns(table))) for table in tables]
    if not each:
        return pd.DataFrame(columns=POSITION, dtype=float)
    listed = snapped(pd.concat(each, ignore_index=True).dropna(subset=POSITION[:2]))
    listed = listed.drop_duplicates(["key", *POSITION])
    if listed.key.duplicated().any():
        raise InputError(
            f"{', '.join(table.label for table in tables)}: the station "
            f"{listed.name[listed.key.duplicated().to_numpy()].iloc[0]} has two positions. Keep "
            "the one that holds for the times scored."
        )
    return listed.set_index("key")[POSITION]
