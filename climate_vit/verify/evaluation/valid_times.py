"""The times at which predictions without leads are scored."""

from collections.abc import Sequence
from functools import reduce

import numpy as np

from climate_vit.data.assembly.dataset import GriddedDataset
from climate_vit.data.assembly.yearly_forcings import years_of
from climate_vit.data.forecasts.base import Forecast
from climate_vit.data.forecasts.selection import start_periods
from climate_vit.errors import InputError, listing
from climate_vit.options import FLAG
from climate_vit.options.evaluate import EvaluateOptions
from climate_vit.periods import parse_period
from climate_vit.times import Period, format_duration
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
    periods = start_periods(options.start, calendar) or [_default(predictions, truth, common)]
    for period in periods:
        if not period.holds(common).any():
            raise InputError(
                f"{FLAG.start} {period} holds no time that both the predictions and the truth "
                f"have. They share {calendar.between(*common[[0, -1]])}."
            )
    whole = Period.joined(periods)
    times = _between_inputs(common[whole.holds(common)], predictions, caveats)
    if options.every is not None:
        steps = rules.step_starts(times)  # a step keeps all its hours
        times = times[(steps - steps[0]) % calendar.duration(options.every, FLAG.every) == 0]
    _report_lacking(predictions, truth, whole, caveats)
    return _of_whole_years(times, truth, caveats) if rules.climate_years else times


def _default(predictions: Sequence[Forecast], truth: GriddedDataset, common: np.ndarray) -> Period:
    """A model's test period, or else a climate's last years, or else all times of a file."""
    first, calendar = predictions[0], truth.calendar
    is_model = isinstance(first, OnDemandPrediction)
    if is_model and "test" in first.periods:
        test = parse_period(first.periods["test"], calendar, "test")
        if not test.holds(common).any():
            raise InputError(
                f"The test period of {first.label} is {test}, and its inputs and the truth share "
                f"only {calendar.between(*common[[0, -1]])}. Add those files, or choose the times "
                f"with {FLAG.start}."
            )
        return test
    if count := rules_of(predictions).climate_years:
        common = np.concatenate(whole_years(common, truth)[-count:] or [common])
    elif is_model:
        raise InputError(f"{first.label} has no test period. Choose the times with {FLAG.start}.")
    return calendar.between(*common[[0, -1]])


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


def _report_lacking(
    predictions: Sequence[Forecast], truth: GriddedDataset, period: Period, caveats: Caveats
) -> None:
    """Name the period's times that only one side has."""
    offered = reduce(np.intersect1d, [each.starts for each in predictions])
    unpredicted = np.setdiff1d(truth.times, offered)
    for lacking, cause in (
        (np.setdiff1d(offered, truth.times), f"{truth.label} lacks them"),
        (unpredicted, "they have no prediction"),
    ):
        if len(lacking := lacking[period.holds(lacking)]):
            dates = listing(map(truth.calendar.format, lacking[:3]))
            caveats.note(
                f"{len(lacking):,} times in {period} are not scored, since {cause}. They begin "
                f"with {dates}."
            )
