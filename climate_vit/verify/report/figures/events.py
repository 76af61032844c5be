"""Figures of events: their scores by lead and by scale, and reliability diagrams."""

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from climate_vit.charts.figures import legend, panels
from climate_vit.verify.report.figures.curves import draw_by_lead, first_seeds, style_of, titled
from climate_vit.verify.report.leads import LeadUnit
from climate_vit.verify.report.views import View, event_views

_MOST_EVENTS = 6


def event_scores(scores: xr.Dataset) -> Figure | None:
    """A row for each event."""
    views = event_views(scores)
    if not views:
        return None
    by_scale = [view for view in views if view.metric.name == "fss"]
    by_name = {view.metric.name: view for view in views if view.metric.name != "fss"}
    by_lead = [by_name[n] for n in ("brier", "ets", "frequency_bias", "csi") if n in by_name][:2]
    events, across = views[0].variables[:_MOST_EVENTS], len(by_lead) + len(by_scale[:1])
    figure, all_axes = panels(len(events) * across, height=2.5, across=across)
    for row, event in enumerate(events):
        own = all_axes[row * across : (row + 1) * across]
        for axes, view in zip(own, by_lead, strict=False):
            draw_by_lead(axes, scores, view, event)
        if by_scale:
            _draw_by_scale(own[-1], scores, by_scale, event)
    legend(figure, *all_axes)
    return titled(figure, "Events, with 95 % intervals", scores)


def _day_ahead(values: xr.DataArray) -> float:
    """The lead nearest a day at which there are values."""
    hours = values.lead_hours.values
    defined = values.notnull().any([dim for dim in values.dims if dim != "lead_hours"]).values
    return float(hours[np.where(defined, np.abs(hours - 24), np.inf).argmin()])


def _draw_by_scale(axes: Axes, scores: xr.Dataset, views: list[View], event: str) -> None:
    values = xr.concat([view.whole.value.sel(variable=event) for view in views], "scale")
    hour, scales = _day_ahead(values), scores.scale.values
    for system in values.system.values:
        line = values.sel(system=system, lead_hours=hour).values
        if np.isfinite(line).any():
            axes.plot(scales, line, "o", markersize=3, gid=system, **style_of(scores, system))
    axes.set(
        title=event + LeadUnit.of(scores).after(hour),
        xlabel="Scale (cells)",
        ylabel="FSS",
        ylim=(-0.03, 1.03),
    )
    axes.set_xscale("log")
    axes.set_xticks(scales, [str(scale) for scale in scales])
    axes.minorticks_off()
    axes.grid(alpha=0.25)


def reliability_diagrams(scores: xr.Dataset) -> Figure | None:
    if "reliability_area" not in scores:
        return None
    events = scores.event.values[:_MOST_EVENTS]
    figure, all_axes = panels(len(events), height=3.2)
    for axes, event in zip(all_axes, events, strict=True):
        hour = _day_ahead(scores.reliability_area.sel(event=event))
        for system, model in first_seeds(scores).items():
            area, forecast, observed = (
                scores[f"reliability_{part}"].sel(model=model, event=event, lead_hours=hour).values
                for part in ("area", "forecast", "observed")
            )
            if (used := area > 0).any():
                style = style_of(scores, system)
                axes.plot(forecast[used], observed[used], gid=model, **style)
                axes.scatter(
                    forecast[used], observed[used], 4 + 150 * area[used] ** 0.5, style["color"]
                )
        axes.plot([0, 1], [0, 1], color="0.3", linewidth=0.6)
        axes.set(
            title=event + LeadUnit.of(scores).after(hour),
            xlim=(-0.05, 1.05),
            ylim=(-0.05, 1.05),
        )
        axes.set(xlabel="Forecast probability", ylabel="Observed frequency")
    legend(figure, *all_axes)
    return titled(figure, "Reliability: larger dots are forecast more often", scores)
