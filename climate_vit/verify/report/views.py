"""Scores as readers see them: a group's seeds as their mean, in a forecaster's units."""

from dataclasses import dataclass, replace

import numpy as np
import xarray as xr

from climate_vit.charts.selection import headline_first
from climate_vit.data.conventions.naming import variable_of
from climate_vit.verify.events import EVENT_METRICS
from climate_vit.verify.metrics import METRICS, Metric
from climate_vit.verify.report.leads import has_leads
from climate_vit.verify.scoring_plan import GROUPINGS

DIMS = ("system", "variable", "region", "lead_hours")
_SMALLEST_PLAIN = 0.01  # smaller errors get a power of ten in their units
_OF_PROJECTIONS = ("nrmse_total", "mean_map_rmse", "global_mean_rmse")
_SKILLS = ("crps_skill", "rpss", "ets", "csi", "fss")


@dataclass(frozen=True)
class View:
    """One metric's scores, ready for a table or a curve.

    data: `value`, the seeds' `std`, and the interval's `low` and `high`, on `DIMS`. Its variables
        are channels or events, the usual ones first. Each has its shown `units`, and the `factor`
        from the file's units to those.
    kind: what is scored: `grid`, `events` or `stations`
    """

    metric: Metric | type[Metric]
    title: str
    data: xr.Dataset
    kind: str = "grid"

    @property
    def variables(self) -> list[str]:
        return self.data.variables["variable"].values.tolist()

    @property
    def anchor(self) -> float:
        """The value at which a curve gets a reference line: the ideal or, for a skill, zero."""
        return 0.0 if self.metric.name in _SKILLS else self.metric.ideal

    @property
    def better(self) -> str:
        """`lower` or `higher`; empty if the ideal lies between, as that of a bias does."""
        least, greatest = self.metric.bounds
        return {least: "lower", greatest: "higher"}.get(self.metric.ideal, "")

    @property
    def whole(self) -> xr.Dataset:
        """The first region, which is the whole grid."""
        return self.data.isel(region=0)


def leading_metric(scores: xr.Dataset) -> str:
    """The metric of the verdict: CRPS if there is an ensemble, and otherwise RMSE."""
    return "crps" if "crps" in scores else "rmse"


def ranking_metrics(scores: xr.Dataset) -> list[str]:
    """The metrics that every channel gets a verdict on: a projection's, then the leading one.

    Without leads the baselines are single maps. Any spread beats those on CRPS, so RMSE counts too.
    """
    names = [*(name for name in _OF_PROJECTIONS if name in scores), leading_metric(scores)]
    return names if has_leads(scores) or "rmse" in names else [*names, "rmse"]


def given_systems(scores: xr.Dataset) -> list[str]:
    """The forecasts that the user gave, without the baselines and blends that were added."""
    given = ~scores.is_baseline.values & (scores.blend_of.values == "")
    return scores.system.values[given].tolist()


def grid_view(scores: xr.Dataset, name: str) -> View:
    data = _with_interval(scores, f"{name}_mean").assign(std=scores[f"{name}_std"])
    return _channel_view(scores, METRICS[name], data, data.variable_units)


def grid_views(scores: xr.Dataset) -> list[View]:
    return [grid_view(scores, name) for name in _metric_names(scores)]


def group_views(scores: xr.Dataset, by: str) -> list[View]:
    """A view of each metric whose regions are groups of starts, such as seasons."""
    views = []
    for name in _metric_names(scores, f"{{}}_by_{by}"):
        values = scores[f"{name}_by_{by}"].sel(region="all", drop=True).rename({by: "region"})
        data = _over_seeds(scores, xr.Dataset({"value": values}))
        views.append(_channel_view(scores, METRICS[name], data, scores.variable_units))
    return views


def groupings(scores: xr.Dataset) -> list[str]:
    return [by for by in GROUPINGS if by in scores.dims]


def station_views(scores: xr.Dataset) -> list[View]:
    views = []
    for name in _metric_names(scores, "station_{}"):
        data = _with_interval(scores, f"station_{name}")
        data = data.rename({f"station_{dim}": dim for dim in ("model", "variable", "region")})
        units = data.station_variable_units
        view = _channel_view(scores, METRICS[name], _over_seeds(scores, data), units)
        views.append(replace(view, kind="stations"))
    return views


def event_views(scores: xr.Dataset) -> list[View]:
    views = []
    for name, metric in EVENT_METRICS.items():
        if name not in scores:
            continue
        data = _over_seeds(scores, _with_interval(scores, name).rename(event="variable"))
        data = data.assign_coords(units=("variable", [""] * data.sizes["variable"]), factor=1)
        if "scale" not in data.dims:
            views.append(View(metric, metric.title, data.transpose(*DIMS), "events"))
            continue
        for scale in data.scale.values:
            title = f"{metric.title}, {scale}\u00d7{scale} cells"
            own = data.sel(scale=scale, drop=True).transpose(*DIMS)
            views.append(View(metric, title, own, "events"))
    return views


def significant(scores: xr.Dataset, name: str) -> xr.DataArray:
    """(system, reference, ...): where the difference's interval is reliable and excludes zero."""
    apart = (scores[f"{name}_pair_low"] > 0) | (scores[f"{name}_pair_high"] < 0)
    return apart & scores.reliable_interval


def shown_units(scores: xr.Dataset, name: str, units: str) -> tuple[float, str]:
    """The units in which a channel's errors read well, after the factor that converts to them."""
    known = {
        ("tp", "m"): (1e3, "mm"),
        ("tprate", "kg m**-2 s**-1"): (3600.0, "mm h**-1"),
        **{(humidity, "kg kg**-1"): (1e3, "g kg**-1") for humidity in ("q", "sh2")},
    }
    factor, shown = known.get((variable_of(name), units), (1.0, units))
    errors = scores.rmse.values[:, scores["variable"].values == name, 0] * factor
    largest = np.nanmax(errors, initial=0)
    if not 0 < largest < _SMALLEST_PLAIN:
        return factor, shown
    power = int(np.floor(np.log10(largest)))
    return factor / 10.0**power, f"10**{power} {shown}".removesuffix(" 1").strip()


def _metric_names(scores: xr.Dataset, spelling: str = "{}") -> list[str]:
    """The metrics that the scores hold in this spelling, those of the verdict first."""
    names = dict.fromkeys([*ranking_metrics(scores), *METRICS])
    return [name for name in names if spelling.format(name) in scores]


def _with_interval(scores: xr.Dataset, name: str) -> xr.Dataset:
    low, high = scores[f"{name}_low"], scores[f"{name}_high"]
    return xr.Dataset({"value": scores[name], "low": low, "high": high})


def _over_seeds(scores: xr.Dataset, data: xr.Dataset) -> xr.Dataset:
    """Average each system's seeds. A group gets no interval: one over starts ignores seeds."""
    system_of = dict(zip(scores.model.values, scores.model_system.values, strict=True))
    systems = np.array([system_of.get(model, model) for model in data.model.values])
    data = data.transpose("model", ...)
    names = list(dict.fromkeys(systems.tolist()))
    shape = (len(names), *data.value.shape[1:])
    parts = {name: np.full(shape, np.nan) for name in ("value", "std", "low", "high")}
    for place, system in enumerate(names):
        seeds = data.value.values[systems == system]
        parts["value"][place] = seeds.mean(0)
        if len(seeds) > 1:
            parts["std"][place] = seeds.std(0, ddof=1)
        elif "low" in data:
            for end in ("low", "high"):
                parts[end][place] = data[end].values[systems == system][0]
    dims = ("system", *data.value.dims[1:])
    coordinates = {**data.drop_dims("model").coords, "system": names}
    return xr.Dataset({name: (dims, part) for name, part in parts.items()}, coordinates)


def _channel_view(
    scores: xr.Dataset, metric: Metric, data: xr.Dataset, units: xr.DataArray
) -> View:
    """The channels that have any score, the usual ones first, in their shown units."""
    defined = data.value.notnull().any([dim for dim in DIMS if dim != "variable"])
    names = headline_first(data["variable"].values[defined.values].tolist())
    own = dict(zip(data["variable"].values, units.values, strict=True))
    shown = [(1.0, "") if metric.dimensionless else shown_units(scores, n, own[n]) for n in names]
    data = data.sel(variable=np.array(names, dtype=str)).assign_coords(
        factor=("variable", [factor for factor, _ in shown]),
        units=("variable", [text for _, text in shown]),
    )
    return View(metric, metric.title, data.transpose(*DIMS) * data.factor)
