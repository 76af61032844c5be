"""The model file: weights, statistics and static fields as tensors, and the cards as JSON.

A model trained on several datasets has a card and statistics for each, and one set of weights.
"""

import hashlib
import json
from collections.abc import Iterable, Mapping, Sequence
from importlib.metadata import version
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor

from climate_vit.errors import InputError
from climate_vit.migrations import FORMAT_VERSIONS, require_readable
from climate_vit.migrations.models import has_metadata_checksum, migrated_cards, migrated_statistics
from climate_vit.model.card import ModelCard
from climate_vit.model.network.named import key_of
from climate_vit.model.step.statistics import Statistics
from climate_vit.model.step.stepper import Stepper
from climate_vit.model.weights.sharing import shareable
from climate_vit.model.weights.transfer import tie
from climate_vit.outputs import MODEL_FILE, staged
from climate_vit.plugins import load_installed_plugins

# The stored name of each of the statistics.
_STORED = {
    "mean": "mean",
    "std": "spread",
    "tendency_std": "change",
    "statics": "statics",
    "static_moments": "static_scales",
    "largest_power": "envelope",
}
_CYCLE, _FITTED = "cycle", "fitted."
# Those that not every model has. They are stored under their own names.
_OPTIONAL = ("largest_anomaly", "months", "forcing_range", "response", "response_covariance")


def save_model(steppers: Sequence[Stepper], path: Path) -> None:
    tensors = weights_by_name(steppers)
    for number, stepper in enumerate(steppers):
        tensors |= statistics_by_name(stepper.statistics, prefix_of(number))
    tensors = {name: value.detach().cpu().contiguous() for name, value in tensors.items()}
    cards = json.dumps([shareable(stepper.card.to_json()) for stepper in steppers])
    metadata = {
        "format_version": str(FORMAT_VERSIONS["model"]),
        "climate_vit_version": version("climate-vit"),
        "cards": cards,
        "sha256": tensors_digest(tensors),
        "metadata_sha256": _metadata_digest(cards, tensors),
    }
    with staged(path) as stage:
        stage.touch()
        usual_mode = stage.stat().st_mode  # safetensors lets the owner alone read its file
        try:
            save_file(tensors, stage, metadata)
        except SafetensorError as error:
            raise OSError(str(error)) from error
        stage.chmod(usual_mode)


def load_model(model: Path) -> list[Stepper]:
    """One stepper for each dataset. `model` is a run folder or its model file."""
    load_installed_plugins()
    cards, tensors = _read(model)
    # The datasets share one network, so what it saw in any of them, it has seen in each.
    cards = [card.having_seen("also", cards) for card in cards]
    steppers = []
    # Building a network draws random weights, which must not disturb the caller's seed.
    with torch.random.fork_rng(devices=[]):
        for number, card in enumerate(cards):
            steppers.append(Stepper(card, stored_statistics(card, tensors, number)).eval())
    tie(steppers)
    weights = weights_by_name(steppers)
    stored = {name: tensor for name, tensor in tensors.items() if "network." in name}
    if _shapes(weights) != _shapes(stored):
        plugin = cards[0].architecture.network
        if plugin:
            raise InputError(
                f"The weights in {model} do not fit the network that the plug-in '{plugin}' builds "
                "now. Load the version of it that the model was trained with."
            )
        raise _damaged(model, "its tensors do not fit its configuration")
    with torch.no_grad():
        for name, weight in weights.items():
            weight.copy_(stored[name])
    return steppers


def load_cards(model: Path) -> list[ModelCard]:
    """A model's cards alone, for which no plug-in need be loaded."""
    return _read(model)[0]


def model_digest(model: Path) -> str:
    """The checksum of a model's tensors."""
    with safe_open(_file_of(model), "pt") as file:
        return str(file.metadata()["sha256"])


def _file_of(model: Path) -> Path:
    return model / MODEL_FILE if model.is_dir() else model


def _read(model: Path) -> tuple[list[ModelCard], dict[str, Tensor]]:
    path = _file_of(model)
    if not path.is_file():
        raise InputError(
            f"{path}: no such model. Give the folder that `climate-vit train --out` wrote, "
            f"or its {MODEL_FILE}."
        )
    try:
        with safe_open(path, "pt") as file:
            metadata = file.metadata() or {}
            stored_version = int(metadata.get("format_version", 0))
            require_readable("model", stored_version, path)
            if "cards" not in metadata:
                raise InputError(
                    f"{path} holds tensors, but is not a climate-vit model. For a published "
                    "checkpoint, see `climate-vit import`."
                )
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        # A mapped file that is replaced in place would change under the model. Weights are copied
        # into the network, and the rest here.
        tensors |= {name: each.clone() for name, each in tensors.items() if "network." not in name}
        if tensors_digest(tensors) != metadata["sha256"]:
            raise ValueError("its tensors do not match their checksum")
        digest = _metadata_digest(metadata["cards"], tensors)
        if has_metadata_checksum(metadata) and digest != metadata["metadata_sha256"]:
            raise ValueError("its metadata do not match their checksum")
        cards = migrated_cards(json.loads(metadata["cards"]), stored_version, path)
        return [ModelCard.from_json(card) for card in cards], tensors
    except InputError:
        raise
    except (SafetensorError, OSError, KeyError, TypeError, ValueError, RuntimeError) as error:
        raise _damaged(path, str(error).splitlines()[0]) from error


def _damaged(path: Path, cause: str) -> InputError:
    return InputError(
        f"{path} is not a model file, or is damaged ({cause}). The model comes first, then the "
        "data; if it is the model, copy it again."
    )


def prefix_of(number: int) -> str:
    """The prefix of the names of a dataset's tensors."""
    return f"set{number}/" if number else ""


def statistics_by_name(statistics: Statistics, prefix: str) -> dict[str, Tensor]:
    found = {stored: getattr(statistics, name).float() for name, stored in _STORED.items()}
    found |= {f"{_CYCLE}.{key_of(name)}": maps for name, maps in statistics.cycles.items()}
    found |= {_FITTED + name: tensor for name, tensor in statistics.fitted.items()}
    for name in _OPTIONAL:
        if len(values := getattr(statistics, name)):
            found[name] = values.float()
    return {prefix + name: tensor for name, tensor in found.items()}


def stored_statistics(card: ModelCard, tensors: Mapping[str, Tensor], number: int) -> Statistics:
    """The statistics of one dataset, from the tensors of a model file or checkpoint."""
    prefix = prefix_of(number)
    keys = {c.name: f"{prefix}{_CYCLE}.{key_of(c)}" for c in card.all_channels}
    tensors = migrated_statistics(
        tensors, prefix, list(keys.values()), card.architecture.season, bool(card.trend)
    )
    cycles = {name: tensors[key] for name, key in keys.items() if key in tensors}
    found = {name: tensors[prefix + stored] for name, stored in _STORED.items()}
    found |= {name: tensors[prefix + name] for name in _OPTIONAL if prefix + name in tensors}
    own = prefix + _FITTED
    fitted = {name.removeprefix(own): t for name, t in tensors.items() if name.startswith(own)}
    return Statistics(cycles=cycles, fitted=fitted, **found)


def weights_by_name(steppers: Sequence[Stepper]) -> dict[str, Tensor]:
    """The weights by their stored names. A shared one is listed under its first dataset only."""
    found: dict[int, tuple[str, Tensor]] = {}
    for number, stepper in enumerate(steppers):
        for name, tensor in stepper.state_dict(keep_vars=True).items():
            stored = name.replace(".adaln.modulation.", ".steer.modulation.")
            found.setdefault(id(tensor), (prefix_of(number) + stored, tensor))
    return dict(found.values())


def _shapes(tensors: Mapping[str, Tensor]) -> dict[str, Iterable[int]]:
    return {name: list(tensors[name].shape) for name in sorted(tensors)}


def tensors_digest(tensors: Mapping[str, Tensor]) -> str:
    """A checksum. safetensors has none, and a flipped bit would give a plausible wrong forecast."""
    digest = hashlib.sha256()
    for name in sorted(tensors):
        digest.update(tensors[name].reshape(-1).view(torch.uint8).numpy().data)
    return digest.hexdigest()


def _metadata_digest(cards: str, tensors: Mapping[str, Tensor]) -> str:
    layout = [(name, str(tensors[name].dtype), shape) for name, shape in _shapes(tensors).items()]
    return hashlib.sha256(json.dumps([cards, layout]).encode()).hexdigest()
