"""Finding a variable's rows and columns, and the grid on which they lie."""

import re
from typing import NamedTuple

import numpy as np
import xarray as xr

from climate_vit.data.conventions.grid_mappings import grib_mapping, is_grid_mapping
from climate_vit.data.conventions.layouts import (
    REGRID_ADVICE,
    Layout,
    is_mesh,
    lat_lon_layout,
    layout_of_places,
    require_size,
)
from climate_vit.data.conventions.projected_layouts import (
    UnknownProjectionError,
    plane_axis,
    projected_layout,
)
from climate_vit.data.conventions.spellings import AXES, PLANE_AXES
from climate_vit.errors import InputError
from climate_vit.grid.projection import GRID_MAPPING

Pair = tuple[xr.DataArray, xr.DataArray]


class Horizontal(NamedTuple):
    """A variable's layout, and the names of its dimensions of `rows` and `columns`."""

    layout: Layout
    rows: str
    columns: str


def with_grid_coordinates(dataset: xr.Dataset) -> xr.Dataset:
    """The dataset with its grid mappings, 2-D places and their bounds as coordinates.

    Many files hold them as plain variables. One that was converted from GRIB may have the
    projection only in its variables' attributes.
    """
    variables = dataset.variables
    mappings = {
        name: variable.attrs
        for name, variable in variables.items()
        if variable.ndim < 2 and name not in dataset.dims and is_grid_mapping(variable.attrs)
    }
    # Beside axes of latitude and longitude, a map in degrees is a field like any other.
    true_axes = {
        dim
        for dim in map(str, dataset.indexes)
        if place_role(dim, variables[dim]) and not plane_axis(dataset[dim])
    }
    places = [
        name
        for name, each in variables.items()
        if each.ndim > 1 and place_role(name, each) and not true_axes & set(each.dims)
    ]
    if not (places or mappings):
        return dataset
    if not mappings and (in_grib := _grib_mapping(dataset)):
        mappings = {GRID_MAPPING: in_grib}
    bounds = [name for place in places if (name := variables[place].attrs.get("bounds")) in dataset]
    scalars = {name: xr.Variable((), 0, attrs) for name, attrs in mappings.items()}
    return dataset.set_coords([*places, *bounds]).assign_coords(scalars)


def _grib_mapping(dataset: xr.Dataset) -> dict[str, object] | None:
    for variable in dataset.data_vars.variables.values():
        keys = {str(key).removeprefix("GRIB_"): value for key, value in variable.attrs.items()}
        if mapping := grib_mapping(keys):
            return mapping
    return None


def place_role(name: object, variable: xr.Variable) -> str | None:
    """`latitude` or `longitude`, if a variable holds the places of cells."""
    standard_name = str(variable.attrs.get("standard_name", "")).lower()
    units = str(variable.attrs.get("units", "")).lower().strip()
    for role in ("latitude", "longitude"):
        has_its_name = re.fullmatch(rf"(nav_|x)?({role}|{role[:3]}g?s?)", str(name).lower())
        has_its_units = re.fullmatch(str(AXES[role].units), units)
        if standard_name == role or has_its_name or has_its_units:
            return None if re.search("bnds|bounds|vert|corner|_b$", str(name).lower()) else role
    return None


def find_horizontal(
    array: xr.DataArray, roles: list[tuple[str, xr.DataArray]], label: str
) -> Horizontal | None:
    """None if the variable is no map. `roles` has its coordinates by role, the likeliest last."""
    mapping, axes, places = _mapping(array), _plane_axes(array), _places(array)
    found = dict(roles)
    pair = [found[role] for role in ("latitude", "longitude") if role in found]
    if len(pair) == 2 and pair[0].ndim == pair[1].ndim == 1:
        latitude, longitude = pair
        if latitude.dims == longitude.dims:
            raise InputError(
                f"{label}: {array.name} lies on a list of points that form no grid of rows and "
                f"columns. {REGRID_ADVICE}"
            )
        if axes and plane_axis(axes[0]) and mapping is not None:  # as on Mercator's projection
            places = xr.broadcast(latitude, longitude)
        # A regridded file may keep its source's grid mapping. Rotated axes may be in plain degrees.
        elif place_role(latitude.name, latitude.variable) or (mapping is None and not places):
            layout = lat_lon_layout(latitude.values, longitude.values, label)
            return Horizontal(layout, str(latitude.dims[0]), str(longitude.dims[0]))
        else:
            axes = latitude, longitude
    if places:
        return _with_places(array, mapping, axes, places, label)
    if axes and (mapping is not None or plane_axis(axes[0])):
        return _without_places(array, mapping, axes, label)
    if array.dims[-1:] == ("values",) and (kind := array.attrs.get("GRIB_gridType")):
        problem = "is spectral" if kind == "sh" else f"lies on a grid of the type {kind:.40}"
        raise InputError(f"{label}: {array.name} {problem}, which cannot be read. {REGRID_ADVICE}")
    return None


def _places(array: xr.DataArray) -> Pair | None:
    """Its 2-D latitudes and longitudes."""
    found = {
        place_role(name, each.variable): each
        for name, each in array.coords.items()
        if each.ndim > 1
    }
    if not ("latitude" in found and "longitude" in found):
        return None
    pair = found["latitude"], found["longitude"]
    return pair if set(pair[0].dims) == set(pair[1].dims) else None


def _with_places(
    array: xr.DataArray, mapping: xr.DataArray | None, axes: Pair | None, places: Pair, label: str
) -> Horizontal:
    if axes and not {*axes[0].dims, *axes[1].dims} <= set(places[0].dims):
        axes = None
    rows, columns = map(str, axes[0].dims + axes[1].dims if axes else places[0].dims[-2:])
    if not axes and re.fullmatch(PLANE_AXES["x"].names, rows.lower()):
        rows, columns = columns, rows
    require_size(array.sizes[rows], array.sizes[columns], label)
    latitude, longitude = (_fixed(place, rows, columns, label) for place in places)
    warning = None
    try:
        layout = mapping is not None and projected_layout(
            mapping, axes, (latitude, longitude), label
        )
        if layout:
            return Horizontal(layout, rows, columns)
    except UnknownProjectionError as error:
        warning = f"{error}. The cells are placed by their latitudes and longitudes alone."
    if is_mesh(latitude.T, longitude.T):
        rows, columns, latitude, longitude, axes = columns, rows, latitude.T, longitude.T, None
    down, back = (axis.values[0] > axis.values[-1] for axis in axes) if axes else (False, False)
    layout = layout_of_places(latitude, longitude, (bool(down), bool(back)), warning, label)
    return Horizontal(layout, rows, columns)


def _without_places(
    array: xr.DataArray, mapping: xr.DataArray | None, axes: Pair, label: str
) -> Horizontal:
    (y, x), rows, columns = axes, str(axes[0].dims[0]), str(axes[1].dims[0])
    if mapping is None:
        raise InputError(
            f"{label}: {array.name} lies on the projected axes '{rows}' and '{columns}', but the "
            "file has neither a grid mapping nor 2-D latitudes and longitudes. Add one of them."
        )
    require_size(y.size, x.size, label)
    try:
        layout = projected_layout(mapping, axes, None, label)
    except UnknownProjectionError as error:
        raise InputError(
            f"{label}: {error}. Correct it, or add 2-D latitudes and longitudes."
        ) from None
    return Horizontal(layout or lat_lon_layout(y.values, x.values, label), rows, columns)


def _fixed(place: xr.DataArray, rows: str, columns: str, label: str) -> np.ndarray:
    """The (row, column) values. WRF, and xarray in joining files, repeat them at every time."""
    others = [dim for dim in place.dims if dim not in (rows, columns)]
    first = place.variable.isel(dict.fromkeys(others, 0)).transpose(rows, columns).values
    if others:
        last = place.variable.isel(dict.fromkeys(others, -1)).transpose(rows, columns).values
        if not np.allclose(first, last, rtol=0, atol=1e-4, equal_nan=True):
            raise InputError(
                f"{label}: '{place.name}' changes along '{others[0]}', as on a moving nest. Only "
                "a grid that stays in place can be read."
            )
    return np.asarray(first)


def _mapping(array: xr.DataArray) -> xr.DataArray | None:
    """The grid mapping that a variable names, or else the only one there is."""
    mappings = {name: each for name, each in array.coords.items() if is_grid_mapping(each.attrs)}
    named = [mappings[name] for name in mapping_names(array) if name in mappings]
    candidates = named or (list(mappings.values()) if len(mappings) == 1 else [])
    candidates.sort(key=lambda each: each.attrs.get("grid_mapping_name") == "latitude_longitude")
    return candidates[0] if candidates else None


def mapping_names(array: xr.DataArray) -> tuple[str, ...]:
    """CF allows one name, or several as in `crs: x y wgs84: lat lon`."""
    text = str(array.attrs.get("grid_mapping") or array.encoding.get("grid_mapping", ""))
    return tuple(re.findall(r"(\S+):", text) or text.split())


def _plane_axes(array: xr.DataArray) -> Pair | None:
    found = {}
    for coordinate in array.coords.values():
        if coordinate.ndim == 1 and coordinate.dtype.kind in "iuf":
            letter, name = str(coordinate.attrs.get("axis")).lower(), str(coordinate.name).lower()
            for role, spelling in PLANE_AXES.items():
                if role in (plane_axis(coordinate), letter) or re.fullmatch(spelling.names, name):
                    found[role] = coordinate
    is_pair = len(found) == 2 and found["y"].dims != found["x"].dims
    return (found["y"], found["x"]) if is_pair else None
