"""The options of `rollout`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from climate_vit.errors import InputError
from climate_vit.options.common import (
    WHEN,
    Data,
    OutputOptions,
    PathLike,
    SubstituteOptions,
    names,
    path,
)
from climate_vit.options.declaration import FLAG, REQUIRED, Options, option

_MOST_MEMBERS = 1000


@dataclass(frozen=True, kw_only=True)
class ComputeOptions(Options):
    """How a model of any task is run."""

    members: int | None = option(
        None,
        "the number of members of an ensemble (default: 8, or as many as the data has)",
        metavar="N",
        type=int,
    )
    seed: int = option(0, "the seed of what makes members differ", type=int)
    precision: str = option("float32", "float32, bf16, or tf32 on CUDA")
    batch_size: int | None = option(
        None,
        "starts times members to compute at once (default: fitted to the device)",
        metavar="N",
        type=int,
    )
    devices: int = option(1, "divide the starts among this many devices", metavar="N", type=int)

    def __post_init__(self) -> None:
        if self.members is not None and not 1 <= self.members <= _MOST_MEMBERS:
            raise InputError(
                f"{FLAG.members} is {self.members}; it must be from 1 to {_MOST_MEMBERS}."
            )
        if not 0 <= self.seed < 2**63:
            raise InputError(f"{FLAG.seed} is {self.seed}; it must be from 0 to 2^63.")
        if self.batch_size is not None and self.batch_size < 1:
            raise InputError(f"{FLAG.batch_size} is {self.batch_size}; it must be 1 or more.")
        _require_one_of(("float32", "tf32", "bf16"), self.precision, FLAG.precision)


@dataclass(frozen=True, kw_only=True)
class InferenceOptions(ComputeOptions, SubstituteOptions):
    """How a forecaster is run, by `rollout` and by `evaluate`."""

    forcings: Data | None = option(
        None,
        "prescribe the model's forcings from these files; the word `reanalysis` takes the data "
        "itself (default: they keep their anomaly from the start)",
        metavar="DATA",
        nargs="+",
    )
    perturb: float | None = option(
        None,
        "add to each member's start this share of the difference between two earlier analyses of "
        "the season, such as 0.05; the spread is not calibrated",
        metavar="SHARE",
        type=float,
    )
    boundary: Any = option(
        None,
        "boundary conditions for a regional model: a forecast file, opendata:ifs, opendata:aifs, "
        "a model, or reanalysis files; the word `reanalysis` takes the data itself",
        metavar="FORECAST",
    )
    rim: int | None = option(
        None, "the width of the boundary zone, in cells (default: 3)", metavar="CELLS", type=int
    )
    combine: str = option(
        "equal",
        "equal: the network's own state; blend: damped towards the climatology, for the lowest "
        "RMSE; mixed: Stormer's best mixed intervals; raw: without the limiter too",
        metavar="equal|blend|mixed|raw",
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.perturb is not None and not 0 < self.perturb <= 1:
            raise InputError(
                f"{FLAG.perturb} is {self.perturb}; it must be above 0 and at most 1, such as 0.05."
            )
        if self.perturb and self.members == 1:
            raise InputError(
                f"{FLAG.perturb} needs 2 or more members, since their mean start is the analysis. "
                f"Raise {FLAG.members}."
            )
        _require_one_of(("equal", "blend", "mixed", "raw"), self.combine, FLAG.combine)


@dataclass(frozen=True, kw_only=True)
class RolloutOptions(InferenceOptions):
    """What is forecast."""

    start: object = option(None, f"{WHEN} (default: the newest time)", metavar="WHEN")
    lead: object = option("5d", "how far ahead, such as 5d", required=True)
    every: object = option(None, "the time between starts (default: the model's step)")
    variables: Sequence[str] | None = option(
        None, "forecast only these channels, with ClimaX or Aurora", metavar="A,B", type=names
    )


@dataclass(frozen=True, kw_only=True)
class ForecastFileOptions(OutputOptions):
    """Where and how a forecast is written."""

    out: PathLike = option(
        REQUIRED, "a path that ends in .nc, .zarr or .grib2", metavar="FILE", type=path
    )
    layout: str = option(
        "weatherbench",
        "valid-time is for cdo, ncview and Panoply; with several starts or members, it writes a "
        "folder",
        metavar="weatherbench|valid-time",
    )

    def __post_init__(self) -> None:
        _require_one_of(("weatherbench", "valid-time"), self.layout, FLAG.layout)


def _require_one_of(choices: Sequence[str], value: str, name: str) -> None:
    if value not in choices:
        raise InputError(f"{name} {value} is unknown. Use {' or '.join(choices)}.")
