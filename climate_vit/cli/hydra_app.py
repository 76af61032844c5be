"""Training as a plain Hydra application."""

import sys
from pathlib import Path

from omegaconf import DictConfig

from climate_vit.cli import guarded
from climate_vit.errors import InputError
from climate_vit.workflows.configuration import as_plain


def train_from(config: DictConfig) -> None:
    """`data.paths` and `out` stand for the command's DATA and --out."""
    if status := guarded(lambda: _train(config)):
        sys.exit(status)


def _train(config: DictConfig) -> None:
    from climate_vit.workflows.training import run_training

    keys = as_plain(config)
    paths = keys["data"]["paths"]
    if not paths or not keys["out"]:
        raise InputError("Set data.paths=FOLDER (or a list of paths) and out=RUN.")
    paths = [str(path) for path in (paths if isinstance(paths, list) else [paths])]
    run_training(paths, keys, Path(keys["out"]))
