"""The schedule, rates and validation that suit a network, the data, the budget and the device."""

import math
from typing import Any, NamedTuple

from climate_vit.console import format_bytes
from climate_vit.data.conventions.bounds import is_skewed
from climate_vit.errors import InputError
from climate_vit.model.architecture import Architecture
from climate_vit.options.training_keys import (
    CALIBRATION_ROUNDS,
    VALIDATION_MEMBERS,
    VALIDATIONS,
    Recipe,
)
from climate_vit.tasks import task_named
from climate_vit.times import DAY, HOUR
from climate_vit.training.sizing.network_rules import default_time
from climate_vit.training.sizing.problem import Problem

_NOISE = 16  # numbers for each token of an ensemble, or the most fields
_FIELDS_PER_CHANNEL = 4

_RATE_AT_WIDTH_64 = 5e-3
_PLUGIN_RATE = 2e-3
_STABILITY = 5.0
_FINE_TUNING_RATE = 0.3
# AdamW moves every weight about as far, so a sum over more inputs than these would overshoot.
_EMBEDDING_INPUTS = 4096
_PATH_INPUTS = 256

_CROWDED_DECAY, _CROWDED_UPDATES = 0.15, 1000  # with many channels, the best up to these updates
# Beyond some passes, weight decay rises with their power to keep the data from being memorised.
# For each kind of MLP, those passes and that power.
_RISING_DECAY = {"plain": (7, 4), "local": (2.6, 2)}
_MOST_DECAY = 2.0
_MEASURED_OPERATIONS = 4e13  # of the longest runs in which such decay was seen to pay
_MOST_DECAY_OF_LONG_RUNS = 0.1

_ROLLOUT_SPAN = 36 * HOUR
# A globe with many channels stays predictable for days. Elsewhere, longer rollouts would blur.
_GLOBAL_ROLLOUT_SPAN = 2 * DAY
_LONGEST_WITHOUT_REPLAY = 12
# Members may not be blurred at long leads, so they train more on rollouts, and on longer ones.
_ENSEMBLE_SPAN = 2 * DAY
# Weather leaves a region within days, and members must learn to forget their start as fast.
_REGIONAL_ENSEMBLE_SPAN, _MOST_REGIONAL_STEPS = 4 * DAY, 16

_VALIDATION_SHARE = 0.06
# A variance needs many more starts than a ranking of states does, since their noise is shared.
_CALIBRATION_SHARE = 0.06
_MOST_STARTS, _MOST_CALIBRATION_STARTS = 512, 1024
_VALIDATION_SPAN = 3 * DAY
_FEWEST_STARTS = 4
_FEWEST_VALIDATED_VALUES = 2**21  # fewer starts do, if their states hold this many
_BLEND_SPAN, _CALIBRATION_SPAN = 7 * DAY, 5 * DAY
_MOST_BLEND_STEPS = 28


class LongestRuns(NamedTuple):
    """The most steps that a good share of the samples of each period have."""

    train: int
    val: int


def choose_recipe(
    problem: Problem,
    architecture: Architecture,
    keys: dict[str, Any],
    longest: LongestRuns,
    fine_tuning: bool = False,
) -> tuple[Recipe, list[str]]:
    """The recipe for the `train.*` keys, and a note on each lesser method that size forced."""
    notes: list[str] = []
    chosen = {key: value for key, value in keys.items() if value is not None}
    chosen["ensemble"] = bool(architecture.noise)
    batch_size = chosen.get("batch_size", problem.batch_size(architecture))
    smallest_batch = batch_size if "batch_size" in chosen else max(batch_size // 4, 1)
    time = None if "steps" in chosen else default_time(problem, architecture)
    task = task_named(keys["objective"])
    can_shift = problem.grid.periodic and not architecture.knows_longitude
    has_stencil = architecture.head == "stencil" and not architecture.network
    trains_stencil = has_stencil and chosen.get("tune", "all") == "all"
    has_rain = any(map(is_skewed, problem.channels))
    defaults = {
        "time": time,
        "steps": None,
        "batch_size": batch_size,
        "rollout_batch_size": smallest_batch,
        "shift": can_shift and chosen.get("tune") != "decoder",
        "balance": "loss" not in chosen,
        "rain_matching": float(has_rain and task.rolls_out and "loss" not in chosen),
        "orthogonal_ends": architecture.mlp == "local",
        "stability": _STABILITY if task.rolls_out and trains_stencil else 0.0,
        "workers": problem.machine.workers,
        **_rates(problem, architecture, fine_tuning and chosen.get("tune", "all") == "all"),
    }
    if architecture.noise:
        defaults |= _ensemble_schedule(problem, fine_tuning)
    chosen = defaults | chosen
    if "rollout" not in chosen:
        chosen["rollout"] = (
            _rollout(problem, architecture, chosen, longest, notes) if task.rolls_out else 1
        )
    replays = chosen["rollout"] > _LONGEST_WITHOUT_REPLAY and architecture.reach == "steps"
    # Two members from one replayed state would put all of its past error into one step's noise.
    chosen.setdefault("replay", 8 * batch_size if replays and not architecture.noise else 0)
    seconds = nominal_seconds(problem, architecture, chosen["time"], chosen["steps"], batch_size)
    if "weight_decay" not in chosen:
        # Decay would erase what `init=` brings, and a plug-in's number of passes is not known.
        steady = fine_tuning or bool(architecture.network)
        chosen["weight_decay"] = (
            Recipe.weight_decay
            if steady
            else _decay(problem, architecture, seconds, chosen["shift"], notes)
        )
    chosen |= _validation(problem, architecture, chosen, longest, seconds, task.rolls_out)
    recipe = Recipe(**chosen)
    task.check(recipe)
    _require_possible(recipe, architecture, task.rolls_out, can_shift)
    return recipe, notes


def default_noise(problem: Problem, architecture: Architecture) -> int:
    """A field costs as much as several channels, and a few channels can use only a few."""
    if architecture.noise_on == "cells" and not architecture.network:
        return min(_FIELDS_PER_CHANNEL * len(problem.channels), _NOISE)
    return _NOISE


def nominal_seconds(
    problem: Problem,
    architecture: Architecture,
    time: int | None,
    steps: int | None,
    batch_size: int,
) -> float:
    """How long the run takes. Updates on rollouts cost more, hence the factor."""
    updates = math.inf if steps is None else steps
    return min(
        time or math.inf, 1.5 * updates * batch_size * problem.seconds_per_sample(architecture)
    )


def _ensemble_schedule(problem: Problem, fine_tuning: bool) -> dict[str, float]:
    """Squared error teaches the dynamics faster than the CRPS, and a globe has more to learn."""
    if fine_tuning:
        return {"noiseless_share": 0.0, "one_step_share": 0.5, "rollout_lr_share": 0.4}
    if problem.is_whole_atmosphere:
        return {"noiseless_share": 0.6, "one_step_share": 0.6, "rollout_lr_share": 0.3}
    return {"noiseless_share": 0.35, "one_step_share": 0.5, "rollout_lr_share": 0.4}


def _rates(problem: Problem, architecture: Architecture, tunes_all: bool) -> dict[str, float]:
    rate = _RATE_AT_WIDTH_64 * (64 / max(architecture.width, 64)) ** 0.75
    if architecture.mlp == "local":
        rate *= 7 if problem.has_many_channels else 2
    if architecture.network:
        rate = _PLUGIN_RATE
    rates = {
        "lr": rate * _FINE_TUNING_RATE if tunes_all else rate,
        "embedding_lr_share": min(_EMBEDDING_INPUTS / problem.token_inputs(architecture), 1),
        "path_lr_share": min(_PATH_INPUTS / architecture.path_inputs, 1),
    }
    return {key: _rounded(value) for key, value in rates.items()}


def _rollout(
    problem: Problem,
    architecture: Architecture,
    chosen: dict[str, Any],
    longest: LongestRuns,
    notes: list[str],
) -> int:
    if architecture.reach == "direct":
        return 1
    span = _ENSEMBLE_SPAN if architecture.noise else _ROLLOUT_SPAN
    most = 8 if architecture.reach == "steps" else 4
    if architecture.noise and not (problem.grid.periodic or problem.has_many_channels):
        span, most = _REGIONAL_ENSEMBLE_SPAN, _MOST_REGIONAL_STEPS
    if problem.is_whole_atmosphere and architecture.mlp == "local" and not architecture.noise:
        span = _GLOBAL_ROLLOUT_SPAN
    wanted = steps = min(max(span // problem.step, 3), most, longest.train)
    samples = math.ceil(chosen["rollout_batch_size"] / problem.machine.devices)

    def needed(length: int) -> float:
        return samples * problem.rollout_bytes(architecture, length)

    while steps > 1 and not chosen.get("replay") and needed(steps) > problem.machine.memory:
        steps -= 1
    if steps < wanted:
        notes.append(
            f"train.rollout is {steps}, not {wanted}, which would take about "
            f"{format_bytes(needed(wanted))} of a device's memory. With that much, set "
            f"train.rollout={wanted}."
        )
    return steps


def _decay(
    problem: Problem, architecture: Architecture, seconds: float, shift: bool, notes: list[str]
) -> float:
    # A rotation by part of a patch makes a new sample.
    distinct = problem.times * (architecture.patch_size if shift else 1)
    samples = seconds / problem.seconds_per_sample(architecture)
    harmless_passes, power = _RISING_DECAY[architecture.mlp]
    wanted = Recipe.weight_decay * max(samples / distinct / harmless_passes, 1) ** power
    if architecture.mlp == "local" and problem.has_many_channels:
        # Beyond what was measured, the share of the run that the weights remember is kept.
        updates = samples / problem.batch_size(architecture)
        wanted = max(wanted, _CROWDED_DECAY * min(_CROWDED_UPDATES / updates, 1))
    wanted = min(wanted, _MOST_DECAY)
    measured_share = _MEASURED_OPERATIONS / max(samples * problem.operations(architecture), 1)
    decay = min(wanted, max(_MOST_DECAY * measured_share, _MOST_DECAY_OF_LONG_RUNS))
    if decay < wanted:
        notes.append(
            f"train.weight_decay is held to {_rounded(decay):g}, though the run passes about "
            f"{samples / problem.times:,.0f} times over its data: more has been measured only in "
            "runs of minutes. If validation gets worse as training goes on, raise it."
        )
    return _rounded(decay)


def _validation(
    problem: Problem,
    architecture: Architecture,
    chosen: dict[str, Any],
    longest: LongestRuns,
    seconds: float,
    rolls_out: bool,
) -> dict[str, int]:
    steps = min(max(_VALIDATION_SPAN // problem.step, 4), 12, longest.val) if rolls_out else 1
    if architecture.reach == "direct":
        steps = min(steps, architecture.horizon)
    blend_steps = 0
    if rolls_out and (architecture.reach == "steps" or architecture.noise):
        span = _CALIBRATION_SPAN if architecture.noise else _BLEND_SPAN
        most = architecture.horizon if architecture.reach == "direct" else _MOST_BLEND_STEPS
        blend_steps = min(max(span // problem.step, 4), most, longest.val)
    steps, blend_steps = chosen.get("val_steps", steps), chosen.get("blend_steps", blend_steps)
    passes = sum(1 / stride for stride in architecture.intervals)
    steps_in_budget = seconds / (passes * problem.seconds_per_sample(architecture) / 3)
    per_start = max(steps, 1) * (VALIDATIONS + 1)
    if architecture.noise:
        per_start *= VALIDATION_MEMBERS
    else:
        per_start += max(blend_steps, 0)
    fewest = min(max(round(_FEWEST_VALIDATED_VALUES / problem.state_values), 1), _FEWEST_STARTS)
    affordable = int(_VALIDATION_SHARE * steps_in_budget / per_start)
    blend_starts = starts = chosen.get("val_starts", min(max(affordable, fewest), _MOST_STARTS))
    if architecture.noise and blend_steps > 0 and "val_starts" not in chosen:
        calibrated = _CALIBRATION_SHARE * steps_in_budget / (2 * CALIBRATION_ROUNDS * blend_steps)
        blend_starts = min(max(int(calibrated), starts), _MOST_CALIBRATION_STARTS)
    return {
        "val_steps": steps,
        "val_starts": starts,
        "blend_steps": blend_steps,
        "blend_starts": chosen.get("blend_starts", blend_starts),
    }


def _require_possible(
    recipe: Recipe, architecture: Architecture, rolls_out: bool, can_shift: bool
) -> None:
    too_long = (
        recipe.rollout > 1 or max(recipe.val_steps, recipe.blend_steps) > architecture.horizon
    )
    if architecture.reach == "direct" and too_long:
        raise InputError(
            f"model={architecture.name} forecasts directly: train.rollout must be 1, and "
            f"train.val_steps at most model.horizon ({architecture.horizon}), as must "
            "train.blend_steps."
        )
    if recipe.blend_steps and not (
        rolls_out and (architecture.reach == "steps" or recipe.ensemble)
    ):
        raise InputError("train.blend_steps is for forecasts in equal steps. Leave it out.")
    if recipe.shift and not can_shift:
        raise InputError(
            "train.shift needs a global grid, and a built-in network whose model.positions and "
            "model.embedding name no longitude."
        )
    if recipe.stability and (architecture.head != "stencil" or architecture.network):
        raise InputError("train.stability is for model.head=stencil. Leave it out.")
    if recipe.replay and architecture.reach != "steps":
        raise InputError(f"train.replay needs equal steps, which model={architecture.name} lacks.")


def _rounded(value: float) -> float:
    return float(f"{value:.2g}")
