"""Maps of an ensemble's spread, and of its probability of passing a threshold."""

import numpy as np
from matplotlib.figure import Figure

from climate_vit.channels import Channel
from climate_vit.grid import Grid
from climate_vit.origin import Origin
from climate_vit.report.charts.maps import Atlas, Scale
from climate_vit.report.style import pretty_units


def exceedance_maps(
    grid: Grid,
    channel: Channel,
    hours: np.ndarray,
    pairs: np.ndarray,
    threshold: float,
    title: str,
    origin: Origin,
) -> Figure:
    """`pairs` is (lead, 2, row, column): the spread and the probability."""
    atlas, units = (
        Atlas(grid, 2, len(hours), not origin.simulated, 3.4),
        pretty_units(channel.units),
    )
    kinds = (
        ("Spread", pairs[:, 0], Scale.from_zero(pairs[:, 0]), f"Standard deviation ({units})"),
        (f"Above {threshold:g} {units}", 100 * pairs[:, 1], Scale("Blues", 0, 100), "Members (%)"),
    )
    for row, (name, maps, scale, label) in zip(atlas.axes, kinds, strict=True):
        for axes, values, hour in zip(row, maps, hours, strict=True):
            mesh = atlas.draw(axes, values, scale, f"{name}, +{hour:g} h")
        atlas.colour_bar(mesh, row, label, below=False)
    atlas.figure.suptitle(origin.titled(title))
    return atlas.figure
