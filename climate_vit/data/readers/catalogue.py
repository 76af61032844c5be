"""Everything that a set of sources holds, known from their headers alone."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import xarray as xr
from dask.base import tokenize

from climate_vit.channels import Channel, pick
from climate_vit.console import log, progress
from climate_vit.data.conventions.naming import describe
from climate_vit.data.readers.fields import Field, close_files, fields_of
from climate_vit.data.readers.formats import open_source
from climate_vit.data.readers.sources import Source, find_sources
from climate_vit.errors import InputError, listing
from climate_vit.outputs import FORMAT_ATTRIBUTE
from climate_vit.reading import Reading

PathLike = str | os.PathLike[str]
Data = xr.Dataset | PathLike | Sequence[PathLike]

# Under this key of its encoding, a dataset from `open_fields` remembers its paths.
ORIGIN = "climate_vit_origin"


@dataclass(frozen=True, eq=False)
class Catalogue:
    label: str
    fields: list[Field]
    reading: Reading

    @cached_property
    def channels(self) -> list[Channel]:
        """Those that vary in time."""
        return _distinct(field for field in self.fields if not self.is_static(field))

    @cached_property
    def statics(self) -> list[Channel]:
        varying = {channel.name for channel in self.channels}
        statics = _distinct(field for field in self.fields if self.is_static(field))
        return [channel for channel in statics if channel.name not in varying]

    @property
    def simulated(self) -> bool:
        return any(field.dataset.attrs.get("simulated") == "true" for field in self.fields)

    def is_static(self, field: Field) -> bool:
        """The Climate Data Store delivers a constant with a time axis of length one."""
        return field.naming.static or field.naming.channels[0].variable in self._single_maps

    @cached_property
    def _single_maps(self) -> set[str]:
        times: dict[str, set[int]] = {}
        for field in self.fields:
            starts = field.axes.labels.get("time", np.zeros(0))
            times.setdefault(field.naming.channels[0].variable, set()).update(starts[:2])
        single = {name for name, seen in times.items() if len(seen) == 1 and not describe(name)}
        return single if any(len(seen) > 1 for seen in times.values()) else set()

    def pick(self, names: Iterable[str] | None, key: str) -> list[Channel]:
        """The named channels, in any producer's spelling; by default all that vary in time."""
        if not self.channels:
            raise InputError(
                f"{self.label} holds no field with a time axis, only {listing(self.statics)}."
            )
        if names is None:
            return self.channels
        names = list(names)
        if not names:
            raise InputError(f"{key} is empty. Choose from {listing(self.channels, 40)}.")
        for name in names:
            if name in {static.name for static in self.statics}:
                raise InputError(
                    f"{key}: {name} does not vary in time, so it cannot be forecast. Leave it out: "
                    "static fields are inputs without being named."
                )
            self.ask_about(name)
        return pick(self.channels, names, key)

    def require(self, channels: Iterable[Channel], needed_by: str) -> None:
        have = {channel.name for channel in self.channels}
        if lacking := [channel.name for channel in channels if channel.name not in have]:
            self.ask_about(lacking[0])
            raise InputError(
                f"{self.label} lacks {listing(lacking)}, which {needed_by} needs. It holds "
                f"{listing(self.channels) or 'no field with a time axis'}. Add the missing files."
            )

    def ask_about(self, name: str) -> None:
        """Someone who asks for `z500` of a `z` without a level needs that question."""
        if name not in {channel.name for channel in self.channels}:
            for field in self.fields:
                if field.naming.question and name.startswith(field.naming.channels[0].variable):
                    raise InputError(f"{field.label}: {field.naming.question}")


def _distinct(fields: Iterable[Field]) -> list[Channel]:
    found: dict[str, Channel] = {}
    for field in fields:
        for channel in field.naming.channels:
            found.setdefault(channel.name, channel)
    return sorted(found.values(), key=lambda channel: channel.order)


def paths_of(data: PathLike | Sequence[PathLike]) -> list[str]:
    paths = [data] if isinstance(data, str | os.PathLike) else data
    return [os.fspath(path) for path in paths]


def open_catalogue(data: Data, reading: Reading, forecasts: bool = False) -> Catalogue:
    """Unless `forecasts` are wanted, our own are passed over: they must never count as truth."""
    if isinstance(data, xr.DataArray):
        data = data.to_dataset()
    if isinstance(data, xr.Dataset):
        paths, token = data.encoding.get(ORIGIN, (None, None))
        # Untouched, it stands for its files, whose prepared array can be kept and reused.
        if paths and all(array.chunks for array in data.values()) and tokenize(data) == token:
            data = paths
    close_files()
    if isinstance(data, xr.Dataset):
        label, fields = "the dataset", list(fields_of(None, data, reading))
    else:
        label = listing(paths_of(data), 3)
        fields = list(_open_all(find_sources(paths_of(data)), reading, forecasts))
    if not fields:
        raise InputError(
            f"{label} holds no field with a latitude and a longitude axis. If its axes have other "
            "names, give them the units degrees_north and degrees_east."
        )
    return Catalogue(label, fields, reading)


def _open_all(sources: list[Source], reading: Reading, forecasts: bool) -> Iterator[Field]:
    with progress("Opening files", len(sources)) as show:
        for done, unopened in enumerate(sources):
            show(done)
            for source, dataset in open_source(unopened):
                with dataset:
                    ours = FORMAT_ATTRIBUTE in dataset.attrs and not forecasts
                    fields = [] if ours else list(fields_of(source, dataset, reading))
                if ours and source.named:
                    raise InputError(
                        f"{source.label} is a forecast or scores file, not reanalysis. "
                        "Check the order of the arguments."
                    )
                if not fields and len(sources) > 1:
                    cause = "an output of climate-vit" if ours else "no latitude-longitude fields"
                    log.info(f"Passing over {source.label}: {cause}.")
                yield from fields
