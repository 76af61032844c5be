"""Maps with coastlines, and colour scales that suit their quantity."""

from dataclasses import dataclass
from functools import cache, partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import QuadMesh
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator

from climate_vit.data.conventions.naming import variable_of
from climate_vit.grid import Grid, cell_edges
from climate_vit.resources import COASTLINES

_SIGNED = frozenset({"u", "v", "w", "vo", "d", "pv", "u10", "v10", "u100", "v100"})
_WARM = frozenset({"t", "t2m", "d2m", "sst", "skt", "air"})
_WET = frozenset({"q", "r", "sh2", "tp", "tprate", "tcwv", "tcc"})


@dataclass(frozen=True)
class Scale:
    colours: str
    low: float
    high: float

    @classmethod
    def of_field(cls, name: str, values: np.ndarray) -> "Scale":
        variable = variable_of(name)
        if variable in _SIGNED:
            return cls.centred(values, "PuOr_r")
        colours = "inferno" if variable in _WARM else "YlGnBu" if variable in _WET else "viridis"
        low, high = _percentiles(values, 0.2, 99.8)
        return cls(colours, low, high if high > low else low + 1)

    @classmethod
    def centred(cls, values: np.ndarray, colours: str = "RdBu_r") -> "Scale":
        reach = _percentiles(np.abs(values), 99.5)[0] or 1.0
        return cls(colours, -reach, reach)

    @classmethod
    def from_zero(cls, values: np.ndarray, colours: str = "magma_r") -> "Scale":
        return cls(colours, 0.0, _percentiles(values, 99.8)[0] or 1.0)


def _percentiles(values: np.ndarray, *shares: float) -> list[float]:
    finite = values[np.isfinite(values)]
    return np.percentile(finite, shares).tolist() if finite.size else [0.0] * len(shares)


class Atlas:
    """A figure of maps of one grid. A simulated planet has no coasts."""

    def __init__(
        self, grid: Grid, rows: int, columns: int, coasts: bool, width: float = 3.7
    ) -> None:
        self.grid, self.coasts = grid, coasts
        self._x, self._y = cell_edges(grid.longitude), cell_edges(grid.latitude).clip(-90, 90)
        self._aspect = 1 / max(np.cos(np.deg2rad(self._y[[0, -1]].mean())), 0.4)
        height = np.clip(self._aspect * np.ptp(self._y) / np.ptp(self._x), 0.3, 1.3) * (width - 0.6)
        size = (max(width * columns + 0.9, 5.5), (height + 0.55) * rows + 1.1)
        self.figure = Figure(figsize=size, layout="compressed")
        self.axes: np.ndarray = self.figure.subplots(
            rows, columns, squeeze=False, sharex=True, sharey=True
        )

    def draw(self, axes: Axes, values: np.ndarray, scale: Scale, title: str) -> QuadMesh:
        mesh = axes.pcolormesh(
            self._x,
            self._y,
            values,
            cmap=scale.colours,
            vmin=scale.low,
            vmax=scale.high,
            rasterized=True,
        )
        if self.coasts:
            coast = _coasts(self._x[0], self._x[-1], self._y[0], self._y[-1])
            dark = scale.colours in ("viridis", "inferno")
            axes.plot(*coast.T, color="white" if dark else "0.15", linewidth=0.5)
        axes.set(xlim=self._x[[0, -1]], ylim=self._y[[0, -1]], aspect=self._aspect, title=title)
        axes.set_facecolor("0.8")
        for axis, hemispheres in ((axes.xaxis, "WE"), (axes.yaxis, "SN")):
            axis.set_major_locator(
                MaxNLocator(6 if self.grid.periodic else 5, steps=[1, 2, 3, 5, 6, 10])
            )
            axis.set_major_formatter(FuncFormatter(partial(_degrees, hemispheres)))
        return mesh

    def colour_bar(self, mesh: QuadMesh, axes: np.ndarray, label: str, below: bool = True) -> None:
        bar = self.figure.colorbar(
            mesh,
            ax=axes.ravel().tolist(),
            label=label,
            location="bottom" if below else "right",
            shrink=0.85,
            aspect=25 * (axes.shape[-1] if below else 1),
        )
        bar.locator = MaxNLocator(5)


def _degrees(hemispheres: str, value: float, _: int) -> str:
    value = (value + 180) % 360 - 180
    return f"{abs(value):g}°" + ("" if value in (0, -180) else hemispheres[int(value > 0)])


@cache
def _coasts(west: float, east: float, south: float, north: float) -> np.ndarray:
    """(point, 2) longitudes and latitudes within a box; NaN lifts the pen."""
    with np.load(COASTLINES) as stored:
        points, firsts = stored["hundredths"] / 100, stored["firsts"]
    if east - west > 120:
        keep = np.unique(np.concatenate([np.arange(0, len(points), 4), firsts, firsts[1:] - 1]))
        points, firsts = points[keep], np.searchsorted(keep, firsts)
    line = np.insert(points, firsts, np.nan, axis=0)
    line = np.concatenate([line + np.array([turn, 0]) for turn in (-360, 0, 360)])
    inside = np.all((line >= (west - 2, south - 2)) & (line <= (east + 2, north + 2)), axis=1)
    return np.asarray(np.where(inside[:, None], line, np.nan)[inside | np.roll(inside, 1)])
