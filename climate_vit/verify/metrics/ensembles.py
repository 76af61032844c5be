"""Scores of an ensemble's members."""

import numpy as np

from climate_vit.verify.climatology.terciles import outer_shares
from climate_vit.verify.metrics.base import Case, Metric


class Crps(Metric):
    """The fair form (Ferro 2014), which does not punish an ensemble for being small."""

    name, title = "crps", "CRPS"
    definition = "fair CRPS, area-weighted and averaged over starts; for a single forecast, the MAE"
    needs_ensemble = True

    def terms(self, case: Case) -> list[np.ndarray]:
        size = case.size
        if size == 1:
            return [case.areas.mean(np.abs(case.error))]
        # Over sorted members, the sum over all pairs of |x_i - x_j| is a weighted sum.
        ranks = (2 * np.arange(size) - size + 1) / (size * (size - 1))
        scores = np.empty(case.truth.shape)
        for column in range(len(case.channels)):
            members = np.ascontiguousarray(case.members[:, :, column].swapaxes(1, 2))
            errors = np.subtract(np.sort(members), case.truth[:, column, :, None], dtype=np.float64)
            scores[:, column] = np.abs(errors) @ np.full(size, 1 / size) - errors @ ranks
        return [case.areas.mean(scores)]


class CrpsSkill(Crps):
    name, title = "crps_skill", "CRPS skill"
    definition = "1 - CRPS / the CRPS of climatology_ensemble"
    ideal, dimensionless, is_skill = 1.0, True, True
    bounds = (-np.inf, 1.0)
    statistic = "crps"


class Rpss(Metric):
    """The ranked probability skill score of terciles, in its fair form (Ferro 2014)."""

    name, title = "rpss", "RPSS"
    definition = (
        "1 - the fair ranked probability score of terciles / that of the climatology's thirds; "
        "cells whose thirds coincide, as in a dry season, are left out"
    )
    ideal, dimensionless, needs_ensemble = 1.0, True, True
    bounds = (-np.inf, 1.0)

    def terms(self, case: Case) -> list[np.ndarray]:
        assert case.terciles is not None
        if case.size == 1:
            return [case.squared_error * np.nan] * 2
        # Of three categories, the RPS is the Brier score of the lowest plus that of the highest.
        shares = outer_shares(case.members, case.terciles, axis=1)
        outcomes = outer_shares(case.truth[:, None], case.terciles, axis=1)
        own = ((shares - outcomes) ** 2 - shares * (1 - shares) / (case.size - 1)).sum(0)
        reference = np.where(np.isnan(own), np.nan, ((1 / 3 - outcomes) ** 2).sum(0))
        return [case.areas.mean(own), case.areas.mean(reference)]

    def value(self, *means: np.ndarray) -> np.ndarray:
        return np.asarray(1 - means[0] / means[1])


class SpreadSkill(Metric):
    name, title = "spread_skill", "Spread/skill"
    definition = "root of mean variance / (MSE of the ensemble mean - mean variance / members)"
    ideal, dimensionless, needs_ensemble = 1.0, True, True

    def terms(self, case: Case) -> list[np.ndarray]:
        if case.size == 1:
            return [case.squared_error * np.nan] * 2
        each = [maps.var(1, np.float64, ddof=1) for maps in np.moveaxis(case.members, 2, 0)]
        variance = case.areas.mean(np.where(case.scored, np.stack(each, 1), np.nan))
        return [variance, case.squared_error - variance / case.size]

    def value(self, *means: np.ndarray) -> np.ndarray:
        with np.errstate(invalid="ignore", divide="ignore"):
            return np.asarray(np.sqrt(means[0] / means[1]))
