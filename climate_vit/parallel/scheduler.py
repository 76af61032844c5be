"""Which Dask scheduler runs the passes over data, and the running of tasks on it.

It is the one that the command names, or else the current `distributed.Client`. With neither, a
long pass starts workers on this machine. `distributed` is slow to import, so it waits until then.
"""

import re
import sys
import threading
import uuid
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager, suppress
from itertools import islice
from typing import TYPE_CHECKING, Any

import dask
import psutil
from dask.system import CPU_COUNT

from climate_vit.console import log
from climate_vit.errors import ClimateVitError, InputError
from climate_vit.options import FLAG

if TYPE_CHECKING:
    from distributed import Client, Future

    from climate_vit.parallel.local_cluster import LocalWorkers

_CELLS_PER_WORKER = 10**8  # reading fewer takes no longer than starting one
_BYTES_PER_WORKER = 2 * 10**9
_MOST_WORKERS_PER_CORE = 4
_ADDRESS = re.compile(r"((tcp|tls|ws|wss)://)?([\w.-]+|\[[\da-fA-F:]+\]):(?P<port>\d+)")
_CONTINUE = "Repeat the command: what has been cached is not done again."
_ENDED = f"The Dask scheduler has ended, or has cancelled the job. {_CONTINUE}"

_of_thread = threading.local()


class Scheduler:
    """`choice` is an address, a number of local workers, or None."""

    def __init__(self, choice: str | int | None) -> None:
        self.choice = choice
        self._stack = ExitStack()
        self._client: Client | None = None
        self._local: LocalWorkers | None = None
        self._local_count = 0

    @property
    def is_chosen(self) -> bool:
        """Whether the user has asked for workers."""
        return self.choice is not None or _current_client() is not None

    @property
    def is_local(self) -> bool:
        return self._local is not None

    def has_workers_for(self, cells: int) -> bool:
        """Whether a pass that reads so many values goes to workers."""
        return self.is_chosen or self.is_local or _affordable_workers(cells) > 1

    def connect(self, cells: int = 0) -> "Client":
        if self._client:
            return self._client
        if isinstance(self.choice, str):
            self._client = self._stack.enter_context(_client_of(self.choice))
        elif self.choice is None and (current := _current_client()):
            return current
        else:
            from climate_vit.parallel.local_cluster import LocalWorkers

            self._local_count = self.choice or _affordable_workers(cells)
            log.info(f"Starting {self._local_count} worker(s) on this machine.")
            self._local = LocalWorkers(self._local_count, self._stack)
            self._client = self._local.client
        return self._client

    def threads(self) -> int:
        """How many tasks can run at once. Workers may join or leave at any time."""
        client = self.connect()
        try:
            return self._local_count or sum(client.nthreads().values())
        except (OSError, RuntimeError, AttributeError) as error:  # as far as its closing has got
            raise ClimateVitError(_ENDED) from error

    def results(
        self, task: Callable[[Any, Any], Any], shared: object, parts: Iterable[object]
    ) -> Iterator[Any]:
        """`task(shared, part)` for each part, in their order.

        `shared` is sent once. Only a few tasks for each worker are submitted ahead, so neither the
        graph nor the results that wait grow with the number of parts.
        """
        from distributed import KilledWorker
        from distributed.client import ClosedClientError
        from distributed.comm import CommClosedError

        client, name, numbered = self.connect(), f"climate-vit-{uuid.uuid4().hex}", enumerate(parts)
        waiting: deque[Future[Any]] = deque()
        try:
            # Unlike what is scattered, a task's result is made again if its workers are lost.
            with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1TB"}):
                sent = client.submit(_itself, shared, key=f"shared-{name}")
            if not self.threads():
                log.info("The Dask cluster has no worker yet. Waiting for one.")
            if failure := self._finished(sent).exception():
                raise failure
            while True:
                for n, part in islice(numbered, max(2 * self.threads() + 2 - len(waiting), 0)):
                    waiting.append(client.submit(task, sent, part, key=(name, n), priority=-n))
                if not waiting:
                    return
                yield self._finished(waiting.popleft()).result()
        except KilledWorker as error:
            raise ClimateVitError(
                "One part of the data has killed every worker that tried it, which usually means "
                f"that memory ran out. Give each worker more, or use fewer. {_CONTINUE}"
            ) from error
        except (CancelledError, CommClosedError, ClosedClientError) as error:
            raise ClimateVitError(_ENDED) from error
        except (ImportError, RuntimeError) as error:
            if not (isinstance(error, ImportError) or "deserializ" in str(error)):
                raise
            raise InputError(
                f"The Dask cluster cannot load the job ({error.__cause__ or error}). Start its "
                "scheduler and workers from the same Python environment as this process."
            ) from error
        finally:
            for future in waiting:
                future.release()

    def _finished(self, future: "Future[Any]") -> "Future[Any]":
        """The future. If local workers compute it, it is waited for, and they are looked after."""
        while self._local and not future.done():
            self._local.replace_killed()
            with suppress(TimeoutError):
                future.exception(timeout=1)
        return future

    def close(self) -> None:
        """Ends the local workers, or leaves the scheduler. A later pass would begin anew."""
        self._client, self._local, self._local_count = None, None, 0
        self._stack.close()


@contextmanager
def on_scheduler(choice: str | int | None = None) -> Iterator[Scheduler]:
    """The passes within the block share their workers. An inner block joins the outer one."""
    if outer := getattr(_of_thread, "scheduler", None):
        yield outer
        return
    _of_thread.scheduler = scheduler = Scheduler(None if choice is None else _checked(str(choice)))
    try:
        if isinstance(scheduler.choice, str):
            scheduler.connect()  # a wrong address is refused before any file is opened
        yield scheduler
    finally:
        _of_thread.scheduler = None
        scheduler.close()


def current_choice() -> str | int | None:
    """What another process passes to `on_scheduler`, to do as this one does."""
    with on_scheduler() as scheduler:
        client = _current_client()
        return scheduler.choice or (
            client.scheduler.address if client and client.scheduler else None
        )


def _checked(text: str) -> str | int:
    most = _MOST_WORKERS_PER_CORE * CPU_COUNT
    if text.isdecimal() and 1 <= int(text) <= most:
        return int(text)
    if (address := _ADDRESS.fullmatch(text.rstrip("/"))) and int(address["port"]) < 2**16:
        return address[0]
    if "@" in text:
        raise InputError(
            f"{FLAG.scheduler} holds a login, and Dask takes none. Give tcp://HOST:PORT, or "
            "tls://HOST:PORT with the certificates in Dask's configuration."
        )
    raise InputError(
        f"{FLAG.scheduler} {text} is neither an address, such as tcp://HOST:8786, nor a number "
        f"of workers from 1 to {most}."
    )


def _client_of(address: str) -> "Client":
    from distributed import Client

    try:
        return Client(address, set_as_default=False)
    except (OSError, TypeError) as error:  # the latter for tls:// without certificates
        raise InputError(
            f"No Dask scheduler answers at {address} ({error}). Check that it is running, that "
            "this is its own port and not its dashboard's, and, for tls://, the certificates."
        ) from error


def _current_client() -> "Client | None":
    if distributed := sys.modules.get("distributed"):
        with suppress(ValueError):
            return distributed.Client.current()
    return None


def _affordable_workers(cells: int) -> int:
    memory = psutil.virtual_memory().available
    return min(CPU_COUNT, cells // _CELLS_PER_WORKER, memory // _BYTES_PER_WORKER)


def _itself(shared: object) -> object:
    return shared
