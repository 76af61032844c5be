"""A channel as a GRIB 2 parameter and level, from the WMO's tables as ecCodes has them.

No centre's local code is used, since it would mean something else under any other centre.
"""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import eccodes

from climate_vit.channels import Channel
from climate_vit.data.conventions.accumulations import accumulation_in
from climate_vit.data.conventions.naming import describe
from climate_vit.data.conventions.spellings import Kind
from climate_vit.data.conventions.units import Conversion, conversion

NO_CENTRE = 65535  # the WMO's code for a missing value
_TABLES_VERSION = 30
_FIRST_LOCAL_CODE = 192
_PRESSURE_LEVEL = 100  # WMO code table 4.5

# ecCodes' short names, where they are not the channels'. Its winds at 100 m are ECMWF's alone.
_SHORT_NAMES = {
    **{"t2m": "2t", "d2m": "2d", "sh2": "2sh", "r2": "2r", "r2m": "2r", "siconc": "ci"},
    "wdir10": "10wdir",
    **{"u10": "10u", "v10": "10v", "si10": "10si", "u100": "10u", "v100": "10v"},
}
_HEIGHTS = {"u100": 100, "v100": 100}
_CODES = ("discipline", "parameterCategory", "parameterNumber")
_SURFACES = [
    f"{key}Of{which}FixedSurface"
    for which in ("First", "Second")
    for key in ("type", "scaleFactor", "scaledValue")
]


class NoParameterError(Exception):
    """Says why a channel cannot be written, as a clause."""


class Parameter(NamedTuple):
    """The ecCodes keys of a channel, and the conversion of its values to the WMO's `units`."""

    keys: dict[str, int]
    units: str
    conversion: Conversion


def blank_message() -> eccodes.GRIBMessage:
    """A message of no centre, without a local section."""
    message = eccodes.GRIBMessage.from_samples("GRIB2")
    message.set({"centre": NO_CENTRE, "tablesVersion": _TABLES_VERSION}, check_values=False)
    return message


def parameter_of(channel: Channel) -> Parameter:
    accumulation = accumulation_in(channel)
    name = accumulation.quantity if accumulation else channel.variable
    message = _message_of(_SHORT_NAMES.get(name, name))
    if message["stepType"] != "instant" and not accumulation:
        raise NoParameterError("it is a statistic over an interval that is not known")
    if channel.level is not None:
        _set_pressure(message, channel.level)
    elif (known := describe(name)) and known.kind is Kind.UPPER:
        raise NoParameterError("its level is not known")
    elif name in _HEIGHTS:
        message.set("scaledValueOfFirstFixedSurface", _HEIGHTS[name])
    keys = {key: message.get(key, ktype=int) for key in (*_CODES, *_SURFACES)}
    stated = {key: value for key, value in keys.items() if value is not None}
    return Parameter(stated, message["units"], _conversion(channel, message["units"]))


def _message_of(short_name: str) -> eccodes.GRIBMessage:
    message = blank_message()
    try:
        with without_eccodes_log():
            message.set("shortName", short_name, check_values=False)
    except (eccodes.CodesInternalError, ValueError):
        raise NoParameterError("the WMO's tables have no parameter of that name") from None
    if max(message.get(code, 255, int) for code in _CODES) >= _FIRST_LOCAL_CODE:
        raise NoParameterError("only one centre's own tables have that parameter")
    return message


@contextmanager
def without_eccodes_log() -> Iterator[None]:
    """ecCodes prints many lines before it raises an error."""
    with open(os.devnull, "w") as nowhere:
        eccodes.codes_context_set_logging(nowhere)
        try:
            yield
        finally:
            eccodes.codes_context_set_logging(sys.__stderr__)


def _set_pressure(message: eccodes.GRIBMessage, level: float) -> None:
    pascals, parameter = round(100 * level), message["paramId"]
    # ecCodes would read 1.5 hPa as 1 hPa.
    if (pascals > 100 and pascals % 100) or abs(pascals - 100 * level) > 1e-3:
        raise NoParameterError("GRIB's readers take only whole hPa, or whole Pa below 1 hPa")
    message.set("typeOfFirstFixedSurface", _PRESSURE_LEVEL, check_values=False)
    message.set({"scaleFactorOfFirstFixedSurface": 0, "scaledValueOfFirstFixedSurface": pascals})
    if message["paramId"] != parameter:
        raise NoParameterError("the WMO's parameter of that name lies on no pressure level")


def _conversion(channel: Channel, units: str) -> Conversion:
    is_water = accumulation_in(channel) or "water" in channel.units
    bridge = ("m", 1000.0) if is_water and units == "kg m**-2" else None
    found = conversion(channel.units, units, bridge) if channel.units else None
    if found is None:
        raise NoParameterError(f"its units are '{channel.units}', and the parameter's '{units}'")
    return found
