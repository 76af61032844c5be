"""Any producer's forecast files, read through the same conventions as the data."""

import json
from collections.abc import Iterator, Sequence
from functools import reduce

import numpy as np

from climate_vit.channels import Channel
from climate_vit.console import log
from climate_vit.data.assembly.pieces import read_maps, require_possible
from climate_vit.data.assembly.regrid import mapping
from climate_vit.data.forecasts.base import FORMAT_VERSION, MASK_PREFIX, Forecast
from climate_vit.data.readers.catalogue import Data, open_catalogue
from climate_vit.data.readers.fields import Field, Index
from climate_vit.errors import InputError, listing
from climate_vit.origin import Origin
from climate_vit.outputs import FORMAT_ATTRIBUTE
from climate_vit.reading import Reading
from climate_vit.times import Calendar

_BLOCK_CELLS = 4 * 2**20


class NoForecastError(InputError):
    """The files hold fields without a lead, such as reanalysis."""


class StoredForecast(Forecast):
    """Files may be split by start, lead, member or variable. Everything is matched by label."""

    def __init__(self, data: Data, reading: Reading) -> None:
        catalogue = open_catalogue(data, reading, forecasts=True)
        self.label = catalogue.label
        self._fields = [field for field in catalogue.fields if self._is_forecast(field)]
        if not self._fields:
            raise NoForecastError(
                f"{self.label} is no forecast: none of its fields has a start time and a lead "
                "(`prediction_timedelta`, `step` or `lead_time`). The forecast comes first, "
                "then the data."
            )
        first = self._fields[0]
        self.grid, self.calendar = first.axes.layout.grid, first.axes.calendar or Calendar()
        for field in self._fields:
            if not field.axes.layout.grid.matches(self.grid):
                raise InputError(
                    f"The forecast is on two grids: {first.label} on {self.grid}, and "
                    f"{field.label} on {field.axes.layout.grid}. Score them one at a time."
                )
        self.simulated = catalogue.simulated
        self._read_provenance(first.dataset.attrs)
        self.starts, self.leads = (self._union(self._fields, role) for role in ("time", "lead"))
        self.member_numbers = self._union(self._fields, "member")
        self.members = len(self.member_numbers)
        self.channels = tuple(filter(self._is_present, catalogue.channels))
        self.masks = {
            channel.name: self._mask(MASK_PREFIX + channel.name)
            for channel in self.channels
            if MASK_PREFIX + channel.name in first.dataset.variables
        }

    @staticmethod
    def _is_forecast(field: Field) -> bool:
        if field.naming.static or "lead" not in field.axes.labels:
            return False
        for role in ("time", "lead", "member"):
            labels = _labels(field, role)
            if len(np.unique(labels)) < len(labels):
                raise InputError(f"{field.label}: the {role} axis of {field.name} repeats a value.")
        if field.axes.foreign:
            raise InputError(
                f"{field.label}: {field.name} has the axis '{field.axes.foreign[0]}', which is no "
                "start, lead, member or pressure level. Rename it to `time`, `step`, `number` or "
                "`level`, or select one value of it."
            )
        return True

    def _read_provenance(self, attrs: dict[str, str]) -> None:
        if int(attrs.get(FORMAT_ATTRIBUTE, 0)) > FORMAT_VERSION:
            raise InputError(f"{self.label} is of a newer format. Upgrade climate-vit.")
        self.reading = Reading.parse(json.loads(attrs.get("climate_vit_reading", "{}")))
        self.periods = json.loads(attrs.get("climate_vit_periods", "{}"))
        self.settings = json.loads(attrs.get("climate_vit_settings", "{}"))
        self.caveat = attrs.get("climate_vit_caveat", "")
        self.future = Origin.of(attrs).future
        self._listed = json.loads(attrs.get("climate_vit_channels", "null"))

    @staticmethod
    def _union(fields: list[Field], role: str) -> np.ndarray:
        return np.unique(reduce(np.union1d, [_labels(field, role) for field in fields]))

    def _holders(self, channel: Channel) -> list[Field]:
        return [f for f in self._fields if channel.name in {c.name for c in f.naming.channels}]

    def _is_present(self, channel: Channel) -> bool:
        """A variable-level pair that is wholly missing is no channel."""
        holders = self._holders(channel)
        if not holders:
            return False
        if holders[0].naming.question:
            raise InputError(f"{holders[0].label}: {holders[0].naming.question}")
        if (
            np.any(np.setdiff1d(self.leads, self._union(holders, "lead")) > 0)
            and len(
                {f.naming.channels[0].variable for f in self._fields if f.name == holders[0].name}
            )
            > 1
        ):
            log.info(f"{self.label}: {channel} is summed from the start, so it is not scored.")
            return False
        if channel.level is None or "level" not in holders[0].axes.dims:
            return True
        # Our own files list their channels, which saves searching an absent one to its end.
        unlisted = self._listed is not None and channel.name not in self._listed
        for field in holders:
            for index in range(1 if unlisted else len(field.axes.labels["time"])):
                for lead in range(len(field.axes.labels["lead"]))[: 1 if unlisted else None]:
                    maps = read_maps(field, [channel], self.grid, time=index, lead=lead, member=0)
                    if not np.isnan(maps).all():
                        return True
        return False

    def _mask(self, name: str) -> np.ndarray:
        field = self._fields[0]
        onto, dims = mapping(field.axes.layout, self.grid), field.axes.dims
        values = field.dataset.variables[name].transpose(dims["latitude"], dims["longitude"]).values
        return onto(values[onto.rows, onto.columns]).astype(bool)

    def stream(
        self, starts: np.ndarray, leads: np.ndarray, channels: Sequence[Channel]
    ) -> Iterator[np.ndarray]:
        shape = (len(starts), self.members, len(channels), *self.grid.shape)
        together = max(_BLOCK_CELLS // int(np.prod(shape)), 1)
        for first in range(0, len(leads), together):
            some = leads[first : first + together]
            values = np.full((len(some), *shape), np.nan, dtype=np.float32)
            filled = np.full(values.shape[:4], -1)
            for number in range(len(self._fields)):
                self._fill(values, filled, number, starts, some, channels)
            yield from values

    def _fill(
        self,
        values: np.ndarray,
        filled: np.ndarray,
        number: int,
        starts: np.ndarray,
        leads: np.ndarray,
        channels: Sequence[Channel],
    ) -> None:
        """`values` is (lead, start, member, channel, row, column); `filled` says by which field."""
        field = self._fields[number]
        names = {channel.name for channel in field.naming.channels}
        columns = [n for n, channel in enumerate(channels) if channel.name in names]
        places, indexes = [], {}
        for role, wanted in (("lead", leads), ("time", starts), ("member", self.member_numbers)):
            _, stored, place = np.intersect1d(_labels(field, role), wanted, return_indices=True)
            if not (len(stored) and columns):
                return
            places.append(place[stored.argsort()])
            indexes[role] = _as_slice(np.sort(stored))
        maps = read_maps(field, [channels[n] for n in columns], self.grid, **indexes)
        valid = leads[places[0], None, None] + starts[places[1], None] + 0 * places[2]
        for n, column in enumerate(columns):
            each = maps[:, :, :, n].reshape(-1, *self.grid.shape)
            require_possible(field, channels[column], each, valid.ravel())
        target = np.ix_(*places, np.array(columns))
        if (before := filled[target].max()) >= 0:
            earlier = values[target]
            if np.any(np.abs(earlier - maps) > 0):
                raise InputError(
                    f"{self._fields[before].label} and {field.label} hold different forecasts of "
                    f"{listing(channels[n] for n in columns)} for the same start, lead and member. "
                    "Score them apart, or with --compare."
                )
            maps = np.where(np.isnan(maps), earlier, maps)
        values[target], filled[target] = maps, number


def _labels(field: Field, role: str) -> np.ndarray:
    """A forecast without a member axis is member 0."""
    return field.axes.labels.get(role, np.zeros(1, dtype=np.int64))


def _as_slice(indexes: np.ndarray) -> Index:
    """Files read an even run far faster than a list."""
    steps = np.unique(np.diff(indexes))
    if len(steps) > 1:
        return indexes
    return slice(int(indexes[0]), int(indexes[-1]) + 1, int(steps[0]) if len(steps) else 1)
