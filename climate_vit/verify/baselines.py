"""Baselines: the forecasts that take no skill. A new one is a class here, listed in `BASELINES`."""

import math
from abc import abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import cftime
import numpy as np

from climate_vit.channels import Channel
from climate_vit.data.assembly.state_buffer import StateBuffer
from climate_vit.data.assembly.windows import window_of
from climate_vit.data.forecasts.base import Forecast
from climate_vit.options import FLAG
from climate_vit.times import DAY, TIME_UNITS, Calendar, Period
from climate_vit.verify.climatology.cache import NoRoomError
from climate_vit.verify.climatology.damping import damping_factors
from climate_vit.verify.climatology.means import (
    Climatology,
    DatasetClimatology,
    announce_transfer,
    period_mean,
)
from climate_vit.verify.climatology.seasons import NoClimatologyError, Seasons
from climate_vit.verify.climatology.terciles import apart_from
from climate_vit.verify.rain import is_rain

# The baselines that a user may name in the place of a forecast.
BASELINE_WORDS = ("persistence", "climatology")
CLIMATOLOGY_ENSEMBLE, TRAINING_MEAN = "climatology_ensemble", "training_mean"


@dataclass(frozen=True)
class BaselineInputs:
    """What baselines are made from.

    period: that of the climatology or of training, if the truth holds any of it
    probabilistic: whether an ensemble is scored as one
    """

    states: StateBuffer
    starts: np.ndarray
    leads: np.ndarray
    climatology: Climatology | None
    period: Period | None
    probabilistic: bool


class NoBaselineError(Exception):
    """A baseline that a reader would expect cannot be made. The message tells the reader why."""


class Baseline(Forecast):
    """A forecast with the truth's grid and channels. Most are made from the truth itself."""

    # An optional baseline has no say in the bootstrap, so that it changes no other's interval.
    optional = False

    def __init__(self, inputs: BaselineInputs) -> None:
        self._inputs, truth = inputs, inputs.states.dataset
        self.starts, self.leads = inputs.starts, inputs.leads
        self.grid, self.calendar, self.channels = truth.grid, truth.calendar, truth.channels

    @staticmethod
    def applies(inputs: BaselineInputs) -> bool:
        """Whether an evaluation with these inputs calls for this baseline."""
        return True


class Persistence(Baseline):
    """The state at the start, at every lead; for means, that of the window that ends there."""

    label = "persistence"

    def __init__(self, inputs: BaselineInputs) -> None:
        super().__init__(inputs)
        truth = inputs.states.dataset
        if not np.isin(inputs.starts, truth.times).all():
            times = "windows that end at a start" if window_of(truth) else "start times"
            raise NoBaselineError(
                f"There is no persistence: {truth.label} holds none of the {times}."
            )

    def stream(
        self, starts: np.ndarray, leads: np.ndarray, channels: Sequence[Channel]
    ) -> Iterator[np.ndarray]:
        return iter([self._inputs.states.at(starts)[:, None]] * len(leads))


class DampedPersistence(Baseline):
    """The climatology, plus the share of the start's anomaly that usually lasts until the lead.

    factors: (lead, channel), fitted on the climatology's period without the scored times
    """

    label, optional = "damped_persistence", True

    def __init__(self, inputs: BaselineInputs) -> None:
        super().__init__(inputs)
        truth, period, starts = inputs.states.dataset, inputs.period, inputs.starts
        window, climatology = window_of(truth), inputs.climatology
        assert window
        assert climatology
        try:
            if period is None:
                raise NoClimatologyError(
                    f"it is fitted to past years of the truth, named with {FLAG.climatology}"
                )
            if not np.isin(starts, truth.times).all():
                raise NoClimatologyError(f"{truth.label} lacks the windows that end at the starts")
            valid = np.unique(starts[:, None] + self.leads)
            past = apart_from(truth, valid).times
            # Windows that follow one another hold every state once.
            spacing = math.gcd(window.length, *self.leads.tolist())
            past = past[period.holds(past) & ((past - starts[0]) % spacing == 0)]
            if climatology.period:  # It holds the scored days of the year alone.
                needed = np.concatenate([past, starts, valid])
                climatology = DatasetClimatology(Seasons(truth, period, needed))
            self.factors = damping_factors(truth, climatology, past, self.leads)
            if np.isnan(self.factors).any():
                raise NoClimatologyError(f"{period} holds too little beside the scored times")
        except (NoClimatologyError, NoRoomError) as cause:
            text = str(cause).rstrip(".")
            raise NoBaselineError(f"There is no damped persistence: {text}.") from cause
        self._climatology = climatology

    @staticmethod
    def applies(inputs: BaselineInputs) -> bool:
        return bool(window_of(inputs.states.dataset) and inputs.climatology)

    def stream(
        self, starts: np.ndarray, leads: np.ndarray, channels: Sequence[Channel]
    ) -> Iterator[np.ndarray]:
        anomaly = self._inputs.states.at(starts) - self._climatology.at(starts)
        factors = self.factors[np.searchsorted(self.leads, leads), :, None, None]
        for lead, factor in zip(leads, factors.astype(np.float32), strict=True):
            yield (self._climatology.at(starts + lead) + factor * anomaly)[:, None]


class ValidTimeBaseline(Baseline):
    """A baseline that depends on the valid time alone, and so is scored once for all leads."""

    @abstractmethod
    def at(self, times: np.ndarray) -> np.ndarray:
        """(time, member, channel, row, column), for times that have equally many members."""

    def member_counts(self, times: np.ndarray) -> np.ndarray:
        return np.ones(len(times), int)

    def stream(
        self, starts: np.ndarray, leads: np.ndarray, channels: Sequence[Channel]
    ) -> Iterator[np.ndarray]:
        return (self.at(starts + lead) for lead in leads)


class ClimateForecast(ValidTimeBaseline):
    """The climatology at the valid time."""

    label = "climatology"

    @staticmethod
    def applies(inputs: BaselineInputs) -> bool:
        return inputs.climatology is not None

    def at(self, times: np.ndarray) -> np.ndarray:
        assert self._inputs.climatology
        return self._inputs.climatology.at(times)[:, None]


class TrainingMean(ValidTimeBaseline):
    """Each cell's mean over a period, where that is too short for a climatology."""

    label, optional = TRAINING_MEAN, True

    def __init__(self, inputs: BaselineInputs) -> None:
        super().__init__(inputs)
        assert inputs.period
        columns = list(range(len(self.channels)))
        self._mean = period_mean(inputs.states.dataset, inputs.period, columns)

    @staticmethod
    def applies(inputs: BaselineInputs) -> bool:
        return inputs.climatology is None and inputs.period is not None

    def at(self, times: np.ndarray) -> np.ndarray:
        return np.broadcast_to(self._mean, (len(times), 1, *self._mean.shape))


class NoRain(ValidTimeBaseline):
    """Zero for each channel of rain, and no forecast for the others."""

    label, optional = "no_rain", True

    def __init__(self, inputs: BaselineInputs) -> None:
        super().__init__(inputs)
        self._values = np.where([*map(is_rain, self.channels)], 0, np.nan).astype(np.float32)
        self.channels = tuple(filter(is_rain, self.channels))

    @staticmethod
    def applies(inputs: BaselineInputs) -> bool:
        return any(map(is_rain, inputs.states.dataset.channels))

    def at(self, times: np.ndarray) -> np.ndarray:
        return np.tile(self._values[:, None, None], (len(times), 1, 1, *self.grid.shape))


class ClimatologyEnsemble(ValidTimeBaseline):
    """The same date and hour of each year of a period as members (Rasp et al. 2024).

    The valid time itself is never a member. For 29 February, other years give their 28th.
    """

    label, optional = CLIMATOLOGY_ENSEMBLE, True

    def __init__(self, inputs: BaselineInputs) -> None:
        super().__init__(inputs)
        truth, period = inputs.states.dataset, inputs.period
        if period is None:
            raise _no_ensemble(f"it needs past years of the truth, named with {FLAG.climatology}")
        past = truth.times[period.holds(truth.times)]
        by_date: dict[tuple[int, int, int], dict[int, int]] = defaultdict(dict)
        for time, (year, date) in zip(past.tolist(), _dates(past, self.calendar), strict=True):
            by_date[date][year] = time
        valid = np.intersect1d(self.starts[:, None] + self.leads, truth.all_times)
        self._times = {}
        for time, (_, date) in zip(valid.tolist(), _dates(valid, self.calendar), strict=True):
            years = by_date[date]
            if date[:2] == (2, 29):
                years = by_date[2, 28, date[2]] | years
            self._times[time] = [other for other in years.values() if other != time]
        counts = self.member_counts(valid)
        self.fewest_members, self.members = int(counts.min()), int(counts.max())
        if self.fewest_members < 2:
            raise _no_ensemble(
                f"{truth.label} does not hold every date that is scored in two years of {period}"
            )
        members = np.unique(np.concatenate(list(self._times.values())))
        announce_transfer(truth, [(members, list(range(len(truth.channels))))])

    @staticmethod
    def applies(inputs: BaselineInputs) -> bool:
        return inputs.probabilistic

    def member_counts(self, times: np.ndarray) -> np.ndarray:
        return np.array([len(self._times[time]) for time in times.tolist()])

    def at(self, times: np.ndarray) -> np.ndarray:
        members = np.array([self._times[time] for time in times.tolist()])
        states = self._inputs.states.dataset.read(members.ravel())
        return states.reshape(*members.shape, *states.shape[1:])


class TaskBaseline(Baseline):
    """One that a model holds, such as a regression. It may lack some of the channels."""

    def __init__(self, inputs: BaselineInputs, label: str, source: Forecast) -> None:
        super().__init__(inputs)
        self.label, self._source, self.members = label, source, source.members
        self.channels = tuple(filter(source.gives, self.channels))

    def stream(
        self, starts: np.ndarray, leads: np.ndarray, channels: Sequence[Channel]
    ) -> Iterator[np.ndarray]:
        columns = [channels.index(channel) for channel in self.channels]
        for own in self._source.stream(starts, leads, self.channels):
            values = np.full((*own.shape[:2], len(channels), *self.grid.shape), np.nan, np.float32)
            values[:, :, columns] = own
            yield values


BASELINES: dict[str, type[Baseline]] = {
    kind.label: kind
    for kind in (
        Persistence,
        DampedPersistence,
        ClimateForecast,
        TrainingMean,
        ClimatologyEnsemble,
        NoRain,
    )
}
FORECAST_BASELINES = (
    *BASELINE_WORDS,
    DampedPersistence.label,
    TRAINING_MEAN,
    CLIMATOLOGY_ENSEMBLE,
    NoRain.label,
)


def make_baselines(
    names: Sequence[str], inputs: BaselineInputs, note: Callable[[str], None]
) -> dict[str, Forecast]:
    """Those of the named baselines that apply. `note` is told of any that cannot be made."""
    baselines: dict[str, Forecast] = {}
    for name in names:
        if BASELINES[name].applies(inputs):
            try:
                baselines[name] = BASELINES[name](inputs)
            except NoBaselineError as cause:
                note(str(cause))
    return baselines


def _no_ensemble(cause: str) -> NoBaselineError:
    return NoBaselineError(
        f"There is no probabilistic climatology and no CRPS skill: {cause}. The other baselines "
        "are single forecasts, whose CRPS is their MAE: that flatters any ensemble."
    )


def _dates(times: np.ndarray, calendar: Calendar) -> list[tuple[int, tuple[int, int, int]]]:
    """Each time's year, and its month, day and second of the day."""
    dates = cftime.num2date(times, TIME_UNITS, calendar.name)
    return [
        (date.year, (date.month, date.day, second))
        for date, second in zip(dates, (times % DAY).tolist(), strict=True)
    ]
