"""Watches a run: logs it, validates it, keeps its best model, and stops it if it diverges."""

import copy
import math
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import lightning
import torch
from torch import Tensor

from climate_vit.console import log
from climate_vit.model.file import save_model
from climate_vit.model.reach import MIXED_SEQUENCES
from climate_vit.times import format_duration
from climate_vit.training.budget import Budget
from climate_vit.training.lora import merged
from climate_vit.training.module import Forecasting
from climate_vit.training.samples import Batch
from climate_vit.training.validation import RANKING_EVERY, Validation

VALIDATIONS = 5


class Monitor(lightning.Callback):
    """The model file always holds the best validated weights.

    A score is the RMSE over that of the `baseline`, averaged over leads, channels and data sets.
    """

    def __init__(
        self,
        module: Forecasting,
        validations: Sequence[Validation],
        budget: Budget,
        path: Path,
        show: Callable[..., None],
    ) -> None:
        self.module, self.validations, self.budget = module, validations, budget
        self.path, self.show = path, show
        self.baseline = "the mean" if module.recipe.objective == "masked" else "persistence"
        self.best, self.best_step, self.score = math.inf, 0, math.nan
        self.diverged_at: int | None = None
        self._last_finite: dict[str, Tensor] = {}
        self._best_weights: dict[str, Tensor] = {}
        self._errors: list[Tensor] = []
        self._validated, self._validated_step = 0, -1
        architecture = module.averaged[0].card.architecture
        self._ranks = len(architecture.intervals) > 1 and module.recipe.objective == "forecast"
        # What the end of the run costs, in validations.
        passes = sum(1 / stride for stride in architecture.intervals)
        self._ending = 1 + self._ranks * MIXED_SEQUENCES / passes / RANKING_EVERY

    def on_fit_start(self, trainer: lightning.Trainer, _: lightning.LightningModule) -> None:
        began = self.budget.elapsed
        self._validate(trainer)
        self.budget.begin_updates(reserve=self._ending * (self.budget.elapsed - began))

    def on_train_batch_end(
        self,
        trainer: lightning.Trainer,
        _: lightning.LightningModule,
        outputs: Any,
        batch: Batch,
        index: int,
    ) -> None:
        self._errors.append(torch.stack([outputs["errors"][0].mean(), outputs["errors"].mean()]))
        part = int(batch.occasion.progress * VALIDATIONS)
        # Reading a loss waits for the device, so it is done only now and then.
        if index == 0 or part > self._validated or len(self._errors) >= trainer.log_every_n_steps:
            self._log_losses(trainer, batch)
        if part > self._validated and self.diverged_at is None:
            self._validated = part
            self._validate(trainer)

    def on_train_end(self, trainer: lightning.Trainer, _: lightning.LightningModule) -> None:
        if not self._weights_are_finite():
            self.diverged_at = self.diverged_at or trainer.global_step
        if self.diverged_at is not None:
            if not self._last_finite:
                return
            self.module.average.load_state_dict(self._last_finite)
        if trainer.global_step != self._validated_step:
            self._validate(trainer)
        if self._ranks:
            self.module.average.load_state_dict(self._best_weights)
            for stepper, validation in zip(self.module.averaged, self.validations, strict=True):
                stepper.card.ranking[:] = validation.ranking(stepper)
            save_model(merged(self.module.averaged), self.path)

    def _weights_are_finite(self) -> bool:
        norm = torch.nn.utils.get_total_norm(list(self.module.average.parameters()))
        return bool(norm.isfinite())

    def _log_losses(self, trainer: lightning.Trainer, batch: Batch) -> None:
        first, whole = torch.stack(self._errors).mean(0).tolist()
        self._errors.clear()
        if not (math.isfinite(whole) and self._weights_are_finite()):
            self.diverged_at, trainer.should_stop = self.diverged_at or trainer.global_step, True
            return
        self._last_finite = copy.deepcopy(self.module.average.state_dict())
        _, progress, rollout, _ = batch.occasion
        rate = self.module.recipe.rate_at(progress)
        self._log(trainer, {"loss": first, "rollout_loss": whole, "rollout": rollout, "lr": rate})
        update = trainer.global_step
        self.show(
            progress, f"update {update}, loss {first:.4f}, rollout {rollout}, val {self.score:.3f}"
        )

    def _validate(self, trainer: lightning.Trainer) -> None:
        steppers, update = self.module.averaged, trainer.global_step
        pairs = [v.rmse(stepper) for v, stepper in zip(self.validations, steppers, strict=True)]
        ratios = [torch.where(baseline > 0, own / baseline, 1.0).mean() for own, baseline in pairs]
        self.score, self._validated_step = float(torch.stack(ratios).mean()), update
        card, rmse = steppers[0].card, pairs[0][0]
        lead = format_duration(len(rmse) * card.step)
        names = [f"val_rmse_{channel}_{lead}" for channel in card.channels[-rmse.shape[1] :]]
        last = dict(zip(names, rmse[-1].tolist(), strict=True))
        self._log(trainer, {"val_score": self.score, **last})
        if update:
            log.info(f"Update {update}: validation RMSE {self.score:.3f} of {self.baseline}")
        # A sane trained state replaces the untrained one even if it scores worse.
        first_trained = (
            self.best_step == 0 and self.diverged_at is None and self.score < 2 * self.best
        )
        if self.score < self.best or first_trained or not update:
            self.best, self.best_step = self.score, update
            if self._ranks:
                self._best_weights = copy.deepcopy(self.module.average.state_dict())
            save_model(merged(steppers), self.path)

    def _log(self, trainer: lightning.Trainer, metrics: dict[str, float]) -> None:
        for logger in trainer.loggers:
            row = {"seconds": round(self.budget.elapsed, 2), **metrics}
            logger.log_metrics(row, trainer.global_step)
            logger.save()
