"""The typed schema of the configuration, and its composition from `key=value` overrides."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, make_dataclass
from typing import Any, get_args, get_origin, get_type_hints

from hydra import compose, initialize_config_dir
from hydra.core.config_store import ConfigStore
from hydra.core.global_hydra import GlobalHydra
from hydra.errors import HydraException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from climate_vit.errors import InputError, listing, suggestion
from climate_vit.model.architecture import Architecture
from climate_vit.resources import CONF
from climate_vit.training.recipe import Recipe

# None means: choose it to suit the data, the budget and the device.
# Periods and durations are Any, since Hydra reads 2021 as an integer.


@dataclass
class DataKeys:
    paths: Any = None
    variables: Any = None
    train: Any = None
    val: Any = None
    test: Any = None
    step: Any = None
    region: Any = None
    resolution: Any = None
    member: int | None = None
    rename: dict[str, str] = field(default_factory=dict)
    units: dict[str, str] = field(default_factory=dict)
    accumulation: dict[str, str] = field(default_factory=dict)


def _optional_keys(name: str, settings: type, **types: Any) -> type:
    """A schema with the fields of a settings class, each of which may be left to choose."""
    kinds = {
        key: list[get_args(kind)[0]] if get_origin(kind) is tuple else kind  # type: ignore[misc]
        for key, kind in get_type_hints(settings).items()
    }
    optional = {key: kind | None for key, kind in kinds.items()} | types
    return make_dataclass(name, [(key, kind, None) for key, kind in optional.items()])


ModelKeys = _optional_keys("ModelKeys", Architecture)
TrainKeys = _optional_keys("TrainKeys", Recipe, time=Any)


@dataclass
class Keys:
    data: DataKeys = field(default_factory=DataKeys)
    also: list[Any] = field(default_factory=list)
    model: Any = field(default_factory=ModelKeys)
    train: Any = field(default_factory=TrainKeys)
    trainer: dict[str, Any] = field(default_factory=dict)
    seed: int = 0
    init: str | None = None
    out: str | None = None


ConfigStore.instance().store(name="schema", node=Keys)

OPEN_TABLES = ("trainer.", "data.rename.", "data.units.", "data.accumulation.")


_GROUPS = ("model", "task")


def names_in(group: str) -> list[str]:
    return sorted(path.stem for path in (CONF / group).glob("*.yaml"))


def compose_config(overrides: Sequence[str]) -> dict[str, Any]:
    """The configuration as plain data. Every mistake names the override that holds it."""
    if isinstance(overrides, str):
        overrides = overrides.split()
    # A path must not pass through Hydra's grammar.
    inits = [key.removeprefix("init=") for key in overrides if key.startswith("init=")]
    overrides = [key for key in overrides if not key.startswith("init=")]
    spelt = [_checked(override) for override in overrides]
    with _own_hydra():
        try:
            return as_plain(compose("config", spelt)) | {"init": inits[-1] if inits else None}
        except (HydraException, OmegaConfBaseException) as error:
            raise _blame(overrides, spelt, error) from error


def data_keys(overrides: Sequence[str]) -> dict[str, Any]:
    """The `data.*` keys of a further data set."""
    for override in overrides:
        if not override.lstrip("+").startswith("data."):
            raise InputError(
                f"{override} follows --also, where only paths and data.* keys belong. Move it "
                "before."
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


def _checked(override: str) -> str:
    key, equals, value = override.partition("=")
    key = key.lstrip("+")
    if not equals:
        raise InputError(f"'{override}' is not of the form key=value, such as train.time=10min.")
    if key in _GROUPS and value not in names_in(key):
        raise InputError(
            f"{key}={value} is unknown.{suggestion(value, names_in(key))} "
            f"Choose from {listing(names_in(key), 20)}."
        )
    if key.startswith(("data.rename.", "data.units.")):
        # Units hold characters that Hydra's grammar reserves.
        return f"++{key}='{value.strip(chr(39) + chr(34))}'"
    if key.startswith(OPEN_TABLES):
        return f"++{key}={value}"
    known = list(_leaves(OmegaConf.to_container(OmegaConf.structured(Keys))))
    if key not in (*known, *_GROUPS):
        nearest = suggestion(key, known) or "".join(
            f" Did you mean {name}?" for name in known if name.endswith(f".{key}")
        )
        raise InputError(
            f"{override}: '{key}' is not a configuration key, and no such path exists.{nearest} "
            "`climate-vit train --help` lists the main keys."
        )
    return f"++{key}={value}" if f"{key}." in OPEN_TABLES else f"{key}={value}"


def _leaves(tree: Any, prefix: str = "") -> Iterator[str]:
    for key, value in tree.items():
        if isinstance(value, dict) and value:
            yield from _leaves(value, f"{prefix}{key}.")
        else:
            yield prefix + key


def _blame(overrides: Sequence[str], spelt: list[str], error: Exception) -> InputError:
    """Hydra's message does not always name the override, so each is tried alone."""
    for override, alone in zip(overrides, spelt, strict=True):
        try:
            as_plain(compose("config", [alone]))
        except (HydraException, OmegaConfBaseException) as own:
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
