"""From a tally to labelled scores, with intervals for each and for paired differences."""

import math

import numpy as np
import xarray as xr

from climate_vit.channels import Channel
from climate_vit.times import HOUR
from climate_vit.verify.bootstrap import Resampling, interval, resampling
from climate_vit.verify.metrics import Metric
from climate_vit.verify.scoring import Tally

DIMS = ("model", "variable", "region", "lead_hours")
# Beside each metric: its interval, and the first forecast's score less each model's, with interval.
PARTS = ("", "_low", "_high", "_difference", "_difference_low", "_difference_high", "_starts")


def scores_of(tally: Tally) -> xr.Dataset:
    task, channels = tally.task, tally.task.truth.record.channels
    columns = {
        variable: list(places)
        for metric in task.metrics
        for variable, places in zip(
            metric.variables(channels), metric.columns(channels), strict=True
        )
    }
    variables = list(columns)
    hours = task.leads // HOUR if np.all(task.leads % HOUR == 0) else task.leads / HOUR
    draws = [_resampling(tally, lead) for lead in range(len(task.leads))]
    per_bin = len(task.starts) / (task.bins[-1] + 1)
    scores = xr.Dataset(
        {
            "block_starts": ("lead_hours", [each.block * per_bin for each in draws]),
            "reliable_interval": (
                ("variable", "lead_hours"),
                [[each.reliable[places].all() for each in draws] for places in columns.values()],
            ),
        },
        {
            "model": list(task.forecasts),
            "variable": [variable.name for variable in variables],
            "variable_units": ("variable", [variable.units for variable in variables]),
            "region": task.areas.names,
            "lead_hours": hours,
            "start": task.truth.record.calendar.dates(task.starts),
        },
    )
    for metric in task.metrics:
        parts = _parts(tally, metric, variables, draws)
        for suffix, values in zip(PARTS, parts, strict=True):
            scores[metric.name + suffix] = (DIMS, values)
        scores[metric.name].attrs = {"long_name": metric.title, "definition": metric.definition}
        scores[f"{metric.name}_starts"] = scores[f"{metric.name}_starts"].fillna(0).astype(np.int32)
    return _with_diagnostics(scores, tally, hours)


def _resampling(tally: Tally, lead: int) -> Resampling:
    """One set of draws serves every forecast, which is what pairs their differences."""
    task = tally.task
    first = task.metrics[0].name
    series = [tally.totals[name, first].series(lead) for name in task.forecasts]
    differences = [series[0] - other for other in series[1:]]
    spacing = np.median(np.diff(task.starts)) if len(task.starts) > 1 else 1
    bin_seconds = spacing * len(task.starts) / len(series[0])
    overlap = max(math.ceil(task.leads[lead] / bin_seconds), 1)
    return resampling(np.stack([series[0], *differences], axis=2), overlap)


def _parts(
    tally: Tally, metric: Metric, variables: list[Channel], draws: list[Resampling]
) -> np.ndarray:
    """(part, model, variable, region, lead), with parts as in `PARTS`."""
    task = tally.task
    rows = [variables.index(v) for v in metric.variables(task.truth.record.channels)]
    shape = (len(PARTS), len(task.forecasts), len(variables), len(task.areas.names), len(draws))
    parts = np.full(shape, np.nan)
    for lead, each in enumerate(draws):
        weights = np.concatenate([np.ones((1, each.weights.shape[1])), each.weights])
        first = None
        for model, name in enumerate(task.forecasts):
            totals = tally.totals[name, metric.name]
            values = totals.value(metric, lead, weights)
            first = values if first is None else first
            difference = first - values if model else np.full_like(values[:2], np.nan)
            parts[:, model, :, :, lead][:, rows] = [
                *(values[0], *interval(values[1:])),
                *(difference[0], *interval(difference[1:])),
                totals.counts[lead].sum(0),
            ]
    return parts


def _with_diagnostics(scores: xr.Dataset, tally: Tally, hours: np.ndarray) -> xr.Dataset:
    names = [channel.name for channel in tally.task.truth.record.channels]

    def labelled(results: dict[str, np.ndarray], axis: str) -> xr.DataArray:
        arrays = [
            xr.DataArray(
                values[None],
                {
                    "model": [name],
                    "lead_hours": hours,
                    "variable": names,
                    axis: np.arange(values.shape[-1]),
                },
            )
            for name, values in results.items()
        ]
        return xr.concat(arrays, "model", join="outer").transpose("model", "variable", ...)

    if tally.spectra:
        spectra = labelled({name: s.result() for name, s in tally.spectra.items()}, "wavenumber")
        scores["zonal_spectrum"] = spectra.drop_sel(model="truth")
        scores["truth_spectrum"] = spectra.sel(model="truth", drop=True)
    if tally.ranks:
        ranks = {name: ranks.result() for name, ranks in tally.ranks.items()}
        scores["rank_histogram"] = labelled(ranks, "rank")
    if tally.maps:
        scores = scores.merge(tally.maps.result(hours))
        scores.attrs["example_start"] = tally.task.truth.record.calendar.format(tally.maps.start)
    return scores
