"""Evaluation: from forecasts and truth to scores, and on to a folder with the report."""

from contextlib import ExitStack
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from climate_vit.console import log
from climate_vit.data.assembly.windows import window_of
from climate_vit.data.audit.placement import UNAUDITED
from climate_vit.data.conventions.variable_keys import refusing_unused_keys
from climate_vit.data.forecasts.wrappers import excursion_notes
from climate_vit.data.readers.catalogue import Data
from climate_vit.data.readers.fields import closing_files
from climate_vit.errors import InputError, listing
from climate_vit.options import FLAG, takes_options
from climate_vit.options.evaluate import EvaluateOptions
from climate_vit.outputs import claimed
from climate_vit.outputs.destination import Destination
from climate_vit.parallel.cluster import is_rank_zero
from climate_vit.parallel.group import ProcessGroup
from climate_vit.parallel.launch import on_devices, require_devices
from climate_vit.parallel.scheduler import on_scheduler
from climate_vit.read_options import ReadOptions
from climate_vit.verify.caveats import Caveats
from climate_vit.verify.evaluation.climate import reference_climate
from climate_vit.verify.evaluation.forecasts import match_to_truth
from climate_vit.verify.evaluation.inputs import EvaluationInputs
from climate_vit.verify.evaluation.plan import plan_with_baselines
from climate_vit.verify.evaluation.provenance import provenance
from climate_vit.verify.evaluation.score_selection import ScoreSelection, require_known_scores
from climate_vit.verify.evaluation.times import choose_times
from climate_vit.verify.report.folder import write_scores
from climate_vit.verify.results import scores_of
from climate_vit.verify.saved_sums import SavedSums
from climate_vit.verify.scoring import Accumulator
from climate_vit.verify.scoring_plan import ScoringPlan
from climate_vit.verify.stations.observations import read_observations


@closing_files()
@takes_options(
    EvaluateOptions, ReadOptions, positional=("start", "every", "lead", "climatology", "compare")
)
def evaluate(forecast: Any, fields: Data, **keywords: Any) -> xr.Dataset:
    """Score a forecast against `fields`, beside baselines such as persistence and climatology.

    `forecast` and each of `compare` is a forecast dataset or file, a `Forecaster` or its path, or
    the word "persistence" or "climatology". `{name: forecast}` or "name=path" names it, and a named
    pattern or list is a group of seeds. `start` is a time or period, or a list or index of them.
    A `Predictor`, or what it predicted, is scored beside its task's baselines; it reads `inputs`.
    `stations` are files, data frames or CF datasets.

    Each metric is a variable on (model, variable, region, lead_hours). With `out`, the tables,
    figures and report are written to that folder.
    """
    options = EvaluateOptions.from_keywords(keywords)
    read_options = ReadOptions.from_keywords(keywords)
    require_known_scores(options)
    folder = _destination(forecast, fields, options)

    def job(process_group: ProcessGroup) -> xr.Dataset:
        scores = _score(forecast, EvaluationInputs(fields, options, read_options, process_group))
        if folder and process_group.is_rank_zero:
            with folder.staged_folder() as stage:
                write_scores(scores, stage)
        return scores

    if options.devices != 1:
        from climate_vit.model.devices import choose_device

        require_devices(options.devices, choose_device(options.device).type, FLAG.devices)
    with ExitStack() as stack:
        stack.enter_context(on_scheduler())  # the climatology and the scoring share workers
        if folder and is_rank_zero():
            stack.enter_context(claimed(folder.path))
        return on_devices(options.devices, job)


def _score(forecast: Any, inputs: EvaluationInputs) -> xr.Dataset:
    options, read_options, caveats = inputs.options, inputs.read_options, Caveats()
    with refusing_unused_keys(read_options):
        named = inputs.open_forecasts(forecast)
        truth = inputs.open_truth(named, caveats)
        if not read_options.is_audited:
            caveats.warn(UNAUDITED)
        times = choose_times(list(named.sources.values()), truth, options, caveats)
        matched, named = match_to_truth(named, truth, times, caveats)
        observations = None
        if options.stations is not None:
            if window := window_of(truth):
                raise InputError(
                    f"{FLAG.stations} scores single observations, and these are means {window}. "
                    "Leave it out, or score a forecast of states."
                )
            observations = read_observations(options.stations, truth, times.valid, read_options)

    selection = ScoreSelection(options, truth, list(matched.values()))
    climate = reference_climate(options, named, truth, times.valid, caveats)
    plan = plan_with_baselines(
        named, matched, truth, times, climate, selection, observations, caveats
    )

    accumulator = _accumulate(plan, inputs, caveats)
    for name in named.sources:
        for note in excursion_notes(plan.forecasts[name], inputs.process_group):
            caveats.warn(f"'{name}': {note}")
    scores = scores_of(accumulator)
    caveats.check_scores(scores, accumulator)
    return scores.assign_attrs(provenance(named, accumulator.plan, climate, caveats))


def _destination(forecast: Any, fields: Data, options: EvaluateOptions) -> Destination | None:
    if options.out is None:
        return None
    inputs = [forecast, fields, options.climatology, options.compare, options.stations]
    inputs += [options.boundary, options.forcings, options.inputs]
    return Destination(options.out, "evaluate", options.overwrite, inputs)


def _scored(plan: ScoringPlan, inputs: EvaluationInputs) -> Accumulator:
    is_alone = inputs.process_group.size == 1
    saved = SavedSums.of(plan, inputs.options, inputs.read_options) if is_alone else None
    return Accumulator(plan).run(inputs.process_group, saved)


def _accumulate(plan: ScoringPlan, inputs: EvaluationInputs, caveats: Caveats) -> Accumulator:
    """Sums over all starts. Those with missing values are refused, or left out of a second pass."""
    accumulator = _scored(plan, inputs)
    by_forecast = accumulator.incomplete_forecasts()
    if not by_forecast:
        return accumulator
    incomplete = sorted(set().union(*by_forecast.values()))
    complete = np.setdiff1d(plan.starts, incomplete)
    count = f"{len(incomplete):,} of {len(plan.starts):,} {plan.starts_word}"
    if not inputs.options.complete_only or not len(complete):
        forecasts = [plan.forecasts[name] for name in by_forecast if not plan.is_blend(name)]
        dates = listing(map(plan.dataset.calendar.format, incomplete), 3)
        causes = "".join(f" {each.why_missing()}" for each in forecasts if each.why_missing())
        fix = f"Pass {FLAG.complete_only} to score the other {plan.starts_word}."
        raise InputError(
            f"{listing(each.label for each in forecasts)} has missing values where the truth has "
            f"none, in {count} ({dates}).{causes} "
            + (fix if len(complete) else f"No {plan.starts_word[:-1]} is complete: repair it.")
        )
    caveats.warn(f"{count} are left out, because the forecast has missing values there.")
    log.info("Scoring again without them.")
    return _scored(replace(plan, starts=complete), inputs)
