"""Finding the centres of low pressure on a map."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from climate_vit.grid import Grid
from climate_vit.grid.interpolation import Interpolator, Spline
from climate_vit.synoptic.places import (
    EARTH_RADIUS_KM,
    Place,
    bearing_and_distance,
    distance_km,
    travelled,
)

_KM_PER_DEGREE = np.pi * EARTH_RADIUS_KM / 180
# A centre is the lowest point within the first radius. Its depth is measured against the second.
_CORE_KM, _SURROUNDINGS_KM = 100.0, 500.0
LEAST_DEPTH = 100.0  # Pa
_BEARINGS = np.arange(0.0, 360.0, 15.0)


@dataclass(frozen=True)
class Low:
    """A centre of low `pressure`, in Pa. If `at_edge`, its true centre lies beyond the data."""

    place: Place
    pressure: float
    at_edge: bool = False

    def __str__(self) -> str:
        rounded = Place(round(self.place.latitude, 1), round(self.place.longitude, 1))
        return f"{self.pressure / 100:.0f} hPa at {rounded}"


def lows_near(grid: Grid, pressure: np.ndarray, place: Place, radius: float) -> list[Low]:
    """The lows within `radius` km of a place, nearest first. `pressure` is (row, column), in Pa."""
    spacing = _KM_PER_DEGREE * grid.row_spacing
    surroundings = max(_SURROUNDINGS_KM, 2 * spacing)
    within = _cells_within(grid, place, radius + surroundings + 4 * spacing)
    rows, columns = np.flatnonzero(within.any(1)), np.flatnonzero(within.any(0))
    if len(rows) < 3:
        return []
    block = _bounding(rows), slice(None) if grid.periodic else _bounding(columns)
    grid, pressure = grid.part(*block), pressure[block]
    rows, columns, at_edge = _local_minima(grid, pressure)
    latitude, longitude = grid.place_of(rows, columns)
    near = bearing_and_distance(place, latitude, longitude)[1] <= radius + spacing
    latitude, longitude, at_edge = latitude[near], longitude[near], at_edge[near]
    central = pressure[rows, columns][near]

    def rise(distance: float) -> np.ma.MaskedArray:
        """(low, bearing): how much higher the pressure is on a ring round each centre."""
        ring = Interpolator(
            grid, *travelled(latitude[:, None], longitude[:, None], _BEARINGS, distance)
        )
        values = ring.bilinear(pressure) - central[:, None]
        return np.ma.masked_where(np.isnan(values) | ~ring.inside, values)

    is_core = rise(_CORE_KM).min(1).filled(0) >= 0
    is_deep = rise(surroundings).mean(1).filled(np.inf) >= LEAST_DEPTH
    spline = Spline(grid, pressure)
    lows: list[Low] = []
    for n in sorted(np.flatnonzero(is_core & is_deep), key=lambda n: central[n]):
        cell = Low(Place(float(latitude[n]), float(longitude[n])), float(central[n]), at_edge=True)
        low = cell if at_edge[n] else _refined(grid, spline, cell.place, spacing)
        # On a fine grid a low has many minima, and its centre is the deepest.
        if low.at_edge or all(
            distance_km(low.place, other.place) > _CORE_KM for other in lows if not other.at_edge
        ):
            lows.append(low)
    distances = [distance_km(place, low.place) for low in lows]
    return [lows[n] for n in np.argsort(distances) if distances[n] <= radius]


def _cells_within(grid: Grid, place: Place, radius: float) -> np.ndarray:
    """(row, column): the cells within `radius` km of a place."""
    (latitude, longitude), (north, east) = map(np.deg2rad, grid.places), np.deg2rad(place)
    cosine = np.cos(latitude) * np.cos(north) * np.cos(longitude - east)
    cosine += np.sin(latitude) * np.sin(north)
    return np.asarray(cosine >= np.cos(min(radius / EARTH_RADIUS_KM, np.pi)))


def _bounding(indexes: np.ndarray) -> slice:
    return slice(indexes[0], indexes[-1] + 1)


def _local_minima(grid: Grid, pressure: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Rows and columns of the cells with no lower neighbour, and whether they lack a neighbour."""
    south, north = grid.poles
    sides = "wrap" if grid.periodic else "nearest"
    missing = np.isnan(pressure)
    known = np.where(missing, np.inf, pressure)
    lowest = ~missing & (known == ndimage.minimum_filter(known, 3, mode=("nearest", sides)))
    at_edge = ndimage.maximum_filter(missing, 3, mode=("nearest", sides))
    if not grid.periodic:
        at_edge[:, [0, -1]] = True
    for row, next_row, at_pole in ((0, 1, south), (-1, -2, north)):
        if at_pole:
            # The cells round a pole are all neighbours.
            first = known[row].argmin()
            only = lowest[row, first] and known[row, first] <= known[next_row].min()
            lowest[row] = False
            lowest[row, first] = only
        else:
            at_edge[row] = True
    rows, columns = np.nonzero(lowest)
    return rows, columns, at_edge[rows, columns]


def _refined(grid: Grid, spline: Spline, place: Place, spacing: float) -> Low:
    """The spline's minimum near a cell, sought on ever finer meshes, square on the ground."""
    east, north = np.meshgrid(*2 * [np.linspace(-1, 1, 13)])
    bearing, distance = np.degrees(np.arctan2(east, north)).ravel(), np.hypot(east, north).ravel()
    for half_width in (0.75 * spacing, spacing / 8, spacing / 48):
        latitude, longitude = travelled(*place, bearing, half_width * distance)
        values = spline.at(Interpolator(grid, latitude, longitude))
        lowest = np.nanargmin(values)
        place = Place(float(latitude[lowest]), float(longitude[lowest]))
    return Low(place, float(values[lowest]))


def greatest_near(grid: Grid, values: np.ndarray, place: Place, radius: float) -> float:
    """The greatest value of a (row, column) map within `radius` km; NaN if it has none there."""
    return float(np.fmax.reduce(values[_cells_within(grid, place, radius)], initial=np.nan))
