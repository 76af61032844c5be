"""The tracks of a low on a map, over its central pressure and strongest wind against time."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patheffects import withStroke

from climate_vit.grid import Grid
from climate_vit.regions import Region
from climate_vit.report.charts.atlas import Atlas
from climate_vit.report.charts.meteogram import FORECAST_COLOUR, time_axis
from climate_vit.report.charts.view import Box, View
from climate_vit.synoptic.tracks import WIND_RADIUS_KM, Fix
from climate_vit.times import HOUR, Calendar

_MARGIN = 7.0  # degrees of latitude round the tracks
_CURVE_INCHES, _LABEL_INCHES = 1.75, 0.5
_START_COLOURS = (FORECAST_COLOUR, "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#882255")


class Bundle(NamedTuple):
    """Tracks that share a colour and an entry in the legend, as the members of one start do."""

    name: str
    tracks: Sequence[Sequence[Fix]]
    is_truth: bool = False


def track_map(
    grid: Grid,
    calendar: Calendar,
    bundles: Sequence[Bundle],
    wind: str | None,
    heading: str,
    coasts: bool,
) -> Figure:
    """`wind` names the wind that the fixes hold, if they hold one."""
    fixes = [fix for bundle in bundles for track in bundle.tracks for fix in track]
    view = View(grid, Box.of(grid, _surroundings(fixes)), coasts)
    curves = 2 if wind else 1
    atlas = Atlas(view, 1, 1, heading, 6.2, footer=curves * _CURVE_INCHES + 0.45)
    atlas.finish()
    chart, across = atlas.axes[0, 0], atlas.figure.get_figwidth()
    panels = [
        atlas.add_axes(0.7, 0.55 + _CURVE_INCHES * n, across - 1.1, _CURVE_INCHES - 0.45)
        for n in reversed(range(curves))
    ]
    first, last = min(fix.time for fix in fixes), max(fix.time for fix in fixes)
    taken: list[np.ndarray] = []
    # The truth comes first, so that its labels have the first claim to room.
    for number, bundle in sorted(enumerate(bundles), key=lambda pair: not pair[1].is_truth):
        colour = "black" if bundle.is_truth else _START_COLOURS[number % len(_START_COLOURS)]
        alone = len(bundle.tracks) == 1
        style: dict[str, Any] = {"color": colour, "marker": "o", "markersize": 4 if alone else 2}
        style |= {"linewidth": 1.6 if alone else 0.7, "zorder": 4 if alone else 3}
        for track in bundle.tracks:
            latitude, longitude = np.array([fix.low.place for fix in track]).T
            (line,) = chart.plot(*view.line(latitude, longitude).T, **style)
            hours = [(fix.time - first) / HOUR for fix in track]
            panels[0].plot(hours, [fix.low.pressure / 100 for fix in track], **style)
            if wind:
                panels[1].plot(hours, [fix.wind for fix in track], **style)
            if alone:
                _label_fixes(atlas, chart, calendar, track, colour, taken)
        line.set_label(bundle.name)
    if len(bundles) <= len(_START_COLOURS) + 1:
        chart.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=3, fontsize=8, borderpad=0)
    panels[0].set_title("Central pressure (hPa)", loc="left")
    if wind:
        panels[1].set_title(f"Greatest {wind} within {WIND_RADIUS_KM:g} km (m/s)", loc="left")
    for axes in panels:
        time_axis(axes, calendar, first, last)
        axes.set_xlim(panels[0].get_xlim())
        axes.tick_params(labelbottom=axes is panels[-1])
        axes.grid(alpha=0.25)
    return atlas.figure


def _surroundings(fixes: Sequence[Fix]) -> Region:
    """A box round the fixes, which leaves out their widest gap in longitude."""
    latitude, longitude = np.array([fix.low.place for fix in fixes]).T
    south, north = max(latitude.min() - _MARGIN, -90), min(latitude.max() + _MARGIN, 90)
    east = np.unique(longitude % 360)
    gaps = np.diff(east, append=east[0] + 360)
    margin = 1.5 * _MARGIN / np.cos(np.radians(min(np.abs(latitude).mean(), 80)))
    west, width = east[(gaps.argmax() + 1) % len(east)] - margin, 360 - gaps.max() + 2 * margin
    if width > 300 or 90 in (north, -south):
        west, width = 0, 360
    return Region("round the tracks", ((south, north),), west, west + width)


def _label_fixes(
    atlas: Atlas,
    axes: Axes,
    calendar: Calendar,
    track: Sequence[Fix],
    colour: str,
    taken: list[np.ndarray],
) -> None:
    """With the day, hour and pressure, the deepest first, wherever there is room."""
    inch = np.ptp(atlas.view.x) / atlas.width
    for fix in sorted(track, key=lambda fix: fix.low.pressure):
        point = atlas.view.project(*np.array(fix.low.place)[:, None])[0]
        if all(np.hypot(*(point - other)) > _LABEL_INCHES * inch for other in taken):
            taken.append(point)
            day, _, hour = calendar.format(fix.time)[8:].partition("T")
            axes.annotate(
                f"{day}/{hour}\n{fix.low.pressure / 100:.0f}",
                tuple(point),
                xytext=(0, 5),
                textcoords="offset points",
                ha="center",
                size=7.5,
                color=colour,
                path_effects=[withStroke(linewidth=2.5, foreground="white")],
                zorder=5,
            )
