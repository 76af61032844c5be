"""From a tally to labelled scores, with intervals for each and for paired differences."""

import math
from collections import defaultdict
from collections.abc import Sequence
from itertools import combinations

import numpy as np
import xarray as xr

from climate_vit.times import HOUR
from climate_vit.verify.baselines import ClimatologyEnsemble, Constant
from climate_vit.verify.bootstrap import Resampling, interval, resampling
from climate_vit.verify.events import PROBABILITY_BINS, Fss
from climate_vit.verify.metrics import Metric
from climate_vit.verify.scoring import TRUTH, Tally, TotalsKey
from climate_vit.verify.stations.scoring import ANALYSIS, StationScoring
from climate_vit.verify.systems import Estimate
from climate_vit.verify.task import EACH_START, NEIGHBOURS, Task

PLACE = ("variable", "region", "lead_hours")


def scores_of(tally: Tally) -> xr.Dataset:
    task = tally.task
    draws = [_resampling(tally, lead) for lead in range(len(task.leads))]
    scores = _frame(task, draws)
    for metric in task.metrics:
        names = [variable.name for variable in metric.variables(task.record.channels)]
        parts = _by_lead(tally, metric, list(task.forecasts), draws, compared=True)
        parts |= _by_group(tally, metric)
        own = xr.Dataset(parts, {"variable": names}).reindex(variable=scores["variable"].values)
        _put(scores, own, metric.name, metric)
    for metric in task.event_metrics:
        own = xr.Dataset(_by_lead(tally, metric, list(task.forecasts), draws))
        if isinstance(metric, Fss):
            scores.coords["scale"] = "scale", metric.scales, {"long_name": "cells across a square"}
            own = own.coarsen(variable=len(metric.scales)).construct(variable=("event", "scale"))
        _put(
            scores,
            own if "event" in own.dims else own.rename(variable="event"),
            metric.name,
            metric,
        )
    if task.stations:
        _put_stations(scores, tally, task.stations, draws)
    _put_diagnostics(scores, tally)
    if tally.maps:
        scores = scores.merge(tally.maps.result(scores.lead_hours.values))
        scores.attrs["example_start"] = task.record.calendar.format(tally.maps.start)
    return scores


def _frame(task: Task, draws: list[Resampling]) -> xr.Dataset:
    """The coordinates, and what is known of the resampling."""
    channels = task.record.channels
    columns = {
        variable: list(places)
        for metric in task.metrics
        for variable, places in zip(
            metric.variables(channels), metric.columns(channels), strict=True
        )
    }
    per_bin = len(task.starts) / len(task.binnings[NEIGHBOURS].labels)
    system_of = {name: system for system, names in task.systems.items() for name in names}
    firsts = [names[0] for names in task.systems.values()]
    scores = xr.Dataset(
        {
            "block_starts": ("lead_hours", [each.block * per_bin for each in draws]),
            "reliable_interval": (
                ("variable", "lead_hours"),
                [[each.reliable[places].all() for each in draws] for places in columns.values()],
            ),
            "model_system": ("model", [system_of[name] for name in task.forecasts]),
            "seeds": ("system", [len(names) for names in task.systems.values()]),
            "members": ("system", [task.forecasts[name].members for name in firsts]),
            "is_baseline": ("system", [task.is_baseline(name) for name in firsts]),
        },
        {
            "model": list(task.forecasts),
            "system": list(task.systems),
            "reference": list(task.systems),
            "variable": [variable.name for variable in columns],
            "variable_units": ("variable", [variable.units for variable in columns]),
            "region": task.areas.names,
            "lead_hours": task.leads / HOUR if np.any(task.leads % HOUR) else task.leads // HOUR,
            "start": task.record.calendar.dates(task.starts),
        },
    )
    for by in task.by:
        if by != EACH_START:
            scores.coords[by] = task.binnings[by].labels
    if task.event_metrics:
        scores.coords["event"] = [str(each) for each in task.thresholds]
        scores.coords["event_variable"] = "event", [each.channel.name for each in task.thresholds]
        scores.coords["event_value"] = "event", [each.value for each in task.thresholds]
    return scores


def _put(scores: xr.Dataset, parts: xr.Dataset, name: str, metric: Metric) -> None:
    """`parts` are named by their suffixes."""
    for suffix, part in parts.items():
        is_count = str(suffix).startswith("_starts")
        scores[f"{name}{suffix}"] = (part.fillna(0).astype(np.int32) if is_count else part).variable
    scores[name].attrs = {"long_name": metric.title, "definition": metric.definition}


def _resampling(tally: Tally, lead: int) -> Resampling:
    """One set of draws serves every forecast, which is what pairs their differences."""
    task = tally.task
    series = [
        tally.totals[TotalsKey(name, task.metrics[0].statistic)].series(lead)
        for name, forecast in task.forecasts.items()
        # These are only there at times, and must not move the intervals of the others.
        if not isinstance(forecast, Constant | ClimatologyEnsemble)
    ]
    differences = [series[0] - other for other in series[1:]]
    spacing = np.median(np.diff(task.starts)) if len(task.starts) > 1 else 1
    bin_seconds = spacing * len(task.starts) / len(series[0])
    overlap = max(math.ceil(task.leads[lead] / bin_seconds), 1)
    return resampling(np.stack([series[0], *differences], axis=2), overlap)


def _skill(scores: np.ndarray, reference: np.ndarray) -> np.ndarray:
    return 1 - scores / np.where(reference > 0, reference, np.nan)


def _by_lead(
    tally: Tally,
    metric: Metric,
    models: Sequence[str],
    draws: list[Resampling],
    compared: bool = False,
) -> dict[str, xr.Variable]:
    """Each model's score, interval and count of starts; if `compared`, also the differences."""
    totals = {name: tally.totals[TotalsKey(name, metric.statistic)] for name in models}
    leads = []
    for lead, each in enumerate(draws):
        weights = np.concatenate([np.ones((1, each.weights.shape[1])), each.weights])
        values = {name: totals[name].value(metric, lead, weights) for name in models}
        if metric.is_skill:
            assert tally.task.skill_reference
            reference = values[tally.task.skill_reference]
            values = {name: _skill(values[name], reference) for name in models}
        parts = _with_intervals("", list(values.values()))
        counts = [totals[name].counts[lead].sum(0) for name in models]
        parts["_starts"] = _variable(["model"], counts)
        if compared:
            first, *others = values.values()
            differences = [np.full_like(first[:3], np.nan), *(first - other for other in others)]
            parts |= _with_intervals("_difference", differences)
            parts |= _of_systems(tally.task, values, each.blocks)
        leads.append(parts)
    return {
        suffix: xr.Variable(
            (*first.dims, "lead_hours"), np.stack([parts[suffix].values for parts in leads], -1)
        )
        for suffix, first in leads[0].items()
    }


def _variable(dims: list[str], values: Sequence[np.ndarray] | np.ndarray) -> xr.Variable:
    return xr.Variable((*dims, "variable", "region"), np.asarray(values))


def _with_intervals(stem: str, draws: list[np.ndarray]) -> dict[str, xr.Variable]:
    """From each model's (1 + draw, variable, region)."""
    low, high = np.stack([interval(each[1:]) for each in draws], 1)
    parts = {stem: [each[0] for each in draws], f"{stem}_low": low, f"{stem}_high": high}
    return {suffix: _variable(["model"], values) for suffix, values in parts.items()}


def _of_systems(task: Task, values: dict[str, np.ndarray], blocks: float) -> dict[str, xr.Variable]:
    """The mean of each system's seeds, and the interval of its score less each other's."""
    seeds = [[values[name] for name in names] for names in task.systems.values()]
    estimates = [Estimate.of(each) for each in seeds]
    undefined = np.full_like(estimates[0].value, np.nan)
    low, high = np.stack([each.interval(blocks) for each in estimates], 1)
    stds = [
        np.std([seed[0] for seed in each], axis=0, ddof=1) if len(each) > 1 else undefined
        for each in seeds
    ]
    pairs = np.full((2, len(seeds), len(seeds), *undefined.shape), np.nan)
    baseline = [task.is_baseline(names[0]) for names in task.systems.values()]
    for one, other in combinations(range(len(seeds)), 2):
        if not (baseline[one] and baseline[other]):
            ends = (estimates[one] - estimates[other]).interval(blocks)
            pairs[:, one, other], pairs[:, other, one] = ends, -ends[::-1]
    return {
        "_mean": _variable(["system"], [each.value for each in estimates]),
        "_std": _variable(["system"], stds),
        "_mean_low": _variable(["system"], low),
        "_mean_high": _variable(["system"], high),
        "_pair_low": _variable(["system", "reference"], pairs[0]),
        "_pair_high": _variable(["system", "reference"], pairs[1]),
    }


def _by_group(tally: Tally, metric: Metric) -> dict[str, xr.Variable]:
    task, parts = tally.task, {}
    for by in task.by:
        totals = {n: tally.totals[TotalsKey(n, metric.statistic, by)] for n in task.forecasts}
        values = np.stack([each.value_by_bin(metric) for each in totals.values()])
        if metric.is_skill:
            assert task.skill_reference
            values = _skill(values, totals[task.skill_reference].value_by_bin(metric))
        found = {f"_by_{by}": values}
        if by != EACH_START:
            found[f"_starts_by_{by}"] = np.stack([each.counts for each in totals.values()])
        for suffix, array in found.items():
            dims = ("model", "lead_hours", by, "variable", "region")
            parts[suffix] = xr.Variable(dims, array).transpose("model", *PLACE, by)
    return parts


def _put_stations(
    scores: xr.Dataset, tally: Tally, stations: StationScoring, draws: list[Resampling]
) -> None:
    models, sites = [*tally.task.forecasts, TRUTH], stations.observations.sites
    variables = {v: None for each in stations.metrics for v in each.variables(stations.channels)}
    names = [variable.name for variable in variables]
    scores.coords.update(
        {
            "station_model": [*tally.task.forecasts, ANALYSIS],
            "station_variable": names,
            "station_variable_units": ("station_variable", [each.units for each in variables]),
            "station_region": stations.regions.names,
            "station": sites.name.to_numpy(str),
            **{f"station_{c}": ("station", sites[c].to_numpy()) for c in ("latitude", "longitude")},
        }
    )
    renamed = {dim: f"station_{dim}" for dim in ("model", "variable", "region")}
    for metric in stations.metrics:
        own = {"variable": [variable.name for variable in metric.variables(stations.channels)]}
        parts = xr.Dataset(_by_lead(tally, metric, models, draws), own).reindex(variable=names)
        _put(scores, parts.rename(renamed), f"station_{metric.name}", metric)
    fates = stations.counts(tally.observations_used)
    scores["station_counts"] = xr.DataArray(list(fates.values()), {"station_fate": list(fates)})
    sums = np.stack([tally.sums["stations", name] for name in models])
    counts, errors, squares = np.moveaxis(sums, 2, 0)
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


def _put_diagnostics(scores: xr.Dataset, tally: Tally) -> None:
    channels = [channel.name for channel in tally.task.record.channels]

    def of(diagnostic: str) -> dict[str, np.ndarray]:
        return {model: sums for (kind, model), sums in tally.sums.items() if kind == diagnostic}

    def labelled(results: dict[str, np.ndarray], rows: str, axis: str) -> xr.DataArray:
        """From each model's (lead, row, axis)."""
        labels = channels if rows == "variable" else scores[rows].values
        arrays = [
            xr.DataArray(
                values[None],
                {
                    "model": [name],
                    "lead_hours": scores.lead_hours.values,
                    rows: labels,
                    axis: np.arange(values.shape[-1]),
                },
            )
            for name, values in results.items()
        ]
        return xr.concat(arrays, "model", join="outer").transpose("model", rows, ...)

    with np.errstate(invalid="ignore"):
        spectra = {name: sums[..., 1:] / sums[..., :1] for name, sums in of("spectrum").items()}
        ranks = {name: sums / sums.sum(-1, keepdims=True) for name, sums in of("ranks").items()}
        reliability: dict[str, dict[str, np.ndarray]] = defaultdict(dict)
        for name, sums in of("reliability").items():
            area, forecast, observed = sums.swapaxes(0, 1)
            reliability["area"][name] = area / area.sum(-1, keepdims=True)
            reliability["forecast"][name] = forecast / area
            reliability["observed"][name] = observed / area
    if spectra:
        both = labelled(spectra, "variable", "wavenumber")
        scores["zonal_spectrum"] = both.drop_sel(model=TRUTH)
        scores["truth_spectrum"] = both.sel(model=TRUTH, drop=True)
    if ranks:
        scores["rank_histogram"] = labelled(ranks, "variable", "rank")
    if reliability:
        for part, shares in reliability.items():
            scores[f"reliability_{part}"] = labelled(shares, "event", "probability")
        scores.coords["probability"] = np.linspace(0, 1, PROBABILITY_BINS).round(6)
