"""A column's values in its channel's unit, from the unit that it states or that alone fits."""

from collections.abc import Callable

import numpy as np

from climate_vit.channels import Channel
from climate_vit.data.conventions.bounds import possible_range
from climate_vit.data.conventions.naming import describe
from climate_vit.errors import InputError
from climate_vit.verify.exceedance import in_units_of
from climate_vit.verify.rain import is_rain
from climate_vit.verify.stations.tables import Column

# What stations report in, beside the channel's own unit.
_REPORTED = {"K": ("degC", "degF"), "Pa": ("hPa",), "m**2 s**-2": ("m",)}
_NINES = (-99.9, -99, 99.9, 999, 999.9, 9999, 9999.9, 99999, 99999.9, 999999)
_MOST_IMPOSSIBLE = 0.02
# How far the means of observations and truth may lie apart: in K, and as a factor for rain.
_NEAR_KELVIN, _NEAR_FACTOR = 8.0, 3.0

# The gridded truth at each row's station and time, or NaN.
Sample = Callable[[], np.ndarray]


def settled(
    column: Column, values: np.ndarray, channel: Channel, sample: Sample
) -> tuple[np.ndarray, str]:
    """The values in the channel's unit, NaN for impossible ones, and the unit they were read in."""
    stated = column.heading.unit.replace("\ufffd", "°").replace("º", "°")
    others = ("mm",) if is_rain(channel) else _REPORTED.get(channel.units, ())
    readings, wrong = {}, {}
    for unit in [stated] if stated else [channel.units, *others]:
        converted = in_units_of(channel, values, unit)
        if converted is None and stated:
            raise InputError(
                f"{column.label}: the unit of '{column.heading.text}', '{unit}', cannot be "
                f"converted to '{channel.units}' for {channel}."
            )
        if converted is not None:
            readings[unit], wrong[unit] = _possible(values, converted, channel)
    allowed = _MOST_IMPOSSIBLE * np.isfinite(values).sum()
    fitting = [
        unit
        for unit, each in readings.items()
        if wrong[unit].sum() <= allowed and np.isfinite(each).any()
    ]
    if not fitting:
        unit = min(wrong, key=lambda unit: wrong[unit].sum())
        if not wrong[unit].any():
            return readings[unit], unit
        raise column.error(
            wrong[unit],
            f"is impossible for {channel} in {unit}, like {wrong[unit].sum():,} values in all. "
            f"Give the column one unit, and name it in the heading: '{_stem(column)} (UNIT)'.",
        )
    # Rain may also be in inches or tenths of a millimetre. No rain is the same in all.
    is_doubtful = len(fitting) > 1
    if is_rain(channel):
        is_doubtful = not stated and np.nanmax(readings[fitting[0]]) > 0
    if is_doubtful:
        truth = sample()
        near = [unit for unit in fitting if _agrees(readings[unit], truth, channel)]
        if len(near) != 1:
            raise InputError(
                f"{column.label}: the unit of '{column.heading.text}' is ambiguous: it may be "
                f"{' or '.join([*fitting, 'another'])}, and the truth there does not settle it. "
                f"Name it in the heading, as in '{_stem(column)} ({fitting[-1]})'."
            )
        fitting = near
    return readings[fitting[0]], fitting[0]


def _stem(column: Column) -> str:
    return column.heading.text.partition("(")[0].partition("[")[0].strip()


def _possible(
    values: np.ndarray, converted: np.ndarray, channel: Channel
) -> tuple[np.ndarray, np.ndarray]:
    """NaN for what is impossible, and where that is no marker of a missing value, such as 9999."""
    low, high = possible_range(channel)
    impossible = (converted < low) | (converted > high) | np.isinf(converted)
    marker = np.isin(values.round(2), _NINES)
    known = describe(channel.variable)
    if is_rain(channel):
        impossible |= marker & (values != 99.9)
        converted = np.maximum(converted, 0)  # -0.1 marks a trace
    elif known and known.units == "K":
        impossible |= marker & (np.abs(values) < 100)
    return np.where(impossible, np.nan, converted), impossible & ~marker


def _agrees(observed: np.ndarray, truth: np.ndarray, channel: Channel) -> bool:
    both = np.isfinite(observed) & np.isfinite(truth)
    if not both.any():
        return False
    ours, theirs = observed[both].mean(), truth[both].mean()
    if channel.units == "K":
        return bool(abs(ours - theirs) < _NEAR_KELVIN)
    return bool(theirs / _NEAR_FACTOR < ours < theirs * _NEAR_FACTOR)
