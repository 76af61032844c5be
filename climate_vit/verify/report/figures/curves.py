"""Scores against lead, spectra, and rank histograms."""

import textwrap
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator

from climate_vit.charts.figures import legend, line_style, panels, pretty_units
from climate_vit.charts.selection import shown_channels
from climate_vit.origin import Origin
from climate_vit.verify.report.leads import LeadUnit, has_leads, lead_axis
from climate_vit.verify.report.views import DIMS, View

_MOST_PANELS = 12
_LETTERS_PER_INCH = 12


def _shown(values: xr.DataArray, most: int) -> list[str]:
    has_values = values.notnull().any([dim for dim in values.dims if dim != "variable"])
    return shown_channels(values["variable"].values[has_values.values].tolist(), most)


def _at_last_lead(scores: xr.Dataset) -> str:
    return LeadUnit.of(scores).after(scores.lead_hours.values[-1])


def titled(figure: Figure, text: str, scores: xr.Dataset) -> Figure:
    # Matplotlib's own wrapping would read two dollar signs in a name as a formula.
    letters = int(_LETTERS_PER_INCH * figure.get_figwidth())
    figure.suptitle(textwrap.fill(Origin.of(scores.attrs).titled(text), letters))
    return figure


def first_seeds(scores: xr.Dataset) -> dict[str, str]:
    """For each system, the one model that stands for it where seeds are not averaged."""
    pairs = zip(scores.model_system.values.tolist(), scores.model.values.tolist(), strict=True)
    firsts: dict[str, str] = {}
    for system, model in pairs:
        firsts.setdefault(system, model)
    return firsts


def style_of(scores: xr.Dataset, system: str) -> dict[str, Any]:
    return line_style(system, scores.system.values.tolist())


def draw_by_lead(axes: Axes, scores: xr.Dataset, view: View, variable: str) -> None:
    """A curve for each system, with its interval. A single lead gets bars."""
    own, hours = view.whole.sel(variable=variable), view.data.lead_hours.values
    rows = zip(own.system.values, own.value.values, own.low.values, own.high.values, strict=True)
    for place, (system, values, low, high) in enumerate(r for r in rows if np.isfinite(r[1]).any()):
        style, marker = style_of(scores, system), "o" if np.isfinite(values).sum() < 6 else ""
        if len(hours) > 1:
            axes.plot(hours, values, gid=system, marker=marker, markersize=3, **style)
            axes.fill_between(hours, low, high, color=style["color"], alpha=0.15, linewidth=0)
        else:
            axes.bar(place, values, color=style["color"], alpha=0.25)
            axes.plot([place], values, "o", gid=system, color=style["color"])
            axes.vlines(place, low, high, color=style["color"])
    axes.axhline(view.anchor, color="0.3", linewidth=0.6)
    units = f" ({pretty_units(own.units.item())})" if own.units.item() else ""
    axes.set(title=variable, ylabel=view.title + units)
    if len(hours) > 1:
        lead_axis(axes, hours, LeadUnit.of(scores))
    else:
        axes.set(title=variable + _at_last_lead(scores), xticks=[])


def _lead_panels(count: int) -> tuple[Figure, list[Axes]]:
    return panels(count, width=4.4 if count < 3 else 3.7)


def error_curves(scores: xr.Dataset, view: View, title: str = "") -> Figure | None:
    channels = view.variables[:_MOST_PANELS]
    if not channels:
        return None
    figure, all_axes = _lead_panels(len(channels))
    for axes, channel in zip(all_axes, channels, strict=True):
        draw_by_lead(axes, scores, view, channel)
    legend(figure, *all_axes)
    return titled(figure, title or f"{view.title}, with 95 % intervals", scores)


def differences(scores: xr.Dataset, view: View) -> Figure | None:
    """The forecasts against the second, in per cent, since their curves often overlap.

    The first one's curve is then its row of the scorecard, with the same sign.
    """
    forecasts = scores.system.values[~scores.is_baseline.values].tolist()
    if len(forecasts) < 2:
        return None
    reference, name = forecasts.pop(1), view.metric.name
    means, parts = scores[f"{name}_mean"], {}
    base = means.sel(system=reference, drop=True)
    for end in ("low", "high"):
        ends = scores[f"{name}_pair_{end}"].sel(reference=reference, drop=True)
        parts[end] = ends.where(scores.reliable_interval)
    data = 100 * xr.Dataset({"value": means - base, **parts}) / base.where(base > 0)
    data = data.sel(system=forecasts, variable=view.variables).assign_coords(units="%")
    change = View(view.metric, f"Change in {view.title}", data.transpose(*DIMS))
    title = f"Against {reference}: below zero is better. With 95 % intervals, where reliable"
    return error_curves(scores, change, title)


def spectra(scores: xr.Dataset) -> Figure | None:
    if "truth_spectrum" not in scores or not (channels := _shown(scores.truth_spectrum, 6)):
        return None
    last = scores.isel(lead_hours=-1)
    if is_zonal := "zonal_spectrum" in scores:
        last = last.isel(wavenumber=slice(1, None))
        kind, waves, label = "zonal", last.wavenumber, "Zonal wavenumber (waves per circle)"
    else:
        kind, waves, label = "meridional", last.wavelength, "Wavelength (km)"
    # A forecast's baselines say nothing here, but the variance that interpolation lacks does.
    judged = scores.system.values[~(scores.is_baseline.values & has_leads(scores))]
    models = {system: model for system, model in first_seeds(scores).items() if system in judged}
    figure, all_axes = panels(len(channels))
    for axes, channel in zip(all_axes, channels, strict=True):
        one = last.sel(variable=channel)
        for system, model in {"truth": "truth", **models}.items():
            power = one.truth_spectrum
            if system in models:
                power = one[f"{kind}_spectrum"].sel(model=model)
            axes.plot(waves, power.where(power > 0), gid=model, **style_of(scores, system))
        if (one.truth_spectrum > 0).any():
            axes.set(xscale="log", yscale="log")
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_formatter("{x:g}")
            axis.set_minor_formatter("")
            low, high = axis.get_view_interval()
            if axis.get_scale() == "log" and high < 200 * low:
                axis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        squared = f"({pretty_units(one.variable_units.item())})²"
        axes.set(title=channel, xlabel=label)
        axes.set_ylabel(f"Power ({squared} m)" if is_zonal else f"Variance in each wave, {squared}")
        if not is_zonal:
            axes.invert_xaxis()
        axes.grid(alpha=0.25)
    legend(figure, *all_axes)
    title = "Zonal spectra" if is_zonal else "Spectra along the grid's columns"
    return titled(figure, f"{title}{_at_last_lead(scores)}", scores)


def rank_histograms(scores: xr.Dataset) -> Figure | None:
    if "rank_histogram" not in scores or not (channels := _shown(scores.rank_histogram, 6)):
        return None
    last = scores.rank_histogram.isel(lead_hours=-1)
    figure, all_axes = panels(len(channels))
    for axes, channel in zip(all_axes, channels, strict=True):
        for system, model in first_seeds(scores).items():
            shares = last.sel(model=model, variable=channel).dropna("rank").values
            if len(shares):
                edges, heights = np.linspace(0, 1, len(shares) + 1), shares * len(shares)
                style = style_of(scores, system)
                axes.plot(
                    edges, [*heights, heights[-1]], drawstyle="steps-post", gid=model, **style
                )
        axes.axhline(1, color="0.3", linewidth=0.6)
        axes.set(title=channel, xlabel="Rank of the truth (share of members below)")
        axes.set(
            ylabel="Frequency / that of a flat histogram", ylim=(0, max(2, axes.get_ylim()[1]))
        )
    legend(figure, *all_axes)
    return titled(figure, f"Rank histograms{_at_last_lead(scores)}", scores)
