"""The training loss of one dataset: the task's pairs, their errors, and a weighted sum."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import torch
from torch import Tensor, nn

from climate_vit.channels import Channel
from climate_vit.data.conventions.bounds import is_skewed
from climate_vit.errors import InputError, listing
from climate_vit.model.columns import columns_of
from climate_vit.model.step.stepper import Stepper
from climate_vit.tasks.samples import Batch
from climate_vit.tasks.task import Members, Pair, Task
from climate_vit.training.losses.errors import Area, LossCase, TextureCrps, error_named
from climate_vit.training.losses.rain import distribution_error
from climate_vit.training.losses.rollout_crps import RolloutCrps
from climate_vit.training.losses.stability import instability

_MEMBERS = 2  # of each sample of an ensemble: the fewest that give a fair CRPS
_PENALTY_EVERY = 5  # batches; in each it would cost a small network 4 % of its time
_BALANCE_MEMORY = 0.95
_AURORA_SURFACE = {"t2m": 3.5, "u10": 0.77, "v10": 0.66, "msl": 1.6}
_AURORA = _AURORA_SURFACE | {"z": 3.5, "q": 0.8, "t": 1.7, "u": 0.87, "v": 0.6}


class Objective(nn.Module):
    """The loss of a task on the `trained` channels: all outputs but those of a frozen model."""

    weights: Tensor

    def __init__(self, stepper: Stepper, task: Task, trained: Sequence[Channel], seed: int) -> None:
        super().__init__()
        self.task, self.recipe, self.seed = task, task.recipe, seed
        self.trained, self.trained_columns = trained, columns_of(trained, stepper.card.channels)
        self.area, self.error = Area(stepper), error_named(self.recipe.loss)
        rain = [channel for channel in trained if is_skewed(channel)]
        self.rain_columns = columns_of(rain, stepper.card.channels)
        self.matches_rain = bool(rain and self.recipe.rain_matching)
        self.balance = Balance(self.recipe.rollout, len(trained))
        weights = channel_weights(trained, self.recipe.channel_weights, self.recipe.weights)
        self.register_buffer("weights", weights, persistent=False)

    def forward(self, stepper: Stepper, batch: Batch) -> tuple[Tensor, Tensor]:
        """This rank's loss, and the (step, channel) errors of the whole batch.

        The mean of the ranks' gradients is that of the whole batch, however it is divided.
        """
        process_group = self.task.process_group
        penalty: Tensor | float = 0.0
        if self.recipe.stability and batch.info.number % _PENALTY_EVERY == 0:
            penalty = _PENALTY_EVERY * self.recipe.stability * instability(stepper)
        errors = self.errors(stepper, batch).mean(0)[:, self.trained_columns]
        errors = errors * batch.share.count / batch.share.total
        of_all_ranks = process_group.sum(errors)
        terms = self.balance(errors, of_all_ranks) if self.recipe.balance else errors
        loss = process_group.size * (terms * self.weights).sum(1).mean()
        return loss + penalty, of_all_ranks

    def errors(self, stepper: Stepper, batch: Batch) -> Tensor:
        """The (sample, step, channel) errors of the task's pairs."""
        recipe, info = self.recipe, batch.info
        members, error = Members(), self.error
        if recipe.ensemble and info.progress >= recipe.noiseless_share:
            members = Members(_MEMBERS, (self.seed, info.number))
            error = RolloutCrps() if self.task.rolls_out else TextureCrps()
        random = np.random.default_rng([self.seed, info.number, 1])
        pairs = self.task.loss_pairs(stepper, batch, members, random)
        if error.needs_anomalies:
            pairs = (self._as_anomalies(stepper, pair, members) for pair in pairs)
        if recipe.target == "increment" and info.rollout > 1:
            pairs = _increments(pairs)
        errors = []
        for pair in pairs:
            case = LossCase(members.split(pair.prediction), pair.truth, pair.unit, self.area)
            found = error(case)
            if self.matches_rain and members.size == 1:  # the CRPS sees distributions itself
                found = found + recipe.rain_matching * distribution_error(case, self.rain_columns)
            errors.append(found / pair.divisor)
            del pair, case  # before the next step makes its own
        by_step = torch.stack(errors, 1)
        return by_step.mean(1, keepdim=True) if info.rollout == 1 else by_step

    def _as_anomalies(self, stepper: Stepper, pair: Pair, members: Members) -> Pair:
        normal = stepper.normal(pair.time, self.task.samples.calendar)
        anomalies = (members.split(pair.prediction) - normal).reshape(pair.prediction.shape)
        return pair._replace(prediction=anomalies, truth=pair.truth - normal)


def _increments(pairs: Iterator[Pair]) -> Iterator[Pair]:
    """The first pair, and then the change from each to the next."""
    previous = next(pairs)
    yield previous
    for pair in pairs:
        change = pair.prediction - previous.prediction
        yield pair._replace(prediction=change, truth=pair.truth - previous.truth)
        previous = pair


def channel_weights(channels: Sequence[Channel], kind: str, factors: Mapping[str, float]) -> Tensor:
    """The weights of `kind`, times the `factors` by channel name. They sum to 1.

    pressure (Stormer): a variable's levels share a weight of 1 in proportion to their pressure;
        `t2m` has 1, and any other surface field 0.1
    aurora: a weight for each variable, shared among its levels, and a quarter of it at the surface
    """
    levels = defaultdict(list)
    for channel in channels:
        levels[channel.variable].append(channel.level or 0)

    def weight(channel: Channel) -> float:
        name, level = channel.variable, channel.level
        if kind == "pressure" and level:
            return level / sum(levels[name])
        if kind == "pressure":
            return 1.0 if name == "t2m" else 0.1
        if kind == "aurora":
            return _AURORA.get(name, 1.0) / (len(levels[name]) if level else 4)
        return 1.0

    weights = [weight(channel) * factors.get(channel.name, 1.0) for channel in channels]
    if not any(weights):
        raise InputError(f"train.weights is 0 for all of {listing(channels)}. Raise one of them.")
    return torch.tensor([each / sum(weights) for each in weights])


class Balance(nn.Module):
    """Divides each channel's error at each step by its own running mean.

    A gain of 1 % then counts the same at every lead and in every channel, however easy it is.
    """

    running: Tensor

    def __init__(self, steps: int, channels: int) -> None:
        super().__init__()
        self.register_buffer("running", torch.zeros(steps, channels))

    def forward(self, errors: Tensor, now: Tensor) -> Tensor:
        """(step, channel) in and out. `now` holds the errors of the whole batch, on all ranks."""
        running = self.running[: len(errors)]
        running.copy_(torch.where(running > 0, running.lerp(now, 1 - _BALANCE_MEMORY), now))
        return errors / running.clamp(min=1e-8)
