"""The largest network that the budget can train and the record can fill."""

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
PLAIN_PARTS: dict[str, Any] = {"head": "increment", "overlap": 1}
_LOCAL_PARTS = {"embedding": "patches", "backbone": "pooled", "head": "stencil", "overlap": 0}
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
    given = {key: value for key, value in keys.items() if value is not None}
    is_local = _is_local(given)
    # On a short global record, a vector for every place would learn the weather that was there.
    by_latitude = problem.years < 2 and problem.grid.periodic
    chosen: dict[str, Any] = {
        "season": problem.years >= 2,
        "positions": ("latitude" if by_latitude else "learned", "rotary"),
        "history": _history(problem, is_local),
        "tendency_inputs": True,
        "compress_skewed": True,
        # They would add half to the values that are cut into patches at every step.
        "mean_maps": problem.state_values <= _CHEAP_STATE_VALUES or not problem.has_many_channels,
    }
    chosen |= _local_design(problem) if is_local else _plain_design(problem, given)
    # The damping is of an anomaly that is carried on, in a channel that the data has shown.
    is_carried = (chosen | given).get("head") not in ("deep", "levels") and not given.get("accepts")
    chosen["damping"] = is_local and is_carried and not given.get("network")
    backbone = (chosen | given)["backbone"]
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


def _is_local(given: dict[str, Any]) -> bool:
    """Keys that name a part of the plain design choose all of that one."""
    if "mlp" in given:
        return bool(given["mlp"] == "local")
    suits = all(given.get(key, part) == part for key, part in _LOCAL_PARTS.items())
    return given.get("backbone") == "pooled" or (suits and not given.get("accepts"))


def _plain_design(problem: Problem, given: dict[str, Any]) -> dict[str, Any]:
    fits_globally = problem.tokens(6) <= problem.machine.map_tokens
    backbone = given.get("backbone", "vit" if fits_globally else "swin")
    parts = PLAIN_PARTS if given.get("embedding", "patches") == "patches" else {}
    return parts | {"backbone": backbone, "patch_size": _patch_size(problem, backbone)}


def _local_design(problem: Problem) -> dict[str, Any]:
    sizes = [2, 3, 4, 6, 8, 12, 16, 24, 32]
    if problem.machine.map_tokens < 1024:
        sizes = sizes[1 if problem.has_many_channels else 2 :]
    sizes = _fitting_a_token(problem, sizes) or [2]
    design = _LOCAL_PARTS | {
        "mlp": "local",
        "noise_on": "cells",
        "window": _POOLED_WINDOW,
        "patch_size": _smallest_patch(problem, sizes, 2 * problem.machine.map_tokens),
    }
    if problem.has_many_channels and problem.grid.periodic:
        # They hold enough of the state for one law to apply at every longitude.
        design |= {"positions": ("latitude", "rotary"), "zonal_inputs": True}
    return design


def _patch_size(problem: Problem, backbone: str) -> int:
    """The smallest that leaves few enough tokens.

    Windows cost the same for each token however many there are, so there a patch also stays small
    enough for its token.
    """
    machine, has_windows = problem.machine, backbone == "swin"
    most_tokens = machine.map_tokens * (2 if has_windows else 1)
    sizes = [4, 6, 8, 12, 16, 24, 32] if machine.map_tokens < 1024 else [2, 4, 6, 8, 12, 16]
    if has_windows:
        sizes = _fitting_a_token(problem, sizes) or sizes[:1]
    return _smallest_patch(problem, sizes, most_tokens)


def _fitting_a_token(problem: Problem, sizes: list[int]) -> list[int]:
    return [size for size in sizes if len(problem.channels) * size**2 <= _MOST_TOKEN_VALUES]


def _smallest_patch(problem: Problem, sizes: list[int], most_tokens: int) -> int:
    return next((size for size in sizes if problem.tokens(size) <= most_tokens), sizes[-1])


def _history(problem: Problem, is_local: bool) -> int:
    """A third state shows how changes change, and a fourth pays where it is cheap.

    Each costs samples in a short record. With many channels, the third is worth that early.
    """
    if not problem.has_many_channels:
        return 2 if problem.times < 1000 else 4
    if is_local and problem.times >= 1000 and problem.state_values <= _CHEAP_STATE_VALUES:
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
    updates = seconds / (batch_size * problem.seconds_per_sample(architecture))
    return float(min(updates, problem.most_updates))


def default_time(problem: Problem, architecture: Architecture) -> int:
    """Whole minutes, from 1 to 10, in which the smallest network sees each sample ten times."""
    width, depth, heads = _SIZES[0]
    smallest = replace(architecture, width=width, depth=depth, heads=heads)
    seconds = 10 * problem.times * problem.seconds_per_sample(smallest)
    return MINUTE * min(math.ceil(seconds / MINUTE), 10)
