"""Finding a variable's axes: by CF metadata first, by name second."""

import re
from dataclasses import dataclass, field
from functools import lru_cache

import cftime
import numpy as np
import xarray as xr

from climate_vit.data.conventions.spellings import AXES, START_TIME_NAMES, VALID_TIME_NAMES
from climate_vit.data.conventions.units import conversion
from climate_vit.errors import InputError
from climate_vit.grid import TOLERANCE, Grid
from climate_vit.times import Calendar

MOST_CELLS = 3601 * 7200
_REGRID_ADVICE = (
    "Only latitude-longitude grids, regular Gaussian ones included, can be read. Download the data "
    "on one, or convert it first, for example with `cdo remapcon,r360x181`."
)


@dataclass(frozen=True, eq=False)
class Layout:
    """A file's grid in canonical order, and which of its rows and columns give that order."""

    grid: Grid
    rows: np.ndarray
    columns: np.ndarray


@dataclass
class Axes:
    """`labels` holds the values along each role; a role not in `dims` is a scalar.

    Labels of `time` and `lead` are seconds, and a valid time is their sum. `level` is in hPa,
    `height` in metres. `foreign` lists the axes longer than one that have no role.
    """

    layout: Layout
    dims: dict[str, str]
    labels: dict[str, np.ndarray] = field(default_factory=dict)
    calendar: Calendar | None = None
    foreign: list[str] = field(default_factory=list)


def find_axes(array: xr.DataArray, label: str) -> Axes | None:
    """None for a variable that is no map, such as bounds or a station series."""
    found: dict[str, xr.DataArray] = {}
    # Dimensions come last, so that they win over scalars of the same role.
    for name in sorted(array.coords, key=lambda name: (array[name].ndim > 0, name in array.dims)):
        if role := _role(array[name]):
            found[role] = array[name]
    if not _is_map(array, found, label):
        return None
    latitude, longitude = found.pop("latitude"), found.pop("longitude")
    dims = {"latitude": str(latitude.dims[0]), "longitude": str(longitude.dims[0])}
    axes = Axes(_checked_layout(latitude.values, longitude.values, label), dims)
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
    if standard_name.startswith(("grid_l", "projection_")):
        return "projected"
    for role, spelling in AXES.items():
        if standard_name in spelling.standard_names or re.fullmatch(spelling.units, units):
            return role
    name = str(coordinate.name).lower().replace("_", " ")
    for role, spelling in AXES.items():
        if re.fullmatch(spelling.names, name) and not _is_time(coordinate):
            return role
    if coordinate.dtype.kind == "m" and coordinate.ndim:
        return "lead"
    by_letter = {"Y": "latitude", "X": "longitude"}
    return by_letter.get(coordinate.attrs.get("axis", "")) if "degree" in units else None


def _is_map(array: xr.DataArray, found: dict[str, xr.DataArray], label: str) -> bool:
    kind = array.attrs.get("GRIB_gridType", "regular_ll")
    pair = [found[role] for role in ("latitude", "longitude") if role in found]
    if kind not in ("regular_ll", "regular_gg"):
        names = {"reduced_gg": "reduced Gaussian", "sh": "spectral"}
        problem = f"a {names.get(kind, 'projected')} grid ({kind})"
    elif "projected" in found or any(coordinate.ndim > 1 for coordinate in pair):
        problem = "a projected or curvilinear grid"
    elif len(pair) == 2 and pair[0].ndim == 1 and pair[0].dims == pair[1].dims:
        problem = "a list of points, such as a reduced Gaussian grid"
    else:
        return len(pair) == 2 and all(coordinate.ndim == 1 for coordinate in pair)
    raise InputError(f"{label}: {array.name} lies on {problem}. {_REGRID_ADVICE}")


def _checked_layout(latitude: np.ndarray, longitude: np.ndarray, label: str) -> Layout:
    if not 0 < latitude.size * longitude.size <= MOST_CELLS:
        raise InputError(
            f"{label}: the grid has {latitude.size}x{longitude.size} points; from 1 to "
            f"{MOST_CELLS:,} (a globe at 0.05°) can be read. Crop or coarsen the file."
        )
    if not (np.abs(latitude).max() < 90 + TOLERANCE and np.abs(longitude).max() <= 720):
        raise InputError(f"{label}: the latitude or longitude axis does not hold degrees.")
    layout = _layout(latitude.tobytes(), latitude.dtype, longitude.tobytes(), longitude.dtype)
    for name in ("latitude", "longitude"):
        gaps = np.diff(getattr(layout.grid, name))
        # Gaussian latitudes are uneven by 1 %, and by more where a model adds rows at the poles.
        allowed = 2.1 if name == "latitude" else 1.1
        if gaps.size and not gaps.max() < allowed * gaps.min():
            raise InputError(
                f"{label}: the {name} axis is uneven, with spacings from {gaps.min():g}° to "
                f"{gaps.max():g}°. {_REGRID_ADVICE}"
            )
    return layout


@lru_cache(maxsize=64)
def _layout(latitude: bytes, lat_type: np.dtype, longitude: bytes, lon_type: np.dtype) -> Layout:
    """Cached, so that thousands of files on one grid share one object."""
    return Layout(
        *Grid.ordered(np.frombuffer(latitude, lat_type), np.frombuffer(longitude, lon_type))
    )


def _is_time(coordinate: xr.DataArray) -> bool:
    if coordinate.dtype.kind == "O" and coordinate.size:
        return isinstance(coordinate.values.flat[0], cftime.datetime)
    return coordinate.dtype.kind == "M"


def _add_time(axes: Axes, array: xr.DataArray, found: dict[str, xr.DataArray], label: str) -> None:
    clocks = [c for c in array.coords.values() if c.ndim < 2 and _is_time(c)]
    if not clocks:
        return
    # The start of a forecast is preferred to its valid time, and an axis to a scalar.
    clocks.sort(key=lambda clock: (clock.name not in array.dims, not clock.ndim, _is_valid(clock)))
    time = clocks[0]
    dates = np.atleast_1d(time.values)
    if time.isnull().any():
        raise InputError(f"{label}: the time axis '{time.name}' has missing values.")
    calendar = axes.calendar = Calendar.of(dates)
    axes.labels["time"] = calendar.seconds(dates)
    if time.ndim:
        axes.dims["time"] = str(time.dims[0])

    starts = [
        clock
        for clock in clocks[1:]
        if _is_start(clock) or (_is_valid(time) and str(clock.name).lower() == "time")
    ]
    lead = found.get("lead")
    if time.ndim and starts and not starts[0].ndim and not _is_start(time):
        # One forecast, laid out along its valid times.
        start = calendar.seconds(np.atleast_1d(starts[0].values))
        axes.labels |= {"time": start, "lead": axes.labels["time"] - start}
        axes.dims["lead"] = axes.dims.pop("time")
        found.pop("lead", None)
    elif lead is not None and (_is_valid(time) or (starts and not _is_start(time))):
        # The times already include the lead; a whole axis of leads is then left without a role.
        found.pop("lead")


def _is_valid(clock: xr.DataArray) -> bool:
    return str(clock.name).lower() in VALID_TIME_NAMES


def _is_start(clock: xr.DataArray) -> bool:
    names = {str(clock.name).lower(), clock.attrs.get("standard_name")}
    return bool(names & START_TIME_NAMES)


def _labels(role: str, coordinate: xr.DataArray, label: str) -> np.ndarray | None:
    values = np.atleast_1d(coordinate.values)
    units = str(coordinate.attrs.get("units", ""))
    if role == "level":
        return _pressures(values, units, coordinate.attrs)
    if role == "lead":
        if values.dtype.kind == "m":
            return np.asarray(values / np.timedelta64(1, "s")).round().astype(np.int64)
        to_seconds = conversion(units, "s")
        if to_seconds is None:
            raise InputError(
                f"{label}: the lead axis '{coordinate.name}' has no unit of time. "
                "Give it a `units` attribute, such as 'hours'."
            )
        return to_seconds(values).round().astype(np.int64)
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
