"""What is minimised on one data set: the error of forecasts, or of reconstructions."""

import numpy as np
import torch
from torch import Tensor, nn

from climate_vit.model.network import noise
from climate_vit.model.step.stepper import RolloutInputs, Stepper
from climate_vit.parallel.group import ProcessGroup
from climate_vit.training.batches.replay import Replay
from climate_vit.training.batches.samples import Batch, Samples
from climate_vit.training.losses.errors import AreaError, Balance, channel_weights
from climate_vit.training.recipe import Recipe


def reconstruction(
    stepper: Stepper, batch: Batch, samples: Samples, share: float, random: np.random.Generator
) -> tuple[Tensor, Tensor]:
    """Hide random patches. Returns the error on them, and that of guessing the mean there.

    Both are (sample, channel, row, column) and zero elsewhere.
    """
    patches, history = stepper.network.patches, batch.history
    count = patches.tokens.size
    ranks = random.random((batch.share.total, count))[batch.share.padded].argsort(1)
    tokens = torch.from_numpy(ranks < max(round(share * count), 1)).to(history.device)
    hidden = tokens[:, patches.scatter // patches.owned].unflatten(1, history.shape[-2:])
    following = batch.starts + batch.intervals
    state = stepper(history, following, batch.intervals, samples.calendar, hidden=hidden)[:, -1]
    truth, where = history[:, -1], hidden[:, None]
    return torch.where(where, state - truth, 0.0), torch.where(
        where, stepper.usual(batch.starts, samples.calendar) - truth, 0.0
    )


def paired(batch: Batch, *labels: int) -> tuple[Batch, Tensor]:
    """The batch twice over, as two members, and the noise key of each sample."""
    count, device = len(batch.starts), batch.starts.device
    places = batch.share.padded.start + torch.arange(count, device=device)
    keys = noise.key(*labels, torch.arange(2, device=device)[:, None], places).flatten()
    history, future, starts, intervals = (torch.cat([part, part]) for part in batch[:4])
    return Batch(history, future, starts, intervals, batch.share, batch.info), keys


class Objective(nn.Module):
    """`learnt` is the first channel that is trained; those before it belong to a frozen model."""

    weights: Tensor

    def __init__(
        self,
        stepper: Stepper,
        samples: Samples,
        recipe: Recipe,
        seed: int,
        learnt: int,
        process_group: ProcessGroup,
    ) -> None:
        super().__init__()
        self.samples, self.recipe, self.seed, self.learnt = samples, recipe, seed, learnt
        channels = stepper.card.channels[learnt:]
        self.error = AreaError(stepper)
        self.balance = Balance(recipe.rollout, len(channels))
        self.replay = Replay(samples, recipe.replay, process_group)
        self.process_group = process_group
        self.register_buffer("weights", channel_weights(channels, recipe.channel_weights), False)

    def forward(self, stepper: Stepper, batch: Batch) -> tuple[Tensor, Tensor]:
        """This rank's loss, and the (step, channel) errors of the whole batch.

        The mean of the ranks' gradients is that of the whole batch, however it is divided.
        """
        share = batch.share
        errors = self._errors(stepper, batch).mean(0)[:, self.learnt :] * share.count / share.total
        everyones = self.process_group.sum(errors)
        terms = self.balance(errors, everyones) if self.recipe.loss == "balanced" else errors
        return self.process_group.size * (terms * self.weights).sum(1).mean(), everyones

    def _errors(self, stepper: Stepper, batch: Batch) -> Tensor:
        """(sample, step, channel)."""
        recipe, absolute = self.recipe, self.recipe.loss == "mae"
        random = np.random.default_rng([self.seed, batch.info.number, 1])
        if recipe.objective == "masked":
            difference, _ = reconstruction(stepper, batch, self.samples, recipe.mask_share, random)
            return self.error(difference[:, None], stepper.spread, absolute) / recipe.mask_share
        ages, replays = torch.ones_like(batch.starts), recipe.replay and batch.info.rollout > 1
        if replays:
            batch, ages = self.replay.take(batch, random)
        unit = stepper.spread
        if not (stepper.card.architecture.predicts_state or self.learnt):
            unit = stepper.change_over(batch.intervals)[:, None]
        keys = None
        if recipe.ensemble and batch.info.progress >= recipe.noiseless_share:
            batch, keys = paired(batch, self.seed, batch.info.number)
        turn = int(random.integers(stepper.card.architecture.patch_size)) * recipe.shift
        states, truth = self._forecasts(stepper, batch, RolloutInputs(keys, turn))
        differences = states - truth
        if replays:
            self.replay.put_back(states[:, 0])
        elif recipe.target == "increment" and batch.info.rollout > 1:
            differences = torch.cat([differences[:, :1], differences.diff(dim=1)], 1)
        if keys is not None:
            errors = self.error.crps(differences.unflatten(0, (2, -1)), unit, texture=True)
        else:
            errors = self.error(differences, unit, absolute)
        # Old forecasts in a replayed batch have large errors, which must not drown the young ones.
        errors = errors / ages[:, None, None]
        return errors.mean(1, keepdim=True) if batch.info.rollout == 1 else errors

    def _forecasts(
        self, stepper: Stepper, batch: Batch, rollout_inputs: RolloutInputs
    ) -> tuple[Tensor, Tensor]:
        """A rollout, or one step from true states: from every position, if it takes a sequence."""
        history, future, starts, intervals = batch[:4]
        steps, calendar = future.shape[1], self.samples.calendar
        if batch.info.rollout > 1:
            rollout = stepper.rollout(history, starts, steps, calendar, intervals, rollout_inputs)
            return torch.stack(list(rollout), 1), future
        if stepper.card.architecture.context > 1:
            future = torch.cat([history, future], 1)
            history = future[:, :-1]
        time = starts + steps * intervals
        states = stepper(history, time, intervals, calendar, rollout_inputs=rollout_inputs)
        return states, future[:, -states.shape[1] :]
