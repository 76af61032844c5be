"""A scenario as a model reads it: each forcing, and what the ocean remembers of it."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
from scipy.optimize import nnls
from scipy.signal import lfilter

from climate_vit.channels import Channel
from climate_vit.console import log
from climate_vit.data.assembly.yearly_forcings import YearlyForcings, years_of
from climate_vit.errors import InputError, listing
from climate_vit.grid import Grid
from climate_vit.times import EQUAL_MONTHS, YEAR, among

# A forcing itself, and its running means with these time constants in years. The first and the last
# are those of the upper and the deep ocean in two-layer energy balance models.
MEMORIES = {"": 0.0, "fast": 4.0, "decadal": 30.0, "slow": 220.0}

# Shares of a forcing's range.
_EXACT_SUM, _ROUNDED_SUM, _LARGEST_JUMP = 0.002, 0.005, 0.05


@dataclass(frozen=True)
class ForcingHistory:
    """The forcings of the first training run, which the model's card keeps.

    means: (year, forcing), from `first_year` to the run's end
    mapped: the forcings that came as maps
    totals: for each forcing that is a sum of others, those others
    """

    first_year: int
    means: list[list[float]]
    mapped: list[str]
    totals: dict[str, list[str]]

    @classmethod
    def of(cls, forcings: YearlyForcings, last_year: int) -> "ForcingHistory":
        years, means = _unbroken(forcings)
        means = means[: max(last_year + 1 - years[0], 1)]
        names = [channel.name for channel in forcings.channels]
        return cls(int(years[0]), means.tolist(), list(forcings.maps), _totals(names, means))

    @classmethod
    def from_facts(cls, facts: Mapping[str, Any]) -> "ForcingHistory":
        return cls(**facts["history"])

    def to_facts(self) -> dict[str, Any]:
        return {"history": asdict(self)}


class Scenario:
    """An `InputReader` of forcings, for each time of the years that they cover.

    Its channels are the forcings' area means under each of `MEMORIES` in turn, and then their maps.
    Every scenario begins at rest in the first year of `history`, and takes from it the years
    before its own.

    years, means: as in `YearlyForcings`, from that year on
    """

    calendar = EQUAL_MONTHS

    def __init__(
        self, forcings: YearlyForcings, history: ForcingHistory, grid: Grid, step: int, offset: int
    ) -> None:
        self.label, self.grid = forcings.label, grid
        if lacking := [name for name in history.mapped if name not in forcings.maps]:
            raise InputError(
                f"{self.label} has {listing(lacking)} as a series, and the model reads it as maps. "
                "Give maps."
            )
        own_years, own_means = _unbroken(forcings)
        _require_totals(forcings, history)
        first = max(int(own_years[0]), history.first_year)
        if own_years[-1] < first:
            raise InputError(
                f"{self.label} ends in {own_years[-1]}, before the model's first year, {first}. "
                "Give later years."
            )
        own_means = own_means[own_years >= first]
        self.means = np.concatenate([_earlier(forcings, history, first, own_means[0]), own_means])
        self.years = history.first_year + np.arange(len(self.means))
        at_rest = np.array(history.means[0])
        self._series = np.concatenate(
            [at_rest + _running_mean(self.means - at_rest, n) for n in MEMORIES.values()], axis=1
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
    return np.asarray(lfilter([1 - kept], [1, -kept], values, axis=0))


def _unbroken(forcings: YearlyForcings) -> tuple[np.ndarray, np.ndarray]:
    """The years and the means, from the first year that has all forcings to the last."""
    known = np.isfinite(forcings.means)
    whole = np.flatnonzero(known.all(1))
    first, last = whole[[0, -1]] if len(whole) else (0, len(known) - 1)

    def lack(rows: slice) -> str:
        names = [c for c, has in zip(forcings.channels, known[rows].all(0), strict=True) if not has]
        years = forcings.years[rows][~known[rows].all(1)]
        return f"{forcings.label} lacks {listing(names, 4)} in {listing(years, 3)}"

    if len(whole) <= last - first:
        raise InputError(
            f"{lack(slice(first, last + 1))}. The climate of a year depends on every year before "
            "it, so fill the gap, for example by interpolation."
        )
    if last < len(known) - 1:
        log.warning(f"{lack(slice(last, None))}, so the scenario ends in {forcings.years[last]}.")
    return forcings.years[first : last + 1], forcings.means[first : last + 1]


def _earlier(
    forcings: YearlyForcings, history: ForcingHistory, year: int, values: np.ndarray
) -> np.ndarray:
    """The history before a scenario's first `year`, if its `values` then continue that."""
    means, count = np.array(history.means), year - history.first_year
    if not count:
        return means[:0]
    span = f"{history.first_year} to {year - 1}"
    cause = f"the first training run ends in {history.first_year + len(means) - 1}"
    if count <= len(means):
        steps = np.abs(np.diff(means, axis=0)).max(0, initial=0)
        jumps = np.abs(values - means[count - 1]) > 2 * steps + _LARGEST_JUMP * np.ptp(means, 0)
        if not jumps.any():
            log.info(f"{forcings.label} begins in {year}, so {span} are as in the first run.")
            return means[:count]
        names = [channel for channel, jump in zip(forcings.channels, jumps, strict=True) if jump]
        cause = f"its {listing(names, 4)} does not continue that of the first training run"
    raise InputError(
        f"{forcings.label} lacks the years {span}, and {cause}. The climate of a year depends on "
        "every year before it, so add them, in the same file or beside it."
    )


def _totals(names: list[str], means: np.ndarray) -> dict[str, list[str]]:
    """The columns of (year, forcing) means that are sums of others, as in the IPCC's tables."""
    totals = {}
    for column, name in enumerate(names if len(means) > 2 * len(names) > 4 else []):
        others = np.where(np.arange(len(names)) == column, 0.0, means)
        parts = nnls(others, means[:, column], maxiter=100 * len(names))[0] > 0.5
        error = np.abs(others[:, parts].sum(1) - means[:, column]).max()
        if parts.sum() > 1 and error < _EXACT_SUM * np.ptp(means[:, column]):
            totals[name] = [part for part, is_part in zip(names, parts, strict=True) if is_part]
    return totals


def _require_totals(forcings: YearlyForcings, history: ForcingHistory) -> None:
    """The model cannot know whether to follow a total or its parts, where they disagree."""
    names = [channel.name for channel in forcings.channels]
    for total, parts in history.totals.items():
        column = names.index(total)
        summed = forcings.means[:, [names.index(part) for part in parts]].sum(1)
        allowed = _ROUNDED_SUM * np.ptp(np.array(history.means)[:, column])
        for row in np.flatnonzero(np.abs(summed - forcings.means[:, column]) > allowed)[:1]:
            raise InputError(
                f"{forcings.label}: {total} is {forcings.means[row, column]:.4g} in "
                f"{forcings.years[row]}, but its parts add up to {summed[row]:.4g}. In training, "
                f"it was the sum of {listing(parts, 40)}. Change a total with its parts."
            )
