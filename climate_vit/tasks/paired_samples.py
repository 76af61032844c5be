"""Samples whose inputs come from one dataset, and whose targets from another."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from climate_vit.channels import Channel
from climate_vit.data.prepared.storage import TrainingArray
from climate_vit.grid import Grid
from climate_vit.model.pairing import Pairing
from climate_vit.selection.paired import InputReader, input_times
from climate_vit.tasks.samples import Batch, Draw, Samples
from climate_vit.times import Calendar, among

_VALUES_AT_ONCE = 2**21


@dataclass
class PreparedInputs:
    """An `InputReader` on a prepared array, which a loader process may read."""

    prepared: TrainingArray
    times: np.ndarray
    label: str
    channels: tuple[Channel, ...]
    grid: Grid
    calendar: Calendar

    def holds(self, times: np.ndarray) -> np.ndarray:
        return among(times, self.times)

    def read(self, times: np.ndarray) -> np.ndarray:
        rows = np.searchsorted(self.times, times)
        return self.prepared.read(rows, range(len(self.channels)))


class InputMaps(NamedTuple):
    """Physical (sample, input offset, input channel, row, column) maps, and their anchor times."""

    maps: Tensor
    anchors: Tensor
    calendar: Calendar


@dataclass
class PairedSamples(Samples):
    """`times` are anchors. A batch's `history` holds the inputs, and its `future` the targets.

    mean, input_mean: (channel, row, column) means in training, NaN where masked
    input_std: (input,); like `input_mean`, empty unless the inputs are a gridded dataset
    """

    pairing: Pairing
    reader: InputReader
    mean: Tensor
    input_mean: Tensor
    input_std: Tensor

    @cached_property
    def _ahead(self) -> tuple[np.ndarray, np.ndarray]:
        """A sample is whole by itself, so none is ruled out by what follows it."""
        return self.times, np.full(len(self.times), np.iinfo(np.int64).min)

    def inputs(self, anchors: np.ndarray) -> InputMaps:
        times = input_times(self.pairing, anchors, self.calendar, self.reader.calendar)
        maps = torch.from_numpy(self.reader.read(times.ravel())).unflatten(0, times.shape)
        return InputMaps(maps, torch.tensor(anchors), self.calendar)

    def targets(self, anchors: np.ndarray) -> Tensor:
        """Physical (sample, output offset, channel, row, column)."""
        return self.states(anchors[:, None] + np.array(self.pairing.output_offsets))

    def spread(self, most: int) -> np.ndarray:
        """Up to `most` anchors from all of the period. A fixed stride could miss some hours."""
        if most >= len(self.times):
            return self.times
        bounds = np.linspace(0, len(self.times), most + 1).astype(int)
        return np.asarray(self.times[np.random.default_rng(0).integers(bounds[:-1], bounds[1:])])

    def chunks(self, most: int, fewest_at_once: int = 1) -> Iterator[tuple[InputMaps, Tensor]]:
        """The inputs and targets of up to `most` samples, a few at a time."""
        anchors, pairing = self.spread(most), self.pairing
        maps = len(pairing.output_offsets) * max(len(self.channels), len(pairing.features))
        length = max(_VALUES_AT_ONCE // (maps * self.mean[0].numel()), fewest_at_once)
        for first in range(0, len(anchors), length):
            some = anchors[first : first + length]
            yield self.inputs(some), self.targets(some)

    def __getitem__(self, draw: Draw) -> Batch:
        anchors = draw.starts[draw.share.padded]
        maps, starts, _ = self.inputs(anchors)
        intervals = torch.full_like(starts, self.step)
        return Batch(maps, self.targets(anchors), starts, intervals, draw.share, draw.info)
