"""Winds that follow a grid's rows and columns. They are turned to east and north as they are read.

So every channel `u`, `v`, `u10` and so on is a true wind, in models and in written files too.
Other vectors, such as gusts and stresses, are known by their pairs of names, and turned alike.
"""

import re
from collections import defaultdict
from collections.abc import Hashable
from dataclasses import replace

from climate_vit.console import log
from climate_vit.data.conventions.spellings import WIND_FRAMES, WIND_PAIRS
from climate_vit.data.conventions.units import conversion
from climate_vit.data.conventions.variable_keys import note_winds_key_used
from climate_vit.data.readers.fields import Field
from climate_vit.errors import listing
from climate_vit.outputs import FORMAT_ATTRIBUTE
from climate_vit.read_options import EARTH, GRID, ReadOptions

_LEAST_ANGLE = 0.1  # degrees
_WINDS = {*WIND_PAIRS, *WIND_PAIRS.values()}
_VECTOR_UNITS = ("m s-1", "N m-2", "s-1")  # of a wind, a stress and a shear
_Y_LETTERS = {"u": "v", "U": "V", "x": "y", "X": "Y"}
_TRUE_WORDS = {"x": "eastward", "y": "northward"}
_DIRECTION = re.compile(r"wdir|wind.*direction", re.IGNORECASE)


def with_true_winds(fields: list[Field], read_options: ReadOptions, label: str) -> list[Field]:
    """The fields, with each component that must be turned joined to the other.

    `data.winds` speaks for the files that do not say which winds they hold.
    """
    given = read_options.winds
    off_north = [field for field in fields if field.axes.layout.largest_angle > _LEAST_ANGLE]
    vectors = [field for field in off_north if _may_be_component(field, read_options)]
    y_of = _pairs({_variable(field) for field in vectors})
    partners = y_of | {y: x for x, y in y_of.items()}
    frames = {f: _stated_frame(f) or given for f in vectors if _variable(f) in partners}
    if given:
        _note_reach_of_key(given, frames)
    along_grid = defaultdict(list)
    for field, frame in frames.items():
        if frame == GRID:
            along_grid[_variable(field), _extent(field)].append(field)
    changed = {}
    for field, frame in frames.items():
        name = _variable(field)
        if frame == GRID:
            candidates = along_grid[partners[name], _extent(field)]
            changed[field] = _joined(field, candidates, partners[name], is_x=name in y_of)
        elif frame is None and name in _WINDS:
            changed[field] = _asking(field, _which_frame(field))
    if unsure := [f.name for f, frame in frames.items() if frame is None and f not in changed]:
        log.warning(
            f"{label}: {listing(dict.fromkeys(unsure))} look like components of vectors, and are "
            f"not turned to true north. If they follow the grid's axes, set data.winds={GRID}; if "
            f"not, data.winds={EARTH}."
        )
    _warn_of_directions(off_north, given, label)
    return [changed.get(field, field) for field in fields]


def _variable(field: Field) -> str:
    return field.naming.channels[0].variable


def _may_be_component(field: Field, read_options: ReadOptions) -> bool:
    """A variable that the user has named, other than as a wind, stays as it is."""
    if _variable(field) in _WINDS:
        return True
    if field.naming.static or field.accumulated or field.name in read_options.rename:
        return False
    return any(conversion(field.naming.units, units) for units in _VECTOR_UNITS)


def _pairs(names: set[str]) -> dict[str, str]:
    """Each x component's y component, whose name differs by one letter: `ustm` and `vstm`."""
    pairs: dict[str, str] = {}
    for name in names:
        for n, letter in enumerate(name):
            if letter in _Y_LETTERS:
                other = name[:n] + _Y_LETTERS[letter] + name[n + 1 :]
                if other in names:
                    pairs[name] = other
    return pairs | WIND_PAIRS


def _stated_frame(field: Field) -> str | None:
    attrs = field.variable.attrs
    if "GRIB_uvRelativeToGrid" in attrs:
        return GRID if int(attrs["GRIB_uvRelativeToGrid"]) else EARTH
    if FORMAT_ATTRIBUTE in field.dataset.attrs:
        return EARTH
    for name in (str(attrs.get("standard_name")), field.name.lower()):
        for frame, pattern in WIND_FRAMES.items():
            if re.search(pattern, name):
                # cfgrib and cdo call a GRIB wind eastward, whatever its message says.
                is_from_grib = {"GRIB_paramId", "param", "code"} & attrs.keys()
                return None if frame == EARTH and is_from_grib else frame
    return None


def _note_reach_of_key(given: str, frames: dict[Field, str | None]) -> None:
    if given in frames.values():
        note_winds_key_used()
    for field, frame in frames.items():
        if frame != given and FORMAT_ATTRIBUTE not in field.dataset.attrs:
            log.info(
                f"data.winds={given} does not apply to {field.name} in {field.label}, which says "
                f"that it is relative to the {frame}."
            )
            return


def _extent(field: Field) -> Hashable:
    """What two components must share, so that the same indexes read the same maps of both."""
    axes = field.axes
    labels = [
        (role, role in axes.dims, axes.labels[role].tobytes())
        for role in ("time", "lead", "member", "version", "height")
        if role in axes.labels
    ]
    return axes.layout, field.naming.units, *labels


def _joined(field: Field, candidates: list[Field], partner: str, is_x: bool) -> Field:
    levels = {channel.level for channel in field.naming.channels}
    others = [each for each in candidates if levels <= {c.level for c in each.naming.channels}]
    if not others:
        return _asking(
            field,
            f"{field.name} is relative to the grid, and turning it to true north needs {partner} "
            "at the same times and levels, in the same file or in one that is split alike. Add "
            f"it, or set data.rename.{field.name}=unused.",
        )
    # Once turned, it must not answer to a name such as `x_wind_gust`.
    name = "_".join(_TRUE_WORDS.get(word, word) for word in _variable(field).split("_"))
    channels = tuple(replace(channel, variable=name) for channel in field.naming.channels)
    naming = replace(field.naming, channels=channels, as_spelt=())
    other = min(others, key=lambda each: each.source != field.source)
    return replace(field, naming=naming, other_wind=other, is_x_wind=is_x)


def _which_frame(field: Field) -> str:
    return (
        f"the file does not say whether {field.name} follows the grid's axes or true east and "
        f"north, which differ by up to {field.axes.layout.largest_angle:.1f}°. Set "
        f"data.winds={GRID} or data.winds={EARTH}."
    )


def _asking(field: Field, question: str) -> Field:
    return replace(field, naming=replace(field.naming, question=question))


def _warn_of_directions(fields: list[Field], given: str | None, label: str) -> None:
    """The WMO defines a direction from true north, yet some producers apply GRIB's flag to it."""
    angles = {
        field.name: field.axes.layout.largest_angle
        for field in fields
        if _DIRECTION.search(field.name) and (_stated_frame(field) or given) == GRID
    }
    if angles:
        log.warning(
            f"{label}: the direction in {listing(angles)} is not turned. If its producer measures "
            f"it from the grid's north, it is off by up to {max(angles.values()):.1f}°."
        )
