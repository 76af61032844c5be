"""Labelled contours, the highs and lows among them, and wind barbs."""

from collections.abc import Sequence
from typing import NamedTuple

import contourpy
import numpy as np
import shapely
from matplotlib.collections import LineCollection
from matplotlib.patheffects import Stroke
from scipy import ndimage

from climate_vit.charts.domain import Domain
from climate_vit.charts.extents import DEGREES
from climate_vit.charts.map_figure import Panel
from climate_vit.charts.scales import number_text
from climate_vit.grid import Grid
from climate_vit.grid.interpolation import fill_missing

KNOTS = 3600 / 1852  # in one m/s

_FEWEST_LINES, _MOST_LINES_PER_INCH = 4, 6.5
# In inches: between labels, and between barbs.
_LABEL_SPACING, _BARB_SPACING = 0.85, 0.3
_LABEL_BOX = {"boxstyle": "square,pad=0.08", "facecolor": "white", "linewidth": 0, "alpha": 0.8}
_CENTRE_COLOURS = {"L": "#b3001b", "H": "#0b3d91"}


class Centre(NamedTuple):
    """A high or low. `prominence` is how far it stands out from its surroundings."""

    letter: str
    x: float
    y: float
    value: float
    prominence: float


def smoothed(domain: Domain, mesh: np.ndarray) -> np.ndarray:
    """The mesh without wiggles from one cell to the next, or too small for the picture."""
    width = np.clip(0.6 * domain.points_per_cell, 1.3, 3)
    margin = int(4 * width) + 1
    padded = np.pad(fill_missing(mesh), margin, "reflect", reflect_type="odd")
    blurred = ndimage.gaussian_filter(padded, width)[margin:-margin, margin:-margin]
    return np.where(np.isnan(mesh), np.nan, blurred)


def find_centres(domain: Domain, mesh: np.ndarray, grid: Grid, values: np.ndarray) -> list[Centre]:
    """The extremes of a smoothed mesh, with the depth that they have in the grid's own `values`."""
    window = max(mesh.shape) // (14 if domain.is_wide else 4) | 1
    shown = domain.inside & np.isfinite(mesh)
    margin = max(mesh.shape) // (60 if domain.is_wide else 40)
    interior = ndimage.minimum_filter(shown, 2 * margin + 1, mode="constant")
    filled = fill_missing(mesh)
    anomaly = filled - ndimage.uniform_filter(filled, window, mode="nearest")
    centres = []
    for letter, sign in (("L", -1), ("H", 1)):
        signed = np.where(shown, sign * mesh, -np.inf)
        peaks = interior & (signed == ndimage.maximum_filter(signed, window // 2 | 1))
        labelled, _ = ndimage.label(peaks & (sign * anomaly > 0))
        for rows, columns in ndimage.find_objects(labelled):
            point = rows.start, columns.start
            near = domain.cells_near(grid, values, point)
            value = sign * np.fmax.reduce(sign * near, axis=None, initial=signed[point])
            # The depth that smoothing took counts too, or a small, deep cyclone would go unmarked.
            prominence = sign * (anomaly[point] + (value - mesh[point]) / 4)
            x, y = domain.x[columns.start], domain.y[rows.start]
            centres.append(Centre(letter, x, y, float(value), float(prominence)))
    return sorted(centres, key=lambda centre: -centre.prominence)


def choose_interval(
    panel: Panel, meshes: Sequence[np.ndarray], intervals: Sequence[float]
) -> float:
    """The usual spacing, unless it would leave the maps nearly empty or black with lines."""
    some = np.ma.masked_invalid(meshes[:: len(meshes) // 6 + 1])
    some[:, ~panel.domain.inside] = np.ma.masked
    if not some.count():
        return intervals[0]
    spread = float(np.ma.ptp(some.reshape(len(some), -1), axis=1).mean())
    slope = np.hypot(np.diff(some, axis=1)[..., 1:], np.diff(some, axis=2)[:, 1:]).mean()
    finest = slope * len(panel.domain.x) / panel.width / _MOST_LINES_PER_INCH
    wanted = min(intervals[0], spread / _FEWEST_LINES)
    fitting = [interval for interval in intervals if interval <= wanted] or [min(intervals)]
    legible = [interval for interval in intervals if interval >= finest] or [max(intervals)]
    return max(max(fitting), min(legible))


def draw_contours(
    panel: Panel, mesh: np.ndarray, interval: float, centres: Sequence[Centre]
) -> None:
    """Draw contours, every fourth bold. Highs and lows are labelled first, then long lines."""
    domain = panel.domain
    shown = mesh[domain.inside & np.isfinite(mesh)]
    if not shown.size:
        return
    tracer = contourpy.contour_generator(domain.x, domain.y, np.ma.masked_invalid(mesh))
    multiples = np.arange(np.ceil(shown.min() / interval), np.floor(shown.max() / interval) + 1)
    lines = [(n, np.asarray(line)) for n in multiples for line in tracer.lines(n * interval)]
    thin = 0.5 if panel.is_crowded else 0.75
    widths = [1.7 * thin if n % 4 == 0 else thin for n, _ in lines]
    collection = LineCollection([line for _, line in lines], colors="black", linewidths=widths)
    panel.axes.add_collection(collection, autolim=False)
    for centre in centres[: round(0.7 * panel.width**2 * domain.aspect) + 3]:
        if centre.prominence >= interval / 3.5:
            _mark_centre(panel, centre)
    interior = domain.boundary.buffer(-0.14 * panel.inch)
    labelled: set[float] = set()
    for n, line in sorted(lines, key=lambda pair: -len(pair[1])):
        spacing = _LABEL_SPACING if n in labelled else _LABEL_SPACING / 2.5
        if _label_contour(panel, line, number_text(n * interval), interior, spacing):
            labelled.add(n)


def _mark_centre(panel: Panel, centre: Centre) -> None:
    letter, x, y, value, _ = centre
    if panel.place_label(np.array([[x, y]]), 0.45) is None:
        return
    size, colour = 8.5 if panel.is_crowded else 12, _CENTRE_COLOURS[letter]
    style = {"ha": "center", "color": colour}
    # Bold by a stroke: a second font would double the time that a PDF takes.
    bold = [Stroke(linewidth=2.6, foreground="white"), Stroke(linewidth=0.7, foreground=colour)]
    panel.axes.text(x, y, letter, style, va="center", size=size, path_effects=bold)
    below, depth = y - 0.5 * size / 72 * panel.inch, number_text(round(value))
    panel.axes.text(x, below, depth, style, va="top", size=0.62 * size + 0.5, bbox=_LABEL_BOX)


def _label_contour(
    panel: Panel, line: np.ndarray, text: str, interior: shapely.Polygon, spacing: float
) -> bool:
    """Label a line near its middle, if there is room. `clabel` would cover highs and lows."""
    if shapely.LineString(line).length < 0.6 * panel.inch:
        return False
    indexes = np.arange(2, len(line) - 2, 3)
    indexes = indexes[shapely.contains_xy(interior, line[indexes])]
    indexes = indexes[np.abs(indexes - len(line) / 2).argsort()]
    if (free := panel.place_label(line[indexes], spacing)) is None:
        return False
    index = indexes[free]
    right, up = line[index + 2] - line[index - 2]
    angle = (np.degrees(np.arctan2(up, right)) + 90) % 180 - 90
    style = {"ha": "center", "va": "center", "size": 5.5 if panel.domain.is_wide else 6.5}
    panel.axes.text(*line[index], text, style, rotation=angle, bbox=_LABEL_BOX)
    return True


def draw_barbs(panel: Panel, eastward: np.ndarray, northward: np.ndarray) -> None:
    """Draw barbs from meshes in m/s. Feathers count knots, and point to low pressure."""
    domain = panel.domain
    stride = max(round(_BARB_SPACING * len(domain.x) / panel.width), 1)
    chosen = np.zeros_like(domain.inside)
    chosen[stride // 2 :: stride, stride // 2 :: stride] = True
    # Within a few cells of a pole, east is another direction in each cell.
    chosen &= np.abs(domain.latitude) < 90 - min(3 * domain.cell_degrees, 5)
    chosen &= domain.inside & np.isfinite(eastward + northward)
    if not chosen.any():
        return
    latitude, longitude = domain.latitude[chosen], domain.longitude[chosen]
    wind = eastward[chosen], northward[chosen]
    # Cartopy reads a vector as degrees east and north, and a degree east shrinks towards the pole.
    u, v = wind[0] / np.cos(np.radians(latitude)), wind[1]
    length = KNOTS * np.hypot(*wind) / np.maximum(np.hypot(u, v), 1e-9)
    style = {"length": 4.6, "linewidth": 0.5, "color": "#16213e", "sizes": {"emptybarb": 0.08}}
    style |= {"flip_barb": latitude < 0, "zorder": 2.5}
    panel.axes.barbs(longitude, latitude, length * u, length * v, transform=DEGREES, **style)
