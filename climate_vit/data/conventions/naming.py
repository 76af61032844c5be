"""Which channels a file's variable holds."""

import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import xarray as xr

from climate_vit.channels import Channel
from climate_vit.data.conventions.accumulations import accumulation_named, split_period
from climate_vit.data.conventions.axes import Axes
from climate_vit.data.conventions.spellings import (
    AT_HEIGHT,
    ECMWF_PARAMETERS,
    JRA3Q_NAME,
    REGIONAL_NAMES,
    TOTALS_SINCE_START,
    UNSTATED_UNITS,
    VARIABLES,
    Kind,
    Variable,
    variable_named,
)
from climate_vit.data.conventions.units import conversion
from climate_vit.data.conventions.variable_keys import key_value
from climate_vit.read_options import ReadOptions

_WITH_LEVEL = re.compile(r"(.+?)_?(\d+(?:\.\d+)?)(hpa)?", re.IGNORECASE)
_NAME_ATTRIBUTES = ("short_name", "shortName", "GRIB_cfVarName", "GRIB_shortName")
_NUMBERED = re.compile(r"(?:var|param)(\d{1,3})(?:\.(\d{1,3}))?")
# xarray hands a variable's attributes on to whatever is computed from it.
_DERIVED = re.compile(
    r"anom|bias|clim|delta|diff|err|grad|max|min|norm|range|speed|spread|std|tend|trend|^m[nx]",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Naming:
    """A variable's channels, one for each level, and the `units` that its file states.

    question: why the variable cannot be used until the user settles something
    as_spelt: the same channels under the file's own name and units, which a model may ask for
    """

    channels: tuple[Channel, ...]
    units: str
    static: bool
    question: str | None = None
    as_spelt: tuple[Channel, ...] = ()

    @cached_property
    def places(self) -> dict[str, int]:
        """Where along the variable's levels each name is."""
        return {c.name: n for each in (self.as_spelt, self.channels) for n, c in enumerate(each)}


def shortened(attribute: object, most: int = 60) -> str:
    """A file's attribute as one line of bounded length."""
    text = re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", str(attribute)[: most + 1]).strip()
    return text if len(text) <= most else f"{text[: most - 3]}..."


def describe(variable: str) -> Variable | None:
    """The table's entry behind a channel's variable, which may carry an accumulation period."""
    accumulation = accumulation_named(variable)
    return variable_named(accumulation.quantity if accumulation else variable)


def names_in_attributes(dataset: xr.Dataset) -> dict[str, str]:
    """For variables with unknown names, the known ones that their attributes give.

    An attribute that two variables share has been copied, and names neither.
    """
    spelt = {str(name): array for name, array in dataset.data_vars.variables.items()}
    unknown = [name for name in spelt if not _is_known(name)]
    stated = {name: _name_in_attributes(name, variable) for name, variable in spelt.items()}
    claims = Counter(describe(name) or describe(stated[name] or "") for name in spelt)
    return {
        name: found
        for name in unknown
        if (found := stated[name]) and claims[describe(found)] == 1 and not _DERIVED.search(name)
    }


def _is_known(name: str) -> bool:
    return bool(describe(name) or accumulation_named(name) or _with_level(name, {})[0])


def _name_in_attributes(name: str, variable: xr.Variable) -> str | None:
    attrs = variable.attrs
    if _stated(attrs):
        return None
    candidates = [shortened(attrs.get(key, "")) for key in _NAME_ATTRIBUTES]
    candidates += [_ecmwf_name(name, attrs), name.lower().removeprefix("var_")]
    units = shortened(attrs.get("units", ""))
    candidates.append(REGIONAL_NAMES.get(name, "") if units else "")
    for candidate in candidates:
        if known := describe(candidate):
            fits = not units or conversion(units, known.units, known.bridge) is not None
            return candidate if fits else None
    return None


def _ecmwf_name(name: str, attrs: dict[Any, Any]) -> str:
    """The name of the ECMWF parameter number that cfgrib, NCAR or cdo noted; else empty."""
    numbered = _NUMBERED.fullmatch(name.lower())
    in_name = numbered.groups() if numbered else (None, None)
    for code, table in (
        (attrs.get("GRIB_paramId", attrs.get("paramId")), 128),
        (attrs.get("ECMWF_parameter"), attrs.get("ECMWF_local_table", 128)),
        (attrs.get("code", in_name[0]), attrs.get("table", in_name[1])),
    ):
        with suppress(TypeError, ValueError):  # absent, or no number
            number = int(code) + (0 if int(table) == 128 else 1000 * int(table))  # type: ignore[arg-type]
            return ECMWF_PARAMETERS.get(number, "")
    return ""


def name_channels(
    array: xr.DataArray, axes: Axes, read_options: ReadOptions, in_attributes: str | None = None
) -> Naming:
    """A variable's channels. The period of an accumulation may still change its name."""
    spelt = str(array.name)
    if spelt in TOTALS_SINCE_START and "lead" not in axes.labels:
        in_attributes = None  # without a start, it covers no known period
    levels: list[float | None] = list(axes.labels.get("level", []))
    name, level = _stated(array.attrs) or (spelt, None)
    if level is None and _is_vague(name, axes):
        name = key_value("rename", read_options.rename, spelt) or in_attributes or name
    known, accumulation = describe(name), accumulation_named(name)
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
        known, name = None, spelt if name == in_attributes else name
    elif known and levels:
        name = known.name
    elif known and known.kind is Kind.UPPER:
        known, name, question = _without_level(known, name, array, axes)
    elif known:
        name = known.name
    if known and accumulation and split_period(stem)[1] is not None:
        name = accumulation.name_with_period

    units = shortened(array.attrs.get("units", ""))
    units = key_value("units", read_options.units, spelt, name) or units
    if known and not units:
        units = UNSTATED_UNITS.get(stem, known.units)
    channels = tuple(
        Channel(name, None if level is None else float(level), known.units if known else units)
        for level in levels or [None]
    )
    static = "time" not in axes.labels or bool(known and known.kind is Kind.STATIC)
    as_spelt: tuple[Channel, ...] = ()
    if known and (in_attributes or JRA3Q_NAME.fullmatch(spelt.lower())):
        stated_units = read_options.units.get(spelt) or shortened(array.attrs.get("units", ""))
        as_spelt = tuple(Channel(spelt, channel.level, stated_units) for channel in channels)
    return Naming(channels, units, static, question, as_spelt)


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
    """Names a variable of the free atmosphere whose file gives no pressure level."""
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


def rename_advice(lacking: str, held: Sequence[Channel]) -> str:
    """A sentence that suggests `data.rename`, if the data has a variable that is not known."""
    unknown = [channel.variable for channel in held if not _is_known(channel.variable)]
    if not unknown:
        return ""
    on_levels = any(channel.level and channel.variable == unknown[0] for channel in held)
    name = variable_of(lacking) if on_levels else lacking
    return f" If it is there under another name, say so, as in data.rename.{unknown[0]}={name}."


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
