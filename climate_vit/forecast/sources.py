"""Whether an argument names a model. This imports no torch, so that reading files stays light."""

import os
from pathlib import Path
from typing import Any

import xarray as xr

from climate_vit.errors import InputError
from climate_vit.hub.names import is_model_name
from climate_vit.outputs import MODEL_FILE, is_model


def names_model(given: object) -> bool:
    """True for a loaded model, a run folder, a model's file, `hub:NAME` and `hf:OWNER/REPO`."""
    if isinstance(given, str | os.PathLike):
        return is_model_name(given) or is_model(Path(given).expanduser())
    return not isinstance(given, xr.Dataset) and hasattr(given, "steppers")


def refuse_model(data: Any) -> None:
    """Refuses a model in the place of weather, and names the command that makes weather of it."""
    first = data[0] if isinstance(data, list | tuple) and data else data
    if isinstance(first, str | os.PathLike):
        # A folder of data may hold a `config.yaml` too.
        path = Path(first).expanduser()
        if not (path.suffix == ".safetensors" or (path / MODEL_FILE).is_file()):
            return
        from climate_vit.model.weights.file import load_cards

        label, card = first, load_cards(path)[0]
    elif names_model(first):
        label, card = first.label, first.card
    else:
        return
    raise InputError(
        f"{label} is a model, and this reads the file that a model has written. Run "
        f"`climate-vit {'predict' if card.pairing else 'rollout'}` first."
    )
