"""A file's projection: from a CF grid mapping, a PROJ or WKT text, or the keys of GRIB."""

import math
import warnings
from collections.abc import Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import numpy as np

from climate_vit.grid import MapProjection
from climate_vit.grid.projection import AZIMUTHAL, LAMBERT, MERCATOR, ROTATED, STEREOGRAPHIC

if TYPE_CHECKING:
    import pyproj

_TRIAL_METRES = np.array([-3e5, 5e5])  # from the origin, at which two projections are compared
_TEXTS = ("crs_wkt", "spatial_ref", "proj4", "proj4_params", "proj4string", "proj4_string")
_OFFSETS = ("false_easting", "false_northing")
_PARAMETERS = (
    *("azimuth_of_central_line", "grid_north_pole_latitude", "grid_north_pole_longitude"),
    *("latitude_of_projection_origin", "longitude_of_central_meridian", "standard_parallel"),
    *("longitude_of_projection_origin", "straight_vertical_longitude_from_pole"),
    *("scale_factor_at_central_meridian", "scale_factor_at_projection_origin"),
    *("north_pole_grid_longitude", *_OFFSETS),
)
# Where each projection has its central meridian. Producers mix these up.
_MERIDIANS = {
    LAMBERT: "longitude_of_central_meridian",
    MERCATOR: "longitude_of_projection_origin",
    STEREOGRAPHIC: "straight_vertical_longitude_from_pole",
}
_WGS84 = {"semi_major_axis": 6378137.0, "inverse_flattening": 298.257223563}
# Those of NCEP and ECMWF, of MET Norway, of WRF and of GRIB 1.
_SPHERES = [{"earth_radius": radius} for radius in (6371229.0, 6371000.0, 6370000.0, 6367470.0)]


def is_grid_mapping(attrs: Mapping[Any, Any]) -> bool:
    return any(name in attrs for name in ("grid_mapping_name", *_TEXTS))


def projections_of(attrs: Mapping[str, Any], unit: float) -> list[MapProjection]:
    """What a grid mapping may mean, the likeliest first: several if the earth's shape is open.

    `unit` is that of the x axis in metres. The list is empty for plain latitudes and longitudes.
    A ValueError says what is wrong with the attributes.
    """
    name = attrs.get("grid_mapping_name")
    text = next((attrs[key] for key in _TEXTS if key in attrs), None)
    if text is None or name in (ROTATED, "latitude_longitude"):
        return _from_attributes(attrs, unit)
    if not name:
        return _from_text(*_parsed(text))
    # A text says more than CF's attributes can, but gives way where they contradict it.
    with suppress(ValueError):
        crs, in_text = _parsed(text)
        if _restates(attrs, in_text):
            return _from_text(crs, in_text)
        attrs = {**attrs, **(_earth(attrs) or _earth(in_text))}
    return _from_attributes(attrs, unit)


def _restates(attrs: Mapping[str, Any], in_text: Mapping[str, Any]) -> bool:
    shared = [key for key in _PARAMETERS if key in attrs and key in in_text]
    return (
        attrs["grid_mapping_name"] == in_text.get("grid_mapping_name")
        and _earth(attrs) in ({}, _earth(in_text))
        and all(np.allclose(_numbers(attrs[key]), in_text[key]) for key in shared)
    )


def _from_attributes(attrs: Mapping[str, Any], unit: float) -> list[MapProjection]:
    name, earth = attrs.get("grid_mapping_name"), _earth(attrs)
    if name == "latitude_longitude":
        return []
    if attrs.get("longitude_of_prime_meridian", 0) != 0:
        raise ValueError("its prime meridian is not Greenwich")
    parameters = {key: _numbers(attrs[key]) for key in _PARAMETERS if key in attrs}
    parameters |= {key: parameters[key] * unit for key in _OFFSETS if key in parameters}
    parameters = {"grid_mapping_name": str(name), **_completed(str(name), parameters)}
    # A rotation is the same on any sphere.
    earths = _SPHERES[:1] if name == ROTATED else [earth] if earth else [_WGS84, *_SPHERES]
    return [_checked(MapProjection(parameters | each)) for each in earths]


def _numbers(value: Any) -> Any:
    """A float, or a list of several. Some producers write numbers as text."""
    parts = value.replace(",", " ").split() if isinstance(value, str) else np.ravel(value)
    numbers = [float(str(part)) for part in parts]
    return numbers[0] if len(numbers) == 1 else numbers


def _earth(attrs: Mapping[str, Any]) -> dict[str, float]:
    major = _numbers(attrs.get("earth_radius", attrs.get("semi_major_axis", 0)))
    minor = _numbers(attrs.get("semi_minor_axis", major))
    inverse_flattening = _numbers(attrs.get("inverse_flattening", 0))
    metres = 1000 if major < 10_000 else 1  # NetCDF-Java has written kilometres
    if major and inverse_flattening:
        return {"semi_major_axis": major * metres, "inverse_flattening": inverse_flattening}
    if major and minor != major:
        return {"semi_major_axis": major * metres, "semi_minor_axis": minor * metres}
    return {"earth_radius": major * metres} if major else {}


def _parsed(text: Any) -> tuple["pyproj.CRS", dict[str, Any]]:
    """A PROJ or WKT text without any shift of datum, and as much of it as CF's attributes hold."""
    import pyproj

    try:
        crs = pyproj.CRS(str(text))
    except pyproj.exceptions.CRSError:
        raise ValueError("PROJ does not understand its text") from None
    crs = (crs.source_crs or crs) if crs.is_bound else crs
    with warnings.catch_warnings(action="ignore"):  # of what CF cannot hold
        return crs, crs.to_cf()


def _from_text(crs: "pyproj.CRS", attrs: Mapping[str, Any]) -> list[MapProjection]:
    """The projection as CF's `attrs` if they place points alike, and otherwise as WKT."""
    if not crs.is_projected:
        return _from_attributes(attrs, 1.0)
    if crs.prime_meridian and crs.prime_meridian.longitude:
        raise ValueError("its prime meridian is not Greenwich")
    unit = crs.axis_info[0].unit_conversion_factor
    exact = MapProjection({"crs_wkt": crs.to_wkt()})
    with suppress(ValueError):
        (plain,) = _from_attributes(attrs, unit)
        y, x = (plain.attributes.get(key, 0) + _TRIAL_METRES for key in reversed(_OFFSETS))
        found = plain.to_plane(*exact.to_globe(y / unit, x / unit))
        if np.allclose(found, (y, x), rtol=0, atol=1.0):
            return [plain]
    if unit != 1:
        raise ValueError("CF has no such projection, and its text is not in metres")
    return [_checked(exact)]


def _completed(name: str, given: dict[str, Any]) -> dict[str, Any]:
    """The parameters in the one form that pyproj, GDAL and cdo all read alike."""
    if name == "oblique_mercator":
        raise ValueError("CF's attributes leave open how an oblique Mercator grid is turned")
    if name == LAMBERT and given.get("scale_factor_at_projection_origin", 1) != 1:
        raise ValueError("CF's Lambert conformal projection has no scale factor")
    if name not in _MERIDIANS:
        return given
    meridians = [given.pop(key) for key in (_MERIDIANS[name], *_MERIDIANS.values()) if key in given]
    if not meridians:
        raise ValueError(f"it lacks {_MERIDIANS[name]}")
    given[_MERIDIANS[name]] = (meridians[0] + 180) % 360 - 180
    parallel, origin = given.get("standard_parallel"), given.get("latitude_of_projection_origin")
    if name == LAMBERT and parallel is not None:
        # With one parallel, pyproj would ignore the latitude of the origin.
        given["standard_parallel"] = pair = np.resize(parallel, 2).tolist()
        given.setdefault("latitude_of_projection_origin", pair[0])
    elif name == STEREOGRAPHIC and parallel is not None:
        given["latitude_of_projection_origin"] = pole = math.copysign(90, origin or parallel)
        given["standard_parallel"] = math.copysign(parallel, pole)
    if parallel is not None:
        given.pop("scale_factor_at_projection_origin", None)
    return given


def _checked(projection: MapProjection) -> MapProjection:
    import pyproj

    try:
        projection.to_globe(0.0, 0.0)
    except KeyError as error:
        raise ValueError(f"it lacks {error.args[0]}") from None
    except (pyproj.exceptions.ProjError, TypeError):
        raise ValueError(f"PROJ cannot make a projection '{projection.name[:40]}' of it") from None
    return projection


def grib_mapping(keys: Mapping[str, Any]) -> dict[str, Any] | None:
    """The CF grid mapping of a GRIB grid, without the earth's shape; None if the keys give none."""
    kind = keys.get("gridType")
    try:
        if kind == "lambert":
            return {
                "grid_mapping_name": LAMBERT,
                "standard_parallel": [keys["Latin1InDegrees"], keys["Latin2InDegrees"]],
                "longitude_of_central_meridian": keys["LoVInDegrees"],
                "latitude_of_projection_origin": keys["Latin1InDegrees"],
            }
        if kind == "polar_stereographic":
            return {
                "grid_mapping_name": STEREOGRAPHIC,
                "latitude_of_projection_origin": -90 if keys["southPoleOnProjectionPlane"] else 90,
                "standard_parallel": keys["LaDInDegrees"],
                "straight_vertical_longitude_from_pole": keys["orientationOfTheGridInDegrees"],
            }
        if kind == "mercator":
            return {
                "grid_mapping_name": MERCATOR,
                "standard_parallel": keys["LaDInDegrees"],
                "longitude_of_projection_origin": keys["longitudeOfFirstGridPointInDegrees"],
            }
        if kind == AZIMUTHAL:
            return {
                "grid_mapping_name": AZIMUTHAL,
                "latitude_of_projection_origin": keys["standardParallelInDegrees"],
                "longitude_of_projection_origin": keys["centralLongitudeInDegrees"],
            }
        if kind == "rotated_ll" and not keys["angleOfRotationInDegrees"]:
            return {
                "grid_mapping_name": ROTATED,
                "grid_north_pole_latitude": -keys["latitudeOfSouthernPoleInDegrees"],
                "grid_north_pole_longitude": keys["longitudeOfSouthernPoleInDegrees"] % 360 - 180,
            }
    except KeyError:  # a file converted from GRIB keeps only some keys
        return None
    return None
