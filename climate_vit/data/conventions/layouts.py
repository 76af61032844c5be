"""The grid of a file's maps, from their horizontal coordinates, and the order of their cells."""

from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from climate_vit.errors import InputError
from climate_vit.grid import TOLERANCE, CurvilinearGrid, Grid, LatLonGrid

MOST_CELLS = 3601 * 7200
REGRID_ADVICE = "Regrid it first, for example with `cdo remapcon,r360x181`."
_SAME_DEGREES = 1e-4
_MOST_FOLDED = 0.01  # the share of cells; ocean models repeat some over land


@dataclass(frozen=True, eq=False)
class Layout:
    """A file's grid in canonical order, and which of its rows and columns give that order.

    `notes` say what was worked out, since the file did not state it. A `warning` names what could
    not be checked or used.
    """

    grid: Grid
    rows: np.ndarray
    columns: np.ndarray
    notes: tuple[str, ...] = ()
    warning: str | None = None

    @cached_property
    def north_angle(self) -> np.ndarray:
        """The grid's `north_angle` in radians, as a (row, column) map in the file's order."""
        angle = np.zeros((self.rows.max() + 1, self.columns.max() + 1), np.float32)
        angle[np.ix_(self.rows, self.columns)] = np.deg2rad(self.grid.north_angle)
        return angle

    @cached_property
    def largest_angle(self) -> float:
        """The degrees by which the grid's north and true north differ at most."""
        return float(np.abs(self.grid.north_angle).max())


def require_size(rows: int, columns: int, label: str) -> None:
    if not 0 < rows * columns <= MOST_CELLS:
        raise InputError(
            f"{label}: the grid has {rows}x{columns} points; from 1 to "
            f"{MOST_CELLS:,} (a globe at 0.05°) can be read. Crop or coarsen the file."
        )


def _require_degrees(latitude: np.ndarray, longitude: np.ndarray, label: str) -> None:
    if not (np.abs(latitude).max() < 90 + TOLERANCE and np.abs(longitude).max() <= 720):
        raise InputError(
            f"{label}: the latitudes or longitudes have missing values, or are not in degrees."
        )


def lat_lon_layout(latitude: np.ndarray, longitude: np.ndarray, label: str) -> Layout:
    """The layout of an axis of latitudes and one of longitudes."""
    require_size(latitude.size, longitude.size, label)
    _require_degrees(latitude, longitude, label)
    layout = _lat_lon_layout(Hashed(latitude), Hashed(longitude))
    if uneven := _unevenness(layout.grid):
        raise InputError(f"{label}: {uneven}. {REGRID_ADVICE}")
    return layout


def _unevenness(grid: Grid) -> str | None:
    for name, axis in zip(("latitude", "longitude"), grid.places, strict=True):
        gaps = np.diff(axis.ravel())
        # Gaussian latitudes are uneven by 1 %, and by more where a model adds rows at the poles.
        allowed = 2.1 if name == "latitude" else 1.1
        if gaps.size and not gaps.max() < allowed * gaps.min():
            return (
                f"the {name} axis is uneven, with spacings from {gaps.min():g}° to {gaps.max():g}°"
            )
    return None


def layout_of_places(
    latitude: np.ndarray,
    longitude: np.ndarray,
    descending: tuple[bool, bool],
    warning: str | None,
    label: str,
) -> Layout:
    """The layout of (row, column) places. A mesh of parallels and meridians is recognised.

    `descending` says whether the file's y and x run backwards, which winds along them do not.
    """
    _require_degrees(latitude, longitude, label)
    if is_mesh(latitude, longitude):
        layout = _lat_lon_layout(Hashed(latitude[:, 0]), Hashed(longitude[0]))
        if not _unevenness(layout.grid):
            return layout
    places = Hashed(latitude), Hashed(longitude)
    curved = min(latitude.shape) > 1 and _curvilinear_layout(*places, descending, warning)
    if not curved:
        raise InputError(
            f"{label}: the 2-D latitudes and longitudes form no grid of at least 2x2 cells in "
            f"which neighbours in the file are neighbours on the globe. {REGRID_ADVICE}"
        )
    return curved


def is_mesh(latitude: np.ndarray, longitude: np.ndarray) -> bool:
    """Whether every row is a parallel, and every column a meridian."""
    return bool(max(np.ptp(latitude, 1).max(), np.ptp(longitude, 0).max()) < _SAME_DEGREES)


class Hashed:
    """An array as the key of a cache. Layouts are cached so that files on one grid share one."""

    def __init__(self, values: np.ndarray) -> None:
        self.values = values.copy()

    def __hash__(self) -> int:
        return hash(self.values.tobytes())

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Hashed)
            and self.values.dtype == other.values.dtype
            and np.array_equal(self.values, other.values, equal_nan=True)
        )


@lru_cache(maxsize=64)
def _lat_lon_layout(latitude: Hashed, longitude: Hashed) -> Layout:
    return Layout(*LatLonGrid.ordered(latitude.values, longitude.values))


@lru_cache(maxsize=8)
def _curvilinear_layout(
    latitude: Hashed, longitude: Hashed, descending: tuple[bool, bool], warning: str | None
) -> Layout | None:
    up, right = (
        np.arange(count)[:: -1 if descends else 1]
        for count, descends in zip(latitude.values.shape, descending, strict=True)
    )
    cells = np.ix_(up, right)
    grid, rows, columns = CurvilinearGrid.ordered(latitude.values[cells], longitude.values[cells])
    if grid.folded.mean() > _MOST_FOLDED:
        return None
    return Layout(grid, up[rows], right[columns], warning=warning)
