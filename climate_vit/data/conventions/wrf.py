"""WRF's own output, restated as a CF dataset."""

import re
from typing import Any

import numpy as np
import xarray as xr

from climate_vit.console import log
from climate_vit.data.conventions.grid_mappings import projections_of
from climate_vit.data.conventions.spellings import DERIVATION, PERIODS_OF_THE_RUN
from climate_vit.errors import InputError, listing
from climate_vit.grid.projection import GRID_MAPPING, LAMBERT, MERCATOR, ROTATED, STEREOGRAPHIC
from climate_vit.times import MINUTE, Calendar

_ROWS, _COLUMNS, _TIME = "south_north", "west_east", "Time"
_EARTH = {"earth_radius": 6370000.0}
_PRESSURE_LEVELS = "num_press_levels_stag"

_SHORT_NAMES = {"PSFC": "sp", "TSK": "skt", "LANDMASK": "lsm", "HGT_M": "z_surface"}
_ON_PRESSURE_LEVELS = {"U_PL": "u", "V_PL": "v", "T_PL": "t", "RH_PL": "r", "GHT_PL": "z"}
# On a single model level, these would pass for the temperature and for omega.
_MISLEADING = {"T": "THETA_PERTURBATION", "W": "W_WIND"}
_STATICS = ("HGT", "LANDMASK", "LAKEMASK", "LU_INDEX", "IVGTYP", "ISLTYP", "VAR", "VAR_SSO", "MUB")
# What only describes the grid, and the counters of emptied buckets.
_NO_FIELDS = re.compile(
    r"(XLAT|XLONG)_[UVC]|CLAT|CLONG|MAPFAC_.*|MF_VX_INV|[EF]|(SIN|COS)ALPHA.*|AREA2D|DX2D|NEST_POS"
    r"|I_(RAIN|AC).*"
)
# Winds and currents, all along the grid.
_WINDS = re.compile(r"([UV])(10|10E|10_MEAN|_PL|AH|Z0|OCE)?")
_RAIN = ("RAINNC", "RAINC", "RAINSH")


def is_wrf(dataset: xr.Dataset) -> bool:
    """A file that a tool has restated keeps WRF's attributes, but gains a grid mapping."""
    is_restated = any("grid_mapping_name" in each.attrs for each in dataset.variables.values())
    return (
        "MAP_PROJ" in dataset.attrs and {_ROWS, _COLUMNS} <= set(dataset.dims) and not is_restated
    )


def from_wrf(dataset: xr.Dataset, label: str) -> xr.Dataset:
    """The maps on the mass points, with times, a projection and the names that others use."""
    variables = {str(name): each.copy(deep=False) for name, each in dataset.variables.items()}
    try:
        coordinates = _grid(variables, dataset) | _times(variables, dataset)
        start = dataset.attrs.get("SIMULATION_START_DATE", dataset.attrs.get("START_DATE"))
        maps = _maps(variables)
        shape = {dim: dataset.sizes[dim] for dim in (_ROWS, _COLUMNS)}
        if unfit := [name for name in maps if not shape.items() <= maps[name].sizes.items()]:
            log.info(f"{label}: passing over {listing(unfit)}: their staggered axes are cut apart.")
            maps = {name: variable for name, variable in maps.items() if name not in unfit}
        if _TIME in coordinates and start:
            times = Calendar().seconds(np.atleast_1d(coordinates[_TIME].values))
            _mark_accumulations(maps, dataset, times - Calendar().seconds(_dates([start])))
    except (KeyError, ValueError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error)
        raise InputError(f"{label} cannot be read as WRF's output: {cause}.") from error
    for name in maps.keys() & _STATICS if _TIME in coordinates else list(maps):
        maps[name] = maps[name].isel({_TIME: 0}, missing_dims="ignore")
    if "P_PL" in variables:
        levels = variables["P_PL"].isel({_TIME: -1}, missing_dims="ignore").values
        coordinates[_PRESSURE_LEVELS] = xr.Variable(_PRESSURE_LEVELS, levels, {"units": "Pa"})
    return xr.Dataset(maps, coordinates, dataset.attrs)


def _dates(texts: Any) -> np.ndarray:
    return np.array([text.replace("_", "T") for text in np.asarray(texts).astype(str)], "M8[s]")


def _times(variables: dict[str, xr.Variable], dataset: xr.Dataset) -> dict[str, xr.Variable]:
    """No coordinate for the files of geogrid, which are dated in the year 0."""
    if "Times" in variables:
        texts = np.atleast_1d(variables["Times"].values)
        if texts.dtype == "S1":
            texts = np.ascontiguousarray(texts).view(f"S{texts.shape[-1]}").ravel()
        if texts.astype(str)[0].startswith("0000"):
            return {}
        dates = _dates(texts)
    else:
        clocks = [variables[name] for name in (_TIME, "XTIME") if name in variables]
        if not (dated := [clock for clock in clocks if clock.dtype.kind == "M"]):
            raise KeyError("Times")
        dates = np.atleast_1d(dated[0].values)
    has_axis = _TIME in dataset.dims
    return {_TIME: xr.Variable(_TIME, dates) if has_axis else xr.Variable((), dates[0])}


def _grid_mapping(attrs: dict[Any, Any]) -> dict[str, Any] | None:
    """None for latitudes and longitudes that are not rotated, and for an idealised run."""
    kind = int(attrs["MAP_PROJ"])
    if kind == 1:
        first, second = attrs["TRUELAT1"], attrs["TRUELAT2"]
        return _EARTH | {
            "grid_mapping_name": LAMBERT,
            "standard_parallel": np.array([first, second if abs(second) < 90 else first]),
            "longitude_of_central_meridian": attrs["STAND_LON"],
            "latitude_of_projection_origin": attrs.get("MOAD_CEN_LAT", first),
        }
    if kind == 2:
        return _EARTH | {
            "grid_mapping_name": STEREOGRAPHIC,
            "standard_parallel": attrs["TRUELAT1"],
            "straight_vertical_longitude_from_pole": attrs["STAND_LON"],
        }
    if kind == 3:
        return _EARTH | {
            "grid_mapping_name": MERCATOR,
            "standard_parallel": attrs["TRUELAT1"],
            "longitude_of_projection_origin": attrs["CEN_LON"],
        }
    if kind == 6 and attrs.get("POLE_LAT", 90) != 90:
        return {
            "grid_mapping_name": ROTATED,
            "grid_north_pole_latitude": attrs["POLE_LAT"],
            "grid_north_pole_longitude": -attrs["STAND_LON"] % 360 - 180,
            "north_pole_grid_longitude": attrs["POLE_LON"] % 360 - 180,
        }
    return None


def _grid(variables: dict[str, xr.Variable], dataset: xr.Dataset) -> dict[str, xr.Variable]:
    """The places, the grid mapping and its axes. The places leave `variables`."""
    coordinates = {}
    for name, role in (("XLAT", "latitude"), ("XLONG", "longitude")):
        place = variables.pop(name) if name in variables else variables.pop(f"{name}_M", None)
        if place is None:
            raise KeyError(name)
        coordinates[name] = place
        place.attrs = {"standard_name": role}
    if not (mapping := _grid_mapping(dataset.attrs)):
        return coordinates
    coordinates[GRID_MAPPING] = xr.Variable((), 0, mapping)
    if mapping["grid_mapping_name"] == ROTATED:  # DX is in metres, and does not give the degrees
        return coordinates
    # A cropped file keeps the centre and size of the whole domain, so the corners place it.
    places = (
        coordinates[name].isel({_TIME: 0}, missing_dims="ignore") for name in ("XLAT", "XLONG")
    )
    corners = (place.values[[0, -1], [0, -1]] for place in places)
    ends = projections_of(mapping, 1.0)[0].to_plane(*corners)
    for dim, letter, (first, last) in zip((_ROWS, _COLUMNS), "yx", ends, strict=True):
        count, step = dataset.sizes[dim], float(dataset.attrs[f"D{letter.upper()}"])
        stride = round((last - first) / max(count - 1, 1) / step) or 1
        axis = round((first + last) / 2) + stride * step * (np.arange(count) - (count - 1) / 2)
        attrs = {"standard_name": f"projection_{letter}_coordinate", "units": "m"}
        coordinates[dim] = xr.Variable(dim, axis, attrs)
    return coordinates


def _maps(variables: dict[str, xr.Variable]) -> dict[str, xr.Variable]:
    maps = {}
    for name, stored in variables.items():
        if _NO_FIELDS.fullmatch(name) or stored.ndim < 2:
            continue
        variable = _on_mass_points(_on_mass_points(stored, _ROWS), _COLUMNS)
        if not {_ROWS, _COLUMNS} <= set(variable.dims):
            continue
        variable.attrs["long_name"] = variable.attrs.pop("description", name)
        if name in _SHORT_NAMES:
            variable.attrs["short_name"] = _SHORT_NAMES[name]
        if name == "SST":
            variable.attrs["valid_min"] = 1.0  # it may be 0 K over land
        if wind := _WINDS.fullmatch(name):
            variable.attrs["standard_name"] = "x_wind" if wind[1] == "U" else "y_wind"
        has_levels = any(size > 1 for dim, size in variable.sizes.items() if "bottom" in str(dim))
        maps[name if has_levels else _MISLEADING.get(name, name)] = variable
    for name in sorted(maps.keys() & _ON_PRESSURE_LEVELS):
        maps[name].encoding[DERIVATION] = f"read from {name}"
        maps[_ON_PRESSURE_LEVELS[name]] = maps.pop(name)
    if "Q2" in maps:
        mixing_ratio = _lazy(maps.pop("Q2"))
        maps["sh2"] = mixing_ratio / (1 + mixing_ratio)
        maps["sh2"].attrs = {"units": "kg kg-1"}
        maps["sh2"].encoding = {DERIVATION: "made from the mixing ratio Q2"}
    return maps


def _lazy(variable: xr.Variable) -> xr.Variable:
    """The variable for arithmetic that reads nothing until a time is asked for."""
    return variable.chunk({_TIME: 1} if _TIME in variable.dims else {})


def _on_mass_points(variable: xr.Variable, dim: str) -> xr.Variable:
    """The mean of the two faces of each cell, if the variable is staggered along `dim`."""
    if (staggered := f"{dim}_stag") not in variable.dims:
        return variable
    faces = _lazy(variable)
    mean = (faces.isel({staggered: slice(1, None)}) + faces.isel({staggered: slice(-1)})) / 2
    dims = [dim if each == staggered else each for each in variable.dims]
    return xr.Variable(dims, mean.data, variable.attrs, {DERIVATION: "averaged to the mass points"})


def _mark_accumulations(
    maps: dict[str, xr.Variable], dataset: xr.Dataset, ages: np.ndarray
) -> None:
    """Gives each accumulation its periods, and adds `tp`. `ages` are seconds since the start."""
    totals = [
        name
        for name, variable in maps.items()
        if str(variable.attrs.get("long_name")).upper().startswith("ACCUM")
        or name in (*_RAIN, "SFROFF", "UDROFF")
    ]
    for name in totals:
        # With bucket_mm or bucket_J, a total is emptied whenever it is full, and that is counted.
        bucket = float(dataset.attrs.get("BUCKET_MM" if name in _RAIN else "BUCKET_J", -1))
        if bucket > 0 and name != "RAINSH" and (name in _RAIN or f"I_{name}" in dataset):
            emptied = bucket * _lazy(dataset.variables[f"I_{name}"]).astype(np.float64)
            maps[name] = maps[name].copy(data=(emptied + _lazy(maps[name])).data)
    if {"RAINNC", "RAINC"} <= maps.keys():
        parts = [name for name in _RAIN if name in maps]
        first, *others = (_lazy(maps[name]) for name in parts)
        maps["tp"] = sum(others, first)
        maps["tp"].attrs = {"units": "mm"}
        maps["tp"].encoding = {DERIVATION: f"made from {' + '.join(parts)}"}
        totals.append("tp")
    interval = round(float(dataset.attrs.get("PREC_ACC_DT", 0)) * MINUTE)
    for name in totals:
        periods = (ages - 1) % interval + 1 if interval and "_ACC_" in name else ages
        maps[name].encoding[PERIODS_OF_THE_RUN] = np.where(ages > 0, periods, 0)[:, None]
