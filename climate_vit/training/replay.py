"""A replay buffer: long rollouts in the memory of one step, since no gradient spans two."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from climate_vit.training.samples import Batch, Samples


class _Entry(NamedTuple):
    history: Tensor
    time: int
    age: int
    last_age: int


class Replay:
    """Holds the model's own forecasts. Each is stepped on until an age drawn when it began."""

    def __init__(self, samples: Samples, capacity: int) -> None:
        self.samples = samples
        self.entries: list[_Entry | None] = [None] * capacity
        self._taken: dict[int, _Entry] = {}

    def take(self, fresh: Batch, random: np.random.Generator) -> tuple[Batch, Tensor]:
        """A batch from random slots, and the age of each forecast. `fresh` fills the empty ones."""
        slots = random.choice(len(self.entries), len(fresh.starts), replace=False).tolist()
        last_ages = random.integers(1, fresh.occasion.rollout + 1, len(slots)).tolist()
        self._taken = {
            slot: self.entries[slot] or _Entry(history, start, 1, last_age)
            for slot, history, start, last_age in zip(
                slots, fresh.history, fresh.starts.tolist(), last_ages, strict=True
            )
        }
        histories, times, ages, _ = zip(*self._taken.values(), strict=True)
        future = self.samples.states(np.array(times)[:, None] + self.samples.step)
        device = fresh.history.device
        batch = fresh._replace(
            history=torch.stack(histories),
            future=future.to(device),
            starts=torch.tensor(times, device=device),
            intervals=torch.full_like(fresh.intervals, self.samples.step),
        )
        return batch, torch.tensor(ages, device=device)

    def put_back(self, states: Tensor) -> None:
        """The forecasts from the last `take`. One ends before it would cross a gap or split."""
        step, times = self.samples.step, self.samples.times
        for (slot, entry), state in zip(self._taken.items(), states.detach(), strict=True):
            following = entry.time + 2 * step
            goes_on = following in times[np.searchsorted(times, following) :][:1]
            self.entries[slot] = None
            if goes_on and entry.age < entry.last_age:
                history = torch.cat([entry.history[1:], state[None]])
                self.entries[slot] = _Entry(
                    history, entry.time + step, entry.age + 1, entry.last_age
                )
