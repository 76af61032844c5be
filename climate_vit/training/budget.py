"""How much of the budget is spent, when to save and when to stop. All ranks agree on it."""

import time
from typing import NamedTuple

import torch

from climate_vit.parallel.group import SINGLE_PROCESS, ProcessGroup
from climate_vit.times import MINUTE

_SAVES = 16
_MOST_UNSAVED_SECONDS = 8 * MINUTE


class Turn(NamedTuple):
    """An update begins at this share of the budget. If it `saves`, a checkpoint follows it."""

    progress: float
    saves: bool


class Budget:
    """Either `seconds` of wall time from now, or a number of `updates`.

    `signal` is the number of a signal that asked this rank to stop; `stopped_by` that of one
    which stopped them all.
    """

    def __init__(
        self,
        seconds: float | None,
        updates: int | None,
        process_group: ProcessGroup = SINGLE_PROCESS,
    ) -> None:
        self.seconds, self.updates, self.process_group = seconds, updates, process_group
        self.signal = self.stopped_by = 0
        self._began = time.monotonic()
        self._first = self._reserve = self._saved_at = 0.0
        self._saved_part: int | None = None

    @property
    def elapsed(self) -> float:
        return time.monotonic() - self._began

    def begin_updates(self, reserve: float) -> None:
        """Schedules span the time from now until `reserve` seconds before the end."""
        self._first, self._reserve = self.elapsed, reserve

    def state(self) -> list[float]:
        return [self.elapsed, self._first, self._reserve]

    def restore(self, state: list[float]) -> None:
        self._saved_at, self._first, self._reserve = state
        self._began = time.monotonic() - self._saved_at

    def turn(self, update: int) -> Turn | None:
        """None once rank zero's budget is spent, or any rank was asked to stop."""
        elapsed, signal = self.elapsed, self.signal
        if self.process_group.size > 1:
            mine = [elapsed * self.process_group.is_rank_zero, *(signal == n for n in range(1, 32))]
            elapsed, *asked = self.process_group.sum(
                torch.tensor(mine, dtype=torch.float64)
            ).tolist()
            signal = max(n * (count > 0) for n, count in enumerate(asked, 1))
        progress = self._progress(update, elapsed)
        if progress >= 1:
            return None
        if signal:
            self.stopped_by = signal
            return None
        part = int(progress * _SAVES)
        saves = self._saved_part is not None and part > self._saved_part
        if saves := saves or elapsed - self._saved_at > _MOST_UNSAVED_SECONDS:
            self._saved_at = elapsed
        self._saved_part = part
        return Turn(progress, saves)

    def _progress(self, update: int, elapsed: float) -> float:
        if self.updates is not None:
            return update / self.updates
        assert self.seconds is not None
        span = self.seconds - self._reserve - self._first
        return max(elapsed - self._first, 0) / span if span > 0 else 1.0
