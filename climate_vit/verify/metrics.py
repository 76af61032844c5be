"""Scores in three steps: terms for each start, their mean over starts, and the final value.

A new metric is one class here, listed in `METRICS`.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from climate_vit.channels import Channel
from climate_vit.errors import InputError
from climate_vit.verify.areas import Areas


@dataclass(frozen=True)
class Case:
    """One lead of a batch of starts. Maps are flattened to cells; NaN marks what is not scored.

    members: (start, member, channel, cell)
    truth, climate: (start, channel, cell)
    """

    members: np.ndarray
    truth: np.ndarray
    climate: np.ndarray | None
    channels: Sequence[Channel]
    areas: Areas

    @property
    def size(self) -> int:
        return int(self.members.shape[1])

    @cached_property
    def forecast(self) -> np.ndarray:
        """The ensemble mean."""
        return self.members[:, 0] if self.size == 1 else self.members.mean(1, dtype=np.float64)

    @cached_property
    def error(self) -> np.ndarray:
        return np.subtract(self.forecast, self.truth, dtype=np.float64)

    @cached_property
    def squared_error(self) -> np.ndarray:
        """(start, channel, region)."""
        return self.areas.mean(np.square(self.error))


class Metric:
    name: str
    title: str
    definition: str
    # What is best: the least value, or that nearest this number.
    ideal = 0.0
    dimensionless = False
    needs_ensemble = False
    needs_climate = False

    def columns(self, channels: Sequence[Channel]) -> list[tuple[int, ...]]:
        """For each of the metric's variables, the places of the channels that it is made of."""
        return [(column,) for column in range(len(channels))]

    def variables(self, channels: Sequence[Channel]) -> list[Channel]:
        """What the terms' second axis stands for."""
        return list(channels)

    def terms(self, case: Case) -> list[np.ndarray]:
        """Each is (start, variable, region)."""
        raise NotImplementedError

    def value(self, *means: np.ndarray) -> np.ndarray:
        return means[0]


class Rmse(Metric):
    name, title = "rmse", "RMSE"
    definition = "root of the mean over starts of the area-weighted mean squared error"

    def terms(self, case: Case) -> list[np.ndarray]:
        return [case.squared_error]

    def value(self, *means: np.ndarray) -> np.ndarray:
        return np.asarray(np.sqrt(means[0]))


class Mae(Metric):
    name, title = "mae", "MAE"
    definition = "mean over starts of the area-weighted mean absolute error"

    def terms(self, case: Case) -> list[np.ndarray]:
        return [case.areas.mean(np.abs(case.error))]


class Bias(Metric):
    name, title = "bias", "Bias"
    definition = "mean over starts of the area-weighted mean of forecast less truth"

    def terms(self, case: Case) -> list[np.ndarray]:
        return [case.areas.mean(case.error)]


class Acc(Metric):
    name, title = "acc", "ACC"
    definition = "mean over starts of the uncentred, area-weighted correlation of the anomalies"
    ideal, dimensionless, needs_climate = 1.0, True, True

    def terms(self, case: Case) -> list[np.ndarray]:
        assert case.climate is not None
        # Both go through the error, so that both are missing in the same cells.
        observed = np.subtract(case.truth, case.climate, dtype=np.float64) + 0 * case.error
        forecast = np.subtract(case.forecast, case.climate, dtype=np.float64) + 0 * case.error
        mean = case.areas.mean
        with np.errstate(invalid="ignore"):
            return [mean(forecast * observed) / np.sqrt(mean(forecast**2) * mean(observed**2))]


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


class Crps(Metric):
    name, title = "crps", "CRPS"
    definition = "fair CRPS, area-weighted and averaged over starts; for a single forecast, the MAE"
    needs_ensemble = True

    def terms(self, case: Case) -> list[np.ndarray]:
        size = case.size
        errors = np.sort(np.subtract(case.members, case.truth[:, None], dtype=np.float64), axis=1)
        # Over sorted members, the sum over all pairs of |x_i - x_j| is a weighted sum.
        ranks = (2 * np.arange(size) - size + 1) / max(size * (size - 1), 1)
        return [case.areas.mean(np.abs(errors).mean(1) - np.einsum("m,smcx->scx", ranks, errors))]


class SpreadSkill(Metric):
    name, title = "spread_skill", "Spread/skill"
    definition = "root of mean variance / (MSE of the ensemble mean - mean variance / members)"
    ideal, dimensionless, needs_ensemble = 1.0, True, True

    def terms(self, case: Case) -> list[np.ndarray]:
        if case.size == 1:
            return [case.squared_error * np.nan] * 2
        variance = case.areas.mean(case.members.var(1, np.float64, ddof=1) + 0 * case.error)
        return [variance, case.squared_error - variance / case.size]

    def value(self, *means: np.ndarray) -> np.ndarray:
        with np.errstate(invalid="ignore", divide="ignore"):
            return np.asarray(np.sqrt(means[0] / means[1]))


METRICS = {
    metric.name: metric
    for metric in (Rmse(), Mae(), Bias(), Acc(), WindVectorRmse(), Crps(), SpreadSkill())
}


def metrics_for(
    names: Sequence[str] | None, channels: Sequence[Channel], ensemble: bool, climate: bool
) -> list[Metric]:
    """The named metrics, or all that can be computed. RMSE is always first."""
    possible = {
        name: metric
        for name, metric in METRICS.items()
        if metric.variables(channels)
        and (ensemble or not metric.needs_ensemble)
        and (climate or not metric.needs_climate)
    }
    for name in names or ():
        if name not in possible:
            cause = "needs an ensemble, a climatology or winds" if name in METRICS else "is unknown"
            raise InputError(f"--metrics: {name} {cause}. Choose from {', '.join(possible)}.")
    return [m for name, m in possible.items() if names is None or name in ("rmse", *names)]
