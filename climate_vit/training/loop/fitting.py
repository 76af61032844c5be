"""One rank's part in a run, from its first update or its last checkpoint to the end."""

import signal
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

import lightning
import torch

from climate_vit.console import progress
from climate_vit.errors import (
    DivergedError,
    InputError,
    NoUpdateError,
    StoppedError,
    is_out_of_memory,
)
from climate_vit.model.devices import with_tf32
from climate_vit.model.step.stepper import Stepper
from climate_vit.options import FLAG
from climate_vit.outputs import CHECKPOINTS, LOG_FILE, MODEL_FILE
from climate_vit.training.budget import Budget
from climate_vit.training.loop.best_model import BestModel
from climate_vit.training.loop.checkpoints import Checkpoints, State
from climate_vit.training.loop.draws import Draws
from climate_vit.training.loop.loader import DataWait, Loader
from climate_vit.training.loop.metrics_log import MetricsLog
from climate_vit.training.loop.module import TrainingModule
from climate_vit.training.loop.monitor import Monitor
from climate_vit.training.loop.trainer import quiet
from climate_vit.training.loop.validation import Validation
from climate_vit.training.losses.objective import Objective


@dataclass(frozen=True)
class RunOutcome:
    """How a run ended. `score` is that of the saved model, in words."""

    updates: int
    seconds: float
    best_update: int
    score: str
    warnings: Sequence[str] = ()


@dataclass
class Job:
    """What a run trains: a stepper, an objective and a validation for each dataset.

    `state` is a checkpoint to continue from. `interval` is `trainer.val_check_interval`.
    """

    steppers: Sequence[Stepper]
    objectives: Sequence[Objective]
    validations: Sequence[Validation]
    interval: float | None
    state: State | None
    wait: DataWait


def fit(
    trainer: lightning.Trainer,
    job: Job,
    budget: Budget,
    run: Path,
    callbacks: Sequence[lightning.Callback],
) -> RunOutcome:
    """Train, and leave the model in `run`."""
    tasks, process_group = [objective.task for objective in job.objectives], budget.process_group
    recipe = tasks[0].recipe
    module = TrainingModule(job.steppers, job.objectives, recipe, process_group)
    best = BestModel(module, job.validations, run / MODEL_FILE)
    log_file = run / LOG_FILE if process_group.is_rank_zero else None
    metrics_log = MetricsLog(log_file, best.log_columns, trainer.loggers)
    checkpoints = Checkpoints(run / CHECKPOINTS, process_group)
    draws = Draws(
        tasks,
        job.steppers[0].card.architecture,
        budget,
        job.objectives[0].seed,
        trainer.accumulate_grad_batches,
        job.state["module"]["update"] if job.state else 0,
    )
    on_cuda = trainer.strategy.root_device.type == "cuda"
    loader = Loader(draws, recipe.workers, pin_memory=on_cuda, wait=job.wait)
    with progress("Training", 1.0) as show, quiet(), with_tf32(), ExitStack() as signals:
        monitor = Monitor(
            module, draws, metrics_log, best, checkpoints, job.state, job.interval, show, signals
        )
        job.state = None  # its file is unmapped once the monitor has restored it
        trainer.callbacks.extend([*callbacks, monitor])  # type: ignore[attr-defined]
        with closing(loader):
            trainer.fit(module, loader)
    job.wait.report()
    if monitor.diverged_at is not None:
        raise DivergedError(
            f"The loss became NaN or infinite by update {monitor.diverged_at}, and training "
            f"stopped. {run / MODEL_FILE} holds the last good state (validation "
            f"{best.summary}). Train into a new folder, with a lower train.lr than "
            f"{recipe.lr:g}."
        )
    if budget.stopped_by:
        raise StoppedError(
            f"Stopped by {signal.Signals(budget.stopped_by).name} at update {module.update:,}. "
            "The state is saved: repeat the command to continue.",
            budget.stopped_by,
        )
    if not module.update:
        raise NoUpdateError(
            f"No update was made, and there is no model: set-up and the first validation took "
            f"{budget.elapsed:.0f} s, and the budget is {budget.seconds:g} s. Repeat the command "
            "with a larger train.time, or with train.steps in its place. Fewer train.val_starts "
            "and train.val_steps shorten set-up, as do data.variables and data.resolution."
        )
    best_update = best.record.best_update
    return RunOutcome(module.update, budget.elapsed, best_update, best.summary, monitor.warnings)


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seeds torch for a block, and leaves the caller's random state as it was."""
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        yield


@contextmanager
def within_memory() -> Iterator[None]:
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        if not is_out_of_memory(error):
            raise
        raise InputError(
            "Training ran out of memory. Add train.recompute=true; or lower "
            "train.batch_size (trainer.accumulate_grad_batches makes up for it), train.rollout or "
            "model.width, or raise model.patch_size. On several devices, trainer.strategy=fsdp "
            f"divides the weights among them. {FLAG.dry_run} estimates the memory."
        ) from error
