"""Auditing a dataset's maps as they are read, so that the audit needs no pass of its own."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any, cast

import numpy as np

from climate_vit.data import cache
from climate_vit.data.assembly.dataset import GriddedDataset
from climate_vit.data.assembly.stored_maps import MapBlock
from climate_vit.data.audit.placement import WAY_OUT, Misplacement, PlacementAudit, reconciled
from climate_vit.data.audit.references import Reference, sampled_climates, stretch_means
from climate_vit.errors import InputError, listing
from climate_vit.outputs import staged

_SAMPLE_FORMAT = 1  # raise it when the same files would give another sample


def audited(
    dataset: GriddedDataset, references: Sequence[Reference | None] | None = None
) -> GriddedDataset:
    """The dataset, made to refuse any misplaced map that is read, unless `data.audit=false`.

    `references` has one for each channel. By default they come from a sample of the dataset.
    """
    if not (dataset.catalogue.read_options.is_audited and dataset.fields):
        return dataset
    return cast(GriddedDataset, _AuditingProxy(dataset, references or ()))


def refusal(dataset: GriddedDataset, found: Sequence[Misplacement]) -> str:
    """The message that stops a command. It names the file of the first misplaced map."""
    first, *others = reconciled(found)
    label = dataset.where(first.channel, int(first.times[first.rows[0]]))
    names = dict.fromkeys(each.channel for each in others if each.channel != first.channel)
    also = f" The same kind of fault is in {listing(names, 6)}." if names else ""
    return f"{label}: {first.finding(dataset.calendar)}{also} {first.advice} {WAY_OUT}"


class _AuditingProxy:
    """Stands for any dataset, and audits what `read` and `blocks` return."""

    def __init__(self, dataset: GriddedDataset, references: Sequence[Reference | None]) -> None:
        self._dataset = dataset
        self._references = dict(enumerate(references))
        self._audits: dict[int, PlacementAudit] = {}

    def __getattr__(self, name: str) -> Any:
        return getattr(super().__getattribute__("_dataset"), name)

    def __getstate__(self) -> dict[str, Any]:
        """The references are sampled before it is sent to workers, so that not each does so."""
        if self._has_sample and len(self._references) < len(self._dataset.channels):
            self._references = self._sampled([], np.empty(0)) | self._references
        return vars(self)

    @property
    def _has_sample(self) -> bool:
        return bool(len(self.times)) and not any(field.is_remote for field in self.fields)

    def read(self, times: np.ndarray, columns: Sequence[int] | None = None) -> np.ndarray:
        values = self._dataset.read(times, columns)
        self._check(times, list(range(values.shape[1]) if columns is None else columns), values)
        return values

    def blocks(self, times: np.ndarray, wanted: np.ndarray) -> Iterator[MapBlock]:
        for block in self._dataset.blocks(times, wanted):
            self._check(times[block.rows], block.columns, block.values)
            yield block

    def _check(self, times: np.ndarray, columns: list[int], values: np.ndarray) -> None:
        if not len(times):
            return
        if any(column not in self._references for column in columns):
            self._references = self._sampled(columns, values) | self._references
        times, rows = np.unique(times, return_index=True)
        dataset, found = self._dataset, []
        for place, column in enumerate(columns):
            if reference := self._references[column]:
                if column not in self._audits:
                    channel, step = dataset.channels[column], dataset.step or 0
                    self._audits[column] = PlacementAudit(channel, dataset.grid, reference, step)
                self._audits[column].add(times, values[rows, place])
                found += self._audits[column].misplacements()
        if found:
            raise InputError(refusal(dataset, found))

    def _sampled(self, columns: list[int], first: np.ndarray) -> dict[int, Reference | None]:
        """References from a sample. For a remote store, that is the `first` maps that were read."""
        dataset = self._dataset
        if self._has_sample:
            columns, means = list(range(len(dataset.channels))), _cached_sample(dataset)
        else:
            means = stretch_means(dataset.grid, len(columns), len(first), first.__getitem__)
        climates = sampled_climates([dataset.channels[n] for n in columns], dataset.grid, means)
        return dict(zip(columns, climates, strict=True))


def _cached_sample(dataset: GriddedDataset) -> np.ndarray:
    """The `stretch_means` of the whole dataset, cached unless the data is in memory."""
    identity = cache.key(_SAMPLE_FORMAT, dataset.fingerprint, dataset.channels)
    path = cache.root() / "prepared" / identity / f"{identity}.npz"
    # An absent or damaged file fails in many ways, its checksums among them.
    with suppress(Exception), path.open("rb") as file, np.load(file) as stored:
        return np.asarray(stored["means"])

    def read(rows: slice) -> np.ndarray:
        return dataset.read(dataset.times[rows])

    means = stretch_means(dataset.grid, len(dataset.channels), len(dataset.times), read)
    if dataset.fingerprint is not None:
        with suppress(InputError), cache.entry("prepared", identity), staged(path) as stage:
            np.savez(stage, means=means)
    return means
