"""The largest network that the budget can train and the dataset can fill."""

import math
from dataclasses import replace
from typing import Any

from climate_vit.model.architecture import Architecture
from climate_vit.times import DAY, MINUTE
from climate_vit.training.sizing.problem import Problem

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
# The parts of `auto`. The other models state theirs in conf/model/.
_DEFAULT_PARTS = {"backbone": "pooled", "mlp": "local", "head": "stencil", "noise_on": "cells"}
_POOLED_WINDOW = 16
_UPDATES_PER_WIDTH = 30
# With many channels, the updates from which a width beats the next smaller one, and its power law.
_WIDEST_MEASURED, _UPDATES_OF_WIDEST = 192, 1000
_UPDATES_POWER = 2.5
_LOCAL_DEPTH = 0.7  # of the depths beyond 4: there, width pays more
_VALUES_PER_WEIGHT = 8
# Of one state. A larger patch saves no time, since reading it costs more than the blocks do.
_MOST_TOKEN_VALUES = 4608
_TOKEN_VALUES_PER_WIDTH = 48
_CHEAP_STATE_VALUES = 2**20
_DIRECT_SPAN = 7 * DAY


def choose_architecture(
    problem: Problem, keys: dict[str, Any], train: dict[str, Any]
) -> Architecture:
    """`keys` and `train` are the `model.*` and `train.*` keys, with None for what is left open."""
    given: dict[str, Any] = _DEFAULT_PARTS | {k: v for k, v in keys.items() if v is not None}
    is_local, backbone = given["mlp"] == "local", given["backbone"]
    chosen = _inputs(problem, given) | {"patch_size": _patch_size(problem, backbone)}
    if backbone == "pooled":
        chosen["window"] = _POOLED_WINDOW
    if given.get("reach") == "direct":
        chosen["horizon"] = min(max(_DIRECT_SPAN // problem.step, 1), problem.longest_run)
    if given.get("reach") == "intervals":
        chosen["intervals"] = [stride for stride in (1, 2, 4) if stride <= problem.longest_run]
    token_values = len(problem.channels) * (chosen | given)["patch_size"] ** 2
    narrowest = min(token_values, _MOST_TOKEN_VALUES) / _TOKEN_VALUES_PER_WIDTH
    candidates = []
    for width, depth, heads in _SIZES:
        if backbone in ("swin", "swin3d"):
            depth = max(depth, 4)
        if is_local and depth > 4:
            depth = round(depth * _LOCAL_DEPTH)
        if width >= narrowest:
            size = {"width": width, "depth": depth, "heads": heads} | _fitted(given, width)
            candidates.append(Architecture.of(chosen | size | given))
            # Larger sizes would only add blocks to a narrow network.
            if is_local and width >= given.get("width", math.inf):
                break
    affordable = [
        candidate
        for candidate in candidates
        if _updates(problem, candidate, train) >= _wanted_updates(problem, candidate)
        and problem.weights(candidate) * _VALUES_PER_WEIGHT <= problem.times * problem.state_values
    ]
    return affordable[-1] if affordable and not given.get("network") else candidates[0]


def _wanted_updates(problem: Problem, architecture: Architecture) -> float:
    """Many channels crowd a token, so width pays early. `scripts/measure_scaling.py` fits that."""
    if architecture.mlp == "local" and problem.has_many_channels:
        return _UPDATES_OF_WIDEST * math.pow(architecture.width / _WIDEST_MEASURED, _UPDATES_POWER)
    return _UPDATES_PER_WIDTH * architecture.width


def _inputs(problem: Problem, given: dict[str, Any]) -> dict[str, Any]:
    """The keys that say what the network reads."""
    # Many channels hold enough of the state for one law to apply at every longitude.
    is_zonal = problem.is_whole_atmosphere
    zonal_inputs = given.get("zonal_inputs", is_zonal and not given.get("accepts"))
    can_use_one_law = is_zonal and (zonal_inputs or given["mlp"] == "local")
    has_patches = given.get("embedding", "patches") == "patches" and not given.get("network")
    # On a short global dataset, a vector for every place would learn the weather that was there.
    is_short_globe = problem.years < 2 and problem.grid.periodic
    return {
        "season": problem.years >= 2,
        "positions": ("latitude" if is_short_globe or can_use_one_law else "learned", "rotary"),
        "zonal_inputs": zonal_inputs,
        "mirror": is_zonal and has_patches and not given.get("accepts"),
        "history": _history(problem),
        "tendency_inputs": True,
        "compress_skewed": True,
        # They would add half to the values that are cut into patches at every step.
        "mean_maps": problem.state_values <= _CHEAP_STATE_VALUES or not problem.has_many_channels,
    }


def _patch_size(problem: Problem, backbone: str) -> int:
    """The smallest patch that leaves few enough tokens.

    Windows cost the same for each token however many there are. So they allow more tokens, and
    their patches stay small enough for a token to hold.
    """
    most_tokens = problem.machine.map_tokens
    is_small_machine = most_tokens < 1024
    sizes = [4, 6, 8, 12, 16, 24, 32] if is_small_machine else [2, 4, 6, 8, 12, 16]
    if backbone == "pooled":
        smallest = (3 if problem.has_many_channels else 4) if is_small_machine else 2
        sizes = [size for size in (2, 3, 4, 6, 8, 12, 16, 24, 32) if size >= smallest]
        sizes = _fitting_a_token(problem, sizes) or [2]
    if backbone == "swin":
        sizes = _fitting_a_token(problem, sizes) or sizes[:1]
    if backbone in ("pooled", "swin"):
        most_tokens *= 2
    return next((size for size in sizes if problem.tokens(size) <= most_tokens), sizes[-1])


def _fitting_a_token(problem: Problem, sizes: list[int]) -> list[int]:
    return [size for size in sizes if len(problem.channels) * size**2 <= _MOST_TOKEN_VALUES]


def _history(problem: Problem) -> int:
    """A third state shows how changes change, and a fourth pays where it is cheap.

    Each costs samples in a short dataset. With many channels, the third is worth that early.
    """
    if not problem.has_many_channels:
        return 2 if problem.times < 1000 else 4
    if problem.times >= 1000 and problem.state_values <= _CHEAP_STATE_VALUES:
        return 4
    return 2 if problem.times < 64 else 3


def _fitted(given: dict[str, Any], width: int) -> dict[str, int]:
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
