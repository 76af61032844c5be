"""The `data.*` and `train.*` keys of a training run, and the schedules that follow from them."""

import math
from dataclasses import dataclass
from typing import Any

from climate_vit.errors import InputError
from climate_vit.options.declaration import REQUIRED, option

VALIDATIONS = 5
VALIDATION_MEMBERS = 4  # six pairs, where two members' one makes the CRPS too noisy to rank by
CALIBRATION_ROUNDS = 2  # of an ensemble's noise, each with two members

CHOICES = {
    "channel_weights": ("equal", "pressure", "aurora"),
    "target": ("state", "increment"),
    "optimizer": ("muon", "adamw"),
    "schedule": ("linear", "cosine"),
    "tune": ("all", "lora", "decoder"),
}
_COUNTS = ("steps", "batch_size", "rollout", "rollout_batch_size", "val_steps", "val_starts")
_AMOUNTS = ("weight_decay", "workers", "one_step_share", "rollout_lr_share", "lead_decay")
_SHARES = ("embedding_lr_share", "path_lr_share")
_WARM_UP = 0.03  # of the budget
_FEWEST_WARM_UP_UPDATES = 3  # as many as a run of 100 has; more only made shorter runs worse
_GROWING_SHARE = 2 / 3  # of the rollout phase, during which rollouts grow to their full length


@dataclass(frozen=True)
class SelectionKeys:
    """The `data.*` keys that choose channels and periods. `ReadOptions` declares the others."""

    variables: Any = option(None, "channels to forecast, as [z500,t850]; all that vary by default")
    forcings: Any = option(None, "channels that are read at every step, and never forecast")
    diagnostics: Any = option(None, "channels that are forecast, and never read")
    input_variables: Any = option(None, "for a task with inputs: the channels to read from them")
    coarsen: int | None = option(None, "downscale from means over blocks of this many cells a side")
    input_step: Any = option(None, "for task=interpolate: the time between the inputs, such as 6h")
    train: Any = option(None, "the training period, as 1979/2018; by default, split in time order")
    val: Any = option(None, "the validation period")
    test: Any = option(None, "the test period, which training never reads")
    in_place: bool | None = option(
        None, "read a Zarr store where it lies, without a copy; on where that would be large"
    )


@dataclass(frozen=True)
class Recipe:
    """The `train.*` keys, with `time` in seconds. The sizing rules choose those that are not given.

    Schedules take `progress`, the share of the budget that is spent.
    """

    time: int | None = option(REQUIRED, "the budget in time, such as 6h; 1 to 10 min by default")
    steps: int | None = option(REQUIRED, "the budget in updates, in place of train.time")
    batch_size: int = option(REQUIRED, "samples in a batch, over all devices")
    rollout: int = option(REQUIRED, "steps of the longest rollout trained on; 1 for none")
    rollout_batch_size: int = option(REQUIRED, "the least that a batch shrinks to as rollouts grow")
    lr: float = option(REQUIRED, "the peak learning rate")
    val_steps: int = option(REQUIRED, "steps of each validation rollout")
    val_starts: int = option(REQUIRED, "the number of validation starts")
    workers: int = option(0, "processes that load batches; 4 on a GPU, and more with data.in_place")
    one_step_share: float = option(0.7, "the share of the budget before rollouts begin")
    rollout_lr_share: float = option(0.25, "the share of the peak rate when rollouts begin")
    embedding_lr_share: float = option(1.0, "the share of the rate for the patch embedding")
    path_lr_share: float = option(1.0, "the share of the rate for the head's linear path")
    replay: int = option(
        0, "states in the replay buffer; on for a single forecast's rollouts over 12 steps"
    )
    objective: str = option("forecast", "the task, which task=NAME sets")
    mask_share: float = option(0.5, "the share of patches that masked pre-training hides")
    loss: str = option("mse", "mse, mae, or a plug-in's name")
    balance: bool = option(
        True, "divide each error by its running mean; on unless train.loss is set"
    )
    channel_weights: str = option("equal", "equal, pressure (Stormer's) or aurora")
    weights: dict[str, float] = option({}, "a factor on a channel's weight: train.weights.t2m=3")
    target: str = option("state", "what rollouts are scored on: state or increment")
    lead_decay: float = option(0.0, "an interval of n steps is drawn as often as n^-lead_decay")
    optimizer: str = option("muon", "muon or adamw")
    weight_decay: float = option(0.05, "weight decay; it rises with the passes over the data")
    schedule: str = option("linear", "how the rate falls: linear or cosine")
    tune: str = option("all", "what is trained of the model in init=: all, lora or decoder")
    lora_rank: int = option(8, "the rank of train.tune=lora")
    ensemble: bool = option(False, "a probabilistic model, with noise inputs and the CRPS as loss")
    noiseless_share: float = option(
        0.0, "the share of an ensemble's budget that trains a single forecast; 0 with init="
    )
    shift: bool = option(False, "begin the patches at a random longitude; on where possible")
    blend_steps: int = option(
        0,
        "the leads on which the blend is fitted, up to 7 days; or an ensemble's noise, up to 5",
    )
    recompute: bool = option(False, "activation checkpointing: less memory, more time")
    compile: bool = option(False, "torch.compile each block")
    orthogonal_ends: bool = option(
        False, "Muon's step for the patch embedding and the head too; on with model.mlp=local"
    )
    stability: float = option(0.0, "the penalty on growing waves; 5 with model.head=stencil")
    blend_starts: int = option(1, "the number of validation starts that either is fitted on")
    rain_matching: float = option(
        0.0, "the weight of the error in the distribution of rain; 1 unless train.loss is set"
    )

    def __post_init__(self) -> None:
        least = dict.fromkeys((*_COUNTS, "blend_starts", "lora_rank"), 1) | dict.fromkeys(
            (*_AMOUNTS, *_SHARES, "replay", "blend_steps", "stability", "rain_matching"), 0
        )
        for key, bound in least.items():
            value = getattr(self, key)
            if value is not None and not bound <= value < math.inf:
                raise InputError(f"train.{key} is {value}; it must be {bound} or more.")
        for key, choices in CHOICES.items():
            if getattr(self, key) not in choices:
                raise InputError(
                    f"train.{key}: '{getattr(self, key)}' is unknown. Use {' or '.join(choices)}."
                )
        for name, weight in self.weights.items():
            if not 0 <= weight < math.inf:
                raise InputError(f"train.weights.{name} is {weight}; it must be 0 or more.")
        rules = (
            (0 < self.lr < math.inf, f"train.lr is {self.lr}; it must be above 0."),
            (0 < self.mask_share < 1, "train.mask_share must be between 0 and 1."),
            (0 <= self.noiseless_share < 1, "train.noiseless_share must be from 0 to under 1."),
            (
                self.one_step_share < 1,
                "train.one_step_share must be under 1. For no rollouts, set train.rollout=1.",
            ),
            (
                not self.ensemble or self.tune != "decoder",
                "train.ensemble=true does not go with train.tune=decoder. Leave one of them out.",
            ),
            (
                not self.replay or self.replay >= self.batch_size,
                f"train.replay must hold a batch ({self.batch_size}), or be 0 for none.",
            ),
        )
        for holds, message in rules:
            if not holds:
                raise InputError(message)

    def rollout_at(self, progress: float) -> int:
        if progress < self.one_step_share:
            return 1
        grown = (progress - self.one_step_share) / (1 - self.one_step_share) / _GROWING_SHARE
        return min(2 + int(grown * (self.rollout - 1)), self.rollout)

    def batch_size_at(self, rollout: int) -> int:
        """The batch shrinks as rollouts grow, so that updates stay frequent."""
        if rollout == 1 or self.replay:
            return self.batch_size
        shrunk = min(round(2 * self.batch_size / rollout), self.batch_size)
        return max(shrunk, self.rollout_batch_size)

    @property
    def largest_rollout(self) -> int:
        """The length at which an update holds the most steps of samples at once."""
        if self.replay:
            return 1
        lengths = range(self.rollout, 0, -1)
        return max(lengths, key=lambda length: length * self.batch_size_at(length))

    def rate_at(self, progress: float, update: float = math.inf) -> float:
        """After a warm-up, the rate falls to its share for rollouts, and from there to zero.

        `update` counts those made so far, so that the shortest run has a warm-up too.
        """
        switch, share = self.one_step_share, self.rollout_lr_share
        if self.schedule == "cosine" and self.rollout == 1:
            switch, share = 0.0, 1.0
        if progress < switch:
            high, low, left = 1.0, share, 1 - progress / switch
        else:
            high, low, left = share, 0.0, max(1 - progress, 0) / (1 - switch)
        if self.schedule == "cosine":
            left = (1 - math.cos(math.pi * left)) / 2
        warmed = min(progress / _WARM_UP, update / _FEWEST_WARM_UP_UPDATES)
        return self.lr * min(0.01 + warmed, 1) * (low + (high - low) * left)
