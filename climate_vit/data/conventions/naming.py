"""Which channels a file's variable holds."""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import xarray as xr

from climate_vit.channels import Channel
from climate_vit.data.conventions.axes import Axes
from climate_vit.data.conventions.spellings import (
    AT_HEIGHT,
    JRA3Q_NAME,
    UNSTATED_UNITS,
    VARIABLES,
    Kind,
    Variable,
    variable_named,
)
from climate_vit.data.conventions.totals import split_period, total_named
from climate_vit.reading import Reading

_WITH_LEVEL = re.compile(r"(.+?)_?(\d+(?:\.\d+)?)(hpa)?", re.IGNORECASE)


@dataclass(frozen=True)
class Naming:
    """`channels` has one entry per level of the variable. `units` are those in the file.

    question: why the variable cannot be used until the user settles something
    former: the same channels as models know them that were trained before its name was known
    """

    channels: tuple[Channel, ...]
    units: str
    static: bool
    question: str | None = None
    former: tuple[Channel, ...] = ()

    @cached_property
    def places(self) -> dict[str, int]:
        """Where along the variable's levels each name is."""
        return {c.name: n for each in (self.former, self.channels) for n, c in enumerate(each)}


def shortened(attribute: object, most: int = 60) -> str:
    """A file's attribute as one line of bounded length."""
    text = re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", str(attribute)[: most + 1]).strip()
    return text if len(text) <= most else f"{text[: most - 3]}..."


def describe(variable: str) -> Variable | None:
    """The table's entry behind a channel's variable, which may carry an accumulation period."""
    total = total_named(variable)
    return variable_named(total.quantity if total else variable)


def name_channels(array: xr.DataArray, axes: Axes, reading: Reading) -> Naming:
    """A total is named by its spelling alone; its file may say that it has another period."""
    spelt = str(array.name)
    levels: list[float | None] = list(axes.labels.get("level", []))
    name, level = _stated(array.attrs) or (spelt, None)
    if level is None and _is_vague(name, axes):
        name = reading.rename.get(spelt, name)
    known, total = describe(name), total_named(name)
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
    if known and total and split_period(stem)[1] is not None:
        name = total.name_with_period

    units = shortened(array.attrs.get("units", ""))
    units = reading.units.get(spelt) or reading.units.get(name) or units
    if known and not units:
        units = UNSTATED_UNITS.get(stem, known.units)
    channels = tuple(
        Channel(name, None if level is None else float(level), known.units if known else units)
        for level in levels or [None]
    )
    static = "time" not in axes.labels or bool(known and known.kind is Kind.STATIC)
    former: tuple[Channel, ...] = ()
    if known and JRA3Q_NAME.fullmatch(spelt.lower()):
        former = tuple(Channel(spelt, channel.level, units) for channel in channels)
    return Naming(channels, units, static, question, former)


def _stated(attrs: dict[Any, Any]) -> tuple[str, float] | None:
    """The variable and level of a field that `open_fields` returned."""
    if "level_hPa" in attrs and "short_name" in attrs:
        return shortened(attrs["short_name"]), float(attrs["level_hPa"])
    return None


def _is_vague(name: str, axes: Axes) -> bool:
    """Whether `data.rename` applies: a known variable on stated levels keeps its identity."""
    known = variable_named(name)
    return not (known and known.kind is Kind.UPPER and "level" in axes.labels)


def _with_level(name: str, attrs: dict[Any, Any]) -> tuple[Variable | None, str, float | None]:
    """Reads `z500`, `geopotential_500` and `u10hPa`."""
    match = _WITH_LEVEL.fullmatch(name)
    known = variable_named(match[1]) if match else None
    if not (match and known and known.kind is Kind.UPPER and 0 < float(match[2]) <= 1100):
        return None, name, None
    if not match[3] and re.search(rf"\b{match[2]} ?(m|metre|meter)\b", str(attrs.get("long_name"))):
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
