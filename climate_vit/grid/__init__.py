"""Grids and regions. Code outside this package asks a `Grid`, and does not read its axes."""

from typing import Any

from climate_vit.grid.axis import cell_edges
from climate_vit.grid.base import Grid
from climate_vit.grid.curvilinear import CurvilinearGrid
from climate_vit.grid.latlon import LatLonGrid, as_lat_lon
from climate_vit.grid.projected import ProjectedGrid
from climate_vit.grid.projection import MapProjection
from climate_vit.grid.regions import NAMED, TOLERANCE, Region, parse_region

__all__ = [
    "KINDS",
    "NAMED",
    "TOLERANCE",
    "CurvilinearGrid",
    "Grid",
    "LatLonGrid",
    "MapProjection",
    "ProjectedGrid",
    "Region",
    "as_lat_lon",
    "cell_edges",
    "grid_from_json",
    "parse_region",
]

# By the `kind` in a grid's stored form. A latitude-longitude grid stores none.
KINDS: dict[str | None, type[Grid]] = {
    None: LatLonGrid,
    "projected": ProjectedGrid,
    "curvilinear": CurvilinearGrid,
}


def grid_from_json(stored: dict[str, Any]) -> Grid:
    """The grid, of any kind, whose `to_json` gave this."""
    return KINDS[stored.get("kind")].from_json(stored)
