"""What an anemoi data set's attributes say of its variables, in the forms of all its versions."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from climate_vit.data.conventions.accumulations import accumulation_named
from climate_vit.data.conventions.spellings import AT_HEIGHT, REGIONAL_NAMES, Kind, variable_named
from climate_vit.times import HOUR, UNIT_SECONDS

_COMPUTED_FORCING = re.compile(
    r"((cos|sin)_)?(latitude|longitude|julian_day|local_time)|cos_solar_zenith_angle|insolation"
)
# Kinds of level, as MARS and earthkit spell them.
_PRESSURE = ("pl", "pressure", "isobaricInhPa")
_SINGLE = ("", "sfc", "surface", "o2d", "mean_sea", "entire_atmosphere", "nominal_top")
_HEIGHT = ("hl", "height", "heightAboveGround", "height_above_ground_level")
_MOST_MODEL_LEVELS = 137
# ECMWF's own data has these in metres of water. Older stores state no units.
_ECMWF_CLASSES, _IN_METRES = ("ea", "od"), ("cp", "lsp", "sf", "e", "ro", "sro", "ssro")
_DURATION = re.compile(r"(\d+)(d|h|m|s|)")
_SECONDS = UNIT_SECONDS | {"m": UNIT_SECONDS["min"], "": HOUR}


@dataclass(frozen=True)
class AnemoiVariable:
    """One entry of the store's axis of variables.

    field_name: its name without its level, such as `t` for `t_850`
    level: in hPa
    period: the seconds that it is summed over, where it is known to be a sum
    members: the numbers of its members, where they are stated
    """

    index: int
    field_name: str
    level: float | None
    period: int | None
    is_constant: bool
    members: tuple[int, ...]
    attributes: dict[str, str]


def variables_in(attrs: Mapping[str, Any]) -> tuple[list[AnemoiVariable], list[str]]:
    """The variables that can be read, and a few words on each of the others."""
    by_name = attrs.get("name_to_index", {})
    names = attrs.get("variables") or sorted(by_name, key=by_name.get)
    stated = attrs.get("variables_metadata") or {}
    described = {name: stated.get(name) or _from_request(name, attrs) for name in names}
    levels_of = defaultdict(list)
    for metadata in described.values():
        levels_of[_parameter(metadata), _kind(metadata)].append(_level(metadata) or 0.0)
    variables, passed_over = [], []
    for index, (name, metadata) in enumerate(described.items()):
        kind, level = _kind(metadata), _level(metadata)
        levels = levels_of[_parameter(metadata), kind]
        # Older stores that were made from NetCDF do not say what kind their levels are.
        on_pressure = kind in _PRESSURE or (not kind and max(levels) > _MOST_MODEL_LEVELS)
        if on_pressure:
            field_name = _without_level(name, level)
        else:
            field_name = _single_level_name(name, metadata, len(levels) == 1)
        if metadata.get("computed_forcing") or _COMPUTED_FORCING.fullmatch(name):
            passed_over.append(f"{name} (a computed forcing)")
        elif not field_name:
            passed_over.append(f"{name} on {kind or 'unnamed'} levels")
        else:
            period = _period(field_name, metadata, attrs)
            listed = name in (attrs.get("constant_fields") or [])
            numbers = metadata.get("mars", {}).get("number")
            variable = AnemoiVariable(
                index,
                field_name,
                level if on_pressure else None,
                period,
                listed or bool(metadata.get("constant_in_time")),
                tuple(map(int, numbers)) if isinstance(numbers, list) else (),
                _attributes(metadata, period),
            )
            variables.append(variable)
    return _in_hectopascals(variables), passed_over


def _from_request(name: str, attrs: Mapping[str, Any]) -> dict[str, Any]:
    """Older stores have no metadata for each variable, but list the levels of each kind."""
    for kind, entries in ((attrs.get("data_request") or {}).get("param_level") or {}).items():
        for entry in entries:
            if isinstance(entry, list) and name == f"{entry[0]}_{entry[1]}":
                return {"mars": {"param": entry[0], "levtype": kind, "levelist": entry[1]}}
    return {}


def _parameter(metadata: Mapping[str, Any]) -> str:
    mars, parameter = metadata.get("mars", {}), metadata.get("parameter", {})
    return str(parameter.get("variable") or mars.get("param") or "")


def _kind(metadata: Mapping[str, Any]) -> str:
    mars, vertical = metadata.get("mars", {}), metadata.get("vertical") or {}
    return str(mars.get("levtype") or vertical.get("level_type") or "")


def _level(metadata: Mapping[str, Any]) -> float | None:
    mars, vertical = metadata.get("mars", {}), metadata.get("vertical") or {}
    level = mars.get("levelist", vertical.get("level"))
    return float(level) if isinstance(level, str | int | float) else None


def _without_level(name: str, level: float | None) -> str:
    return name if level is None else re.sub(rf"(?<=.)_?(?<!\d){level:g}(\.0)?$", "", name)


def _single_level_name(name: str, metadata: Mapping[str, Any], is_only_level: bool) -> str:
    """The name under which it is read; none for a variable on a model's or a soil's levels."""
    if _kind(metadata) not in (*_SINGLE, *_HEIGHT):
        return ""
    level = _level(metadata)
    stem = _without_level(name, level)
    known = variable_named(REGIONAL_NAMES.get(stem, stem)) or variable_named(_parameter(metadata))
    if level and known and known.kind is Kind.UPPER:
        # Under its own name, `u_100` would be the wind at 100 hPa.
        is_height = bool(_kind(metadata)) or is_only_level
        return AT_HEIGHT.get((known.name, int(level)), "") if is_height else ""
    return stem if known and is_only_level else name


def _period(name: str, metadata: Mapping[str, Any], attrs: Mapping[str, Any]) -> int | None:
    if metadata.get("process") == "accumulation" and metadata.get("period"):
        return _length(metadata["period"])
    if not accumulation_named(name):
        return None
    # Older stores say it only in their recipe. Its `accumulations` cover 6 h unless it says so.
    recipe = attrs.get("_create_yaml_config") or attrs.get("recipe")
    for request in _entries(recipe, "accumulations"):
        parameters = request.get("param", [])
        if name in ([parameters] if isinstance(parameters, str) else parameters):
            return _length(request.get("accumulation_period", 6))
    return None


def _entries(tree: Any, key: str) -> Iterator[Mapping[str, Any]]:
    """The tables under this key, at any depth."""
    if isinstance(tree, Mapping):
        if isinstance(tree.get(key), Mapping):
            yield tree[key]
        tree = list(tree.values())
    for branch in tree if isinstance(tree, list) else ():
        yield from _entries(branch, key)


def _length(period: Any) -> int:
    """The seconds in a period: a duration, or its first and last step. A bare number is hours."""
    if isinstance(period, list):
        return _length(period[1]) - _length(period[0])
    if not (match := _DURATION.fullmatch(str(period))):
        raise ValueError(f"'{period}' is no accumulation period")
    return int(match[1]) * _SECONDS[match[2]]


def _attributes(metadata: Mapping[str, Any], period: int | None) -> dict[str, str]:
    mars, parameter = metadata.get("mars", {}), _parameter(metadata)
    units = metadata.get("units") or metadata.get("parameter", {}).get("units")
    if not units and mars.get("class") in _ECMWF_CLASSES and parameter in _IN_METRES:
        units = "m"
    attributes = {
        "units": units,
        "short_name": parameter,
        "standard_name": mars.get("standard_name"),
        "cell_methods": period and "time: sum",
    }
    return {name: str(value) for name, value in attributes.items() if value}


def _in_hectopascals(variables: list[AnemoiVariable]) -> list[AnemoiVariable]:
    """A store that was made from NetCDF has its files' levels, which may be in Pa."""
    if max((variable.level or 0 for variable in variables), default=0) <= 1100:
        return variables
    return [replace(each, level=each.level and each.level / 100) for each in variables]
