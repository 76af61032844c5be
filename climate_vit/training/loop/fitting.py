"""One rank's part in a run, from its first update or its last checkpoint to the end."""

import signal
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import lightning
import torch
from torch.utils.data import DataLoader

from climate_vit.console import progress
from climate_vit.errors import DivergedError, InputError, StoppedError
from climate_vit.model.step.stepper import Stepper
from climate_vit.outputs import CHECKPOINTS, MODEL_FILE
from climate_vit.parallel.signals import STOPS
from climate_vit.training.batches.samples import Batches, Draws, Samples
from climate_vit.training.budget import Budget
from climate_vit.training.loop.checkpoints import Checkpoints
from climate_vit.training.loop.module import Forecasting
from climate_vit.training.loop.monitor import Monitor
from climate_vit.training.loop.trainer import quiet
from climate_vit.training.loop.validation import Validation
from climate_vit.training.losses.objective import Objective
from climate_vit.training.recipe import Recipe


@dataclass(frozen=True)
class Outcome:
    updates: int
    seconds: float
    best_update: int
    score: str


@dataclass(frozen=True)
class Job:
    """The first three hold an entry for each data set. Channels before `learnt` are frozen."""

    steppers: Sequence[Stepper]
    training: Sequence[Samples]
    validation: Sequence[Samples]
    recipe: Recipe
    seed: int
    learnt: int


def fit(
    trainer: lightning.Trainer,
    job: Job,
    budget: Budget,
    run: Path,
    callbacks: Sequence[lightning.Callback],
) -> Outcome:
    """Train, and leave the model in `run`."""
    recipe, card, process_group = job.recipe, job.steppers[0].card, budget.process_group
    objectives = [
        Objective(stepper, samples, recipe, job.seed, job.learnt, process_group)
        for stepper, samples in zip(job.steppers, job.training, strict=True)
    ]
    module = Forecasting(job.steppers, objectives, recipe, process_group)
    validations = [Validation(*pair) for pair in zip(job.validation, objectives, strict=True)]
    newest = process_group.on_rank_zero(Checkpoints(run / CHECKPOINTS).newest)
    state = Checkpoints.load(newest) if newest else None
    first = state["module"]["update"] if state else 0
    accumulation = trainer.accumulate_grad_batches
    loader = DataLoader(
        Batches(job.training),
        batch_size=None,
        sampler=Draws(
            job.training, card.architecture, recipe, budget, job.seed, accumulation, first
        ),
        num_workers=recipe.workers,
        pin_memory=trainer.strategy.root_device.type == "cuda",
        worker_init_fn=_ignore_stops,
    )
    with progress("Training", 1.0) as show, quiet(), ExitStack() as signals:
        monitor = Monitor(module, validations, budget, run, state, show, signals)
        del state
        trainer.callbacks.extend([*callbacks, monitor])  # type: ignore[attr-defined]
        trainer.fit(module, loader)
    best_score = monitor.best_score
    score = f"{monitor.metric} is {best_score.best:.3f} of {monitor.baseline}"
    score += " on simulated data" * card.simulated
    if monitor.diverged_at is not None:
        raise DivergedError(
            f"The loss became NaN or infinite by update {monitor.diverged_at}, and training "
            f"stopped. {run / MODEL_FILE} holds the last good state (validation {score}). "
            f"Train into a new folder, with a lower train.lr than {recipe.lr:g}."
        )
    if budget.stopped_by:
        raise StoppedError(
            f"Stopped by {signal.Signals(budget.stopped_by).name} at update {module.update:,}. "
            "The state is saved: repeat the command to continue.",
            budget.stopped_by,
        )
    return Outcome(module.update, budget.elapsed, best_score.best_update, score)


def _ignore_stops(_: int) -> None:
    """A scheduler signals every process of a job, and a worker must outlast the last update."""
    for number in STOPS:
        signal.signal(number, signal.SIG_IGN)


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
        exhausted = isinstance(error, MemoryError | torch.OutOfMemoryError)
        if not (exhausted or "allocate memory" in str(error) or "out of memory" in str(error)):
            raise
        raise InputError(
            "Training ran out of memory. Add train.recompute=true; or, into a new folder, lower "
            "train.batch_size (trainer.accumulate_grad_batches makes up for it), train.rollout or "
            "model.width, or raise model.patch_size. On several devices, trainer.strategy=fsdp "
            "divides the weights among them."
        ) from error
