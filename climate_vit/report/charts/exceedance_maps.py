"""Maps of an ensemble's spread, and of its probability of passing a threshold."""

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure

from climate_vit.channels import Channel
from climate_vit.grid import Grid
from climate_vit.report.charts.atlas import Atlas, number_text
from climate_vit.report.charts.scales import Scale
from climate_vit.report.charts.styles import style_of
from climate_vit.report.charts.view import View
from climate_vit.verify.exceedance import Threshold

_PERCENTAGES = (5, 20, 35, 50, 65, 80, 95)


def exceedance_maps(
    view: View,
    grid: Grid,
    channel: Channel,
    titles: Sequence[str],
    spread: Sequence[np.ndarray],
    probabilities: Sequence[tuple[Threshold, Sequence[np.ndarray]]],
    heading: str,
) -> Figure:
    """A column for each title. The maps are (row, column): in ERA5's units, and as shares."""
    style = style_of(channel)
    atlas = Atlas(view, 1 + len(probabilities), len(titles), heading, 3.6, "beside")
    spreads = [style.factor * view.resampled(grid, values, smooth=False) for values in spread]
    rows = [(f"Spread ({style.units})", Scale.from_zero(spreads), spreads)]
    for threshold, shares in probabilities:
        amount = number_text(round(threshold.value * style.factor + style.offset, 9))
        label = f"{'Above' if threshold.above else 'Below'} {amount} {style.units} (% of members)"
        meshes = [100 * view.resampled(grid, values, smooth=False) for values in shares]
        rows.append((label, Scale.stepped(_PERCENTAGES, "YlGnBu"), meshes))
    for row, (label, scale, meshes) in enumerate(rows):
        for axes, mesh, title in zip(atlas.axes[row], meshes, titles, strict=True):
            atlas.shade(axes, mesh, scale, title)
        atlas.bar_beside(scale, label, row)
    atlas.finish()
    return atlas.figure
