"""The numbers behind the report's charts and scorecard, as `report.js` reads them."""

import base64
from collections.abc import Iterator
from itertools import combinations, product
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from climate_vit.charts.figures import pretty_units
from climate_vit.grid import NAMED
from climate_vit.verify.report.figures.curves import style_of
from climate_vit.verify.report.leads import LeadUnit
from climate_vit.verify.report.views import View

# In float32 and base64, 4 MB of the file.
_MOST_VALUES = 750_000
_USUAL_PANELS = 8
_DASHES = {"-": "", "--": "6 4", ":": "2 3", "-.": "7 3 2 3"}


class _Piece(NamedTuple):
    """One region of one panel, and the place in the page's data that it gets if there is room.

    rank: pieces with the lowest get room first
    """

    rank: tuple[float, ...]
    by_region: dict[str, str]
    region: str
    numbers: np.ndarray


def explorers_of(scores: xr.Dataset, sections: dict[str, list[View]]) -> dict[str, dict[str, Any]]:
    """The data of each interactive section. The page says so where a piece had no room."""
    explorers = {}
    pieces: list[_Piece] = []
    for section, views in sections.items():
        pairs = _pairs(scores) if section == "grid" else []
        metrics = [_metric(scores, view) for view in views]
        for place, (view, metric) in enumerate(zip(views, metrics, strict=True)):
            pieces += _pieces(scores, view, pairs, metric["panels"], place)
        explorers[section] = {
            "systems": [look_of(scores, name) for name in views[0].data.system.values.tolist()],
            "regions": [str(name) for name in views[0].data.region.values],
            "pairs": pairs,
            "metrics": metrics,
        }
    room = _MOST_VALUES
    for _, by_region, region, numbers in sorted(pieces, key=lambda piece: piece.rank):
        if numbers.size <= room:
            by_region[region] = base64.b64encode(numbers.astype("<f4").tobytes()).decode()
            room -= numbers.size
    return explorers


def leads_of(scores: xr.Dataset) -> dict[str, Any]:
    unit, hours = LeadUnit.of(scores), scores.lead_hours.values
    return {
        "unit": unit.name,
        "numbers": (hours / unit.hours).round(4).tolist(),
        "texts": [unit.text(each) for each in hours],
    }


def look_of(scores: xr.Dataset, system: str) -> dict[str, Any]:
    style = style_of(scores, system)
    return {
        "name": system,
        "baseline": system in scores.system.values[scores.is_baseline.values],
        "colour": style["color"],
        "dash": _DASHES[style["linestyle"]],
    }


def _pairs(scores: xr.Dataset) -> list[tuple[int, int]]:
    """The systems whose difference has an interval: all but two baselines."""
    is_baseline = scores.is_baseline.values
    every = combinations(range(len(is_baseline)), 2)
    return [pair for pair in every if not is_baseline[list(pair)].all()]


def _metric(scores: xr.Dataset, view: View) -> dict[str, Any]:
    channels = view.data.event_variable.values if view.kind == "events" else view.variables
    reliable = scores.reliable_interval.sel(variable=channels).values.astype(int).tolist()
    units = [pretty_units(each) if each else "" for each in view.data.units.values]
    return {
        "name": view.metric.name,
        "title": view.title,
        "ideal": view.metric.ideal,
        "better": view.better,
        "anchor": view.anchor,
        "panels": [
            {"name": name, "units": unit, "reliable": leads, "values": {}, "intervals": {}}
            for name, unit, leads in zip(view.variables, units, reliable, strict=True)
        ],
    }


def _pieces(
    scores: xr.Dataset,
    view: View,
    pairs: list[tuple[int, int]],
    panels: list[dict[str, Any]],
    place: int,
) -> Iterator[_Piece]:
    """The whole grid's values get room first, then what is nearest the opening view.

    A panel's `values` are (system, lead); its `intervals` are (system then pair, end, lead).
    """
    values, ends = view.data.value.values, np.stack([view.data.low, view.data.high], -2)
    if pairs:
        both = [scores[f"{view.metric.name}_pair_{end}"] for end in ("low", "high")]
        paired = np.stack([end.sel(variable=view.variables) for end in both], -2)
        factors = view.data.factor.values[:, None, None, None]
        ends = np.concatenate([ends, paired[tuple(np.transpose(pairs))] * factors])
    regions = [str(name) for name in view.data.region.values]
    for (row, panel), (column, region) in product(enumerate(panels), enumerate(regions)):
        # A region that the user asked for is as near as the whole grid.
        distance = (place > 0) + (region in NAMED) + 1.5 * (row >= _USUAL_PANELS)
        order = column > 0, place, row, column
        rank = (column > 0, distance - 1, *order)
        yield _Piece(rank, panel["values"], region, values[:, row, column])
        if np.isfinite(ends[:, row, column]).any():
            yield _Piece((True, distance, *order), panel["intervals"], region, ends[:, row, column])
        else:
            panel["intervals"][region] = ""
