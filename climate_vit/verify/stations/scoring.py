"""Scores at stations, where every observation counts the same."""

from collections.abc import Sequence

import numpy as np

from climate_vit.channels import Channel
from climate_vit.data.assembly.dataset import GriddedDataset
from climate_vit.data.conventions.spellings import GRAVITY
from climate_vit.grid import Region
from climate_vit.grid.interpolation import Interpolator
from climate_vit.synoptic.winds import at_points
from climate_vit.verify.areas import Weighting
from climate_vit.verify.metrics import Case, Metric
from climate_vit.verify.stations.audit import LAPSE_RATE
from climate_vit.verify.stations.observations import Observations

# The gridded truth, scored at the stations like a forecast.
ANALYSIS = "analysis"
_AT_STATIONS = ("rmse", "mae", "bias", "wind_vector_rmse", "crps", "spread_skill")


def _station_regions(
    regions: Sequence[Region], latitude: np.ndarray, longitude: np.ndarray
) -> Weighting:
    """Equal weights for the stations, in each region that holds any."""
    masks = {region.name: region.contains(latitude, longitude) for region in regions}
    masks = {name: mask for name, mask in masks.items() if mask.any()}
    weights = np.stack(list(masks.values()), 1).astype(float)
    return Weighting(list(masks), lambda values: values @ weights, weights.sum(0))


class Pooled(Metric):
    """A metric over all observations, so that a time with few of them weighs little."""

    def __init__(self, metric: Metric) -> None:
        self._metric, self.name, self.title = metric, metric.name, metric.title
        self.ideal, self.dimensionless = metric.ideal, metric.dimensionless
        self.definition = f"{metric.title} over all observations, each counting the same"

    @property
    def statistic(self) -> str:
        return f"station {self.name}"

    def variables(self, channels: Sequence[Channel]) -> list[Channel]:
        return self._metric.variables(channels)

    def terms(self, case: Case) -> list[np.ndarray]:
        scored = [case.scored[:, list(each)].all(1) for each in self._metric.columns(case.channels)]
        counts = case.areas.sum(np.stack(scored, 1))
        return [*(term * counts for term in self._metric.terms(case)), counts]

    def value(self, *means: np.ndarray) -> np.ndarray:
        return self._metric.value(*(each / means[-1] for each in means[:-1]))


class StationScoring:
    """Scores forecasts at stations. `notes` say what was done about the stations' heights."""

    def __init__(
        self,
        observations: Observations,
        truth: GriddedDataset,
        regions: Sequence[Region],
        metrics: Sequence[Metric],
    ) -> None:
        self.observations, self.channels = observations, observations.channels
        position = observations.sites.latitude.to_numpy(), observations.sites.longitude.to_numpy()
        self.regions = _station_regions(regions, *position)
        self.metrics = [
            Pooled(metric)
            for metric in metrics
            if metric.name in _AT_STATIONS and metric.variables(self.channels)
        ]
        self._columns = [truth.channels.index(channel) for channel in self.channels]
        self._grid, self._interpolator = truth.grid, Interpolator(truth.grid, *position)
        self._offsets = np.zeros((len(self.channels), len(observations.sites)))
        self.notes: list[str] = []
        for column, channel in enumerate(self.channels):
            if channel.name == "t2m":
                self._offsets[column] = LAPSE_RATE * self._rise(truth)
            elif channel.name == "sp":
                self.notes.append("sp is that of the grid's ground, not of a station's height.")

    def _rise(self, truth: GriddedDataset) -> np.ndarray:
        """Metres from the grid's ground up to each station; 0 where either is unknown."""
        heights = self.observations.sites.height.to_numpy()
        if np.isnan(heights).all():
            self.notes.append("t2m is not moved to the stations' heights: their table has none.")
            return np.zeros(len(heights))
        statics, maps = truth.read_statics()
        names = [static.name for static in statics]
        if "z_surface" not in names:
            self.notes.append(
                f"t2m is not moved to the stations' heights: {truth.label} has no height of the "
                "ground, z_surface."
            )
            return np.zeros(len(heights))
        rise = heights - self._interpolator.bilinear(maps[names.index("z_surface")]) / GRAVITY
        self.notes.append(
            f"t2m is moved by {LAPSE_RATE} K/m from the grid's ground to the heights of "
            f"{np.isfinite(rise).sum():,} of {len(rise):,} stations."
        )
        return np.nan_to_num(rise)

    def _at_stations(self, cells: np.ndarray) -> np.ndarray:
        """(..., all channels, cell) to (..., channel, station)."""
        maps = cells.reshape(*cells.shape[:-1], *self._grid.shape)
        own = {c: maps[..., n, :, :] for c, n in zip(self.channels, self._columns, strict=True)}
        return np.stack(list(at_points(self._interpolator, own).values()), -2) + self._offsets

    def _rows(self, time: int) -> slice:
        first, stop = np.searchsorted(self.observations.times, [time, time + 1])
        return slice(first, stop)

    def score(
        self, case: Case, times: np.ndarray
    ) -> tuple[dict[str, list[np.ndarray]], np.ndarray]:
        """The terms by statistic, and (start, 3, channel, station) counts, errors and squares.

        Where the truth is not scored no observation is, so that all models share theirs.
        """
        observed = np.full((len(times), *self._offsets.shape), np.nan)
        for start, time in enumerate(times):
            rows = self._rows(time)
            sites = self.observations.site_of_row[rows]
            observed[start][:, sites] = self.observations.values[rows].T
        observed[np.isnan(self._at_stations(case.truth))] = np.nan
        own = Case(self._at_stations(case.members), observed, None, self.channels, self.regions)
        errors = np.where(own.scored, own.error, 0)
        terms = {metric.statistic: metric.terms(own) for metric in self.metrics}
        return terms, np.stack([own.scored, errors, errors**2], 1)

    def mark_used(self, used: np.ndarray, case: Case, times: np.ndarray) -> None:
        """Mark in `used`, shaped as the observations' values, those that the truth covers."""
        for time, analysis in zip(times, self._at_stations(case.truth), strict=True):
            rows = self._rows(time)
            covered = ~np.isnan(analysis[:, self.observations.site_of_row[rows]].T)
            used[rows] |= covered & ~np.isnan(self.observations.values[rows])

    def counts(self, used: np.ndarray) -> dict[str, int]:
        """What was used, and what was left out and why."""
        observations = self.observations
        stations = len(np.unique(observations.site_of_row[used.any(1)]))
        unused = int(np.isfinite(observations.values[~used]).sum())
        uncovered = {
            "stations beside cells that are not scored": len(observations.sites) - stations,
            "values where the grid is not scored": unused,
        }
        counts = {"stations used": stations, "values used": int(used.sum())}
        return counts | observations.left_out | {k: n for k, n in uncovered.items() if n}
