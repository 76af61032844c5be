"""Pictures that need no truth: maps and animations of a forecast, and maps of attention."""

from pathlib import Path

import numpy as np
from matplotlib.animation import PillowWriter
from matplotlib.figure import Figure

from climate_vit.channels import Channel
from climate_vit.grid import Grid
from climate_vit.origin import Origin
from climate_vit.report.charts.maps import Atlas, Scale
from climate_vit.report.style import file_stem, pretty_units

_MOST_PANELS = 6
_MOST_HEADS = 8


def save_forecast_pictures(
    folder: Path,
    grid: Grid,
    channel: Channel,
    maps: np.ndarray,
    hours: np.ndarray,
    title: str,
    origin: Origin,
) -> None:
    """`maps` is (lead, row, column). Writes a sheet of leads, and an animation of them all."""
    stem, scale = f"forecast-{file_stem(channel.name)}", Scale.of_field(channel.name, maps)
    label, title = f"{channel} ({pretty_units(channel.units)})", origin.titled(title)
    count = _MOST_PANELS if len(hours) >= _MOST_PANELS else min(len(hours), 3)
    sheet = Atlas(grid, -(-count // 3), min(count, 3), coasts=not origin.simulated)
    leads = np.linspace(0, len(hours) - 1, count).round().astype(int)
    for axes, lead in zip(sheet.axes.flat, leads, strict=True):
        mesh = sheet.draw(axes, maps[lead], scale, f"+{hours[lead]:g} h")
    sheet.colour_bar(mesh, sheet.axes, label, below=False)
    sheet.figure.suptitle(title)
    for suffix in ("png", "pdf"):
        sheet.figure.savefig(folder / f"{stem}.{suffix}")

    film = Atlas(grid, 1, 1, coasts=not origin.simulated, width=5.5)
    mesh = film.draw(film.axes[0, 0], maps[0], scale, title)
    film.colour_bar(mesh, film.axes, label)
    film.figure.draw_without_rendering()
    film.figure.set_layout_engine("none")
    writer = PillowWriter(fps=4)
    with writer.saving(film.figure, folder / f"{stem}.gif", dpi=90):
        for values, hour in zip(maps, hours, strict=True):
            mesh.set_array(np.ma.masked_invalid(values))
            film.axes[0, 0].set_title(f"{title}, +{hour:g} h")
            writer.grab_frame()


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
    for stem, panels in sheets.items():
        columns = min(len(panels), 4 if len(panels) > 6 else 2 if len(panels) == 4 else 3)
        width = 5.5 if len(panels) == 1 else 3.7
        atlas = Atlas(grid, -(-len(panels) // columns), columns, not origin.simulated, width)
        scale = Scale.from_zero(100 * np.stack(list(panels.values())))
        for axes, (name, shares) in zip(atlas.axes.flat, panels.items(), strict=False):
            mesh = atlas.draw(axes, 100 * shares, scale, name)
            axes.plot(place[1], place[0], "*", color="#56B4E9", markersize=12, markeredgecolor="k")
        for axes in atlas.axes.flat[len(panels) :]:
            axes.set_visible(False)
        atlas.colour_bar(mesh, atlas.axes, "Attention (% per cell)", below=False)
        atlas.figure.suptitle(origin.titled(title))
        for suffix in ("png", "pdf"):
            atlas.figure.savefig(folder / f"{stem}.{suffix}")


def save_gate_picture(
    folder: Path, gates: np.ndarray, labels: list[str], title: str, origin: Origin
) -> None:
    """`gates` is (head, input): the weights over variables or levels at one place."""
    figure = Figure(
        figsize=(max(0.25 * len(labels) + 2, 6), 0.25 * len(gates) + 2.2), layout="constrained"
    )
    axes = figure.subplots()
    image = axes.imshow(100 * gates, "magma_r", vmin=0, aspect="auto")
    axes.set_xticks(range(len(labels)), labels, rotation=90 * (len(labels) > 6))
    axes.set_yticks(range(len(gates)), [f"Head {n + 1}" for n in range(len(gates))])
    figure.colorbar(image, label="Weight (%)")
    figure.suptitle(origin.titled(title))
    for suffix in ("png", "pdf"):
        figure.savefig(folder / f"attention-inputs.{suffix}")
