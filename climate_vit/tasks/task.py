"""The questions that the sampler, trainer, sizing rules, scorer and rollout ask of a task."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from typing import Any, ClassVar, NamedTuple

import numpy as np
import torch
from torch import Tensor

from climate_vit.errors import InputError
from climate_vit.model.architecture import Architecture
from climate_vit.model.network import noise
from climate_vit.model.step.stepper import Stepper
from climate_vit.options.training_keys import Recipe
from climate_vit.parallel.group import ProcessGroup
from climate_vit.selection.task_data import TaskData
from climate_vit.tasks.samples import Batch, BatchInfo, Draw, Samples

TASKS: dict[str, type["Task"]] = {}


class Pair(NamedTuple):
    """A prediction and its truth, as physical (sample, channel, row, column) maps.

    prediction: of an ensemble, every sample of the first member, and then those of the next
    time: the (sample,) valid time
    unit: what counts as an error of 1 in the loss, by (channel,) or (sample, channel)
    divisor: of the loss, as a number or by (sample, 1)
    """

    prediction: Tensor
    truth: Tensor
    time: Tensor
    unit: Tensor
    divisor: Tensor | float = 1.0


class Members(NamedTuple):
    """The ensemble members to predict for each sample. `labels` seed their noise."""

    size: int = 1
    labels: tuple[int, ...] = ()

    def inputs(self, batch: Batch) -> tuple[Batch, Tensor | None]:
        """The batch with its inputs repeated for each member, and the noise key of each input."""
        if self.size == 1:
            return batch, None
        device = batch.starts.device
        members = torch.arange(self.size, device=device)[:, None]
        places = batch.share.padded.start + torch.arange(len(batch.starts), device=device)
        repeated = batch._replace(
            history=torch.cat([batch.history] * self.size),
            starts=batch.starts.repeat(self.size),
            intervals=batch.intervals.repeat(self.size),
        )
        return repeated, noise.key(*self.labels, members, places).flatten()

    def split(self, prediction: Tensor) -> Tensor:
        """An ensemble's prediction with a leading member axis; a single one as it is."""
        return prediction if self.size == 1 else prediction.unflatten(0, (self.size, -1))


class Task(TaskData, ABC):
    """What is predicted from what. The class states facts; an instance serves one set of samples.

    baselines: those that the scorer sets beside the model, where they apply to the data
    validation_baselines: each name with its words in messages; the first is the reference
    rolls_out: whether a prediction is the next input, so that the model has leads
    needs_patches: whether it reads `model.patch_size`, whatever the network
    model_keys: the `model.*` keys that can have only one value
    """

    baselines: ClassVar[tuple[str, ...]] = ()
    validation_baselines: ClassVar[Mapping[str, str]]
    rolls_out: ClassVar[bool] = False
    needs_patches: ClassVar[bool] = False
    model_keys: ClassVar[Mapping[str, Any]] = {}

    def __init_subclass__(cls) -> None:
        if hasattr(cls, "name"):
            TASKS.setdefault(cls.name, cls)

    def __init__(self, samples: Samples, recipe: Recipe, process_group: ProcessGroup) -> None:
        self.samples, self.recipe, self.process_group = samples, recipe, process_group

    @classmethod
    def check(cls, recipe: Recipe) -> None:
        """Refuse `train.*` keys that the task cannot obey."""
        if not cls.rolls_out and (recipe.rollout > 1 or recipe.tune == "decoder"):
            raise InputError(
                f"train.objective={cls.name} predicts one state: it has no rollouts or decoders. "
                "Leave out train.rollout and train.tune=decoder."
            )

    @classmethod
    def require_rollouts(cls) -> None:
        if not cls.rolls_out:
            raise InputError(
                f"This model was trained with train.objective={cls.name} and cannot forecast. "
                "Fine-tune it first: climate-vit train DATA init=MODEL --out RUN."
            )

    def future_steps(self, architecture: Architecture, info: BatchInfo) -> int:
        """The number of states after its start that a training sample holds."""
        return architecture.forced_steps

    def draw(
        self, architecture: Architecture, info: BatchInfo, random: np.random.Generator
    ) -> Draw:
        """The times of a training batch: a start and an interval for each sample."""
        steps, strides = self.future_steps(architecture, info), np.array(architecture.strides)
        has_samples = self.samples.count(steps * strides) > 0
        chances = strides ** -float(self.recipe.lead_decay) * has_samples
        size = self.recipe.batch_size_at(info.rollout)
        strides = random.choice(strides, size, p=chances / chances.sum())
        starts = self.samples.choose(steps * strides, random)
        return Draw(starts, steps, strides, self.process_group.share(size), info)

    def read(self, draw: Draw) -> Batch:
        """The fields of a batch, on the grid that the network sees. It may run in a worker."""
        return self.samples[draw]

    @abstractmethod
    def loss_pairs(
        self, stepper: Stepper, batch: Batch, members: Members, random: np.random.Generator
    ) -> Iterator[Pair]:
        """The pairs whose error training minimises, one for each step."""

    def validation_pairs(self, stepper: Stepper, batch: Batch, members: Members) -> Iterator[Pair]:
        """The pairs that validation scores. The batch holds no future states: read them here."""
        return self.loss_pairs(stepper, batch, members, np.random.default_rng(0))

    @abstractmethod
    def baseline(self, name: str, stepper: Stepper, batch: Batch, time: Tensor) -> Tensor:
        """What one of the `validation_baselines` predicts for the pair that is valid at `time`."""

    def snapshot(self) -> dict[int, Any]:
        """What this rank keeps from one batch to the next, for a checkpoint."""
        return {}

    def restore(self, snapshot: Mapping[int, Any]) -> None:
        """Continue from the merged snapshots of all ranks."""
