"""Validation by rollouts, on a fixed choice of starts. Ranks divide each batch among them."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from climate_vit.model.step import leads
from climate_vit.model.step.stepper import RolloutInputs, Stepper
from climate_vit.training.batches.samples import Batch, Draw, Samples
from climate_vit.training.losses.objective import Objective, paired, reconstruction


class Validation:
    """Errors are (step, channel), for the channels that are trained."""

    def __init__(self, samples: Samples, objective: Objective) -> None:
        self.samples, self.objective, self.recipe = samples, objective, objective.recipe

    def batches(self, stepper: Stepper, steps: int, every: int = 1) -> Iterator[Batch]:
        starts = self.samples.starts(steps)
        count = min(self.recipe.val_starts, len(starts))
        starts = starts[np.linspace(0, len(starts) - 1, count).round().astype(int)][::every]
        for some in np.array_split(starts, -(-len(starts) // (2 * self.recipe.batch_size))):
            draw = Draw(
                some, steps, np.ones_like(some), self.objective.process_group.share(len(some))
            )
            yield self.samples[draw].to(stepper.mean.device)

    def total(self, batch: Batch, values: Tensor) -> Tensor:
        """The float64 sum of (sample, ...) values over the whole batch, on all ranks."""
        return self.objective.process_group.sum(values[: batch.share.count].cpu().double().sum(0))

    @torch.no_grad()
    def errors(self, stepper: Stepper) -> tuple[Tensor, Tensor]:
        """The model's RMSE and that of persistence, or for reconstruction that of the mean.

        For an ensemble they are the CRPS.
        """
        sums, count = torch.zeros(()), 0
        for batch in self.batches(stepper, self.recipe.val_steps):
            steps = [torch.stack(pair, 1) for pair in self._errors(stepper, batch, count)]
            sums, count = sums + self.total(batch, torch.stack(steps, 2)), count + batch.share.total
        means = sums / count if self.recipe.ensemble else (sums / count).sqrt()
        own, baseline = (means * stepper.spread.cpu())[..., self.objective.learnt :]
        return own, baseline

    def _errors(self, stepper: Stepper, batch: Batch, label: int) -> Iterator[list[Tensor]]:
        error, unit, recipe = self.objective.error, stepper.spread, self.recipe
        if recipe.objective == "masked":
            random = np.random.default_rng(0)
            pair = reconstruction(stepper, batch, self.samples, recipe.mask_share, random)
            yield [error(difference, unit) for difference in pair]
            return
        members, keys = paired(batch, label) if recipe.ensemble else (batch, None)
        arguments = members.history, members.starts, recipe.val_steps, self.samples.calendar
        states = leads.forecasts(stepper, *arguments, "raw", RolloutInputs(keys))
        for state, truth in zip(states, batch.future.unbind(1), strict=True):
            persistence = error(batch.history[:, -1] - truth, unit, recipe.ensemble)
            if recipe.ensemble:
                yield [error.crps(state.unflatten(0, (2, -1)) - truth, unit), persistence]
            else:
                yield [error(state - truth, unit), persistence]
