"""The typed schema of the configuration, and its composition from `key=value` overrides."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, make_dataclass
from functools import cache
from pathlib import Path
from typing import Any, get_args, get_origin, get_type_hints

from hydra import compose, initialize_config_dir
from hydra.core.config_store import ConfigStore
from hydra.core.global_hydra import GlobalHydra
from hydra.errors import HydraException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException
from yaml import YAMLError

from climate_vit import plugins
from climate_vit.errors import InputError, listing, suggestion
from climate_vit.model.architecture import Architecture
from climate_vit.options import FLAG
from climate_vit.options.declaration import options_of
from climate_vit.options.training_keys import Recipe, SelectionKeys
from climate_vit.read_options import ReadOptions
from climate_vit.resources import CONF
from climate_vit.training.overrides import (
    CHANNEL_LISTS,
    Overrides,
    as_texts,
    quoted,
    without_interpolation,
)


def _schema(name: str, *declarations: type, untyped: Sequence[str] = ()) -> type:
    """Hydra's schema of declared keys. Each may be None, which leaves it to be chosen.

    `untyped` keys take any value, since Hydra reads 2021 as a number and [1,2] as a list.
    """
    entries: list[tuple[str, Any, Any]] = []
    for declaration in declarations:
        for key, kind in get_type_hints(declaration).items():
            if declaration is ReadOptions and key not in options_of(ReadOptions):
                continue
            if get_origin(kind) is dict:
                entries.append((key, kind, field(default_factory=dict)))
                continue
            if get_origin(kind) is tuple:
                kind = list[get_args(kind)[0]]  # type: ignore[misc]
            takes_any = kind is Any or key in untyped
            entries.append((key, Any if takes_any else kind | None, field(default=None)))
    return make_dataclass(name, entries)


@dataclass
class _Paths:
    paths: Any = None
    inputs: Any = None


DataKeys = _schema(
    "DataKeys", _Paths, SelectionKeys, ReadOptions, untyped=("region", "resolution", "step")
)
ModelKeys = _schema("ModelKeys", Architecture)
TrainKeys = _schema("TrainKeys", Recipe, untyped=("time",))


@dataclass
class Keys:
    data: Any = field(default_factory=DataKeys)
    also: list[Any] = field(default_factory=list)
    model: Any = field(default_factory=ModelKeys)
    train: Any = field(default_factory=TrainKeys)
    trainer: dict[str, Any] = field(default_factory=dict)
    seed: int = 0
    init: str | None = None
    out: str | None = None


ConfigStore.instance().store(name="schema", node=Keys)

# Their keys are names from the user's files, which must not pass through Hydra's grammar.
_NAME_TABLES = ("data.rename.", "data.units.", "data.accumulation.", "train.weights.")
OPEN_TABLES = ("trainer.", "model.options.", *_NAME_TABLES)
_GROUPS = ("model", "task")
_HYDRA_ERRORS = (HydraException, OmegaConfBaseException, YAMLError, UnicodeError, OSError)
# Where Hydra finds no header, it puts a file's keys under the name of the file's folder.
_MISPLACED_KEY = re.compile(rf"full_key: (task|model\.({'|'.join(get_type_hints(Keys))})) ")
_HEADER_ADVICE = (
    "Make `# @package _global_` its very first line: no comment, `---` or byte-order mark may "
    "come before it."
)


def names_in(group: str, folder: Path = CONF) -> list[str]:
    return sorted(path.stem for path in (folder / group).glob("*.yaml"))


def compose_config(
    overrides: Overrides, config_dir: str | os.PathLike[str] | None = None
) -> dict[str, Any]:
    """The configuration as plain data. Every mistake names the override that holds it.

    Its entry `given` lists the keys that the user set, here or in files under `config_dir`.
    """
    texts, folder = as_texts(overrides), _checked_folder(config_dir)
    offer_plugins()
    own = [text for text in texts if text.lstrip("+").startswith(("init=", *_NAME_TABLES))]
    for_hydra = [text for text in texts if text not in own]
    spelt = [_checked(text, folder) for text in for_hydra]
    search = [f"hydra.searchpath=[{quoted(f'file://{folder}')}]"] if folder else []
    with _own_hydra():
        try:
            config = as_plain(compose("config", [*search, *spelt]))
        except _HYDRA_ERRORS as error:
            raise _blame(for_hydra, spelt, search, error) from error
    for text in own:
        _set_literally(config, text)
    return completed(config, texts, from_own_files=folder is not None)


def completed(
    config: dict[str, Any], overrides: Sequence[str], from_own_files: bool
) -> dict[str, Any]:
    """Add the list of keys that were `given`, and name a model whose file does not."""
    pairs = [text.lstrip("+").partition("=") for text in overrides]
    given = {".".join(key.split(".")[:2]) for key, _, value in pairs if value != "null"}
    chosen_file = [value for key, _, value in pairs if key == "model"]
    model = config["model"] | {"name": config["model"]["name"] or chosen_file[-1]}
    if model["name"] in plugins.NETWORKS and not model["network"]:
        model["network"] = model["name"]
    config = config | {"model": model}
    if from_own_files or "task" in given:
        shipped = shipped_keys(model["name"])
        for group in ("model", "train"):
            given |= {f"{group}.{k}" for k, v in config[group].items() if v != shipped[group][k]}
    return config | {"given": sorted(given)}


def shipped_keys(model: str) -> dict[str, Any]:
    """The configuration of a built-in model; for any other, that of `auto`."""
    return compose_config([f"model={model if model in names_in('model') else 'auto'}"])


def offer_plugins() -> None:
    """Makes each registered network a choice of `model=`, with the recipe of `auto`."""
    plugins.load_installed_plugins()
    for name in plugins.NETWORKS:
        node = {"defaults": ["auto", "_self_"], "model": {"name": name, "network": name}}
        ConfigStore.instance().store(name, node, group="model", package="_global_")


def data_keys(overrides: Overrides) -> dict[str, Any]:
    """The `data.*` keys of a further dataset."""
    for override in as_texts(overrides):
        if not override.lstrip("+").startswith("data."):
            raise InputError(
                f"{override} follows {FLAG.also}, where only paths and data.* keys belong. Move "
                "it before."
            )
    keys: dict[str, Any] = compose_config(overrides)["data"]
    return keys


def listed_data_keys(entry: object) -> dict[str, Any]:
    """An entry of the key `also`, such as {paths: other, variables: [msl]}."""
    try:
        merged = OmegaConf.merge(OmegaConf.structured(DataKeys), entry)
    except (OmegaConfBaseException, TypeError, ValueError) as error:
        raise InputError(
            f"also: {entry} is not a set of data keys, such as {{paths: other}}."
        ) from error
    assert isinstance(merged, DictConfig)
    return as_plain(merged)


def as_plain(config: DictConfig) -> dict[str, Any]:
    plain = OmegaConf.to_container(config, resolve=True, throw_on_missing=True)
    assert isinstance(plain, dict)
    return {str(key): value for key, value in plain.items()}


def _checked_folder(config_dir: str | os.PathLike[str] | None) -> Path | None:
    if config_dir is None:
        return None
    folder = Path(config_dir).expanduser().resolve()
    if not any(names_in(group, folder) for group in _GROUPS):
        raise InputError(
            f"{FLAG.config_dir} {config_dir} holds no model/NAME.yaml or task/NAME.yaml. Give "
            "the folder above model/ and task/, and end the files' names in .yaml."
        )
    return folder


def _set_literally(config: dict[str, Any], override: str) -> None:
    key, _, value = override.lstrip("+").partition("=")
    if key == "init":
        config["init"] = None if value == "null" else value
        return
    group, table, name = key.split(".", 2)
    value = value.strip("'\"")
    try:
        config[group][table][name] = float(value) if table == "weights" else value
    except ValueError:
        raise InputError(f"{override}: a weight is a number, such as 3.") from None


def _require_choice(group: str, name: str, folder: Path | None) -> None:
    shipped, own = names_in(group), names_in(group, folder) if folder else []
    if name in shipped and name in own:
        raise InputError(
            f"{folder}/{group}/{name}.yaml has the name of a built-in {group}. Rename it; with "
            f"`defaults: [{name}, _self_]` it builds on that one."
        )
    choices = [*shipped, *own, *(plugins.NETWORKS if group == "model" else ())]
    if name not in choices and (group, name) != ("task", "null"):
        more = f"{FLAG.config_dir} or {FLAG.plugin}" if group == "model" else FLAG.config_dir
        raise InputError(
            f"{group}={name} is unknown.{suggestion(name, choices)} Choose from "
            f"{listing(choices, 20)}, or add your own with {more}."
        )


def _checked(override: str, folder: Path | None) -> str:
    key, _, value = override.partition("=")
    key = key.lstrip("+")
    if key in _GROUPS:
        _require_choice(key, value, folder)
    if key in CHANNEL_LISTS:
        value = without_interpolation(value)
    if key.startswith(OPEN_TABLES):
        return f"++{key}={value}"
    known = _known_keys()
    if key not in (*known, *_GROUPS):
        nearest = suggestion(key, known) or "".join(
            f" Did you mean {name}?" for name in known if name.endswith(f".{key}")
        )
        raise InputError(
            f"{override}: '{key}' is not a configuration key, and no such path exists.{nearest} "
            "`climate-vit train --help` lists the keys."
        )
    return f"++{key}={value}" if f"{key}." in OPEN_TABLES else f"{key}={value}"


@cache
def _known_keys() -> tuple[str, ...]:
    return tuple(_leaves(OmegaConf.to_container(OmegaConf.structured(Keys))))


def _leaves(tree: Any, prefix: str = "") -> Iterator[str]:
    for key, value in tree.items():
        if isinstance(value, dict) and value:
            yield from _leaves(value, f"{prefix}{key}.")
        else:
            yield prefix + key


def _blame(
    overrides: Sequence[str], spelt: list[str], search: list[str], error: Exception
) -> InputError:
    """Hydra's message does not always name the override, so each is tried alone."""
    for override, alone in zip(overrides, spelt, strict=True):
        try:
            as_plain(compose("config", [*search, alone]))
        except _HYDRA_ERRORS as own:
            if override.partition("=")[0] in _GROUPS:
                cause = " ".join(str(own).split())
                advice = _HEADER_ADVICE if _MISPLACED_KEY.search(cause) else "Correct it."
                return InputError(f"The file of {override} cannot be used: {cause}. {advice}")
            if re.fullmatch(r"[^\[]*,.*", override):
                key, _, value = override.partition("=")
                return InputError(f"{override}: a list needs brackets, as in '{key}=[{value}]'.")
            cause = str(own.__cause__ or own).splitlines()[0]
            return InputError(f"{override} cannot be used: {cause}. Correct the value.")
    return InputError(f"The configuration cannot be composed: {error}")


@contextmanager
def _own_hydra() -> Iterator[None]:
    """The caller may be a Hydra application itself; its state is put back afterwards."""
    outer = GlobalHydra.instance().hydra
    GlobalHydra.instance().clear()
    try:
        with initialize_config_dir(str(CONF), version_base="1.3"):
            yield
    finally:
        GlobalHydra.instance().hydra = outer
