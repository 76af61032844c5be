"""An ensemble's rank histograms and reliability diagrams at every lead, for `report.js`.

A diagram's lines have `xs`, `values` and perhaps `areas`, each as (lead, point).
"""

from typing import Any

import numpy as np
import xarray as xr

from climate_vit.charts.selection import shown_channels
from climate_vit.verify.report.figures.curves import first_seeds
from climate_vit.verify.report.page.explorers import look_of


def diagrams_of(scores: xr.Dataset) -> dict[str, list[dict[str, Any]]]:
    return {"ranks": _ranks(scores), "reliability": _reliability(scores)}


def _ranks(scores: xr.Dataset) -> list[dict[str, Any]]:
    """A diagram for each channel and ensemble, since ensembles differ in their number of ranks."""
    if "rank_histogram" not in scores:
        return []
    diagrams = []
    for channel in shown_channels(scores["variable"].values.tolist()):
        for system, model in first_seeds(scores).items():
            shares = scores.rank_histogram.sel(model=model, variable=channel)
            if (shares := shares.dropna("rank", how="all").values).size:
                line = _line(scores, system, model, values=shares * shares.shape[1])
                diagrams.append({"title": f"{channel}, {model}", "lines": [line]})
    return diagrams


def _reliability(scores: xr.Dataset) -> list[dict[str, Any]]:
    if "reliability_area" not in scores:
        return []
    parts = {"xs": "forecast", "values": "observed", "areas": "area"}
    diagrams = []
    for event in scores.event.values.tolist():
        lines = []
        for system, model in first_seeds(scores).items():
            own = {
                key: scores[f"reliability_{part}"].sel(model=model, event=event).values
                for key, part in parts.items()
            }
            if np.isfinite(own["values"]).any():
                lines.append(_line(scores, system, model, **own))
        diagrams.append({"title": event, "lines": lines})
    return diagrams


def _line(scores: xr.Dataset, system: str, model: str, **arrays: np.ndarray) -> dict[str, Any]:
    """A group of seeds is shown by its first, in the group's colour."""
    numbers = {key: each.round(5).tolist() for key, each in arrays.items()}
    return {"system": look_of(scores, system) | {"name": model}, **numbers}
