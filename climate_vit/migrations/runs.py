"""Migrations of a run's run.json, and of the command that began the run."""

from copy import deepcopy
from datetime import timedelta
from typing import Any

from climate_vit.migrations.models import architecture_of_version_1

# Up to version 2 these four capped the budget, and the others were ignored.
_CAPS = ("max_steps", "max_time", "limit_train_batches", "fast_dev_run")
_IGNORED = (
    *("max_epochs", "min_epochs", "min_steps", "reload_dataloaders_every_n_epochs"),
    *("overfit_batches", "use_distributed_sampler", "check_val_every_n_epoch", "inference_mode"),
    *("limit_val_batches", "num_sanity_val_steps", "limit_test_batches", "limit_predict_batches"),
)


def migrated_run(stored: dict[str, Any]) -> dict[str, Any]:
    """The contents of run.json in the present format."""
    stored = deepcopy(stored)
    if stored["format_version"] < 2:
        _from_version_1(stored)
    if stored["format_version"] < 3:
        _from_version_2(stored)
    # Left open, it would be chosen by a rule, and the trained weights would be read wrongly.
    stored["chosen"]["model"].setdefault("mirror", False)
    return stored


def migrated_command(config: dict[str, Any], stored: dict[str, Any]) -> dict[str, Any]:
    """A configuration without the retired keys that the `stored` run began with.

    So the command of an earlier release still continues its own run, but begins no new one.
    """
    config = deepcopy(config)
    for key, value in stored.get("retired_trainer_keys", {}).items():
        if key in config["trainer"] and config["trainer"][key] == value:
            del config["trainer"][key]
    if stored.get("was_balanced") and config["train"]["loss"] == "balanced":
        config["train"]["loss"] = "mse"
    return config


def _from_version_1(stored: dict[str, Any]) -> None:
    """Keys that version 2 added get the values that they had in effect."""
    chosen = stored["chosen"]
    implied = {
        "weights": {},
        "embedding_lr_share": 1.0,
        "path_lr_share": 1.0,
        "orthogonal_ends": False,
        "stability": 0.0,
        "blend_starts": chosen["train"]["val_starts"],
        "balance": chosen["train"]["loss"] == "balanced",
    }
    chosen["train"] = implied | chosen["train"]
    chosen["model"] = architecture_of_version_1(chosen["model"])
    # Version 1's auto.yaml set these, so the command did not.
    for key, value in {"head": "increment", "overlap": 1}.items():
        if stored["asked"]["model"][key] == value:
            stored["asked"]["model"][key] = None
    stored["notes"] = []


def _from_version_2(stored: dict[str, Any]) -> None:
    asked, chosen = stored["asked"], stored["chosen"]
    retired = {key: value for key, value in asked["trainer"].items() if key in _CAPS + _IGNORED}
    _apply_caps(chosen["train"], asked["trainer"])
    for config in (asked, chosen):
        config["trainer"] = {k: v for k, v in config["trainer"].items() if k not in retired}
    stored["retired_trainer_keys"] = retired
    chosen["train"].setdefault("rain_matching", 0.0)
    # Its best state so far was validated with the limiter after 8 steps, and so is the rest.
    stored["early_limiter"] = True

    stored["was_balanced"] = chosen["train"]["loss"] == "balanced"
    if stored["was_balanced"]:
        chosen["train"]["loss"] = "mse"
    if asked["train"]["loss"] == "balanced":
        asked["train"]["loss"] = None


def _apply_caps(train: dict[str, Any], trainer: dict[str, Any]) -> None:
    """A cap in the other unit than the budget's becomes a second budget. The rest were applied."""
    caps = {key: trainer[key] for key in _CAPS if trainer.get(key) not in (None, False, -1)}
    updates = [int(caps[key]) for key in ("max_steps", "fast_dev_run") if key in caps]
    if isinstance(batches := caps.get("limit_train_batches"), int):
        updates.append(batches // int(trainer.get("accumulate_grad_batches", 1)))
    if updates and train["steps"] is None:
        train["steps"] = max(min(updates), 1)
    if "max_time" in caps and train["time"] is None:
        train["time"] = f"{_seconds(caps['max_time'])}s"


def _seconds(max_time: str | dict[str, float]) -> int:
    """From Lightning's DD:HH:MM:SS, or from the arguments of a timedelta."""
    if isinstance(max_time, str):
        parts = map(float, max_time.split(":"))
        max_time = dict(zip(("days", "hours", "minutes", "seconds"), parts, strict=True))
    return max(round(timedelta(**max_time).total_seconds()), 1)
