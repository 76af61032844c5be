"""One grid of each kind over Europe, and some in awkward places."""

import numpy as np

from climate_vit.grid import CurvilinearGrid, LatLonGrid, MapProjection, ProjectedGrid


def projected(name, centre, step, shape=(48, 56), **parameters):
    """A grid whose middle lies at a (latitude, longitude)."""
    earth = {} if "semi_major_axis" in parameters else {"earth_radius": 6371229.0}
    projection = MapProjection({"grid_mapping_name": name, **parameters, **earth})
    y, x = (
        middle + step * (np.arange(size) - (size - 1) / 2)
        for middle, size in zip(projection.to_plane(*centre), shape, strict=True)
    )
    return ProjectedGrid.ordered(projection, y, x)[0]


def lambert(centre=(50, 10), step=60e3, shape=(48, 56), meridian=-15.0, parallels=(35.0, 65.0)):
    return projected(
        "lambert_conformal_conic",
        centre,
        step,
        shape,
        standard_parallel=list(parallels),
        longitude_of_central_meridian=meridian,
        latitude_of_projection_origin=parallels[0],
    )


def stereographic(centre=(50, 10), step=60e3, shape=(48, 56), pole=90.0):
    return projected(
        "polar_stereographic",
        centre,
        step,
        shape,
        latitude_of_projection_origin=pole,
        straight_vertical_longitude_from_pole=-45.0,
        standard_parallel=pole * 2 / 3,
    )


def mercator(centre=(50, 10), step=90e3, shape=(48, 56)):
    parameters = {"longitude_of_projection_origin": 0.0, "standard_parallel": 20.0}
    return projected("mercator", centre, step, shape, **parameters)


def rotated(centre=(50, 10), step=0.55, shape=(48, 56)):
    pole = {"grid_north_pole_latitude": 39.25, "grid_north_pole_longitude": -162.0}
    return projected("rotated_latitude_longitude", centre, step, shape, **pole)


def curvilinear(grid):
    return CurvilinearGrid.ordered(*grid.places)[0]


EUROPE = {
    "latitude-longitude": LatLonGrid(np.arange(37, 63, 0.5), np.arange(-10, 30, 0.75)),
    "Lambert": lambert(),
    "stereographic": stereographic(),
    "Mercator": mercator(),
    "rotated": rotated(),
    "curvilinear": curvilinear(lambert(meridian=40.0)),
}
AWKWARD = {
    "north pole": stereographic((90, 0), shape=(49, 55)),
    "south pole": stereographic((-85, 30), pole=-90.0),
    "curvilinear pole": curvilinear(stereographic((88, 100))),
    "Lambert date line": lambert((-42, 178), meridian=170.0, parallels=(-30.0, -60.0)),
    "Mercator date line": mercator((5, 179)),
    "curvilinear date line": curvilinear(lambert((55, -179), meridian=170.0)),
}
