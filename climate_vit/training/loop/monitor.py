"""Watches a run: logs it, validates it, saves it, and stops it if it diverges."""

import math
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import lightning
import torch
from torch import Tensor, nn

from climate_vit.console import log
from climate_vit.model.weights.file import save_model
from climate_vit.outputs import CHECKPOINTS, LOG_FILE, MODEL_FILE
from climate_vit.parallel.signals import on_signals
from climate_vit.times import format_duration
from climate_vit.training.batches.samples import Batch
from climate_vit.training.budget import Budget
from climate_vit.training.loop.calibration import calibrate, calibration_cost
from climate_vit.training.loop.checkpoints import Checkpoints
from climate_vit.training.loop.logbook import Logbook
from climate_vit.training.loop.module import Forecasting
from climate_vit.training.loop.validation import Validation
from climate_vit.training.optimisation.lora import merged
from climate_vit.training.optimisation.shards import assign, whole

VALIDATIONS = 5


@dataclass
class BestScore:
    """A score is the error over that of a baseline, averaged over leads, channels and data sets."""

    score: float = math.nan
    best: float = math.inf
    best_update: int = 0
    validated_part: int = 0
    validated_update: int = -1


class Monitor(lightning.Callback):
    """The model file always holds the best validated weights.

    `state` is a checkpoint to continue from. Signals are ours until `signals` closes.
    """

    def __init__(
        self,
        module: Forecasting,
        validations: Sequence[Validation],
        budget: Budget,
        run: Path,
        state: dict[str, Any] | None,
        show: Callable[..., None],
        signals: ExitStack,
    ) -> None:
        self.module, self.validations, self.budget = module, validations, budget
        self.run, self.state, self.show, self.signals = run, state, show, signals
        self.checkpoints, self.best_score = Checkpoints(run / CHECKPOINTS), BestScore()
        recipe, card = module.recipe, module.models[0].card
        self.metric = "CRPS" if recipe.ensemble else "RMSE"
        self.baseline = "the mean" if recipe.objective == "masked" else "persistence"
        self.diverged_at: int | None = None
        self._errors: list[Tensor] = []
        lead = format_duration(recipe.val_steps * card.step)
        trained = card.channels[module.goals[0].learnt :]
        self._columns = [f"val_{self.metric.lower()}_{channel}_{lead}" for channel in trained]

    def on_train_start(self, trainer: lightning.Trainer, _: lightning.LightningModule) -> None:
        # Only now, since Lightning has just installed a handler of its own.
        self.signals.enter_context(on_signals(self.ask_to_stop))

    def ask_to_stop(self, signal: int) -> None:
        self.budget.signal = int(signal)

    def on_fit_start(self, trainer: lightning.Trainer, _: lightning.LightningModule) -> None:
        module, budget = self.module, self.budget
        path = self.run / LOG_FILE if module.process_group.is_rank_zero else None
        self.logbook = Logbook(path, self._columns, trainer.loggers)
        self.logbook.cut_to(self.state["log_size"] if self.state else 0)
        if self.state:
            self._restore(self.state)
            self.state = None
            log.info(
                f"Continuing from update {module.update:,}, {budget.elapsed:.0f} s into the run"
            )
            return
        began = budget.elapsed
        self._validate()
        ending = 1 + calibration_cost(module.models[0].card, module.recipe)
        budget.begin_updates(reserve=ending * (budget.elapsed - began))
        budget.restore(module.process_group.gather(budget.state())[0])

    def on_train_batch_end(
        self,
        trainer: lightning.Trainer,
        _: lightning.LightningModule,
        outputs: Any,
        batch: Batch,
        index: int,
    ) -> None:
        self._errors.append(outputs["errors"])
        if (index + 1) % trainer.accumulate_grad_batches or self.diverged_at is not None:
            return
        info, update = batch.info, self.module.update
        part = int(info.progress * VALIDATIONS)
        validates = part > self.best_score.validated_part
        # Reading a loss waits for the device, so it is done only now and then.
        due = update == 1 or update % max(vars(trainer)["log_every_n_steps"], 1) == 0
        if due or validates:
            self._log_losses(batch)
        if (validates or info.saves) and not self._weights_are_finite():
            self.diverged_at = update
        if self.diverged_at is not None:
            trainer.should_stop = True
            return
        if validates:
            self.best_score.validated_part = part
            self._validate()
        if info.saves:
            self._save()

    def on_train_end(self, trainer: lightning.Trainer, _: lightning.LightningModule) -> None:
        module = self.module
        if not self._weights_are_finite():
            self.diverged_at = self.diverged_at or module.update
        if self.diverged_at is not None:
            if path := module.process_group.on_rank_zero(self.checkpoints.newest):
                module.restore(self.checkpoints.load(path)["module"])
                self._validate()
        elif self.budget.stopped_by:
            self._save()
        else:
            if module.update != self.best_score.validated_update:
                self._validate()
            self._save()
            self._calibrate()

    def _weights_are_finite(self) -> bool:
        return bool(whole(nn.utils.get_total_norm(self.module.average.weights)).isfinite())

    def _log_losses(self, batch: Batch) -> None:
        means = [torch.stack([errors[0].mean(), errors.mean()]) for errors in self._errors]
        first, overall = torch.stack(means).mean(0).tolist()
        self._errors.clear()
        update, progress, rollout = self.module.update, *batch.info[1:3]
        if not math.isfinite(overall):
            self.diverged_at = update
            return
        rate, score = self.module.recipe.rate_at(progress), self.best_score.score
        metrics = {"loss": first, "rollout_loss": overall, "rollout": rollout, "lr": rate}
        self.logbook.write(update, self.budget.elapsed, metrics)
        self.show(
            progress, f"update {update}, loss {first:.4f}, rollout {rollout}, val {score:.3f}"
        )

    def _validate(self) -> None:
        module, best_score, update = self.module, self.best_score, self.module.update
        with module.average.in_place():
            pairs = [
                v.errors(model) for v, model in zip(self.validations, module.models, strict=True)
            ]
            ratios = [torch.where(other > 0, own / other, 1.0).mean() for own, other in pairs]
            score = best_score.score = float(torch.stack(ratios).mean())
            best_score.validated_update = update
            # A sane trained state replaces the untrained one even if it scores worse.
            first_trained = best_score.best_update == 0 and self.diverged_at is None
            if score < best_score.best * (1 + first_trained) or not update:
                best_score.best, best_score.best_update = score, update
                module.keep_as_best()
                self._save_model()
        last = dict(zip(self._columns, pairs[0][0][-1].tolist(), strict=True))
        self.logbook.write(update, self.budget.elapsed, {"val_score": score, **last})
        if update:
            log.info(f"Update {update}: validation {self.metric} {score:.3f} of {self.baseline}")

    def _calibrate(self) -> None:
        module = self.module
        if calibration_cost(module.models[0].card, module.recipe):
            best = module.process_group.on_rank_zero(
                lambda: [*nn.ModuleList(module.best).parameters()]
            )
            assign(module.steppers.eval().parameters(), best)
            trios = zip(module.models, self.validations, module.best or module.models, strict=True)
            for model, validation, saved in trios:
                calibrate(model, validation, saved.card)
        self._save_model()

    def _save_model(self) -> None:
        if self.module.process_group.is_rank_zero:
            save_model(merged(self.module.best), self.run / MODEL_FILE)

    def _save(self) -> None:
        state = {
            "module": self.module.snapshot(),
            "standing": asdict(self.best_score),
            "budget": self.budget.state(),
            "errors": [errors.cpu() for errors in self._errors],
            "log_size": self.logbook.size,
        }
        if self.module.process_group.is_rank_zero:
            self.checkpoints.save(state, self.module.update)

    def _restore(self, state: dict[str, Any]) -> None:
        self.module.restore(state["module"])
        self.best_score = BestScore(**state["standing"])
        self._errors = [errors.to(self.module.device) for errors in state["errors"]]
        self.budget.restore(state["budget"])
