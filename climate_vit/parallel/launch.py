"""Running a job on several devices: in the launcher's processes, or in our own."""

import io
import os
import pickle
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import cloudpickle
from dask.system import CPU_COUNT

from climate_vit import plugins
from climate_vit.errors import ClimateVitError, InputError
from climate_vit.parallel.cluster import join, launched_group
from climate_vit.parallel.group import SINGLE_PROCESS, PeerLostError, ProcessGroup
from climate_vit.parallel.scheduler import current_choice, on_scheduler
from climate_vit.parallel.signals import on_signals

T = TypeVar("T")

_GRACE_SECONDS = 10  # for the other ranks to clean up after one has ended


class _HostPickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Tensors travel in main memory. One of GPU 0 would be unpickled there by every rank."""

    def reducer_override(self, value: Any) -> Any:
        if type(value).__module__ == "torch" and getattr(value, "is_cuda", False) is True:
            return value.cpu().__reduce_ex__(pickle.HIGHEST_PROTOCOL)
        return super().reducer_override(value)


def require_devices(count: int, kind: str, key: str) -> None:
    """Refuses more devices of this torch type than exist. On a CPU, each core counts as one."""
    there, what = CPU_COUNT, "cores"
    if kind != "cpu":
        import torch

        there, what = torch.accelerator.device_count(), f"{kind} devices"
    if not 1 <= count <= there:
        raise InputError(
            f"{key} is {count}, but this machine has {there} {what}. Use from 1 to {there}."
        )


def on_devices(count: int, job: Callable[[ProcessGroup], T]) -> T:
    """Runs `job` once for each of `count` devices of this machine; returns rank zero's result.

    Under a launcher, this process is one of the group already. No rank returns before rank zero
    has written its files.
    """
    if process_group := launched_group():
        join(process_group)
        result = job(process_group)
        process_group.gather(None)
        return result
    if count == 1:
        return job(SINGLE_PROCESS)
    with tempfile.TemporaryDirectory(prefix="climate-vit-") as name:
        folder = Path(name)
        statuses = _supervise(folder, count, _pickled(partial(_on_rank, current_choice(), job)))
        outcomes = [_outcome(folder, rank, status) for rank, status in enumerate(statuses)]
    # Report the rank that failed first, not those that then lost it.
    errors = [outcome for outcome in outcomes if isinstance(outcome, BaseException)]
    if errors:
        raise min(errors, key=lambda error: isinstance(error, PeerLostError))
    return outcomes[0]


def _on_rank(
    scheduler: str | int | None, job: Callable[[ProcessGroup], T], process_group: ProcessGroup
) -> T:
    with on_scheduler(scheduler):
        return job(process_group)


def _pickled(job: Callable[[ProcessGroup], object]) -> bytes:
    """What a rank needs to import the job's code, and then the job."""
    buffer = io.BytesIO()
    pickle.dump((sys.argv, sys.path, plugins.LOADED), buffer)
    _HostPickler(buffer).dump((plugins.NETWORKS, plugins.LOSSES, job))
    return buffer.getvalue()


def _supervise(folder: Path, count: int, job: bytes) -> list[int | None]:
    """Starts the ranks and returns their statuses; None for one killed after another had failed."""
    environment = {
        "OMP_NUM_THREADS": str(max(CPU_COUNT // count, 1)),
        "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo",
    } | os.environ
    ranks = [
        subprocess.Popen(
            [sys.executable, "-m", "climate_vit.parallel.rank", folder, str(rank), str(count)],
            stdin=subprocess.PIPE,
            env=environment,
            start_new_session=True,  # so that Ctrl-C reaches each rank once, through us
        )
        for rank in range(count)
    ]

    def forward(number: signal.Signals) -> None:
        for rank in ranks:
            rank.send_signal(number)

    deadline = float("inf")
    try:
        with on_signals(forward):
            for rank in ranks:
                _send(job, rank)
            while None in (statuses := [rank.poll() for rank in ranks]):
                if any(statuses):
                    deadline = min(deadline, time.monotonic() + _GRACE_SECONDS)
                if time.monotonic() > deadline:
                    break
                time.sleep(0.05)
        return statuses
    finally:
        for rank in ranks:
            rank.kill()
            rank.communicate()


def _send(job: bytes, rank: subprocess.Popen[bytes]) -> None:
    """Sends the job through a pipe. It may hold a URL's password, so it must not reach a disk."""
    assert rank.stdin
    with suppress(BrokenPipeError):  # the rank has ended, and its status will say why
        pickle.dump(job, rank.stdin)
        rank.stdin.flush()


def _outcome(folder: Path, rank: int, status: int | None) -> Any:
    path = folder / f"outcome-{rank}"
    if path.exists():
        return pickle.loads(path.read_bytes())
    if status is None:
        return PeerLostError("Another process of this job has ended.")
    how = f"signal {-status}" if status < 0 else f"status {status}"
    return ClimateVitError(
        f"Process {rank} of this job ended with {how}, and so did the others. If memory ran out, "
        "use fewer devices. A training run continues when the command is repeated."
    )
