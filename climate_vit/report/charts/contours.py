"""Labelled contours, the highs and lows among them, and wind barbs."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import contourpy
import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.patheffects import Stroke
from scipy import ndimage

from climate_vit.report.charts.atlas import Atlas, number_text
from climate_vit.report.charts.view import View
from climate_vit.synoptic.sampling import Sampler, fill_missing

KNOTS = 3600 / 1852  # in one m/s

_FEWEST_LINES, _MOST_LINES_PER_INCH = 4, 6.5
# In inches: between labels, and between barbs.
_LABEL_SPACING, _BARB_SPACING = 0.85, 0.3
_LABEL_BOX = {"boxstyle": "square,pad=0.08", "facecolor": "white", "linewidth": 0, "alpha": 0.8}
_CENTRE_COLOURS = {"L": "#b3001b", "H": "#0b3d91"}


class Centre(NamedTuple):
    """A high or low at a point of the mesh. `relief` is how far it stands out."""

    letter: str
    row: int
    column: int
    value: float
    relief: float


def smoothed(view: View, mesh: np.ndarray) -> np.ndarray:
    """Without the wiggles from one cell to the next, or those too small for the picture."""
    width = np.clip(0.6 * view.points_per_cell, 1.3, 3)
    margin = int(4 * width) + 1
    padded = np.pad(fill_missing(mesh), margin, "reflect", reflect_type="odd")
    blurred = ndimage.gaussian_filter(padded, width)[margin:-margin, margin:-margin]
    return np.where(np.isnan(mesh), np.nan, blurred)


def find_centres(view: View, mesh: np.ndarray, places: Sampler, values: np.ndarray) -> list[Centre]:
    """The extremes of a smoothed mesh, with the depth that they have on their own grid's map."""
    window = max(mesh.shape) // (14 if view.is_wide else 4) | 1
    shown = view.inside & np.isfinite(mesh)
    margin = max(mesh.shape) // (60 if view.is_wide else 40)
    interior = ndimage.minimum_filter(shown, 2 * margin + 1, mode="constant")
    filled = fill_missing(mesh)
    relief = filled - ndimage.uniform_filter(filled, window, mode="nearest")
    # Smoothing may have moved a centre by so many cells.
    cells = int(np.ceil(max(4 * np.ptp(places.rows) / len(view.y), 1.5)))
    nearby = np.arange(-cells, cells + 1)
    centres = []
    for letter, sign in (("L", -1), ("H", 1)):
        signed = np.where(shown, sign * mesh, -np.inf)
        peaks = interior & (signed == ndimage.maximum_filter(signed, window // 2 | 1))
        labelled, _ = ndimage.label(peaks & (sign * relief > 0))
        for rows, columns in ndimage.find_objects(labelled):
            point = rows.start, columns.start
            near = values.take(round(places.rows[point]) + nearby, 0, mode="clip")
            sides: Literal["wrap", "clip"] = "wrap" if places.grid.periodic else "clip"
            near = near.take(round(places.columns[point]) + nearby, 1, mode=sides)
            value = sign * np.fmax.reduce(sign * near, axis=None, initial=signed[point])
            # The depth that smoothing took counts too, or a small, deep cyclone would go unmarked.
            stature = sign * (relief[point] + (value - mesh[point]) / 4)
            centres.append(Centre(letter, *point, float(value), float(stature)))
    return sorted(centres, key=lambda centre: -centre.relief)


def choose_interval(
    atlas: Atlas, meshes: Sequence[np.ndarray], intervals: Sequence[float]
) -> float:
    """The usual spacing, unless it would leave the maps nearly empty or black with lines."""
    some = np.ma.masked_invalid(meshes[:: len(meshes) // 6 + 1])
    some[:, ~atlas.view.inside] = np.ma.masked
    if not some.count():
        return intervals[0]
    spread = float(np.ma.ptp(some.reshape(len(some), -1), axis=1).mean())
    slope = np.hypot(np.diff(some, axis=1)[..., 1:], np.diff(some, axis=2)[:, 1:]).mean()
    finest = slope * len(atlas.view.x) / atlas.width / _MOST_LINES_PER_INCH
    wanted = min(intervals[0], spread / _FEWEST_LINES)
    fitting = [interval for interval in intervals if interval <= wanted] or [min(intervals)]
    legible = [interval for interval in intervals if interval >= finest] or [max(intervals)]
    return max(max(fitting), min(legible))


def draw_contours(
    atlas: Atlas, axes: Axes, mesh: np.ndarray, interval: float, centres: Sequence[Centre]
) -> None:
    view = atlas.view
    shown = mesh[view.inside & np.isfinite(mesh)]
    if not shown.size:
        return
    tracer = contourpy.contour_generator(view.x, view.y, np.ma.masked_invalid(mesh))
    multiples = np.arange(np.ceil(shown.min() / interval), np.floor(shown.max() / interval) + 1)
    lines = [(n, np.asarray(line)) for n in multiples for line in tracer.lines(n * interval)]
    thin = 0.5 if view.is_wide or atlas.width < 3 else 0.75
    widths = [1.7 * thin if n % 4 == 0 else thin for n, _ in lines]
    collection = LineCollection([line for _, line in lines], colors="black", linewidths=widths)
    axes.add_collection(collection, autolim=False)
    collection.set_clip_path(view.outline, axes.transData)
    marked = _mark_centres(atlas, axes, [c for c in centres if c.relief >= interval / 3.5])
    _label(atlas, axes, [(n * interval, line) for n, line in lines], marked)


def _mark_centres(atlas: Atlas, axes: Axes, centres: Sequence[Centre]) -> list[np.ndarray]:
    """Marks those that have room, the most pronounced first, and returns their points."""
    view, inch = atlas.view, np.ptp(atlas.view.x) / atlas.width
    size = 8.5 if view.is_wide or atlas.width < 3 else 12
    points: list[np.ndarray] = []
    for centre in centres[: round(0.7 * atlas.width * atlas.height) + 3]:
        x, y = view.x[centre.column], view.y[centre.row]
        if all(np.hypot(*(other - (x, y))) > 0.45 * inch for other in points):
            points.append(np.array([x, y]))
            colour = _CENTRE_COLOURS[centre.letter]
            style = {"ha": "center", "color": colour}
            # Bold by a stroke: a second font would double the time that a PDF takes.
            bold = [
                Stroke(linewidth=2.6, foreground="white"),
                Stroke(linewidth=0.7, foreground=colour),
            ]
            axes.text(x, y, centre.letter, style, va="center", size=size, path_effects=bold)
            below = y - 0.5 * size / 72 * inch
            value = number_text(round(centre.value))
            axes.text(x, below, value, style, va="top", size=0.62 * size + 0.5, bbox=_LABEL_BOX)
    return points


def _label(
    atlas: Atlas, axes: Axes, lines: list[tuple[float, np.ndarray]], taken: list[np.ndarray]
) -> None:
    """Gives each line, the longest first, a label where it is farthest from all others."""
    view, inch = atlas.view, np.ptp(atlas.view.x) / atlas.width
    step = view.x[1] - view.x[0]
    margin = 2 * round(0.14 * inch / step) + 1
    interior = ndimage.minimum_filter(view.inside, margin, mode="constant")
    labelled: set[float] = set()
    for level, line in sorted(lines, key=lambda pair: -len(pair[1])):
        if len(line) * step < 0.7 * inch:
            break
        places = np.arange(2, len(line) - 2, 3)
        columns, rows = ((line[places] - (view.x[0], view.y[0])) / step).round().astype(int).T
        places = places[interior[rows.clip(0, len(view.y) - 1), columns.clip(0, len(view.x) - 1)]]
        if not len(places):
            continue
        room = np.full(len(places), inch)
        for point in taken:
            room = np.minimum(room, np.hypot(*(line[places] - point).T))
        # Among places with room enough, the middle of the line is best.
        best = (room - 0.2 * inch * np.abs(places / len(line) - 0.5)).argmax()
        if room[best] < (_LABEL_SPACING if level in labelled else _LABEL_SPACING / 2.7) * inch:
            continue
        place = places[best]
        right, up = line[place + 2] - line[place - 2]
        angle = (np.degrees(np.arctan2(up, right)) + 90) % 180 - 90
        style = {"ha": "center", "va": "center", "size": 5.5 if view.is_wide else 6.5}
        x, y = line[place]
        axes.text(x, y, number_text(level), style, rotation=angle, bbox=_LABEL_BOX)
        taken.append(line[place])
        labelled.add(level)


def draw_barbs(atlas: Atlas, axes: Axes, eastward: np.ndarray, northward: np.ndarray) -> None:
    """From meshes in m/s. Feathers count knots, and point to low pressure in either hemisphere."""
    view = atlas.view
    stride = max(round(_BARB_SPACING * len(view.x) / atlas.width), 1)
    chosen = np.zeros_like(view.inside)
    chosen[stride // 2 :: stride, stride // 2 :: stride] = True
    chosen &= view.inside & (np.abs(view.latitude) < 85) & np.isfinite(eastward + northward)
    if not chosen.any():
        return
    latitude, longitude = view.latitude[chosen], view.longitude[chosen]
    u, v = eastward[chosen], northward[chosen]
    # The direction on the map is that of a short step downwind.
    step = 1e-4 / np.maximum(np.hypot(u, v), 1e-9)
    points = view.project(latitude, longitude)
    ahead = view.project(latitude + step * v, longitude + step * u / np.cos(np.radians(latitude)))
    angle = np.arctan2(*(ahead - points).T[::-1])
    speed = KNOTS * np.hypot(u, v)
    barbs = axes.barbs(
        *points.T,
        speed * np.cos(angle),
        speed * np.sin(angle),
        length=4.6,
        linewidth=0.5,
        color="#16213e",
        flip_barb=latitude < 0,
        sizes={"emptybarb": 0.08},
        zorder=2.5,
    )
    barbs.set_clip_path(view.outline, axes.transData)
