"""Batches of consecutive states, read from the prepared array."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import Dataset, Sampler

from climate_vit.data.prepare import Prepared
from climate_vit.data.windows import complete_starts
from climate_vit.training.budget import Budget
from climate_vit.training.recipe import Recipe


class Draw(NamedTuple):
    """Which samples make a batch, and the share of the budget spent when it was drawn."""

    starts: np.ndarray
    steps: int
    progress: float = 0.0


class Batch(NamedTuple):
    """Physical units. `history` and `future` are (sample, time, channel, row, column)."""

    history: Tensor
    future: Tensor
    starts: Tensor
    progress: float


@dataclass
class Samples(Dataset[Batch]):
    """The samples of one split. `times` are its times that are free of holes."""

    prepared: Prepared
    columns: list[int]
    times: np.ndarray
    step: int
    history: int

    def starts(self, steps: int) -> np.ndarray:
        return complete_starts(self.times, self.step, self.history, steps)

    @cached_property
    def _array(self) -> np.ndarray:
        return self.prepared.open()

    def __getstate__(self) -> dict[str, Any]:
        """A worker maps the file itself; pickling the map would copy all of it."""
        return {name: value for name, value in vars(self).items() if name != "_array"}

    def __getitem__(self, draw: Draw) -> Batch:
        times = draw.starts[:, None] + self.step * np.arange(1 - self.history, draw.steps + 1)
        rows = np.searchsorted(self.prepared.times, times)
        states = torch.from_numpy(np.asarray(self._array[rows[..., None], self.columns]))
        history, future = states.split([self.history, draw.steps], dim=1)
        return Batch(history, future, torch.from_numpy(draw.starts), draw.progress)


class Draws(Sampler[Draw]):
    """Batches until the budget is spent. Each is a function of the seed and its number."""

    def __init__(self, samples: Samples, recipe: Recipe, budget: Budget, seed: int) -> None:
        self.samples, self.recipe, self.budget, self.seed = samples, recipe, budget, seed

    def __iter__(self) -> Iterator[Draw]:
        steps, starts = 0, np.empty(0, dtype=np.int64)
        for number in itertools.count():
            progress = self.budget.progress(number)
            if progress >= 1:
                return
            if steps != self.recipe.rollout_at(progress):
                steps = self.recipe.rollout_at(progress)
                starts = self.samples.starts(steps)
            size = self.recipe.batch_size_at(steps)
            random = np.random.default_rng([self.seed, number])
            yield Draw(random.choice(starts, size, replace=size > len(starts)), steps, progress)
