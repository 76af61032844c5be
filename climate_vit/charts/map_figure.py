"""A figure of maps side by side, with their colour bars."""

import textwrap
from collections.abc import Callable, Iterable, Iterator
from typing import Literal, TypeVar

import numpy as np
from cartopy.mpl.geoaxes import GeoAxes
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.transforms import offset_copy
from PIL import Image

from climate_vit.charts.domain import Domain
from climate_vit.charts.graticule import LABEL_STYLE, add_frame, graticule_of
from climate_vit.charts.scales import Scale

T = TypeVar("T")

# In inches: the margins, the gap between panels, and the room for a title or a colour bar.
_LEFT, _RIGHT, _BOTTOM, _GAP = 0.5, 0.2, 0.25, 0.16
_PANEL_TITLE, _BAR_BELOW, _BAR_BESIDE, _HEADING_LINE = 0.42, 0.6, 0.85, 0.2
_NARROWEST = 6.0


class Panel:
    """One map, with its graticule and coasts.

    width: in inches
    inch: an inch, in the projection's units
    is_crowded: whether its lines should be thin and its letters small
    """

    def __init__(self, axes: GeoAxes, domain: Domain, width: float) -> None:
        self.axes, self.domain, self.width = axes, domain, width
        self.inch = np.ptp(domain.x) / width
        self.is_crowded = domain.is_wide or width < 3
        self._labels: list[np.ndarray] = []
        axes.plot(*graticule_of(domain).lines.T, color="0.3", alpha=0.3, linewidth=0.4, zorder=1)
        if domain.has_coasts:
            thin = 0.45 if self.is_crowded else 0.7
            # A pale line under a dark one shows on every background.
            axes.plot(*domain.coastlines.T, color="w", alpha=0.6, linewidth=thin + 0.9, zorder=1)
            axes.plot(*domain.coastlines.T, color="#5b4a36", linewidth=thin, zorder=1)

    def set_title(self, title: str) -> None:
        self.axes.set_title(title, y=1, pad=4, fontsize=8.5 if self.width > 3 else 7.5)

    def shade(self, mesh: np.ndarray, scale: Scale, title: str) -> None:
        """Fill the map with the bands of a field on the domain's mesh."""
        x, y = self.domain.x, self.domain.y
        half_x, half_y = (x[1] - x[0]) / 2, (y[1] - y[0]) / 2
        self.axes.imshow(
            mesh,
            scale.colour_map,
            scale.norm,
            origin="lower",
            extent=(x[0] - half_x, x[-1] + half_x, y[0] - half_y, y[-1] + half_y),
            transform=self.axes.transData,
            interpolation="bilinear",
            interpolation_stage="data",
            resample=False,
        )
        self.set_title(title)
        self._labels.clear()

    def place_label(self, points: np.ndarray, inches: float) -> int | None:
        """Reserve the first of (point, 2) that is `inches` from all labels; returns its index."""
        is_free = np.ones(len(points), bool)
        for label in self._labels:
            is_free &= np.hypot(*(points - label).T) > inches * self.inch
        if not is_free.any():
            return None
        self._labels.append(points[is_free.argmax()])
        return int(is_free.argmax())


class MapFigure:
    """A figure of map `panels`, in reading order.

    They are placed by hand, since a layout engine would draw them twice.

    width: of a panel, in inches, for a map of the usual shape
    bars: whether colour bars go below the columns, beside each row, or both
    footer: the inches kept free below the columns, unless the bars are only beside them
    """

    def __init__(
        self,
        domain: Domain,
        count: int,
        columns: int,
        heading: str,
        width: float,
        bars: Literal["below", "beside", "both"] = "below",
        footer: float = _BAR_BELOW,
    ) -> None:
        width *= min(max(0.8 / domain.aspect, 0.6), 1.35)
        self._height = min(width * domain.aspect, 1.6 * width)
        self._rows, self._columns = -(-count // columns), columns
        # A narrow map still needs room for its title.
        self._column_width, self._row_height = max(width, 2.6) + _GAP, self._height + _PANEL_TITLE
        body = _LEFT + columns * self._column_width - _GAP + _RIGHT
        body += 0 if bars == "below" else _BAR_BESIDE
        across = max(body, _NARROWEST)
        lines = [part for line in heading.splitlines() for part in _wrapped(line, across)]
        self._left = _LEFT + (across - body) / 2
        self._bottom = _BOTTOM + (0 if bars == "beside" else footer)
        up = self._bottom + self._rows * self._row_height + _HEADING_LINE * len(lines) + 0.15
        self.figure = Figure(figsize=(across, up), dpi=110)
        self.figure.suptitle("\n".join(lines), y=1 - 0.09 / up, fontsize=10.5)
        self.panels = []
        for number in range(count):
            row, column = divmod(number, columns)
            inches = *self._corner(row, column), self._column_width - _GAP, self._height
            axes = add_frame(self.figure, self._shares(*inches), domain)
            self.panels.append(Panel(axes, domain, self._height / domain.aspect))
        for text, (x, y), offset, is_meridian in graticule_of(domain).labels:
            for panel in self.panels[-columns:] if is_meridian else self.panels[::columns]:
                beside = offset_copy(panel.axes.transData, self.figure, *offset)
                self.figure.text(x, y, text, LABEL_STYLE, transform=beside)

    def row(self, row: int) -> list[Panel]:
        return self.panels[row * self._columns : (row + 1) * self._columns]

    def _corner(self, row: int, column: int) -> tuple[float, float]:
        """A panel's lower left corner, in inches."""
        below = self._rows - 1 - row
        return self._left + column * self._column_width, self._bottom + below * self._row_height

    def _shares(self, *inches: float) -> tuple[float, float, float, float]:
        return tuple(np.divide(inches, np.tile(self.figure.get_size_inches(), 2)))

    def add_axes(self, left: float, bottom: float, width: float, height: float) -> Axes:
        """Add plain axes, placed in inches from the lower left corner."""
        return self.figure.add_axes(self._shares(left, bottom, width, height))

    def bar_below(self, scale: Scale, label: str, columns: slice = slice(None)) -> None:
        chosen = range(self._columns)[columns]
        room = len(chosen) * self._column_width - _GAP
        length = min(0.92 * room, 7.5)
        left = self._corner(0, chosen[0])[0] + (room - length) / 2
        scale.draw_bar(self.add_axes(left, 0.45, length, 0.12), label, "horizontal", length / 0.42)

    def bar_beside(self, scale: Scale, label: str, row: int) -> None:
        length = max(self._height, 1.0)
        axes = self.add_axes(*self._corner(row, self._columns), 0.12, length)
        scale.draw_bar(axes, label, "vertical", length / 0.2)

    def frames(self, scenes: Iterable[T], draw: Callable[[T], None]) -> Iterator[Image.Image]:
        """A picture after each call of `draw`. It may fill the maps and add colour bars."""
        canvas = FigureCanvasAgg(self.figure)
        canvas.draw()
        background = canvas.copy_from_bbox(self.figure.bbox)
        lasting = {artist for panel in self.panels for artist in panel.axes.get_children()}
        count = len(self.figure.axes)
        for scene in scenes:
            canvas.restore_region(background)
            draw(scene)
            for panel in self.panels:
                self.figure.draw_artist(panel.axes)
                for artist in set(panel.axes.get_children()) - lasting:
                    artist.remove()
            for bar in self.figure.axes[count:]:
                self.figure.draw_artist(bar)
                self.figure.delaxes(bar)
            yield Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")


def _wrapped(line: str, inches: float) -> list[str]:
    return textwrap.wrap(line, int(inches * 12), max_lines=3, placeholder=" …")
