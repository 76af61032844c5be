"""The data of a task that predicts one dataset from another."""

from abc import abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar, NamedTuple, Protocol

import numpy as np

from climate_vit.channels import Channel
from climate_vit.data.assembly.dataset import GriddedDataset
from climate_vit.data.assembly.splits import split_dataset, split_further_dataset
from climate_vit.data.readers.catalogue import Catalogue, Data
from climate_vit.grid import Grid
from climate_vit.model.pairing import Pairing
from climate_vit.selection.task_data import TaskData
from climate_vit.times import Calendar, Period


class InputReader(Protocol):
    """Where inputs are read from. A `GriddedDataset` is one. `times` are sorted."""

    label: str
    times: np.ndarray
    channels: tuple[Channel, ...]
    grid: Grid
    calendar: Calendar

    def holds(self, times: np.ndarray) -> np.ndarray:
        """Whether every channel exists at each of these times."""

    def read(self, times: np.ndarray) -> np.ndarray:
        """Float32 (time, channel, row, column) maps."""


def input_times(
    pairing: Pairing, anchors: np.ndarray, calendar: Calendar, of_inputs: Calendar
) -> np.ndarray:
    """(sample, input offset): the same dates, in the calendar of the inputs."""
    times = anchors[:, None] + np.array(pairing.input_offsets)
    return calendar.converted(times.ravel(), of_inputs).reshape(times.shape)


class Paired(NamedTuple):
    """The two datasets of a task, and how they are paired."""

    targets: GriddedDataset
    inputs: InputReader
    pairing: Pairing


class PairedData(TaskData):
    """A subclass says how its datasets are paired.

    pools_datasets: whether further datasets are more samples of the first, so that they share its
        grid and channels, and one first guess is fitted to all
    """

    pools_datasets: ClassVar[bool] = False

    @classmethod
    def datasets_in(cls, data: Data, keys: dict[str, Any]) -> list[tuple[Data, dict[str, Any]]]:
        """The datasets that one argument names, such as a run's members, each with its keys."""
        return [(data, keys)]

    @classmethod
    @abstractmethod
    def pair(
        cls, targets: GriddedDataset, inputs: Catalogue | None, keys: Mapping[str, Any]
    ) -> Paired:
        """Pair a dataset with its inputs, if it has any, as its `data.*` keys say."""

    @classmethod
    def pair_further(
        cls,
        targets: GriddedDataset,
        inputs: Catalogue | None,
        keys: Mapping[str, Any],
        first: Pairing,
    ) -> Paired:
        """As `pair`, for a dataset that is trained on beside a `first` one."""
        return cls.pair(targets, inputs, keys)

    @classmethod
    def split(
        cls,
        dataset: GriddedDataset,
        given: dict[str, str | None],
        held_out: Mapping[str, Period] | None,
    ) -> dict[str, Period]:
        """The periods of a dataset. For a further one, `held_out` are those of the first."""
        if held_out is None:
            return split_dataset(dataset, given)
        return split_further_dataset(dataset, given, held_out)
