"""A field as a run of valid times: the unit that a record is put together from."""

import dataclasses
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from climate_vit.channels import Channel
from climate_vit.data.assembly.regrid import mapping
from climate_vit.data.conventions.bounds import first_impossible, possible_range
from climate_vit.data.conventions.naming import describe
from climate_vit.data.conventions.units import Conversion, conversion
from climate_vit.data.readers.fields import Field, Index, usable_times
from climate_vit.errors import InputError, listing
from climate_vit.grid import Grid
from climate_vit.reading import Reading

_FINAL_VERSION = 1


class ImpossibleValueError(InputError):
    """A value that its unit rules out."""


@dataclass(frozen=True, eq=False)
class Piece:
    """`times` are valid times, which stand at `positions` along the field's axis `along`.

    `preliminary` marks the times of ERA5's early release, which give way to final data.
    """

    field: Field
    times: np.ndarray
    positions: np.ndarray
    preliminary: np.ndarray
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
    names = [channel.name for channel in field.naming.channels]
    levels = np.array([names.index(channel.name) for channel in channels])
    stored, order = np.unique(levels, return_inverse=True)
    onto = mapping(field.axes.layout, grid)
    values = field.read(**at, level=stored, latitude=onto.rows, longitude=onto.columns)
    if np.any(order != np.arange(len(order))):
        values = values[..., order, :, :]
    with np.errstate(over="ignore"):
        return to_units(field, channels[0])(onto(values)).astype(np.float32, copy=False)


def require_possible(field: Field, channel: Channel, maps: np.ndarray, times: np.ndarray) -> None:
    """`maps` is (time, row, column)."""
    if wrong := first_impossible(maps, channel):
        calendar, (low, high) = field.axes.calendar, possible_range(channel)
        when = f" at {calendar.format(times[wrong[0]])}" if calendar else ""
        raise ImpossibleValueError(
            f"{field.label}: {channel} is {wrong[1]:.6g} {channel.units}{when}, which is "
            f"impossible (from {low:.6g} to {high:.6g} is). The file labels it "
            f"'{field.naming.units}'. If that is wrong, set data.units.{field.name}=UNITS; "
            "otherwise the file is damaged, or has a fill value that it does not declare."
        )


def open_question(field: Field, reading: Reading) -> str | None:
    """What keeps a field from being read as the state of the atmosphere, if anything."""
    axes, members = field.axes, field.axes.labels.get("member", np.zeros(1))
    foreign = axes.foreign + [axes.dims[r] for r in ("hour", "dayofyear") if r in axes.dims]
    if foreign:
        return (
            f"{field.label}: {field.name} has the axis '{foreign[0]}', which is not a time with "
            "dates, a pressure level or a member. Select one value of it, or leave the variable "
            "out with data.variables."
        )
    if len(members) > 1 and "member" in axes.dims and reading.member not in members.tolist():
        return (
            f"{field.label}: {field.name} has {len(members)} ensemble members ({listing(members)})."
            f" Choose one, as in data.member={members[0]}."
        )
    return f"{field.label}: {field.naming.question}" if field.naming.question else None


def pieces_of(field: Field, reading: Reading) -> Iterator[Piece]:
    """One piece per lead and per `expver`, or per start where leads are the only axis."""
    labels, dims = field.axes.labels, field.axes.dims
    members = labels["member"].tolist() if "member" in dims else []
    fixed = {"member": members.index(reading.member)} if reading.member in members else {}
    if "time" not in labels:
        yield Piece(field, np.zeros(1, int), np.zeros(1, int), np.zeros(1, bool), fixed=fixed)
        return
    leads = labels.get("lead", np.zeros(1, np.int64))
    versions = labels.get("version", np.array([_FINAL_VERSION]))
    if "lead" in dims and "time" not in dims:
        times = labels["time"][0] + leads
        yield Piece(field, times, np.arange(len(times)), np.zeros(len(times), bool), "lead", fixed)
        return
    positions = np.flatnonzero(usable_times(field))
    per_layer = versions[:, None] if "version" in dims else versions[None]
    for layer, version in enumerate(per_layer):
        preliminary = np.broadcast_to(version != _FINAL_VERSION, labels["time"].shape)[positions]
        for step in range(len(leads) if "lead" in dims else 1):
            times = (labels["time"] + (leads[step] if "lead" in dims else leads))[positions]
            at = fixed | {"version": layer, "lead": step}
            yield Piece(field, times, positions, preliminary, fixed=at)
