"""Refusing the keys that the other choices of a run leave without an effect."""

from typing import Any

from climate_vit.console import log
from climate_vit.data.conventions.bounds import is_skewed
from climate_vit.errors import InputError
from climate_vit.model.architecture import TRANSFORMER_KEYS
from climate_vit.plugins import BUILT_IN_LOSSES
from climate_vit.tasks.task import TASKS
from climate_vit.training.runs.plan import Plan


def refuse_unused_keys(plan: Plan, config: dict[str, Any], continued: bool) -> None:
    """A `continued` run must repeat its `model.*` and `train.*` keys, so those are not judged."""
    recipe, trainer, reasons = plan.recipe, config["trainer"], {}
    if plan.process_group.size == 1:
        for key in ("strategy", "sync_batchnorm"):
            if trainer.get(key) not in (None, False, "auto"):
                reasons[f"trainer.{key}"] = "there is one device; set trainer.devices"
    if not continued:
        for key, reason in _without_effect(plan).items():
            group, name = key.split(".")
            # A key that switches off what is off anyway is obeyed.
            if key in config["given"] and config[group][name]:
                reasons[key] = reason
    if reasons:
        each = " ".join(f"{key} would have no effect: {reason}." for key, reason in reasons.items())
        raise InputError(f"{each} Leave {'them' if len(reasons) > 1 else 'it'} out.")
    if recipe.noiseless_share and recipe.ensemble and recipe.loss not in BUILT_IN_LOSSES:
        log.info(
            f"train.loss={recipe.loss} holds for the first {recipe.noiseless_share:.0%} of the "
            "budget. The ensemble is then trained on the CRPS."
        )


def _without_effect(plan: Plan) -> dict[str, str]:
    """Each such key with the reason, whether or not it was given."""
    a, recipe, task = plan.architecture, plan.recipe, plan.request.task
    is_plugin, one_step = bool(a.network), recipe.rollout == 1
    has_skewed = any(is_skewed(c) for each in plan.selections for c in each.dataset.channels)
    has_stages = a.backbone in ("swin", "swin3d")
    has_windows = has_stages or a.backbone == "pooled"
    reads_clock = is_plugin or a.embedding == "patches" or a.conditioning == "clock"
    always_crps = recipe.ensemble and not recipe.noiseless_share
    rules: list[tuple[bool, tuple[str, ...], str]] = [
        (not is_plugin, ("model.options",), "only a plug-in network takes options"),
        (
            not has_windows,
            ("model.window",),
            f"the {a.backbone} backbone has no windows",
        ),
        (not has_stages, ("model.stages",), f"the {a.backbone} backbone has no stages"),
        (
            is_plugin or recipe.optimizer != "muon",
            ("train.orthogonal_ends",),
            "it is for a built-in network with train.optimizer=muon",
        ),
        (a.backbone != "swin3d", ("model.stage_depths",), "it is for the swin3d backbone"),
        (
            a.backbone == "swin3d" and bool(a.stage_depths),
            ("model.depth", "model.stages"),
            "model.stage_depths says how many blocks there are",
        ),
        (a.reach != "direct", ("model.horizon",), "it is for model.reach=direct"),
        (a.reach == "direct", ("model.envelope",), "a direct forecast is a single step"),
        (not a.noise, ("model.noise", "train.noiseless_share"), "this is no ensemble"),
        (not a.noise and a.noise_on == "cells", ("model.noise_on",), "this is no ensemble"),
        (a.history == 1, ("model.tendency_inputs",), "one state of history has no tendency"),
        (
            not has_skewed,
            ("model.compress_skewed", "train.rain_matching"),
            "no channel is skewed, as rain is",
        ),
        (always_crps, ("train.rain_matching",), "an ensemble is trained on the CRPS"),
        (
            not reads_clock and a.normalisation != "cycle" and recipe.tune != "decoder",
            ("model.season",),
            "this model reads no clock",
        ),
        (recipe.tune != "lora", ("train.lora_rank",), "it is for train.tune=lora"),
        (
            recipe.tune == "lora",
            ("train.weight_decay", "train.optimizer"),
            "LoRA's weights take AdamW's step, and no decay",
        ),
        (
            one_step,
            ("train.rollout_batch_size", "train.replay", "train.target"),
            "train.rollout is 1",
        ),
        (
            one_step and recipe.schedule == "cosine",
            ("train.one_step_share", "train.rollout_lr_share"),
            "train.rollout is 1, and the schedule one cosine",
        ),
        (
            recipe.replay > 0,
            ("train.rollout_batch_size", "train.target"),
            "a replayed rollout is trained one step at a time",
        ),
        (not recipe.blend_steps, ("train.blend_starts",), "train.blend_steps is 0"),
        (len(a.strides) == 1, ("train.lead_decay",), "this model has one interval"),
        (
            always_crps and (recipe.loss == "mae" or recipe.loss not in BUILT_IN_LOSSES),
            ("train.loss",),
            "an ensemble is trained on the CRPS, but for its train.noiseless_share",
        ),
        (
            is_plugin or a.embedding != "patches",
            ("train.embedding_lr_share",),
            "it is for model.embedding=patches",
        ),
        (
            is_plugin or a.head not in ("increment", "stencil"),
            ("train.path_lr_share",),
            "it is for model.head=increment or stencil",
        ),
        (
            is_plugin,
            tuple(f"model.{key}" for key in TRANSFORMER_KEYS),
            f"the plug-in '{a.network}' is sized by model.options",
        ),
        (
            is_plugin and not task.needs_patches and not a.noise,
            ("model.patch_size",),
            "a plug-in has patches only for noise and masks",
        ),
    ]
    for other in TASKS.values():
        theirs = tuple(k for k in other.keys if k not in task.keys and not k.startswith("data."))
        rules.append((True, theirs, f"it is for train.objective={other.name}"))
    return {key: reason for holds, keys, reason in rules if holds for key in keys}
