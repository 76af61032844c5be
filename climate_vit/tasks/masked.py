"""Masked pre-training (He et al. 2022): the hidden patches of a state from the visible ones."""

import math
from collections.abc import Iterator
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor

from climate_vit.errors import InputError
from climate_vit.model.step.stepper import RolloutInputs, Stepper
from climate_vit.options.training_keys import Recipe
from climate_vit.selection.task_data import MaskedData
from climate_vit.tasks.samples import Batch
from climate_vit.tasks.task import Members, Pair, Task


class MaskedPretraining(MaskedData, Task):
    """Reconstructs the newest state, of which `train.mask_share` is hidden."""

    validation_baselines: ClassVar = {"climatology": "the mean of the training period"}
    needs_patches = True

    @classmethod
    def check(cls, recipe: Recipe) -> None:
        super().check(recipe)
        if recipe.ensemble:
            raise InputError(
                "train.ensemble=true does not go with masked pre-training. Add it when you "
                "fine-tune the model."
            )

    def loss_pairs(
        self, stepper: Stepper, batch: Batch, members: Members, random: np.random.Generator
    ) -> Iterator[Pair]:
        hidden, truth = self._hidden(stepper, batch, random), batch.history[:, -1]
        inputs = RolloutInputs(forcings=self.samples.forcings, training=True)
        state = stepper.reconstruct(
            batch.history, batch.starts, batch.intervals, self.samples.calendar, hidden, inputs
        )
        state = torch.where(hidden[:, None], state, truth)
        yield Pair(state, truth, batch.starts, stepper.std, self.recipe.mask_share)

    def baseline(self, name: str, stepper: Stepper, batch: Batch, time: Tensor) -> Tensor:
        hidden = self._hidden(stepper, batch, np.random.default_rng(0))  # as in validation_pairs
        climatology = stepper.normal(time, self.samples.calendar)
        return torch.where(hidden[:, None], climatology, batch.history[:, -1])

    def _hidden(self, stepper: Stepper, batch: Batch, random: np.random.Generator) -> Tensor:
        """(sample, row, column): the cells of randomly chosen patches."""
        side, (rows, columns) = stepper.card.architecture.patch_size, stepper.card.grid.shape
        shape = math.ceil(rows / side), math.ceil(columns / side)
        count = math.prod(shape)
        ranks = random.random((batch.share.total, count))[batch.share.padded].argsort(1)
        patches = torch.from_numpy(ranks < max(round(self.recipe.mask_share * count), 1))
        patches = patches.to(stepper.device).view(-1, *shape)
        return patches.repeat_interleave(side, 1).repeat_interleave(side, 2)[:, :rows, :columns]
