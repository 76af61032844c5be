"""Adding the baselines to the forecasts, and planning which scores all of them get."""

import math

import numpy as np

from climate_vit.console import format_bytes
from climate_vit.data.assembly.dataset import GriddedDataset
from climate_vit.data.assembly.state_buffer import StateBuffer
from climate_vit.data.forecasts.base import Forecast
from climate_vit.errors import InputError, listing
from climate_vit.options import FLAG
from climate_vit.verify.baselines import (
    CLIMATOLOGY_ENSEMBLE,
    FORECAST_BASELINES,
    TRAINING_MEAN,
    BaselineInputs,
    ClimateForecast,
    NoRain,
    TaskBaseline,
    TrainingMean,
    make_baselines,
)
from climate_vit.verify.caveats import Caveats
from climate_vit.verify.evaluation.climate import ReferenceClimate, rain_climatologies, terciles_of
from climate_vit.verify.evaluation.forecasts import covered_by_all, like_truth, with_baselines
from climate_vit.verify.evaluation.models import OnDemandForecast
from climate_vit.verify.evaluation.names import NamedForecasts
from climate_vit.verify.evaluation.percentiles import percentile_climatologies
from climate_vit.verify.evaluation.predictions import OnDemandPrediction, rules_of
from climate_vit.verify.evaluation.score_selection import ScoreSelection
from climate_vit.verify.evaluation.times import ScoredTimes
from climate_vit.verify.scoring_plan import EACH_START, ScoringPlan
from climate_vit.verify.stations.observations import Observations
from climate_vit.verify.stations.scoring import ANALYSIS, StationScoring

_MOST_PER_START_BYTES = 2 * 10**9


def plan_with_baselines(
    named: NamedForecasts,
    matched: dict[str, Forecast],
    truth: GriddedDataset,
    times: ScoredTimes,
    climate: ReferenceClimate,
    selection: ScoreSelection,
    observations: Observations | None,
    caveats: Caveats,
) -> ScoringPlan:
    starts, leads, rules = times.starts, times.leads, rules_of(named.forecasts)
    percentiles = percentile_climatologies(selection.thresholds, climate, times.valid, caveats)
    states = StateBuffer(truth, np.union1d(starts, times.valid))
    inputs = BaselineInputs(
        states, starts, leads, climate.climatology, climate.period, selection.is_probabilistic
    )
    baselines = _task_baselines(named, inputs, caveats)
    baselines |= make_baselines(_from_truth(named, baselines, selection), inputs, caveats.note)
    forecasts, systems = with_baselines(named, matched, baselines, caveats)
    if climate.period and (climate.seasons or TRAINING_MEAN in baselines):
        caveats.check_climatology(climate.period, times.valid)

    needs_rain = selection.wants("seeps") and not rules.climate_years
    rain = rain_climatologies(climate, truth, caveats) if needs_rain else {}
    mean = baselines.get(TRAINING_MEAN)
    if mean and selection.wants("activity"):
        caveats.note(
            f"Activity is measured against the mean of {climate.period}, so the seasons and the "
            "daily cycle count as weather, and it understates smoothing."
        )
    terciles = (
        terciles_of(climate, truth, times.valid, caveats) if selection.needs_terciles else None
    )
    metrics = selection.metrics(
        climate=climate.climatology is not None,
        mean=mean is not None,
        skill=CLIMATOLOGY_ENSEMBLE in baselines.keys() - matched.keys(),
        rain=bool(rain),
        terciles=terciles is not None,
        yearly=bool(rules.climate_years),
        preindustrial=climate.preindustrial is not None,
    )
    stations = None
    if observations:
        _require_free_name(forecasts)
        stations = StationScoring(observations, truth, selection.areas.regions, metrics)
        for note in (*observations.notes, *stations.notes):
            caveats.note(note)
    # A model has fitted its batch to its device.
    models = [
        name
        for name, each in named.sources.items()
        if isinstance(each, OnDemandForecast | OnDemandPrediction)
    ]
    plan = ScoringPlan(
        forecasts,
        systems,
        states,
        climate.climatology,
        starts,
        leads,
        selection.areas,
        metrics,
        covered_by_all(matched, truth, leads),
        batch_size=min(forecasts[name].batch_size for name in models or named.sources),
        blend_of=named.blend_of,
        percentiles=percentiles,
        training_mean=mean if isinstance(mean, TrainingMean) else None,
        diagnostics=selection.names is None,
        thresholds=selection.thresholds,
        event_metrics=selection.event_metrics,
        rain=rain,
        terciles=terciles,
        stations=stations,
        by=selection.binnings,
        rules=rules,
        preindustrial=climate.preindustrial.maps if climate.preindustrial else None,
    )
    _require_memory(plan)
    return plan


def _task_baselines(
    named: NamedForecasts, inputs: BaselineInputs, caveats: Caveats
) -> dict[str, Forecast]:
    """Those that the first model without a rollout holds. A file holds none."""
    truth = inputs.states.dataset
    for source in named.forecasts:
        if isinstance(source, OnDemandPrediction):
            if inputs.probabilistic and all(b.members == 1 for b in source.baselines.values()):
                caveats.note(
                    "The baselines are single maps, whose CRPS is their MAE: that flatters any "
                    "ensemble. The RMSE compares its mean with them."
                )
            return {
                name: TaskBaseline(inputs, name, like_truth(each, truth, inputs.leads))
                for name, each in source.baselines.items()
                if any(map(each.gives, truth.channels))
            }
    if lacking := rules_of(named.forecasts).baselines:
        caveats.warn(
            f"The baselines that matter here are missing: {listing(lacking)}. They are in the "
            f"model, not in its output. Evaluate the model, or add it with {FLAG.compare}."
        )
    return {}


def _from_truth(
    named: NamedForecasts, of_task: dict[str, Forecast], selection: ScoreSelection
) -> list[str]:
    """The baselines to make from the truth. A file's task is forecasting, if it has leads."""
    first = named.first
    if isinstance(first, OnDemandForecast):
        return first.baselines
    if all(each.has_leads for each in named.forecasts):
        return list(FORECAST_BASELINES)
    if rules_of(named.forecasts).climate_years:
        return []
    # Far weaker than any of the task's own, the climatology only stands in for them.
    climatologies = [] if of_task else [ClimateForecast.label]
    if "crps_skill" in (selection.names or ()):
        climatologies.append(CLIMATOLOGY_ENSEMBLE)
    return [*climatologies, NoRain.label]


def _require_free_name(forecasts: dict[str, Forecast]) -> None:
    if ANALYSIS in forecasts:
        raise InputError(
            f"Two forecasts have one name: with {FLAG.stations}, '{ANALYSIS}' is the gridded "
            "truth. Give yours another, as NAME=FORECAST."
        )


def _require_memory(plan: ScoringPlan) -> None:
    axes = plan.starts, plan.leads, plan.dataset.channels, plan.areas.names, plan.forecasts
    size = 20 * len(plan.metrics) * math.prod(len(axis) for axis in axes)
    if EACH_START in plan.by and size > _MOST_PER_START_BYTES:
        raise InputError(
            f"{FLAG.per_start} needs {format_bytes(size)} here, and the limit is "
            f"{format_bytes(_MOST_PER_START_BYTES)}. Choose fewer with {FLAG.variables} or "
            f"{FLAG.metrics}."
        )
