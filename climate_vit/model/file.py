"""The model file: weights, statistics and static fields as tensors, and the card as JSON."""

import hashlib
import json
from importlib.metadata import version
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save

from climate_vit.errors import InputError
from climate_vit.model.card import ModelCard
from climate_vit.model.step import Scales, Stepper
from climate_vit.outputs import MODEL_FILE, staged

FORMAT_VERSION = 1


def save_model(stepper: Stepper, path: Path) -> None:
    tensors = {name: tensor.cpu().contiguous() for name, tensor in stepper.state_dict().items()}
    metadata = {
        "format_version": str(FORMAT_VERSION),
        "climate_vit_version": version("climate-vit"),
        "card": json.dumps(stepper.card.to_json()),
        "sha256": _digest(tensors),
    }
    with staged(path) as stage:
        stage.write_bytes(save(tensors, metadata))


def load_model(model: Path) -> Stepper:
    """`model` is a run folder or its model file."""
    path = model / MODEL_FILE if model.is_dir() else model
    if not path.is_file():
        raise InputError(
            f"{path}: no such model. Give the folder that `climate-vit train --out` wrote, "
            f"or its {MODEL_FILE}."
        )
    try:
        with safe_open(path, "pt") as file:
            metadata = file.metadata() or {}
            if "card" not in metadata:
                raise InputError(f"{path} holds tensors, but is not a climate-vit model.")
            if int(metadata["format_version"]) > FORMAT_VERSION:
                raise InputError(
                    f"{path} has format version {metadata['format_version']}, and this climate-vit "
                    f"reads up to {FORMAT_VERSION}. Upgrade climate-vit."
                )
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        if _digest(tensors) != metadata["sha256"]:
            raise ValueError("its tensors do not match their checksum")
        scales = Scales(**{name: tensors[name] for name in Scales.__annotations__})
        # Building a network draws random weights, which must not disturb the caller's seed.
        with torch.random.fork_rng(devices=[]):
            stepper = Stepper(ModelCard.from_json(json.loads(metadata["card"])), scales)
        stepper.load_state_dict(tensors)
    except InputError:
        raise
    except (SafetensorError, OSError, KeyError, TypeError, ValueError, RuntimeError) as error:
        raise InputError(
            f"{path} is not a model file, or is damaged ({str(error).splitlines()[0]}). "
            "The model comes first, then the data; if it is the model, copy it again."
        ) from error
    return stepper.eval()


def _digest(tensors: dict[str, torch.Tensor]) -> str:
    """safetensors has no checksum, and a flipped bit would give a plausible wrong forecast."""
    digest = hashlib.sha256()
    for name in sorted(tensors):
        digest.update(tensors[name].numpy().tobytes())
    return digest.hexdigest()
