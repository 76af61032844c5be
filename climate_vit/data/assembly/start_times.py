"""The times at which samples and forecasts can start, so that none spans a gap in the data."""

import math
from dataclasses import dataclass, replace

import numpy as np

from climate_vit.console import log
from climate_vit.data.assembly.dataset import GriddedDataset
from climate_vit.errors import InputError, listing
from climate_vit.options import FLAG
from climate_vit.times import DAY, EQUAL_MONTHS, MONTH, Calendar, Period

MOST_LEADS = 100_000


def unbroken_runs(times: np.ndarray, step: int) -> tuple[np.ndarray, np.ndarray]:
    """For each time, how many others lead up to it a step apart, and how many follow it."""
    order = np.lexsort((times, times % step))
    begins = np.diff(times[order], prepend=times[order][:1]) != step
    firsts, run = np.flatnonzero(begins), np.cumsum(begins) - 1
    behind = np.arange(len(times)) - firsts[run]
    ahead = np.diff(firsts, append=len(times))[run] - 1 - behind
    back = np.argsort(order)
    return behind[back], ahead[back]


def complete_starts(times: np.ndarray, step: int, history: int, steps: int) -> np.ndarray:
    """The times that have `history` states up to them, and `steps` states after them."""
    behind, ahead = unbroken_runs(times, step)
    return np.asarray(times[(behind >= history - 1) & (ahead >= steps)])


def gaps(times: np.ndarray, step: int) -> list[tuple[int, int]]:
    """First and last missing time of each gap."""
    before = np.flatnonzero(np.diff(times) >= 2 * step)
    return [(int(times[n] + step), int(times[n + 1] - step)) for n in before]


def nearest_multiples(duration: int, unit: int, calendar: Calendar) -> str:
    """The multiples of `unit` on either side of `duration`, in words and without zero."""
    below = duration // unit
    return " or ".join(calendar.format_step(count * unit) for count in (below, below + 1) if count)


@dataclass(frozen=True)
class Cadence:
    """The starts and leads that a model's step allows. `owner` names the model in messages."""

    step: int
    offset: int
    history: int
    owner: str

    @property
    def _calendar(self) -> Calendar:
        """A step of whole 30-day months is that of monthly or yearly data."""
        return Calendar() if self.step % MONTH else EQUAL_MONTHS

    def _text(self, seconds: int) -> str:
        return self._calendar.format_step(seconds)

    def leads(self, lead: object) -> np.ndarray:
        """Every step up to a lead, in seconds."""
        seconds = self._calendar.duration(lead, FLAG.lead)
        count, rest = divmod(seconds, self.step)
        if rest:
            raise InputError(
                f"{FLAG.lead} {self._text(seconds)} is not a multiple of {self.owner} step of "
                f"{self._text(self.step)}. "
                f"Use {nearest_multiples(seconds, self.step, self._calendar)}."
            )
        if count > MOST_LEADS:
            raise InputError(f"{FLAG.lead} {lead} is {count:,} steps; the limit is {MOST_LEADS:,}.")
        return self.step * np.arange(1, count + 1)

    def newest(self, dataset: GriddedDataset) -> Period:
        usable = dataset.times[self._on_the_hours(dataset.times)]
        if not len(usable):
            raise InputError(f"{dataset.label} has no time to start from. {self._hours}")
        return dataset.calendar.between(usable[-1], usable[-1])

    def starts(self, dataset: GriddedDataset, when: Period, every: object = None) -> np.ndarray:
        """Starts in a period. Those without their history are left out, and counted."""
        spacing = self.step if every is None else self._calendar.duration(every, FLAG.every)
        if spacing % self._grain:
            raise InputError(
                f"{FLAG.every} {self._text(spacing)} is not a multiple of {self.owner} step of "
                f"{self._text(self.step)}."
            )
        if dataset.catalogue.read_options.equal_months:
            # The file's own date, such as the 16th, names its month.
            when = replace(when, first=when.first // MONTH * MONTH)
        present = dataset.times[when.holds(dataset.times)]
        if not len(present):
            is_gap = (dataset.times < when.first).any() and (dataset.times > when.last).any()
            raise InputError(
                f"{FLAG.start} {when}: {dataset.label} has no such time. It runs from "
                f"{dataset.span}{', with a gap there' if is_gap else ''}."
            )
        first = when.first + (self.offset - when.first) % self._grain
        if first > when.last:
            raise InputError(f"{FLAG.start} {when} is not a time to start from. {self._hours}")
        phases = (present[self._on_the_hours(present)] - first) % self.step
        if len(phases) and phases.all():
            # Long steps need not fall on the period's first day: years may be dated 1 July.
            first += int(phases[0])
        asked = (when.last - first) // spacing + 1
        present = present[(present - first) % spacing == 0]
        starts = self._with_history(dataset, present)
        if not len(starts):
            raise self._no_history(dataset, when, first if not len(present) else int(present[0]))
        if asked > len(starts):
            log.warning(
                f"{asked - len(starts):,} of the {asked:,} starts in {when} are left out: the data "
                "lacks them or their history."
            )
        return starts

    def possible_starts(self, dataset: GriddedDataset, when: Period) -> np.ndarray:
        times = dataset.times[when.holds(dataset.times) & self._on_the_hours(dataset.times)]
        return self._with_history(dataset, times)

    def _with_history(self, dataset: GriddedDataset, times: np.ndarray) -> np.ndarray:
        needed = times[:, None] - self.step * np.arange(self.history)
        return times[np.isin(needed, dataset.times).all(1)]

    @property
    def _grain(self) -> int:
        """The spacing of the hours of the day that whole steps can reach."""
        return math.gcd(self.step, DAY)

    def _on_the_hours(self, times: np.ndarray) -> np.ndarray:
        return np.asarray((times - self.offset) % self._grain == 0)

    @property
    def _hours(self) -> str:
        times = range(self.offset % self._grain, DAY, self._grain)
        hours = listing(f"{time // 3600:02}:{time // 60 % 60:02}" for time in times)
        return f"With {self.owner} step, starts are at {hours} UTC."

    def _no_history(self, dataset: GriddedDataset, when: Period, start: int) -> InputError:
        needed = start - self.step * np.arange(self.history)[::-1]
        lacking = [
            dataset.calendar.format(time) for time in needed[~np.isin(needed, dataset.times)]
        ]
        return InputError(
            f"{FLAG.start} {when}: {dataset.label} lacks {listing(lacking)}. The start "
            f"{dataset.calendar.format(start)} needs a history of {self.history} states "
            f"{self._text(self.step)} apart. Add those times, or choose a later start."
        )
