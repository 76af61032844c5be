"""Finding a variable's axes: by CF metadata first, by name second."""

import re
from dataclasses import dataclass, field

import numpy as np
import xarray as xr

from climate_vit.data.conventions.horizontal import find_horizontal
from climate_vit.data.conventions.layouts import Layout
from climate_vit.data.conventions.projected_layouts import plane_axis
from climate_vit.data.conventions.spellings import AXES
from climate_vit.data.conventions.time_coordinates import (
    includes_lead,
    is_start,
    is_time,
    is_valid_time,
    storage_error,
    times_of,
    unrounded,
)
from climate_vit.data.conventions.units import conversion
from climate_vit.errors import InputError
from climate_vit.times import MINUTE, Calendar


@dataclass
class Axes:
    """A variable's axes by role, such as `time`, `lead`, `level` or `member`.

    `labels` holds the values along each role; a role not in `dims` is a scalar. Labels of `time`
    and `lead` are seconds, and a valid time is their sum. `level` is in hPa, `height` in metres.
    `foreign` lists the axes longer than one that have no role. With `by_valid_time`, the labels of
    `time` already include the lead. On every kind of grid, the roles of rows and columns are
    `latitude` and `longitude`.
    """

    layout: Layout
    dims: dict[str, str]
    labels: dict[str, np.ndarray] = field(default_factory=dict)
    calendar: Calendar | None = None
    foreign: list[str] = field(default_factory=list)
    lead_name: str | None = None
    by_valid_time: bool = False

    @property
    def lead_table(self) -> np.ndarray:
        """The leads, to broadcast against (time, lead). Without an axis they may vary by time."""
        leads = self.labels.get("lead", np.zeros(1, np.int64))
        return leads[None] if "lead" in self.dims else leads[:, None]


def find_axes(array: xr.DataArray, label: str) -> Axes | None:
    """A variable's axes; None if it is not a map, as with bounds or a station's series."""
    # Dimensions come last, so that they win over scalars of the same role.
    names = sorted(array.coords, key=lambda name: (array[name].ndim > 0, name in array.dims))
    roles = [(role, array[name]) for name in names if (role := _role(array[name]))]
    if not (horizontal := find_horizontal(array, roles, label)):
        return None
    dims = {"latitude": horizontal.rows, "longitude": horizontal.columns}
    # An axis in metres may be a projection's, and no height.
    found = {
        role: coordinate
        for role, coordinate in roles
        if role not in dims and not set(coordinate.dims) & set(dims.values())
    }
    axes = Axes(horizontal.layout, dims)
    _add_time(axes, array, found, label)
    for role, coordinate in found.items():
        if coordinate.ndim < 2 and (labels := _labels(role, coordinate, label)) is not None:
            axes.labels[role] = labels
            if coordinate.ndim and coordinate.dims[0] not in dims.values():
                dims[role] = str(coordinate.dims[0])
    axes.foreign = [
        str(d) for d, size in array.sizes.items() if size > 1 and d not in dims.values()
    ]
    return axes


def _role(coordinate: xr.DataArray) -> str | None:
    standard_name = str(coordinate.attrs.get("standard_name", "")).lower()
    units = str(coordinate.attrs.get("units", "")).lower().strip()
    if plane_axis(coordinate):
        return None
    for role, spelling in AXES.items():
        has_its_units = spelling.units and re.fullmatch(spelling.units, units)
        if standard_name == spelling.standard_name or has_its_units:
            return role
    name = str(coordinate.name).lower().replace("_", " ")
    for role, spelling in AXES.items():
        if re.fullmatch(spelling.names, name) and not is_time(coordinate):
            return role
    if coordinate.dtype.kind == "m" and coordinate.ndim:
        return "lead"
    by_letter = {"Y": "latitude", "X": "longitude"}
    return by_letter.get(coordinate.attrs.get("axis", "")) if "degree" in units else None


def _add_time(axes: Axes, array: xr.DataArray, found: dict[str, xr.DataArray], label: str) -> None:
    """Adds the starts to `axes`. Where the times give the leads too, they leave `found`."""
    clocks = [coordinate for coordinate in array.coords.values() if is_time(coordinate)]
    if not any(clock.ndim < 2 for clock in clocks):
        return
    # The start of a forecast is preferred to its valid time, and an axis to a scalar.
    clocks.sort(key=lambda c: (c.name not in array.dims, c.ndim > 1, not c.ndim, is_valid_time(c)))
    time, *others = clocks
    dates = np.atleast_1d(time.values)
    if time.isnull().any():
        raise InputError(f"{label}: the time axis '{time.name}' has missing values.")
    calendar = axes.calendar = Calendar.of(dates)
    times = axes.labels["time"] = times_of(time, calendar)
    if time.encoding.get("dtype") == np.float32 and len(np.unique(times)) < len(times) - 1:
        raise InputError(
            f"{label}: the time axis '{time.name}' is stored in single precision, which cannot "
            "tell its times apart. Write the file again with the times as float64 or integers."
        )
    if time.ndim:
        axes.dims["time"] = str(time.dims[0])
    lead = found.get("lead")
    axes.lead_name = None if lead is None else str(lead.name)
    starts = [
        clock
        for clock in others
        if is_start(clock) or (is_valid_time(time) and str(clock.name).lower() == "time")
    ]
    own_axis = lead is not None and lead.ndim == 1 and lead.dims != time.dims
    if time.ndim and starts and starts[0].ndim < 2 and not is_start(time) and not own_axis:
        found.pop("lead", None)
        start = times_of(starts[0], calendar)
        if not starts[0].ndim:
            # One forecast, laid out along its valid times.
            axes.labels |= {"time": start, "lead": times - start}
            axes.dims["lead"] = axes.dims.pop("time")
        elif starts[0].dims == time.dims and (times - start).any():
            axes.labels |= {"time": start, "lead": _collapsed(times - start)}
    elif lead is not None and lead.ndim < 2:
        leads = xr.Variable(lead.dims, lead_seconds(lead, label))
        along_time = bool(time.ndim) and lead.dims == time.dims and not is_start(time)
        if along_time and len(times) > 1 and np.ptp(times - leads.values) == 0:
            # One forecast along its valid times, which has lost its start.
            found.pop("lead")
            axes.labels |= {"time": (times - leads.values)[:1], "lead": leads.values}
            axes.dims["lead"] = axes.dims.pop("time")
            return
        if not includes_lead(time, leads, others, label):
            return
        if own_axis:
            axes.by_valid_time = True
            return
        found.pop("lead")
        if leads.values.any():
            axes.labels |= {"time": times - leads.values, "lead": _collapsed(leads.values)}


def _collapsed(leads: np.ndarray) -> np.ndarray:
    """One lead if all times share it, and otherwise one for each time."""
    return np.unique(leads) if np.ptp(leads) == 0 else leads


def lead_seconds(coordinate: xr.DataArray, label: str) -> np.ndarray:
    if coordinate.dtype.kind == "m":
        return np.rint(coordinate.values / np.timedelta64(1, "s")).astype(np.int64)
    to_seconds = conversion(str(coordinate.attrs.get("units", "")), "s")
    if to_seconds is None:
        raise InputError(
            f"{label}: the lead axis '{coordinate.name}' has no unit of time. "
            "Give it a `units` attribute, such as 'hours'."
        )
    leads = np.rint(to_seconds(coordinate.values)).astype(np.int64)
    if coordinate.dtype.kind != "f" or not (leads % (15 * MINUTE)).any():
        return leads
    return unrounded(leads, storage_error(coordinate.values, coordinate.attrs["units"]))


def _labels(role: str, coordinate: xr.DataArray, label: str) -> np.ndarray | None:
    values = np.atleast_1d(coordinate.values)
    units = str(coordinate.attrs.get("units", ""))
    if role == "level":
        return _pressures(values, units, coordinate.attrs)
    if role == "lead":
        return np.atleast_1d(lead_seconds(coordinate, label))
    if role == "version":
        return np.array([int(v) if str(v).strip().isdecimal() else 1 for v in values.astype(str)])
    return None if role == "height" and values.size > 1 else values


def _pressures(values: np.ndarray, units: str, attrs: dict[str, str]) -> np.ndarray | None:
    """Levels in hPa; None for the levels of a model, a soil or an ocean."""
    described = f"{attrs.get('long_name', '')} {attrs.get('standard_name', '')}".lower()
    if values.dtype.kind not in "iuf" or re.search("model|hybrid|sigma", described):
        return None
    if not units:
        if values.max() <= 1 or (values.size > 3 and np.all(np.abs(np.diff(values)) == 1)):
            return None
        units = "Pa" if values.max() > 1100 else "hPa"
    to_hpa = conversion(units, "hPa")
    if to_hpa is None:
        return None
    return np.array([float(f"{level:.6g}") for level in to_hpa(values)])
