"""Joining a team: one that torchrun or SLURM started, or our own."""

import atexit
import logging
import os
from datetime import timedelta
from typing import cast

from climate_vit.console import log
from climate_vit.errors import InputError
from climate_vit.parallel.team import GROUPS, Team

# One rank may prepare data for hours while the others wait. A dead one is noticed at once.
_PATIENCE = timedelta(days=1)


def launched_team() -> Team | None:
    """The team of this process, if a launcher started it as one of several."""
    environment = os.environ
    if "RANK" in environment and "WORLD_SIZE" in environment:
        names = "RANK", "WORLD_SIZE", "LOCAL_RANK", "LOCAL_WORLD_SIZE"
        team = Team(*(int(environment.get(name, name.endswith("SIZE"))) for name in names))
    elif "SLURM_STEP_NUM_TASKS" in environment:
        names = "PROCID", "STEP_NUM_TASKS", "LOCALID", "STEP_NUM_NODES"
        rank, size, local_rank, nodes = (int(environment[f"SLURM_{name}"]) for name in names)
        team = Team(rank, size, local_rank, size // nodes)
    else:
        return None
    return team if team.size > 1 else None


def join(team: Team, rendezvous: str = "env://") -> None:
    """From here on only the leader speaks. Lightning reads the team from torchrun's variables."""
    import torch.distributed

    if not team.leads:
        log.setLevel(logging.ERROR)
    if not torch.distributed.is_initialized():
        _connect(team, rendezvous)
    if not GROUPS:
        group = torch.distributed.new_group(timeout=_PATIENCE, backend="gloo")
        GROUPS["messages"] = cast("torch.distributed.ProcessGroup", group)


def _connect(team: Team, rendezvous: str) -> None:
    import torch
    import torch.distributed

    if rendezvous == "env://" and not {"MASTER_ADDR", "MASTER_PORT"} <= os.environ.keys():
        raise InputError(
            f"This is one of {team.size} processes, which need a place to meet. Export MASTER_ADDR "
            "(the first node's name) and MASTER_PORT (a free port on it) before srun."
        )
    os.environ.update(
        RANK=str(team.rank),
        WORLD_SIZE=str(team.size),
        LOCAL_RANK=str(team.local_rank),
        LOCAL_WORLD_SIZE=str(team.local_size),
        GROUP_RANK=str(team.rank // team.local_size),
    )
    backend = "gloo"
    if torch.cuda.device_count() >= team.local_size and torch.distributed.is_nccl_available():
        backend = "cpu:gloo,cuda:nccl"
        torch.cuda.set_device(team.local_rank)
    torch.distributed.init_process_group(backend, rendezvous, _PATIENCE, team.size, team.rank)
    atexit.register(torch.distributed.destroy_process_group)
