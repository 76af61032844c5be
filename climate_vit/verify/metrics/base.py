"""What a metric is, and the case that it is computed on."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from climate_vit.channels import Channel
from climate_vit.verify.areas import Weighting


@dataclass(frozen=True)
class Case:
    """One lead of a batch of starts. Maps are flattened to cells; NaN marks what is not scored.

    members: (start, member, channel, cell)
    truth: (start, channel, cell)
    climate: the same, of the climatology or else of the training mean
    rain: by column of accumulated rain, its (cell) dry share and (start, cell) heavy threshold
    terciles: (lower or upper, start, channel, cell)
    percentiles: by the name of each threshold that is a percentile, its (start, cell) values
    mean_error: (channel, cell), over all years, where the starts are the years of a projection
    """

    members: np.ndarray
    truth: np.ndarray
    climate: np.ndarray | None
    channels: Sequence[Channel]
    areas: Weighting
    rain: Mapping[int, tuple[np.ndarray, np.ndarray]] = field(default_factory=dict)
    percentiles: Mapping[str, np.ndarray] = field(default_factory=dict)
    terciles: np.ndarray | None = None
    mean_error: np.ndarray | None = None

    @property
    def size(self) -> int:
        """The number of members."""
        return int(self.members.shape[1])

    @cached_property
    def forecast(self) -> np.ndarray:
        """The ensemble mean."""
        return self.members[:, 0] if self.size == 1 else self.members.mean(1, dtype=np.float64)

    @cached_property
    def error(self) -> np.ndarray:
        return np.subtract(self.forecast, self.truth, dtype=np.float64)

    @cached_property
    def scored(self) -> np.ndarray:
        """Where both forecast and truth exist."""
        return ~np.isnan(self.error)

    @cached_property
    def squared_error(self) -> np.ndarray:
        """(start, channel, region)."""
        return self.areas.mean(np.square(self.error))

    @cached_property
    def anomaly_moments(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Area means of the forecast's anomaly squared, the truth's squared, and their product."""
        assert self.climate is not None
        climate = self.climate.astype(np.float64)
        if not self.scored.all():
            climate[~self.scored] = np.nan
        forecast, observed = self.forecast - climate, self.truth - climate
        mean = self.areas.mean
        return mean(np.square(forecast)), mean(np.square(observed)), mean(forecast * observed)


def ratio(above: np.ndarray, below: np.ndarray) -> np.ndarray:
    """Undefined where `below` is zero, as for an event that never happens."""
    return above / np.where(below == 0, np.nan, below)


def root(mean_square: np.ndarray) -> np.ndarray:
    """A resampled mean square may fall below zero, which counts as zero."""
    return np.asarray(np.sqrt(np.maximum(mean_square, 0)))


class Metric:
    """A score: `terms` for each start, which are averaged over starts, and their `value`."""

    name: str
    title: str
    definition: str
    # The best value is that nearest this number.
    ideal = 0.0
    # The least and the greatest value that it can have.
    bounds = (0.0, np.inf)
    dimensionless = False
    needs_ensemble = False
    needs_climate = False
    needs_preindustrial = False
    # Whether it needs anomalies, for which the training mean will do without a climatology.
    needs_anomalies = False
    # Whether its value is 1 - score / the score of the probabilistic climatology.
    is_skill = False
    # Whether its cases are yearly means, and not single times.
    is_yearly = False

    @property
    def statistic(self) -> str:
        """The name of its terms. Metrics that share it have their terms computed once."""
        return self.name

    def columns(self, channels: Sequence[Channel]) -> list[tuple[int, ...]]:
        """For each of the metric's variables, the indices of the channels that it is made of."""
        return [(column,) for column in range(len(channels))]

    def variables(self, channels: Sequence[Channel]) -> list[Channel]:
        """What the terms' second axis stands for."""
        return [channels[column] for (column,) in self.columns(channels)]

    def terms(self, case: Case) -> list[np.ndarray]:
        """Each is (start, variable, region)."""
        raise NotImplementedError

    def value(self, *means: np.ndarray) -> np.ndarray:
        """The score, from the mean of each term over starts."""
        return means[0]
