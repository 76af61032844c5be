"""Lightning's Trainer, set up from the `trainer.*` keys, and the run that it drives."""

import inspect
import logging
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import lightning
import torch
from lightning.pytorch.loggers import CSVLogger
from lightning.pytorch.utilities.exceptions import MisconfigurationException
from torch.utils.data import DataLoader

from climate_vit.console import progress
from climate_vit.errors import DivergedError, InputError, suggestion
from climate_vit.model.devices import has_fast_bf16
from climate_vit.model.step import Stepper
from climate_vit.outputs import MODEL_FILE
from climate_vit.training.budget import Budget
from climate_vit.training.module import Forecasting
from climate_vit.training.monitor import Monitor
from climate_vit.training.objective import Objective
from climate_vit.training.recipe import Recipe
from climate_vit.training.samples import Batches, Draws, Samples
from climate_vit.training.validation import Validation

LOG_FILE = "metrics.csv"

_DEFAULTS = {
    "devices": 1,
    "max_epochs": 1,  # the one epoch lasts as long as the budget
    "gradient_clip_val": 1.0,
    "log_every_n_steps": 10,
    "enable_checkpointing": False,
    "enable_progress_bar": False,
    "enable_model_summary": False,
    "use_distributed_sampler": False,
}
_MIXED = ("32-true", "bf16-mixed", "16-mixed")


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


def make_trainer(keys: dict[str, Any], run: Path) -> lightning.Trainer:
    """Checks the keys, and writes nothing."""
    known = list(inspect.signature(lightning.Trainer.__init__).parameters)[1:]
    for key in keys:
        if key not in known:
            raise InputError(
                f"trainer.{key} is not an argument of Lightning's Trainer.{suggestion(key, known)}"
            )
    settings = _DEFAULTS | {"default_root_dir": run} | keys
    settings["logger"] = CSVLogger(run, name="", version="")
    try:
        with _quiet():
            trainer = lightning.Trainer(**settings)
            if "precision" not in keys and has_fast_bf16(trainer.strategy.root_device):
                trainer = lightning.Trainer(**settings, precision="bf16-mixed")
    except (MisconfigurationException, ValueError, TypeError, RuntimeError) as error:
        given = " ".join(f"trainer.{key}={value}" for key, value in keys.items())
        raise InputError(f"Lightning refuses {given}: {str(error).splitlines()[0]}") from error
    if trainer.precision not in _MIXED:
        raise InputError(
            f"trainer.precision={keys['precision']} would round the weather states themselves. "
            f"Use {', '.join(_MIXED)}."
        )
    if trainer.num_devices * trainer.num_nodes > 1:
        raise InputError("Training runs on one device. Set trainer.devices=1 trainer.num_nodes=1.")
    return trainer


def fit(trainer: lightning.Trainer, job: Job, budget: Budget, run: Path) -> Outcome:
    """Train, and leave the model in `run`."""
    recipe, card = job.recipe, job.steppers[0].card
    objectives = [
        Objective(stepper, samples, recipe, job.seed, job.learnt)
        for stepper, samples in zip(job.steppers, job.training, strict=True)
    ]
    module = Forecasting(job.steppers, objectives, recipe)
    validations = [Validation(*pair) for pair in zip(job.validation, objectives, strict=True)]
    loader = DataLoader(
        Batches(job.training),
        batch_size=None,
        sampler=Draws(job.training, card.architecture, recipe, budget, job.seed),
        num_workers=recipe.workers,
        pin_memory=trainer.strategy.root_device.type == "cuda",
    )
    with progress("Training", 1.0) as show, _quiet():
        monitor = Monitor(module, validations, budget, run / MODEL_FILE, show)
        trainer.callbacks.append(monitor)  # type: ignore[attr-defined]
        trainer.fit(module, loader)
    score = f"{monitor.best:.3f} of {monitor.baseline}" + " on simulated data" * card.simulated
    if monitor.diverged_at is not None:
        raise DivergedError(
            f"The loss became NaN or infinite by update {monitor.diverged_at}, and training "
            f"stopped. {run / MODEL_FILE} holds the last good state (validation RMSE {score}). "
            f"Train again with a lower train.lr than {recipe.lr:g}."
        )
    return Outcome(trainer.global_step, budget.elapsed, monitor.best_step, score)


@contextmanager
def _quiet() -> Iterator[None]:
    """Lightning's advice concerns settings that are chosen here on purpose."""
    loggers = [logging.getLogger(f"lightning.{name}") for name in ("pytorch", "fabric")]
    levels = [logger.level for logger in loggers]
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="lightning")
        for logger in loggers:
            logger.setLevel(logging.ERROR)
        try:
            yield
        finally:
            for logger, level in zip(loggers, levels, strict=True):
                logger.setLevel(level)


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seeds torch for a block, and leaves the caller's random state as it was."""
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        yield
