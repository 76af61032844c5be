"""Scores of a single forecast, or of an ensemble's mean."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from climate_vit.channels import Channel
from climate_vit.verify.metrics.base import Case, Metric, ratio, root


class Rmse(Metric):
    name, title = "rmse", "RMSE"
    definition = "root of the mean over starts of the area-weighted mean squared error"

    def terms(self, case: Case) -> list[np.ndarray]:
        return [case.squared_error]

    def value(self, *means: np.ndarray) -> np.ndarray:
        return root(means[0])


class Mae(Metric):
    name, title = "mae", "MAE"
    definition = "mean over starts of the area-weighted mean absolute error"

    def terms(self, case: Case) -> list[np.ndarray]:
        return [case.areas.mean(np.abs(case.error))]


class Bias(Metric):
    name, title = "bias", "Bias"
    definition = "mean over starts of the area-weighted mean of forecast less truth"
    bounds = (-np.inf, np.inf)

    def terms(self, case: Case) -> list[np.ndarray]:
        return [case.areas.mean(case.error)]


class Acc(Metric):
    name, title = "acc", "ACC"
    definition = "mean over starts of the uncentred, area-weighted correlation of the anomalies"
    ideal, dimensionless, needs_climate = 1.0, True, True
    bounds = (-1.0, 1.0)

    def terms(self, case: Case) -> list[np.ndarray]:
        forecast, observed, product = case.anomaly_moments
        with np.errstate(invalid="ignore"):
            return [product / np.sqrt(forecast * observed)]


class Activity(Metric):
    """The amplitude of the forecast's anomalies over the truth's. Smoothing lowers it."""

    name, title = "activity", "Activity"
    definition = (
        "root of the area-weighted mean squared anomaly over all starts, over the same for the "
        "truth; for an ensemble, that of its members"
    )
    ideal, dimensionless, needs_anomalies = 1.0, True, True

    def terms(self, case: Case) -> list[np.ndarray]:
        forecast, observed, _ = case.anomaly_moments
        if case.size == 1:
            return [forecast, observed]
        assert case.climate is not None
        climate = np.where(case.scored, case.climate.astype(np.float64), np.nan)
        members = sum(np.square(member - climate) for member in case.members.swapaxes(0, 1))
        return [case.areas.mean(np.asarray(members) / case.size), observed]

    def value(self, *means: np.ndarray) -> np.ndarray:
        return np.asarray(np.sqrt(ratio(*means)))


class WindVectorRmse(Rmse):
    name, title = "wind_vector_rmse", "Wind vector RMSE"
    definition = "root of the mean over starts of the area-weighted mean of du² + dv²"

    def columns(self, channels: Sequence[Channel]) -> list[tuple[int, ...]]:
        columns = {(channel.variable, channel.level): n for n, channel in enumerate(channels)}
        return [
            (column, columns["v" + variable[1:], level])
            for (variable, level), column in columns.items()
            if variable in ("u", "u10", "u100") and ("v" + variable[1:], level) in columns
        ]

    def variables(self, channels: Sequence[Channel]) -> list[Channel]:
        eastward = [channels[u] for u, _ in self.columns(channels)]
        return [replace(u, variable="wind" + u.name[1:], level=None) for u in eastward]

    def terms(self, case: Case) -> list[np.ndarray]:
        u, v = np.transpose(self.columns(case.channels))
        return [case.areas.mean(case.error[:, u] ** 2 + case.error[:, v] ** 2)]
