"""Maps of where a model looks."""

import math
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from climate_vit.grid import Grid
from climate_vit.origin import Origin
from climate_vit.report.charts.atlas import Atlas
from climate_vit.report.charts.scales import Scale
from climate_vit.report.charts.view import Box, View
from climate_vit.report.style import save_figure

_MOST_HEADS = 8


def save_attention_pictures(
    folder: Path,
    grid: Grid,
    layers: list[np.ndarray],
    rolled_up: np.ndarray,
    place: tuple[float, float],
    title: str,
    origin: Origin,
) -> None:
    """Each of `layers` is (head, row, column), in shares of attention per cell."""
    sheets = {"attention-rollup": {"Through all layers": rolled_up}}
    for number, heads in enumerate(layers, 1):
        panels = {
            f"Layer {number}, head {n}": head for n, head in enumerate(heads[:_MOST_HEADS], 1)
        }
        sheets[f"attention-layer-{number}"] = panels
    view = View(grid, Box.of(grid), coasts=not origin.simulated)
    star = view.project(*np.array(place)[:, None])
    for stem, panels in sheets.items():
        columns = min(len(panels), {4: 2, 7: 4, 8: 4}.get(len(panels), 3))
        width = 5.5 if len(panels) == 1 else 3.7
        atlas = Atlas(view, math.ceil(len(panels) / columns), columns, origin.titled(title), width)
        meshes = [100 * view.resampled(grid, shares, smooth=False) for shares in panels.values()]
        scale = Scale.from_zero(meshes)
        for axes, name, mesh in zip(atlas.axes.flat, panels, meshes, strict=False):
            atlas.shade(axes, mesh, scale, name)
            axes.plot(*star.T, "*", color="#56B4E9", markersize=12, markeredgecolor="k")
        atlas.bar_below(scale, "Attention (% per cell)")
        atlas.finish(len(panels))
        save_figure(atlas.figure, folder, stem)


def save_gate_picture(
    folder: Path, gates: np.ndarray, labels: list[str], title: str, origin: Origin
) -> None:
    """`gates` is (head, input): the weights over variables or levels at one place."""
    figure = Figure(
        figsize=(max(0.25 * len(labels) + 2, 6), 0.25 * len(gates) + 2.2), layout="constrained"
    )
    axes = figure.subplots()
    image = axes.imshow(100 * gates, "magma_r", vmin=0, aspect="auto")
    axes.set_xticks(range(len(labels)), labels, rotation=90 if len(labels) > 6 else 0)
    axes.set_yticks(range(len(gates)), [f"Head {n + 1}" for n in range(len(gates))])
    figure.colorbar(image, label="Weight (%)")
    figure.suptitle(origin.titled(title))
    save_figure(figure, folder, "attention-inputs")
