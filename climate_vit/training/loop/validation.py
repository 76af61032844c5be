"""Validation on a fixed choice of starts. Ranks divide each batch among them."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from climate_vit.model.devices import without_autocast
from climate_vit.model.step.stepper import Stepper
from climate_vit.options.training_keys import VALIDATION_MEMBERS
from climate_vit.tasks.samples import Batch, Draw
from climate_vit.tasks.task import Members, Task
from climate_vit.training.losses.errors import AbsoluteError, FairCrps, LossCase, SquaredError
from climate_vit.training.losses.objective import Objective

_SMALL_STATE = 2**22  # values; twice a training batch of larger ones might not fit in memory


class ValidationErrors(NamedTuple):
    """The (step, trained channel) RMSE in physical units; for an ensemble, the CRPS."""

    model: Tensor
    baselines: dict[str, Tensor]

    def relative_to(self, baseline: str) -> Tensor:
        """(channel,): the model's error over the baseline's, as a mean over steps."""
        theirs = self.baselines[baseline]
        return torch.where(theirs > 0, self.model / theirs, 1.0).mean(0)


class Validation:
    """Scores a model beside the baselines of a `task` that holds the validation samples."""

    def __init__(self, task: Task, objective: Objective) -> None:
        self.task, self.objective = task, objective
        self.samples, self.recipe = task.samples, task.recipe
        self._baselines: dict[str, Tensor] = {}

    def batches(self, stepper: Stepper, steps: int, most: int, every: int = 1) -> Iterator[Batch]:
        """The input states of up to `most` evenly spread starts that `steps` times follow."""
        starts = self.samples.starts(steps)
        count = min(most, len(starts))
        starts = starts[np.linspace(0, len(starts) - 1, count).round().astype(int)][::every]
        size = self.recipe.batch_size
        if stepper.valid.numel() <= _SMALL_STATE and not self.recipe.ensemble:
            size *= 2
        for some in np.array_split(starts, math.ceil(len(starts) / size)):
            draw = Draw(some, 0, np.ones_like(some), self.task.process_group.share(len(some)))
            yield self.task.read(draw).to(stepper.device)

    def total(self, batch: Batch, values: Tensor) -> Tensor:
        """The float64 sum of (sample, ...) values over the whole batch, on all ranks."""
        return self.task.process_group.sum(values[: batch.share.count].cpu().double().sum(0))

    @torch.no_grad()
    def errors(self, stepper: Stepper) -> ValidationErrors:
        """The baselines never change, so they are scored only the first time."""
        names = [] if self._baselines else list(self.task.validation_baselines)
        sums, count = torch.zeros(()), 0
        for batch in self.batches(stepper, self.recipe.val_steps, self.recipe.val_starts):
            members = Members(VALIDATION_MEMBERS if self.recipe.ensemble else 1, (count,))
            sums = sums + self.total(batch, self._errors_of(stepper, batch, members, names))
            count += batch.share.total
        means = sums / count if self.recipe.ensemble else (sums / count).sqrt()
        model, *baselines = (means * stepper.std.cpu())[..., self.objective.trained_columns]
        self._baselines |= dict(zip(names, baselines, strict=True))
        return ValidationErrors(model, self._baselines)

    def _errors_of(
        self, stepper: Stepper, batch: Batch, members: Members, baselines: list[str]
    ) -> Tensor:
        """(sample, the model and then each baseline, step, channel), in standard deviations."""
        of_model = FairCrps() if self.recipe.ensemble else SquaredError()
        # The CRPS of a single forecast is its absolute error.
        of_baseline = AbsoluteError() if self.recipe.ensemble else SquaredError()
        area, by_step = self.objective.area, []
        for pair in self.task.validation_pairs(stepper, batch, members):
            prediction = members.split(pair.prediction)
            errors = [of_model(LossCase(prediction, pair.truth, stepper.std, area))]
            for name in baselines:
                with without_autocast(pair.truth):
                    prediction = self.task.baseline(name, stepper, batch, pair.time)
                errors.append(of_baseline(LossCase(prediction, pair.truth, stepper.std, area)))
            by_step.append(torch.stack(errors, 1))
            del pair, prediction  # before the next step makes its own
        return torch.stack(by_step, 2)
