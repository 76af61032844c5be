"""What is minimised on one data set: the error of forecasts, or of reconstructions."""

import numpy as np
import torch
from torch import Tensor, nn

from climate_vit.model.step import Stepper
from climate_vit.training.loss import AreaError, Balance, channel_weights
from climate_vit.training.recipe import Recipe
from climate_vit.training.replay import Replay
from climate_vit.training.samples import Batch, Samples


def reconstruction(
    stepper: Stepper, batch: Batch, samples: Samples, share: float, random: np.random.Generator
) -> tuple[Tensor, Tensor]:
    """Hide random patches. Returns the error on them, and that of guessing the mean there.

    Both are (sample, channel, row, column) and zero elsewhere.
    """
    patches, history = stepper.network.patches, batch.history
    count = patches.tokens.size
    ranks = random.random((len(history), count)).argsort(1)
    tokens = torch.from_numpy(ranks < max(round(share * count), 1)).to(history.device)
    hidden = tokens[:, patches.scatter // patches.owned].unflatten(1, history.shape[-2:])
    state = stepper(history, batch.starts, batch.intervals, samples.calendar, hidden=hidden)[:, -1]
    truth, where = history[:, -1], hidden[:, None]
    return torch.where(where, state - truth, 0.0), torch.where(where, stepper.mean - truth, 0.0)


class Objective(nn.Module):
    """`learnt` is the first channel that is trained; those before it belong to a frozen model."""

    weights: Tensor

    def __init__(
        self, stepper: Stepper, samples: Samples, recipe: Recipe, seed: int, learnt: int = 0
    ) -> None:
        super().__init__()
        self.samples, self.recipe, self.seed, self.learnt = samples, recipe, seed, learnt
        channels = stepper.card.channels[learnt:]
        self.error = AreaError(stepper)
        self.balance = Balance(recipe.rollout, len(channels))
        self.replay = Replay(samples, recipe.replay)
        self.register_buffer("weights", channel_weights(channels, recipe.channel_weights), False)

    def forward(self, stepper: Stepper, batch: Batch) -> tuple[Tensor, Tensor]:
        """The loss, and the (step, channel) errors behind it."""
        errors = self._errors(stepper, batch).mean(0)[:, self.learnt :]
        terms = self.balance(errors) if self.recipe.loss == "balanced" else errors
        return (terms * self.weights).sum(1).mean(), errors.detach()

    def _errors(self, stepper: Stepper, batch: Batch) -> Tensor:
        """(sample, step, channel)."""
        recipe, absolute = self.recipe, self.recipe.loss == "mae"
        random = np.random.default_rng([self.seed, batch.occasion.number, 1])
        if recipe.objective == "masked":
            difference, _ = reconstruction(stepper, batch, self.samples, recipe.mask_share, random)
            return torch.div(
                self.error(difference[:, None], stepper.spread, absolute), recipe.mask_share
            )
        ages = torch.ones_like(batch.starts)
        if batch.occasion.rollout == 1:
            differences = self._all_positions(stepper, batch)
        elif recipe.replay:
            batch, ages = self.replay.take(batch, random)
            states = self._rollout(stepper, batch)
            self.replay.put_back(states[:, 0])
            differences = states - batch.future
        else:
            differences = self._rollout(stepper, batch) - batch.future
            if recipe.target == "increment":
                differences = torch.cat([differences[:, :1], differences.diff(dim=1)], 1)
        unit = stepper.spread
        if not (stepper.card.architecture.predicts_state or self.learnt):
            unit = stepper.change_over(batch.intervals)[:, None]
        # Old forecasts in a replayed batch have large errors, which must not drown the young ones.
        errors: Tensor = self.error(differences, unit, absolute) / ages[:, None, None]
        return errors.mean(1, keepdim=True) if batch.occasion.rollout == 1 else errors

    def _all_positions(self, stepper: Stepper, batch: Batch) -> Tensor:
        """One step from true states: from every position at once, if the model takes a sequence."""
        truth = torch.cat([batch.history, batch.future], 1)
        time = batch.starts + batch.future.shape[1] * batch.intervals
        states: Tensor = stepper(truth[:, :-1], time, batch.intervals, self.samples.calendar)
        return states - truth[:, -states.shape[1] :]

    def _rollout(self, stepper: Stepper, batch: Batch) -> Tensor:
        steps, calendar = batch.future.shape[1], self.samples.calendar
        states = stepper.rollout(batch.history, batch.starts, steps, calendar, batch.intervals)
        return torch.stack(list(states), 1)
