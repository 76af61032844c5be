"""The model file: weights, statistics and static fields as tensors, and the cards as JSON.

A model trained on several data sets has a card and statistics for each, and one set of weights.
"""

import hashlib
import json
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from climate_vit.errors import InputError
from climate_vit.model.card import ModelCard
from climate_vit.model.step.stepper import Scales, Stepper
from climate_vit.model.weights.transfer import tie
from climate_vit.outputs import MODEL_FILE, staged

FORMAT_VERSION = 1


def save_model(steppers: Sequence[Stepper], path: Path) -> None:
    tensors = {
        name: value.detach().cpu().contiguous() for name, value in _tensors(steppers).items()
    }
    metadata = {
        "format_version": str(FORMAT_VERSION),
        "climate_vit_version": version("climate-vit"),
        "cards": json.dumps([stepper.card.to_json() for stepper in steppers]),
        "sha256": _digest(tensors),
    }
    with staged(path) as stage:
        stage.write_bytes(save(tensors, metadata))


def load_model(model: Path) -> list[Stepper]:
    """One stepper for each data set. `model` is a run folder or its model file."""
    path = model / MODEL_FILE if model.is_dir() else model
    if not path.is_file():
        raise InputError(
            f"{path}: no such model. Give the folder that `climate-vit train --out` wrote, "
            f"or its {MODEL_FILE}."
        )
    try:
        with safe_open(path, "pt") as file:
            metadata = file.metadata() or {}
            if int(metadata.get("format_version", 0)) > FORMAT_VERSION:
                raise InputError(
                    f"{path} has format version {metadata['format_version']}, and this climate-vit "
                    f"reads up to {FORMAT_VERSION}. Upgrade climate-vit."
                )
            if "cards" not in metadata:
                raise InputError(
                    f"{path} holds tensors, but is not a climate-vit model. For a ClimaX or "
                    "Stormer checkpoint, see `climate-vit import`."
                )
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        if _digest(tensors) != metadata["sha256"]:
            raise ValueError("its tensors do not match their checksum")
        return _build(json.loads(metadata["cards"]), tensors)
    except InputError:
        raise
    except (SafetensorError, OSError, KeyError, TypeError, ValueError, RuntimeError) as error:
        raise InputError(
            f"{path} is not a model file, or is damaged ({str(error).splitlines()[0]}). "
            "The model comes first, then the data; if it is the model, copy it again."
        ) from error


def _build(cards: list[dict[str, object]], tensors: dict[str, Tensor]) -> list[Stepper]:
    steppers = []
    # Building a network draws random weights, which must not disturb the caller's seed.
    with torch.random.fork_rng(devices=[]):
        for number, card in enumerate(cards):
            scales = {name: tensors[_prefix(number) + name] for name in Scales.__annotations__}
            steppers.append(Stepper(ModelCard.from_json(card), Scales(**scales)).eval())
    tie(steppers)
    places = _tensors(steppers)
    if {name: t.shape for name, t in places.items()} != {n: t.shape for n, t in tensors.items()}:
        raise ValueError("its tensors do not fit its configuration")
    with torch.no_grad():
        for name, place in places.items():
            place.copy_(tensors[name])
    return steppers


def _prefix(number: int) -> str:
    return f"set{number}/" if number else ""


def _tensors(steppers: Sequence[Stepper]) -> dict[str, Tensor]:
    """A shared weight comes once, under the first data set that has it."""
    found: dict[int, tuple[str, Tensor]] = {}
    for number, stepper in enumerate(steppers):
        for name, tensor in stepper.state_dict(keep_vars=True).items():
            found.setdefault(id(tensor), (_prefix(number) + name, tensor))
    return dict(found.values())


def weights_digest(steppers: Sequence[Stepper]) -> str:
    return _digest({name: tensor.detach() for name, tensor in _tensors(steppers).items()})


def _digest(tensors: dict[str, Tensor]) -> str:
    """safetensors has no checksum, and a flipped bit would give a plausible wrong forecast."""
    digest = hashlib.sha256()
    for name in sorted(tensors):
        digest.update(tensors[name].numpy().tobytes())
    return digest.hexdigest()
