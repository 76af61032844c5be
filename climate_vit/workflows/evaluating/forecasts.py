"""The forecasts of an evaluation, ready to be scored side by side."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from climate_vit.console import format_bytes, log
from climate_vit.data.assembly.record import Record
from climate_vit.data.assembly.states import States
from climate_vit.data.conventions.totals import accumulation_period
from climate_vit.data.forecasts.base import Forecast, Regridded, excursion_notes
from climate_vit.data.forecasts.summed import in_periods_of
from climate_vit.data.readers.catalogue import Data, PathLike
from climate_vit.data.readers.fields import close_files
from climate_vit.errors import InputError, listing, naming_arguments
from climate_vit.outputs import claimed, require_vacant
from climate_vit.parallel.cluster import is_rank_zero
from climate_vit.parallel.group import ProcessGroup
from climate_vit.parallel.launch import on_devices, require_devices
from climate_vit.reading import Reading
from climate_vit.report.folder import is_scores_folder, write_scores
from climate_vit.times import format_duration
from climate_vit.verify.areas import Areas, regions_for
from climate_vit.verify.baselines import CLIMATOLOGY_ENSEMBLE
from climate_vit.verify.exceedance import Thresholds
from climate_vit.verify.guards import Cautions, scorable_starts
from climate_vit.verify.results import scores_of
from climate_vit.verify.scoring import Tally
from climate_vit.verify.stations.observations import read_observations
from climate_vit.verify.stations.scoring import ANALYSIS, StationScoring
from climate_vit.verify.stations.sources import Stations
from climate_vit.verify.task import EACH_START, Task
from climate_vit.workflows.evaluating.baselines import baselines_of, climate_of, rain_climates
from climate_vit.workflows.evaluating.choices import Choices, binnings_of
from climate_vit.workflows.evaluating.names import Lineup, lineup_of
from climate_vit.workflows.evaluating.provenance import provenance
from climate_vit.workflows.forecast_sources import ForecastSource, common_leads, common_starts
from climate_vit.workflows.running import Running
from climate_vit.workflows.truth import open_truth, truth_catalogue

def own_forecasts(
    lineup: Lineup,
    truth: Record,
    starts: np.ndarray,
    leads: np.ndarray,
    running: Running,
    cautions: Cautions,
) -> dict[str, Forecast]:
    """The models and files among the sources, on the truth's grid."""
    forecasts, firsts = {}, next(iter(lineup.systems.values()))
    for name, source in lineup.sources.items():
        forecast: Forecast | None = source.stored
        if source.model:
            forecast = running.rollout(source, starts, leads, name in firsts)
        if forecast:
            if forecast.caveat:
                cautions.warn(f"'{name}': {forecast.caveat}")
            forecast = in_periods_of(forecast, truth.channels)
            on_grid = forecast.grid.matches(truth.grid)
            forecasts[name] = forecast if on_grid else Regridded(forecast, truth.grid)
    return forecasts


def check_forecasts(
    lineup: Lineup,
    own: dict[str, Forecast],
    truth: Record,
    valid_times: np.ndarray,
    cautions: Cautions,
) -> None:
    trained = []
    for name, forecast in own.items():
        periods = lineup.sources[name].periods(truth.calendar, forecast.periods)
        cautions.check_periods(name, periods, valid_times)
        if "train" in periods:
            trained.append(name)
    lone = [name for name in trained if name in lineup.systems]
    if lone and len(trained) > 1:
        cautions.note(
            f"There is one run each of {listing(lone)}. A significant difference is then one "
            "between runs, which another seed may reverse. To compare models, give each as a "
            "group of seeds: 'NAME=runs/NAME/*'."
        )


def with_baselines(
    lineup: Lineup, own: dict[str, Forecast], baselines: dict[str, Forecast], cautions: Cautions
) -> tuple[dict[str, Forecast], dict[str, list[str]]]:
    """All forecasts by name, and each system's names."""
    forecasts = {}
    for name, source in lineup.sources.items():
        if name not in own and source.label not in baselines:
            raise InputError(f"'{name}' is {source.label}, of which there is none: see above.")
        forecasts[name] = own.get(name) or baselines[source.label]
    systems = dict(lineup.systems)
    for name, baseline in baselines.items():
        if name in systems:
            cautions.note(f"The baseline {name} is left out, since a forecast has its name.")
        else:
            forecasts[name], systems[name] = baseline, [name]
    return forecasts, systems


def covered_by_all(own: dict[str, Forecast], truth: Record, leads: np.ndarray) -> np.ndarray:
    """(lead, channel). A total is not scored where it reaches back before the start."""
    periods = np.array([accumulation_period(channel) or 0 for channel in truth.channels])
    covered = (leads[:, None] >= periods) | (periods == 0)
    for forecast in own.values():
        covered &= np.stack([forecast.covers(channel, leads) for channel in truth.channels], 1)
    if not covered.any():
        raise InputError(
            f"No lead up to {format_duration(int(leads[-1]))} has {listing(truth.channels)}: a "
            "total is scored only where its whole period follows the start. Give a longer --lead."
        )
    return covered


def batch_size_of(lineup: Lineup, forecasts: dict[str, Forecast]) -> int:
    """Models have fitted theirs to their device."""
    models = [name for name, source in lineup.sources.items() if source.model]
    return min(forecasts[name].batch_size for name in models or lineup.sources)


