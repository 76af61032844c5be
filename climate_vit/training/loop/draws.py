"""The sampler, which draws the samples of each batch."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from torch.utils.data import Sampler

from climate_vit.model.architecture import Architecture
from climate_vit.tasks import Task
from climate_vit.tasks.samples import BatchInfo, Draw
from climate_vit.training.budget import Budget


@dataclass
class Draws(Sampler[Draw]):
    """Draws batches from each dataset in turn, until the budget is spent.

    A draw depends only on the seed and its number. `accumulation` batches make one update, and
    `update` is the number of the next.
    """

    tasks: Sequence[Task]
    architecture: Architecture
    budget: Budget
    seed: int
    accumulation: int = 1
    update: int = 0

    def __iter__(self) -> Iterator[Draw]:
        while slot := self.budget.next_slot(self.update):
            self.update += 1
            rollout = self.tasks[0].recipe.rollout_at(slot.progress)
            stop = self.update * self.accumulation
            for number in range(stop - self.accumulation, stop):
                saves = slot.saves and number == stop - 1
                data_set = number % len(self.tasks)
                yield self.draw(BatchInfo(number, slot.progress, rollout, data_set, saves))

    def largest(self, data_set: int) -> Draw:
        """A draw whose update takes the most memory."""
        return self.draw(BatchInfo(0, 1.0, self.tasks[0].recipe.largest_rollout, data_set))

    def draw(self, info: BatchInfo) -> Draw:
        random = np.random.default_rng([self.seed, info.number])
        return self.tasks[info.data_set].draw(self.architecture, info, random)
