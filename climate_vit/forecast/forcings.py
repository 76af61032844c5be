"""The forcings of a rollout: held from the start, or prescribed from files."""

from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from climate_vit.channels import Channel
from climate_vit.console import log
from climate_vit.data.assembly.dataset import GriddedDataset
from climate_vit.data.assembly.state_buffer import StateBuffer
from climate_vit.data.forecasts.base import Excursions
from climate_vit.data.readers.catalogue import Catalogue, open_catalogue
from climate_vit.data.readers.series import UNKNOWN, Series, latest_known
from climate_vit.errors import InputError, listing
from climate_vit.forecast.starting.audit import audited_by
from climate_vit.forecast.starting.states import history_times
from climate_vit.forecast.starting.substitutes import StartDataset, lack_of, sources_of
from climate_vit.model.columns import columns_of
from climate_vit.model.step.forcings import held
from climate_vit.model.step.stepper import Forcings, Stepper
from climate_vit.options import FLAG
from climate_vit.times import DAY

REANALYSIS = "reanalysis"

# How far a forcing may pass its training range while the response is not known, in widths of that
# range. In a weather forecast the start matters most, so it may pass further.
_TOLERANCE, _WEATHER_TOLERANCE, _WEATHER_LEAD = 0.25, 3.0, 15 * DAY


class _ForcingReader(NamedTuple):
    """One forcing's maps from one source, and the times that it serves."""

    states: StateBuffer
    times: np.ndarray


class RolloutForcings:
    """A model's forcings at every step. Those in the `given` files are `prescribed`, others held.

    Up to a start, the data's own values serve where those files have none.
    """

    def __init__(
        self,
        stepper: Stepper,
        dataset: StartDataset,
        given: Any,
        starts: np.ndarray,
        steps: np.ndarray,
    ) -> None:
        card = stepper.card
        self.stepper, self.calendar = stepper, dataset.calendar
        self._valid = stepper.climatology.valid[columns_of(card.forcings, card.all_channels)]
        self.excursions: Excursions = {}
        source = _catalogue_of(given, dataset.catalogue)
        self.label = source.label if source else ""
        self.prescribed = [c for c in card.forcings if source and source.holds(c.name)]
        if source and not self.prescribed:
            raise InputError(
                f"{FLAG.forcings} {source.label} holds none of the model's forcings, "
                f"{listing(card.forcings)}. Give files with them, or leave it out to hold them."
            )
        history = history_times(card, starts)
        past = np.unique(history)
        self._starts = starts
        # (start, forcing): a series that is held is not read past its newest value at the start.
        self._newest = np.full((len(starts), len(card.forcings)), np.iinfo(np.int64).max)
        future = np.unique(starts[:, None] + steps)
        self._readers: list[list[_ForcingReader]] = []
        for column, channel in enumerate(card.forcings):
            readers, lacking = [], past
            if source and channel in self.prescribed:
                own = self._dataset(source, channel)
                self._require(channel, future[~own.holds(future)], f"{FLAG.forcings} {own.label}")
                served = np.union1d(past[own.holds(past)], future)
                readers.append(self._reader(own, served))
                lacking = past[~own.holds(past)]
            elif series := _series_behind(dataset, channel):
                self._newest[:, column] = newest = self._newest_of(series, channel)
                lacking = np.unique(np.minimum(history, newest[:, None]))
            if len(lacking):
                own = self._from_data(dataset, channel)
                self._require(channel, lacking[~own.holds(lacking)], own.label)
                readers.append(self._reader(own, lacking))
            self._readers.append(readers)

    @property
    def setting(self) -> str:
        """What happens to each forcing, in words."""
        others = [c for c in self.stepper.card.forcings if c not in self.prescribed]
        ways = {
            f"prescribed from {self.label}": self.prescribed,
            "held at the start's anomaly": others,
        }
        return "; ".join(f"{listing(some, 99)} {way}" for way, some in ways.items() if some)

    def for_starts(self, starts: Tensor) -> Forcings:
        """The forcings of one batch of starts. Batches must come in time order."""
        card = self.stepper.card
        newest = self._newest[np.searchsorted(self._starts, starts.cpu().numpy())]
        earliest = min(int(starts.min()), newest.min()) - card.step * card.architecture.past
        for reader in (reader for readers in self._readers for reader in readers):
            reader.states.forget_before(earliest)
        read = partial(self._read, newest)
        is_prescribed = [channel in self.prescribed for channel in card.forcings]
        holding = held(self.stepper, read, starts, self.calendar)

        def at(times: Tensor) -> Tensor:
            values = holding(times)
            if self.prescribed:
                values[:, :, is_prescribed] = read(times)[:, :, is_prescribed]
            missing = (values.isnan() & self._valid).sum((-2, -1))
            if missing.any():
                start, time, column = missing.nonzero()[0].tolist()
                raise InputError(
                    f"The forcing {card.forcings[column]} has {missing[start, time, column]:,} "
                    f"missing values at {self.calendar.format(int(times[start, time]))}, which the "
                    f"start {self.calendar.format(int(starts[start]))} needs. Repair its file."
                )
            self._check_range(values[:, -1], times[:, -1], starts)
            return values

        return at

    @property
    def bring_season(self) -> bool:
        """Whether a prescribed forcing has maps, as sunlight and sea temperature have."""
        columns = columns_of(self.prescribed, self.stepper.card.all_channels)
        maps = self.stepper.climatology.mean[columns].flatten(1)
        return bool((maps != maps[:, :1]).any())

    def _check_range(self, values: Tensor, times: Tensor, starts: Tensor) -> None:
        """Note each forcing that leaves its training range, and stop if the model cannot follow.

        values: (start, forcing, row, column), at (start,) `times`
        """
        stepper, response, lead = self.stepper, self.stepper.response, int((times - starts)[0])
        excess = response.excess(stepper.climatology, values, times, self.calendar)
        widths, is_known = excess.abs() / response.width, response.is_known(excess)
        for start, column in (widths > _TOLERANCE).nonzero().tolist():
            channel, when = stepper.card.forcings[column], self.calendar.format(int(starts[start]))
            fact = (
                f"The forcing {channel} is beyond its training range at lead "
                f"{self.calendar.format_step(lead)}, from {when}"
            )
            note = f"{fact}: the model has not learnt its effect there."
            is_too_far = lead > _WEATHER_LEAD or widths[start, column] > _WEATHER_TOLERANCE
            if is_known[start]:
                note = f"{fact}: the linear response of the training years is extrapolated."
            elif channel in self.prescribed and is_too_far:
                raise InputError(
                    f"{fact}, by {abs(excess[start, column]):.3g} {channel.units} in the area "
                    "mean. The model cannot follow it, since training does not fix the response "
                    f"to within 10 %. Use a shorter {FLAG.lead} or weaker {FLAG.forcings}, or "
                    "train on ten years or more in which this forcing varies more."
                )
            key = channel.name if is_known[start] else f"{channel} not learnt"
            self.excursions[key] = min(self.excursions.get(key, (lead, note)), (lead, note))

    def _newest_of(self, series: list[Series], channel: Channel) -> np.ndarray:
        """The time of the newest value that each start may know."""
        newest = latest_known(series, self.calendar, self._starts, self.stepper.card.step)
        if len(lacking := self._starts[newest == UNKNOWN]):
            raise InputError(
                f"{series[0].label} has no recent value of the forcing {channel} at or before the "
                f"start {self.calendar.format(lacking[0])}, and a forecast may read no later one. "
                f"Add it, change {FLAG.start}, or prescribe the forcing with {FLAG.forcings}."
            )
        return newest

    def _read(self, newest: np.ndarray, times: Tensor) -> Tensor:
        """The forcings at (start, time) seconds; NaN at a time that no start may know."""
        grid = self.stepper.card.grid
        values = np.full((times.numel(), len(self._readers), *grid.shape), np.nan, np.float32)
        for column, readers in enumerate(self._readers):
            flat = np.minimum(times.cpu().numpy(), newest[:, column, None]).ravel()
            for reader, served in readers:
                has = np.isin(flat, served)
                if has.any():
                    values[has, column] = reader.at(flat[has])[:, 0]
        return torch.from_numpy(values).unflatten(0, times.shape).to(times.device)

    def _reader(self, dataset: GriddedDataset, times: np.ndarray) -> _ForcingReader:
        return _ForcingReader(StateBuffer(audited_by(self.stepper, dataset), times), times)

    def _from_data(self, data: StartDataset, channel: Channel) -> GriddedDataset:
        catalogue = data.catalogue
        if channel in data.substitutes:
            return data.of_forcing(channel, self.stepper.card.grid)
        if not catalogue.holds(channel.name):
            catalogue.ask_about(channel.name)
            held = [*catalogue.channels, *catalogue.series]
            raise lack_of(catalogue.label, [channel], held, "the model, as a forcing,")
        return self._dataset(catalogue, channel)

    def _dataset(self, catalogue: Catalogue, channel: Channel) -> GriddedDataset:
        dataset = GriddedDataset(
            catalogue, [channel], onto=self.stepper.card.grid, calendar=self.calendar
        )
        if dataset.calendar != self.calendar:
            raise InputError(
                f"{FLAG.forcings} {dataset.label} has the {dataset.calendar.name} calendar, and "
                f"the data the {self.calendar.name} one. Give forcings of the data's calendar."
            )
        if dataset.is_regridded and not catalogue.read_options.resolution:
            log.info(f"The forcing {channel} of {dataset.label} is regridded to the model's grid.")
        return dataset

    def _require(self, channel: Channel, lacking: np.ndarray, label: str) -> None:
        if len(lacking):
            raise InputError(
                f"{label} lacks the forcing {channel} at {len(lacking):,} time(s) that the "
                f"forecast needs: {listing(map(self.calendar.format, lacking), 3)}. Add them, or "
                f"change {FLAG.start} or {FLAG.lead}."
            )


def _series_behind(data: StartDataset, channel: Channel) -> list[Series]:
    """The parts of the series that a forcing is read from; none if it has maps."""
    names = [c.name for c in sources_of([channel], data.substitutes) if data.catalogue.is_series(c)]
    return [part for part in data.catalogue.all_series if part.channel.name in names]


def _catalogue_of(given: Any, data: Catalogue) -> Catalogue | None:
    if given is None:
        return None
    if isinstance(given, str | list | tuple) and given in (REANALYSIS, [REANALYSIS]):
        return data
    return open_catalogue(given, replace(data.read_options, step=None))
