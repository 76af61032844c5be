"""Maps of an evaluation: forecast, truth and error, and where the errors lie on average."""

from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import xarray as xr
from matplotlib.figure import Figure

from climate_vit.channels import Channel
from climate_vit.data.conventions.naming import channel_named
from climate_vit.grid import Grid
from climate_vit.origin import Origin
from climate_vit.report.charts.atlas import Atlas
from climate_vit.report.charts.exceedance_maps import exceedance_maps
from climate_vit.report.charts.scales import Scale
from climate_vit.report.charts.sheets import Comparison, comparison_sheet
from climate_vit.report.charts.styles import style_of, title_of
from climate_vit.report.charts.view import Box, View
from climate_vit.report.charts.weather import Chart, error_title, panel_title, truth_title
from climate_vit.synoptic.winds import winds_of
from climate_vit.times import HOUR, Calendar
from climate_vit.verify.exceedance import Threshold


class Example(NamedTuple):
    """One start. `forecast` and `truth` are (lead, channel, row, column)."""

    name: str
    start: str
    hours: np.ndarray
    forecast: np.ndarray
    truth: np.ndarray


class ScoreMaps:
    """The figures of the maps that an evaluation's scores hold."""

    def __init__(self, scores: xr.Dataset) -> None:
        self._scores, self.origin = scores, Origin.of(scores.attrs)
        self.grid = Grid(scores.latitude.values, scores.longitude.values)
        self.view = View(self.grid, Box.of(self.grid), coasts=not self.origin.simulated)
        self.calendar = Calendar(scores.example_forecast.attrs["start_calendar"])
        self.channels = [self._channel(name) for name in scores.map_variable.values.tolist()]
        self.winds = winds_of(self.channels)
        self.hours = scores.map_lead_hours.values
        maps = scores.example_forecast.values, scores.example_truth.values
        self.example = Example("First", scores.attrs["example_start"], self.hours, *maps)

    def _channel(self, name: str) -> Channel:
        units = str(self._scores.variable_units.sel(variable=name).item())
        known = channel_named(name)
        return replace(known, units=units) if known.name == name else Channel(name, None, units)

    @cached_property
    def extremes(self) -> list[Example]:
        """The best and the worst start; none if there was no choice."""
        scores = self._scores
        if "case_start" not in scores or len(set(scores.case_start.values)) < 2:
            return []
        return [
            Example(
                f"{str(case.case.item()).capitalize()} for {self.channels[0]}",
                str(case.case_start.item()),
                case.case_lead_hours.values,
                case.case_forecast.values,
                case.case_truth.values,
            )
            for case in (scores.sel(case="best"), scores.sel(case="worst"))
        ]

    @cached_property
    def _few_leads(self) -> list[int]:
        """One day, the middle and the end."""
        day = int(np.abs(self.hours - 24).argmin())
        last = len(self.hours) - 1
        return sorted({day if day < last else 0, (day + last) // 2, last})

    def chart(self, channel: Channel) -> Chart:
        return Chart.of(channel, self.channels)

    def heading(self, chart: Chart) -> str:
        mean = ", ensemble mean" if "example_spread" in self._scores else ""
        return self.origin.titled(chart.title + mean)

    def _seconds(self, start: str) -> int:
        return self.calendar.period(start, "start").first

    def comparison(self, chart: Chart, example: Example, lead: int) -> Comparison:
        start, seconds = self._seconds(example.start), round(example.hours[lead] * HOUR)
        titled = {
            panel_title(self.calendar, start, seconds, "Forecast"): example.forecast[lead],
            truth_title(self.calendar, start + seconds): example.truth[lead],
        }
        scenes = []
        for title, values in titled.items():
            maps = dict(zip(self.channels, values, strict=True))
            if chart.wind:
                maps[chart.shaded] = np.hypot(*(maps[component] for component in chart.wind))
            scenes.append(chart.scene(self.view, self.grid, maps, title))
        forecast, truth = scenes
        return Comparison(forecast, truth, error_title(seconds))

    def example_sheet(self, channel: Channel) -> Figure:
        chart = self.chart(channel)
        rows = [self.comparison(chart, self.example, lead) for lead in self._few_leads]
        return comparison_sheet(chart, self.view, rows, self.heading(chart))

    def exceedance(self, channel: Channel) -> Figure | None:
        if "example_probability" not in self._scores:
            return None
        maps = self._scores.sel(map_variable=channel.name).isel(map_lead_hours=self._few_leads)
        threshold = Threshold(channel, float(maps.threshold), maps.threshold_side.item() == ">", "")
        start = self._seconds(self.example.start)
        return exceedance_maps(
            self.view,
            self.grid,
            channel,
            [
                panel_title(self.calendar, start, round(h * HOUR))
                for h in maps.map_lead_hours.values
            ],
            list(maps.example_spread.values),
            [(threshold, list(maps.example_probability.values))],
            self.origin.titled(title_of(channel)),
        )

    def averages(self, channel: Channel) -> Figure:
        maps = self._scores.sel(map_variable=channel.name).isel(map_lead_hours=self._few_leads)
        style, heading = style_of(channel), f"{title_of(channel)}: errors over all starts"
        atlas = Atlas(
            self.view, 2, len(self._few_leads), self.origin.titled(heading), 3.4, "beside"
        )
        kinds = ("Bias", maps.bias_map, Scale.centred), ("RMSE", maps.rmse_map, Scale.from_zero)
        for row, (name, values, scale_of) in enumerate(kinds):
            meshes = [
                style.factor * self.view.resampled(self.grid, m, False) for m in values.values
            ]
            scale = scale_of([mesh[self.view.inside] for mesh in meshes])
            for axes, mesh, hours in zip(
                atlas.axes[row], meshes, maps.map_lead_hours.values, strict=True
            ):
                atlas.shade(axes, mesh, scale, f"{name}, +{hours:g} h")
            atlas.bar_beside(scale, f"{name} ({style.units})", row)
        atlas.finish()
        return atlas.figure
