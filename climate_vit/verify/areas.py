"""Area-weighted means over regions."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np

from climate_vit.errors import InputError
from climate_vit.grid import Grid, area_weights
from climate_vit.regions import NAMED, Region, parse_region

WHOLE = Region("all", ((-90, 90),))


def regions_for(grid: Grid, asked: Sequence[str]) -> list[Region]:
    """The whole grid, the named regions that it covers, and the user's: `[NAME=]REGION`."""
    regions = {r.name: r for r in (WHOLE, *NAMED.values()) if r is WHOLE or r.is_covered_by(grid)}
    for text in asked:
        name, _, spelt = text.rpartition("=")
        if spelt == WHOLE.name and not name:
            continue
        region = parse_region(spelt, "--region")
        region = Region(name or region.name, region.bands, region.west, region.east)
        if not region.is_covered_by(grid):
            raise InputError(
                f"--region {text} is not covered by the grid, {grid}, or holds none of its points. "
                "Give a box within it, as NAME=south,north,west,east."
            )
        if (NAMED | regions).get(region.name, region) != region:
            raise InputError(f"--region {text}: the name '{region.name}' is taken. Choose another.")
        regions[region.name] = region
    return list(regions.values())


class Weighting(Protocol):
    """How the places that are scored, cells or stations, count in each region."""

    names: list[str]

    def mean(self, values: np.ndarray) -> np.ndarray:
        """(..., place) to (..., region), over the places that are not NaN."""

    def sum(self, values: np.ndarray) -> np.ndarray:
        """(..., place) to (..., region), weighted."""


class Areas:
    """The cells of a grid, weighted by their areas or, unless `weighted`, all alike."""

    def __init__(self, grid: Grid, regions: Sequence[Region], weighted: bool = True) -> None:
        self.grid, self.regions, self.names = grid, regions, [region.name for region in regions]
        self._rows = np.stack([region.rows(grid) for region in regions], 1).astype(float)
        if weighted:
            self._rows *= area_weights(grid.latitude)[:, None]
        self._columns = np.stack([region.columns(grid) for region in regions], 1).astype(float)
        self._totals = self._rows.sum(0) * self._columns.sum(0)

    def mean(self, values: np.ndarray) -> np.ndarray:
        sums = self.sum(values)
        if not np.isnan(sums).any():
            return np.asarray(sums / self._totals)
        present = ~np.isnan(values)
        with np.errstate(invalid="ignore"):
            return np.asarray(self.sum(np.where(present, values, 0)) / self.sum(present))

    def sum(self, values: np.ndarray) -> np.ndarray:
        by_row = values.reshape(-1, self.grid.shape[1]) @ self._columns
        return np.asarray(
            (by_row.reshape(*values.shape[:-1], *self._rows.shape) * self._rows).sum(-2)
        )
