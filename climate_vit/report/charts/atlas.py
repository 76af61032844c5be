"""A figure of maps side by side, with their colour bars."""

import textwrap
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.cm import ScalarMappable
from matplotlib.figure import Figure
from matplotlib.transforms import offset_copy
from PIL import Image

from climate_vit.report.charts.scales import Scale
from climate_vit.report.charts.view import View

T = TypeVar("T")

# In inches: the margins, the gap between panels, and the room for a title or a colour bar.
_LEFT, _RIGHT, _BOTTOM, _GAP = 0.5, 0.2, 0.25, 0.16
_PANEL_TITLE, _BAR_BELOW, _BAR_BESIDE, _HEADING_LINE = 0.42, 0.6, 0.85, 0.2
_NARROWEST = 6.0
_COAST_COLOUR = "#5b4a36"


class Atlas:
    """`axes` is (row, column). The layout is worked out here, which spares drawing it twice.

    width: of a panel, in inches, for a map of the usual shape
    bars: `below` the columns, or `beside` each row
    footer: the inches kept free below the columns, if the bars are not beside them
    """

    def __init__(
        self,
        view: View,
        rows: int,
        columns: int,
        heading: str,
        width: float = 4.0,
        bars: str = "below",
        footer: float = _BAR_BELOW,
    ) -> None:
        self.view = view
        self.width = width * min(max(0.8 / view.aspect, 0.6), 1.35)
        self.height = min(self.width * view.aspect, 1.6 * width)
        # A narrow map still needs room for its title.
        self._pitch = max(self.width, 2.6) + _GAP, self.height + _PANEL_TITLE
        body = _LEFT + columns * self._pitch[0] - _GAP + _RIGHT
        body += _BAR_BESIDE if bars == "beside" else 0
        across = max(body, _NARROWEST)
        lines = [part for line in heading.splitlines() for part in _wrapped(line, across)]
        self._left = _LEFT + (across - body) / 2
        self._bottom = _BOTTOM + (footer if bars == "below" else 0)
        up = self._bottom + rows * self._pitch[1] + _HEADING_LINE * len(lines) + 0.15
        self.figure = Figure(figsize=(across, up), dpi=110)
        self.figure.suptitle("\n".join(lines), y=1 - 0.09 / up, fontsize=10.5)
        self.axes = np.empty((rows, columns), dtype=object)
        for row, column in np.ndindex(rows, columns):
            left = self._left + column * self._pitch[0] + (self._pitch[0] - _GAP - self.width) / 2
            bottom = self._bottom + (rows - 1 - row) * self._pitch[1]
            self.axes[row, column] = self._panel(left, bottom)

    def add_axes(self, left: float, bottom: float, width: float, height: float) -> Axes:
        """In inches from the lower left corner."""
        across, up = self.figure.get_size_inches()
        return self.figure.add_axes((left / across, bottom / up, width / across, height / up))

    def _panel(self, left: float, bottom: float) -> Axes:
        view, axes = self.view, self.add_axes(left, bottom, self.width, self.height)
        axes.set_axis_off()
        axes.set(xlim=view.x[[0, -1]], ylim=view.y[[0, -1]], aspect="equal")
        coast = 0.45 if view.is_wide or self.width < 3 else 0.7
        lines = [
            *axes.plot(*view.graticule.T, color="0.3", alpha=0.3, linewidth=0.4, zorder=1),
            # A pale line under a dark one shows on every background.
            *axes.plot(*view.coasts.T, color="white", alpha=0.6, linewidth=coast + 0.9, zorder=1),
            *axes.plot(*view.coasts.T, color=_COAST_COLOUR, linewidth=coast, zorder=1),
        ]
        for line in lines:
            line.set_clip_path(view.outline, axes.transData)
        axes.plot(*view.frame.T, color="0.25", linewidth=0.7, clip_on=False, zorder=3)
        return axes

    def finish(self, used: int | None = None) -> None:
        """Remove the panels after the first `used`, and label the graticule round the rest."""
        used, columns = self.axes.size if used is None else used, self.axes.shape[1]
        for number, axes in enumerate(self.axes.flat):
            if number >= used:
                axes.remove()
                continue
            for label in self.view.edge_labels:
                if number + columns >= used if label.is_meridian else number % columns == 0:
                    x, y = label.outward * (14, 7)
                    place = offset_copy(axes.transData, self.figure, x, y, "points")
                    style = {"ha": "center", "va": "center", "size": 7, "color": "0.35"}
                    self.figure.text(
                        label.point[0], label.point[1], label.text, style, transform=place
                    )

    def shade(self, axes: Axes, mesh: np.ndarray, scale: Scale, title: str) -> None:
        """Fill a panel with the bands of a map on the view's mesh."""
        x, y = self.view.x, self.view.y
        half_x, half_y = (x[1] - x[0]) / 2, (y[1] - y[0]) / 2
        image = axes.imshow(
            mesh,
            scale.colour_map,
            scale.norm,
            origin="lower",
            extent=(x[0] - half_x, x[-1] + half_x, y[0] - half_y, y[-1] + half_y),
            interpolation="bilinear",
            interpolation_stage="data",
            resample=False,
        )
        image.set_clip_path(self.view.outline, axes.transData)
        self.set_title(axes, title)

    def set_title(self, axes: Axes, title: str) -> None:
        axes.set_title(title, y=1, pad=4, fontsize=8.5 if self.width > 3 else 7.5)

    def bar_below(self, scale: Scale, label: str, columns: slice = slice(None)) -> None:
        chosen = range(self.axes.shape[1])[columns]
        room = len(chosen) * self._pitch[0] - _GAP
        length = min(0.92 * room, 7.5)
        left = self._left + chosen[0] * self._pitch[0] + (room - length) / 2
        self._bar(
            self.add_axes(left, 0.45, length, 0.12), scale, label, "horizontal", length / 0.42
        )

    def bar_beside(self, scale: Scale, label: str, row: int) -> None:
        rows, columns = self.axes.shape
        left, length = self._left + columns * self._pitch[0], max(self.height, 1.0)
        bottom = self._bottom + (rows - 1 - row) * self._pitch[1]
        self._bar(self.add_axes(left, bottom, 0.12, length), scale, label, "vertical", length / 0.2)

    def _bar(self, axes: Axes, scale: Scale, label: str, orientation: str, most: float) -> None:
        ticks = _thinned(scale.edges, most)
        bands = ScalarMappable(scale.norm, scale.colour_map)
        bar = self.figure.colorbar(bands, axes, orientation=orientation, extend=scale.extend)
        bar.set_ticks(ticks.tolist(), labels=[number_text(tick) for tick in ticks], fontsize=8)
        bar.set_label(label, fontsize=8.5)
        bar.minorticks_off()

    def frames(self, scenes: Iterable[T], draw: Callable[[T], None]) -> Iterator[Image.Image]:
        """A picture after each call of `draw`. What lies outside the panels is drawn only once."""
        canvas, panels = FigureCanvasAgg(self.figure), self.axes.ravel().tolist()
        lasting = {artist for axes in panels for artist in axes.get_children()}
        for axes in panels:
            axes.set_visible(False)
        canvas.draw()
        background = canvas.copy_from_bbox(self.figure.bbox)
        for scene in scenes:
            canvas.restore_region(background)
            draw(scene)
            for axes in panels:
                axes.set_visible(True)
                self.figure.draw_artist(axes)
                for artist in set(axes.get_children()) - lasting:
                    artist.remove()
            yield Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")


def number_text(value: float) -> str:
    return f"{value + 0.0:.6g}".replace("-", "\N{MINUS SIGN}")


def _thinned(edges: np.ndarray, most: float) -> np.ndarray:
    """At most so many edges, counted outwards from zero where that is among or between them."""
    stride = int(np.ceil(len(edges) / max(most, 2)))
    if np.allclose(edges, -edges[::-1]):
        positive = edges[edges > 0][stride - 1 :: stride]
        return np.concatenate([-positive[::-1], positive])
    first = int(np.abs(edges).argmin()) % stride
    return edges[first::stride]


def _wrapped(line: str, inches: float) -> list[str]:
    return textwrap.wrap(line, int(inches * 12), max_lines=3, placeholder=" …")
