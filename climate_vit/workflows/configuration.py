"""The typed schema of the configuration, and its composition from `key=value` overrides."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from hydra import compose, initialize_config_dir
from hydra.core.config_store import ConfigStore
from hydra.core.global_hydra import GlobalHydra
from hydra.errors import HydraException
from omegaconf import MISSING, DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from climate_vit.errors import InputError, listing, suggestion
from climate_vit.resources import CONF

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


@dataclass
class ModelKeys:
    name: str = MISSING
    backbone: str | None = None
    width: int | None = None
    depth: int | None = None
    heads: int | None = None
    patch_size: int | None = None
    overlap: int = MISSING
    positions: list[str] | None = None
    window: int = MISSING
    stages: int = MISSING
    mlp_ratio: float = MISSING
    history: int | None = None
    season: bool | None = None


@dataclass
class TrainKeys:
    time: Any = None
    steps: int | None = None
    batch_size: int | None = None
    rollout: int | None = None
    rollout_batch_size: int | None = None
    one_step_share: float = MISSING
    optimizer: str = MISSING
    lr: float | None = None
    weight_decay: float = MISSING
    val_steps: int | None = None
    val_starts: int | None = None
    workers: int | None = None


@dataclass
class Keys:
    data: DataKeys = field(default_factory=DataKeys)
    model: ModelKeys = field(default_factory=ModelKeys)
    train: TrainKeys = field(default_factory=TrainKeys)
    trainer: dict[str, Any] = field(default_factory=dict)
    seed: int = 0
    out: str | None = None


ConfigStore.instance().store(name="schema", node=Keys)

OPEN_TABLES = ("trainer.", "data.rename.", "data.units.")


def model_names() -> list[str]:
    return sorted(path.stem for path in (CONF / "model").glob("*.yaml"))


def compose_config(overrides: Sequence[str]) -> dict[str, Any]:
    """The configuration as plain data. Every mistake names the override that holds it."""
    if isinstance(overrides, str):
        overrides = overrides.split()
    spelt = [_checked(override) for override in overrides]
    with _own_hydra():
        try:
            return as_plain(compose("config", spelt))
        except (HydraException, OmegaConfBaseException) as error:
            raise _blame(overrides, spelt, error) from error


def as_plain(config: DictConfig) -> dict[str, Any]:
    plain = OmegaConf.to_container(config, resolve=True, throw_on_missing=True)
    assert isinstance(plain, dict)
    return {str(key): value for key, value in plain.items()}


def _checked(override: str) -> str:
    key, equals, value = override.partition("=")
    key = key.lstrip("+")
    if not equals:
        raise InputError(f"'{override}' is not of the form key=value, such as train.time=10min.")
    if key == "model" and value not in model_names():
        raise InputError(
            f"model={value} is unknown.{suggestion(value, model_names())} "
            f"Choose from {listing(model_names(), 20)}."
        )
    if key.startswith(("data.rename.", "data.units.")):
        # Units hold characters that Hydra's grammar reserves.
        return f"++{key}='{value.strip(chr(39) + chr(34))}'"
    if key.startswith(OPEN_TABLES):
        return f"++{key}={value}"
    known = list(_leaves(OmegaConf.to_container(OmegaConf.structured(Keys))))
    if key not in (*known, "model"):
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
