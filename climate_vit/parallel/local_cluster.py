"""A Dask cluster on this machine. Run as a module, this is one of its workers.

Dask's own workers start through `multiprocessing`, which runs the user's script again in each, and
is refused in a daemon process. These are plain subprocesses, and end with their parent.
"""

import asyncio
import gc
import logging
import os
import pickle
import subprocess
import sys
import threading
from contextlib import ExitStack, suppress

import distributed

from climate_vit.errors import ClimateVitError

_LOOPBACK = "127.0.0.1"
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
# glibc then reuses freed arrays, where it would return their pages and fault them in again.
_KEPT_MEMORY = {"MALLOC_MMAP_THRESHOLD_": str(2**25), "MALLOC_TRIM_THRESHOLD_": str(2**28)}


class LocalWorkers:
    """`count` workers and their scheduler, which last until `stack` closes.

    A scheduler runs whatever code it is sent, and a machine's other users can reach its loopback.
    So connections need a key, which is made here and reaches the workers through a pipe.
    """

    def __init__(self, count: int, stack: ExitStack) -> None:
        self._processes = [_started() for _ in range(count)]  # they import while the rest starts
        stack.callback(self._kill)
        self._security = distributed.Security.temporary()
        cluster = distributed.LocalCluster(
            n_workers=0,
            host=_LOOPBACK,
            security=self._security,
            # Dask serves its health pages even without a dashboard, by default on all interfaces.
            dashboard_address=f"{_LOOPBACK}:0",
            scheduler_kwargs={"dashboard": False},
            silence_logs=logging.CRITICAL,
        )
        self._address = stack.enter_context(cluster).scheduler_address
        self.client = stack.enter_context(distributed.Client(cluster, set_as_default=False))
        stack.callback(self._kill)  # first, or the scheduler would wait for their tasks
        for process in self._processes:
            self._introduce(process)

    def replace_killed(self) -> None:
        for place, process in enumerate(self._processes):
            if (status := process.poll()) is None:
                continue
            if status >= 0:
                raise ClimateVitError(f"A worker ended with status {status}; see its message.")
            process.communicate()
            self._processes[place] = _started()
            self._introduce(self._processes[place])

    def _introduce(self, process: subprocess.Popen[bytes]) -> None:
        assert process.stdin
        with suppress(BrokenPipeError):  # it has ended, and its status will say why
            pickle.dump((self._address, self._security), process.stdin)
            process.stdin.flush()

    def _kill(self) -> None:
        while self._processes:
            process = self._processes.pop()
            process.kill()
            process.communicate()


def _started() -> subprocess.Popen[bytes]:
    return subprocess.Popen(
        [sys.executable, "-P", "-m", "climate_vit.parallel.local_cluster"],
        stdin=subprocess.PIPE,
        env=os.environ | _ONE_THREAD | _KEPT_MEMORY | {"PYTHONPATH": os.pathsep.join(sys.path)},
        start_new_session=True,  # so that Ctrl-C reaches the parent alone
    )


async def _work(address: str, security: distributed.Security) -> None:
    async with distributed.Worker(
        address,
        nthreads=1,  # HDF5 reads under one lock
        host=_LOOPBACK,
        security=security,
        dashboard_address=f"{_LOOPBACK}:0",
        memory_limit=0,  # a job may hold a URL's password, so it must not spill to a disk
    ) as worker:
        await worker.finished()


def _end_with_parent() -> None:
    """The pipe closes when the parent ends, even by SIGKILL."""
    os.read(sys.stdin.fileno(), 1)
    os._exit(1)


if __name__ == "__main__":
    gc.set_threshold(100_000)  # searching what the imports leave would take a third of their time
    logging.getLogger("distributed").setLevel(logging.CRITICAL)  # the parent reports errors
    with suppress(EOFError):  # the parent has ended already
        introduction = pickle.load(sys.stdin.buffer)
        threading.Thread(target=_end_with_parent, daemon=True).start()
        asyncio.run(_work(*introduction))
