"""The scorecard: RMSE against each other forecast, by channel and lead."""

import numpy as np
import xarray as xr
from matplotlib.figure import Figure

from climate_vit.origin import Origin

_MOST_LEADS = 28
_FULL_COLOUR = 50  # per cent


def significant(scores: xr.Dataset) -> xr.DataArray:
    """Where the interval of the paired RMSE difference is reliable and excludes zero."""
    apart = (scores.rmse_difference_low > 0) | (scores.rmse_difference_high < 0)
    return apart & scores.reliable_interval


def scorecard(scores: xr.Dataset) -> Figure | None:
    every = -(-scores.sizes["lead_hours"] // _MOST_LEADS)
    whole = scores.sel(region="all").isel(lead_hours=slice(every - 1, None, every))
    whole = whole.isel(variable=whole.rmse.notnull().any(["model", "lead_hours"]).values)
    others, channels = whole.model.values[1:].tolist(), whole["variable"].values.tolist()
    if not (others and channels):
        return None
    hours = whole.lead_hours.values
    size = (max(0.4 * len(hours) + 2.4, 7), (0.27 * len(channels) + 0.8) * len(others) + 1.0)
    figure = Figure(figsize=size, layout="constrained")
    all_axes = figure.subplots(len(others), 1, squeeze=False)[:, 0]
    for axes, other in zip(all_axes, others, strict=True):
        one = whole.sel(model=other)
        change = (100 * one.rmse_difference / one.rmse.where(one.rmse > 0)).values
        image = axes.imshow(change, "RdBu_r", vmin=-_FULL_COLOUR, vmax=_FULL_COLOUR, aspect="auto")
        marks = significant(one).transpose("variable", "lead_hours").values
        for (row, column), value in np.ndenumerate(change):
            if np.isfinite(value):
                axes.text(
                    column,
                    row,
                    f"{min(value, 999):+.0f}" + "*" * int(marks[row, column]),
                    ha="center",
                    va="center",
                    fontsize=7,
                    fontweight="bold" if marks[row, column] else "normal",
                    color="white" if abs(value) > 0.6 * _FULL_COLOUR else "black",
                )
        axes.set_xticks(range(len(hours)), [f"{hour:g}" for hour in hours])
        axes.set_yticks(range(len(channels)), channels)
        axes.set_title(f"Against {other}", loc="left")
    all_axes[-1].set_xlabel("Lead (h)")
    figure.colorbar(image, ax=list(all_axes), label="Change in RMSE (%)", extend="both", pad=0.015)
    text = "Scorecard: blue is better, * is significant at 95 %"
    figure.suptitle(Origin.of(scores.attrs).titled(text))
    return figure
