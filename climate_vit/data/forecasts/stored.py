"""Any producer's forecast files, read through the same conventions as the data."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np

from climate_vit.channels import Channel
from climate_vit.console import log
from climate_vit.data.assembly.regrid import mapping
from climate_vit.data.assembly.segments import read_maps
from climate_vit.data.conventions.accumulations import Accumulation
from climate_vit.data.conventions.naming import shortened
from climate_vit.data.forecasts.accumulations import ForecastAccumulations
from climate_vit.data.forecasts.base import (
    BITMAP_MASKS_ATTRIBUTE,
    MASK_PREFIX,
    PREDICTION_ATTRIBUTE,
    PREINDUSTRIAL_PREFIX,
    Forecast,
)
from climate_vit.data.forecasts.cell_methods import says_mean, stored_window
from climate_vit.data.forecasts.file_kinds import is_predicted_at_valid_times
from climate_vit.data.forecasts.map_reader import MapReader, labels_of
from climate_vit.data.forecasts.scoring_rules import ScoringRules
from climate_vit.data.readers.catalogue import Data, open_catalogue
from climate_vit.data.readers.fields import Field
from climate_vit.data.readers.stored_accumulations import (
    accumulation_among,
    stored_accumulations_of,
)
from climate_vit.errors import InputError
from climate_vit.migrations import require_readable
from climate_vit.migrations.forecasts import latitude_to_mask
from climate_vit.origin import Origin
from climate_vit.outputs import FORMAT_ATTRIBUTE
from climate_vit.read_options import ReadOptions
from climate_vit.times import Calendar

_BLOCK_CELLS = 4 * 2**20
_LONGEST_CAVEAT = 4000


class NoForecastError(InputError):
    """The files hold fields without a lead, such as reanalysis."""


class StoredForecast(Forecast):
    """A forecast in files, which may be split by start, lead, member or variable.

    `channels` has each accumulation over the forecast's step; `stream` also takes other periods.
    Of fields without a lead it reads only those that `predict` wrote, as of lead 0.
    """

    def __init__(self, data: Data, read_options: ReadOptions) -> None:
        accumulation = read_options.accumulation | read_options.for_forecasts().accumulation
        catalogue = open_catalogue(data, replace(read_options, accumulation=accumulation), True)
        self.label, self.simulated = catalogue.label, catalogue.simulated
        fields = self._usable(catalogue.fields)
        self._first = first = fields[0]
        self.grid, self.calendar = first.axes.layout.grid, first.axes.calendar or Calendar()
        for field in fields:
            if not field.axes.layout.grid.matches(self.grid):
                raise InputError(
                    f"The forecast is on two grids: {first.label} on {self.grid}, and "
                    f"{field.label} on {field.axes.layout.grid}. Score them one at a time."
                )
        self._read_provenance(first.dataset.attrs)
        self.has_leads = not is_predicted_at_valid_times(first)
        self.window = stored_window(fields, self.label)
        self.says_mean = any(map(says_mean, fields))
        starts, self.leads = _union(fields, "time"), _union(fields, "lead")
        self._member_numbers = _union(fields, "member")
        self.members = len(self.member_numbers)
        self.starts = self._whole_starts(fields, starts)
        self._fields = [field for field in fields if not field.accumulated]
        self.accumulations = {
            quantity: ForecastAccumulations(quantity, held.fields, starts, self.member_numbers)
            for quantity, held in stored_accumulations_of(fields).items()
        }
        channels = [
            *self._held_channels(),
            *(c for each in self.accumulations.values() for c in each.channels),
        ]
        if not channels:
            raise InputError(f"{self.label} holds no forecast values: its fields are empty.")
        self.channels = tuple(sorted(channels, key=lambda channel: channel.order))
        self.masks = {name: each != 0 for name, each in self._constant_maps(MASK_PREFIX).items()}
        if BITMAP_MASKS_ATTRIBUTE in first.dataset.attrs:
            self.masks = self._bitmaps()
        self.preindustrial = self._constant_maps(PREINDUSTRIAL_PREFIX)
        if (latitude := latitude_to_mask(self.caveat)) is not None:
            row = np.broadcast_to(np.isclose(self.grid.places[0], latitude), self.grid.shape)
            self.masks = {c.name: row | self.masks.get(c.name, False) for c in self.channels}

    def _usable(self, fields: list[Field]) -> list[Field]:
        fields = [field for field in fields if not field.naming.static]
        predicted = [field for field in fields if is_predicted_at_valid_times(field)]
        fields = [f for f in fields if "lead" in f.axes.labels]
        fields = [field for field in fields if not is_predicted_at_valid_times(field)]
        if fields and predicted:
            raise InputError(
                f"{predicted[0].label} holds predictions at valid times, and {fields[0].label} "
                "has starts and leads. Give them one at a time."
            )
        fields = fields or predicted
        if not fields:
            raise NoForecastError(
                f"{self.label} is no forecast: none of its fields has a start time and a lead "
                "(`prediction_timedelta`, `step` or `lead_time`). The forecast comes first, "
                "then the data."
            )
        for field in fields:
            if "lead" not in field.axes.dims and len(labels_of(field, "lead")) > 1:
                raise InputError(
                    f"{field.label}: {field.name} has another start and lead at each entry of "
                    f"'{field.axes.dims['time']}'. Give it an axis for each of the two."
                )
            for role in ("time", "lead", "member"):
                labels = labels_of(field, role)
                if len(np.unique(labels)) < len(labels):
                    raise InputError(
                        f"{field.label}: the {role} axis of {field.name} repeats a value."
                    )
        questions = {f"{f.label}: {f.naming.question}" for f in fields if f.naming.question}
        settled = [field for field in fields if not field.naming.question]
        if not settled:
            raise InputError(min(questions))
        if questions:
            log.warning(f"A field is passed over. {min(questions)}")
        # An accumulation at step 0 covers no time.
        return [f for f in settled if not f.accumulated or f.accumulated.periods.any()] or settled

    def _read_provenance(self, attrs: dict[str, Any]) -> None:
        def table(name: str) -> dict[str, Any]:
            return dict(json.loads(attrs.get(f"climate_vit_{name}", "{}")))

        try:
            require_readable("forecast", int(attrs.get(FORMAT_ATTRIBUTE, 0)), self.label)
            self.read_options = ReadOptions.parse(table("reading"))
            self.periods, self.settings = (
                {shortened(key): shortened(text, 200) for key, text in table(name).items()}
                for name in ("periods", "settings")
            )
            self.rules = ScoringRules.from_json(rules) if (rules := table("scoring")) else None
            self._listed = set(json.loads(attrs.get("climate_vit_channels", "[]")))
        except InputError:
            raise
        except (ValueError, TypeError, RecursionError) as error:
            raise InputError(
                f"{self.label} has damaged climate_vit attributes. Write the forecast again."
            ) from error
        self.caveat = shortened(attrs.get("climate_vit_caveat", ""), _LONGEST_CAVEAT)
        self.producer = shortened(attrs.get("source", attrs.get("institution", "")), 200)
        self.future, self.is_prediction = Origin.of(attrs).future, PREDICTION_ATTRIBUTE in attrs

    def _whole_starts(self, fields: list[Field], starts: np.ndarray) -> np.ndarray:
        """The starts that have all leads, as those at the ends of an axis of valid times do not."""
        whole = starts
        for lead in np.unique([labels_of(f, "lead")[0] for f in fields if f.by_valid_time]):
            own = [field for field in fields if lead in labels_of(field, "lead")]
            whole = np.intersect1d(whole, _union(own, "time"))
        if not len(whole):
            raise InputError(
                f"{self.label} is indexed by valid time, and no start has all of its leads. "
                "Give a longer period, or select fewer leads."
            )
        if len(whole) < len(starts):
            log.info(
                f"{self.label} is indexed by valid time: {len(whole):,} of its {len(starts):,} "
                "starts have all leads, and the others are left out."
            )
        return whole

    def _held_channels(self) -> list[Channel]:
        """The channels with values. A variable may be all NaN at some of the file's levels."""
        present: dict[str, Channel] = {}
        for field in self._fields:
            unknown = [c for c in field.naming.channels if c.name not in present]
            if self._listed and "level" in field.axes.dims:
                # Our own files list their channels, which saves searching an absent one to its end.
                present |= {c.name: c for c in unknown if c.name in self._listed}
                unknown = [c for c in unknown if c.name not in self._listed]
                present |= {c.name: c for c in self._filled(field, unknown, 0, 0)}
            elif "level" not in field.axes.dims or field.is_remote:
                present |= {channel.name: channel for channel in unknown}
            else:
                for time, lead in np.ndindex(*(len(labels_of(field, r)) for r in ("time", "lead"))):
                    present |= {c.name: c for c in self._filled(field, unknown, time, lead)}
                    if not (unknown := [c for c in unknown if c.name not in present]):
                        break
        return list(present.values())

    def _filled(self, field: Field, channels: list[Channel], time: int, lead: int) -> list[Channel]:
        if not channels:
            return []
        maps = read_maps(field, channels, self.grid, time=time, lead=lead, member=0)
        return [c for c, values in zip(channels, maps, strict=True) if not np.isnan(values).all()]

    def _constant_maps(self, prefix: str) -> dict[str, np.ndarray]:
        """By channel, the coordinates that are named with this prefix."""
        names = [c.name for c in self.channels if prefix + c.name in self._first.dataset.variables]
        return {name: self._constant_map(prefix + name) for name in names}

    def _constant_map(self, name: str) -> np.ndarray:
        field = self._first
        onto, dims = mapping(field.axes.layout, self.grid), field.axes.dims
        values = field.dataset.variables[name].transpose(dims["latitude"], dims["longitude"]).values
        return onto(values[onto.rows, onto.columns])

    def _bitmaps(self) -> dict[str, np.ndarray]:
        """The missing cells of each channel's first map with values, where there are any."""
        masks = {}
        for channel in self.channels:
            for start in self.starts[:, None]:
                members = next(self.stream(start, self.leads[-1:], [channel]))[0, :, 0]
                if not (missing := np.isnan(members).all(0)).all():
                    masks[channel.name] = missing
                    break
        return {name: mask for name, mask in masks.items() if mask.any()}

    def accumulation_of(self, name: str) -> Accumulation | None:
        """The accumulation that a name stands for, if any period of its quantity is stored."""
        return accumulation_among(name, list(self.accumulations))

    @property
    def member_numbers(self) -> np.ndarray:
        return self._member_numbers

    def gives(self, channel: Channel) -> bool:
        if not (wanted := self.accumulation_of(channel.name)):
            return super().gives(channel)
        if question := self.accumulations[wanted.quantity].question:
            raise InputError(question)
        return bool(self.covers(channel, self.leads).any())

    def covers(self, channel: Channel, leads: np.ndarray) -> np.ndarray:
        if wanted := self.accumulation_of(channel.name):
            return self.accumulations[wanted.quantity].covers(wanted.period, leads)
        return np.ones(len(leads), dtype=bool)

    def stream(
        self, starts: np.ndarray, leads: np.ndarray, channels: Sequence[Channel]
    ) -> Iterator[np.ndarray]:
        cells = len(starts) * self.members * len(channels) * self.grid.size
        together = max(_BLOCK_CELLS // cells, 1)
        for first in range(0, len(leads), together):
            some = leads[first : first + together]
            reader = MapReader(some, starts, self.member_numbers, channels, self.grid)
            for field in self._fields:
                reader.read(field)
            for column, channel in enumerate(channels):
                if wanted := self.accumulation_of(channel.name):
                    maps = self.accumulations[wanted.quantity].read(
                        channel, wanted.period, starts, some
                    )
                    reader.values[:, :, :, column] = maps
            yield from reader.values


def _union(fields: list[Field], role: str) -> np.ndarray:
    return np.unique(reduce(np.union1d, [labels_of(field, role) for field in fields]))
