"""A scenario as a model reads it: each forcing, and what the ocean remembers of it."""

import numpy as np
import scipy  # its subpackages load on first use; every rollout imports this module

from climate_vit.channels import Channel
from climate_vit.data.assembly.yearly_forcings import YearlyForcings, years_of
from climate_vit.errors import InputError, listing
from climate_vit.grid import Grid
from climate_vit.selection.history import ForcingHistory, rounding_of
from climate_vit.times import EQUAL_MONTHS, YEAR, among

# A forcing itself, and its running means with these time constants in years. The first and the last
# are those of the upper and the deep ocean in two-layer energy balance models.
MEMORIES = {"": 0.0, "fast": 4.0, "decadal": 30.0, "slow": 220.0}


class Scenario:
    """An `InputReader` of forcings, for each time of the years that they cover.

    Its channels are the forcings' `effects` under each of `MEMORIES`, and then their maps.
    Every scenario begins at rest in the first year of `history`, and takes from it the years
    before its own.

    years, means: as in `YearlyForcings`, from that year on
    rounding: the largest error that the decimals of its table leave
    """

    calendar = EQUAL_MONTHS

    def __init__(
        self, forcings: YearlyForcings, history: ForcingHistory, grid: Grid, step: int, offset: int
    ) -> None:
        self.label, self.grid, self.rounding = forcings.label, grid, rounding_of(forcings.means)
        history.require_alike(forcings)
        first = max(int(forcings.years[0]), history.first_year)
        if forcings.years[-1] < first:
            raise InputError(
                f"{self.label} ends in {forcings.years[-1]}, before the model's first year, "
                f"{first}. Give later years."
            )
        own_means = forcings.means[forcings.years >= first]
        self.means = np.concatenate([history.before(forcings), own_means])
        self.years = history.first_year + np.arange(len(self.means))
        effects, at_rest = history.effects(self.means), history.effects(np.array(history.means[0]))
        self._series = np.concatenate(
            [at_rest + _running_mean(effects - at_rest, n) for n in MEMORIES.values()], axis=1
        ).astype(np.float32)
        self._maps = [forcings.maps[name] for name in history.mapped]
        self._first_map_year = int(forcings.years[0])
        self.channels = (
            *(Channel(f"{kind} {c}".strip()) for kind in MEMORIES for c in forcings.channels),
            *(Channel(f"map of {name}") for name in history.mapped),
        )
        self.times = np.arange((first - 1970) * YEAR + offset, (self.years[-1] - 1969) * YEAR, step)

    def holds(self, times: np.ndarray) -> np.ndarray:
        return among(times, self.times)

    def read(self, times: np.ndarray) -> np.ndarray:
        years = times // YEAR + 1970
        values = np.empty((len(times), len(self.channels), *self.grid.shape), np.float32)
        count = self._series.shape[1]
        values[:, :count] = self._series[years - self.years[0], :, None, None]
        for place, maps in enumerate(self._maps, count):
            values[:, place] = maps[years - self._first_map_year]
        return values

    def require_years(self, times: np.ndarray, run: str) -> None:
        """Refuse a run that has years without forcings."""
        if len(lacking := np.unique(years_of(times[~self.holds(times)], self.calendar))):
            first, last = years_of(self.times[[0, -1]], self.calendar)
            raise InputError(
                f"{self.label} lacks {listing(lacking, 3)} of the years of {run}. It gives {first} "
                f"to {last}. Add the other years, or choose fewer with data.train and data.val."
            )


def _running_mean(values: np.ndarray, years: float) -> np.ndarray:
    """(year, forcing), weighted exponentially into the past, where it was 0."""
    kept = np.exp(-1 / years) if years else 0.0
    return np.asarray(scipy.signal.lfilter([1 - kept], [1, -kept], values, axis=0))
