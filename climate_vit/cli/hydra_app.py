"""Training as a plain Hydra application."""

import sys
from argparse import ArgumentParser
from pathlib import Path
from unittest.mock import patch

import hydra
from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig

from climate_vit.cli import flags, guarded
from climate_vit.errors import InputError
from climate_vit.plugins import load_plugin
from climate_vit.resources import CONF
from climate_vit.workflows.configuration import OPEN_TABLES, as_plain, completed, offer_plugins


def main() -> None:
    """`data.paths` and `out` stand for the command's DATA and --out."""
    parser = ArgumentParser(add_help=False, allow_abbrev=False)
    flags.add_plugin(parser)
    own, rest = parser.parse_known_args()
    if status := guarded(lambda: _load_plugins(own.plugin)):
        sys.exit(status)
    sys.argv[1:] = [f"++{word}" if word.startswith(OPEN_TABLES) else word for word in rest]
    # From Python 3.14 on, argparse refuses a help text of Hydra's that is no string.
    with patch.object(ArgumentParser, "_check_help", create=True):
        hydra.main(str(CONF), "config", version_base="1.3")(_job)()


def _load_plugins(sources: list[str]) -> None:
    for source in sources:
        load_plugin(source)
    offer_plugins()


def _job(config: DictConfig) -> None:
    if status := guarded(lambda: _train(config)):
        sys.exit(status)


def _train(config: DictConfig) -> None:
    from climate_vit.workflows.training import run_training

    keys = completed(as_plain(config), HydraConfig.get().overrides.task, from_own_files=True)
    paths, out = keys["data"]["paths"], keys["out"]
    if not paths or not out:
        raise InputError("Set data.paths=FOLDER (or a list of paths) and out=RUN.")
    paths = [str(path) for path in (paths if isinstance(paths, list) else [paths])]
    run_training(paths, keys | {"out": None, "data": keys["data"] | {"paths": None}}, Path(out))
