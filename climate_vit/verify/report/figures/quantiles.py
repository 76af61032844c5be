"""Predicted quantiles against the true ones: smoothing shows as tails that fall short."""

import numpy as np
import xarray as xr
from matplotlib.figure import Figure

from climate_vit.charts.figures import legend, panels, pretty_units
from climate_vit.charts.selection import shown_channels
from climate_vit.verify.report.figures.curves import first_seeds, style_of, titled
from climate_vit.verify.report.views import shown_units

_MOST_PANELS = 6


def quantile_plots(scores: xr.Dataset) -> Figure | None:
    """Each quantile less the truth's, since on a diagonal the differences are too small to see."""
    if "quantiles" not in scores:
        return None
    known = scores.truth_quantiles.notnull().any("share_below")
    channels = shown_channels(scores["variable"].values[known.values].tolist(), _MOST_PANELS)
    figure, all_axes = panels(len(channels), width=4.4)
    shares = scores.share_below.values
    for axes, channel in zip(all_axes, channels, strict=True):
        own = scores[["quantiles", "truth_quantiles"]].sel(variable=channel)
        factor, units = shown_units(scores, channel, own.variable_units.item())
        for system, model in first_seeds(scores).items():
            excess = factor * (own.quantiles.sel(model=model) - own.truth_quantiles).values
            if np.isfinite(excess).any():
                style = style_of(scores, system)
                axes.plot(shares, excess, gid=model, marker="o", markersize=3, **style)
        axes.axhline(0, color="0.3", linewidth=0.6)
        axes.set_xscale("logit")
        axes.set_xticks(shares[::2], [f"{100 * share:g}" for share in shares[::2]])
        axes.minorticks_off()
        axes.set(title=channel, xlabel="Percentile")
        axes.set_ylabel(f"Predicted less true ({pretty_units(units)})")
        axes.grid(alpha=0.25)
    legend(figure, *all_axes)
    whose = " of the members" if scores.members.values[0] > 1 else ""
    return titled(figure, f"Quantiles{whose}, less the truth's", scores)
