"""The forecasts of an evaluation, on the truth's grid and channels, beside the baselines."""

from dataclasses import replace

import numpy as np

from climate_vit.data.assembly.dataset import GriddedDataset
from climate_vit.data.conventions.accumulations import accumulation_period
from climate_vit.data.forecasts.base import Forecast
from climate_vit.data.forecasts.summed import in_periods_of
from climate_vit.data.forecasts.wrappers import on_grid
from climate_vit.errors import InputError, listing
from climate_vit.options import FLAG
from climate_vit.times import format_duration
from climate_vit.verify.caveats import Caveats
from climate_vit.verify.evaluation.means import as_means, states_within
from climate_vit.verify.evaluation.models import OnDemandForecast
from climate_vit.verify.evaluation.names import NamedForecasts
from climate_vit.verify.evaluation.times import ScoredTimes, model_periods


def match_to_truth(
    named: NamedForecasts, truth: GriddedDataset, times: ScoredTimes, caveats: Caveats
) -> tuple[dict[str, Forecast], NamedForecasts]:
    """The models, their blends and the files by name, on the truth's grid and with its periods.

    The systems that are returned include those of the blends.
    """
    given, blends = {}, {}
    for name, source in named.sources.items():
        if isinstance(source, OnDemandForecast):
            source, blend = source.with_blend_at(times.starts, times.leads)
            if blend:
                blends[name] = blend
        if isinstance(source, Forecast):
            if source.caveat:
                caveats.warn(f"'{name}': {source.caveat}")
            given[name] = source
    with_blends, blend_rows = _blend_rows(named, blends, caveats)
    matched = {}
    for name, forecast in (given | blend_rows).items():
        matched[name] = like_truth(forecast, truth, times.leads)
    trained = []
    for name, forecast in given.items():
        periods = model_periods(named.sources[name], truth.calendar, forecast.periods)
        caveats.check_periods(name, periods, states_within(truth, times.valid))
        if forecast.rules and forecast.rules.climate_years:
            caveats.check_scenario(name, forecast.settings.get("inputs", ""), truth)
        if "train" in periods:
            trained.append(name)
    single_runs = [name for name in trained if name in named.systems]
    if single_runs and len(trained) > 1:
        caveats.note(
            f"There is one run each of {listing(single_runs)}. A significant difference is then "
            "one between runs, which another seed may reverse. To compare models, give each as a "
            "group of seeds: 'NAME=runs/NAME/*'."
        )
    return matched, with_blends


def like_truth(forecast: Forecast, truth: GriddedDataset, leads: np.ndarray) -> Forecast:
    """The forecast with the truth's window, accumulation periods and grid."""
    return on_grid(in_periods_of(as_means(forecast, truth, leads), truth.channels), truth.grid)


def _blend_rows(
    named: NamedForecasts, blends: dict[str, Forecast], caveats: Caveats
) -> tuple[NamedForecasts, dict[str, Forecast]]:
    """A system `NAME_blended` for each whose seeds all have a blend, and its forecasts by name."""
    systems, blend_of = dict(named.systems), {}
    rows: dict[str, Forecast] = {}
    for system, seeds in named.systems.items():
        if not set(seeds) <= blends.keys():
            continue
        name = f"{system}_blended"
        own = {name + seed.removeprefix(system): blends[seed] for seed in seeds}
        if {name, *own} & {*named.systems, *named.sources}:
            caveats.note(f"The blend of '{system}' is left out, since a forecast is named {name}.")
            continue
        systems[name], blend_of[name] = list(own), system
        rows |= own
    return replace(named, systems=systems, blend_of=blend_of), rows


def with_baselines(
    named: NamedForecasts,
    matched: dict[str, Forecast],
    baselines: dict[str, Forecast],
    caveats: Caveats,
) -> tuple[dict[str, Forecast], dict[str, list[str]]]:
    """All forecasts by name, and the names of each system's forecasts."""
    forecasts = {}
    for name, source in named.sources.items():
        if name not in matched and source.label not in baselines:
            raise InputError(f"'{name}' is {source.label}, of which there is none: see above.")
        forecasts[name] = matched.get(name) or baselines[source.label]
    forecasts |= matched  # adds the blends
    systems = dict(named.systems)
    for name, baseline in baselines.items():
        if name in systems:
            caveats.note(f"The baseline {name} is left out, since a forecast has its name.")
        else:
            forecasts[name], systems[name] = baseline, [name]
    return forecasts, systems


def covered_by_all(
    matched: dict[str, Forecast], truth: GriddedDataset, leads: np.ndarray
) -> np.ndarray:
    """(lead, channel): whether all forecasts have it. No accumulation begins before the start."""
    periods = np.array([accumulation_period(channel) or 0 for channel in truth.channels])
    has_leads = all(forecast.has_leads for forecast in matched.values())
    covered = (leads[:, None] >= periods) | (periods == 0) | (not has_leads)
    for forecast in matched.values():
        covered &= np.stack([forecast.covers(channel, leads) for channel in truth.channels], 1)
    if not covered.any():
        raise InputError(
            f"No lead up to {format_duration(int(leads[-1]))} has {listing(truth.channels)}: an "
            "accumulation is scored only where its whole period follows the start. Give a longer "
            f"{FLAG.lead}."
        )
    return covered
