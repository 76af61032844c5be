"""Opening the inputs of a prediction as the model read its own in training."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from climate_vit.channels import Channel
from climate_vit.console import log
from climate_vit.data.assembly.dataset import GriddedDataset
from climate_vit.data.forecasts.base import Forecast
from climate_vit.data.forecasts.cell_methods import says_mean
from climate_vit.data.forecasts.selection import select_starts, start_periods
from climate_vit.data.forecasts.stored import StoredForecast
from climate_vit.data.forecasts.wrappers import OneMember
from climate_vit.data.readers.catalogue import Catalogue, Data, open_catalogue
from climate_vit.data.readers.fields import close_files
from climate_vit.errors import InputError, listing
from climate_vit.forecast.prediction.arguments import split_inputs
from climate_vit.forecast.prediction.by_lead import SamplesByLead
from climate_vit.forecast.prediction.by_time import SamplesByTime
from climate_vit.forecast.prediction.input_grid import on_input_grid, regridding_caveat
from climate_vit.forecast.prediction.samples import InputSamples, reads_maps, states_among
from climate_vit.model.card import ModelCard
from climate_vit.model.step.stepper import Stepper
from climate_vit.options import FLAG
from climate_vit.read_options import ReadOptions
from climate_vit.tasks import paired_task_of
from climate_vit.tasks.paired_samples import InputReader
from climate_vit.times import DAY, Period, distinct


class InputOpener:
    """Opens inputs for one model. Unless `strict`, times that lack their inputs are left out."""

    def __init__(
        self, stepper: Stepper, start: object, read_options: ReadOptions, strict: bool
    ) -> None:
        card, self._reads_maps = stepper.card, reads_maps(stepper)
        assert card.pairing
        self._card, self._pairing, self._task = card, card.pairing, paired_task_of(card)
        self._start, self._strict = start, strict
        self._given = replace(read_options, region=None, resolution=None)  # the model's grid holds

    def open(self, inputs: Data) -> InputSamples:
        forecast, data = split_inputs(inputs, self._given)
        if forecast is None:
            assert data is not None
            return self._by_time(self._dataset(data, self._card))
        source = self._forecast(forecast)
        fills_steps = source.has_leads and self._task.scoring_rules(self._card).input_step
        if data is not None and not fills_steps:
            raise InputError(
                f"The inputs hold both {source.label} and data at valid times. Give one of the "
                "two: only hourly output from a forecast reads reanalysis beside it."
            )
        if not source.has_leads:
            return self._by_time(source)
        analyses = None
        if data is not None and (states := states_among(self._pairing.channels)):
            of_states = replace(self._pairing, channels=tuple(states))
            analyses = self._dataset(data, replace(self._card, pairing=of_states))
            source.caveat = f"{source.caveat} {analyses.caveat}".strip()
        starts = select_starts(source, start_periods(self._start, source.calendar), None)
        return SamplesByLead(source, self._card, starts, analyses)

    def from_truth(self, truth: Data, label: str) -> InputSamples:
        """The inputs that follow from the model's targets, by coarsening or thinning."""
        catalogue = self._catalogue(truth)
        if (reader := self._task.inputs_from_truth(self._card, catalogue)) is None:
            raise InputError(
                f"{label} reads {listing(self._pairing.channels)} from files other than the truth. "
                f"Name them with {FLAG.inputs}."
            )
        return self._by_time(_ReadInputs(reader, catalogue, self._pairing.input_offsets))

    def _by_time(self, source: Forecast) -> SamplesByTime:
        samples = SamplesByTime(source, self._card)
        periods = start_periods(self._start, source.calendar)
        if isinstance(source, _ReadInputs):
            samples.reader = source.reader
            if self._strict:
                source.require_every_channel(periods, samples.step)
        if self._strict or periods:
            samples.select(periods)
        return samples

    def _catalogue(self, data: Data) -> Catalogue:
        stored = replace(self._pairing.read_options, region=None, resolution=None, step=None)
        catalogue = open_catalogue(data, stored.updated(self._given)).in_equal_months()
        catalogue.require_members(self._given.member)
        return catalogue

    def _dataset(self, data: Data, card: ModelCard) -> Forecast:
        assert card.pairing
        catalogue, caveats = self._catalogue(data), {}
        if self._reads_maps:
            catalogue.require(card.pairing.channels, "the model")
            for field in catalogue.varying:
                is_read = any(field.level_of(c) is not None for c in card.pairing.channels)
                if id(layout := field.axes.layout) not in caveats and (
                    is_read or field.accumulated
                ):
                    caveats[id(layout)] = regridding_caveat(
                        layout.grid, field.label, card.pairing, card.grid
                    )
        reader = self._task.open_inputs(card, catalogue)
        source = _ReadInputs(reader, catalogue, card.pairing.input_offsets)
        source.caveat = max(caveats.values(), default="")
        return source

    def _forecast(self, data: Data) -> Forecast:
        """The names and units of the training files say nothing of a forecast's."""
        stored, pairing = StoredForecast(data, self._given.for_forecasts()), self._pairing
        if lacking := [channel for channel in pairing.channels if not stored.gives(channel)]:
            raise InputError(
                f"{stored.label} lacks {listing(lacking)}, which the model needs. It holds "
                f"{listing(stored.channels, 40)}. Give a forecast of all the model's inputs."
            )
        if unread := [c for c in states_among(stored.channels) if c not in pairing.channels]:
            log.info(f"{stored.label}: passing over {listing(unread)}, which the model lacks.")
        if self._given.step:
            raise InputError(
                f"data.step thins data at valid times, and {stored.label} is read whole. Leave it "
                "out."
            )
        caveat = regridding_caveat(stored.grid, stored.label, pairing, self._card.grid)
        stored.caveat = f"{stored.caveat} {caveat}".strip()
        stored.read_options, member = self._given, self._given.member
        chosen = stored if member is None else OneMember(stored, member)
        return on_input_grid(chosen, pairing, self._card.grid)


class _ReadInputs(Forecast):
    """A reader's inputs. Its starts are the times that it holds and a sample may need."""

    has_leads = False
    _latest_file = ""

    def __init__(self, reader: InputReader, catalogue: Catalogue, offsets: Sequence[int]) -> None:
        self.reader, self.simulated = reader, catalogue.simulated
        self.label, self.grid, self.calendar = reader.label, reader.grid, reader.calendar
        needed = distinct(reader.times[:, None] + np.array(offsets) - offsets[-1])
        self.starts, self.leads = needed[reader.holds(needed)], np.zeros(1, np.int64)
        self.channels, self.read_options = reader.channels, catalogue.read_options
        if isinstance(reader, GriddedDataset):
            self.says_mean = bool(self.read_options.equal_months) or any(
                map(says_mean, reader.fields)
            )

    def stream(
        self, starts: np.ndarray, leads: np.ndarray, channels: Sequence[Channel]
    ) -> Iterator[np.ndarray]:
        if isinstance(self.reader, GriddedDataset):
            # An open file keeps its decompressed chunks, and times never return to an earlier one.
            if (file := self.reader.where(self.channels[0], starts[-1])) != self._latest_file:
                close_files()
            self._latest_file = file
        yield self.reader.read(starts)[:, None]

    def require_every_channel(self, periods: Sequence[Period], step: int) -> None:
        """Refuse a time that has some of the states, and not all of the inputs."""
        dataset = self.reader
        if not isinstance(dataset, GriddedDataset):
            return
        for state in states_among(dataset.channels):
            times = dataset.times_of(state)
            times = times[(times - self.starts[0]) % step == 0]
            if periods:
                times = times[Period.joined(periods).holds(times)]
            for channel in dataset.channels:
                lacking = np.setdiff1d(times, dataset.times_of(channel))
                if channel not in states_among(dataset.channels):
                    # A stretch of the record begins with a time that nothing was summed up to.
                    lacking = lacking[np.isin(lacking - max(step, DAY), times)]
                if len(lacking):
                    raise InputError(
                        f"{self.label} lacks {channel} at {len(lacking):,} time(s) that have "
                        f"{state}, first at {self.calendar.format(lacking[0])}. Add them, or "
                        f"choose other times with {FLAG.start}."
                    )
