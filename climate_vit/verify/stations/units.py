"""A column's values in its channel's unit."""

import re

import numpy as np

from climate_vit.channels import Channel
from climate_vit.data.conventions.bounds import possible_range
from climate_vit.data.readers.tables import Column
from climate_vit.errors import InputError
from climate_vit.synoptic.thresholds import in_units_of
from climate_vit.verify.rain import is_rain

# What stations report in. No value is possible both in this and in the channel's own unit.
_REPORTED = {"K": "degC", "Pa": "hPa", "m**2 s**-2": "m"}
_TENTHS = re.compile(r"(?:0[.,]1|1/10|tenths of)\s*")
_NINES = (-99.9, -99, 99.9, 999, 999.9, 9999, 9999.9, 99999, 99999.9, 999999)
_MOST_IMPOSSIBLE = 0.02
_LEAST_MILLIMETRES = 0.1  # that a gauge reports


def converted(column: Column, raw: np.ndarray, channel: Channel) -> tuple[np.ndarray, str]:
    """The values in the channel's unit, NaN for impossible ones, and the unit they were read in."""
    units = [channel.units, _REPORTED.get(channel.units, channel.units)]
    if column.heading.unit:
        units = [column.heading.unit.replace("º", "°")]
    elif is_rain(channel) and not 0 < np.nanmax(raw, initial=0) < _LEAST_MILLIMETRES:
        units = ["mm"]
    readings = {unit: _read_in(unit, column, raw, channel) for unit in units}
    unit = min(readings, key=lambda unit: np.isnan(readings[unit][0]).sum())
    values, wrong = readings[unit]
    if wrong.sum() > _MOST_IMPOSSIBLE * np.isfinite(raw).sum():
        column.refuse(
            wrong,
            f"is impossible for {channel} in {unit}, like {wrong.sum():,} values in all. Give the "
            f"column one unit, and name it in the heading: '{column.heading.stem} (UNIT)', or "
            "'(0.1 UNIT)' for tenths.",
        )
    return values, unit


def _read_in(
    unit: str, column: Column, raw: np.ndarray, channel: Channel
) -> tuple[np.ndarray, np.ndarray]:
    """The values with NaN for impossible ones, and which of those are not markers like 9999."""
    if tenths := _TENTHS.match(unit):
        unit, raw = unit[tenths.end() :], raw / 10
    values = in_units_of(channel, raw, unit)
    if values is None:
        raise InputError(
            f"{column.label}: the unit of '{column.heading.text}', '{unit}', cannot be converted "
            f"to '{channel.units}' for {channel}. Spell it as in degC, hPa, m/s or 0.1 mm."
        )
    low, high = possible_range(channel)
    impossible = (values < low) | (values > high) | np.isinf(values)
    marker = np.isin(raw.round(2), _NINES)
    if is_rain(channel):
        impossible |= marker & (raw != 99.9)
        values = np.maximum(values, 0)  # -0.1 marks a trace
    elif channel.units == "K":
        impossible |= marker & (np.abs(raw) < 100)
    return np.where(impossible, np.nan, values), impossible & ~marker
