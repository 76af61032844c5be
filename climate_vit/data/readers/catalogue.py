"""Everything that a set of sources holds, known from their headers alone."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import xarray as xr
from dask.base import tokenize

from climate_vit.channels import Channel, canonical_name, pick
from climate_vit.console import log
from climate_vit.data.conventions.accumulations import Accumulation, split_period
from climate_vit.data.conventions.naming import describe, rename_advice
from climate_vit.data.readers.catalogue_builder import ODD_ADVICE, CatalogueBuilder
from climate_vit.data.readers.fields import Field, close_files, usable_times
from climate_vit.data.readers.series import Series
from climate_vit.data.readers.sources import IN_MEMORY, find_sources
from climate_vit.data.readers.stored_accumulations import (
    StoredAccumulations,
    accumulation_among,
    stored_accumulations_of,
)
from climate_vit.data.readers.time_labels import in_equal_months, is_monthly
from climate_vit.errors import InputError, listing
from climate_vit.options import FLAG
from climate_vit.read_options import ReadOptions
from climate_vit.times import commonest_spacing, distinct, format_duration

PathLike = str | os.PathLike[str]
Data = xr.Dataset | PathLike | Sequence[PathLike]

# Under this key of its encoding, a dataset from `open_fields` remembers its paths.
ORIGIN = "climate_vit_origin"


@dataclass(frozen=True, eq=False)
class Catalogue:
    """The fields and series of some files. `passed_over` names those on unsupported levels."""

    label: str
    fields: list[Field]
    read_options: ReadOptions
    all_series: Sequence[Series] = ()
    passed_over: Sequence[str] = ()

    @cached_property
    def varying(self) -> list[Field]:
        return [field for field in self.fields if not self.is_static(field)]

    @cached_property
    def accumulations(self) -> dict[str, StoredAccumulations]:
        return stored_accumulations_of(self.varying)

    @cached_property
    def channels(self) -> list[Channel]:
        """The maps that vary in time. Accumulations cover the data's step where they can."""
        instant = [field for field in self.varying if not field.accumulated]
        accumulated = [
            stored.over(period)
            for stored in self.accumulations.values()
            for period in stored.default_periods(self._step)
        ]
        return _distinct([*_channels_of(instant), *accumulated])

    @cached_property
    def statics(self) -> list[Channel]:
        varying = {channel.name for channel in self.channels}
        statics = _distinct(_channels_of(filter(self.is_static, self.fields)))
        return [channel for channel in statics if channel.name not in varying]

    @cached_property
    def series(self) -> list[Channel]:
        """The time series without a grid. They are read only when named."""
        maps = {channel.name for channel in _channels_of(self.fields)}
        return _distinct(each.channel for each in self.all_series if each.channel.name not in maps)

    @property
    def simulated(self) -> bool:
        return any(field.dataset.attrs.get("simulated") == "true" for field in self.fields)

    def is_series(self, channel: Channel) -> bool:
        return channel.name in {series.name for series in self.series}

    def is_static(self, field: Field) -> bool:
        """Whether a field is static. The Climate Data Store gives those a time axis of length 1."""
        return field.naming.static or field.naming.channels[0].variable in self._single_maps

    @cached_property
    def _single_maps(self) -> set[str]:
        times: dict[str, set[int]] = {}
        for field in self.fields:
            starts = field.axes.labels.get("time", np.zeros(0))
            some = {*starts[:2].tolist(), *starts[-1:].tolist()}
            times.setdefault(field.naming.channels[0].variable, set()).update(some)
        single = {name for name, seen in times.items() if len(seen) == 1 and not describe(name)}
        single -= {field.naming.channels[0].variable for field in self.fields if field.accumulated}
        return single if any(len(seen) > 1 for seen in times.values()) else set()

    @cached_property
    def _step(self) -> int | None:
        """`data.step`, or else the spacing of the instantaneous fields."""
        instant = {
            id(field.axes): field for field in self.varying if not field.accumulated
        }.values()
        if self.read_options.step or not instant:
            return self.read_options.step_seconds
        times = [
            (f.axes.labels["time"][:, None] + f.axes.lead_table)[usable_times(f)] for f in instant
        ]
        return commonest_spacing(distinct(np.concatenate(times, axis=None)))

    def accumulation_of(self, name: str) -> Accumulation | None:
        """The accumulation that a name stands for, if any period of its quantity is stored."""
        return accumulation_among(name, list(self.accumulations))

    def holds(self, name: str) -> bool:
        """Whether a channel is stored, or follows from the accumulations that are."""
        return self._find(name) is not None

    @cached_property
    def _by_name(self) -> dict[str, Channel]:
        as_spelt = [channel for field in self.varying for channel in field.naming.as_spelt]
        return {channel.name: channel for channel in (*as_spelt, *self.series, *self.channels)}

    def _find(self, name: str) -> Channel | None:
        if name in self._by_name or not (accumulation := self.accumulation_of(name)):
            return self._by_name.get(name)
        stored = self.accumulations[accumulation.quantity]
        if not stored.gives(accumulation.period):
            return None
        # Outside the table of variables, `cp1h` is as good a name as `cp`.
        is_verbatim = not describe(name) and split_period(name)[0] == accumulation.quantity
        return (
            replace(stored.channel, variable=name)
            if is_verbatim
            else stored.over(accumulation.period)
        )

    def pick(
        self, names: Iterable[str] | None, key: str, prefer: Iterable[str] = ()
    ) -> list[Channel]:
        """The named channels; by default all maps that vary in time.

        Accumulations among `prefer`, such as a stored model's, take the place of their default
        periods.
        """
        if names is None:
            return self._default(list(prefer))
        names = [canonical_name(name) for name in names]
        if not names:
            raise InputError(f"{key} is empty. Choose from {listing(self._default([]), 40)}.")
        for name in names:
            if name in {static.name for static in self.statics}:
                raise InputError(
                    f"{key}: {name} does not vary in time, so it cannot be forecast. Leave it out: "
                    "static fields are inputs without being named."
                )
            self.ask_about(name)
        found = {name: channel for name in names if (channel := self._find(name))}
        choices = _distinct([*found.values(), *self.series, *self.channels]) or self._default([])
        return pick(choices, [found[n].name if n in found else n for n in names], key)

    def _default(self, prefer: list[str]) -> list[Channel]:
        if not self.channels:
            held = listing([*self.statics, *self.series, *self.accumulations.values()])
            raise InputError(f"{self.label} holds no map that varies in time, only {held}.")

        def quantity(channel: Channel) -> str | None:
            accumulation = self.accumulation_of(channel.name)
            return accumulation.quantity if accumulation else None

        preferred = [c for name in prefer if self.accumulation_of(name) and (c := self._find(name))]
        replaced = set(map(quantity, preferred))
        others = {c.name: c for c in self.channels if quantity(c) not in replaced}
        for naming in (field.naming for field in self.varying if field.naming.as_spelt):
            pairs = zip(naming.channels, naming.as_spelt, strict=True)
            others |= {usual.name: spelt for usual, spelt in pairs if spelt.name in prefer}
        return _distinct([*preferred, *others.values()])

    def require(self, channels: Iterable[Channel], needed_by: str) -> None:
        if lacking := [channel.name for channel in channels if not self.holds(channel.name)]:
            self.ask_about(lacking[0])
            raise InputError(
                f"{self.label} lacks {listing(lacking)}, which {needed_by} needs. It holds "
                f"{listing([*self.channels, *self.series]) or 'no field with a time axis'}. "
                f"Add the missing files.{rename_advice(lacking[0], self.channels)}"
            )

    def require_members(self, member: int | None) -> None:
        """Refuses a `data.member` that the user gave, if the data has no such member."""
        numbers = (field.axes.labels.get("member", np.zeros(0)) for field in self.fields)
        if member is not None and not any(len(each) > 1 or member in each for each in numbers):
            raise InputError(
                f"data.member={member} chooses a member of ensemble data, and {self.label} has "
                f"no such members. Leave it out. A forecast ensemble's size is {FLAG.members}."
            )

    def ask_about(self, name: str) -> None:
        """Raises an error that explains why a channel is unavailable, if a reason is known."""
        if self.holds(name):
            return
        for field in self.fields:
            if field.naming.question and name.startswith(field.naming.channels[0].variable):
                raise InputError(f"{field.label}: {field.naming.question}")
        if accumulation := self.accumulation_of(name):
            stored = self.accumulations[accumulation.quantity]
            others = listing(map(stored.over, stored.default_periods(None)))
            raise InputError(
                f"{name} is the accumulation over {format_duration(accumulation.period)}, which "
                f"the data cannot give: {stored}. If those intervals are wrong, set "
                f"data.accumulation.{stored.fields[0].name}=PERIOD."
                + (f" Otherwise choose {others}." if others else "")
            )
        for field in self.varying:
            first = field.naming.channels[0]
            is_renamed = name.lower() not in (first.variable.lower(), first.name.lower())
            if field.name == name and is_renamed and not field.accumulated:
                raise InputError(
                    f"{name} in {field.label} is read as {listing(field.naming.channels)}. "
                    "Choose it by that name."
                )
        if odd := [entry for entry in self.passed_over if entry.split()[0] == name]:
            raise InputError(f"{self.label} has {listing(odd)}. {ODD_ADVICE}")

    def note_passed_over(self, used: Iterable[Channel]) -> None:
        """Name the series that are not among the channels in use."""
        names = {channel.name for channel in used}
        if unused := [series for series in self.series if series.name not in names]:
            log.info(
                f"Passing over {listing(unused)}: time series without a grid are read only when "
                "named, as in data.forcings."
            )

    def in_equal_months(self) -> "Catalogue":
        """Monthly or yearly data in the 360-day calendar; any other as it is."""
        if not is_monthly(self.varying, fewest=1 if self.read_options.equal_months else 3):
            return self
        fields = [f if self.is_static(f) else in_equal_months(f) for f in self.fields]
        return replace(
            self, fields=fields, read_options=replace(self.read_options, equal_months=True)
        )


def _channels_of(fields: Iterable[Field]) -> Iterator[Channel]:
    return (channel for field in fields for channel in field.naming.channels)


def _distinct(channels: Iterable[Channel]) -> list[Channel]:
    found: dict[str, Channel] = {}
    for channel in channels:
        found.setdefault(channel.name, channel)
    return sorted(found.values(), key=lambda channel: channel.order)


def paths_of(data: PathLike | Sequence[PathLike]) -> list[str]:
    paths = [data] if isinstance(data, str | os.PathLike) else data
    return [os.fspath(path) for path in paths]


def open_catalogue(data: Data, read_options: ReadOptions, forecasts: bool = False) -> Catalogue:
    """Opens the data. Outputs of climate-vit are passed over, unless `forecasts` are wanted."""
    if isinstance(data, xr.DataArray):
        data = data.to_dataset()
    if isinstance(data, xr.Dataset):
        paths, token = data.encoding.get(ORIGIN, (None, None))
        # Untouched, it stands for its files, whose prepared array can be kept and reused.
        if paths and all(array.chunks for array in data.values()) and tokenize(data) == token:
            data = paths
    close_files()
    found = CatalogueBuilder(read_options)
    if isinstance(data, xr.Dataset):
        label = IN_MEMORY.label
        found.add(IN_MEMORY, data)
    else:
        label = listing(paths_of(data), 3)
        found.add_all(find_sources(paths_of(data)), forecasts)
    fields, read_options = found.usable(label), found.settled_options(label)
    catalogue = Catalogue(label, fields, read_options, found.series, list(found.odd))
    return catalogue.in_equal_months() if read_options.equal_months else catalogue
