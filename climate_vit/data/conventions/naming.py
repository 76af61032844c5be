"""Which channels a file's variable holds."""

import re
from dataclasses import dataclass
from typing import Any

import xarray as xr

from climate_vit.channels import Channel
from climate_vit.data.conventions.axes import Axes
from climate_vit.data.conventions.spellings import (
    AT_HEIGHT,
    UNSTATED_UNITS,
    VARIABLES,
    Kind,
    Variable,
    variable_named,
)
from climate_vit.reading import Reading
from climate_vit.times import HOUR, format_duration

_WITH_LEVEL = re.compile(r"(.+?)_?(\d+(?:\.\d+)?)(hpa)?", re.IGNORECASE)
_WITH_PERIOD = re.compile(r"(.+?)_?(\d+)(hr?|d|min)", re.IGNORECASE)
_PERIOD_SECONDS = {"h": HOUR, "hr": HOUR, "d": 24 * HOUR, "min": 60}


@dataclass(frozen=True)
class Naming:
    """`channels` has one entry per level of the variable. `units` are those in the file.

    `question` says why the variable cannot be used until the user settles something.
    """

    channels: tuple[Channel, ...]
    units: str
    static: bool
    question: str | None = None


def describe(variable: str) -> Variable | None:
    """The table's entry behind a channel's variable, which may carry an accumulation period."""
    return variable_named(variable) or _accumulated(variable)[0]


def name_channels(array: xr.DataArray, axes: Axes, reading: Reading, period: int | None) -> Naming:
    """`period` is the accumulation in seconds, where the file states one."""
    spelt = str(array.name)
    levels: list[float | None] = list(axes.labels.get("level", []))
    name, level = _stated(array.attrs) or (spelt, None)
    if level is None and _is_vague(name, axes):
        name = reading.rename.get(spelt, name)
    known, named_period = _accumulated(name)
    known = known or variable_named(name)
    if known is None and level is None and "level" not in axes.dims:
        known, name, level = _with_level(name, array.attrs)
    stem = name.lower()

    if level is not None:
        levels = [level]
    elif known and known.kind is not Kind.UPPER and "level" not in axes.dims:
        # xarray hangs a scalar level on every variable of a file, surface fields too.
        levels = []
    question = None
    if known and levels and known.kind is not Kind.UPPER:
        known = None
    elif known and levels:
        name = known.name
    elif known and known.kind is Kind.UPPER:
        known, name, question = _without_level(known, name, array, axes)
    elif known:
        name = known.name
    period = named_period or period
    if period and period != (known.accumulation if known else None) and not name[-1].isdigit():
        name += f"{period // HOUR}h" if period % HOUR == 0 else format_duration(period)

    units = str(array.attrs.get("units", "")).strip()
    units = reading.units.get(spelt) or reading.units.get(name) or units
    if known and not units:
        units = UNSTATED_UNITS.get(stem, known.units)
    channels = tuple(
        Channel(name, None if level is None else float(level), known.units if known else units)
        for level in levels or [None]
    )
    static = "time" not in axes.labels or bool(known and known.kind is Kind.STATIC)
    return Naming(channels, units, static, question)


def _stated(attrs: dict[Any, Any]) -> tuple[str, float] | None:
    """The variable and level of a field that `open_fields` returned."""
    if "level_hPa" in attrs and "short_name" in attrs:
        return str(attrs["short_name"]), float(attrs["level_hPa"])
    return None


def _is_vague(name: str, axes: Axes) -> bool:
    """Whether `data.rename` applies: a known variable on stated levels keeps its identity."""
    known = variable_named(name)
    return not (known and known.kind is Kind.UPPER and "level" in axes.labels)


def _accumulated(name: str) -> tuple[Variable | None, int | None]:
    """Reads `tp6h` and `total_precipitation_6hr`."""
    match = _WITH_PERIOD.fullmatch(name)
    known = variable_named(match[1]) if match else None
    if match and known and known.accumulation:
        return known, int(match[2]) * _PERIOD_SECONDS[match[3].lower()]
    return None, None


def _with_level(name: str, attrs: dict[Any, Any]) -> tuple[Variable | None, str, float | None]:
    """Reads `z500`, `geopotential_500` and `u10hPa`."""
    match = _WITH_LEVEL.fullmatch(name)
    known = variable_named(match[1]) if match else None
    if not (match and known and known.kind is Kind.UPPER and 0 < float(match[2]) <= 1100):
        return None, name, None
    if not match[3] and re.search(rf"\b{match[2]} ?(m|metre|meter)\b", attrs.get("long_name", "")):
        return None, f"{name}m", None
    return known, match[1], float(match[2])


def _without_level(
    known: Variable, name: str, array: xr.DataArray, axes: Axes
) -> tuple[Variable, str, str | None]:
    """A variable of the free atmosphere in a file that gives no pressure level."""
    height = axes.labels.get("height")
    if height is not None and (known.name, height[0]) in AT_HEIGHT:
        known = VARIABLES[AT_HEIGHT[known.name, height[0]]]
        return known, known.name, None
    if known.name != "z":
        return known, name.lower(), None
    place = f"{array.attrs.get('GRIB_typeOfLevel', '')} {array.attrs.get('level_desc', '')}"
    if "time" not in axes.labels or "surface" in place.lower().split():
        return VARIABLES["z_surface"], "z_surface", None
    question = (
        f"'{array.name}' has no level, so it may be geopotential at a pressure level or that of "
        f"the ground. Say which: data.rename.{array.name}=z500 (or its true level), or "
        f"data.rename.{array.name}=z_surface."
    )
    return known, "z", question


def variable_of(channel: str) -> str:
    """The variable in a channel's name: `z` in `z500`, `tp` in `tp6h`."""
    known = describe(channel) or _with_level(channel, {})[0]
    return known.name if known else channel


def channel_named(name: str) -> Channel:
    """The channel that a name alone stands for, such as `geopotential_500`."""
    known, level = variable_named(name), None
    if known is None:
        known, _, level = _with_level(name, {})
    return Channel(known.name, level, known.units) if known else Channel(name)
