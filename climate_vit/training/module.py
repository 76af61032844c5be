"""The Lightning module: one update, and the running average of the weights."""

import copy
from typing import Any

import lightning
import torch
from timm.utils import ModelEmaV3

from climate_vit.model.devices import has_fast_bf16
from climate_vit.model.step import Stepper
from climate_vit.times import Calendar
from climate_vit.training.loss import BalancedLoss, RolloutError
from climate_vit.training.optimiser import optimiser
from climate_vit.training.recipe import Recipe
from climate_vit.training.samples import Batch

_AVERAGED_SHARE = 0.04  # the average reaches back over this share of the updates so far


class Forecasting(lightning.LightningModule):
    """`averaged` is the model that is validated and saved."""

    def __init__(self, stepper: Stepper, recipe: Recipe, calendar: Calendar) -> None:
        super().__init__()
        self.stepper, self.recipe = stepper, recipe
        self.error = RolloutError(stepper, calendar)
        self.loss = BalancedLoss(recipe.rollout, len(stepper.card.channels))
        self.average = ModelEmaV3(
            stepper.network,
            use_warmup=True,
            warmup_gamma=1 / _AVERAGED_SHARE,
            warmup_power=1.0,
            exclude_buffers=True,
        ).requires_grad_(False)
        self.averaged = copy.deepcopy(stepper, {id(stepper.network): self.average.module})

    def configure_optimizers(self) -> torch.optim.Optimizer:
        dtype = torch.bfloat16 if has_fast_bf16(self.device) else torch.float32
        recipe = self.recipe
        return optimiser(
            self.stepper.network, recipe.optimizer, recipe.lr, recipe.weight_decay, dtype
        )

    def training_step(self, batch: Batch, _: int) -> dict[str, torch.Tensor]:
        for group in self.trainer.optimizers[0].param_groups:
            group["lr"] = self.recipe.rate_at(batch.progress)
        errors = self.error(self.stepper, batch).mean(0)
        return {"loss": self.loss(errors), "errors": errors.detach()}

    def optimizer_step(self, *args: Any, **kwargs: Any) -> None:
        super().optimizer_step(*args, **kwargs)
        self.average.update(self.stepper.network, step=self.global_step)
