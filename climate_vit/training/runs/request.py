"""What a run is asked to be: its `model.*` and `train.*` keys, joined with those of `init=`."""

from dataclasses import dataclass
from typing import Any

from climate_vit.console import log
from climate_vit.data.assembly.dataset import GriddedDataset
from climate_vit.errors import InputError
from climate_vit.hub.store import model_path
from climate_vit.model.step.stepper import Stepper
from climate_vit.model.weights.file import load_model
from climate_vit.tasks import Task, task_named
from climate_vit.times import parse_duration
from climate_vit.training.configuration import shipped_keys


@dataclass(frozen=True)
class RunRequest:
    """The checked keys, with None for what is left to choose. `sources` come from `init=`."""

    model: dict[str, Any]
    train: dict[str, Any]
    sources: list[Stepper]

    @classmethod
    def of(cls, config: dict[str, Any], continued: bool) -> "RunRequest":
        """The keys of a `continued` run were all settled when it began."""
        if not 0 <= config["seed"] < 2**63:
            raise InputError(f"seed is {config['seed']}; it must be from 0 to 2^63.")
        model, train, sources = config["model"], config["train"], []
        if config["init"] is not None:
            sources = load_model(model_path(config["init"]))
            if not continued:
                model, train = _fine_tuning_keys(config, sources[0])
        elif train["tune"] in ("lora", "decoder"):
            raise InputError(f"train.tune={train['tune']} needs a trained model: add init=MODEL.")
        if not continued:
            _require_one_choice(
                config, is_ensemble=bool(sources and sources[0].card.architecture.noise)
            )
            if train["ensemble"] or model["noise"]:
                model, train = _ensemble_keys(model, train, config["given"])
            model = _with_task_keys(model, task_named(train["objective"]), config)
        if train["time"] is not None:
            train = train | {"time": parse_duration(train["time"], "train.time")}
        return cls(model, train, sources)

    @property
    def task(self) -> type[Task]:
        return task_named(self.train["objective"])

    @property
    def frozen(self) -> Stepper | None:
        """The model that light decoders are added to."""
        return self.sources[0] if self.train["tune"] == "decoder" else None

    def sources_for(self, dataset: GriddedDataset) -> list[Stepper]:
        """The steppers of the model in `init=`, the one most similar to this dataset first."""

        def similarity(source: Stepper) -> tuple[bool, int, bool]:
            shared = len(set(source.card.inputs) & set(dataset.channels))
            return source is self.frozen, shared, source.card.grid.matches(dataset.grid)

        return sorted(self.sources, key=similarity, reverse=True)


def _require_one_choice(config: dict[str, Any], is_ensemble: bool) -> None:
    """Refuse keys that contradict each other. `is_ensemble` is said of the model in `init=`."""
    train, noise = config["train"], config["model"]["noise"]
    if train["time"] is not None and train["steps"] is not None:
        raise InputError("train.time and train.steps are both set. A run has one budget.")
    if train["ensemble"] is not None:
        is_ensemble = train["ensemble"]
    if noise is not None and bool(noise) != is_ensemble:
        raise InputError(
            f"model.noise={noise} only says how much noise an ensemble gets. To "
            + (
                "train one, set train.ensemble=true."
                if noise
                else "train none, set train.ensemble=false."
            )
        )


def _with_task_keys(
    model: dict[str, Any], task: type[Task], config: dict[str, Any]
) -> dict[str, Any]:
    """The `model.*` keys, with those that the task fixes in place of a preset's or of `init=`."""
    for key, value in task.model_keys.items():
        if f"model.{key}" in config["given"] and config["model"][key] not in (None, value):
            raise InputError(
                f"model.{key} is {config['model'][key]}, but task={task.name} makes no step in "
                f"time, and always has {value}. Leave it out."
            )
    if config["train"]["tune"] == "decoder" and not task.rolls_out:
        raise InputError(
            f"train.tune=decoder is for forecasts, not task={task.name}. Leave it out."
        )
    return model | dict(task.model_keys)


def _ensemble_keys(
    model: dict[str, Any], train: dict[str, Any], given: list[str]
) -> tuple[dict[str, Any], dict[str, Any]]:
    """The keys, without those of a preset or of `init=` that suit only a single forecast."""
    if model["reach"] == "intervals" and not {"model.reach", "model.intervals"} & set(given):
        log.info(
            "Each member advances in the shortest interval alone (model.reach=steps): a mean over "
            "intervals would smooth it."
        )
        model = model | {"reach": "steps", "intervals": [1]}
    if "train.blend_steps" not in given:
        train = train | {"blend_steps": None}  # the noise is calibrated, blend or no blend
    return model, train


def _fine_tuning_keys(
    config: dict[str, Any], source: Stepper
) -> tuple[dict[str, Any], dict[str, Any]]:
    """The source's architecture, and its model's recipe with the user's changes."""
    architecture, given = source.card.architecture, config["given"]
    if config["train"]["tune"] == "decoder" and source.card.pairing:
        raise InputError("train.tune=decoder needs a forecaster in init=. Use train.tune=all.")
    if config["train"]["tune"] == "decoder" and architecture.noise:
        raise InputError("train.tune=decoder needs a single forecast, and init= is an ensemble.")
    if config["train"]["tune"] == "decoder" and architecture.network:
        raise InputError(
            f"train.tune=decoder reads a transformer's tokens, which the plug-in "
            f"'{architecture.network}' lacks. Use train.tune=all with data.diagnostics."
        )
    model = architecture.as_keys()
    for key, value in config["model"].items():
        name = "model" if key == "name" and "model" in given else f"model.{key}"
        if name not in given or value in (None, model[key]) or key == "noise":
            continue
        raise InputError(
            f"{name} is {value}, but the model in init= has {model[key]}, and its weights fit no "
            "other. Leave model keys out when fine-tuning."
        )
    if "model.noise" in given and config["model"]["noise"] is not None:
        model["noise"] = config["model"]["noise"]
    changes = {key: value for key, value in config["train"].items() if f"train.{key}" in given}
    return model, shipped_keys(architecture.name)["train"] | changes
