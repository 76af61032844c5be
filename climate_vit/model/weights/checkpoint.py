"""Reading a published checkpoint without running anything in it."""

import pickle
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn

from climate_vit.errors import InputError


def read_checkpoint(path: Path) -> dict[str, Tensor]:
    """Its tensors, mapped from the file where that can be, and without the prefix `net.`."""
    if not path.is_file():
        raise InputError(f"{path}: no such checkpoint. Check the path.")
    try:
        stored: Any = (
            load_file(path)
            if path.suffix == ".safetensors"
            else torch.load(path, "cpu", weights_only=True, mmap=zipfile.is_zipfile(path))
        )
    except pickle.UnpicklingError as error:
        raise InputError(
            f"{path} is damaged, or is a pickle that would run code when loaded. It was not run. "
            "Only checkpoints of plain tensors and numbers can be imported."
        ) from error
    except (
        SafetensorError,
        RuntimeError,
        EOFError,
        OSError,
        KeyError,
        zipfile.BadZipFile,
    ) as error:
        raise InputError(f"{path} is damaged or no checkpoint. Download it again.") from error
    weights = stored.get("state_dict", stored) if isinstance(stored, dict) else None
    if not isinstance(weights, dict) or not all(isinstance(t, Tensor) for t in weights.values()):
        raise InputError(
            f"{path} has no `state_dict` of tensors, so it is no published checkpoint."
        )
    return {str(name).removeprefix("net."): tensor for name, tensor in weights.items()}


def misfits(network: nn.Module, weights: Mapping[str, Tensor]) -> list[str]:
    """The names that one of the two lacks, or has in another shape."""
    own, given = (
        {(name, tensor.shape) for name, tensor in each.items()}
        for each in (network.state_dict(), weights)
    )
    return sorted({name for name, _ in own ^ given})
