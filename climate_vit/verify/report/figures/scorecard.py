"""The scorecard: the leading metric against each other forecast, by channel and lead."""

import numpy as np
import xarray as xr
from matplotlib.figure import Figure

from climate_vit.charts.figures import fixed
from climate_vit.verify.report.figures.curves import titled
from climate_vit.verify.report.leads import LeadUnit
from climate_vit.verify.report.views import grid_view, leading_metric, significant

_MOST_LEADS = 28
_MOST_CHANNELS = 100
_FULL_COLOUR = 50  # per cent


def scorecard(scores: xr.Dataset) -> Figure | None:
    view = grid_view(scores, leading_metric(scores))
    every = -(-scores.sizes["lead_hours"] // _MOST_LEADS)
    whole = view.whole.value.isel(lead_hours=slice(every - 1, None, every))
    (first, *others), channels = whole.system.values.tolist(), view.variables[:_MOST_CHANNELS]
    if not (others and channels):
        return None
    whole, hours = whole.sel(variable=channels), whole.lead_hours.values
    is_significant = significant(scores, view.metric.name).sel(
        system=first, region="all", variable=channels, lead_hours=hours
    )
    size = (max(0.4 * len(hours) + 2.4, 7), (0.27 * len(channels) + 0.8) * len(others) + 1.0)
    figure, unit = Figure(figsize=size, layout="constrained"), LeadUnit.of(scores)
    all_axes = figure.subplots(len(others), 1, squeeze=False)[:, 0]
    for axes, other in zip(all_axes, others, strict=True):
        own, theirs = whole.sel(system=[first, other]).values
        change = 100 * (own / np.where(theirs > 0, theirs, np.nan) - 1)
        image = axes.imshow(change, "RdBu_r", vmin=-_FULL_COLOUR, vmax=_FULL_COLOUR, aspect="auto")
        marks = is_significant.sel(reference=other).values
        for (row, column), value in np.ndenumerate(change):
            if np.isfinite(value):
                axes.text(
                    column,
                    row,
                    fixed(min(value, 999), 0, "+") + ("*" if marks[row, column] else ""),
                    ha="center",
                    va="center",
                    fontsize=7,
                    color="white" if abs(value) > 0.6 * _FULL_COLOUR else "black",
                    in_layout=False,
                )
        axes.set_xticks(
            range(len(hours)), [unit.number(hour) if unit.name else "" for hour in hours]
        )
        axes.set_yticks(range(len(channels)), channels)
        axes.set_title(f"{first} against {other}")
    all_axes[-1].set_xlabel(f"Lead ({unit.name})" if unit.name else "")
    label, shrink = f"Change in {view.title} (%)", min(6 / size[1], 1)
    figure.colorbar(image, ax=list(all_axes), label=label, extend="both", pad=0.015, shrink=shrink)
    return titled(
        figure, f"Below zero and blue, {first} is better; * is significant at 95 %", scores
    )
