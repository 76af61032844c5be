"""Winds that follow a grid's rows and columns. They are turned to east and north as they are read.

So every channel `u`, `v`, `u10` and so on is a true wind, in models and in written files too.
"""

from collections import defaultdict
from collections.abc import Hashable
from dataclasses import replace

from climate_vit.console import log
from climate_vit.data.conventions.spellings import WIND_FRAMES, WIND_PAIRS
from climate_vit.data.readers.fields import Field
from climate_vit.read_options import EARTH, GRID

_OTHER = WIND_PAIRS | {northward: eastward for eastward, northward in WIND_PAIRS.items()}
_LEAST_ANGLE = 0.1  # degrees


def with_true_winds(fields: list[Field], given: str | None) -> list[Field]:
    """The fields, with each wind that must be turned joined to its other component.

    `given` is `data.winds`, which speaks for the files that do not say which winds they hold.
    """
    winds = [field for field in fields if _variable(field) in _OTHER and _is_turned(field)]
    frames = {field: _stated_frame(field) or given for field in winds}
    if given and (other := next((field for field in winds if frames[field] != given), None)):
        log.info(
            f"data.winds={given} does not apply to {other.name} in {other.label}, which says that "
            f"it is relative to the {frames[other]}."
        )
    along_grid = defaultdict(list)
    for field in winds:
        if frames[field] == GRID:
            along_grid[_variable(field), _extent(field)].append(field)
    changed = {}
    for field in winds:
        if frames[field] is None:
            changed[field] = _asking(field, _which_frame(field))
        elif frames[field] == GRID:
            changed[field] = _joined(field, along_grid[_OTHER[_variable(field)], _extent(field)])
    return [changed.get(field, field) for field in fields]


def _variable(field: Field) -> str:
    return field.naming.channels[0].variable


def _is_turned(field: Field) -> bool:
    return field.axes.layout.largest_angle > _LEAST_ANGLE


def _stated_frame(field: Field) -> str | None:
    attrs = field.variable.attrs
    if "GRIB_uvRelativeToGrid" in attrs:
        return GRID if int(attrs["GRIB_uvRelativeToGrid"]) else EARTH
    frame = WIND_FRAMES.get(str(attrs.get("standard_name")))
    # cfgrib and cdo call a GRIB wind eastward, whatever its message says.
    if frame == EARTH and {"GRIB_paramId", "param", "code"} & attrs.keys():
        return None
    return frame or WIND_FRAMES.get(field.name.lower())


def _extent(field: Field) -> Hashable:
    """What two components must share, so that the same indexes read the same maps of both."""
    axes = field.axes
    labels = [
        (role, role in axes.dims, axes.labels[role].tobytes())
        for role in ("time", "lead", "member", "version", "height")
        if role in axes.labels
    ]
    return axes.layout, field.naming.units, *labels


def _joined(field: Field, candidates: list[Field]) -> Field:
    levels = {channel.level for channel in field.naming.channels}
    others = [each for each in candidates if levels <= {c.level for c in each.naming.channels}]
    if others:
        other = min(others, key=lambda each: each.source != field.source)
        # Once turned, it must not answer to a name such as `x_wind_10m`.
        return replace(field, naming=replace(field.naming, as_spelt=()), other_wind=other)
    return _asking(
        field,
        f"{field.name} is relative to the grid, and turning it to true north needs "
        f"{_OTHER[_variable(field)]} at the same times and levels, in the same file or in one that "
        f"is split alike. Add it, or set data.rename.{field.name}=unused.",
    )


def _which_frame(field: Field) -> str:
    return (
        f"the file does not say whether {field.name} follows the grid's axes or true east and "
        f"north, which differ by up to {field.axes.layout.largest_angle:.1f}°. Set "
        f"data.winds={GRID} or data.winds={EARTH}."
    )


def _asking(field: Field, question: str) -> Field:
    return replace(field, naming=replace(field.naming, question=question))
