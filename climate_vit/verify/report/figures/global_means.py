"""The course of a projection's area mean, year by year."""

import numpy as np
import xarray as xr
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from climate_vit.charts.figures import legend, panels, pretty_units
from climate_vit.charts.selection import shown_channels
from climate_vit.verify.report.figures.curves import first_seeds, style_of, titled
from climate_vit.verify.report.views import shown_units

_MOST_PANELS = 6


def global_means(scores: xr.Dataset) -> Figure | None:
    if "yearly_mean" not in scores:
        return None
    known = scores.truth_yearly_mean.notnull().any(["region", "year"])
    channels = shown_channels(scores["variable"].values[known.values].tolist(), _MOST_PANELS)
    figure, all_axes = panels(len(channels), width=6.4 if len(channels) == 1 else 4.4)
    years = scores.year.values
    first, last = years[scores.is_scored_year.values][[0, -1]]
    is_change = "preindustrial_mean" in scores
    for axes, channel in zip(all_axes, channels, strict=True):
        own = scores.sel(variable=channel, region="all")
        factor, units = shown_units(scores, channel, own.variable_units.item())
        origin = own.preindustrial_mean if is_change else 0
        means = {"truth": own.truth_yearly_mean}
        means |= {name: own.yearly_mean.sel(model=m) for name, m in first_seeds(scores).items()}
        for name, values in means.items():
            if np.isfinite(values).any():
                style = style_of(scores, name)
                style["linewidth"] = 0.8 if name == "truth" else 1.5
                marker = "o" if len(years) < 3 else ""
                axes.plot(years, factor * (values - origin), gid=name, marker=marker, **style)
        axes.axvspan(first - 0.5, last + 0.5, color="0.92", zorder=0)
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
        quantity = "Change since pre-industrial" if is_change else "Area mean"
        axes.set(title=channel, ylabel=f"{quantity} ({pretty_units(units)})")
        axes.grid(alpha=0.25)
    legend(figure, *all_axes)
    return titled(figure, f"Yearly area means; {first} to {last} are scored", scores)
