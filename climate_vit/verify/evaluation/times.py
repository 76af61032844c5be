"""The starts and leads of an evaluation: those that all forecasts have and the truth verifies."""

from collections.abc import Mapping, Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np

from climate_vit.console import log
from climate_vit.data.assembly.dataset import GriddedDataset
from climate_vit.data.assembly.start_times import Cadence
from climate_vit.data.assembly.windows import window_of
from climate_vit.data.forecasts.base import Forecast
from climate_vit.data.forecasts.means import require_whole_windows, window_ends
from climate_vit.data.forecasts.selection import select_starts, start_periods
from climate_vit.errors import InputError, listing
from climate_vit.options import FLAG
from climate_vit.options.evaluate import EvaluateOptions
from climate_vit.periods import parse_period
from climate_vit.times import DAY, Calendar, Period, format_duration
from climate_vit.verify.caveats import Caveats, scorable_starts
from climate_vit.verify.evaluation.models import OnDemandForecast
from climate_vit.verify.evaluation.names import Source
from climate_vit.verify.evaluation.predictions import rules_of
from climate_vit.verify.evaluation.valid_times import valid_times

DEFAULT_LEAD = 5 * DAY
SUBSEASONAL_LEAD = 42 * DAY  # for means over windows longer than `DEFAULT_LEAD`


class ScoredTimes(NamedTuple):
    """Sorted seconds. `valid` holds the valid times that the truth has."""

    starts: np.ndarray
    leads: np.ndarray
    valid: np.ndarray


def choose_times(
    sources: Sequence[Source], truth: GriddedDataset, options: EvaluateOptions, caveats: Caveats
) -> ScoredTimes:
    forecasts = [each for each in sources if isinstance(each, Forecast)]
    if not all(each.has_leads for each in forecasts):
        times = valid_times(forecasts, truth, options, caveats)
        return ScoredTimes(times, np.zeros(1, np.int64), times)
    leads = _between_inputs(_common_leads(sources, truth, options.lead), forecasts, caveats)
    if window := window_of(truth):
        caveats.note(
            f"Forecasts, truth and baselines are means {window}. A lead is the end of its window."
        )
    starts = _common_starts(sources, truth, options, int(leads[-1]))
    starts, leads = scorable_starts(truth, starts, leads, caveats)
    spacing = int(np.diff(leads).min()) if len(leads) > 1 else truth.step or 0
    for note in truth.period_notes(window.length if window else spacing):
        caveats.warn(note)
    return ScoredTimes(starts, leads, np.intersect1d(starts[:, None] + leads, truth.all_times))


def model_periods(
    source: Source, calendar: Calendar, more: Mapping[str, str] | None = None
) -> dict[str, Period]:
    """The training, validation and test periods of a forecast's model, if it has this calendar."""
    if not isinstance(source, Forecast) or source.calendar.name != calendar.name:
        return {}
    texts = {**source.periods, **(more or {})}
    return {name: parse_period(text, calendar, name) for name, text in texts.items()}


def _with_own_times(sources: Sequence[Source]) -> list[Forecast]:
    """Files, and the predictions that are made from them."""
    return [s for s in sources if isinstance(s, Forecast) and not isinstance(s, OnDemandForecast)]


def _between_inputs(leads: np.ndarray, forecasts: list[Forecast], caveats: Caveats) -> np.ndarray:
    """At the leads of its input, hourly output is that forecast itself."""
    step = rules_of(forecasts).input_step
    if not step:
        return leads
    if not (leads % step).any():
        raise InputError(
            f"Hourly output is scored between the ends of its {format_duration(step)} steps, and "
            f"{listing(each.label for each in forecasts)} share only those ends. Compare it with "
            "other hourly forecasts, or score the forecast that it was made from."
        )
    caveats.note(
        f"Only the leads between the inputs are scored. At the ends of the {format_duration(step)} "
        "steps, the output is the forecast that it was made from."
    )
    return leads[leads % step > 0]


def _common_leads(sources: Sequence[Source], truth: GriddedDataset, lead: object) -> np.ndarray:
    files = _with_own_times(sources)
    models = [each.model for each in sources if isinstance(each, OnDemandForecast)]
    asked = None if lead is None else truth.calendar.duration(lead, FLAG.lead)
    window, usual = window_of(truth), DEFAULT_LEAD
    if window and asked:
        require_whole_windows(asked, window.length)
    elif window:
        usual = SUBSEASONAL_LEAD if window.length > DEFAULT_LEAD else DEFAULT_LEAD
        usual = max(usual // window.length, 1) * window.length
    if asked and files and not models and asked not in files[0].leads:
        raise InputError(
            f"{FLAG.lead} {format_duration(asked)} is not a lead of {files[0].label}, which has "
            f"{listing(format_duration(int(n)) for n in files[0].leads[::-1])}."
        )
    default = min((int(file.leads[-1]) for file in files), default=usual)

    def steps(cadence: Cadence, longest: int) -> np.ndarray:
        whole_steps = max(longest // cadence.step, 1) * cadence.step
        leads = cadence.leads(format_duration(asked or whole_steps))
        return leads[leads % window.length == 0] if window else leads

    offered = [window_ends(file, window) if window else file.leads for file in files]
    offered = [leads[leads <= (asked or leads[-1])] for leads in offered]
    offered += [steps(each.cadence, min(default, each.longest_lead or default)) for each in models]
    leads: np.ndarray = reduce(np.intersect1d, offered or [steps(_cadence_of(truth), default)])
    if not len(leads):
        raise InputError(f"{listing(source.label for source in sources)} have no lead in common.")
    return leads


def _common_starts(
    sources: Sequence[Source], truth: GriddedDataset, options: EvaluateOptions, lead: int
) -> np.ndarray:
    """`every` thins the first forecast's starts, and the others only need to have them."""
    first = sources[0]
    calendar = (first.model.dataset if isinstance(first, OnDemandForecast) else truth).calendar
    periods = start_periods(options.start, calendar)
    if not periods and isinstance(first, OnDemandForecast):
        periods = [_test_period(first, lead)]
    of_files = [
        select_starts(source, periods, options.every if source is first else None)
        for source in _with_own_times(sources)
    ]

    def possible(cadence: Cadence, dataset: GriddedDataset, every: object) -> np.ndarray:
        times = of_files[0] if of_files else dataset.times
        whens = periods or [calendar.between(times[0], times[-1])]
        return np.unique(np.concatenate([cadence.starts(dataset, when, every) for when in whens]))

    offered = list(of_files)
    if not isinstance(first, Forecast):
        offered.append(possible(_cadence_of(truth), truth, options.every))
    for source in sources:
        if isinstance(source, OnDemandForecast):
            every = options.every if source is first else None
            offered.append(possible(source.model.cadence, source.model.dataset, every))
    starts: np.ndarray = reduce(np.intersect1d, offered)
    if not len(starts):
        raise InputError(
            f"{listing(source.label for source in sources)} have no start in common. Compare "
            f"forecasts of the same period, or choose it with {FLAG.start}."
        )
    if len(starts) < max(map(len, offered)):
        log.info(f"Scoring the {len(starts):,} starts that all forecasts have in common.")
    return starts


def _cadence_of(truth: GriddedDataset) -> Cadence:
    """A baseline starts from any time of the truth."""
    if truth.step is None:
        raise InputError(f"{truth.label} has a single time, so there is nothing to score.")
    return Cadence(truth.step, int(truth.times[0] % truth.step), 1, "the data's")


def _test_period(forecast: OnDemandForecast, lead: int) -> Period:
    """The starts whose whole forecast lies in the test period, if that is long enough for any."""
    dataset, cadence = forecast.model.dataset, forecast.model.cadence
    test = model_periods(forecast, dataset.calendar).get("test")
    if test is None:
        raise InputError(
            f"{forecast.label} has no test period. Choose the starts with {FLAG.start}."
        )
    times = dataset.times[test.holds(dataset.times)]
    if not len(times):
        raise InputError(
            f"{dataset.label} ({dataset.span}) has no time in the model's test period, {test}. "
            f"Add its files, or choose the starts with {FLAG.start}."
        )
    last = times[-1] - lead
    if last < times[0] + cadence.history * cadence.step:
        last = max(times[-1] - cadence.step, times[0])
    return dataset.calendar.between(times[0], last)
