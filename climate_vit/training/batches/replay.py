"""A replay buffer: long rollouts in the memory of one step, since no gradient spans two."""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from climate_vit.parallel.group import ProcessGroup
from climate_vit.training.batches.samples import Batch, Samples


class _Entry(NamedTuple):
    history: Tensor
    time: int
    age: int
    last_age: int


class Replay:
    """Holds the model's own forecasts. Each is stepped on until an age drawn when it began.

    Every rank holds all of them, so what is trained does not depend on the number of ranks.
    """

    def __init__(self, samples: Samples, capacity: int, process_group: ProcessGroup) -> None:
        self.samples, self.process_group = samples, process_group
        self.entries: list[_Entry | None] = [None] * capacity
        self._taken: dict[int, _Entry] = {}

    def take(self, fresh: Batch, random: np.random.Generator) -> tuple[Batch, Tensor]:
        """A batch from random slots, and the age of each forecast. `fresh` fills the empty ones."""
        share, device = fresh.share, fresh.history.device
        slots = random.choice(len(self.entries), share.total, replace=False)[share.padded].tolist()
        last_ages = random.integers(1, fresh.info.rollout + 1, share.total)[share.padded]
        taken = {
            slot: self.entries[slot] or _Entry(history, start, 1, last_age)
            for slot, history, start, last_age in zip(
                slots, fresh.history, fresh.starts.tolist(), last_ages.tolist(), strict=True
            )
        }
        self._taken = taken if share.count else {}
        histories, times, ages, _ = zip(*taken.values(), strict=True)
        future = self.samples.states(np.array(times)[:, None] + self.samples.step)
        batch = fresh._replace(
            history=torch.stack([history.to(device) for history in histories]),
            future=future.to(device),
            starts=torch.tensor(times, device=device),
            intervals=torch.full_like(fresh.intervals, self.samples.step),
        )
        return batch, torch.tensor(ages, device=device)

    def put_back(self, states: Tensor) -> None:
        """The forecasts from the last `take`. One ends before it would cross a gap or split."""
        step, times = self.samples.step, self.samples.times
        mine: dict[int, _Entry | None] = dict.fromkeys(self._taken)
        for (slot, entry), state in zip(self._taken.items(), states.detach().cpu(), strict=False):
            following = entry.time + 2 * step
            goes_on = following in times[np.searchsorted(times, following) :][:1]
            if goes_on and entry.age < entry.last_age:
                history = torch.cat([entry.history[1:].cpu(), state[None]])
                mine[slot] = _Entry(history, entry.time + step, entry.age + 1, entry.last_age)
        for changes in self.process_group.gather(mine):
            for slot, changed in changes.items():
                self.entries[slot] = changed

    def snapshot(self) -> list[Any]:
        return [entry and tuple(entry) for entry in self.entries]

    def restore(self, snapshot: list[Any]) -> None:
        self.entries = [entry and _Entry(*entry) for entry in snapshot]
