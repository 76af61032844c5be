"""Inputs that are a forecast, whose starts and members the prediction keeps."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from climate_vit.channels import Channel
from climate_vit.console import log
from climate_vit.data.forecasts.base import Forecast
from climate_vit.errors import InputError, listing
from climate_vit.forecast.prediction.samples import InputSamples, SampleBatch, states_among
from climate_vit.model.card import ModelCard
from climate_vit.options import FLAG
from climate_vit.times import among, commonest_spacing


class SamplesByLead(InputSamples):
    """Every lead that can be predicted from a forecast.

    analyses: the states at its starts, for a first step that begins at a lead 0 which it lacks
    """

    def __init__(
        self, source: Forecast, card: ModelCard, starts: np.ndarray, analyses: Forecast | None
    ) -> None:
        super().__init__(source, card)
        self.starts, self._analyses = starts, analyses
        self._states = states_among(self.pairing.channels)
        spacing = source.window.length if source.window else commonest_spacing(source.leads)
        self.step = self.rules.input_step or spacing or self.pairing.step
        covered = np.all([source.covers(c, source.leads) for c in self.pairing.channels], 0)
        if step := self.rules.input_step:
            self.rules = replace(self.rules, input_offset=int(starts[0] % step))
            anchors = self._steps(source.leads[covered], step) - self.input_offsets[-1]
        else:
            anchors = self._single_leads(covered)
        self.leads, self._anchors = self.outputs_of(anchors)
        if self.leads[0] not in source.leads and self.ends:
            self.leads, self._anchors = self.leads[1:], self._anchors[1:]

    def _single_leads(self, covered: np.ndarray) -> np.ndarray:
        source, channels = self.source, listing(self.pairing.channels)
        if not covered.any():
            raise InputError(
                f"{source.label} has no lead with all of {channels}. Give a longer one."
            )
        if not covered.all():
            left_out = self._text(source.leads[~covered])
            log.warning(f"{source.label} lacks an accumulation at {left_out}, which is left out.")
        return source.leads[covered]

    def _steps(self, complete: np.ndarray, step: int) -> np.ndarray:
        """The leads at which the steps end. `complete` are those that have every input."""
        source = self.source
        if source.window:
            raise InputError(
                f"{source.label} holds means {source.window}. Give a forecast of states."
            )
        ends = np.arange(step, max(source.leads[-1], step) + 1, step)
        # A forecast whose first leads were cut off begins a step at its first one.
        if self._analyses is None and step < source.leads[0] <= ends[-1] - step:
            ends = ends[ends - (step if self._states else 0) >= source.leads[0]]
        lacking = np.setdiff1d(ends, complete)
        if self._states and ends[0] > step:
            lacking = np.union1d(lacking, np.setdiff1d(ends[0] - step, source.leads))
        if len(lacking):
            raise InputError(
                f"{source.label} lacks {listing(self.pairing.channels)} at the lead(s) "
                f"{self._text(lacking)}. The model fills steps of {self._text([step])}, so give a "
                "forecast with each of them, or train one with another data.input_step."
            )
        if ends[0] == step and self._states and 0 not in source.leads:
            self._require_analyses()
        elif self._analyses:
            log.info(f"{self._analyses.label} is not read: {source.label} has every state needed.")
        if source.leads[-1] > ends[-1]:
            log.warning(f"The last whole step of {source.label} ends at {self._text(ends[-1:])}.")
        return ends

    def _require_analyses(self) -> None:
        source, analyses = self.source, self._analyses
        if analyses is None:
            raise InputError(
                f"{source.label} has no lead 0, where its first step begins. Give the reanalysis "
                f"of its starts beside it, or roll out with {FLAG(layout='valid-time')}, which "
                "writes lead 0."
            )
        if analyses.calendar != source.calendar:
            raise InputError(
                f"{analyses.label} has the {analyses.calendar.name} calendar, and {source.label} "
                f"the {source.calendar.name} one. Give the data that the forecast started from."
            )
        if len(lacking := self.starts[~among(self.starts, analyses.starts)]):
            raise InputError(
                f"{analyses.label} lacks {listing(map(source.calendar.format, lacking), 3)}, where "
                f"{source.label} starts. Add those times, or choose others with {FLAG.start}."
            )

    def _text(self, leads: Sequence[int] | np.ndarray) -> str:
        return listing(map(self.source.calendar.format_lead, leads))

    def batches(self, starts: np.ndarray, leads: np.ndarray) -> Iterator[SampleBatch]:
        own = self._anchors[np.searchsorted(self.leads, leads)]
        anchors, rows = np.unique(own), np.arange(len(starts))
        needed = np.unique(anchors[:, None] + self.input_offsets)
        stored = needed[among(needed, self.source.leads)]
        maps = self.source.stream(starts, stored, self.pairing.channels)
        held: dict[int, np.ndarray] = {}
        for anchor in anchors.tolist():
            inputs = (anchor + self.input_offsets).tolist()
            for lead in (lead for lead in inputs if lead not in held):
                held[lead] = next(maps) if lead in stored else self._before_first_step(starts)
            held = {lead: held[lead] for lead in inputs}
            places = np.searchsorted(self.output_offsets, leads[own == anchor] - anchor)
            wanted = [(rows, np.full(len(rows), place)) for place in places]
            yield SampleBatch(np.stack(list(held.values()), 2), starts + anchor, anchor, wanted)

    def _before_first_step(self, starts: np.ndarray) -> np.ndarray:
        """The analyses, for every member. Accumulations are not read there, and stay NaN."""
        channels: Sequence[Channel] = self.pairing.channels
        shape = len(starts), self.source.members, len(channels), *self.pairing.grid.shape
        maps = np.full(shape, np.nan, np.float32)
        if self._analyses:
            (states,) = self._analyses.stream(starts, self._analyses.leads, self._states)
            maps[:, :, [channels.index(channel) for channel in self._states]] = states
        return maps
