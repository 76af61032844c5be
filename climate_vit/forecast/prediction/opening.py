"""Opening the inputs of a prediction as the model read its own in training."""

from dataclasses import replace

from climate_vit.console import log
from climate_vit.data.assembly.dataset import GriddedDataset
from climate_vit.data.audit.audited_dataset import audited
from climate_vit.data.forecasts.base import Forecast
from climate_vit.data.forecasts.selection import select_starts, start_periods
from climate_vit.data.forecasts.stored import StoredForecast
from climate_vit.data.forecasts.wrappers import OneMember
from climate_vit.data.readers.catalogue import Catalogue, Data, open_catalogue
from climate_vit.errors import InputError, listing
from climate_vit.forecast.prediction.arguments import split_inputs
from climate_vit.forecast.prediction.by_lead import SamplesByLead
from climate_vit.forecast.prediction.by_time import SamplesByTime
from climate_vit.forecast.prediction.input_grid import on_input_grid, regridding_caveat
from climate_vit.forecast.prediction.read_inputs import ReadInputs
from climate_vit.forecast.prediction.samples import InputSamples, reads_maps, states_among
from climate_vit.forecast.starting.audit import audited_by
from climate_vit.grid import Grid
from climate_vit.model.card import ModelCard
from climate_vit.model.step.stepper import Stepper
from climate_vit.options import FLAG
from climate_vit.read_options import ReadOptions
from climate_vit.tasks import paired_task_of


class InputOpener:
    """Opens inputs for one model. Unless `strict`, times that lack their inputs are left out."""

    def __init__(
        self, stepper: Stepper, start: object, read_options: ReadOptions, strict: bool
    ) -> None:
        card, self._stepper = stepper.card, stepper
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
        return self._by_time(ReadInputs(reader, catalogue, self._pairing.input_offsets))

    def _by_time(self, source: Forecast) -> SamplesByTime:
        samples = SamplesByTime(source, self._card)
        periods = start_periods(self._start, source.calendar)
        if isinstance(source, ReadInputs):
            samples.reader = source.reader
            if self._strict:
                source.require_every_channel(periods, int(samples.starts[0]), samples.step)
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
        catalogue, channels = self._catalogue(data), card.pairing.channels
        grids: dict[Grid, str] = {}
        if reads_maps(self._stepper):
            catalogue.require(channels, "the model")
            for field in catalogue.varying:
                if field.accumulated or any(field.level_of(c) is not None for c in channels):
                    grids.setdefault(field.axes.layout.grid, field.label)
        caveats = [regridding_caveat(*each, card.pairing, card.grid) for each in grids.items()]
        reader = self._task.open_inputs(card, catalogue)
        source = ReadInputs(reader, catalogue, card.pairing.input_offsets)
        source.caveat = max(caveats, default="")
        if len(grids) == 1 and isinstance(reader, GriddedDataset):
            # The reader's catalogue, since the task may have moved the labels of daily inputs.
            source.original = self._original(reader.catalogue, next(iter(grids)))
        return source

    def _original(self, catalogue: Catalogue, grid: Grid) -> GriddedDataset | None:
        """The audited states on their own grid, or on the output's, where the model knows them."""
        states = states_among(self._pairing.channels)
        if not states or grid.matches(self._pairing.grid):
            return None
        if grid.has_block(self._card.grid) and set(states) <= set(self._card.channels):
            return audited_by(self._stepper, GriddedDataset(catalogue, states, self._card.grid))
        return audited(GriddedDataset(catalogue, states))

    def _forecast(self, data: Data) -> Forecast:
        """The names and units of the training files say nothing of a forecast's."""
        stored, pairing = StoredForecast(data, self._given.for_forecasts()), self._pairing
        if not reads_maps(self._stepper):
            raise InputError(
                f"{stored.label} is a model's output, and this model reads the forcings "
                f"{listing(pairing.channels, 4)}. Give those instead."
            )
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
