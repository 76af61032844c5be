"""What an evaluation scores, and the bins that its starts are summed in."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import cftime
import numpy as np

from climate_vit.data.assembly.dataset import GriddedDataset
from climate_vit.data.assembly.state_buffer import StateBuffer
from climate_vit.data.assembly.yearly_forcings import years_of
from climate_vit.data.forecasts.base import Forecast
from climate_vit.data.forecasts.scoring_rules import ScoringRules
from climate_vit.synoptic.thresholds import Threshold
from climate_vit.times import DAY, HOUR, MINUTE, TIME_UNITS, Calendar
from climate_vit.verify.areas import Areas
from climate_vit.verify.baselines import Baseline, ClimatologyEnsemble, TrainingMean
from climate_vit.verify.climatology.means import Climatology
from climate_vit.verify.climatology.quantiles import SeasonalPercentile
from climate_vit.verify.climatology.rain import RainClimatology
from climate_vit.verify.climatology.terciles import Terciles
from climate_vit.verify.events import EventMetric
from climate_vit.verify.metrics import Metric
from climate_vit.verify.stations.scoring import StationScoring

GROUPINGS = ("season", "month", "hour")
# The bins of neighbouring starts that the bootstrap resamples, and a bin for each start.
NEIGHBOURS, EACH_START = "neighbours", "start"

_MOST_BINS = 256
_FEWEST_BINS = 48
_MOST_SUMS = 2**21  # for one term of one forecast
_SEASONS = ("DJF", "MAM", "JJA", "SON")


@dataclass(frozen=True)
class Binning:
    """`of_starts` is the bin of each start, as an index into `labels`."""

    labels: list[str] | list[int]
    of_starts: np.ndarray


@dataclass(frozen=True)
class ScoringPlan:
    """The forecasts, truth, starts, leads and metrics. The first forecast is the one judged.

    systems: the names of each forecast system's forecasts: one, or the seeds of a group
    covered: (lead, channel): what all forecasts have; an accumulation needs a lead of its period
    batch_size: how many starts to take at once
    blend_of: for each system that is the blend of another, that one's name
    percentiles: the climatology of each threshold that is a percentile, by its name
    training_mean: what anomalies are taken from where there is no climatology
    rain: the climatologies for SEEPS, by the column of their channel
    by: some of `GROUPINGS`, and `EACH_START`
    rules: what the task says of its predictions
    preindustrial: (channel, row, column): what a projection's change is measured from
    """

    forecasts: Mapping[str, Forecast]
    systems: Mapping[str, Sequence[str]]
    truth: StateBuffer
    climatology: Climatology | None
    starts: np.ndarray
    leads: np.ndarray
    areas: Areas
    metrics: Sequence[Metric]
    covered: np.ndarray
    batch_size: int
    blend_of: Mapping[str, str] = field(default_factory=dict)
    percentiles: Mapping[str, SeasonalPercentile] = field(default_factory=dict)
    training_mean: TrainingMean | None = None
    diagnostics: bool = True
    thresholds: Sequence[Threshold] = ()
    event_metrics: Sequence[EventMetric] = ()
    rain: Mapping[int, RainClimatology] = field(default_factory=dict)
    terciles: Terciles | None = None
    stations: StationScoring | None = None
    by: Sequence[str] = ()
    rules: ScoringRules = field(default_factory=ScoringRules)
    preindustrial: np.ndarray | None = None

    @property
    def dataset(self) -> GriddedDataset:
        return self.truth.dataset

    @property
    def values(self) -> int:
        """How many values of one member of a forecast are scored."""
        maps = len(self.starts) * len(self.leads) * len(self.dataset.channels)
        return maps * self.dataset.grid.size

    @property
    def has_leads(self) -> bool:
        return next(iter(self.forecasts.values())).has_leads

    @property
    def starts_word(self) -> str:
        """What messages call the starts."""
        return "starts" if self.has_leads else "times"

    @cached_property
    def masked(self) -> np.ndarray:
        """(channel, cell): a cell that any forecast masks is scored for none."""
        masks = np.zeros((len(self.dataset.channels), self.dataset.grid.size), dtype=bool)
        for forecast in self.forecasts.values():
            for column, channel in enumerate(self.dataset.channels):
                if channel.name in forecast.masks:
                    masks[column] |= forecast.masks[channel.name].ravel()
        return masks

    @property
    def skill_reference(self) -> str | None:
        """The name of the probabilistic climatology."""
        found = (n for n, each in self.forecasts.items() if isinstance(each, ClimatologyEnsemble))
        return next(found, None)

    def is_baseline(self, name: str) -> bool:
        """Never true of the first forecast, which is judged even if it is persistence."""
        return name != next(iter(self.forecasts)) and isinstance(self.forecasts[name], Baseline)

    def is_blend(self, name: str) -> bool:
        """Whether it is a model's blend that was added beside the model."""
        return any(name in self.systems[system] for system in self.blend_of)

    @cached_property
    def binnings(self) -> dict[str, Binning]:
        """The bins of starts. Those of neighbours are few, so that memory stays bounded."""
        per_bin = len(self.leads) * len(self.dataset.channels) * len(self.areas.names)
        samples, sample_of = np.unique(self._samples(), return_inverse=True)
        count = min(max(_MOST_SUMS // per_bin, _FEWEST_BINS), _MOST_BINS, len(samples))
        bins = sample_of * count // len(samples)
        groups = {by: _grouped(by, self.starts, self.dataset.calendar) for by in self.by}
        return {NEIGHBOURS: Binning(list(range(count)), bins), **groups}

    def _samples(self) -> np.ndarray:
        """A label for each start. A year's months, or a step's hours, are resampled together."""
        if self.rules.climate_years:
            return years_of(self.starts, self.dataset.calendar)
        return self.starts if self.has_leads else self.rules.step_starts(self.starts)


def _grouped(by: str, starts: np.ndarray, calendar: Calendar) -> Binning:
    months = np.array([date.month for date in cftime.num2date(starts, TIME_UNITS, calendar.name)])
    keys = {"season": months % 12 // 3, "month": months, "hour": starts % DAY, EACH_START: starts}
    distinct, bins = np.unique(keys[by], return_inverse=True)
    labels = distinct.tolist()
    if by == "season":
        labels = [_SEASONS[key] for key in labels]
    elif by == "hour" and np.any(distinct % HOUR):
        labels = [f"{key // HOUR:02}:{key % HOUR // MINUTE:02}" for key in labels]
    elif by == "hour":
        labels = [key // HOUR for key in labels]
    return Binning(labels, bins)
