"""Reading batches, ahead in worker processes if there are any, and timing the wait for them."""

import signal
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import cloudpickle
from torch.utils.data import DataLoader, Dataset

from climate_vit.console import log
from climate_vit.data.prepared.in_place import InPlace
from climate_vit.errors import ClimateVitError
from climate_vit.parallel.signals import STOPS
from climate_vit.tasks import Task
from climate_vit.tasks.samples import Batch, Draw
from climate_vit.training.loop.draws import Draws

_MOST_WAITING = 0.25  # of the time, beyond which the user is warned
_JUDGED_AFTER = 300  # seconds of updates


class DataWait:
    """The time, from now on, for which this process waits for `arrays` that are read in place.

    That is its own reading, as for validation, and `for_workers`, the seconds spent on the loader.
    """

    def __init__(self, arrays: Sequence[InPlace]) -> None:
        self.arrays, self.for_workers, self._has_warned = arrays, 0.0, False
        self._set_up = self._updates = self._now()

    def begin_updates(self) -> None:
        self._updates = self._now()

    def warn_if_long(self) -> None:
        is_due = time.monotonic() - self._updates.clock > _JUDGED_AFTER and not self._has_warned
        if self.arrays and is_due and (share := self._share_since(self._updates)) > _MOST_WAITING:
            self._has_warned = True
            log.warning(
                f"Training has waited for data {share:.0%} of the time. You can stop it, and "
                "continue with more train.workers, or from a copy with data.in_place=false."
            )

    def report(self) -> None:
        if self.arrays:
            log.info(
                f"Training waited for data {self._share_since(self._updates):.1%} of the time, or "
                f"{self._share_since(self._set_up):.1%} with its set-up."
            )

    def _now(self) -> "_Stopwatch":
        waited = self.for_workers + sum(array.seconds for array in self.arrays)
        return _Stopwatch(time.monotonic(), waited)

    def _share_since(self, then: "_Stopwatch") -> float:
        now = self._now()
        return (now.waited - then.waited) / (now.clock - then.clock)


class _Stopwatch(NamedTuple):
    clock: float
    waited: float


class Loader:
    """The batches of `draws`, in their order whatever the number of `workers`."""

    def __init__(self, draws: Draws, workers: int, pin_memory: bool, wait: DataWait) -> None:
        self._workers, self._wait = workers, wait
        self._batches = DataLoader(
            _Batches(draws.tasks),
            batch_size=None,
            sampler=draws,
            num_workers=workers,
            pin_memory=pin_memory,
            worker_init_fn=_ignore_stops,
        )
        self._running: Any = None

    def __iter__(self) -> Iterator[Batch]:
        self._wait.begin_updates()
        asked, self._running = time.monotonic(), iter(self._batches)
        for batch in self._running:
            if isinstance(batch, ClimateVitError):
                raise batch
            if self._workers:
                self._wait.for_workers += time.monotonic() - asked
            self._wait.warn_if_long()
            yield batch
            asked = time.monotonic()

    def close(self) -> None:
        """Ends the workers. After an error they would live on, deaf to Python's SIGTERM at exit."""
        if self._workers and self._running is not None:
            self._running._shutdown_workers()


@dataclass
class _Batches(Dataset[Batch | ClimateVitError]):
    """Reads each draw through the task of its dataset."""

    tasks: Sequence[Task]

    def __getitem__(self, draw: Draw) -> Batch | ClimateVitError:
        try:
            return self.tasks[draw.info.data_set].read(draw)
        except ClimateVitError as error:
            return error  # Raised in a worker, it would get a traceback for a message.

    def __reduce__(self) -> tuple[Any, ...]:
        """A spawned worker gets this by `pickle`, which cannot send a store's lazy variables."""
        return _unpickled, (cloudpickle.dumps(self.tasks),)


def _unpickled(tasks: bytes) -> _Batches:
    return _Batches(cloudpickle.loads(tasks))


def _ignore_stops(_: int) -> None:
    """A scheduler signals every process of a job, and a worker must outlast the last update."""
    for number in STOPS:
        signal.signal(number, signal.SIG_IGN)
