"""Sizes and schedules that suit the data, the budget and the device.

Choices rest on a nominal speed and never on a timing, so the same command makes the same model.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch

from climate_vit.channels import Channel
from climate_vit.errors import InputError
from climate_vit.grid import Grid
from climate_vit.model.architecture import Architecture
from climate_vit.model.devices import has_fast_bf16
from climate_vit.model.network.levels import LATENT_LEVELS
from climate_vit.times import DAY, HOUR, MINUTE
from climate_vit.training.loop.monitor import VALIDATIONS
from climate_vit.training.recipe import Recipe

# Width, depth and heads.
_SIZES = (
    (64, 3, 2),
    (96, 3, 3),
    (128, 4, 4),
    (192, 6, 6),
    (256, 8, 8),
    (384, 10, 6),
    (512, 12, 8),
    (768, 16, 12),
    (1024, 24, 16),
)
NOISE = 16  # numbers for each token of an ensemble
_UPDATES_PER_WIDTH = 30
_VALUES_PER_WEIGHT = 8
_VALIDATION_SHARE = 0.06
_DIRECT_SPAN = 7 * DAY
_LONGEST_WITHOUT_REPLAY = 12
_FINE_TUNING_RATE = 0.3
_HARMLESS_EPOCHS = 7  # beyond them, weight decay rises to keep the record from being memorised
_MOST_DECAY = 2.0
_ROLLOUT_SPAN = 36 * HOUR
# Members may not be blurred at long leads, so they train more on rollouts, and on longer ones.
_ENSEMBLE_SPAN = 2 * DAY
_ENSEMBLE_SCHEDULE: dict[str, Any] = {"one_step_share": 0.5, "rollout_lr_share": 0.4}
_NOISELESS_SHARE = 0.35  # squared error teaches the dynamics faster than the CRPS does
_VALIDATION_SPAN = 3 * DAY
_BLEND_SPAN = 7 * DAY
_MOST_BLEND_STEPS = 28


@dataclass(frozen=True)
class Machine:
    """Operations per second that training sustains, and the token counts that suit the device."""

    speed: float
    batch_tokens: int
    map_tokens: int
    workers: int
    devices: int = 1

    @classmethod
    def of(cls, device: torch.device, count: int | None) -> "Machine":
        """For `count` such devices. None is for choices that must hold for any number of them."""
        fast, devices = has_fast_bf16(device), count or 1
        if device.type == "cuda":
            return cls(devices * (3e13 if fast else 5e12), 16384, 4096, 4, devices)
        if device.type != "cpu":
            return cls(devices * 1e12, 4096, 1024, 0, devices)
        # Small matrices stop gaining from more threads.
        threads = count * min(torch.get_num_threads(), 8) if count else 2
        return cls(2e10 * threads * (1.5 if fast else 1), 1536, 400, 0, devices)


@dataclass(frozen=True)
class Problem:
    """`times` counts the training times, and `reach` the steps that they allow in a row."""

    grid: Grid
    channels: Sequence[Channel]
    times: int
    step: int
    reach: int
    machine: Machine

    @property
    def years(self) -> float:
        return self.times * self.step / (365 * DAY)

    def tokens(self, patch_size: int) -> int:
        return math.prod(-(-length // patch_size) for length in self.grid.shape)

    def all_tokens(self, architecture: Architecture) -> int:
        """Of one sample, with its earlier states and latent levels."""
        upper = architecture.embedding == "levels" and any(c.level for c in self.channels)
        layers = architecture.context + architecture.forced_steps - 1 + LATENT_LEVELS * upper
        return layers * self.tokens(architecture.patch_size)

    def weights(self, architecture: Architecture) -> float:
        """Those that every token passes through."""
        width, side = architecture.width, architecture.patch_size + 2 * architecture.overlap
        pixels = side**2 * architecture.history + 2 * architecture.patch_size**2
        blocks = architecture.depth * (4 + 2 * architecture.mlp_ratio) * width**2
        return blocks + len(self.channels) * pixels * width

    def seconds_per_sample(self, architecture: Architecture) -> float:
        """Of a forward and a backward pass."""
        tokens = self.all_tokens(architecture)
        window = {"swin": 1, "swin3d": 4}.get(
            architecture.backbone, tokens
        ) * architecture.window**2
        attention = 12 * min(tokens, window) * architecture.width * architecture.depth
        return tokens * (6 * self.weights(architecture) + attention) / self.machine.speed

    def batch_size(self, architecture: Architecture) -> int:
        fitting = self.machine.batch_tokens / self.all_tokens(architecture)
        return int(min(2 ** max(round(math.log2(fitting)), 0), 64)) * self.machine.devices


def default_history(problem: Problem) -> int:
    """A third state shows how changes change, and a fourth pays where it is cheap.

    Each costs samples in a short record.
    """
    if problem.times < 1000:
        return 2
    return 4 if len(problem.channels) <= 8 else 3


def choose_architecture(
    problem: Problem, keys: dict[str, Any], train: dict[str, Any]
) -> Architecture:
    """The largest network that the budget can train and the record can fill.

    `keys` and `train` are the `model.*` and `train.*` keys, with None for what is left to choose.
    """
    given = {key: value for key, value in keys.items() if value is not None}
    machine, short = problem.machine, problem.years < 2
    backbone = given.get("backbone", "vit" if problem.tokens(6) <= machine.map_tokens else "swin")
    most_tokens = machine.map_tokens * (2 if backbone == "swin" else 1)
    patches = [4, 6, 8, 12, 16, 24, 32] if machine.map_tokens < 1024 else [2, 4, 6, 8, 12, 16]
    patch_size = next((p for p in patches if problem.tokens(p) <= most_tokens), patches[-1])
    chosen: dict[str, Any] = {
        "backbone": backbone,
        "patch_size": patch_size,
        "history": default_history(problem),
        "season": not short,
        # On a short global record, a vector for every place would learn the weather that was there.
        "positions": ("latitude" if short and problem.grid.periodic else "learned", "rotary"),
    }
    if given.get("reach") == "direct":
        chosen["horizon"] = min(max(_DIRECT_SPAN // problem.step, 1), problem.reach)
    if given.get("reach") == "intervals":
        chosen["intervals"] = [stride for stride in (1, 2, 4) if stride <= problem.reach]
    candidates = []
    for width, depth, heads in _SIZES:
        depth += backbone in ("swin", "swin3d") and depth < 4
        size = {"width": width, "depth": depth, "heads": heads} | _fitted(given, width, heads)
        candidates.append(Architecture.of(chosen | size | given))
    values_seen = problem.times * len(problem.channels) * problem.grid.size
    affordable = [
        candidate
        for candidate in candidates
        if _updates(problem, candidate, train) >= _UPDATES_PER_WIDTH * candidate.width
        and problem.weights(candidate) * _VALUES_PER_WEIGHT <= values_seen
    ]
    return (affordable or candidates[:1])[-1]


def _fitted(given: dict[str, Any], width: int, heads: int) -> dict[str, int]:
    """A width for given heads, or heads for a given width."""
    if given.get("heads", 0) > 0:
        return {"width": math.ceil(width / (4 * given["heads"])) * 4 * given["heads"]}
    if given.get("width", 0) > 0:
        counts = range(max(given["width"] // 32, 1), 0, -1)
        return {"heads": next((n for n in counts if given["width"] % (2 * n) == 0), 1)}
    return {}


def _updates(problem: Problem, architecture: Architecture, train: dict[str, Any]) -> float:
    if train["steps"] is not None:
        return float(train["steps"])
    batch_size = max(train["batch_size"] or problem.batch_size(architecture), 1)
    seconds = train["time"] or default_time(problem, architecture)
    return float(seconds / (batch_size * problem.seconds_per_sample(architecture)))


def default_time(problem: Problem, architecture: Architecture) -> int:
    """Whole minutes, from 1 to 10, in which the smallest network sees each sample ten times."""
    width, depth, heads = _SIZES[0]
    smallest = replace(architecture, width=width, depth=depth, heads=heads)
    seconds = 10 * problem.times * problem.seconds_per_sample(smallest)
    return MINUTE * min(math.ceil(seconds / MINUTE), 10)


def choose_recipe(
    problem: Problem,
    architecture: Architecture,
    keys: dict[str, Any],
    reach: tuple[int, int],
    fine_tuning: bool = False,
) -> Recipe:
    """`reach` is the most steps that a good share of training and of validation samples have."""
    given = {key: value for key, value in keys.items() if value is not None}
    batch_size = given.get("batch_size", problem.batch_size(architecture))
    per_sample = problem.seconds_per_sample(architecture)
    time = None if "steps" in given else given.get("time", default_time(problem, architecture))
    seconds = time or 1.5 * given["steps"] * batch_size * per_sample
    span = _ENSEMBLE_SPAN if architecture.noise else _ROLLOUT_SPAN
    rollout = min(max(span // problem.step, 3), 8 if architecture.reach == "steps" else 4)
    val_steps = min(max(_VALIDATION_SPAN // problem.step, 4), 12, reach[1])
    if architecture.reach == "direct":
        rollout, val_steps = 1, min(val_steps, architecture.horizon)
    if given.get("objective") == "masked":
        rollout = val_steps = 1
    rollout, val_steps = (
        given.get("rollout", min(rollout, reach[0])),
        given.get("val_steps", val_steps),
    )
    given["ensemble"] = bool(architecture.noise)
    blends = given.get("objective", "forecast") == "forecast" and architecture.reach == "steps"
    blend_steps = min(max(_BLEND_SPAN // problem.step, 4), _MOST_BLEND_STEPS, reach[1]) * blends
    blend_steps = given.get("blend_steps", blend_steps)
    passes = sum(1 / stride for stride in architecture.intervals) * (2 if architecture.noise else 1)
    per_start = (max(val_steps, 1) * (VALIDATIONS + 1) + blend_steps) * passes * per_sample / 3
    # Where no position code names a longitude, the patches may begin at any column.
    shifts = problem.grid.periodic and architecture.embedding == "patches"
    shifts &= not {"learned", "sincos"} & set(architecture.positions)
    rate = 5e-3 * (64 / max(architecture.width, 64)) ** 0.75
    if fine_tuning and given.get("tune", "all") == "all":
        rate *= _FINE_TUNING_RATE
    # A rotation by part of a patch makes a new sample. Decay would erase what `init=` brings.
    distinct = problem.times * (architecture.patch_size if given.get("shift", shifts) else 1)
    epochs = 0 if fine_tuning else seconds / per_sample / distinct
    decay = min(Recipe.weight_decay * max(epochs / _HARMLESS_EPOCHS, 1) ** 4, _MOST_DECAY)
    replays = rollout > _LONGEST_WITHOUT_REPLAY and architecture.reach == "steps"
    chosen: dict[str, Any] = {
        "time": time,
        "steps": None,
        "batch_size": batch_size,
        "rollout": rollout,
        "rollout_batch_size": batch_size if "batch_size" in given else max(batch_size // 4, 1),
        "replay": 8 * batch_size * replays,
        "lr": float(f"{rate:.2g}"),
        "weight_decay": float(f"{decay:.2g}"),
        "val_steps": val_steps,
        "val_starts": int(min(max(_VALIDATION_SHARE * seconds / per_start, 4), 512)),
        "blend_steps": blend_steps,
        "shift": shifts and given.get("tune") != "decoder",
        "noiseless_share": _NOISELESS_SHARE * (given["ensemble"] and not fine_tuning),
        "workers": problem.machine.workers,
    }
    recipe = Recipe(**chosen | (_ENSEMBLE_SCHEDULE if architecture.noise else {}) | given)
    if architecture.reach == "direct" and (rollout > 1 or val_steps > architecture.horizon):
        raise InputError(
            f"model={architecture.name} forecasts directly: train.rollout must be 1, and "
            f"train.val_steps at most model.horizon ({architecture.horizon})."
        )
    if recipe.blend_steps and not blends:
        raise InputError("train.blend_steps is for forecasts in equal steps. Leave it out.")
    if recipe.shift and not shifts:
        raise InputError(
            "train.shift needs a global grid, and model.positions that name no longitude."
        )
    if recipe.replay and architecture.reach != "steps":
        raise InputError(f"train.replay needs equal steps, which model={architecture.name} lacks.")
    return recipe
