"""From the keys and the data to the network and the recipe of a run."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from climate_vit.errors import InputError
from climate_vit.model.architecture import Architecture
from climate_vit.model.step.stepper import Stepper
from climate_vit.model.weights.file import load_model
from climate_vit.parallel.group import ProcessGroup
from climate_vit.times import parse_duration
from climate_vit.training.recipe import Recipe
from climate_vit.training.sizing.defaults import (
    NOISE,
    Machine,
    Problem,
    choose_architecture,
    choose_recipe,
)
from climate_vit.workflows.configuration import compose_config, names_in
from climate_vit.workflows.training_set import Selection, reach


@dataclass(frozen=True)
class Request:
    """The checked `model.*` and `train.*` keys, and the model of `init=`, if any."""

    model: dict[str, Any]
    train: dict[str, Any]
    sources: list[Stepper]

    @classmethod
    def of(cls, config: dict[str, Any]) -> "Request":
        train = dict(config["train"])
        if not 0 <= config["seed"] < 2**63:
            raise InputError(f"seed is {config['seed']}; it must be from 0 to 2^63.")
        if train["time"] is not None:
            if train["steps"] is not None:
                raise InputError("train.time and train.steps are both set. A run has one budget.")
            train["time"] = parse_duration(train["time"], "train.time")
        if config["init"] is None:
            if train["tune"] in ("lora", "decoder"):
                raise InputError(
                    f"train.tune={train['tune']} needs a trained model: add init=MODEL."
                )
            return cls(config["model"], train, [])
        sources = load_model(Path(config["init"]).expanduser())
        if train["tune"] == "decoder" and sources[0].card.architecture.noise:
            raise InputError(
                "train.tune=decoder needs a single forecast, and init= is an ensemble."
            )
        architecture = sources[0].card.architecture.as_keys()
        plain = compose_config([f"model={config['model']['name']}"])
        for key, value in config["model"].items():
            asked = value != plain["model"][key] or (key == "name" and value != "auto")
            if asked and value != architecture[key] and key != "noise":
                raise InputError(
                    f"model.{key} is {value}, but the model in init= has {architecture[key]}, and "
                    "its weights fit no other. Leave model keys out when fine-tuning."
                )
        # The recipe is that of the source's model, with the user's changes.
        name = architecture["name"] if architecture["name"] in names_in("model") else "auto"
        changed = {key: value for key, value in train.items() if value != plain["train"][key]}
        return cls(architecture, compose_config([f"model={name}"])["train"] | changed, sources)

    @property
    def frozen(self) -> Stepper | None:
        return self.sources[0] if self.train["tune"] == "decoder" else None

    def sources_for(self, selection: Selection) -> list[Stepper]:
        """The source's data sets, the one most like this first."""
        record = selection.record

        def likeness(source: Stepper) -> tuple[bool, int, bool]:
            shared = len(set(source.card.inputs) & set(record.channels))
            return source is self.frozen, shared, source.card.grid.matches(record.grid)

        return sorted(self.sources, key=likeness, reverse=True)


class Plan:
    """Sized for the largest of the data sets, and within the reach of the shortest."""

    def __init__(
        self,
        request: Request,
        selections: Sequence[Selection],
        device: torch.device,
        process_group: ProcessGroup,
    ) -> None:
        self.request, self.selections, self.process_group = request, selections, process_group
        largest = max(selections, key=lambda s: s.record.grid.size * len(s.record.channels))
        self.problem = Problem(
            largest.record.grid,
            largest.record.channels,
            len(largest.times("train")),
            largest.step,
            min(reach(s.times("train"), s.step, 1) for s in selections),
            Machine.of(device, process_group.size if request.train["steps"] is None else None),
        )
        self.architecture = (
            Architecture.of(request.model)
            if request.sources
            else choose_architecture(self.problem, request.model, request.train)
        )
        ensemble, noise = request.train["ensemble"], self.architecture.noise
        if ensemble is not None:
            self.architecture = replace(self.architecture, noise=ensemble * (noise or NOISE))
        if self.architecture.conditioning == "clock" and len({s.step for s in selections}) > 1:
            raise InputError(
                f"The data sets have different steps, which model={self.architecture.name} is not "
                "told. Give them one data.step, or use climax, stormer or aurora."
            )

    def recipe(self, times: Sequence[np.ndarray]) -> Recipe:
        """For the usable `times` of each data set, which must all hold samples."""
        architecture, pairs = self.architecture, list(zip(self.selections, times, strict=True))
        train, val = (
            min(
                reach(own[s.periods[split].holds(own)], s.step, architecture.past)
                for s, own in pairs
            )
            for split in ("train", "val")
        )
        tuning = bool(self.request.sources)
        recipe = choose_recipe(self.problem, architecture, self.request.train, (train, val), tuning)
        if recipe.batch_size % self.process_group.size:
            near = -(-recipe.batch_size // self.process_group.size) * self.process_group.size
            raise InputError(
                f"train.batch_size is {recipe.batch_size}, the total over all devices, and does "
                f"not divide among {self.process_group.size}. Set train.batch_size={near}."
            )
        steps = max(
            recipe.rollout, architecture.forced_steps, 1 if tuning else architecture.strides[-1]
        )
        for selection, own in pairs:
            selection.require_samples(own, "train", architecture.past, steps)
            selection.require_samples(own, "val", architecture.past, recipe.val_steps)
            selection.require_samples(own, "val", architecture.past, recipe.blend_steps)
        return recipe
