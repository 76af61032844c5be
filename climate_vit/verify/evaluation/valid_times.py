"""The times at which predictions without leads are scored."""

from collections.abc import Sequence
from functools import reduce

import numpy as np

from climate_vit.console import log
from climate_vit.data.assembly.dataset import GriddedDataset
from climate_vit.data.assembly.yearly_forcings import years_of
from climate_vit.data.forecasts.base import Forecast
from climate_vit.data.forecasts.selection import start_periods
from climate_vit.errors import InputError, listing
from climate_vit.options import FLAG
from climate_vit.options.evaluate import EvaluateOptions
from climate_vit.periods import parse_period
from climate_vit.times import Period, commonest_spacing, format_duration
from climate_vit.verify.caveats import Caveats
from climate_vit.verify.evaluation.predictions import OnDemandPrediction, rules_of
from climate_vit.verify.yearly import whole_years


def valid_times(
    predictions: Sequence[Forecast],
    truth: GriddedDataset,
    options: EvaluateOptions,
    caveats: Caveats,
) -> np.ndarray:
    """The chosen times that the truth and all predictions have, but none that was an input."""
    calendar, rules = truth.calendar, rules_of(predictions)
    common = reduce(np.intersect1d, [each.starts for each in predictions], truth.times)
    if not len(common):
        spans = [f"{p.label} in {calendar.between(*p.starts[[0, -1]])}" for p in predictions]
        raise InputError(
            f"No time in common: {truth.label} runs from {truth.span}, and the predictions are "
            f"those of {listing(spans)}. Give the truth for those times."
        )
    periods = start_periods(options.start, calendar)
    for period in periods:
        if not period.holds(common).any():
            raise InputError(
                f"{FLAG.start} {period} holds no time that both the predictions and the truth "
                f"have. They share {calendar.between(*common[[0, -1]])}."
            )
    whole = Period.joined(periods or [_default(predictions, truth, common)])
    if options.inputs is not None and not options.complete_only:
        for prediction in predictions:
            if isinstance(prediction, OnDemandPrediction):
                _require_inputs(prediction, truth, whole)
    times = _between_inputs(common[whole.holds(common)], predictions, caveats)
    if options.every is not None:
        steps = rules.step_starts(times)  # a step keeps all its hours
        times = times[(steps - steps[0]) % calendar.duration(options.every, FLAG.every) == 0]
    _report_lacking(predictions, truth, whole, caveats)
    if rules.climate_years:
        times = _of_whole_years(times, truth, caveats)
    log.info(f"The scored times are in {calendar.between(*times[[0, -1]])}.")
    return times


def _default(predictions: Sequence[Forecast], truth: GriddedDataset, common: np.ndarray) -> Period:
    """A model's test period, or else a climate's last years, or else all times of a file."""
    first, calendar = predictions[0], truth.calendar
    is_model, years = isinstance(first, OnDemandPrediction), rules_of(predictions).climate_years
    if is_model and "test" in first.periods:
        period = parse_period(first.periods["test"], calendar, "test")
    elif is_model and not years:
        raise InputError(f"{first.label} has no test period. Choose the times with {FLAG.start}.")
    else:
        times = truth.times if is_model else common
        if years:
            times = np.concatenate(whole_years(times, truth)[-years:] or [times])
        period = calendar.between(*times[[0, -1]])
    if not period.holds(common).any():
        raise InputError(
            f"{first.label} is tested on {period}, and its inputs and the truth share only "
            f"{calendar.between(*common[[0, -1]])}. Add those files, or choose the times with "
            f"{FLAG.start}."
        )
    return period


def _between_inputs(
    times: np.ndarray, predictions: Sequence[Forecast], caveats: Caveats
) -> np.ndarray:
    """An input comes back as it is, which would flatter the scores."""
    for prediction in predictions:
        rules = prediction.rules
        if rules and (are_inputs := rules.are_inputs(times)).any():
            step = format_duration(rules.input_step)
            if are_inputs.all():
                raise InputError(
                    f"Every time to be scored is one of the inputs of {prediction.label}, which "
                    f"lie {step} apart. Only the times between are scored: give a truth that has "
                    f"those, and a whole period as {FLAG.start}."
                )
            caveats.note(
                f"Only the times between the inputs are scored. The {are_inputs.sum():,} ends of "
                f"the {step} steps are left out."
            )
            times = times[~are_inputs]
    return times


def _of_whole_years(times: np.ndarray, truth: GriddedDataset, caveats: Caveats) -> np.ndarray:
    if not (years := whole_years(times, truth)):
        raise InputError(
            "A projection is scored on whole years, and the chosen times hold none. Give whole "
            f"years as {FLAG.start}, and leave out {FLAG.every}."
        )
    if len(partial := np.setdiff1d(times, years)):
        left_out = listing(np.unique(years_of(partial, truth.calendar)))
        caveats.note(f"Only whole years are scored, which leaves out {left_out}.")
    return np.concatenate(years)


def _require_inputs(prediction: Forecast, truth: GriddedDataset, period: Period) -> None:
    """Refuses inputs that lack a time of the period. The truth may be more frequent than they."""
    own, margin = prediction.starts, rules_of([prediction]).input_step
    lacking = np.setdiff1d(truth.times[period.holds(truth.times)], own)
    lacking = lacking[(lacking - own[0]) % (commonest_spacing(own) or 1) == 0]
    # A record seldom begins and ends with a whole step of hourly output.
    lacking = lacking[np.abs(lacking[:, None] - own[[0, -1]]).min(1) >= margin]
    if len(lacking):
        raise InputError(
            f"{FLAG.inputs} lacks what is needed for {_dates(lacking, truth)}, which the truth has "
            f"in {period}. Add it, choose other times with {FLAG.start}, or pass "
            f"{FLAG.complete_only} to score the rest."
        )


def _report_lacking(
    predictions: Sequence[Forecast], truth: GriddedDataset, period: Period, caveats: Caveats
) -> None:
    """Name the period's times that only one side has."""
    offered = reduce(np.intersect1d, [each.starts for each in predictions])
    for lacking, cause in (
        (np.setdiff1d(offered, truth.times), "the truth"),
        (np.setdiff1d(truth.times, offered), "a prediction"),
    ):
        if len(lacking := lacking[period.holds(lacking)]):
            caveats.note(f"Not scored, for lack of {cause}: {_dates(lacking, truth)}.")


def _dates(times: np.ndarray, truth: GriddedDataset) -> str:
    more = f" and {len(times) - 3:,} more" if len(times) > 3 else ""
    return listing(map(truth.calendar.format, times[:3])) + more
