"""The projection and axes of a GRIB message on a projected or rotated grid."""

from typing import Any

import numpy as np
import xarray as xr

from climate_vit.data.conventions.grid_mappings import grib_mapping, projections_of
from climate_vit.data.conventions.projected_layouts import MOST_OFFSET
from climate_vit.errors import InputError
from climate_vit.grid import MapProjection
from climate_vit.grid.projection import AZIMUTHAL

# ecCodes' own places ignore the scanning mode on some of these, and the earth's shape on others.
PLANE_GRID_TYPES = ("lambert", "polar_stereographic", "mercator", "rotated_ll", AZIMUTHAL)
_WINDS_ALONG_GRID = 8  # in WMO flag table 3.3


def on_plane(dataset: xr.Dataset, message: Any, label: str) -> xr.Dataset:
    """A dataset whose axes only count the cells, with the axes and projection of its message."""
    projection = _projection(message, label)
    y, x = _rotated_axes(message) if projection.is_rotated else _axes(message, projection, label)
    coordinates = projection.coordinates(y, x)
    # ecCodes has no key for this flag on a polar stereographic grid of edition 2.
    is_along_grid = bool(message["resolutionAndComponentFlags"] & _WINDS_ALONG_GRID)
    for variable in dataset.values():
        variable.attrs["GRIB_uvRelativeToGrid"] = int(is_along_grid)
    counts = dict(zip(("latitude", "longitude"), projection.dims, strict=True))
    return dataset.drop_vars(list(counts)).rename_dims(counts).assign_coords(coordinates)


def _projection(message: Any, label: str) -> MapProjection:
    mapping = grib_mapping(message)
    is_mercator = message["gridType"] == "mercator"
    if mapping is None or (is_mercator and message["orientationOfTheGridInDegrees"] % 180):
        raise InputError(
            f"{label}: the {message['gridType']} grid of {message['shortName']} is turned about "
            "its own axis, which cannot be read. Regrid it first."
        )
    try:
        (projection,) = projections_of(mapping | _earth(message), 1.0)
    except ValueError as error:
        raise InputError(f"{label}: the GRIB grid cannot be used: {error}.") from None
    return projection


def _rotated_axes(message: Any) -> tuple[np.ndarray, np.ndarray]:
    """y and x in the order of the scan, from the corners: the increments are rounded, or absent."""
    (south, first), (north, last) = _point(message, "First"), _point(message, "Last")
    right = 1 - 2 * message["iScansNegatively"]
    x = np.linspace(0, right * (right * (last - first) % 360), message["Nx"])
    return np.linspace(south, north, message["Ny"]), (first + 180) % 360 - 180 + x


def _axes(message: Any, projection: MapProjection, label: str) -> tuple[np.ndarray, np.ndarray]:
    """y and x in the order of the scan, from the first point and the grid lengths."""
    period = projection.period
    if projection.name == AZIMUTHAL:
        y_step, x_step = (message[f"{xy}DirectionGridLengthInMillimetres"] / 1000 for xy in "yx")
    else:
        y_step, x_step = (message[f"D{letter}InMetres"] for letter in ("ji" if period else "yx"))
    y, x = projection.to_plane(*_point(message, "First"))
    y = y + (2 * message["jScansPositively"] - 1) * y_step * np.arange(message["Ny"])
    x = x + (1 - 2 * message["iScansNegatively"]) * x_step * np.arange(message["Nx"])
    if period:  # only Mercator's grids state their last point too
        last_y, last_x = projection.to_plane(*_point(message, "Last"))
        across = (last_x - x[-1] + period / 2) % period - period / 2
        if (offset := np.hypot((last_y - y[-1]) / y_step, across / x_step)) > MOST_OFFSET:
            raise InputError(
                f"{label}: the Mercator grid of {message['shortName']} disagrees with its own last "
                f"point by {offset:.3g} cells, and over half a cell is refused. Correct its grid "
                "lengths or its corners, for example with `grib_set`."
            )
    return y, x


def _point(message: Any, which: str) -> tuple[float, float]:
    return (
        message[f"latitudeOf{which}GridPointInDegrees"],
        message[f"longitudeOf{which}GridPointInDegrees"],
    )


def _earth(message: Any) -> dict[str, float]:
    if not message["earthIsOblate"]:
        return {"earth_radius": message["radius"]}
    return {
        "semi_major_axis": message["earthMajorAxisInMetres"],
        "semi_minor_axis": message["earthMinorAxisInMetres"],
    }
