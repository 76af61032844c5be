"""Batches of consecutive states, read from the prepared arrays."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import Dataset, Sampler

from climate_vit.data.prepare import Prepared
from climate_vit.data.windows import unbroken_runs
from climate_vit.model.architecture import Architecture
from climate_vit.times import Calendar
from climate_vit.training.budget import Budget
from climate_vit.training.recipe import Recipe


class Occasion(NamedTuple):
    """When a batch was drawn: its number, the share of the budget spent, and the rollout then."""

    number: int = 0
    progress: float = 0.0
    rollout: int = 1
    data_set: int = 0


class Draw(NamedTuple):
    """The samples of a batch. Each has `steps` future states, its stride of data steps apart."""

    starts: np.ndarray
    steps: int
    strides: np.ndarray
    occasion: Occasion = Occasion()


class Batch(NamedTuple):
    """Physical units. `history` and `future` are (sample, time, channel, row, column)."""

    history: Tensor
    future: Tensor
    starts: Tensor
    intervals: Tensor
    occasion: Occasion


@dataclass
class Samples:
    """The samples of one split of one data set. `times` are its times that are free of holes."""

    prepared: Prepared
    columns: list[int]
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

    @cached_property
    def _array(self) -> np.ndarray:
        return self.prepared.open()

    def __getstate__(self) -> dict[str, Any]:
        """A worker maps the file itself; pickling the map would copy all of it."""
        return {name: value for name, value in vars(self).items() if name != "_array"}

    def states(self, times: np.ndarray) -> Tensor:
        """(..., channel, row, column)."""
        rows = np.searchsorted(self.prepared.times, times)
        return torch.from_numpy(np.asarray(self._array[rows[..., None], self.columns]))

    def __getitem__(self, draw: Draw) -> Batch:
        intervals = self.step * draw.strides
        times = draw.starts[:, None] + intervals[:, None] * np.arange(
            1 - self.history, draw.steps + 1
        )
        history, future = self.states(times).split([self.history, draw.steps], dim=1)
        return Batch(
            history, future, torch.tensor(draw.starts), torch.tensor(intervals), draw.occasion
        )


@dataclass
class Batches(Dataset[Batch]):
    sets: Sequence[Samples]

    def __getitem__(self, draw: Draw) -> Batch:
        return self.sets[draw.occasion.data_set][draw]


@dataclass
class Draws(Sampler[Draw]):
    """Batches until the budget is spent, from each data set in turn.

    Each is a function of the seed and its number.
    """

    sets: Sequence[Samples]
    architecture: Architecture
    recipe: Recipe
    budget: Budget
    seed: int

    def __iter__(self) -> Iterator[Draw]:
        recipe = self.recipe
        for number in itertools.count():
            progress = self.budget.progress(number)
            if progress >= 1:
                return
            occasion = Occasion(
                number, progress, recipe.rollout_at(progress), number % len(self.sets)
            )
            samples, random = (
                self.sets[occasion.data_set],
                np.random.default_rng([self.seed, number]),
            )
            steps = self.architecture.forced_steps
            if occasion.rollout > 1:
                steps = 1 if recipe.replay else occasion.rollout
            strides = np.array(self.architecture.strides)
            odds = strides ** -float(recipe.lead_decay) * (samples.count(steps * strides) > 0)
            size = recipe.batch_size_at(occasion.rollout)
            strides = random.choice(strides, size, p=odds / odds.sum())
            yield Draw(samples.choose(steps * strides, random), steps, strides, occasion)
