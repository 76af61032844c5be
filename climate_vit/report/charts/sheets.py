"""The figures of a weather chart: panels side by side or beside the truth, and an animation."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from matplotlib.figure import Figure
from PIL import Image

from climate_vit.report.charts.atlas import Atlas
from climate_vit.report.charts.scales import Scale
from climate_vit.report.charts.styles import style_of
from climate_vit.report.charts.view import View
from climate_vit.report.charts.weather import Chart, Painter, Scene

_FRAME_MILLISECONDS = 400
# The width of a panel, by the number of columns.
_PANEL_INCHES = {1: 7.5, 2: 5.0, 3: 4.0}


class Comparison(NamedTuple):
    """A forecast and the truth at one time. `error_title` heads their difference."""

    forecast: Scene
    truth: Scene
    error_title: str


def sheet(chart: Chart, view: View, scenes: Sequence[Scene], heading: str) -> Figure:
    """The scenes in reading order, over one colour bar."""
    count = len(scenes)
    columns = _columns(count, view.aspect)
    width = _PANEL_INCHES.get(columns, 2.9)
    atlas = Atlas(view, math.ceil(count / columns), columns, heading, width)
    painter = Painter(chart, atlas, scenes)
    for axes, scene in zip(atlas.axes.flat, scenes, strict=False):
        painter.draw(axes, scene)
    atlas.bar_below(painter.scale, painter.label)
    atlas.finish(count)
    return atlas.figure


def _columns(count: int, aspect: float) -> int:
    if aspect < 0.25:
        return math.ceil(count / 8)
    if count == 4 or (aspect < 0.6 and count <= 8):
        return min(count, 2)
    return min(count, 3) if count <= 9 else math.ceil(math.sqrt(count))


def save_animation(
    chart: Chart, view: View, scenes: Sequence[Scene], heading: str, path: Path
) -> None:
    atlas = Atlas(view, 1, 1, heading, 5.6)
    painter = Painter(chart, atlas, scenes)
    atlas.bar_below(painter.scale, painter.label)
    atlas.finish()
    frames = atlas.frames(scenes, lambda scene: painter.draw(atlas.axes[0, 0], scene))
    first, *others = (frame.quantize(method=Image.Quantize.FASTOCTREE) for frame in frames)
    first.save(
        path,
        save_all=True,
        append_images=others,
        duration=_FRAME_MILLISECONDS,
        loop=0,
        optimize=False,
    )


class ComparisonSheet:
    """Rows of forecast, truth and error, with bands that suit all of `comparisons`."""

    def __init__(
        self, chart: Chart, view: View, comparisons: Sequence[Comparison], heading: str, rows: int
    ) -> None:
        self.atlas = atlas = Atlas(view, rows, 3, heading, 3.4)
        scenes = [scene for each in comparisons for scene in (each.forecast, each.truth)]
        self._painter = Painter(chart, atlas, scenes)
        errors = [(each.forecast.shaded - each.truth.shaded)[view.inside] for each in comparisons]
        self._errors = Scale.centred(errors)
        atlas.bar_below(self._painter.scale, self._painter.label, slice(0, 2))
        units = style_of(chart.shaded).units
        atlas.bar_below(self._errors, f"Forecast less truth ({units})", slice(2, 3))
        atlas.finish()

    def draw(self, comparison: Comparison, row: int = 0) -> None:
        forecast_axes, truth_axes, error_axes = self.atlas.axes[row]
        self._painter.draw(forecast_axes, comparison.forecast)
        self._painter.draw(truth_axes, comparison.truth)
        error = comparison.forecast.shaded - comparison.truth.shaded
        self.atlas.shade(error_axes, error, self._errors, comparison.error_title)


def comparison_sheet(
    chart: Chart, view: View, comparisons: Sequence[Comparison], heading: str
) -> Figure:
    rows = ComparisonSheet(chart, view, comparisons, heading, len(comparisons))
    for row, comparison in enumerate(comparisons):
        rows.draw(comparison, row)
    return rows.atlas.figure


def comparison_frames(
    chart: Chart, view: View, comparisons: Sequence[Comparison], heading: str
) -> Iterator[Image.Image]:
    row = ComparisonSheet(chart, view, comparisons, heading, 1)
    row.atlas.figure.set_dpi(90)
    return row.atlas.frames(comparisons, row.draw)
