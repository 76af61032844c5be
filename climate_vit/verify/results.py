"""The labelled dataset of scores, made from the accumulator's sums."""

from typing import Any

import numpy as np
import xarray as xr

from climate_vit.channels import Channel
from climate_vit.data.assembly.windows import window_of
from climate_vit.times import DAY, HOUR
from climate_vit.verify.bootstrap import Resampling
from climate_vit.verify.diagnostics import QUANTILES, ValueBins
from climate_vit.verify.events import PROBABILITY_BINS, Fss
from climate_vit.verify.intervals import LeadBootstrap, Parts, as_skill, by_lead
from climate_vit.verify.metrics import Metric
from climate_vit.verify.scoring import TRUTH, Accumulator
from climate_vit.verify.scoring_plan import EACH_START, NEIGHBOURS, ScoringPlan
from climate_vit.verify.spectra import Spectra
from climate_vit.verify.stations.scoring import ANALYSIS, StationScoring
from climate_vit.verify.sums import Sums, SumsKey
from climate_vit.verify.yearly import add_yearly_sums, yearly_means


def scores_of(accumulator: Accumulator) -> xr.Dataset:
    """Every metric with its intervals, then the scores at stations, the diagnostics and maps."""
    plan, sums, models = accumulator.plan, accumulator.sums, list(accumulator.plan.forecasts)
    add_yearly_sums(accumulator)
    bootstraps = [LeadBootstrap(plan, sums, lead) for lead in range(len(plan.leads))]
    scores = _empty_scores(plan, [each.draws for each in bootstraps])
    for metric in plan.metrics:
        names = [variable.name for variable in metric.variables(plan.dataset.channels)]
        parts = by_lead(bootstraps, metric, models, compared=True) | _by_group(plan, sums, metric)
        own = xr.Dataset(parts, {"variable": names}).reindex(variable=scores["variable"].values)
        _add_metric(scores, own, metric.name, metric)
    for metric in plan.event_metrics:
        own = xr.Dataset(by_lead(bootstraps, metric, models))
        if isinstance(metric, Fss):
            scores.coords["scale"] = "scale", metric.scales, {"long_name": "cells across a square"}
            own = own.coarsen(variable=len(metric.scales)).construct(variable=("event", "scale"))
        else:
            own = own.rename(variable="event")
        _add_metric(scores, own, metric.name, metric)
    if plan.stations:
        _add_stations(scores, plan.stations, sums, bootstraps)
    _add_diagnostics(scores, sums, plan, accumulator.spectra)
    if accumulator.value_bins:
        _add_quantiles(scores, sums, plan, accumulator.value_bins)
    if plan.rules.climate_years and plan.diagnostics:
        scores.update(yearly_means(plan))
    if sums.maps:
        scores = scores.merge(sums.maps.result(scores.lead_hours.values))
        scores.attrs["example_start"] = plan.dataset.calendar.format(sums.maps.start)
    return scores


def _empty_scores(plan: ScoringPlan, draws: list[Resampling]) -> xr.Dataset:
    """The coordinates, the forecast systems, and how reliable the intervals are."""
    channels = plan.dataset.channels
    columns: dict[Channel, tuple[int, ...]] = {}
    for metric in plan.metrics:
        columns.update(zip(metric.variables(channels), metric.columns(channels), strict=True))
    reliable = [[each.reliable[list(own)].all() for each in draws] for own in columns.values()]
    per_bin = len(plan.starts) / len(plan.binnings[NEIGHBOURS].labels)
    system_of = {name: system for system, names in plan.systems.items() for name in names}
    firsts = [names[0] for names in plan.systems.values()]
    scores = xr.Dataset(
        {
            "block_starts": ("lead_hours", [each.block * per_bin for each in draws]),
            "reliable_interval": (("variable", "lead_hours"), reliable),
            "model_system": ("model", [system_of[name] for name in plan.forecasts]),
            "seeds": ("system", [len(names) for names in plan.systems.values()]),
            "members": ("system", [plan.forecasts[name].members for name in firsts]),
            "is_baseline": ("system", [plan.is_baseline(name) for name in firsts]),
            "blend_of": ("system", [plan.blend_of.get(name, "") for name in plan.systems]),
        },
        {
            "model": list(plan.forecasts),
            "system": list(plan.systems),
            "reference": list(plan.systems),
            "variable": [variable.name for variable in columns],
            "variable_units": ("variable", [variable.units for variable in columns]),
            "region": plan.areas.names,
            "lead_hours": plan.leads / HOUR if np.any(plan.leads % HOUR) else plan.leads // HOUR,
            "start": plan.dataset.calendar.dates(plan.starts),
        },
    )
    step = int(np.gcd.reduce(plan.leads))
    scores.attrs["lead_unit"] = plan.dataset.calendar.lead_unit(step)[1]
    if scores.attrs["lead_unit"] == "h" and window_of(plan.dataset) and step % DAY == 0:
        scores.attrs["lead_unit"] = "days"
    for by in plan.by:
        if by != EACH_START:
            scores.coords[by] = plan.binnings[by].labels
    if plan.event_metrics:
        scores.coords["event"] = [str(each) for each in plan.thresholds]
        scores.coords["event_variable"] = "event", [each.channel.name for each in plan.thresholds]
        scores.coords["event_value"] = "event", [each.value for each in plan.thresholds]
    return scores


def _by_group(plan: ScoringPlan, sums: Sums, metric: Metric) -> Parts:
    """The metric for each group of starts, such as a season."""
    parts = {}
    for by in plan.by:
        binned = {name: sums.binned[SumsKey(name, metric.statistic, by)] for name in plan.forecasts}
        values = {name: each.value_by_bin(metric) for name, each in binned.items()}
        found = {f"_by_{by}": as_skill(plan, values) if metric.is_skill else values}
        if by != EACH_START:
            found[f"_starts_by_{by}"] = {name: each.counts for name, each in binned.items()}
        dims = ("model", "lead_hours", by, "variable", "region")
        for suffix, arrays in found.items():
            parts[suffix] = xr.Variable(dims, [*arrays.values()]).transpose(..., "lead_hours", by)
    return parts


def _add_metric(scores: xr.Dataset, parts: xr.Dataset, name: str, metric: Metric) -> None:
    """Add each of the `parts`, which are named by their suffixes."""
    for suffix, part in parts.items():
        is_count = str(suffix).startswith("_starts")
        scores[f"{name}{suffix}"] = (part.fillna(0).astype(np.int32) if is_count else part).variable
    scores[name].attrs = {"long_name": metric.title, "definition": metric.definition}


def _add_stations(
    scores: xr.Dataset, stations: StationScoring, sums: Sums, bootstraps: list[LeadBootstrap]
) -> None:
    """Add the scores at stations. They have axes of their own, whose names begin `station_`."""
    forecasts, sites = scores.model.values.tolist(), stations.observations.sites
    variables = {v: None for each in stations.metrics for v in each.variables(stations.channels)}
    names = [variable.name for variable in variables]
    scores.coords.update(
        {
            "station_model": [*forecasts, ANALYSIS],
            "station_variable": names,
            "station_variable_units": ("station_variable", [each.units for each in variables]),
            "station_region": stations.regions.names,
            "station": sites.name.to_numpy(str),
            "station_latitude": ("station", sites.latitude.to_numpy()),
            "station_longitude": ("station", sites.longitude.to_numpy()),
        }
    )
    models = [*forecasts, TRUTH]
    renamed = {dim: f"station_{dim}" for dim in ("model", "variable", "region")}
    for metric in stations.metrics:
        own = {"variable": [variable.name for variable in metric.variables(stations.channels)]}
        parts = xr.Dataset(by_lead(bootstraps, metric, models), own).reindex(variable=names)
        _add_metric(scores, parts.rename(renamed), f"station_{metric.name}", metric)
    fates = stations.counts(sums.observations_used)
    scores["station_counts"] = xr.DataArray(list(fates.values()), {"station_fate": list(fates)})
    by_station = np.stack([sums.diagnostics["stations", name] for name in models])
    counts, errors, squares = np.moveaxis(by_station, 2, 0)
    with np.errstate(invalid="ignore"):
        found = {"count": counts, "bias": errors / counts, "rmse": np.sqrt(squares / counts)}
    for name, values in found.items():
        array = xr.DataArray(
            values.astype(np.float32),
            {"station_variable": [channel.name for channel in stations.channels]},
            ("station_model", "lead_hours", "station_variable", "station"),
        )
        array = array.reindex(station_variable=names).transpose(..., "lead_hours", "station")
        scores[f"{name}_by_station"] = array.variable


def _add_quantiles(scores: xr.Dataset, sums: Sums, plan: ScoringPlan, bins: ValueBins) -> None:
    """Add the quantiles of all scored values, whatever their time and lead."""
    axes = {
        "model": list(sums.areas_by_value),
        "variable": [channel.name for channel in plan.dataset.channels],
        "share_below": QUANTILES,
    }
    values = xr.DataArray([bins.quantiles(each) for each in sums.areas_by_value.values()], axes)
    scores["quantiles"] = values.drop_sel(model=TRUTH)
    scores["truth_quantiles"] = values.sel(model=TRUTH, drop=True)


def _add_diagnostics(
    scores: xr.Dataset, sums: Sums, plan: ScoringPlan, spectra: Spectra | None
) -> None:
    """Add the spectra, rank histograms and reliability diagrams that were summed."""
    channels = [channel.name for channel in plan.dataset.channels]
    by_channel = {"lead_hours": scores.lead_hours.values, "variable": channels}
    powers, ranks, reliability = [], [], []
    with np.errstate(invalid="ignore"):
        for (kind, model), each in sums.diagnostics.items():
            if kind == "spectrum":
                power = each[..., 1:] / each[..., :1]
                powers.append(_labelled(power, model, by_channel, "wavenumber"))
            elif kind == "ranks":
                shares = each / each.sum(-1, keepdims=True)
                ranks.append(_labelled(shares, model, by_channel, "rank"))
            elif kind == "reliability":
                reliability.append(_reliability(each, model, scores))
    if spectra:
        both = spectra.labelled(xr.concat(powers, "model", join="outer"))
        scores[spectra.name] = both.drop_sel(model=TRUTH)
        scores["truth_spectrum"] = both.sel(model=TRUTH, drop=True)
    if ranks:
        scores["rank_histogram"] = xr.concat(ranks, "model", join="outer")
    if reliability:
        scores.update(xr.concat(reliability, "model"))
        scores.coords["probability"] = np.linspace(0, 1, PROBABILITY_BINS).round(6)


def _reliability(sums: np.ndarray, model: str, scores: xr.Dataset) -> xr.Dataset:
    """For each bin of probability: its share of the area, its mean, and the observed frequency."""
    area, forecast, observed = sums.swapaxes(0, 1)
    shares = {
        "reliability_area": area / area.sum(-1, keepdims=True),
        "reliability_forecast": forecast / area,
        "reliability_observed": observed / area,
    }
    axes = {"lead_hours": scores.lead_hours.values, "event": scores.event.values}
    return xr.Dataset(
        {n: _labelled(each, model, axes, "probability") for n, each in shares.items()}
    )


def _labelled(values: np.ndarray, model: str, axes: dict[str, Any], last: str) -> xr.DataArray:
    """One model's values on the two `axes` and a `last` one that counts from 0."""
    array = xr.DataArray(
        values[None], {"model": [model], **axes, last: np.arange(values.shape[-1])}
    )
    return array.transpose(..., "lead_hours", last)
