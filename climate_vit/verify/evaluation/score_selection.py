"""Which scores an evaluation computes, from what was asked for and what can be had."""

from climate_vit.data.assembly.dataset import GriddedDataset
from climate_vit.data.assembly.windows import window_of
from climate_vit.data.forecasts.base import Forecast
from climate_vit.data.forecasts.wrappers import Regridded
from climate_vit.errors import InputError, suggestion
from climate_vit.options import FLAG
from climate_vit.options.evaluate import EvaluateOptions
from climate_vit.synoptic.thresholds import read_thresholds
from climate_vit.times import EQUAL_MONTHS, YEAR
from climate_vit.verify.areas import Areas, regions_for
from climate_vit.verify.events import EVENT_METRICS, EventMetric
from climate_vit.verify.metrics import METRICS, Metric
from climate_vit.verify.rain import default_thresholds
from climate_vit.verify.scoring_plan import EACH_START, GROUPINGS

_NEEDS = {
    "acc": "a climatology",
    "activity": "a climatology, or the truth in the training period",
    "volume_ratio": "a channel of rain",
    "wind_vector_rmse": "both components of a wind",
    "crps": "an ensemble",
    "spread_skill": "an ensemble",
    "crps_skill": "an ensemble, and two years or more of climatology",
    "rpss": "an ensemble, and five years or more of climatology",
    "seeps": "an accumulation of rain, and its climatology",
    **dict.fromkeys(("mean_map_rmse", "global_mean_rmse"), "a projection"),
    **dict.fromkeys(
        ("nrmse_spatial", "nrmse_global", "nrmse_total"),
        "a projection, and the pre-industrial climate",
    ),
    "brier": "an ensemble and a threshold",
    **dict.fromkeys(("frequency_bias", "csi", "ets", "fss"), "a threshold"),
}


def require_known_scores(options: EvaluateOptions) -> None:
    """Refuses a misspelt metric or grouping, before any file is opened."""
    known = [*METRICS, *EVENT_METRICS]
    for name in options.metrics or ():
        if name not in known:
            raise InputError(
                f"{FLAG.metrics}: {name} is unknown.{suggestion(name, known)} Choose from "
                f"{', '.join(known)}."
            )
    for name in _groupings(options):
        if name not in GROUPINGS:
            raise InputError(
                f"{FLAG.by} {name} is unknown.{suggestion(name, GROUPINGS)} Choose from "
                f"{', '.join(GROUPINGS)}. For each start's own scores there is {FLAG.per_start}."
            )


def _groupings(options: EvaluateOptions) -> list[str]:
    return list(dict.fromkeys([options.by] if isinstance(options.by, str) else options.by))


def _require_groups(groupings: list[str], truth: GriddedDataset) -> None:
    """A year's mean is in no season, whatever date labels it."""
    if groupings and truth.calendar == EQUAL_MONTHS and (truth.step or 0) >= YEAR:
        raise InputError(
            f"{FLAG.by} {groupings[0]} would have no effect: {truth.label} has one map a year. "
            "Leave it out."
        )


class ScoreSelection:
    """The regions, events, groupings and metrics to score. Without `names`, all possible ones."""

    def __init__(
        self, options: EvaluateOptions, truth: GriddedDataset, forecasts: list[Forecast]
    ) -> None:
        ensemble = any(each.members > 1 for each in forecasts)
        self.names, self._channels, self._ensemble = options.metrics, truth.channels, ensemble
        sources = [field.axes.layout.grid for field in truth.fields]
        sources += [each.source.grid for each in forecasts if isinstance(each, Regridded)]
        self.areas = Areas(truth.grid, regions_for(truth.grid, options.regions, sources))
        _require_groups(_groupings(options), truth)
        self.binnings = _groupings(options) + ([EACH_START] if options.per_start else [])
        self.is_probabilistic = ensemble and self.wants("crps", "crps_skill", "brier")
        self.needs_terciles = (
            ensemble and self.wants("rpss") and bool(self.names or window_of(truth))
        )
        self.thresholds = read_thresholds(options.thresholds, truth.channels, percentiles=True)
        if self.wants(*EVENT_METRICS):
            given = {each.channel for each in self.thresholds if not each.percentile}
            self.thresholds += default_thresholds([c for c in truth.channels if c not in given])
        self.event_metrics = self._event_metrics()

    def wants(self, *names: str) -> bool:
        return self.names is None or any(name in self.names for name in names)

    def metrics(
        self,
        *,
        climate: bool,
        mean: bool,
        skill: bool,
        rain: bool,
        terciles: bool,
        yearly: bool,
        preindustrial: bool,
    ) -> list[Metric]:
        """RMSE is always first. The arguments say which kinds of climatology there are.

        yearly: whether a projection is scored as a climate
        """
        possible = [
            metric
            for metric in METRICS.values()
            if metric.variables(self._channels)
            and (self._ensemble or not metric.needs_ensemble)
            and (climate or not metric.needs_climate)
            and (climate or mean or not metric.needs_anomalies)
            and (skill or not metric.is_skill)
            and (rain or metric.name != "seeps")
            and (terciles or metric.name != "rpss")
            and (yearly or not metric.is_yearly)
            and (preindustrial or not metric.needs_preindustrial)
        ]
        self._require(list(METRICS), [metric.name for metric in possible])
        return [metric for metric in possible if metric.name == "rmse" or self.wants(metric.name)]

    def _event_metrics(self) -> list[EventMetric]:
        """A threshold gets all of them, unless `names` holds some."""
        possible = [
            kind(self.thresholds, self.areas)
            for kind in EVENT_METRICS.values()
            if self.thresholds and (self._ensemble or not kind.needs_ensemble)
        ]
        self._require(list(EVENT_METRICS), [metric.name for metric in possible])
        return [metric for metric in possible if self.wants(metric.name)] or possible

    def _require(self, among: list[str], possible: list[str]) -> None:
        for name in self.names or ():
            if name in among and name not in possible:
                raise InputError(f"{FLAG.metrics}: {name} needs {_NEEDS[name]}. Leave it out.")
