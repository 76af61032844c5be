"""The weather at one place against time, with an ensemble's plume and the truth."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from climate_vit.channels import Channel
from climate_vit.charts.styles import style_of, title_of
from climate_vit.charts.weather import time_text
from climate_vit.data.conventions.accumulations import accumulation_period
from climate_vit.times import DAY, HOUR, Calendar, commonest_spacing

FORECAST_COLOUR = "#0072B2"
_MOST_MARKERS, _MOST_TICKS = 45, 8
_TICK_INCHES = 0.85  # the room for one label of date and hour
_TICK_HOURS = (1, 3, 6, 12, 24, 48, 96, 168, 336, 720)
_TICK_MONTHS = (1, 2, 3, 6, *(12 * years for years in (1, 2, 5, 10, 20, 50, 100, 200, 500)))
_LONGEST_BY_DAYS = 100 * DAY


def meteogram(
    calendar: Calendar,
    times: np.ndarray,
    series: Mapping[Channel, np.ndarray],
    truth: Mapping[Channel, np.ndarray],
    name: str,
    heading: str,
) -> Figure:
    """A panel for each (time, member) series, in ERA5's units. `name` is theirs in the legend."""
    figure = Figure(figsize=(9, 1.75 * len(series) + 1.3), dpi=110, layout="constrained")
    panels = figure.subplots(len(series), sharex=True, squeeze=False)[:, 0]
    hours = (times - times[0]) / HOUR
    gaps = np.flatnonzero(np.diff(times) > max(DAY, 1.5 * (commonest_spacing(times) or 0))) + 1
    hours_with_gaps = np.insert(hours, gaps, np.nan)  # lines break at NaN
    marker = "o" if len(times) <= _MOST_MARKERS else ""
    for axes, (channel, values) in zip(panels, series.items(), strict=True):
        style, period = style_of(channel), accumulation_period(channel)
        if period:
            _bars(axes, hours, style.shown(values), period / HOUR, name)
        else:
            broken = np.insert(style.shown(values), gaps, np.nan, axis=0)
            _lines(axes, hours_with_gaps, broken, name, marker)
        if channel in truth:
            middles = hours_with_gaps - (period or 0) / HOUR / 2
            observed = np.insert(style.shown(truth[channel]), gaps, np.nan, axis=0)
            line: dict[str, Any] = {
                "linestyle": "" if period else "-",
                "marker": "_" if period else marker,
            }
            line |= {"markersize": 7 if period else 2.5, "linewidth": 1.2}
            axes.plot(middles, observed, color="black", label="Truth", **line)
        if style.steps:
            axes.set_ylim(bottom=0)
        axes.set_title(title_of(channel), loc="left")
        axes.set_ylabel(style.units)
        axes.grid(alpha=0.25)
    time_axis(panels[-1], calendar, int(times[0]), int(times[-1]))
    entries: dict[str, Artist] = {}
    for axes in panels[::-1]:
        handles, labels = axes.get_legend_handles_labels()
        entries |= dict(zip(labels, handles, strict=True))
    figure.legend(entries.values(), list(entries), loc="outside lower center", ncols=len(entries))
    figure.suptitle(heading)
    return figure


def _lines(axes: Axes, hours: np.ndarray, members: np.ndarray, name: str, marker: str) -> None:
    if members.shape[1] > 1:
        low, middle, high = np.percentile(members, (10, 50, 90), axis=1)
        axes.fill_between(hours, low, high, color=FORECAST_COLOUR, alpha=0.2, lw=0, label="10-90 %")
        first, *_ = axes.plot(hours, members, color=FORECAST_COLOUR, alpha=0.35, linewidth=0.5)
        first.set_label("Members")
        axes.plot(hours, middle, color=FORECAST_COLOUR, linewidth=1.8, label="Median")
    else:
        axes.plot(hours, members, color=FORECAST_COLOUR, marker=marker, markersize=2.5, label=name)


def _bars(axes: Axes, hours: np.ndarray, members: np.ndarray, period: float, name: str) -> None:
    """Draw each accumulation over its period. An ensemble shows its median and range."""
    middles, (low, middle, high) = hours - period / 2, np.percentile(members, (10, 50, 90), axis=1)
    if len(hours) > 10 * _MOST_MARKERS:
        axes.vlines(middles, 0, middle, color=FORECAST_COLOUR, linewidth=0.6, label=name)
        return
    label = "Median" if members.shape[1] > 1 else name
    axes.bar(middles, middle, 0.9 * period, color=FORECAST_COLOUR, alpha=0.6, label=label)
    if members.shape[1] > 1:
        axes.vlines(middles, low, high, color=FORECAST_COLOUR, linewidth=1.2, label="10-90 %")


def time_axis(axes: Axes, calendar: Calendar, first: int, last: int) -> None:
    """Labels an axis of hours since `first` with dates, in any calendar."""
    inches = axes.get_position().width * axes.figure.bbox.width / axes.figure.dpi
    most = min(inches // _TICK_INCHES, _MOST_TICKS)
    ticks = _month_ticks if last - first > _LONGEST_BY_DAYS else _hour_ticks
    times, labels = ticks(calendar, first, last, most)
    axes.set_xticks((times - first) / HOUR, labels, fontsize=8)


def _hour_ticks(
    calendar: Calendar, first: int, last: int, most: float
) -> tuple[np.ndarray, list[str]]:
    span = (last - first) / HOUR
    fitting = [hours * HOUR for hours in _TICK_HOURS if span / hours < most]
    step = fitting[0] if fitting else int(np.ceil(span / 24 / most)) * DAY
    unit = min(step, DAY)
    ticks = np.arange(-(-first // unit) * unit, last + 1, step)
    labels = []
    for tick in ticks.tolist():
        *weekday, date, hour, _ = time_text(calendar, tick).split()
        labels.append(f"{' '.join([*weekday, hour])} UTC\n{date}")
    return ticks, labels


def _month_ticks(
    calendar: Calendar, first: int, last: int, most: float
) -> tuple[np.ndarray, list[str]]:
    (before, end), _ = calendar.months(np.array([first - 1, last]))
    step = next((n for n in _TICK_MONTHS if (end - before) / n <= most), _TICK_MONTHS[-1])
    months = np.arange(before + 1, end + 1)
    ticks = calendar.month_starts(months[(months + 12 * 1970) % step == 0])
    return ticks, [calendar.format(tick)[: 7 if step % 12 else 4] for tick in ticks]
