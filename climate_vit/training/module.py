"""The Lightning module: one update, and the running average of the weights."""

from collections.abc import Sequence
from typing import Any

import lightning
import torch
from timm.utils import ModelEmaV3
from torch import nn

from climate_vit.model.devices import has_fast_bf16
from climate_vit.model.step import Stepper
from climate_vit.training.objective import Objective
from climate_vit.training.optimiser import optimiser
from climate_vit.training.recipe import Recipe
from climate_vit.training.samples import Batch

_AVERAGED_SHARE = 0.04  # the average reaches back over this share of the updates so far


class Forecasting(lightning.LightningModule):
    """A stepper and an objective for each data set. The steppers share their weights."""

    def __init__(
        self, steppers: Sequence[Stepper], objectives: Sequence[Objective], recipe: Recipe
    ) -> None:
        super().__init__()
        self.steppers, self.objectives = nn.ModuleList(steppers), nn.ModuleList(objectives)
        self.recipe = recipe
        self.average = ModelEmaV3(
            self.steppers,
            use_warmup=True,
            warmup_gamma=1 / _AVERAGED_SHARE,
            warmup_power=1.0,
            exclude_buffers=True,
        ).requires_grad_(False)

    @property
    def averaged(self) -> list[Stepper]:
        """The model that is validated and saved."""
        return list(self.average.module)

    def configure_optimizers(self) -> torch.optim.Optimizer:
        dtype = torch.bfloat16 if has_fast_bf16(self.device) else torch.float32
        return optimiser(self.steppers, self.recipe, dtype)

    def training_step(self, batch: Batch, _: int) -> dict[str, torch.Tensor]:
        for group in self.trainer.optimizers[0].param_groups:
            group["lr"] = self.recipe.rate_at(batch.occasion.progress)
        number = batch.occasion.data_set
        loss, errors = self.objectives[number](self.steppers[number], batch)
        return {"loss": loss, "errors": errors}

    def optimizer_step(self, *args: Any, **kwargs: Any) -> None:
        super().optimizer_step(*args, **kwargs)
        self.average.update(self.steppers, step=self.global_step)
