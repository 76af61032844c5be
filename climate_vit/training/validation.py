"""Validation by rollout RMSE, on a fixed choice of starts."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from climate_vit.model import reach
from climate_vit.model.step import Stepper
from climate_vit.training.objective import Objective, reconstruction
from climate_vit.training.samples import Batch, Draw, Samples

RANKING_EVERY = 2  # of the validation starts, the ranking of sequences takes one in this many


class Validation:
    """Errors are (step, channel), for the channels that are trained."""

    def __init__(self, samples: Samples, objective: Objective) -> None:
        self.samples, self.objective, self.recipe = samples, objective, objective.recipe
        starts = samples.starts(self.recipe.val_steps)
        count = min(self.recipe.val_starts, len(starts))
        self.starts = starts[np.linspace(0, len(starts) - 1, count).round().astype(int)]

    def _batches(self, stepper: Stepper, starts: np.ndarray) -> Iterator[Batch]:
        for some in np.array_split(starts, -(-len(starts) // (2 * self.recipe.batch_size))):
            batch = self.samples[Draw(some, self.recipe.val_steps, np.ones_like(some))]
            history, future, times, intervals = (part.to(stepper.mean.device) for part in batch[:4])
            yield Batch(history, future, times, intervals, batch.occasion)

    def _squares(self, stepper: Stepper, difference: Tensor) -> Tensor:
        errors: Tensor = self.objective.error(difference, stepper.spread).cpu().double().sum(0)
        return (errors * stepper.spread.cpu() ** 2)[self.objective.learnt :]

    @torch.no_grad()
    def rmse(self, stepper: Stepper) -> tuple[Tensor, Tensor]:
        """The model's, and that of persistence; for reconstruction, that of the mean."""
        sums = [
            torch.stack([torch.stack([self._squares(stepper, d) for d in pair]) for pair in pairs])
            for pairs in (
                self._differences(stepper, b) for b in self._batches(stepper, self.starts)
            )
        ]
        own, baseline = (torch.stack(sums).sum(0) / len(self.starts)).sqrt().unbind(1)
        return own, baseline

    def _differences(self, stepper: Stepper, batch: Batch) -> Iterator[tuple[Tensor, Tensor]]:
        if self.recipe.objective == "masked":
            random = np.random.default_rng(0)
            yield reconstruction(stepper, batch, self.samples, self.recipe.mask_share, random)
            return
        steps, calendar = self.recipe.val_steps, self.samples.calendar
        states = reach.forecasts(stepper, batch.history, batch.starts, steps, calendar)
        for state, truth in zip(states, batch.future.unbind(1), strict=True):
            yield state - truth, batch.history[:, -1] - truth

    @torch.no_grad()
    def ranking(self, stepper: Stepper) -> list[list[int]]:
        """For each lead, the mixed sequences of intervals with the least error."""
        steps, calendar = self.recipe.val_steps, self.samples.calendar
        totals = torch.zeros(steps, reach.MIXED_SEQUENCES)
        for batch in self._batches(stepper, self.starts[::RANKING_EVERY]):
            leads = reach.mixed_ends(stepper, batch.history, batch.starts, steps, calendar)
            for total, ends, truth in zip(totals, leads, batch.future.unbind(1), strict=True):
                errors = [self.objective.error(end - truth, stepper.spread).sum() for end in ends]
                total += torch.stack(errors).cpu()
        best: list[list[int]] = totals.argsort(dim=1, stable=True)[
            :, : reach.BEST_SEQUENCES
        ].tolist()
        return best
