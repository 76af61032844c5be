"""Forecasting: the next states from the last few."""

from collections.abc import Iterator, Mapping
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor

from climate_vit.model.architecture import Architecture
from climate_vit.model.step import leads
from climate_vit.model.step.stepper import RolloutInputs, Stepper
from climate_vit.options.training_keys import Recipe
from climate_vit.parallel.group import ProcessGroup
from climate_vit.selection.task_data import ForecastData
from climate_vit.tasks.replay import Replay
from climate_vit.tasks.samples import Batch, BatchInfo, Samples
from climate_vit.tasks.task import Members, Pair, Task


class Forecasting(ForecastData, Task):
    """Trained on single steps and then on rollouts. Forcings are prescribed from the data."""

    baselines = (
        "persistence",
        "climatology",
        "damped_persistence",
        "training_mean",
        "climatology_ensemble",
        "no_rain",
    )
    validation_baselines: ClassVar = {
        "persistence": "persistence",
        "climatology": "the mean of the training period",
    }
    rolls_out = True

    def __init__(self, samples: Samples, recipe: Recipe, process_group: ProcessGroup) -> None:
        super().__init__(samples, recipe, process_group)
        self.replay = Replay(samples, recipe.replay, process_group.share(recipe.batch_size))

    def future_steps(self, architecture: Architecture, info: BatchInfo) -> int:
        if info.rollout == 1:
            return architecture.forced_steps
        return 1 if self.recipe.replay else info.rollout

    def loss_pairs(
        self, stepper: Stepper, batch: Batch, members: Members, random: np.random.Generator
    ) -> Iterator[Pair]:
        replays = self.recipe.replay > 0 and batch.info.rollout > 1
        ages = torch.ones_like(batch.starts)
        if replays:
            batch, ages = self.replay.take(batch, random)
        patch_size = stepper.card.architecture.patch_size
        shift = int(random.integers(patch_size)) if self.recipe.shift else 0
        states, truths = self._predict(stepper, batch, members, shift)
        unit = stepper.denormaliser.unit(batch.intervals)
        first_step = batch.future.shape[1] - truths.shape[1] + 1
        for step, truth in enumerate(truths.unbind(1), first_step):
            state = next(states)
            if replays:
                self.replay.put_back(state[: len(truth)])
            # Old forecasts in a replayed batch have large errors, which must not drown the rest.
            yield Pair(state, truth, batch.starts + step * batch.intervals, unit, ages[:, None])
            del state  # before the next step makes its own

    def _predict(
        self, stepper: Stepper, batch: Batch, members: Members, shift: int
    ) -> tuple[Iterator[Tensor], Tensor]:
        """Forecasts step by step, and their (sample, step, channel, row, column) truths."""
        own, keys = members.inputs(batch)
        forcings, early = self.samples.forcings_of(batch), stepper.card.early_limiter
        inputs = RolloutInputs(keys, shift, forcings, early_limiter=early, training=True)
        history, truths = stepper.prognostic(own.history), batch.future
        steps, calendar = truths.shape[1], self.samples.calendar
        if batch.info.rollout > 1:
            states = stepper.rollout(history, own.starts, steps, calendar, own.intervals, inputs)
            return states, truths
        if stepper.card.architecture.context > 1:
            # Teacher forcing: a sequence model predicts the successor of every true state.
            truths = torch.cat([batch.history, batch.future], 1)
            history = torch.cat([stepper.prognostic(truths[:, :-1])] * members.size)
        time = own.starts + steps * own.intervals
        decoded = stepper(history, time, own.intervals, calendar, inputs)
        return iter(decoded.unbind(1)), truths[:, -decoded.shape[1] :]

    def validation_pairs(self, stepper: Stepper, batch: Batch, members: Members) -> Iterator[Pair]:
        """A rollout. The truth is read one lead at a time, to save memory."""
        own, keys = members.inputs(batch)
        early = stepper.card.early_limiter
        inputs = RolloutInputs(keys, forcings=self.samples.forcings, early_limiter=early)
        history, steps = stepper.prognostic(own.history), self.recipe.val_steps
        calendar = self.samples.calendar
        states = leads.forecasts(stepper, history, own.starts, steps, calendar, "equal", inputs)
        for step in range(1, steps + 1):
            time = batch.starts + step * self.samples.step
            yield Pair(next(states), self.samples.truth(batch, step), time, stepper.std)

    def baseline(self, name: str, stepper: Stepper, batch: Batch, time: Tensor) -> Tensor:
        if name == "persistence":
            return batch.history[:, -1]
        return stepper.normal(time, self.samples.calendar)

    def snapshot(self) -> dict[int, Any]:
        return self.replay.snapshot()

    def restore(self, snapshot: Mapping[int, Any]) -> None:
        self.replay.restore(snapshot)
