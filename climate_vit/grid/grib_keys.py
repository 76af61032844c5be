"""A grid as the ecCodes keys of a GRIB 2 grid definition."""

from typing import Any

import numpy as np

from climate_vit.grid.base import Grid
from climate_vit.grid.gaussian import find_gaussian_rows
from climate_vit.grid.latlon import LatLonGrid
from climate_vit.grid.projected import ProjectedGrid
from climate_vit.grid.projection import AZIMUTHAL, LAMBERT, MERCATOR, ROTATED, STEREOGRAPHIC
from climate_vit.grid.regions import TOLERANCE

# WMO code table 3.4. Maps of the globe begin in the north, and projected ones in the south.
SOUTHWARDS, NORTHWARDS = 0, 64
# WMO flag table 3.3: both increments are given, and winds point east and north.
_TRUE_WINDS = 48
_TEMPLATES = {ROTATED: 1, MERCATOR: 10, STEREOGRAPHIC: 20, LAMBERT: 30, AZIMUTHAL: 140}
_LAT_LON, _GAUSSIAN = 0, 40
_SPHERE, _USUAL_SPHERE, _SPHEROID = 1, 6, 7  # WMO code table 3.2


def grib_keys(grid: Grid) -> dict[str, int] | None:
    """The keys in the order to set them; None for a curvilinear grid, or another projection.

    They assume even spacing and the usual form of each projection, so check the places they give.
    """
    if isinstance(grid, LatLonGrid):
        keys = _lat_lon_keys(grid)
    elif isinstance(grid, ProjectedGrid) and grid.projection.name in _TEMPLATES:
        template = {"gridDefinitionTemplateNumber": _TEMPLATES[grid.projection.name]}
        own = _rotated_keys(grid) if grid.projection.is_rotated else _plane_keys(grid)
        keys = template | _earth_keys(grid) | own | {"scanningMode": NORTHWARDS}
    else:
        return None
    rows, columns = grid.shape
    sizes = {"numberOfDataPoints": grid.size, "Nx": columns, "Ny": rows}
    return keys | sizes | {"resolutionAndComponentFlags": _TRUE_WINDS}


def _lat_lon_keys(grid: LatLonGrid) -> dict[str, int]:
    latitude = grid.latitude
    even = np.linspace(latitude[0], latitude[-1], len(latitude))
    gaussian = None if np.abs(latitude - even).max() < TOLERANCE else find_gaussian_rows(latitude)
    return {
        "gridDefinitionTemplateNumber": _GAUSSIAN if gaussian else _LAT_LON,
        "shapeOfTheEarth": _USUAL_SPHERE,
        "scanningMode": SOUTHWARDS,
        **_corner("First", latitude[-1], grid.longitude[0]),
        **_corner("Last", latitude[0], grid.longitude[-1]),
        "iDirectionIncrement": _micro(_step(grid.longitude)),
        **({"N": gaussian[0]} if gaussian else {"jDirectionIncrement": _micro(_step(latitude))}),
    }


def _rotated_keys(grid: ProjectedGrid) -> dict[str, int]:
    stated = grid.projection.attributes
    # GRIB's rotated longitudes count from the meridian through the true pole.
    x = grid.x - stated.get("north_pole_grid_longitude", 0.0)
    return {
        **_corner("First", grid.y[0], x[0]),
        **_corner("Last", grid.y[-1], x[-1]),
        "iDirectionIncrement": _micro(_step(x)),
        "jDirectionIncrement": _micro(_step(grid.y)),
        "latitudeOfSouthernPole": _micro(-stated["grid_north_pole_latitude"]),
        "longitudeOfSouthernPole": _east(stated["grid_north_pole_longitude"] + 180),
    }


def _plane_keys(grid: ProjectedGrid) -> dict[str, int]:
    name, stated = grid.projection.name, grid.projection.attributes
    parallels = np.atleast_1d(stated.get("standard_parallel", [])).tolist()
    origin = stated.get("latitude_of_projection_origin", 0.0)
    first = _corner("First", *grid.place_of(0, 0))
    if name == AZIMUTHAL:
        centre = _east(stated["longitude_of_projection_origin"])
        lengths = {"Dx": round(1e3 * _step(grid.x)), "Dy": round(1e3 * _step(grid.y))}
        return first | lengths | {"standardParallel": _micro(origin), "centralLongitude": centre}
    true_scale = parallels[0] if parallels else 60 * np.sign(origin)
    first["LaD"] = _micro(true_scale)
    if name == MERCATOR:
        last = _corner("Last", *grid.place_of(-1, -1))
        return first | last | {"orientationOfTheGrid": 0} | _lengths(grid, "Di", "Dj", true_scale)
    keys = first | _lengths(grid, "Dx", "Dy", true_scale)
    keys["projectionCentreFlag"] = 128 if true_scale < 0 else 0
    if name == STEREOGRAPHIC:
        meridian = stated["straight_vertical_longitude_from_pole"]
        return keys | {"orientationOfTheGrid": _east(meridian)}
    return keys | {
        "LoV": _east(stated["longitude_of_central_meridian"]),
        "Latin1": _micro(parallels[0]),
        "Latin2": _micro(parallels[-1]),
        "latitudeOfSouthernPole": _micro(-90),
        "longitudeOfSouthernPole": 0,
    }


def _lengths(grid: ProjectedGrid, across: str, along: str, latitude: float) -> dict[str, int]:
    """The cells' sides in millimetres. GRIB gives those on the ground at one latitude."""
    import pyproj

    factors = pyproj.Proj(grid.projection.crs).get_factors(grid.place_of(0, 0)[1], latitude)
    scale = factors.parallel_scale
    return {across: round(1e3 * _step(grid.x) / scale), along: round(1e3 * _step(grid.y) / scale)}


def _earth_keys(grid: ProjectedGrid) -> dict[str, int]:
    ellipsoid = grid.projection.crs.ellipsoid
    assert ellipsoid
    major, minor = (
        round(100 * m) for m in (ellipsoid.semi_major_metre, ellipsoid.semi_minor_metre)
    )
    # A rotation is the same on any earth.
    is_sphere = major == minor or grid.projection.is_rotated
    axes = {"EarthMajorAxis": major, "EarthMinorAxis": minor}
    keys = {"shapeOfTheEarth": _SPHERE if is_sphere else _SPHEROID}
    for name, centimetres in ({"RadiusOfSphericalEarth": major} if is_sphere else axes).items():
        keys |= {f"scaleFactorOf{name}": 2, f"scaledValueOf{name}": centimetres}
    return keys


def _corner(which: str, latitude: Any, longitude: Any) -> dict[str, int]:
    return {
        f"latitudeOf{which}GridPoint": _micro(latitude),
        f"longitudeOf{which}GridPoint": _east(longitude),
    }


def _step(axis: np.ndarray) -> float:
    """The mean spacing. GRIB wants one of a single row or column too."""
    return float(np.ptp(axis) / (len(axis) - 1)) if len(axis) > 1 else 1.0


def _micro(degrees: Any) -> int:
    return round(1e6 * float(degrees))


def _east(longitude: Any) -> int:
    return _micro(longitude) % _micro(360)
