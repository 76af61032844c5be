"""Figures of several weather charts: side by side, beside the truth, or as an animation."""

import math
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure
from PIL import Image

from climate_vit.channels import Channel
from climate_vit.charts.domain import Domain
from climate_vit.charts.map_figure import MapFigure
from climate_vit.charts.scales import Scale, number_text
from climate_vit.charts.styles import style_of
from climate_vit.charts.weather import Chart, Painter, Scene
from climate_vit.grid import Grid
from climate_vit.synoptic.thresholds import Threshold

_FRAME_MILLISECONDS = 400
_PERCENTAGES = (5, 20, 35, 50, 65, 80, 95)
_TERCILE_PERCENTAGES = (40, 50, 60, 70, 80, 90)
# Those of the lowest and the highest third, by the colours of anomalies.
_TERCILE_COLOURS = {"RdBu_r": ("Blues", "Reds"), "BrBG": ("YlOrBr", "GnBu")}
# The width of a panel, by the number of columns.
_PANEL_INCHES = {1: 7.5, 2: 5.0, 3: 4.0}


class Comparison(NamedTuple):
    """A forecast and the truth at one time. `error_title` heads their difference."""

    forecast: Scene
    truth: Scene
    error_title: str


def sheet(chart: Chart, domain: Domain, scenes: Sequence[Scene], heading: str) -> Figure:
    """The scenes in reading order, over one colour bar."""
    columns = _columns(len(scenes), domain.aspect)
    maps = MapFigure(domain, len(scenes), columns, heading, _PANEL_INCHES.get(columns, 2.9))
    painter = Painter(chart, maps.panels[0], scenes)
    for panel, scene in zip(maps.panels, scenes, strict=True):
        painter.draw(panel, scene)
    maps.bar_below(painter.scale, painter.label)
    return maps.figure


def _columns(count: int, aspect: float) -> int:
    if aspect < 0.25:
        return math.ceil(count / 8)
    if count == 4 or (aspect < 0.6 and count <= 8):
        return min(count, 2)
    return min(count, 3) if count <= 9 else math.ceil(math.sqrt(count))


def save_animation(
    chart: Chart, domain: Domain, scenes: Sequence[Scene], heading: str, path: Path
) -> None:
    maps = MapFigure(domain, 1, 1, heading, 5.6)
    painter = Painter(chart, maps.panels[0], scenes)
    maps.bar_below(painter.scale, painter.label)
    frames = maps.frames(scenes, lambda scene: painter.draw(maps.panels[0], scene))
    first, *others = (frame.quantize(method=Image.Quantize.FASTOCTREE) for frame in frames)
    first.save(
        path,
        save_all=True,
        append_images=others,
        duration=_FRAME_MILLISECONDS,
        loop=0,
        optimize=False,
    )


class _ComparisonRows:
    """Rows of forecast, truth and error, with bands that suit all of `comparisons`.

    Each error has a scale of its own: on that of a late lead, the first would be blank.
    """

    def __init__(
        self,
        chart: Chart,
        domain: Domain,
        comparisons: Sequence[Comparison],
        heading: str,
        rows: int,
    ) -> None:
        self.maps = maps = MapFigure(domain, 3 * rows, 3, heading, 3.4, "both")
        scenes = [scene for each in comparisons for scene in (each.forecast, each.truth)]
        self._painter = Painter(chart, maps.panels[0], scenes)
        self._error_label = f"Forecast less truth ({style_of(chart.shaded).units})"
        maps.bar_below(self._painter.scale, self._painter.label, slice(0, 2))

    def draw(self, comparison: Comparison, row: int = 0) -> None:
        forecast, truth, error_title = comparison
        left, middle, right = self.maps.row(row)
        self._painter.draw(left, forecast)
        self._painter.draw(middle, truth)
        error = forecast.shaded - truth.shaded
        scale = Scale.centred([error[right.domain.inside]])
        right.shade(error, scale, error_title)
        self.maps.bar_beside(scale, self._error_label, row)


def comparison_sheet(
    chart: Chart, domain: Domain, comparisons: Sequence[Comparison], heading: str
) -> Figure:
    rows = _ComparisonRows(chart, domain, comparisons, heading, len(comparisons))
    for row, comparison in enumerate(comparisons):
        rows.draw(comparison, row)
    return rows.maps.figure


def comparison_frames(
    chart: Chart, domain: Domain, comparisons: Sequence[Comparison], heading: str
) -> Iterator[Image.Image]:
    row = _ComparisonRows(chart, domain, comparisons, heading, 1)
    row.maps.figure.set_dpi(90)
    return row.maps.frames(comparisons, row.draw)


def tercile_sheet(
    domain: Domain,
    grid: Grid,
    channel: Channel,
    titles: Sequence[Callable[[str], str]],
    outer_shares: Sequence[np.ndarray],
    heading: str,
) -> Figure:
    """The probability of each third of the climate, in a row for each title.

    A title is made from the third's name.
    Each of `outer_shares` is (2, row, column): those of the lowest and the highest, from 0 to 1.
    """
    low, high = _TERCILE_COLOURS[style_of(channel).anomalies]
    thirds = {"Below normal": low, "Near normal": "YlGn", "Above normal": high}
    scales = [Scale.stepped(_TERCILE_PERCENTAGES, colours) for colours in thirds.values()]
    maps = MapFigure(domain, 3 * len(titles), 3, heading, 3.4)
    for row, (title, (below, above)) in enumerate(zip(titles, outer_shares, strict=True)):
        shares = below, 1 - below - above, above
        for panel, share, scale, name in zip(maps.row(row), shares, scales, thirds, strict=True):
            panel.shade(100 * domain.resampled(grid, share), scale, title(name))
    for column, (name, scale) in enumerate(zip(thirds, scales, strict=True)):
        maps.bar_below(scale, f"{name} (% of members)", slice(column, column + 1))
    return maps.figure


def exceedance_sheet(
    domain: Domain,
    grid: Grid,
    channel: Channel,
    titles: Sequence[str],
    spread: Sequence[np.ndarray],
    probabilities: Sequence[tuple[Threshold, Sequence[np.ndarray]]],
    heading: str,
) -> Figure:
    """An ensemble's spread, and its probability of passing each threshold: a column for each title.

    The fields are (row, column): the spread in ERA5's units, and probabilities from 0 to 1.
    """
    style, columns = style_of(channel), len(titles)
    spreads = [style.factor * domain.resampled(grid, values) for values in spread]
    rows = [(f"Spread ({style.units})", Scale.from_zero(spreads), spreads)]
    for threshold, shares in probabilities:
        amount = number_text(round(threshold.value * style.factor + style.offset, 9))
        label = f"{'Above' if threshold.above else 'Below'} {amount} {style.units} (% of members)"
        meshes = [100 * domain.resampled(grid, values) for values in shares]
        rows.append((label, Scale.stepped(_PERCENTAGES, "YlGnBu"), meshes))
    maps = MapFigure(domain, len(rows) * columns, columns, heading, 3.6, "beside")
    for row, (label, scale, meshes) in enumerate(rows):
        for panel, mesh, title in zip(maps.row(row), meshes, titles, strict=True):
            panel.shade(mesh, scale, title)
        maps.bar_beside(scale, label, row)
    return maps.figure
