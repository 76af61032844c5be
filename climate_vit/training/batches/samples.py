"""Batches of consecutive states, read from the prepared arrays."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import Dataset, Sampler

from climate_vit.channels import Channel
from climate_vit.data.assembly.windows import unbroken_runs
from climate_vit.data.prepared.array import Prepared
from climate_vit.model.architecture import Architecture
from climate_vit.parallel.group import Share
from climate_vit.times import Calendar
from climate_vit.training.budget import Budget
from climate_vit.training.recipe import Recipe


class BatchInfo(NamedTuple):
    """When a batch was drawn: its number, the share of the budget spent, and the rollout then.

    `saves`: a checkpoint follows this batch.
    """

    number: int = 0
    progress: float = 0.0
    rollout: int = 1
    data_set: int = 0
    saves: bool = False


class Draw(NamedTuple):
    """The samples of a batch. Each has `steps` future states, its stride of data steps apart.

    Every rank makes the same draw, and reads its `share` of it.
    """

    starts: np.ndarray
    steps: int
    strides: np.ndarray
    share: Share
    info: BatchInfo = BatchInfo()


class Batch(NamedTuple):
    """`history` and `future` are physical (sample, time, channel, row, column).

    Both hold all the channels that are forecast, diagnostics too.
    """

    history: Tensor
    future: Tensor
    starts: Tensor
    intervals: Tensor
    share: Share
    info: BatchInfo

    def to(self, device: torch.device) -> "Batch":
        # Only CUDA orders such a copy with what follows; on Apple's GPUs it may read freed memory.
        def moved(tensor: Tensor) -> Tensor:
            return tensor.to(device, non_blocking=device.type == "cuda")

        return self._replace(
            history=moved(self.history),
            future=moved(self.future),
            starts=moved(self.starts),
            intervals=moved(self.intervals),
        )


@dataclass
class Samples:
    """The samples of one split of one data set. `times` are its times that are free of holes.

    `stored` is the channel axis of the prepared array; `channels` are those that are forecast.
    """

    prepared: Prepared
    stored: Sequence[Channel]
    channels: Sequence[Channel]
    forcing_channels: Sequence[Channel]
    times: np.ndarray
    step: int
    history: int
    calendar: Calendar

    @cached_property
    def _ahead(self) -> tuple[np.ndarray, np.ndarray]:
        """The times that have their history, and how many steps follow each; the most first."""
        behind, ahead = unbroken_runs(self.times, self.step)
        usable = np.flatnonzero(behind >= self.history - 1)
        order = usable[np.argsort(-ahead[usable], kind="stable")]
        return self.times[order], -ahead[order]

    def count(self, steps: np.ndarray | int) -> np.ndarray:
        """How many starts are followed by that many steps."""
        return np.asarray(np.searchsorted(self._ahead[1], -steps, side="right"))

    def starts(self, steps: int) -> np.ndarray:
        return np.sort(self._ahead[0][: self.count(steps)])

    def choose(self, steps: np.ndarray, random: np.random.Generator) -> np.ndarray:
        """A start for each entry of `steps`."""
        return np.asarray(self._ahead[0][random.integers(self.count(steps))])

    def has(self, time: int) -> bool:
        place = np.searchsorted(self.times, time)
        return bool(place < len(self.times) and self.times[place] == time)

    @cached_property
    def _columns(self) -> dict[Channel, int]:
        return {channel: column for column, channel in enumerate(self.stored)}

    def read(self, times: np.ndarray, channels: Sequence[Channel]) -> Tensor:
        """Physical (..., channel, row, column), as a fresh tensor."""
        rows = np.searchsorted(self.prepared.times, times)
        return torch.from_numpy(self.prepared.read(rows, [self._columns[c] for c in channels]))

    def states(self, times: np.ndarray) -> Tensor:
        return self.read(times, self.channels)

    def forcings(self, times: Tensor) -> Tensor:
        """(..., forcing, row, column), on the device of `times`."""
        return self.read(times.cpu().numpy(), self.forcing_channels).to(times.device)

    def __getitem__(self, draw: Draw) -> Batch:
        starts, intervals = (x[draw.share.padded] for x in (draw.starts, self.step * draw.strides))
        times = starts[:, None] + intervals[:, None] * np.arange(1 - self.history, draw.steps + 1)
        history, future = self.states(times).split([self.history, draw.steps], dim=1)
        return Batch(
            history,
            future,
            torch.tensor(starts),
            torch.tensor(intervals),
            draw.share,
            draw.info,
        )


@dataclass
class Batches(Dataset[Batch]):
    sets: Sequence[Samples]

    def __getitem__(self, draw: Draw) -> Batch:
        return self.sets[draw.info.data_set][draw]


@dataclass
class Draws(Sampler[Draw]):
    """Batches until the budget is spent, from each data set in turn.

    Each is a function of the seed and its number. `accumulation` of them make an update, and
    `update` is the next one.
    """

    sets: Sequence[Samples]
    architecture: Architecture
    recipe: Recipe
    budget: Budget
    seed: int
    accumulation: int = 1
    update: int = 0

    def __iter__(self) -> Iterator[Draw]:
        while slot := self.budget.next_slot(self.update):
            self.update += 1
            rollout, stop = self.recipe.rollout_at(slot.progress), self.update * self.accumulation
            for number in range(stop - self.accumulation, stop):
                saves = slot.saves and number == stop - 1
                data_set = number % len(self.sets)
                yield self.draw(BatchInfo(number, slot.progress, rollout, data_set, saves))

    def largest(self, data_set: int) -> Draw:
        """One of those that take the most memory."""
        return self.draw(BatchInfo(0, 1.0, self.recipe.largest_rollout, data_set))

    def draw(self, info: BatchInfo) -> Draw:
        recipe, samples = self.recipe, self.sets[info.data_set]
        random = np.random.default_rng([self.seed, info.number])
        steps = self.architecture.forced_steps
        if info.rollout > 1:
            steps = 1 if recipe.replay else info.rollout
        strides = np.array(self.architecture.strides)
        chances = strides ** -float(recipe.lead_decay) * (samples.count(steps * strides) > 0)
        size = recipe.batch_size_at(info.rollout)
        strides = random.choice(strides, size, p=chances / chances.sum())
        starts = samples.choose(steps * strides, random)
        return Draw(starts, steps, strides, self.budget.process_group.share(size), info)
