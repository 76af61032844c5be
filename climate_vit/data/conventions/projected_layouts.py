"""The layout of maps on a projection, checked against the file's own latitudes and longitudes."""

import json
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import xarray as xr

from climate_vit.data.conventions.grid_mappings import projections_of
from climate_vit.data.conventions.layouts import Hashed, Layout
from climate_vit.data.conventions.spellings import PLANE_AXES
from climate_vit.data.conventions.units import conversion
from climate_vit.errors import InputError
from climate_vit.grid import MapProjection, ProjectedGrid
from climate_vit.grid.axis import clean

_SAMPLES = 33  # rows and columns at which the places are compared
MOST_OFFSET, _NOTED_OFFSET = 0.5, 0.05  # in cells


class _SampledPlaces(NamedTuple):
    """The places of some rows and columns of a grid of this `shape`."""

    shape: tuple[int, ...]
    latitude: Hashed
    longitude: Hashed


class _Placed(NamedTuple):
    """A projection's axes in the file's order, and by how many cells they miss its places."""

    offset: float
    projection: MapProjection
    y: np.ndarray
    x: np.ndarray


class UnknownProjectionError(InputError):
    """A grid mapping that gives no projection."""


def projected_layout(
    mapping: xr.DataArray,
    axes: tuple[xr.DataArray, xr.DataArray] | None,
    places: tuple[np.ndarray, np.ndarray] | None,
    label: str,
) -> Layout | None:
    """The layout from the y and x `axes`, the (row, column) `places`, or both.

    None if the grid mapping is one of plain latitudes and longitudes.
    """
    problem = f"the projection '{mapping.name}' cannot be used"
    attrs = json.dumps(mapping.attrs, default=lambda value: np.asarray(value).tolist())
    try:
        projections = _projections(attrs, (axes and _metres(axes[1])) or 1.0)
    except (ValueError, TypeError) as error:
        raise UnknownProjectionError(f"{problem}: {error}") from None
    if not projections:
        return None
    sample = None
    if places:
        cells = np.ix_(*map(_sampled, places[0].shape))
        sample = _SampledPlaces(places[0].shape, Hashed(places[0][cells]), Hashed(places[1][cells]))
    try:
        return _layout(projections, axes and _in_plane_units(axes, projections[0]), sample)
    except ValueError as error:
        way_out = f", or set data.rename.{mapping.name}=unused to go by the places alone"
        raise InputError(
            f"{label}: {problem}: {error}. Correct the file{way_out if places else ''}."
        ) from None


@lru_cache(maxsize=64)
def _projections(attrs: str, unit: float) -> tuple[MapProjection, ...]:
    return tuple(projections_of(json.loads(attrs), unit))


def _metres(axis: xr.DataArray) -> float | None:
    """The metres in an axis's unit, if that is a length."""
    units = str(axis.attrs.get("units", ""))
    to_metres = conversion(units, "m") if units else None
    return to_metres.scale if to_metres else None


def _in_plane_units(
    axes: tuple[xr.DataArray, xr.DataArray], projection: MapProjection
) -> tuple[Hashed, Hashed] | None:
    """The axes in metres or rotated degrees; None if they may only count the cells."""
    scaled = []
    for axis in axes:
        in_degrees = "deg" in str(axis.attrs.get("units")).lower() or plane_axis(axis)
        scale = (1.0 if in_degrees else None) if projection.is_rotated else _metres(axis)
        if scale is None:
            return None
        scaled.append(Hashed(clean(axis.values) * scale))
    return scaled[0], scaled[1]


def plane_axis(coordinate: xr.DataArray) -> str | None:
    """`y` or `x`, if a coordinate says that it is an axis of a projection or a rotated grid."""
    # iris and HRRR's Zarr call an axis by its standard name.
    standard_name = str(coordinate.attrs.get("standard_name", coordinate.name)).lower()
    for role, spelling in PLANE_AXES.items():
        if standard_name in spelling.standard_names or coordinate.name == spelling.rotated_name:
            return role
    return None


def _sampled(count: int) -> np.ndarray:
    return np.linspace(0, count - 1, min(count, _SAMPLES)).round().astype(int)


@lru_cache(maxsize=64)
def _layout(
    projections: tuple[MapProjection, ...],
    axes: tuple[Hashed, Hashed] | None,
    sample: _SampledPlaces | None,
) -> Layout:
    """A ValueError says why there is none."""
    if axes and not all(_is_even(axis.values, projections[0]) for axis in axes):
        if not sample:
            raise ValueError("its x or y axis repeats a value, has a gap or is out of order")
        axes = None
    if sample:
        tried = [_against_places(each, axes, sample) for each in projections]
        placed = min(tried, key=lambda each: round(each.offset, 3))  # a tie goes to the likelier
    elif axes:
        placed = _Placed(0.0, projections[0], axes[0].values, axes[1].values)
    else:
        raise ValueError("its x and y axes have no `units`, such as 'm', and it has no 2-D places")
    if placed.offset > MOST_OFFSET:
        raise ValueError(
            f"it disagrees with the file's own latitudes and longitudes by up to "
            f"{placed.offset:.3g} cells, and over half a cell is refused"
        )
    if not np.isfinite(placed.projection.to_globe(placed.y[[0, -1], None], placed.x)).all():
        raise ValueError("some of its cells lie off the globe")
    notes = [] if axes else ["x and y: worked out from the latitudes and longitudes"]
    if placed.offset > _NOTED_OFFSET:
        notes.append(f"projection: up to {placed.offset:.2f} cells from the file's own places")
    warning = None
    if len(projections) > 1 and sample:
        radius = placed.projection.attributes.get("earth_radius")
        earth = f"a sphere of radius {radius / 1000:.7g} km" if radius else "WGS 84"
        notes.append(f"projection: the earth's shape is not stated; {earth} fits the places")
    elif len(projections) > 1:
        warning = (
            "the grid mapping does not state the earth's shape, so WGS 84 is taken, as GDAL does. "
            "If the model has a sphere, add its earth_radius."
        )
    ordered = ProjectedGrid.ordered(placed.projection, placed.y, placed.x)
    return Layout(*ordered, tuple(notes), warning)


def _is_even(axis: np.ndarray, projection: MapProjection) -> bool:
    """Whether an axis runs one way, with no step twice the one before. It may be stretched."""
    steps = np.diff(np.unwrap(axis, period=projection.period) if projection.period else axis)
    if not (np.all(steps > 0) or np.all(steps < 0)):
        return False
    return bool(np.all(np.abs(np.log2(steps[1:] / steps[:-1])) < 0.9))


def _against_places(
    projection: MapProjection, axes: tuple[Hashed, Hashed] | None, sample: _SampledPlaces
) -> _Placed:
    """Without `axes`, the evenly spaced ones that fit the sampled places best are taken."""
    shape, latitude, longitude = sample
    known = np.isfinite(latitude.values + longitude.values)
    if not known.any():
        raise ValueError("all of the file's latitudes are missing")
    rows, columns = (each[known] for each in np.meshgrid(*map(_sampled, shape), indexing="ij"))
    at_y, at_x = projection.to_plane(latitude.values[known], longitude.values[known])
    if not np.isfinite(at_y + at_x).all():
        raise ValueError("it has no place for some of the file's latitudes and longitudes")
    if period := projection.period:
        near = axes[1].values[columns] if axes else at_x[np.abs(columns - shape[1] / 2).argmin()]
        at_x -= period * np.round((at_x - near) / period)
    if axes:
        y, x = (axis.values for axis in axes)
    else:
        decimals = 5 if projection.is_rotated else 1
        y, x = _fitted(rows, at_y, shape[0]), _fitted(columns, at_x, shape[1])
        y, x = y.round(decimals), x.round(decimals)
    steps = [np.median(np.abs(np.diff(axis))) for axis in (y, x) if len(axis) > 1]
    distance = np.hypot(y[rows] - at_y, x[columns] - at_x).max()
    return _Placed(float(distance / max(min(steps, default=np.inf), 1e-9)), projection, y, x)


def _fitted(indexes: np.ndarray, values: np.ndarray, count: int) -> np.ndarray:
    line = np.polyfit(indexes, values, min(count - 1, 1))
    return np.polyval(line, np.arange(count))
