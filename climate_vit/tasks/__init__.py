"""Tasks: what a model predicts from what. A new one is a module here and a file in conf/task/."""

import importlib
import pkgutil

from climate_vit.errors import InputError
from climate_vit.model.card import ModelCard
from climate_vit.model.step.stepper import Stepper
from climate_vit.tasks.estimator import Estimator
from climate_vit.tasks.paired import PairedTask
from climate_vit.tasks.task import TASKS, Task

__all__ = ["PairedTask", "Task", "estimator_of", "paired_task_of", "task_named", "task_of"]

# Defining a task registers it.
for _module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_module.name}")


def task_named(name: str | None) -> type[Task]:
    """The task that `train.objective` names. Without a name, it is forecasting."""
    name = "forecast" if name is None else name
    if name not in TASKS:
        raise InputError(f"train.objective: '{name}' is unknown. Use {' or '.join(TASKS)}.")
    return TASKS[name]


def task_of(card: ModelCard) -> type[Task]:
    """The task that a model was trained for."""
    return task_named(card.objective)


def paired_task_of(card: ModelCard) -> type[PairedTask]:
    """The task of a model that has a `pairing`."""
    task = task_of(card)
    assert issubclass(task, PairedTask)
    return task


def estimator_of(stepper: Stepper) -> Estimator:
    return paired_task_of(stepper.card).estimator(stepper)
