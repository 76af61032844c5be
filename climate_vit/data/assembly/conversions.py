"""The list of everything that reading changes, as `inspect` shows it."""

from collections.abc import Iterator

import numpy as np

from climate_vit.data.assembly.segments import to_units
from climate_vit.data.conventions.spellings import DERIVATION, REDUCED_GRID
from climate_vit.data.conventions.time_coordinates import is_time, times_of
from climate_vit.data.readers.accumulation_periods import Basis
from climate_vit.data.readers.catalogue import Catalogue
from climate_vit.data.readers.fields import Field, usable_times
from climate_vit.errors import InputError
from climate_vit.grid import LatLonGrid
from climate_vit.times import format_duration


def conversions_of(catalogue: Catalogue) -> list[str]:
    """One line for each kind of change, however many files it is made to."""
    lines = dict.fromkeys(
        line for field in catalogue.fields for line in (*_of_values(field), *_of_axes(field))
    )
    read_options = catalogue.read_options
    chosen = {
        f"regridded conservatively to {read_options.resolution}°": read_options.resolution,
        f"cropped to {read_options.region}": read_options.region,
        f"thinned to every {read_options.step}": read_options.step,
        "time: counted in equal months, of the 360-day calendar": read_options.equal_months,
    }
    return sorted(lines) + [line for line, value in chosen.items() if value]


def _of_values(field: Field) -> Iterator[str]:
    channel = field.naming.channels[0]
    if field.accumulated and field.name != field.accumulated.quantity:
        yield f"{field.name}: read as {field.accumulated.quantity}"
    elif not field.accumulated and field.name not in (channel.variable, channel.name):
        name = channel.variable if "level" in field.axes.dims else channel.name
        yield f"{field.name}: read as {name}"
    if derivation := field.variable.encoding.get(DERIVATION):
        yield f"{field.name}: {derivation}"
    if field.other_wind:
        angle = field.axes.layout.largest_angle
        yield f"{field.name}: turned from the grid's axes to true north, by up to {angle:.1f}°"
    try:
        conversion = to_units(field, channel)
    except InputError:
        return
    if str(conversion):
        yield f"{field.name}: {field.naming.units} converted to {channel.units} ({conversion})"
    if field.naming.units and not field.variable.attrs.get("units"):
        yield f"{field.name}: has no units in the file; taken as {field.naming.units}"
    if "scale_factor" in field.variable.encoding:
        yield f"{field.name}: unpacked with each file's own scale and offset"
    if accumulated := field.accumulated:
        period, basis = accumulated.only_period, accumulated.basis
        covered = f"the {format_duration(period)}" if period else "intervals of several lengths"
        if basis is Basis.STEP_TYPE:
            yield f"{field.name}: the month's mean of daily sums, by its GRIB step type"
        elif basis is Basis.MESSAGES:
            yield f"{field.name}: sums over the intervals that its GRIB messages give"
        elif basis is Basis.RUN:
            yield f"{field.name}: a running total, whose differences give the sum over each step"
        elif basis is not Basis.NAME and accumulated.periods.any():
            yield f"{field.name}: sums over {covered} before each time, by {basis.value}"
    if field.moved:
        yield f"{field.name}: {field.moved}"


def _is_unrounded(field: Field) -> bool:
    clock, calendar = field.dataset[field.axes.dims["time"]][:100], field.axes.calendar
    if not (calendar and is_time(clock)):
        return False
    return not np.array_equal(times_of(clock, calendar), calendar.seconds(clock.values))


def _of_grid(field: Field) -> Iterator[str]:
    layout, columns = field.axes.layout, field.dataset[field.axes.dims["longitude"]]
    row_name, column_name = layout.grid.dims
    yield from layout.notes
    if reduced := field.dataset.attrs.get(REDUCED_GRID):
        yield f"grid: the reduced Gaussian {reduced}, regridded as it is read"
    if np.any(np.diff(layout.rows) != 1):
        yield f"{row_name}: put in ascending order"
    if not isinstance(layout.grid, LatLonGrid):
        if np.any(np.diff(layout.columns) != 1):
            yield f"{column_name}: put in ascending order"
    elif len(columns) > len(layout.columns):
        yield "longitude: the repeated meridian dropped"
    elif columns.name in columns.coords and np.abs(columns - layout.grid.longitude).max() > 0.01:
        yield f"longitude: put in order from {layout.grid.extent.west:g}"


def _of_axes(field: Field) -> Iterator[str]:
    axes = field.axes
    names = dict(zip(("latitude", "longitude"), axes.layout.grid.dims, strict=True))
    for role, dim in axes.dims.items():
        if dim != names.get(role, role) and role != "version":
            yield f"axis {dim}: read as {names.get(role, role)}"
    yield from _of_grid(field)
    if "level" in axes.dims and field.dataset[axes.dims["level"]].max() > 1100:
        yield "level: Pa converted to hPa"
    if "version" in axes.dims:
        yield "expver: final data taken, and filled from preliminary data"
    if "time" in axes.dims and _is_unrounded(field):
        yield "time: rounding errors of the stored times removed"
    if "time" in axes.labels:
        if np.any(np.diff(axes.labels["time"]) < 0):
            yield "time: sorted"
        if np.any(axes.labels.get("lead", 0) != 0):
            yield f"{field.name}: each forecast step taken at its valid time"
        if not usable_times(field).all():
            yield "time: cut to the valid range that the store's attributes give"
