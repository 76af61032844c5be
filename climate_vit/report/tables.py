"""Scores as CSV, as a table for the terminal, and as a headline."""

import csv
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import xarray as xr

from climate_vit.errors import listing
from climate_vit.origin import Origin
from climate_vit.report.scorecard import significant
from climate_vit.verify.metrics import METRICS

_KEYS = ("model", "variable", "region", "lead_hours", "metric")
_INTERVALS = ("low", "high", "difference", "difference_low", "difference_high")
_USUAL_HOURS = (6, 24, 48, 72, 120, 168, 240, 336)


def write_scores_csv(scores: xr.Dataset, path: Path) -> None:
    _write(path, ("value", "units", "starts"), scores)


def write_intervals_csv(scores: xr.Dataset, path: Path) -> None:
    _write(path, ("value", *_INTERVALS, "reliable", "units", "starts"), scores)


def _write(path: Path, columns: Sequence[str], scores: xr.Dataset) -> None:
    """Scores on simulated data, or with future information, say so in a last column."""
    note = Origin.of(scores.attrs).note
    columns = [*columns, *(["note"] if note else [])]
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(
            file, (*_KEYS, *columns), extrasaction="ignore", lineterminator="\n"
        )
        writer.writeheader()
        writer.writerows(row | {"note": note} for row in _rows(scores))


def _rows(scores: xr.Dataset) -> Iterator[dict[str, object]]:
    """One for each score that is defined."""
    models, variables, regions, units = (
        [_inert(str(name)) for name in scores[axis].values]
        for axis in ("model", "variable", "region", "variable_units")
    )
    hours, reliable = scores.lead_hours.values, scores.reliable_interval.values
    for metric in (metric for name, metric in METRICS.items() if name in scores):
        values, starts = scores[metric.name].values, scores[f"{metric.name}_starts"].values
        parts = {part: scores[f"{metric.name}_{part}"].values for part in _INTERVALS}
        for place in map(tuple, np.argwhere(np.isfinite(values))):
            model, variable, region, lead = place
            yield {
                "model": models[model],
                "variable": variables[variable],
                "region": regions[region],
                "lead_hours": f"{hours[lead]:.10g}",
                "metric": metric.name,
                "value": float(values[place]),
                "units": "1" if metric.dimensionless else units[variable],
                "starts": int(starts[place]),
                "reliable": str(reliable[variable, lead]).lower(),
                **{
                    part: "" if np.isnan(v[place]) else float(v[place]) for part, v in parts.items()
                },
            }


def _inert(text: str) -> str:
    """A spreadsheet would run a cell that begins like a formula."""
    return f"'{text}" if text.lstrip(" \n").startswith(("=", "+", "-", "@", "\t", "\r")) else text


def rmse_rows(scores: xr.Dataset) -> list[list[str]]:
    """A header, then RMSE over the whole grid at the usual leads."""
    hours = scores.lead_hours.values
    shown = (
        hours
        if len(hours) <= 8
        else np.union1d(hours[[0, -1]], hours[np.isin(hours, _USUAL_HOURS)])
    )
    whole = scores.sel(region="all", lead_hours=shown)
    rows = [["channel", "units", "model", *(f"{hour:g} h" for hour in shown)]]
    for channel, units in zip(whole["variable"].values, whole.variable_units.values, strict=True):
        for model in whole.model.values:
            values = whole.rmse.sel(variable=channel, model=model).values
            if np.isfinite(values).any():
                rows.append([str(channel), str(units), str(model), *map(_figure, values)])
    counts = whole.rmse_starts.isel(model=0).max("variable").values
    return [*rows, ["starts", "", "", *map(str, counts)]]


def _figure(value: float) -> str:
    if np.isnan(value):
        return "-"
    return f"{value:.1f}" if value >= 100 else f"{value:#.4g}"


def rmse_table(scores: xr.Dataset) -> str:
    rows = rmse_rows(scores)
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = [
        "  ".join(
            cell.ljust(width) if place < 3 else cell.rjust(width)
            for place, (cell, width) in enumerate(zip(row, widths, strict=True))
        )
        for row in rows
    ]
    title = Origin.of(scores.attrs).titled("Area-weighted RMSE")
    return "\n".join([title, *lines])


@dataclass(frozen=True)
class Verdict:
    """Up to which lead the forecast's RMSE is below another's, without a break."""

    channel: str
    other: str
    text: str


def headline(scores: xr.Dataset) -> list[Verdict]:
    whole = scores.sel(region="all").isel(lead_hours=scores.lead_hours.values > 0)
    hours, sure = whole.lead_hours.values, significant(whole)
    verdicts = []
    for channel in whole["variable"].values:
        for other in whole.model.values[1:]:
            at = {"variable": channel, "model": other}
            difference = whole.rmse_difference.sel(at).values
            if np.isfinite(difference).any():
                reliable = whole.reliable_interval.sel(variable=channel).values
                text = _verdict(hours, difference < 0, sure.sel(at).values, reliable)
                verdicts.append(Verdict(str(channel), str(other), text))
    return verdicts


def _verdict(hours: np.ndarray, better: np.ndarray, apart: np.ndarray, reliable: np.ndarray) -> str:
    ahead = int(np.cumprod(better).sum())
    if not ahead:
        return (
            f"not at {hours[0]:g} h, first at {hours[better][0]:g} h"
            if better.any()
            else "at no lead"
        )
    text = f"up to {hours[ahead - 1]:g} h" + " (every lead scored)" * (ahead == len(hours))
    sure = hours[np.logical_and.accumulate(better & (apart | ~reliable)) & reliable]
    if not len(sure):
        return f"{text}; not shown to be significant"
    untested = [f"{hour:g}" for hour in hours[~reliable & (hours < sure[-1])]]
    gaps = f" (untested at {listing(untested, 4)} h)" if untested else ""
    return f"{text}; significantly up to {sure[-1]:g} h{gaps}"
