"""The options, types and value parsers that several commands share."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

from climate_vit.errors import InputError
from climate_vit.options.declaration import Options, option

if TYPE_CHECKING:
    import xarray as xr

PathLike: TypeAlias = str | os.PathLike[str]
Data: TypeAlias = "PathLike | Sequence[PathLike] | xr.Dataset"

WHEN = "a time or period in UTC, such as 2022-02-16T12 or 2022-01-02/2022-12-26T12"


def names(text: str) -> list[str]:
    """Parses `a,b` or `[a, b]`."""
    return [name.strip() for name in text.strip("[]").split(",")]


def path(text: str) -> Path:
    return Path(text).expanduser()


def _substitutes(texts: list[str]) -> dict[str, str]:
    found: dict[str, str] = {}
    for text in texts:
        channel, _, source = (part.strip() for part in text.partition("="))
        if not (channel and source):
            raise InputError(
                f"--stand-in {text} is not CHANNEL=SOURCE, such as sst=skt or w850=climatology."
            )
        if found.setdefault(channel, source) != source:
            raise InputError(f"--stand-in names two sources for {channel}. Keep one.")
    return found


@dataclass(frozen=True, kw_only=True)
class OutputOptions(Options):
    """Whether an output may be replaced. Each command declares its own `out`."""

    overwrite: bool = option(False, "replace an existing output of climate-vit")


@dataclass(frozen=True, kw_only=True)
class DeviceOptions(Options):
    """Where a model runs."""

    device: str = option("auto", "cpu, cuda, cuda:N or mps")


@dataclass(frozen=True, kw_only=True)
class PluginOptions(Options):
    """The user's own code, which is loaded before the command runs."""

    plugin: Sequence[str] = option(
        (),
        "a Python file or module that registers networks or losses",
        in_python="load_plugin",
        metavar="FILE",
        action="append",
    )


@dataclass(frozen=True, kw_only=True)
class SchedulerOptions(Options):
    """Where the passes over data run."""

    scheduler: str | None = option(
        None,
        "read data on this Dask scheduler, or on so many local workers (default: all cores, for "
        "long passes)",
        in_python="distributed.Client",
        metavar="ADDRESS|N",
    )


@dataclass(frozen=True, kw_only=True)
class SubstituteOptions(Options):
    """What replaces a channel that the model needs and the data lacks."""

    stand_ins: Mapping[str, str] | None = option(
        None,
        "substitute another channel or `climatology` for a channel, such as skt for sst",
        flag="--stand-in",
        convert=_substitutes,
        metavar="CHANNEL=SOURCE",
        action="append",
    )
