"""The forcings of the first training run, which every other scenario is read against."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import scipy  # its subpackages load on first use; every rollout imports this module

from climate_vit.channels import Channel
from climate_vit.console import log
from climate_vit.data.assembly.yearly_forcings import YearlyForcings
from climate_vit.data.conventions.units import conversion
from climate_vit.errors import InputError, listing
from climate_vit.model.pairing import Pairing

_AT_REST = 1850  # CMIP's historical runs begin then, from a climate in balance
_SAME_SUM, _LARGEST_JUMP = 0.002, 0.05  # shares of a forcing's range
# What a forcing that states no unit is judged by.
_MOST_RADIATIVE, _MOST_PREINDUSTRIAL = 30.0, 1.0  # W m-2
_MOST_RISE_OF_CONCENTRATION = 8  # times its least value
_CONCENTRATION_UNITS = ("ppm", "ppb", "ppt", "1e-", "1.e-", "mol")


@dataclass(frozen=True)
class ForcingHistory:
    """A model's card keeps this. The lists of names are of forcings.

    means: (year, forcing), from `first_year` to the run's end
    mapped: those that came as maps
    totals: for each that is a sum of others, those others
    is_radiative: whether all are in W m-2, so that they add up
    are_concentrations: for each, whether its effect grows with its logarithm
    """

    first_year: int
    means: list[list[float]]
    mapped: list[str]
    totals: dict[str, list[str]]
    is_radiative: bool
    are_concentrations: list[bool]

    @classmethod
    def of(cls, forcings: YearlyForcings, run_years: np.ndarray) -> "ForcingHistory":
        first_year = int(np.clip(min(_AT_REST, run_years[0]), *forcings.years[[0, -1]]))
        is_kept = (first_year <= forcings.years) & (
            forcings.years <= max(run_years[-1], first_year)
        )
        names, means = list(map(str, forcings.channels)), forcings.means[is_kept]
        is_radiative = all(map(_is_radiative, forcings.channels, means.T))
        are_concentrations = [
            not is_radiative and _is_concentration(channel, values)
            for channel, values in zip(forcings.channels, means.T, strict=True)
        ]
        if logarithmic := np.array(names)[are_concentrations].tolist():
            log.info(f"Read as concentrations, by their logarithm: {listing(logarithmic, 40)}.")
        totals, mapped = _totals(names, means), list(forcings.maps)
        return cls(first_year, means.tolist(), mapped, totals, is_radiative, are_concentrations)

    @classmethod
    def stored_in(cls, pairing: Pairing) -> "ForcingHistory":
        return cls(**pairing.facts["history"])

    def to_facts(self) -> dict[str, Any]:
        return {"history": asdict(self)}

    def effects(self, means: np.ndarray) -> np.ndarray:
        """(..., forcing): the values that a response is linear in."""
        return np.log(means, out=means.copy(), where=self.are_concentrations)

    def require_alike(self, forcings: YearlyForcings) -> None:
        """Refuse forcings of another kind, and a total that disagrees with its parts."""
        label, names = forcings.label, list(map(str, forcings.channels))
        if lacking := [name for name in self.mapped if name not in forcings.maps]:
            raise InputError(
                f"{label} has {listing(lacking)} as a series, and the model reads maps. Give maps."
            )
        for row, column in np.argwhere((forcings.means <= 0) & self.are_concentrations)[:1]:
            raise InputError(
                f"{label}: {names[column]} is {forcings.means[row, column]:g} in "
                f"{forcings.years[row]}, and the model reads it as a concentration, which began "
                f"at {self.means[0][column]:.4g} in training. Give it in the same unit."
            )
        for total, parts in self.totals.items():
            column = names.index(total)
            summed = forcings.means[:, [names.index(part) for part in parts]].sum(1)
            allowed = 2 * _SAME_SUM * np.ptp(np.array(self.means)[:, column])
            allowed += (len(parts) + 1) * rounding_of(forcings.means)
            for row in np.flatnonzero(np.abs(summed - forcings.means[:, column]) > allowed)[:1]:
                raise InputError(
                    f"{label}: {total} is {forcings.means[row, column]:.4g} in "
                    f"{forcings.years[row]}, but its parts add up to {summed[row]:.4g}. In "
                    f"training, it was the sum of {listing(parts, 40)}. Change a total with its "
                    "parts, since the model cannot know which of them to follow."
                )

    def before(self, forcings: YearlyForcings) -> np.ndarray:
        """(year, forcing): the years before a scenario's first, if it continues them."""
        means, year = np.array(self.means), int(forcings.years[0])
        count, span = year - self.first_year, f"{self.first_year} to {year - 1}"
        if count <= 0:
            return means[:0]
        cause = f"the first training run ends in {self.first_year + len(means) - 1}"
        if count <= len(means):
            allowed = 2 * np.abs(np.diff(means, axis=0)).max(0, initial=0)
            allowed += _LARGEST_JUMP * np.ptp(means, 0)
            jumps = np.abs(forcings.means[0] - means[count - 1]) > allowed
            if not jumps.any():
                log.info(f"{forcings.label} begins in {year}, so {span} are as in the first run.")
                return means[:count]
            names = listing(np.array(list(map(str, forcings.channels)))[jumps], 4)
            cause = f"does not continue the first training run's {names}"
        raise InputError(
            f"{forcings.label} lacks the years {span}, and {cause}. The climate of a year depends "
            "on every year before it, so add them, in the same file or beside it."
        )


def rounding_of(means: np.ndarray) -> float:
    """The largest error of a table that was saved with few decimals; 0 if it has many."""
    for decimals in (2, 3, 4):
        if np.allclose(means, means.round(decimals), rtol=2e-7, atol=0):
            return 0.5 * 10.0**-decimals
    return 0.0


def _is_radiative(channel: Channel, values: np.ndarray) -> bool:
    if channel.units:
        return conversion(channel.units, "W m-2") is not None
    return bool(abs(values).max() <= _MOST_RADIATIVE and abs(values).min() <= _MOST_PREINDUSTRIAL)


def _is_concentration(channel: Channel, values: np.ndarray) -> bool:
    """A greenhouse gas that nature emits too is well above 0 from the start."""
    has_its_unit = not channel.units or channel.units.lower().startswith(_CONCENTRATION_UNITS)
    return has_its_unit and bool(0 < values.max() < _MOST_RISE_OF_CONCENTRATION * values.min())


def _totals(names: list[str], means: np.ndarray) -> dict[str, list[str]]:
    """The columns of (year, forcing) means that are sums of others, as in the IPCC's tables."""
    totals: dict[str, list[str]] = {}
    if len(means) < 2 * len(names):  # so few years could add up by chance
        return totals
    for column, name in enumerate(names):
        others = np.where(np.arange(len(names)) == column, 0.0, means)
        parts = scipy.optimize.nnls(others, means[:, column], maxiter=100 * len(names))[0] > 0.5
        error = np.abs(others[:, parts].sum(1) - means[:, column]).max()
        if parts.sum() > 1 and error < _SAME_SUM * np.ptp(means[:, column]):
            totals[name] = np.array(names)[parts].tolist()
    return totals
