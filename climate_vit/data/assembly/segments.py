"""Segments: the maps of one field along one axis, from which a dataset is assembled."""

import dataclasses
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from climate_vit.channels import Channel
from climate_vit.data.assembly.regrid import Mapping, mapping
from climate_vit.data.conventions.bounds import first_impossible, possible_range
from climate_vit.data.conventions.fill_values import without_fills
from climate_vit.data.conventions.naming import describe
from climate_vit.data.conventions.spellings import HAS_MESSAGE
from climate_vit.data.conventions.units import Conversion, conversion
from climate_vit.data.readers.fields import Field, Index, usable_times
from climate_vit.errors import InputError, listing
from climate_vit.grid import Grid
from climate_vit.options import FLAG
from climate_vit.read_options import ReadOptions

_FINAL_VERSION = 1


@dataclass(frozen=True, eq=False)
class Segment:
    """The maps of one field, for one member, lead and data version.

    `times` are valid times, which stand at `positions` along the field's axis `along`.
    `preliminary` marks the times of ERA5's early release, which give way to final data.
    `periods` are the seconds that each map of an accumulation covers, and 0 for other fields.
    """

    field: Field
    times: np.ndarray
    positions: np.ndarray
    preliminary: np.ndarray
    periods: np.ndarray
    along: str = "time"
    fixed: dict[str, int] = dataclasses.field(default_factory=dict)

    def read(self, first: int, last: int, channels: list[Channel], grid: Grid) -> np.ndarray:
        """(time, channel, row, column) for positions `first` to `last`, in the channels' units."""
        at: dict[str, Index] = {**self.fixed, self.along: slice(first, last + 1)}
        return read_maps(self.field, channels, grid, **at)


def to_units(field: Field, channel: Channel) -> Conversion:
    known = describe(channel.variable)
    found = conversion(field.naming.units, channel.units, known.bridge if known else None)
    if found is None:
        raise InputError(
            f"{field.label}: the units of {field.name}, '{field.naming.units}', cannot be "
            f"converted to '{channel.units}' for {channel}. If the label is wrong, set "
            f"data.units.{field.name}=UNITS. If it is another quantity, set "
            f"data.rename.{field.name}=NAME."
        )
    return found


def read_maps(field: Field, channels: list[Channel], grid: Grid, **at: Index) -> np.ndarray:
    """(..., channel, row, column) in float32, on `grid` and in the channels' units."""
    onto = mapping(field.axes.layout, grid)
    values = _read_stored(field, channels, onto, at)
    if other := field.other_wind:
        by_level = {channel.level: channel for channel in other.naming.channels}
        across = _read_stored(other, [by_level[channel.level] for channel in channels], onto, at)
        angle = field.axes.layout.north_angle[onto.rows, onto.columns]
        sign = 1 if field.is_x_wind else -1
        values = values * np.cos(angle) + across * (sign * np.sin(angle))
    with np.errstate(over="ignore"):
        return to_units(field, channels[0])(onto(values)).astype(np.float32, copy=False)


def _read_stored(
    field: Field, channels: list[Channel], onto: Mapping, at: dict[str, Index]
) -> np.ndarray:
    """The rows and columns that `onto` needs, in the file's order and units."""
    levels = np.array([field.level_of(channel) for channel in channels], dtype=np.int64)
    stored, order = np.unique(levels, return_inverse=True)
    values = field.read(**at, level=stored, latitude=onto.rows, longitude=onto.columns)
    values = without_fills(values, field.variable)
    return values[..., order, :, :] if np.any(order != np.arange(len(order))) else values


def require_possible(field: Field, channel: Channel, maps: np.ndarray, times: np.ndarray) -> None:
    """Refuses (time, row, column) maps with a value that their unit rules out."""
    if wrong := first_impossible(maps, channel):
        calendar, (low, high) = field.axes.calendar, possible_range(channel)
        when = f" at {calendar.format(times[wrong[0]])}" if calendar else ""
        raise InputError(
            f"{field.label}: {channel} is {wrong[1]:.6g} {channel.units}{when}, which is "
            f"impossible: it lies between {low:.6g} and {high:.6g}. The file labels it "
            f"'{field.naming.units}'. If that is wrong, set data.units.{field.name}=UNITS; "
            "otherwise the file is damaged, or has a fill value that it does not declare."
        )


def open_question(field: Field, read_options: ReadOptions) -> str | None:
    """The message about what the user must settle before a field can be read, if anything."""
    axes, members = field.axes, _members(field)
    if cyclic := [axes.dims[role] for role in ("hour", "dayofyear") if role in axes.dims]:
        return (
            f"{field.label}: {field.name} has the axis '{cyclic[0]}', which is not a time with "
            f"dates, a pressure level or a member. A climatology is given with {FLAG.climatology}."
        )
    if len(members) > 1 and "member" in axes.dims and read_options.member not in members:
        return _member_question(field, members)
    return f"{field.label}: {field.naming.question}" if field.naming.question else None


def _member_question(field: Field, members: list[int]) -> str:
    return (
        f"{field.label}: {field.name} has {len(members)} ensemble members ({listing(members)}). "
        f"Choose one, as in data.member={members[0]}."
    )


def _members(field: Field) -> list[int]:
    """A field's member numbers. A control forecast may have none, and is member 0."""
    return list(field.axes.labels.get("member", np.zeros(1, np.int64)).tolist())


def _ensembles(fields: list[Field]) -> dict[str, set[int]]:
    """For each variable that has several members at one start, their numbers."""
    at_start: dict[tuple[str, int], set[int]] = defaultdict(set)
    for field in fields:
        if "time" in field.axes.labels:
            at_start[field.name, field.axes.labels["time"][0]].update(_members(field))
    ensembles: dict[str, set[int]] = defaultdict(set)
    for (name, _), members in at_start.items():
        if len(members) > 1:
            ensembles[name] |= members
    return ensembles


def member_numbers(fields: list[Field]) -> list[int]:
    """The members that any of the fields has, if it has several."""
    return sorted({number for numbers in _ensembles(fields).values() for number in numbers})


def require_one_member(fields: list[Field], read_options: ReadOptions) -> None:
    """Refuses an ensemble that is spread over fields, as in GRIB, unless a member is chosen."""
    for name, members in _ensembles(fields).items():
        if read_options.member not in members:
            field = next(field for field in fields if field.name == name)
            raise InputError(_member_question(field, sorted(members)))


def chosen_member(fields: list[Field], read_options: ReadOptions) -> list[Field]:
    """The fields without those that hold only other members than `data.member`."""
    if read_options.member is None:
        return fields
    ensembles = _ensembles(fields)

    def is_other(field: Field) -> bool:
        is_member = "member" in field.axes.labels or 0 in ensembles[field.name]
        return is_member and read_options.member not in _members(field)

    chosen = {field.name for field in fields if not is_other(field)}
    return [field for field in fields if not (is_other(field) and field.name in chosen)]


def segments_of(field: Field, read_options: ReadOptions) -> Iterator[Segment]:
    """One segment per lead and per `expver`, or per start where leads are the only axis."""
    labels, dims = field.axes.labels, field.axes.dims
    members = labels["member"].tolist() if "member" in dims else []
    fixed = {"member": members.index(read_options.member)} if read_options.member in members else {}
    if "time" not in labels:
        zero = np.zeros(1, np.int64)
        yield Segment(field, zero, zero, zero.astype(bool), zero, fixed=fixed)
        return
    leads = field.axes.lead_table
    shape = (len(labels["time"]), leads.shape[1])
    periods = field.accumulated.periods if field.accumulated else np.broadcast_to(0, shape)
    present = periods > 0 if field.accumulated else np.broadcast_to(True, shape)
    has_message = field.variable.encoding.get(HAS_MESSAGE)
    if has_message is not None and not field.accumulated:
        present = np.broadcast_to(has_message, shape)
    if "lead" in dims and "time" not in dims:
        positions = np.flatnonzero(present[0])
        times, final = labels["time"][0] + leads[0, positions], np.zeros(len(positions), bool)
        yield Segment(field, times, positions, final, periods[0, positions], "lead", fixed)
        return
    versions = labels.get("version", np.array([_FINAL_VERSION]))
    usable = usable_times(field)
    for layer, version in enumerate(versions[:, None] if "version" in dims else versions[None]):
        preliminary = np.broadcast_to(version != _FINAL_VERSION, labels["time"].shape)
        for step in range(shape[1]):
            positions = np.flatnonzero(usable & present[:, step])
            # A slice copies nothing, and a store may have hundreds of variables on a million times.
            own = _as_run(positions)
            times = labels["time"] + leads[:, step] if leads.any() else labels["time"]
            at = fixed | {"version": layer, "lead": step}
            positions = _counting(shape[0])[own]
            yield Segment(
                field, times[own], positions, preliminary[own], periods[own, step], fixed=at
            )


def _as_run(positions: np.ndarray) -> slice | np.ndarray:
    if len(positions) and positions[-1] - positions[0] + 1 == len(positions):
        return slice(positions[0], positions[-1] + 1)
    return positions


@lru_cache(maxsize=8)
def _counting(count: int) -> np.ndarray:
    return np.arange(count)
