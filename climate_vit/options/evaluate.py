"""The options of `evaluate`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from climate_vit.options.common import (
    WHEN,
    Data,
    DeviceOptions,
    OutputOptions,
    PathLike,
    names,
    path,
)
from climate_vit.options.declaration import option
from climate_vit.options.means import MeanOptions
from climate_vit.options.rollout import InferenceOptions


def _all_names(texts: list[str]) -> list[str]:
    return [name for text in texts for name in names(text)]


@dataclass(frozen=True, kw_only=True)
class EvaluateOptions(OutputOptions, InferenceOptions, MeanOptions, DeviceOptions):
    """What is scored, and against what."""

    inputs: Data | None = option(
        None,
        "what a downscaling, hourly or projection model reads (default: the truth, coarsened or "
        "thinned as in training)",
        metavar="INPUT",
        nargs="+",
    )
    start: object = option(
        None, f"{WHEN} (default: the test period, or the file's)", metavar="WHEN", action="append"
    )
    every: object = option(None, "the time between starts, such as 12h")
    lead: object = option(
        None, "the longest lead (default: 5d, 42d for weekly means, or the file's)"
    )
    climatology: Any = option(
        None, "a period or a file (default: the training period)", metavar="PERIOD"
    )
    compare: Sequence[Any] | Mapping[str, Any] = option(
        (),
        "another forecast to score on the same starts",
        metavar="[NAME=]FORECAST",
        action="append",
    )
    regions: Sequence[str] = option(
        (), "also score this box", flag="--region", metavar="NAME=S,N,W,E", action="append"
    )
    variables: Sequence[str] | None = option(
        None, "score only these channels", metavar="A,B", type=names
    )
    metrics: Sequence[str] | None = option(
        None, "compute only these beside RMSE, and no maps or spectra", metavar="A,B", type=names
    )
    regrid: bool | float = option(
        False,
        "score on the coarsest of the grids, or on one of this spacing in degrees",
        metavar="DEGREES",
        action="store",
        nargs="?",
        const=True,
        type=float,
    )
    complete_only: bool = option(False, "leave out starts with missing values")
    thresholds: Any = option(
        (),
        "an event to score, such as 'tp6h>1mm', 't2m<0degC' or 't2m>p99' (rain has defaults)",
        flag="--threshold",
        metavar="CHANNEL>VALUE",
        action="append",
    )
    stations: Any = option(
        None,
        "observations as CSV or CF NetCDF, or a table of their positions",
        metavar="FILE",
        action="append",
    )
    by: str | Sequence[str] = option(
        (),
        "also score the starts of each season, month or hour",
        convert=_all_names,
        metavar="season|month|hour",
        action="append",
    )
    per_start: bool = option(False, "keep each start's scores in scores.nc")
    out: PathLike | None = option(
        None, "the folder for scores, figures and report", metavar="DIR", type=path, required=True
    )
