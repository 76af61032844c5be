"""Scores against lead, spectra against wavenumber, and rank histograms."""

import numpy as np
import xarray as xr
from matplotlib.figure import Figure

from climate_vit.origin import Origin
from climate_vit.report.style import lead_axis, legend, line_style, panels, pretty_units
from climate_vit.verify.diagnostics import shown_channels
from climate_vit.verify.metrics import Metric

_MOST_PANELS = 12


def _shown(values: xr.DataArray, most: int) -> list[str]:
    has_values = values.notnull().any([dim for dim in values.dims if dim != "variable"])
    return shown_channels(values["variable"].values[has_values.values].tolist(), most)


def _units(scores: xr.Dataset, channel: str) -> str:
    return pretty_units(str(scores.variable_units.sel(variable=channel).item()))


def _title(figure: Figure, text: str, scores: xr.Dataset) -> Figure:
    figure.suptitle(Origin.of(scores.attrs).titled(text))
    return figure


def error_curves(scores: xr.Dataset, metric: Metric) -> Figure | None:
    whole, name = scores.sel(region="all"), metric.name
    channels = _shown(whole[name], _MOST_PANELS)
    if not channels:
        return None
    hours, models = scores.lead_hours.values, scores.model.values.tolist()
    figure, all_axes = panels(len(channels), width=4.4 if len(channels) < 3 else 3.7)
    for axes, channel in zip(all_axes, channels, strict=True):
        for model in models:
            one, style = whole.sel(model=model, variable=channel), line_style(model, models)
            if one[name].notnull().any():
                marker = "o" if len(hours) < 6 else ""
                axes.plot(hours, one[name], gid=model, marker=marker, markersize=3, **style)
                low, high = one[f"{name}_low"], one[f"{name}_high"]
                axes.fill_between(hours, low, high, color=style["color"], alpha=0.15, linewidth=0)
        axes.axhline(metric.ideal, color="0.3", linewidth=0.6)
        units = "no unit" if metric.dimensionless else _units(scores, channel)
        axes.set(title=channel, ylabel=f"{metric.title} ({units})")
        lead_axis(axes, hours)
    legend(figure, all_axes[0])
    return _title(figure, f"{metric.title}, with 95 % intervals", scores)


def spectra(scores: xr.Dataset) -> Figure | None:
    if "zonal_spectrum" not in scores or not (channels := _shown(scores.truth_spectrum, 6)):
        return None
    last = scores.isel(lead_hours=-1, wavenumber=slice(1, None))
    models = [m for m in scores.model.values.tolist() if m not in ("persistence", "climatology")]
    figure, all_axes = panels(len(channels))
    for axes, channel in zip(all_axes, channels, strict=True):
        one = last.sel(variable=channel)
        lines = {"truth": one.truth_spectrum} | {m: one.zonal_spectrum.sel(model=m) for m in models}
        for model, power in lines.items():
            axes.plot(
                one.wavenumber, power.where(power > 0), gid=model, **line_style(model, models)
            )
        if (one.truth_spectrum > 0).any():
            axes.set(xscale="log", yscale="log")
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_formatter("{x:g}")
            axis.set_minor_formatter("")
        axes.set(title=channel, xlabel="Zonal wavenumber (waves per circle)")
        axes.set_ylabel(f"Power (({_units(scores, channel)})² m)")
        axes.grid(alpha=0.25)
    legend(figure, all_axes[0])
    return _title(figure, f"Zonal spectra at +{last.lead_hours.item():g} h", scores)


def rank_histograms(scores: xr.Dataset) -> Figure | None:
    if "rank_histogram" not in scores or not (channels := _shown(scores.rank_histogram, 6)):
        return None
    last, models = scores.rank_histogram.isel(lead_hours=-1), scores.model.values.tolist()
    figure, all_axes = panels(len(channels))
    for axes, channel in zip(all_axes, channels, strict=True):
        for model in models:
            shares = last.sel(model=model, variable=channel).dropna("rank").values
            if len(shares):
                edges, heights = np.linspace(0, 1, len(shares) + 1), shares * len(shares)
                style = line_style(model, models)
                axes.plot(
                    edges, [*heights, heights[-1]], drawstyle="steps-post", gid=model, **style
                )
        axes.axhline(1, color="0.3", linewidth=0.6)
        axes.set(title=channel, xlabel="Rank of the truth (share of members below)")
        axes.set(
            ylabel="Frequency / that of a flat histogram", ylim=(0, max(2, axes.get_ylim()[1]))
        )
    legend(figure, all_axes[0])
    return _title(figure, f"Rank histograms at +{last.lead_hours.item():g} h", scores)
