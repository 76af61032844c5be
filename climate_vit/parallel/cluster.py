"""Joining a process group: one that torchrun or SLURM started, or our own."""

import atexit
import logging
import os
from datetime import timedelta
from typing import cast

from climate_vit.console import log
from climate_vit.errors import InputError
from climate_vit.parallel.group import GROUPS, ProcessGroup

# One rank may prepare data for hours while the others wait. A dead one is noticed at once.
_PATIENCE = timedelta(days=1)


def launched_group() -> ProcessGroup | None:
    """The process group of this process, if a launcher started it as one of several."""
    environment = os.environ
    if "RANK" in environment and "WORLD_SIZE" in environment:
        names = "RANK", "WORLD_SIZE", "LOCAL_RANK", "LOCAL_WORLD_SIZE"
        process_group = ProcessGroup(
            *(int(environment.get(name, name.endswith("SIZE"))) for name in names)
        )
    elif "SLURM_STEP_NUM_TASKS" in environment:
        names = "PROCID", "STEP_NUM_TASKS", "LOCALID", "STEP_NUM_NODES"
        rank, size, local_rank, nodes = (int(environment[f"SLURM_{name}"]) for name in names)
        process_group = ProcessGroup(rank, size, local_rank, size // nodes)
        visible = environment.get("CUDA_VISIBLE_DEVICES", "")
        if visible and "," not in visible and visible not in ("-1", "NoDevFiles"):
            # With --gpus-per-task=1 a task sees its own GPU alone, as if it had a node to itself.
            process_group = ProcessGroup(rank, size)
    else:
        return None
    return process_group if process_group.size > 1 else None


def is_rank_zero() -> bool:
    """Whether this process is the one that writes: it runs alone, or is a launcher's first."""
    process_group = launched_group()
    return process_group is None or process_group.is_rank_zero


def join(process_group: ProcessGroup, rendezvous: str = "env://") -> None:
    """From here on only rank zero speaks. Lightning reads the ranks from torchrun's variables."""
    import torch.distributed

    if not process_group.is_rank_zero:
        log.setLevel(logging.ERROR)
    if not torch.distributed.is_initialized():
        _connect(process_group, rendezvous)
    if not GROUPS:
        group = torch.distributed.new_group(timeout=_PATIENCE, backend="gloo")
        GROUPS["messages"] = cast("torch.distributed.ProcessGroup", group)


def _connect(process_group: ProcessGroup, rendezvous: str) -> None:
    import torch
    import torch.distributed

    if rendezvous == "env://" and not {"MASTER_ADDR", "MASTER_PORT"} <= os.environ.keys():
        raise InputError(
            f"This is one of {process_group.size} processes, which need a place to meet. Export "
            "MASTER_ADDR (the first node's name) and MASTER_PORT (a free port on it) before srun."
        )
    os.environ.update(
        RANK=str(process_group.rank),
        WORLD_SIZE=str(process_group.size),
        LOCAL_RANK=str(process_group.local_rank),
        LOCAL_WORLD_SIZE=str(process_group.local_size),
        GROUP_RANK=str(process_group.rank // process_group.local_size),
    )
    backend = "gloo"
    if (
        torch.cuda.device_count() >= process_group.local_size
        and torch.distributed.is_nccl_available()
    ):
        backend = "cpu:gloo,cuda:nccl"
        torch.cuda.set_device(process_group.local_rank)
    torch.distributed.init_process_group(
        backend, rendezvous, _PATIENCE, process_group.size, process_group.rank
    )
    atexit.register(torch.distributed.destroy_process_group)
