"""Training as a plain Hydra application."""

import sys
from pathlib import Path

import hydra
from omegaconf import DictConfig

from climate_vit.cli import guarded
from climate_vit.errors import InputError
from climate_vit.resources import CONF
from climate_vit.workflows.configuration import OPEN_TABLES, as_plain


def main() -> None:
    """`data.paths` and `out` stand for the command's DATA and --out."""
    sys.argv[1:] = [f"++{word}" if word.startswith(OPEN_TABLES) else word for word in sys.argv[1:]]
    hydra.main(str(CONF), "config", version_base="1.3")(_job)()


def _job(config: DictConfig) -> None:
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
