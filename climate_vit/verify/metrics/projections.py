"""Scores of a climate projection, as ClimateBench defines them (Watson-Parris et al. 2022).

Their cases are yearly means, and the case's `climate` is the pre-industrial one.
"""

import numpy as np

from climate_vit.verify.metrics.base import Case, Metric, ratio, root

_GLOBAL_WEIGHT = 5


def _mean_map_term(case: Case) -> np.ndarray:
    """A year's share in the mean square of the period's mean error.

    Its mean over the years is that mean square. It is also the first-order change in it when the
    year gains weight, so resampling these terms gives the interval without the years' maps.
    """
    assert case.mean_error is not None
    return case.areas.mean(case.mean_error * (2 * case.error - case.mean_error))


def _global_mean_term(case: Case) -> np.ndarray:
    return np.square(case.areas.mean(case.error))


class MeanMapRmse(Metric):
    name, title = "mean_map_rmse", "RMSE of the mean map"
    definition = "area-weighted RMSE of the mean over all scored years"
    is_yearly = True

    def terms(self, case: Case) -> list[np.ndarray]:
        return [_mean_map_term(case)]

    def value(self, *means: np.ndarray) -> np.ndarray:
        return root(means[0])


class GlobalMeanRmse(MeanMapRmse):
    name, title = "global_mean_rmse", "RMSE of yearly global means"
    definition = "RMSE over the years of each year's area-weighted mean"

    def terms(self, case: Case) -> list[np.ndarray]:
        return [_global_mean_term(case)]


class Nrmse(Metric):
    """A weighted sum of those two errors, over the true change since pre-industrial times."""

    statistic = "nrmse"
    dimensionless, is_yearly, needs_preindustrial = True, True, True
    spatial_weight, global_weight = 0, 0

    def terms(self, case: Case) -> list[np.ndarray]:
        assert case.climate is not None
        change = case.areas.mean(np.where(case.scored, case.truth - case.climate, np.nan))
        return [_mean_map_term(case), _global_mean_term(case), change]

    def value(self, *means: np.ndarray) -> np.ndarray:
        of_map, of_global_means, change = means
        error = self.spatial_weight * root(of_map) + self.global_weight * root(of_global_means)
        return ratio(error, np.abs(change))


class SpatialNrmse(Nrmse):
    name, title = "nrmse_spatial", "Spatial NRMSE"
    definition = "mean_map_rmse / |the true area-mean change since pre-industrial times|"
    spatial_weight = 1


class GlobalNrmse(Nrmse):
    name, title = "nrmse_global", "Global NRMSE"
    definition = "global_mean_rmse / |the true area-mean change since pre-industrial times|"
    global_weight = 1


class TotalNrmse(Nrmse):
    name, title = "nrmse_total", "Total NRMSE"
    definition = f"nrmse_spatial + {_GLOBAL_WEIGHT} times nrmse_global"
    spatial_weight, global_weight = 1, _GLOBAL_WEIGHT
