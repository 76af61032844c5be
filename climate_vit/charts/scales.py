"""Colour scales in bands, fitted to the maps that share them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import BoundaryNorm, Colormap, ListedColormap
from matplotlib.ticker import MaxNLocator

from climate_vit.charts.styles import Style

MISSING_COLOUR = "#bdbdbd"
_WHITE = (1.0, 1.0, 1.0, 1.0)
_USUAL_DIGITS = 5  # the longest label for which `most_ticks` leaves room
_MOST_VALUES = 200_000  # enough to find a percentile


@dataclass(frozen=True, eq=False)
class Scale:
    """A colour scale in bands.

    colours: a row of RGBA for each band between `edges`, and for values beyond each end
    extend: the ends that values can pass, which the colour bar marks with points
    """

    edges: np.ndarray
    colours: np.ndarray
    extend: str = "both"

    @classmethod
    def of_field(
        cls, style: Style, maps: Sequence[np.ndarray], step: float | None = None
    ) -> "Scale":
        """The scale that suits a variable. With `step`, bands lie between contours so far apart."""
        if style.steps:
            return cls.stepped(style.steps, style.colours)
        low, high = _percentiles(maps, *((0, 100) if step else (0.2, 99.8)))
        is_unknown = style == Style(style.units, smooth=False)
        if style.signed or (is_unknown and min(-low, high) > max(-low, high) / 3):
            return cls.centred(maps, "PuOr_r" if is_unknown else style.colours)
        if step:
            edges = step * np.arange(np.floor(low / step), np.floor(high / step) + 2)
        else:
            multiples = [1, 2, 4, 10] if style.units == "°C" else [1, 2, 5, 10]
            edges = _round_edges(low, high, 20 if style.span else 16, multiples)
        if style.span and low > style.span[0] - (style.span[1] - style.span[0]) / 5:
            shares = np.interp(_middles(edges), style.span, (0, 1))
        else:
            # The darkest colours of a named map would hide contours.
            darkest = 0.1 if isinstance(style.colours, str) else 0.0
            shares = np.linspace(darkest, 1 - darkest, len(edges) + 1)
        return cls(edges, matplotlib.colormaps.get_cmap(style.colours)(shares))

    @classmethod
    def stepped(
        cls, steps: Sequence[float], colours: str | Colormap, extend: str = "max"
    ) -> "Scale":
        """A scale with fixed edges, which is white below the first."""
        palest = 0.15 if isinstance(colours, str) else 0.0
        bands = matplotlib.colormaps.get_cmap(colours)(np.linspace(palest, 1, len(steps)))
        return cls(np.array(steps, dtype=float), np.vstack([_WHITE, bands]), extend)

    @classmethod
    def centred(cls, maps: Sequence[np.ndarray], colours: str | Colormap = "RdBu_r") -> "Scale":
        """A symmetric scale, which is white round zero."""
        (largest,) = _percentiles([np.abs(values) for values in maps], 99.5)
        positive = _round_edges(0, largest or 1, 11)[1:]
        edges = np.concatenate([-positive[::-1], positive])
        bands = matplotlib.colormaps.get_cmap(colours)(np.linspace(0.04, 0.96, len(edges) + 1))
        bands[len(positive)] = _WHITE
        return cls(edges, bands)

    @classmethod
    def from_zero(cls, maps: Sequence[np.ndarray], colours: str = "magma_r") -> "Scale":
        edges = _round_edges(0, _percentiles(maps, 99.8)[0] or 1, 10)
        bands = matplotlib.colormaps.get_cmap(colours)(np.linspace(0, 0.85, len(edges)))
        return cls(edges, np.vstack([bands[0], bands]), "max")

    @cached_property
    def colour_map(self) -> Colormap:
        under, *bands, over = self.colours
        return ListedColormap(bands).with_extremes(under=under, over=over, bad=MISSING_COLOUR)

    @cached_property
    def norm(self) -> BoundaryNorm:
        return BoundaryNorm(self.edges, len(self.edges) - 1)

    def draw_bar(self, axes: Axes, label: str, orientation: str, most_ticks: float) -> None:
        if orientation == "horizontal":
            most_ticks *= min(_USUAL_DIGITS / max(len(number_text(n)) for n in self.edges), 1)
        ticks = _thinned(self.edges, most_ticks)
        bands = ScalarMappable(self.norm, self.colour_map)
        bar = axes.figure.colorbar(bands, axes, orientation=orientation, extend=self.extend)
        bar.set_ticks(ticks.tolist(), labels=[number_text(tick) for tick in ticks], fontsize=8)
        bar.set_label(label, fontsize=8.5)
        bar.minorticks_off()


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


def _round_edges(
    low: float, high: float, most: int, steps: Sequence[float] = (1, 2, 5, 10)
) -> np.ndarray:
    if high - low <= 1e-6 * abs(high):
        margin = abs(high) / 100 or 1
        low, high = low - margin, high + margin
    return np.asarray(MaxNLocator(most, steps=steps).tick_values(low, high))


def _middles(edges: np.ndarray) -> np.ndarray:
    """The middles of the bands, and of one more beyond each end."""
    half = (edges[1] - edges[0]) / 2
    return np.append(edges - half, edges[-1] + half)


def _percentiles(maps: Sequence[np.ndarray], *shares: float) -> list[float]:
    stride = sum(values.size for values in maps) // _MOST_VALUES + 1
    some = np.concatenate([values.ravel()[::stride] for values in maps])
    finite = some[np.isfinite(some)]
    return np.percentile(finite, shares).tolist() if finite.size else [0.0] * len(shares)
