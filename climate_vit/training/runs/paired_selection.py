"""What the `data.*` keys and the inputs choose for a task that pairs two datasets."""

import copy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from climate_vit.console import log
from climate_vit.data.assembly.dataset import GriddedDataset
from climate_vit.data.assembly.splits import SPLITS
from climate_vit.data.readers.catalogue import Data, open_catalogue
from climate_vit.errors import InputError, listing
from climate_vit.model.pairing import Pairing
from climate_vit.options import FLAG
from climate_vit.read_options import ReadOptions
from climate_vit.selection.paired import InputReader, Paired, PairedData, input_times
from climate_vit.selection.task_data import Roles
from climate_vit.times import among, commonest_spacing, distinct
from climate_vit.training.runs.selection import (
    DataRequest,
    Selection,
    channel_names,
    open_training_data,
    report_unread,
    step_of,
)

# A further dataset takes these from the first, unless it has its own.
PAIRING_KEYS = ("coarsen", "input_step", "input_variables")


@dataclass(frozen=True)
class PairedSelection(Selection):
    """`dataset` holds the targets, at the times that have inputs.

    keys: its `data.*` keys, with those that it takes from the first dataset
    is_one_record: whether the inputs are made from the targets' own files
    """

    inputs: InputReader
    pairing: Pairing
    keys: dict[str, Any]
    is_one_record: bool

    @classmethod
    def of_pair(
        cls,
        data: Data,
        inputs: Data | None,
        keys: dict[str, Any],
        request: DataRequest,
        before: dict[str, Any] | None,
        first: Selection | None = None,
    ) -> "PairedSelection":
        """The other arguments are as in `Selection.of`."""
        task = request.task
        assert issubclass(task, PairedData)
        if isinstance(first, cls) and (inputs is None) == first.is_one_record:
            keys = keys | {key: first.keys[key] for key in PAIRING_KEYS if keys[key] is None}
        catalogue = open_training_data(data, ReadOptions.from_keywords(keys), before)
        names = keys["variables"] and channel_names(keys["variables"])
        channels = catalogue.pick(names, "data.variables", before["variables"] if before else ())
        input_catalogue = None
        if inputs is not None:
            # The task chooses the inputs' grid.
            options = replace(ReadOptions.from_keywords(keys), region=None, resolution=None)
            input_catalogue = open_catalogue(inputs, options).in_equal_months()
        if keys["input_variables"] is not None:
            keys = keys | {"input_variables": channel_names(keys["input_variables"])}
        targets = GriddedDataset(catalogue, channels)
        if isinstance(first, cls):
            paired = task.pair_further(targets, input_catalogue, keys, first.pairing)
        else:
            paired = task.pair(targets, input_catalogue, keys)
        dataset = _with_inputs(paired)
        step = step_of(dataset)
        report_unread(paired.targets, step)
        if task.pools_datasets and isinstance(first, cls):
            first._require_alike(paired)
        held_out = first.held_out(dataset.calendar) if first else None
        periods = task.split(dataset, {name: (before or keys)[name] for name in SPLITS}, held_out)
        roles, required = Roles(dataset.channels, (), ()), frozenset(dataset.channels)
        return cls(
            dataset,
            roles,
            required,
            periods,
            step,
            inputs=paired.inputs,
            pairing=paired.pairing,
            keys=keys,
            is_one_record=inputs is None,
        )

    @cached_property
    def _anchors(self) -> np.ndarray:
        return _anchors(Paired(self.dataset, self.inputs, self.pairing))

    def anchors(self, split: str, times: np.ndarray) -> np.ndarray:
        """The samples of a period whose targets are all among `times`.

        Inputs that come from the targets' record lie in the period too.
        """
        anchors, pairing = self._anchors, self.pairing
        offsets = (*pairing.output_offsets, *(pairing.input_offsets if self.is_one_record else ()))
        inside = [self.periods[split].holds(anchors + offset) for offset in offsets]
        present = [among(anchors + offset, times) for offset in pairing.output_offsets]
        return np.asarray(anchors[np.all([*inside, *present], 0)])

    def input_times(self, anchors: np.ndarray) -> np.ndarray:
        """(sample, input offset), in the calendar of the inputs."""
        return input_times(self.pairing, anchors, self.dataset.calendar, self.inputs.calendar)

    def arrays(self) -> list[tuple[GriddedDataset, np.ndarray]]:
        if not isinstance(self.inputs, GriddedDataset):
            return super().arrays()
        anchors = np.concatenate([self.anchors(name, self.dataset.times) for name in SPLITS[:2]])
        return [*super().arrays(), (self.inputs, distinct(self.input_times(anchors).ravel()))]

    def in_training(self, dataset: GriddedDataset, times: np.ndarray) -> np.ndarray:
        if dataset is not self.inputs:
            return super().in_training(dataset, times)
        return np.isin(times, self.input_times(self.anchors("train", self.times("train", "val"))))

    def longest_run(self, times: np.ndarray, split: str, history: int) -> int:
        return 1

    def require_samples(self, times: np.ndarray, split: str, history: int, steps: int) -> None:
        if not len(self.anchors(split, times)):
            raise InputError(
                f"data.{split}={self.periods[split]} holds no sample: none has all its targets in "
                f"{self.dataset.label} and all its inputs in {self.inputs.label}, without missing "
                "values. Give a longer period."
            )

    def _require_alike(self, other: Paired) -> None:
        for own, theirs in ((self.dataset, other.targets), (self.inputs, other.inputs)):
            if own.channels != theirs.channels:
                raise InputError(
                    f"{theirs.label} has {listing(theirs.channels)}, but {own.label} has "
                    f"{listing(own.channels)}. Runs that train one model need the same channels: "
                    f"set data.variables or data.input_variables after {FLAG.also}."
                )
            if not own.grid.matches(theirs.grid):
                raise InputError(
                    f"{theirs.label} is on the grid {theirs.grid}, but {own.label} on {own.grid}. "
                    "Runs that train one model need the same grid: set data.resolution for each."
                )


def _anchors(paired: Paired) -> np.ndarray:
    """The times at which all of a sample's targets and inputs exist."""
    targets, inputs, pairing = paired
    anchors = targets.times - pairing.output_offsets[-1]
    for offset in pairing.output_offsets:
        anchors = anchors[among(anchors + offset, targets.times)]
    times = input_times(pairing, anchors, targets.calendar, inputs.calendar)
    # A day that the inputs' month lacks is counted into the next month, which is another date.
    back = inputs.calendar.converted(times.ravel(), targets.calendar).reshape(times.shape)
    is_same_date = back == anchors[:, None] + np.array(pairing.input_offsets)
    return np.asarray(anchors[(inputs.holds(times) & is_same_date).all(1)])


def _with_inputs(paired: Paired) -> GriddedDataset:
    """The targets, at those of their times that belong to a sample."""
    targets, inputs, pairing = paired
    times = distinct((_anchors(paired)[:, None] + np.array(pairing.output_offsets)).ravel())
    if not len(times):
        span = f" ({inputs.span})" if isinstance(inputs, GriddedDataset) else ""
        raise InputError(
            f"No time of {targets.label} ({targets.span}) has its inputs in {inputs.label}{span}. "
            "Pairs are matched by date and hour: give records of the same times."
        )
    # The times before the first whole step of a record are no loss.
    if (lost := len(targets.times) - len(times)) > -pairing.input_offsets[0] // step_of(targets):
        log.info(
            f"{lost:,} of the {len(targets.times):,} times of {targets.label} lack their inputs, "
            "and are not used."
        )
    dataset = copy.copy(targets)
    dataset.times, dataset.step = times, commonest_spacing(times) or targets.step
    return dataset
