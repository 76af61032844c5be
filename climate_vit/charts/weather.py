"""Weather charts: a field in bands, with the contours and barbs that a forecaster expects on it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from climate_vit.channels import Channel
from climate_vit.charts import contours
from climate_vit.charts.domain import Domain
from climate_vit.charts.map_figure import Panel
from climate_vit.charts.scales import Scale
from climate_vit.charts.styles import label_of, style_of, title_of
from climate_vit.grid import Grid
from climate_vit.synoptic.winds import winds_of
from climate_vit.times import DAY, HOUR, MONTH, YEAR, Calendar

_WEEKDAYS = ("Thu", "Fri", "Sat", "Sun", "Mon", "Tue", "Wed")  # from 1970-01-01


@dataclass(frozen=True)
class Scene:
    """What one panel shows, on the domain's mesh and in the chart's units."""

    title: str
    shaded: np.ndarray
    contoured: np.ndarray | None = None
    centres: Sequence[contours.Centre] = ()
    wind: Sequence[np.ndarray] = ()


@dataclass(frozen=True)
class Chart:
    """The channels of a chart. `wind` is the eastward and northward component of its barbs.

    is_anomaly: whether the bands show departures from the climatology; contours never do
    """

    shaded: Channel
    contoured: Channel | None = None
    wind: tuple[Channel, ...] = ()
    is_anomaly: bool = False

    @classmethod
    def of(cls, channel: Channel, available: Sequence[Channel]) -> "Chart":
        """The chart of a channel, combined with those of the available ones that belong on it."""
        style, by_name = style_of(channel), {each.name: each for each in available}
        if style.intervals:
            return cls(channel, channel)
        names = [Channel("z", channel.level).name if n == "z" else n for n in style.under]
        over = [by_name[n] for n in names if n in by_name and style_of(by_name[n]).intervals]
        return cls(channel, over[0] if over else None, winds_of(available).get(channel, ()))

    @property
    def channels(self) -> list[Channel]:
        return list(dict.fromkeys(filter(None, (self.shaded, self.contoured, *self.wind))))

    @property
    def title(self) -> str:
        title = title_of(self.shaded) + (" anomaly" if self.is_anomaly else "")
        if self.contoured and self.contoured != self.shaded:
            other = title_of(self.contoured)
            if self.contoured.level is not None and self.contoured.level == self.shaded.level:
                other = other.partition("hPa ")[2]
            return f"{title} and {other[0].lower()}{other[1:]}"
        return title

    def scene(
        self,
        domain: Domain,
        grid: Grid,
        maps: Mapping[Channel, np.ndarray],
        title: str,
        usual: np.ndarray | None = None,
    ) -> Scene:
        """A scene of (row, column) maps in ERA5's units. Contours and barbs are optional.

        `usual` is the climatology of the shaded channel, for an anomaly.
        """
        meshes = {
            channel: domain.resampled(grid, maps[channel], style_of(channel).smooth)
            for channel in self.channels
            if channel in maps
        }
        style = style_of(self.shaded)
        shaded = style.shown(meshes[self.shaded])
        if usual is not None:
            shaded = style.factor * domain.resampled(grid, maps[self.shaded] - usual, style.smooth)
        wind = [meshes[component] for component in self.wind if component in meshes]
        if self.contoured is None or self.contoured not in meshes:
            return Scene(title, shaded, wind=wind)
        shown = style_of(self.contoured).shown
        lines = contours.smoothed(domain, shown(meshes[self.contoured]))
        centres = contours.find_centres(domain, lines, grid, shown(maps[self.contoured]))
        return Scene(title, shaded, lines, centres, wind)


class Painter:
    """Draws a chart's scenes on panels like the given one, all with the same bands and contours."""

    def __init__(self, chart: Chart, panel: Panel, scenes: Sequence[Scene]) -> None:
        self._interval = 0.0
        self._is_one_field = chart.contoured == chart.shaded and not chart.is_anomaly
        own = style_of(chart.shaded)
        notes = [f"Anomaly ({own.units})" if chart.is_anomaly else label_of(chart.shaded)]
        lines = [scene.contoured for scene in scenes if scene.contoured is not None]
        if chart.contoured and lines:
            style = style_of(chart.contoured)
            self._interval = contours.choose_interval(panel, lines, style.intervals)
            name = "isobars" if chart.contoured.name == "msl" else "contours"
            notes.append(f"{name} every {self._interval:g} {style.units}")
        if chart.wind:
            notes.append("barbs in knots")
        self.label = "; ".join(notes)
        shown = [scene.shaded[panel.domain.inside] for scene in scenes]
        step = self._interval if self._is_one_field else None
        if chart.is_anomaly:
            self.scale = Scale.centred(shown, own.anomalies)
        else:
            self.scale = Scale.of_field(own, shown, step)

    def draw(self, panel: Panel, scene: Scene) -> None:
        # Bands of the contoured field follow its smoothed lines.
        bands = scene.contoured if self._is_one_field else scene.shaded
        panel.shade(scene.shaded if bands is None else bands, self.scale, scene.title)
        if scene.contoured is not None:
            contours.draw_contours(panel, scene.contoured, self._interval, scene.centres)
        if len(scene.wind) == 2:
            contours.draw_barbs(panel, *scene.wind)


def time_text(calendar: Calendar, time: int) -> str:
    """A time such as `Fri 2022-02-18 12 UTC`. A climate model's calendar has no weekdays."""
    text = f"{calendar.format(time).replace('T', ' ')} UTC"
    return f"{_WEEKDAYS[time // (24 * HOUR) % 7]} {text}" if calendar.is_real else text


class Titles:
    """The titles of panels. `leads` are all of a forecast's, in seconds, and decide their unit.

    window: the seconds that each map is a mean over, or 0
    times: those of maps without leads, whose spacing tells whether they are of months or years
    """

    def __init__(
        self, calendar: Calendar, leads: np.ndarray, window: int = 0, times: ArrayLike = ()
    ) -> None:
        self._calendar, self._window, self._has_leads = calendar, window, bool(leads.any())
        steps = leads if self._has_leads else np.diff(times).astype(int)
        self._step = int(np.gcd.reduce(steps))

    def date(self, time: int) -> str:
        """A time in ISO 8601. That of a monthly or yearly map is its month or year."""
        text, (unit, _) = self._calendar.format(time), self._calendar.lead_unit(self._step)
        return text if self._has_leads else text[: {YEAR: 4, MONTH: 7}.get(unit)]

    def lead(self, seconds: int) -> str:
        return self._calendar.format_lead(seconds, self._step)

    def reach(self, lead: int) -> str:
        """Such as `+72 h`, or for a mean `days 15 to 21`."""
        begin = lead - self._window
        if not self._window:
            return f"+{self.lead(lead)}"
        if begin % DAY or lead % DAY:
            return f"+{begin / HOUR:g} to {lead / HOUR:g} h"
        first, last = begin // DAY + 1, lead // DAY
        return f"day {last}" if first == last else f"days {first} to {last}"

    def _when(self, time: int) -> str:
        if "T" not in (date := self.date(time)) and not self._window:
            return date
        end, window = time_text(self._calendar, time), self._window
        length = (
            f"{window / HOUR:g} h" if window % DAY or window == DAY else f"{window // DAY} days"
        )
        return f"{length} to {end}" if window else end

    def forecast(self, start: int, lead: int, name: str = "") -> str:
        """Two lines: what the panel is and when it is valid, then its start and lead."""
        valid = self._when(start + lead)
        begun = self._calendar.format(start).replace("T", " ")
        first_words = f"{name}, valid" if name else "Valid"
        if self._window:
            first_words = f"{name}," if name else "The"
        return f"{first_words} {valid}\nStart {begun} UTC, {self.reach(lead)}"

    def truth(self, time: int, name: str = "Truth") -> str:
        return f"{name}, {self._when(time)}"

    def error(self, lead: int) -> str:
        return f"Error, {self.reach(lead)}" if self._has_leads else "Error"
