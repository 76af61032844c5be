"""Watches a run: logs it, validates it, keeps its best model, and stops it if it diverges."""

import copy
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import lightning
import torch
from torch import Tensor

from climate_vit.console import log
from climate_vit.model.file import save_model
from climate_vit.times import format_duration
from climate_vit.training.budget import Budget
from climate_vit.training.module import Forecasting
from climate_vit.training.samples import Batch
from climate_vit.training.validation import Validation

VALIDATIONS = 5


class Monitor(lightning.Callback):
    """The model file always holds the best validated weights.

    A score is the rollout RMSE over that of persistence, averaged over leads and channels.
    """

    def __init__(
        self,
        module: Forecasting,
        validation: Validation,
        budget: Budget,
        path: Path,
        show: Callable[..., None],
    ) -> None:
        self.module, self.validation, self.budget = module, validation, budget
        self.path, self.show = path, show
        self.best, self.best_step, self.score = math.inf, 0, math.nan
        self.diverged_at: int | None = None
        self._persistence: Tensor | None = None
        self._last_finite: dict[str, Tensor] = {}
        self._errors: list[Tensor] = []
        self._validated, self._validated_step = 0, -1

    def on_fit_start(self, trainer: lightning.Trainer, _: lightning.LightningModule) -> None:
        began = self.budget.elapsed
        self._validate(trainer)
        # The last validation and its save take as long as this one.
        self.budget.begin_updates(reserve=self.budget.elapsed - began)

    def on_train_batch_end(
        self,
        trainer: lightning.Trainer,
        _: lightning.LightningModule,
        outputs: Any,
        batch: Batch,
        index: int,
    ) -> None:
        self._errors.append(torch.stack([outputs["errors"][0].mean(), outputs["errors"].mean()]))
        due = int(batch.progress * VALIDATIONS) > self._validated
        # Reading a loss waits for the device, so it is done only now and then.
        if index == 0 or due or len(self._errors) >= trainer.log_every_n_steps:
            self._log_losses(trainer, batch)
        if due and self.diverged_at is None:
            self._validated = int(batch.progress * VALIDATIONS)
            self._validate(trainer)

    def on_train_end(self, trainer: lightning.Trainer, _: lightning.LightningModule) -> None:
        if not self._weights_are_finite():
            self.diverged_at = self.diverged_at or trainer.global_step
        if self.diverged_at is not None:
            if not self._last_finite:
                return
            self.module.averaged.load_state_dict(self._last_finite)
        if trainer.global_step != self._validated_step:
            self._validate(trainer)

    def _weights_are_finite(self) -> bool:
        return bool(
            torch.nn.utils.get_total_norm(list(self.module.averaged.parameters())).isfinite()
        )

    def _log_losses(self, trainer: lightning.Trainer, batch: Batch) -> None:
        first, whole = torch.stack(self._errors).mean(0).tolist()
        self._errors.clear()
        if not (math.isfinite(whole) and self._weights_are_finite()):
            self.diverged_at, trainer.should_stop = self.diverged_at or trainer.global_step, True
            return
        self._last_finite = copy.deepcopy(self.module.averaged.state_dict())
        rate = self.module.recipe.rate_at(batch.progress)
        steps = batch.future.shape[1]
        self._log(trainer, {"loss": first, "rollout_loss": whole, "rollout": steps, "lr": rate})
        self.show(
            batch.progress,
            f"update {trainer.global_step}, loss {first:.4f}, rollout {steps}, val {self.score:.3f}",
        )

    def _validate(self, trainer: lightning.Trainer) -> None:
        stepper = self.module.averaged
        rmse = self.validation.rmse(stepper, self.module.error)
        if self._persistence is None:
            self._persistence = rmse  # the untrained model is persistence
        ratios = torch.where(self._persistence > 0, rmse / self._persistence, 1.0)
        self.score, self._validated_step = float(ratios.mean()), trainer.global_step
        lead = format_duration(self.validation.steps * stepper.card.step)
        names = [f"val_rmse_{channel}_{lead}" for channel in stepper.card.channels]
        self._log(
            trainer, {"val_score": self.score, **dict(zip(names, rmse[-1].tolist(), strict=True))}
        )
        if trainer.global_step:
            log.info(
                f"Update {trainer.global_step}: validation RMSE {self.score:.3f} of persistence"
            )
        # Any finite trained model replaces the untrained one, which forecasts nothing.
        if self.score < self.best or (math.isfinite(self.score) and self._replaces_untrained()):
            self.best, self.best_step = self.score, trainer.global_step
            save_model(stepper, self.path)

    def _replaces_untrained(self) -> bool:
        return self.best_step == 0 and self.diverged_at is None and self.score < 2

    def _log(self, trainer: lightning.Trainer, metrics: dict[str, float]) -> None:
        for logger in trainer.loggers:
            logger.log_metrics(
                {"seconds": round(self.budget.elapsed, 2), **metrics}, trainer.global_step
            )
            logger.save()
