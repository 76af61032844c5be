"""Inputs at valid times, such as reanalysis, a climate model's run or forcings."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from climate_vit.console import log
from climate_vit.data.forecasts.base import Forecast
from climate_vit.errors import InputError, listing
from climate_vit.forecast.prediction.samples import InputSamples, SampleBatch
from climate_vit.model.card import ModelCard
from climate_vit.options import FLAG
from climate_vit.times import DAY, MONTH, Period, among, commonest_spacing

_SHORTEST_MONTH = 28 * DAY


class SamplesByTime(InputSamples):
    """Every time that can be predicted from a source without leads, whose starts are its times."""

    def __init__(self, source: Forecast, card: ModelCard) -> None:
        super().__init__(source, card)
        self._card = card
        anchors = self._thinned(source.starts - self.input_offsets[-1])
        self.step = self.rules.input_step or commonest_spacing(anchors) or self.pairing.step
        complete = among(anchors[:, None] + self.input_offsets, source.starts).all(1)
        if not complete.any():
            raise self._lack_of(anchors[-1:])
        self._times, self._anchors = self.outputs_of(anchors[complete])
        self.starts, self.leads = self._times, source.leads
        if self.rules.input_step:
            self.rules = replace(self.rules, input_offset=int(self._anchors[0] % self.step))

    def _thinned(self, anchors: np.ndarray) -> np.ndarray:
        """Inputs that are more frequent than the model reads are thinned as in training."""
        step, offset = self.rules.input_step, self.rules.input_offset
        if not step:
            step, offset = self.pairing.read_options.step_seconds or 0, self._card.offset
        if (commonest_spacing(anchors) or step) >= step:
            return anchors
        if np.all((anchors - offset) % step):
            offset = anchors[0]
        return np.asarray(anchors[(anchors - offset) % step == 0])

    def batches(self, starts: np.ndarray, leads: np.ndarray) -> Iterator[SampleBatch]:
        own = self._anchors[np.searchsorted(self._times, starts)]
        anchors, samples = np.unique(own, return_inverse=True)
        needed = anchors[:, None] + self.input_offsets
        times, rows = np.unique(needed, return_inverse=True)
        (maps,) = self.source.stream(times, leads, self.pairing.channels)
        wanted = samples, np.searchsorted(self.output_offsets, starts - own)
        yield SampleBatch(maps[rows.reshape(needed.shape)].swapaxes(1, 2), anchors, 0, [wanted])

    def select(self, periods: Sequence[Period]) -> None:
        """Keeps the times in the periods, or all, and refuses those that lack their inputs."""
        if self.step % MONTH == 0:  # the file's own date, such as the 16th, names its month
            periods = [replace(each, first=each.first // MONTH * MONTH) for each in periods]
        for period in periods or [self.source.calendar.between(*self._times[[0, -1]])]:
            self._require_inputs(period, was_asked_for=bool(periods))
        if periods:
            self.starts = self._times[Period.joined(periods).holds(self._times)]

    def _require_inputs(self, period: Period, was_asked_for: bool) -> None:
        label, when = self.source.label, self.source.calendar.format
        first = period.first + (self._anchors[0] - period.first) % self.step
        expected = np.arange(first, period.last + 1, self.step)
        lacking = expected[~among(expected, self._times)]
        refused = lacking[~self._may_lack(lacking, was_asked_for)]
        if not period.holds(self._times).any():
            if not (len(lacking) or self.rules.input_step):
                raise InputError(
                    f"{FLAG.start} {period}: {label} has no map then. The nearest times of its "
                    f"step are {when(first - self.step)} and {when(first)}."
                )
            refused = lacking if len(lacking) else np.array([first])
        if len(refused):
            raise self._lack_of(refused)
        if len(lacking):
            log.warning(
                f"{label} lacks {len(lacking):,} of the {len(expected):,} times in {period}, "
                f"first {when(lacking[0])}. They are left out."
            )
        elif self.rules.input_step:
            times = np.arange(first - self.step, period.last + 1, self._card.step)
            if len(left_out := times[period.holds(times) & ~among(times, self._times)]):
                log.warning(
                    f"{len(left_out)} time(s) in {period} lie in no whole step of {label}, first "
                    f"{when(left_out[0])}. They are left out."
                )

    def _may_lack(self, lacking: np.ndarray, was_asked_for: bool) -> np.ndarray:
        """Which gaps are the record's own, as the summers are in a record of winters."""
        times, calendar = self._times, self.source.calendar
        if was_asked_for:
            held, months = (calendar.months(each)[0] for each in (times, lacking))
            return np.asarray(~np.isin(months % 12, held % 12) & (np.ptp(held) > 12))
        if len(self.input_offsets) == 1:  # each time is predicted from itself alone
            return np.ones(len(lacking), dtype=bool)
        after = np.searchsorted(times, lacking)
        return np.asarray(times[after] - times[after - 1] > _SHORTEST_MONTH) & (self.step < DAY)

    def _lack_of(self, anchors: np.ndarray) -> InputError:
        source, times = self.source, self.source.starts
        if not len(times):
            return InputError(
                f"{source.label} has no time with all of {listing(self.pairing.channels)}. Give "
                "files of the same times."
            )
        needed = np.unique(anchors[:, None] + self.input_offsets)
        lacking = needed[~among(needed, times)]
        dates = listing(map(source.calendar.format, lacking[:3]))
        more = f" and {len(lacking) - 3:,} more" if len(lacking) > 3 else ""
        return InputError(
            f"{source.label} lacks {dates}{more}, which the model needs. It runs from "
            f"{source.calendar.format(times[0])} to {source.calendar.format(times[-1])}. Add what "
            f"is missing, or choose periods without it, each with {FLAG.start}."
        )
