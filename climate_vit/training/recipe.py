"""How a model is trained, and the schedules that follow from it."""

import math
from dataclasses import dataclass

from climate_vit.errors import InputError

OPTIMIZERS = ("muon", "adamw")
_WARM_UP = 0.03
_RATE_AT_ROLLOUTS = 0.4
_GROWING_SHARE = 2 / 3  # of the rollout phase, during which rollouts grow to their full length


@dataclass(frozen=True)
class Recipe:
    """The `train.*` keys. `time` is in seconds. Schedules take the share of the budget spent."""

    time: int | None
    steps: int | None
    batch_size: int
    rollout: int
    rollout_batch_size: int
    one_step_share: float
    optimizer: str
    lr: float
    weight_decay: float
    val_steps: int
    val_starts: int
    workers: int

    def __post_init__(self) -> None:
        least = dict.fromkeys(
            ("steps", "batch_size", "rollout", "rollout_batch_size", "val_steps", "val_starts"), 1
        ) | {"weight_decay": 0, "workers": 0, "one_step_share": 0}
        for key, bound in least.items():
            value = getattr(self, key)
            if value is not None and not bound <= value < math.inf:
                raise InputError(f"train.{key} is {value}; it must be {bound} or more.")
        if not 0 < self.lr < math.inf:
            raise InputError(f"train.lr is {self.lr}; it must be above 0.")
        if self.one_step_share >= 1:
            raise InputError(
                "train.one_step_share must be under 1. For no rollouts, train.rollout=1."
            )
        if self.optimizer not in OPTIMIZERS:
            raise InputError(
                f"train.optimizer: '{self.optimizer}' is unknown. Use {' or '.join(OPTIMIZERS)}."
            )

    def rollout_at(self, progress: float) -> int:
        if progress < self.one_step_share:
            return 1
        grown = (progress - self.one_step_share) / (1 - self.one_step_share) / _GROWING_SHARE
        return min(2 + int(grown * (self.rollout - 1)), self.rollout)

    def batch_size_at(self, rollout: int) -> int:
        """The batch shrinks as rollouts grow, so that updates stay frequent."""
        if rollout == 1:
            return self.batch_size
        return max(
            min(round(2 * self.batch_size / rollout), self.batch_size), self.rollout_batch_size
        )

    def rate_at(self, progress: float) -> float:
        """A warm-up, a gentle fall through one-step training, then a straight line to zero."""
        warm = min(0.01 + progress / _WARM_UP, 1)
        if progress < self.one_step_share:
            return self.lr * warm * (1 - (1 - _RATE_AT_ROLLOUTS) * progress / self.one_step_share)
        return self.lr * warm * _RATE_AT_ROLLOUTS * max(1 - progress, 0) / (1 - self.one_step_share)
