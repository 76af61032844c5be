"""Evaluation: from forecasts and truth to scores, and on to a folder with the report."""

import os
import shlex
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from climate_vit.console import log
from climate_vit.data.assembly.record import Record
from climate_vit.data.assembly.states import States
from climate_vit.data.forecasts.base import Forecast, Regridded, excursion_notes
from climate_vit.data.readers.catalogue import Data, PathLike
from climate_vit.data.readers.fields import close_files
from climate_vit.data.readers.sources import is_url
from climate_vit.errors import InputError, listing
from climate_vit.origin import FUTURE_ATTRIBUTE, Origin
from climate_vit.outputs import FORMAT_ATTRIBUTE, MODEL_FILE, require_vacant
from climate_vit.parallel.group import ProcessGroup
from climate_vit.parallel.launch import on_devices, require_devices
from climate_vit.reading import Reading
from climate_vit.report.folder import is_scores_folder, write_scores
from climate_vit.times import Period
from climate_vit.verify.areas import Areas, regions_for
from climate_vit.verify.baselines import BASELINES, ClimateForecast, Persistence
from climate_vit.verify.climatology import (
    Climatology,
    FileClimatology,
    NoClimatologyError,
    RecordClimatology,
)
from climate_vit.verify.exceedance import Thresholds, parse_thresholds
from climate_vit.verify.guards import Cautions, scorable_starts
from climate_vit.verify.metrics import metrics_for
from climate_vit.verify.results import scores_of
from climate_vit.verify.scoring import Tally, Task
from climate_vit.workflows.forecast_sources import ForecastSource, common_leads, common_starts
from climate_vit.workflows.running import Running
from climate_vit.workflows.truth import open_truth, truth_catalogue

SCORES_FORMAT = 1


def evaluate(
    forecast: Any,
    fields: Data,
    start: object = None,
    every: object = None,
    lead: object = None,
    climatology: Any = None,
    compare: Sequence[Any] | Mapping[str, Any] = (),
    *,
    regions: Sequence[str] = (),
    variables: Sequence[str] | None = None,
    metrics: Sequence[str] | None = None,
    regrid: bool | float = False,
    complete_only: bool = False,
    combine: str = "equal",
    members: int | None = None,
    seed: int = 0,
    thresholds: Thresholds = (),
    boundary: Any = None,
    rim: int | None = None,
    out: PathLike | None = None,
    overwrite: bool = False,
    device: str = "auto",
    devices: int = 1,
    **keys: Any,
) -> xr.Dataset:
    """Score a forecast against `fields`, beside persistence and climatology.

    `forecast` and each of `compare` is a forecast dataset or file, a `Forecaster` or its path, or
    the word "persistence" or "climatology". Arguments are the flags of `climate-vit evaluate`, and
    `keys` its `data.*` keys. Each metric is a variable on (model, variable, region, lead_hours).
    With `out`, the tables, figures and report are written to that folder.
    """
    if out is not None:
        require_vacant(Path(out).expanduser(), overwrite, is_scores_folder)
    reading = Reading.parse(keys)
    running = Running(fields, reading, combine, members, seed, boundary, rim)

    def job(process_group: ProcessGroup) -> xr.Dataset:
        sources = _named_sources(
            forecast,
            compare,
            lambda given: ForecastSource.of(given, fields, reading, device, process_group),
        )
        group = list(sources.values())
        running.require_use(group)
        truth = open_truth(truth_catalogue(group[0], fields, reading), group, variables, regrid)
        areas = Areas(truth.grid, regions_for(truth.grid, regions))
        limits = parse_thresholds(thresholds, truth.channels)

        cautions = Cautions()
        leads = common_leads(group, truth, lead)
        starts = common_starts(group, truth, start, every, leads)
        starts, leads = scorable_starts(truth, starts, leads, cautions)
        valid_times = np.intersect1d(starts[:, None] + leads, truth.all_times)
        climate = _climatology(climatology, group, truth, valid_times, bool(regrid), cautions)
        states = States(truth, np.union1d(starts, valid_times))
        forecasts = _forecasts(sources, states, climate, starts, leads, running, cautions)
        for name, source in sources.items():
            periods = source.periods(truth.calendar, forecasts[name].periods)
            cautions.check_periods(name, periods, valid_times)
        if climate and climate.period:
            cautions.check_climatology(climate.period, valid_times)
        if limits and forecasts["forecast"].members == 1:
            raise InputError(f"--threshold needs an ensemble, and {group[0].label} is none.")

        ensemble = any(each.members > 1 for each in forecasts.values())
        chosen = metrics_for(metrics, truth.channels, ensemble, climate is not None)
        task = Task(
            forecasts, states, climate, starts, leads, areas, chosen, metrics is None, limits
        )
        tally = _complete_tally(task, complete_only, cautions, process_group)
        for name, each in forecasts.items():
            for note in excursion_notes(each, process_group):
                cautions.warn(f"'{name}': {note}")
        scores = scores_of(tally)
        cautions.check_scores(scores, tally)
        close_files()
        scores.attrs |= _provenance(sources, tally.task, cautions)
        if out is not None and process_group.is_rank_zero:
            write_scores(scores, Path(out).expanduser())
        return scores

    if devices != 1:
        from climate_vit.model.devices import choose_device

        require_devices(devices, choose_device(device).type, "--devices")
    return on_devices(devices, job)


def _named_sources(
    forecast: Any, compare: Any, source_of: Callable[[Any], ForecastSource]
) -> dict[str, ForecastSource]:
    """A compared forecast goes by its file or run folder. The baselines are there anyway."""
    if not isinstance(compare, list | tuple | dict):
        compare = [compare]
    sources = {"forecast": source_of(forecast)}
    pairs = compare.items() if isinstance(compare, dict) else [(None, each) for each in compare]
    for given_name, given in pairs:
        source = source_of(given)
        if source.model or source.stored:
            path = Path(source.label)
            stem = path.resolve().parent.name if path.name == MODEL_FILE else path.name
            name = str(
                given_name
                or (stem if path.is_dir() and path.suffix != ".zarr" else Path(stem).stem)
            )
            names = (name, source.label, *(f"{name}-{n}" for n in range(2, len(compare) + 3)))
            taken = (*sources, *BASELINES, "truth", "")
            sources[next(name for name in names if name not in taken)] = source
    return sources


def _climatology(
    given: Any,
    sources: list[ForecastSource],
    truth: Record,
    valid_times: np.ndarray,
    regrid: bool,
    cautions: Cautions,
) -> Climatology | None:
    text = str(given) if isinstance(given, str | int | os.PathLike) else ""
    is_period = text[:4].isdecimal() and "." not in text and not os.path.isfile(text)
    if given is not None and (not is_period or is_url(text)):
        return FileClimatology(given, truth.channels, truth.grid, truth.calendar, regrid)
    period: Period | None
    if given is not None:
        period = truth.calendar.period(text, "--climatology")
        if not period.holds(truth.times).any():
            raise InputError(
                f"--climatology {period} is empty: {truth.label} runs from {truth.span}."
            )
    else:
        trained = (c.periods(truth.calendar).get("train") for c in sources)
        period = next(filter(None, trained), None)
    try:
        if period is None:
            raise NoClimatologyError("the forecast names no training period")
        return RecordClimatology(truth, period, valid_times)
    except NoClimatologyError as cause:
        message = f"There is no climatology: {cause}. Give one with --climatology PERIOD or FILE"
        if sources[0].label == "climatology":
            raise InputError(f"{message}.") from cause
        cautions.note(f"{message}; without it there is no ACC.")
        return None


def _forecasts(
    sources: dict[str, ForecastSource],
    states: States,
    climate: Climatology | None,
    starts: np.ndarray,
    leads: np.ndarray,
    running: Running,
    cautions: Cautions,
) -> dict[str, Forecast]:
    truth = states.record
    baselines: dict[str, Forecast] = {}
    if np.isin(starts, truth.times).all():
        baselines["persistence"] = Persistence(states, starts, leads)
    else:
        cautions.note(f"There is no persistence: {truth.label} holds none of the start times.")
    if climate:
        baselines["climatology"] = ClimateForecast(climate, truth, starts, leads)
    forecasts = {}
    for name, source in sources.items():
        forecast: Forecast
        if source.model:
            forecast = running.rollout(source, starts, leads, name == "forecast")
        else:
            forecast = source.stored or baselines[source.label]
        if forecast.caveat:
            cautions.warn(f"'{name}': {forecast.caveat}")
        on_grid = forecast.grid.matches(truth.grid)
        forecasts[name] = forecast if on_grid else Regridded(forecast, truth.grid)
    return forecasts | baselines


def _complete_tally(
    task: Task, complete_only: bool, cautions: Cautions, process_group: ProcessGroup
) -> Tally:
    """Scores never rest on part of a forecast. Leaving starts out takes a second pass."""
    tally = Tally(task).run(process_group)
    incomplete = tally.incomplete_forecasts()
    if not incomplete:
        return tally
    holed = sorted(set().union(*incomplete.values()))
    forecasts = [task.forecasts[name] for name in incomplete]
    count = f"{len(holed):,} of {len(task.starts):,} starts"
    if not complete_only or len(holed) == len(task.starts):
        dates = listing(map(task.truth.record.calendar.format, holed), 3)
        causes = "".join(f" {each.why_missing()}" for each in forecasts if each.why_missing())
        fix = "Pass --complete-only to score the other starts."
        raise InputError(
            f"{listing(each.label for each in forecasts)} has missing values where the truth has "
            f"none, in {count} ({dates}).{causes} "
            + (fix if len(holed) < len(task.starts) else "No start is complete: repair it.")
        )
    cautions.warn(f"{count} are left out, because the forecast has missing values there.")
    log.info("Scoring again without them.")
    return Tally(replace(task, starts=np.setdiff1d(task.starts, holed))).run(process_group)


def _provenance(
    sources: dict[str, ForecastSource], task: Task, cautions: Cautions
) -> dict[str, Any]:
    truth, scored = task.truth.record, task.forecasts.values()
    simulated = truth.catalogue.simulated or any(each.simulated for each in scored)
    future = [name for name, each in task.forecasts.items() if each.future]
    forecasts = [
        f"{name}: {task.forecasts[name].label}"
        + "".join(f"; {k} {v}" for k, v in c.periods(truth.calendar).items())
        for name, c in sources.items()
    ]
    return {
        FORMAT_ATTRIBUTE: SCORES_FORMAT,
        "title": Origin(simulated, bool(future)).titled("Scores"),
        FUTURE_ATTRIBUTE: str(bool(future)).lower(),
        "simulated": str(simulated).lower(),
        "command": shlex.join([Path(sys.argv[0]).name, *sys.argv[1:]]),
        "version": f"climate-vit {version('climate-vit')}",
        "forecasts": "\n".join(forecasts),
        "data": truth.label,
        "grid": str(truth.grid),
        "regridded": listing(
            [name for name, each in task.forecasts.items() if isinstance(each, Regridded)]
            + ["truth"] * truth.is_regridded
        ),
        "starts": f"{len(task.starts):,} in {truth.calendar.between(*task.starts[[0, -1]])}",
        "climatology": task.climatology.label if task.climatology else "none",
        "weights": "sin(upper edge) - sin(lower edge) of each row, where the truth exists",
        "intervals": "95 %, by a circular block bootstrap over starts; differences are paired",
        "warnings": "\n".join(cautions.warnings),
        "notes": "\n".join(cautions.notes),
    }
