"""The Lightning module: one update, and all that the next one depends on."""

import copy
from collections.abc import Sequence
from typing import Any

import lightning
import numpy as np
import torch
from torch import Tensor, nn

from climate_vit.model.devices import has_fast_bf16
from climate_vit.model.step.stepper import Stepper
from climate_vit.parallel.group import ProcessGroup
from climate_vit.training.batches.samples import Batch
from climate_vit.training.losses.objective import Objective
from climate_vit.training.optimisation.acceleration import accelerate
from climate_vit.training.optimisation.average import Average
from climate_vit.training.optimisation.optimiser import Muon, optimiser
from climate_vit.training.optimisation.shards import assign, collected, shard
from climate_vit.training.recipe import Recipe


class Forecasting(lightning.LightningModule):
    """A stepper and an objective for each data set. The steppers share their weights.

    `best` is a plain copy in main memory, on rank zero alone, for the weights to be saved.
    """

    average: Average
    muon: Muon

    def __init__(
        self,
        steppers: Sequence[Stepper],
        objectives: Sequence[Objective],
        recipe: Recipe,
        process_group: ProcessGroup,
    ) -> None:
        super().__init__()
        self.best: list[Stepper] = (
            copy.deepcopy(list(steppers)) if process_group.is_rank_zero else []
        )
        self.models, self.goals = list(steppers), list(objectives)
        self.steppers, self.objectives = nn.ModuleList(steppers), nn.ModuleList(objectives)
        self.recipe, self.process_group, self.update = recipe, process_group, 0

    def configure_model(self) -> None:
        for stepper in self.models:
            accelerate(stepper, self.recipe)
            if self.device_mesh is not None:
                shard(stepper, self.device_mesh["data_parallel"])

    def configure_optimizers(self) -> torch.optim.Optimizer:
        device = self.trainer.strategy.root_device
        low = has_fast_bf16(device) and self.trainer.precision != "32-true"
        self.average = Average(self.steppers)
        self.muon = optimiser(self.steppers, self.recipe, torch.bfloat16 if low else torch.float32)
        return self.muon

    def training_step(self, batch: Batch, _: int) -> dict[str, Tensor]:
        info = batch.info
        for group in self.muon.param_groups:
            group["lr"] = self.recipe.rate_at(info.progress)
        stepper, objective = self.models[info.data_set], self.goals[info.data_set]
        if stepper.card.architecture.dropout or stepper.card.architecture.drop_path:
            random = np.random.default_rng(
                [objective.seed, info.number, 2, self.process_group.rank]
            )
            torch.manual_seed(random.integers(2**62))
        loss, errors = objective(stepper, batch)
        return {"loss": loss, "errors": errors}

    def optimizer_step(self, *args: Any, **kwargs: Any) -> None:
        super().optimizer_step(*args, **kwargs)
        self.average.update(self.update)
        self.update += 1

    def keep_as_best(self) -> None:
        """The model's present weights."""
        weights = collected(self.steppers.parameters(), self.process_group.is_rank_zero)
        assign(nn.ModuleList(self.best).parameters(), weights)

    def _tensors(self) -> list[Tensor]:
        balances = [objective.balance.running for objective in self.goals]
        stored = self.steppers.state_dict(keep_vars=True).values()
        return [*dict.fromkeys(stored), *self.average.weights, *balances]

    def snapshot(self) -> dict[str, Any]:
        """Complete on rank zero. It does not depend on the devices or the strategy."""
        return {
            "update": self.update,
            "tensors": collected(self._tensors(), self.process_group.is_rank_zero),
            "best": nn.ModuleList(self.best).state_dict(),
            "optimiser": self.muon.snapshot(self.process_group.is_rank_zero),
            "replays": [objective.replay.snapshot() for objective in self.goals],
            "precision": self.trainer.precision_plugin.state_dict(),
        }

    def restore(self, snapshot: dict[str, Any]) -> None:
        self.update = snapshot["update"]
        assign(self._tensors(), snapshot["tensors"])
        if self.best:
            nn.ModuleList(self.best).load_state_dict(snapshot["best"])
        self.muon.restore(snapshot["optimiser"])
        for objective, entries in zip(self.goals, snapshot["replays"], strict=True):
            objective.replay.restore(entries)
        if snapshot["precision"]:
            self.trainer.precision_plugin.load_state_dict(snapshot["precision"])
