"""How a run is doing in validation, and what its user must be told at the end."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import torch
from torch import Tensor

from climate_vit.channels import Channel
from climate_vit.errors import listing
from climate_vit.training.loop.validation import Errors


def _ratios(errors: Tensor, baseline: Tensor) -> Tensor:
    """(channel,), the mean over leads."""
    return torch.where(baseline > 0, errors / baseline, 1.0).mean(0)


def score_of(errors: Sequence[Errors]) -> float:
    """The error over that of persistence, averaged over leads, channels and data sets."""
    return float(torch.stack([_ratios(e.model, e.persistence).mean() for e in errors]).mean())


@dataclass
class BestScore:
    """The latest `score`, that of the saved state, and that of the state before any update.

    `losing` names, for each baseline, the channels in which the saved state is worse than it.
    """

    score: float = math.nan
    best: float = math.inf
    best_update: int = 0
    initial: float = math.nan
    losing: dict[str, list[str]] = field(default_factory=dict)
    validated_part: int = 0
    validated_update: int = -1

    def keep(
        self, update: int, errors: Sequence[Errors], channels: Sequence[Sequence[Channel]]
    ) -> None:
        """The latest score becomes the best."""
        self.best, self.best_update = self.score if math.isfinite(self.score) else math.inf, update
        self.losing = {"persistence": [], "climatology": []}
        for each, own in zip(errors, channels, strict=True):
            for baseline, names in self.losing.items():
                ratios = _ratios(each.model, getattr(each, baseline)).tolist()
                names += [f"{c} ({r:.2f})" for c, r in zip(own, ratios, strict=True) if r > 1]

    def warnings(self, metric: str, has_persistence: bool) -> list[str]:
        found = []
        advice = "Train longer, or with a lower train.lr."
        if self.best_update == 0:
            found.append(
                "The run ended no better than it began: no trained state validated well, so the "
                f"saved model is the untrained one. {advice}"
            )
        elif self.best >= self.initial:
            found.append(
                f"The run ended no better than it began: the untrained state validated at "
                f"{self.initial:.3f}, and the saved one at {self.best:.3f}. {advice}"
            )
        titles = {"persistence": "persistence", "climatology": "the mean of the training period"}
        for baseline, names in self.losing.items():
            if names and (has_persistence or baseline != "persistence"):
                found.append(
                    f"Worse than {titles[baseline]} in validation ({metric} over its {metric}, as "
                    f"a mean over leads): {listing(names, len(names))}."
                )
        return found
