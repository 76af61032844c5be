"""A projection's yearly means: its scores as a climate, and the course of its global mean."""

from collections.abc import Iterator
from dataclasses import replace
from functools import reduce
from itertools import islice

import numpy as np
import xarray as xr

from climate_vit.data.assembly.dataset import GriddedDataset
from climate_vit.data.assembly.yearly_forcings import years_of
from climate_vit.verify.metrics import Case
from climate_vit.verify.scoring import TRUTH, Accumulator
from climate_vit.verify.scoring_plan import NEIGHBOURS, ScoringPlan
from climate_vit.verify.sums import BinnedSums, SumsKey


def add_yearly_sums(accumulator: Accumulator) -> None:
    """Add the terms of the yearly metrics. Those of the mean map need a first pass for that map."""
    plan, sums = accumulator.plan, accumulator.sums
    metrics = {metric.statistic: metric for metric in plan.metrics if metric.is_yearly}
    if not metrics:
        return
    count = len(whole_years(plan.starts, plan.dataset))
    mean_errors = dict.fromkeys(plan.forecasts, np.zeros(()))
    for _, cases in _yearly_cases(plan, plan.starts):
        for name in plan.forecasts:
            mean_errors[name] = mean_errors[name] + cases[name].error[0] / count
    for times, cases in _yearly_cases(plan, plan.starts):
        place = plan.binnings[NEIGHBOURS].of_starts[np.searchsorted(plan.starts, times[:1])]
        for name, mean_error in mean_errors.items():
            case = replace(cases[name], mean_error=mean_error)
            for statistic, metric in metrics.items():
                terms = metric.terms(case)
                # A yearly mean belongs to no season or single start, so those bins stay empty.
                for by, binning in plan.binnings.items():
                    if (key := SumsKey(name, statistic, by)) not in sums.binned:
                        sums.binned[key] = BinnedSums.like(terms, 1, len(binning.labels))
                sums.binned[SumsKey(name, statistic)].add(0, place, terms)


def yearly_means(plan: ScoringPlan) -> xr.Dataset:
    """The area means of every year that the truth and all forecasts have, scored or not."""
    offered = [each.starts for name, each in plan.forecasts.items() if not plan.is_baseline(name)]
    years, rows = [], []
    for times, cases in _yearly_cases(plan, reduce(np.intersect1d, offered, plan.dataset.times)):
        years.append(years_of(times, plan.dataset.calendar)[0])
        rows.append([_area_mean(case, case.forecast) for case in cases.values()])
    axes = {"year": years, "model": list(cases), "variable": list(map(str, plan.dataset.channels))}
    means = xr.DataArray(rows, axes | {"region": plan.areas.names}).transpose(..., "year")
    found = {
        "yearly_mean": means.drop_sel(model=TRUTH),
        "truth_yearly_mean": means.sel(model=TRUTH, drop=True),
        "is_scored_year": means.year.isin(years_of(plan.starts, plan.dataset.calendar)),
    }
    if (case := cases[TRUTH]).climate is not None:
        like = means.isel(model=0, year=0, drop=True)
        found["preindustrial_mean"] = like.copy(data=_area_mean(case, case.climate))
    return xr.Dataset(found)


def whole_years(times: np.ndarray, truth: GriddedDataset) -> list[np.ndarray]:
    """The times by year, without the years that have fewer than the truth's fullest."""
    fullest = np.unique(years_of(truth.times, truth.calendar), return_counts=True)[1].max()
    _, firsts = np.unique(years_of(times, truth.calendar), return_index=True)
    return [each for each in np.split(times, firsts[1:]) if len(each) == fullest]


def _area_mean(case: Case, cells: np.ndarray) -> np.ndarray:
    return np.asarray(case.areas.mean(np.where(case.scored, cells, np.nan))[0])


def _yearly_cases(
    plan: ScoringPlan, times: np.ndarray
) -> Iterator[tuple[np.ndarray, dict[str, Case]]]:
    """Each whole year's times, and by name the mean of each forecast and of the truth."""
    channels, years = plan.dataset.channels, whole_years(times, plan.dataset)
    shape = (1, len(channels), plan.dataset.grid.size)
    climate = None if plan.preindustrial is None else plan.preindustrial.reshape(shape)
    maps = _maps_by_time(plan, np.concatenate(years))
    for year in years:
        means = np.reshape(sum(islice(maps, len(year))), (-1, *shape)) / len(year)
        truth = np.where(plan.masked, np.nan, means[-1])
        cases = [Case(mean[:, None], truth, climate, channels, plan.areas) for mean in means]
        yield year, dict(zip((*plan.forecasts, TRUTH), cases, strict=True))


def _maps_by_time(plan: ScoringPlan, times: np.ndarray) -> Iterator[np.ndarray]:
    """(each forecast and then the truth, channel, row, column). An ensemble gives its mean."""
    channels = plan.dataset.channels
    for batch in np.split(times, range(plan.batch_size, len(times), plan.batch_size)):
        streams = (each.stream(batch, plan.leads, channels) for each in plan.forecasts.values())
        means = [next(stream).mean(1, np.float64) for stream in streams]
        yield from np.stack([*means, plan.dataset.read(batch)], 1)
