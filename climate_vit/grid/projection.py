"""A map projection or a rotated pole, as CF's grid mapping describes it, through pyproj."""

import json
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from climate_vit.grid.base import Coordinate

if TYPE_CHECKING:
    import pyproj

GRID_MAPPING = "crs"  # the variable that holds a file's projection
LAMBERT, STEREOGRAPHIC = "lambert_conformal_conic", "polar_stereographic"
MERCATOR, ROTATED = "mercator", "rotated_latitude_longitude"
AZIMUTHAL = "lambert_azimuthal_equal_area"
_TITLES = {
    LAMBERT: "Lambert conformal",
    MERCATOR: "Mercator",
    ROTATED: "rotated pole",
    AZIMUTHAL: "Lambert azimuthal",
}


@dataclass(frozen=True)
class MapProjection:
    """The way between the globe and a plane, whose axes are in metres or in rotated degrees.

    `attributes` are those of a CF grid mapping, the earth's shape included, as plain values.
    A projection that CF cannot describe has only `crs_wkt`.
    """

    attributes: dict[str, Any]

    def __hash__(self) -> int:
        return hash(json.dumps(self.attributes, sort_keys=True))

    @property
    def name(self) -> str:
        """CF's `grid_mapping_name`, if it has one."""
        return str(self.attributes.get("grid_mapping_name", "projected"))

    @property
    def is_rotated(self) -> bool:
        return self.name == ROTATED

    @cached_property
    def crs(self) -> "pyproj.CRS":
        import pyproj

        # Without a prime meridian's longitude, pyproj searches its database for half a second.
        return pyproj.CRS.from_cf({"longitude_of_prime_meridian": 0.0} | self.attributes)

    @cached_property
    def _transformer(self) -> "pyproj.Transformer":
        import pyproj

        # Models take latitudes on their own sphere for true ones, so no datum is shifted.
        return pyproj.Transformer.from_crs(self.crs.source_crs, self.crs, always_xy=True)

    def to_plane(self, latitude: Any, longitude: Any) -> tuple[np.ndarray, np.ndarray]:
        """The points' y and x, which are infinite where the plane has no place for them."""
        return self._transform(latitude, longitude, "FORWARD")

    def to_globe(self, y: Any, x: Any) -> tuple[np.ndarray, np.ndarray]:
        """The points' latitudes and longitudes."""
        return self._transform(y, x, "INVERSE")

    def _transform(self, north: Any, east: Any, direction: str) -> tuple[np.ndarray, np.ndarray]:
        north, east = np.broadcast_arrays(north, east)
        x, y = self._transformer.transform(east, north, direction=direction)
        return np.reshape(y, north.shape), np.reshape(x, north.shape)

    @cached_property
    def period(self) -> float | None:
        """The distance along x after which the same places come again, if they do."""
        if self.name != MERCATOR:
            return 360.0 if self.is_rotated else None
        middle = self.attributes.get("longitude_of_projection_origin", 0.0)
        return 4 * float(np.ptp(self.to_plane(0.0, [middle, middle + 90.0])[1]))

    @property
    def dims(self) -> tuple[str, str]:
        return ("rlat", "rlon") if self.is_rotated else ("y", "x")

    def coordinates(self, y: np.ndarray, x: np.ndarray) -> dict[str, Coordinate]:
        """The two axes and the grid mapping, as a CF file has them."""
        names, units = ("projection_y_coordinate", "projection_x_coordinate"), "m"
        if self.is_rotated:
            names, units = ("grid_latitude", "grid_longitude"), "degrees"
        axes: dict[str, Coordinate] = {
            dim: ((dim,), values, {"standard_name": name, "units": units, "axis": letter})
            for dim, values, name, letter in zip(self.dims, (y, x), names, "YX", strict=True)
        }
        return axes | {GRID_MAPPING: ((), np.array(0, np.int32), dict(self.attributes))}

    def __str__(self) -> str:
        return _TITLES.get(self.name, self.name.replace("_", " "))
