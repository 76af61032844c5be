"""Area-weighted means over regions."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

import numpy as np

from climate_vit.errors import InputError
from climate_vit.grid import NAMED, Grid, Region, parse_region
from climate_vit.grid.plane import PlaneGrid
from climate_vit.options import FLAG

WHOLE = Region("all", ((-90, 90),))


def regions_for(grid: Grid, asked: Sequence[str], sources: Iterable[Grid] = ()) -> list[Region]:
    """The whole grid, the named regions that it covers, and the user's: `[NAME=]REGION`.

    `sources` are the grids that were regridded to it. A projected one may leave its corners empty.
    """
    grids = [grid, *(each for each in dict.fromkeys(sources) if isinstance(each, PlaneGrid))]
    covered = [each for each in NAMED.values() if all(g.covers_region(each) for g in grids)]
    regions = {region.name: region for region in (WHOLE, *covered)}
    for text in asked:
        name, _, spelt = text.rpartition("=")
        if spelt == WHOLE.name and not name:
            continue
        region = parse_region(spelt, FLAG.regions)
        region = replace(region, name=name or region.name)
        if short := [each for each in grids if not each.covers_region(region)]:
            raise InputError(
                f"{FLAG.regions} {text} is not covered by the grid, {short[0]}, or holds none of "
                "its points. Give a box within it, as NAME=south,north,west,east."
            )
        if (NAMED | regions).get(region.name, region) != region:
            raise InputError(f"{FLAG.regions} {text}: the name is taken. Choose another.")
        regions[region.name] = region
    return list(regions.values())


class Weighting:
    """Means over regions of the places that are scored, which are cells or stations.

    sum: from (..., place) to the weighted sums, (..., region)
    totals: the sum of each region's weights
    """

    def __init__(
        self, names: list[str], sums: Callable[[np.ndarray], np.ndarray], totals: np.ndarray
    ) -> None:
        self.names, self.sum, self._totals = names, sums, totals

    def mean(self, values: np.ndarray) -> np.ndarray:
        """(..., place) to (..., region), over the places that are not NaN."""
        sums = self.sum(values)
        if not np.isnan(sums).any():
            return np.asarray(sums / self._totals)
        present = ~np.isnan(values)
        with np.errstate(invalid="ignore"):
            return np.asarray(self.sum(np.where(present, values, 0)) / self.sum(present))


class Areas(Weighting):
    """The cells of a grid, weighted by their areas."""

    def __init__(self, grid: Grid, regions: Sequence[Region]) -> None:
        self.grid, self.regions = grid, regions
        sums = grid.region_sums(regions)
        super().__init__([region.name for region in regions], sums, sums.totals)


def cell_weights(grid: Grid) -> np.ndarray:
    """(cell): the relative areas, with mean 1."""
    return np.broadcast_to(grid.areas, grid.shape).ravel()
