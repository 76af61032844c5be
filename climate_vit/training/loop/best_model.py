"""The best weights of a run so far: validating them, saving them, and reporting on them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import torch

from climate_vit.console import log
from climate_vit.errors import listing
from climate_vit.model.weights.file import save_model
from climate_vit.times import format_duration
from climate_vit.training.budget import Budget
from climate_vit.training.loop.calibration import calibrated, calibration_cost
from climate_vit.training.loop.module import TrainingModule
from climate_vit.training.loop.validation import Validation, ValidationErrors
from climate_vit.training.optimisation.lora import merged

# A forecaster's first trained state replaces the untrained one up to this times its score.
_SANE_FACTOR = 2


@dataclass
class ValidationRecord:
    """The latest `score`, the `best` one, and the `initial` one before any update.

    A score is the error relative to the task's first baseline, averaged over everything.
    `losing` names, for each baseline, the channels in which the best weights are worse than it.
    """

    score: float = math.nan
    best: float = math.inf
    best_update: int = 0
    initial: float = math.nan
    losing: dict[str, list[str]] = field(default_factory=dict)
    validated_part: int = 0
    validated_update: int = -1


class BestModel:
    """From the first update on, the file at `path` holds the best validated weights."""

    def __init__(
        self, module: TrainingModule, validations: Sequence[Validation], path: Path
    ) -> None:
        self.module, self.validations, self.path = module, validations, path
        self.record = ValidationRecord()
        self.metric = "CRPS" if module.recipe.ensemble else "RMSE"
        self.baselines = validations[0].task.validation_baselines
        self.reference = next(iter(self.baselines))
        card = module.steppers[0].card
        self._is_paired = bool(card.pairing)
        lead = "" if card.pairing else f"_{format_duration(module.recipe.val_steps * card.step)}"
        trained = module.objectives[0].trained
        self.log_columns = [f"val_{self.metric.lower()}_{channel}{lead}" for channel in trained]
        self._is_saved = False

    def validate(self, has_diverged: bool = False) -> dict[str, float]:
        """Score the averaged weights, and keep them if they are the best. Returns a log's row."""
        module, record, update = self.module, self.record, self.module.update
        with module.average.in_place():
            with module.in_precision():
                pairs = zip(self.validations, module.steppers, strict=True)
                errors = [validation.errors(stepper) for validation, stepper in pairs]
            scores = [each.relative_to(self.reference).mean() for each in errors]
            record.score, record.validated_update = float(torch.stack(scores).mean()), update
            to_beat = record.best
            if update == 0:
                record.initial = record.score
            elif record.best_update == 0 and not (has_diverged or self._is_paired):
                to_beat *= _SANE_FACTOR
            if update == 0 or record.score < to_beat:
                self._keep(errors)
        if update:
            log.info(
                f"Update {update}: validation {self.metric} {record.score:.3f} of "
                f"{self.baselines[self.reference]}"
            )
            self.save()
        logged = errors[0].model.mean(0) if self._is_paired else errors[0].model[-1]
        by_channel = dict(zip(self.log_columns, logged.tolist(), strict=True))
        return {"val_score": record.score, **by_channel}

    def _keep(self, errors: Sequence[ValidationErrors]) -> None:
        record = self.record
        record.best = record.score if math.isfinite(record.score) else math.inf
        record.best_update = self.module.update
        record.losing = {baseline: [] for baseline in self.baselines}
        for each, objective in zip(errors, self.module.objectives, strict=True):
            for baseline, names in record.losing.items():
                ratios = zip(objective.trained, each.relative_to(baseline).tolist(), strict=True)
                names += [f"{channel} ({ratio:.2f})" for channel, ratio in ratios if ratio > 1]
        self.module.keep_as_best()
        self._is_saved = False

    def save(self) -> None:
        if self.module.process_group.is_rank_zero and not self._is_saved:
            save_model(merged(self.module.best), self.path)
        self._is_saved = True

    def finish(self, budget: Budget, warnings: Sequence[str]) -> None:
        """Calibrate the best weights, and save them with the facts of the run."""
        module = self.module
        cards = [stepper.card for stepper in module.steppers]
        if calibration_cost(cards[0], module.recipe):
            module.go_back_to_best()
            module.eval()
            with module.in_precision():
                cards = list(map(calibrated, module.steppers, self.validations))
        facts = {
            "updates": module.update,
            "seconds": round(budget.elapsed),
            "best_update": self.record.best_update,
            "score": self.summary,
            "notes": [*cards[0].training.get("notes", ()), *warnings],
        }
        for stepper, card in zip(module.best, cards, strict=False):
            stepper.card = replace(card, training=facts)
        self._is_saved = False
        self.save()

    @property
    def summary(self) -> str:
        """The best score, in words."""
        card = self.module.steppers[0].card
        text = f"{self.metric} is {self.record.best:.3f} of {self.baselines[self.reference]}"
        if card.simulated:
            text += " on simulated data"
        if card.forcings:
            text += ", with the forcings prescribed (future information)"
        return text

    @property
    def warnings(self) -> list[str]:
        record, found = self.record, []
        advice = "Train longer, or with a lower train.lr."
        if record.best_update == 0:
            found.append(
                "The run ended no better than it began: no trained state validated well, so the "
                f"saved model is the untrained one. {advice}"
            )
        elif record.best >= record.initial:
            found.append(
                f"The run ended no better than it began: the untrained state validated at "
                f"{record.initial:.3f}, and the saved one at {record.best:.3f}. {advice}"
            )
        for baseline, words in self.baselines.items():
            if names := record.losing.get(baseline):
                found.append(
                    f"Worse than {words} in validation: {listing(names, len(names))}. In brackets "
                    f"is the ratio of the two {self.metric}s"
                    + ("." if self._is_paired else ", as a mean over leads.")
                )
        return found
