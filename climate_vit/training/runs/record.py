"""What a run records of its beginning: the keys that were chosen, and a digest of its data."""

import hashlib
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import xarray as xr

from climate_vit.data.assembly.splits import SPLITS
from climate_vit.data.readers.catalogue import Data, paths_of
from climate_vit.hub.store import model_path
from climate_vit.model.card import ModelCard
from climate_vit.model.step.stepper import Stepper
from climate_vit.model.weights.file import model_digest, tensors_digest
from climate_vit.times import format_duration
from climate_vit.training.runs.data_sets import (
    DataSet,
)
from climate_vit.training.runs.paired_selection import PAIRING_KEYS
from climate_vit.training.runs.plan import Plan
from climate_vit.training.runs.training_set import TrainingSet


def starting_digest(sets: Sequence[TrainingSet], init: str | None) -> str:
    """A hash of the data and the weights that a run starts from, wherever their files lie."""
    source = model_digest(model_path(init)) if init else tensors_digest({})
    digest = hashlib.sha256(source.encode())
    for each in sets:
        each.add_to(digest)
    return digest.hexdigest()


def chosen_keys(
    given: list[DataSet], asked: dict[str, Any], plan: Plan, steppers: list[Stepper], precision: str
) -> dict[str, Any]:
    """The configuration with every choice filled in."""
    data = [_data_keys(each, s.card) for each, s in zip(given, steppers, strict=True)]
    time = plan.recipe.time
    return {
        "data": data[0],
        "also": data[1:],
        "model": plan.architecture.as_keys(),
        "train": asdict(plan.recipe) | {"time": time and format_duration(time)},
        "trainer": asked["trainer"] | {"precision": precision},
        "seed": asked["seed"],
        "init": asked["init"],
    }


def _paths(data: Data | None) -> list[str] | None:
    return None if data is None or isinstance(data, xr.Dataset | xr.DataArray) else paths_of(data)


def _data_keys(given: DataSet, card: ModelCard) -> dict[str, Any]:
    keys = {
        "paths": _paths(given.data),
        "variables": [channel.name for channel in card.channels],
        "forcings": [channel.name for channel in card.forcings],
        "diagnostics": [channel.name for channel in card.diagnostics],
        **{name: card.periods.get(name) for name in SPLITS},
        **asdict(card.read_options),
    }
    if card.pairing:
        own = {key: given.keys[key] for key in (*PAIRING_KEYS, "forcings")}
        keys |= own | {"inputs": _paths(given.inputs), "diagnostics": []}
    return keys
