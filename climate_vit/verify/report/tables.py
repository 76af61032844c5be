"""Tables for people: a few leads, sensible digits, and the best value of each marked."""

from dataclasses import dataclass, replace

import numpy as np
import xarray as xr

from climate_vit.charts.figures import fixed
from climate_vit.origin import Origin
from climate_vit.verify.report.leads import LeadUnit, has_leads
from climate_vit.verify.report.views import (
    View,
    event_views,
    grid_view,
    group_views,
    groupings,
    ranking_metrics,
    station_views,
)
from climate_vit.verify.stations.scoring import ANALYSIS

_MOST_BLOCKS, _FIRST_BLOCKS = 16, 8
_USUAL_HOURS = (6, 24, 48, 72, 120, 168, 240, 336)
_MOST_LEADS = 8
_DIGITS = 4
# These describe a forecast and do not rank it: a baseline is perfect in them.
_UNRANKED = ("activity", "spread_skill", "volume_ratio", "frequency_bias")
_MAIN_OF_EVENTS = ("brier", "ets", "frequency_bias")


@dataclass(frozen=True)
class Cell:
    """A score as text. `value` is empty where it is undefined, and `std` without seeds."""

    value: str
    std: str
    best: bool


@dataclass(frozen=True)
class RowGroup:
    """A channel or an event, with each system's cells."""

    name: str
    units: str
    rows: dict[str, list[Cell]]


@dataclass(frozen=True)
class ScoreTable:
    """A table of one metric, with a column for each lead.

    kind: what its blocks of rows are: `channel` or `event`
    omitted: how many blocks are not shown
    """

    title: str
    kind: str
    leads: list[str]
    hours: list[float]
    blocks: list[RowGroup]
    omitted: int


def first_few(names: list[str]) -> list[str]:
    """All the channels or events or, if they are too many, the first ones."""
    return names if len(names) <= _MOST_BLOCKS else names[:_FIRST_BLOCKS]


def main_metrics(scores: xr.Dataset) -> list[str]:
    """Those of the verdict, then those that are always tabled."""
    names = (*ranking_metrics(scores), "crps_skill", "rpss", "rmse", "activity", "seeps")
    return [name for name in dict.fromkeys((*names, "volume_ratio")) if name in scores]


def main_tables(scores: xr.Dataset) -> list[ScoreTable]:
    views = [grid_view(scores, name) for name in main_metrics(scores)]
    return [table_of(scores, view) for view in views if view.variables]


def event_tables(scores: xr.Dataset) -> list[ScoreTable]:
    views = event_views(scores)
    return [table_of(scores, view) for view in views if view.metric.name in _MAIN_OF_EVENTS]


def station_tables(scores: xr.Dataset) -> list[ScoreTable]:
    return [table_of(scores, view) for view in station_views(scores)[:1]]


def group_tables(scores: xr.Dataset) -> list[ScoreTable]:
    """The leading metric, with a block for each channel in each group of starts."""
    tables = []
    for by in groupings(scores):
        view = group_views(scores, by)[0]
        hours, labels = _shown_hours(view), view.data.region.values
        names = view.variables[: max(_MOST_BLOCKS // len(labels), 2)]
        blocks = [
            _block(view, name, hours, place, f"{name}, {label}")
            for name in names
            for place, label in enumerate(labels)
        ]
        whose = "the start's " if has_leads(scores) else ""
        title = Origin.of(scores.attrs).titled(f"Area-weighted {view.title} by {whose}{by}")
        omitted = len(view.variables) - len(names)
        tables.append(ScoreTable(title, "channel", _leads(scores, hours), hours, blocks, omitted))
    return tables


def table_of(scores: xr.Dataset, view: View, region: int = 0) -> ScoreTable:
    """The table of one region, by default the whole grid."""
    if view.metric.name in _UNRANKED:
        baselines = scores.system.values[scores.is_baseline.values]
        view = replace(view, data=view.data.drop_sel(system=baselines))
    hours = _shown_hours(view)
    blocks = [_block(view, name, hours, region, name) for name in first_few(view.variables)]
    omitted = len(view.variables) - len(blocks)
    blocks = [block for block in blocks if block.rows]
    title = Origin.of(scores.attrs).titled(_title(scores, view))
    kind = "event" if view.kind == "events" else "channel"
    return ScoreTable(title, kind, _leads(scores, hours), hours, blocks, omitted)


def _title(scores: xr.Dataset, view: View) -> str:
    if view.kind == "stations":
        return f"{view.title} at stations"
    usual = "training mean" if scores.attrs["climatology"] == "none" else "climatology"
    titles = {
        **dict.fromkeys(("rmse", "mae", "crps"), f"Area-weighted {view.title}"),
        "bias": "Bias: the forecast less the truth",
        "crps_skill": "CRPS skill against climatology_ensemble",
        "rpss": "RPSS of terciles",
        "activity": f"Activity: the amplitude of anomalies from the {usual}, over the truth's",
        "volume_ratio": "Volume ratio: the water forecast, over the water that fell",
    }
    return titles.get(view.metric.name, view.title)


def _leads(scores: xr.Dataset, hours: list[float]) -> list[str]:
    return [LeadUnit.of(scores).text(hour) or "Score" for hour in hours]


def _shown_hours(view: View) -> list[float]:
    hours = view.data.lead_hours.values
    if len(hours) > _MOST_LEADS:
        hours = np.union1d(hours[[0, -1]], hours[np.isin(hours, _USUAL_HOURS)])
    return hours.tolist()


def _block(view: View, variable: str, hours: list[float], region: int, name: str) -> RowGroup:
    # By position, since a page has hundreds of blocks and xarray's `sel` would take seconds.
    data, row = view.data.variables, view.variables.index(variable)
    leads = np.isin(data["lead_hours"].values, hours)
    everywhere = data["value"].values[:, row][..., leads]
    values, stds = everywhere[:, region], data["std"].values[:, row, region][:, leads]
    systems, decimals = data["system"].values.tolist(), _decimals(view, everywhere)
    # Values that print alike are marked alike. The analysis is the truth, so it never competes.
    distances = np.abs(
        np.vectorize(lambda value: round(value, decimals))(values) - view.metric.ideal
    )
    if systems[-1] == ANALYSIS:
        distances[-1] = np.nan
    best = np.isclose(distances, np.fmin.reduce(distances), rtol=1e-12, atol=0)
    best &= view.metric.name not in _UNRANKED

    def text(value: float) -> str:
        return fixed(value, decimals) if np.isfinite(value) else ""

    rows = {
        system: [
            Cell(text(value), text(std), bool(mark)) for value, std, mark in zip(*own, strict=True)
        ]
        for system, *own in zip(systems, values, stds, best, strict=True)
        if np.isfinite(own[0]).any()
    }
    return RowGroup(name, str(data["units"].values[row]), rows)


def _decimals(view: View, values: np.ndarray) -> int:
    """Four digits of the first forecast's typical error; for a ratio or a skill, three decimals."""
    if view.metric.ideal:
        return _DIGITS - 1
    sizes = next((each[each > 0] for each in np.abs(values) if (each > 0).any()), np.ones(1))
    digits = _DIGITS - 1 if view.metric.dimensionless else _DIGITS
    return int(np.clip(digits - 1 - np.floor(np.log10(np.median(sizes))), 0, 6))
