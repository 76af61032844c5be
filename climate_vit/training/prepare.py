"""What training does first, as a job of its own. It needs neither torch nor a GPU."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from climate_vit.console import log
from climate_vit.data.prepared.storage import WantedArray, choose_storage, opened
from climate_vit.data.prepared.summary import reported_summary
from climate_vit.data.readers.catalogue import Data, PathLike
from climate_vit.errors import InputError, listing
from climate_vit.headers import model_metadata
from climate_vit.hub.store import model_path
from climate_vit.migrations import require_readable
from climate_vit.migrations.models import migrated_cards
from climate_vit.model.card import ModelCard
from climate_vit.outputs import MODEL_FILE
from climate_vit.parallel.scheduler import on_scheduler
from climate_vit.selection import TASK_DATA
from climate_vit.selection.task_data import TaskData
from climate_vit.training.configuration import compose_config, names_in
from climate_vit.training.overrides import Overrides
from climate_vit.training.runs.data_sets import (
    DataSet,
    Further,
    data_sets,
    further_data_sets,
    select,
)
from climate_vit.training.runs.selection import DataRequest, Selection

# Beside the `data.*` keys, these choose what is read.
_CHOOSING_KEYS = ("task", "also", "init", "train.objective", "train.tune")


def prepare(
    fields: Data,
    overrides: Overrides = (),
    *,
    inputs: Data | None = None,
    also: Sequence[Further] = (),
    config_dir: PathLike | None = None,
) -> list[Path]:
    """Copy, audit and take statistics of the data, so that `train` then starts at once.

    A store that `train` would read in place is not copied.
    The arguments are those of `train`. It runs on the current `distributed.Client`, or else on
    this machine's cores. Repeating the call continues it. Returns the folders in the cache.
    """
    config = compose_config(overrides, config_dir)
    return run_preparation(fields, config, further_data_sets(also), inputs)


def run_preparation(
    data: Data, config: dict[str, Any], also: Sequence[DataSet] = (), inputs: Data | None = None
) -> list[Path]:
    request = _request(config)
    sets = data_sets(data, inputs, config, also, request.task)
    selections = select(sets, request)
    arrays = [(selection, *each) for selection in selections for each in selection.arrays()]
    if any(dataset.fingerprint is None for _, dataset, _ in arrays):
        raise InputError(
            "An xarray dataset cannot be prepared ahead, since `train` could not tell that it is "
            "unchanged. Give the paths of its files, or save it first."
        )
    others = [k for k in config["given"] if not k.startswith("data.") and k not in _CHOOSING_KEYS]
    if others:
        log.info(f"The prepared data is the same whatever these keys are: {listing(others)}.")
    folders, storages = [], choose_storage(wanted_arrays(sets, selections))
    with on_scheduler():
        for (selection, dataset, times), storage in zip(arrays, storages, strict=True):
            log.info(f"Training will read {storage.text}.")
            with opened(dataset, times, storage) as prepared:
                reported_summary(prepared, dataset, selection.in_training(dataset, times))
                folders.append(prepared.folder)
    return list(dict.fromkeys(folders))


def wanted_arrays(sets: Sequence[DataSet], selections: Sequence[Selection]) -> list[WantedArray]:
    """What training reads of each selection in turn."""
    return [
        WantedArray(dataset, times, each.keys["in_place"])
        for each, selection in zip(sets, selections, strict=True)
        for dataset, times in selection.arrays()
    ]


def _request(config: dict[str, Any]) -> DataRequest:
    name, tune = config["train"]["objective"] or "forecast", config["train"]["tune"]
    if name not in (*TASK_DATA, *names_in("task")):
        raise InputError(f"train.objective: '{name}' is unknown. Use {' or '.join(TASK_DATA)}.")
    source = None if config["init"] is None else _first_card(model_path(config["init"]))
    if tune in ("lora", "decoder") and not source:
        raise InputError(f"train.tune={tune} needs a trained model: add init=MODEL.")
    return DataRequest(TASK_DATA.get(name, TaskData), source, source if tune == "decoder" else None)


def _first_card(model: Path) -> ModelCard:
    """From the file's header alone. `train` checks it against its checksum."""
    path = model / MODEL_FILE if model.is_dir() else model
    if not (metadata := model_metadata(path)):
        raise InputError(
            f"init={model} is not a model, or is damaged. Give the folder that `climate-vit train "
            f"--out` wrote, or its {MODEL_FILE}."
        )
    stored_version = int(metadata.get("format_version", 0))
    require_readable("model", stored_version, path)
    return ModelCard.from_json(
        migrated_cards(json.loads(metadata["cards"]), stored_version, path)[0]
    )
