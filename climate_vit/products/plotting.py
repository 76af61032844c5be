"""Weather charts of a forecast or of reanalysis."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from climate_vit.channels import Channel
from climate_vit.charts import sheets
from climate_vit.charts.domain import Domain
from climate_vit.charts.figures import file_stem, save_figure, styled
from climate_vit.charts.styles import title_of
from climate_vit.charts.weather import Chart, Scene, Titles
from climate_vit.console import progress
from climate_vit.data.assembly.windows import length_in_words
from climate_vit.data.conventions.accumulations import accumulation_period
from climate_vit.data.conventions.variable_keys import refusing_unused_keys
from climate_vit.data.forecasts.base import Forecast
from climate_vit.data.forecasts.wrappers import on_grid
from climate_vit.data.readers.catalogue import Data
from climate_vit.data.readers.fields import closing_files
from climate_vit.errors import InputError
from climate_vit.grid import Region, parse_region
from climate_vit.options import FLAG, takes_options
from climate_vit.options.products import PlotOptions
from climate_vit.origin import Origin
from climate_vit.outputs.destination import Destination
from climate_vit.products.anomalies import ChartClimate, open_climate
from climate_vit.products.inputs import open_truth, open_weather
from climate_vit.products.moments import Moment, maps_at
from climate_vit.products.panels import Panels, choose_members, choose_panels
from climate_vit.products.score_charts import plot_scores, scores_in
from climate_vit.products.selection import (
    headline_channels,
    kind_name,
    lead_name,
    listed,
    named_channels,
)
from climate_vit.products.wind_speeds import WithWindSpeeds
from climate_vit.read_options import ReadOptions
from climate_vit.synoptic.thresholds import (
    Threshold,
    Thresholds,
    default_threshold,
    probability_of,
    read_thresholds,
    spread_of,
)
from climate_vit.synoptic.winds import winds_of
from climate_vit.verify.climatology.terciles import outer_shares


@closing_files()
@takes_options(PlotOptions)
def plot(
    data: Data, *, reading: Mapping[str, object] | None = None, **keywords: Any
) -> dict[str, Figure]:
    """Draw weather charts of a forecast or of reanalysis, or the figures of an evaluation.

    `data` is a dataset or paths. For scores, it is what `evaluate` returned or wrote. `reading`
    holds the `data.*` keys, as in `{"rename": {"z": "z500"}}`. Returns the figures by the stems of
    their files, such as `forecast-msl` or `rmse`. With `out`, they are written to that folder.
    """
    options = PlotOptions.from_keywords(keywords)
    read_options = ReadOptions.parse(dict(reading or {}))
    folder = None
    if options.out is not None:
        folder = Destination(
            options.out, "plot", options.overwrite, [data, options.truth, options.anomaly]
        )
    if (scores := scores_in(data)) is not None:
        return plot_scores(scores, options, read_options, folder)

    request = _ChartRequest(options.variables, options.thresholds, options.anomaly is not None)
    with refusing_unused_keys(read_options):
        names = listed(options.variables or ())
        weather = open_weather(data, read_options, request.choose, names, options.mean)
        if weather.members == 1 and (request.thresholds or options.members is not None):
            flag = FLAG.thresholds if request.thresholds else FLAG.members
            raise InputError(f"{flag} needs an ensemble, and {weather.label} is none.")
        beside_truth = options.truth is not None
        panels = choose_panels(weather, options.start, options.leads, options.valid, beside_truth)
        times = np.array([moment.valid for moment in panels.shown])
        truth: Forecast | None = open_truth(options.truth, weather, read_options, times)
        climate = None
        if options.anomaly is not None:
            drawn = [*panels.shown, *panels.animated, *panels.of_members]
            times = np.unique([moment.valid for moment in drawn])
            shaded = WithWindSpeeds(weather, [chart.shaded for chart in request.charts])
            climate = open_climate(options.anomaly, shaded, read_options, times)
            truth = truth and on_grid(truth, weather.grid)
    domain = Domain(weather.grid, _region(options.region), coasts=not weather.simulated)
    members = choose_members(weather, options.members)
    charts = _ChartFigures(weather, truth, climate, domain, panels, members)
    with styled(), folder.staged_folder() if folder else nullcontext() as stage:
        figures = dict(charts.figures(request, stage))
    return figures


def _region(given: str | Sequence[float] | None) -> Region | None:
    if given is None:
        return None
    return parse_region(given if isinstance(given, str) else ",".join(map(str, given)), FLAG.region)


class _ChartRequest:
    """The charts and thresholds that are asked for, known once `choose` has seen the channels."""

    def __init__(
        self, variables: str | Sequence[str] | None, thresholds: Thresholds, is_anomaly: bool
    ) -> None:
        self._variables, self._given, self._is_anomaly = variables, thresholds, is_anomaly
        self.charts: list[Chart] = []
        self.thresholds: list[Threshold] = []

    def choose(self, offered: list[Channel]) -> list[Channel]:
        """The channels to read. A chart overlays only named channels, or by default any."""
        if self._is_anomaly:  # The climatology of a wind's components gives none of its speed.
            offered = [c for c in offered if c not in winds_of(offered)]
        winds = {} if self._is_anomaly else winds_of(offered)
        self.thresholds = read_thresholds(self._given, offered)
        if self._variables is None:
            stored = [channel for channel in offered if channel not in winds]
            drawn = headline_channels(stored)
            speeds = [s for s, pair in winds.items() if pair[0] in drawn or s.level is None]
            drawn, available = [*drawn, *speeds], offered
        else:
            drawn = named_channels(offered, self._variables)
            drawn += [speed for speed, pair in winds.items() if set(pair) <= set(drawn)]
            available = [*drawn, *(part for speed in drawn for part in winds.get(speed, ()))]
        drawn += [threshold.channel for threshold in self.thresholds]
        self.charts = [Chart.of(channel, available) for channel in dict.fromkeys(drawn)]
        self.charts = [replace(chart, is_anomaly=self._is_anomaly) for chart in self.charts]
        return [channel for chart in self.charts for channel in chart.channels]


@dataclass(frozen=True)
class _ChartFigures:
    """Draws each chart's figures. `members` are the indexes of those shown side by side."""

    weather: Forecast
    truth: Forecast | None
    climate: ChartClimate | None
    domain: Domain
    panels: Panels
    members: list[int]

    def figures(self, request: _ChartRequest, folder: Path | None) -> Iterator[tuple[str, Figure]]:
        """With a folder, each is also written there, and so is an animation."""
        prefix = kind_name(self.weather).lower()
        with progress("Drawing", len(request.charts)) as show:
            for done, chart in enumerate(request.charts):
                show(done)
                plain = f"{prefix}-{file_stem(chart.shaded.name)}"
                stem = f"{plain}-anomaly" if self.climate else plain
                moments = self.panels.animated if folder else self.panels.shown
                scenes = self._scenes(self.weather, chart, sorted({*moments, *self.panels.shown}))
                figures = {stem: self._sheet(chart, scenes)}
                if self.weather.members > 1:
                    asked = [each for each in request.thresholds if each.channel == chart.shaded]
                    figures[f"{plain}-odds"] = self._exceedance(chart.shaded, asked)
                    if self.climate and self.climate.terciles:
                        figures[f"{plain}-terciles"] = self._terciles(chart.shaded)
                    for moment in self.panels.of_members:
                        figures[f"{stem}-members-{self._stem(moment)}"] = self._members(
                            chart, moment
                        )
                if folder:
                    for name, figure in figures.items():
                        save_figure(figure, folder, name)
                    film, path = [scenes[moment] for moment in moments], folder / f"{stem}.gif"
                    sheets.save_animation(chart, self.domain, film, self._heading(chart), path)
                yield from figures.items()

    def _stem(self, moment: Moment) -> str:
        if self.weather.has_leads:
            return lead_name(self.weather, moment.lead)
        return file_stem(self._titles.date(moment.valid))

    def _heading(self, chart: Chart, of_mean: bool = True) -> str:
        count = self.weather.members
        mean = f", mean of {count} members" if of_mean and count > 1 else ""
        return (
            self._origin.titled(chart.title + self._averaged(chart.shaded) + mean) + self._against
        )

    def _averaged(self, channel: Channel) -> str:
        window = self.weather.window
        if window is None or accumulation_period(channel):
            return ""
        mean = f"{length_in_words(window.length)} mean"
        return f", of the {mean} wind" if channel.variable.startswith("wind") else f", {mean}"

    @property
    def _against(self) -> str:
        return f"\nClimatology of {self.climate.name}" if self.climate else ""

    @property
    def _origin(self) -> Origin:
        sources = self.weather, self.truth, self.climate
        return self.weather.origin._replace(simulated=any(s and s.simulated for s in sources))

    @property
    def _titles(self) -> Titles:
        weather = self.weather
        window = weather.window.length if weather.window else 0
        return Titles(weather.calendar, weather.leads, window, weather.starts)

    def _title(self, moment: Moment, name: str = "") -> str:
        if not self.weather.has_leads:
            return self._titles.truth(moment.valid, name or kind_name(self.weather))
        return self._titles.forecast(moment.start, moment.lead, name)

    def _scenes(
        self, source: Forecast, chart: Chart, moments: Sequence[Moment], name: str = ""
    ) -> dict[Moment, Scene]:
        """The scene of each moment. An ensemble's shows its mean."""
        channels = [channel for channel in chart.channels if channel in source.channels]
        scenes = {}
        for moment, maps in zip(moments, maps_at(source, moments, channels), strict=True):
            means = {channel: values.mean(0) for channel, values in maps.items()}
            title, usual = self._title(moment, name), self._usual(chart, moment)
            scenes[moment] = chart.scene(self.domain, source.grid, means, title, usual)
        return scenes

    def _usual(self, chart: Chart, moment: Moment) -> np.ndarray | None:
        return self.climate.mean(chart.shaded, moment.valid) if self.climate else None

    def _truths(self, chart: Chart, moments: Sequence[Moment]) -> dict[Moment, Scene]:
        if self.truth is None or chart.shaded not in self.truth.channels:
            return {}
        scenes = self._scenes(self.truth, chart, moments)
        for moment, scene in scenes.items():
            state = "Truth" if moment.valid in self.truth.starts else "No truth"
            scenes[moment] = replace(scene, title=self._titles.truth(moment.valid, state))
        return scenes

    def _sheet(self, chart: Chart, scenes: dict[Moment, Scene]) -> Figure:
        shown, heading = self.panels.shown, self._heading(chart)
        truths = self._truths(chart, shown[-1:] if self.panels.by_start else shown)
        if self.panels.by_start or not truths:
            panels = [*(scenes[moment] for moment in shown), *truths.values()]
            return sheets.sheet(chart, self.domain, panels, heading)
        rows = [
            sheets.Comparison(
                replace(scenes[moment], title=self._title(moment, kind_name(self.weather))),
                truths[moment],
                self._titles.error(moment.lead),
            )
            for moment in shown
        ]
        return sheets.comparison_sheet(chart, self.domain, rows, heading)

    def _members(self, chart: Chart, moment: Moment) -> Figure:
        (maps,) = maps_at(self.weather, [moment], chart.channels)
        usual = self._usual(chart, moment)
        scenes = [
            chart.scene(
                self.domain,
                self.weather.grid,
                {channel: values[place] for channel, values in maps.items()},
                self._title(moment, f"Member {self.weather.member_numbers[place]}"),
                usual,
            )
            for place in self.members
        ]
        scenes += self._truths(chart, [moment]).values()
        return sheets.sheet(chart, self.domain, scenes, self._heading(chart, of_mean=False))

    def _terciles(self, channel: Channel) -> Figure:
        assert self.climate
        weather, moments = self.weather, self.panels.shown
        shares = [
            outer_shares(maps[channel], self.climate.thirds(channel, moment.valid), axis=0)
            for moment, maps in zip(moments, maps_at(weather, moments, [channel]), strict=True)
        ]
        heading = title_of(channel) + self._averaged(channel)
        heading += f": terciles, as plain shares of {weather.members} members, not calibrated"
        heading = self._origin.titled(heading) + self._against
        if np.isnan(shares).any():
            heading += "; grey where it has no thirds, as in a dry season"
        titles = [partial(self._title, moment) for moment in moments]
        return sheets.tercile_sheet(self.domain, weather.grid, channel, titles, shares, heading)

    def _exceedance(self, channel: Channel, thresholds: list[Threshold]) -> Figure:
        moments = self.panels.of_probabilities
        spread, shares = [], []
        for maps in maps_at(self.weather, moments, [channel]):
            thresholds = thresholds or [default_threshold(channel, maps[channel])]
            spread.append(spread_of(maps[channel]))
            shares.append([probability_of(each, maps[channel]) for each in thresholds])
        probabilities = list(zip(thresholds, zip(*shares, strict=True), strict=True))
        titles = [self._title(moment) for moment in moments]
        heading = f"{title_of(channel)}{self._averaged(channel)}, {self.weather.members} members"
        domain, grid = self.domain, self.weather.grid
        return sheets.exceedance_sheet(
            domain, grid, channel, titles, spread, probabilities, self._origin.titled(heading)
        )
