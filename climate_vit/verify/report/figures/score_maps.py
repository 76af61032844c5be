"""Maps of an evaluation: forecast, truth and error, and where the errors lie on average."""

from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import xarray as xr
from matplotlib.figure import Figure

from climate_vit.channels import Channel
from climate_vit.charts.domain import Domain
from climate_vit.charts.map_figure import MapFigure
from climate_vit.charts.scales import Scale
from climate_vit.charts.sheets import Comparison, comparison_sheet, exceedance_sheet
from climate_vit.charts.styles import style_of, title_of
from climate_vit.charts.weather import Chart, Titles
from climate_vit.data.conventions.horizontal import find_horizontal
from climate_vit.data.conventions.naming import channel_named
from climate_vit.grid import Grid, LatLonGrid
from climate_vit.origin import Origin
from climate_vit.synoptic.thresholds import Threshold
from climate_vit.synoptic.winds import winds_of
from climate_vit.times import HOUR, Calendar, parse_duration
from climate_vit.verify.report.leads import cases_word, has_leads

_LONGEST_NAME = 20  # that fits into a panel's title


class Example(NamedTuple):
    """One start. `forecast` and `truth` are (lead, channel, row, column)."""

    name: str
    start: str
    hours: np.ndarray
    forecast: np.ndarray
    truth: np.ndarray


def has_maps(scores: xr.Dataset) -> bool:
    return "map_variable" in scores.coords and min(scores.bias_map.shape[-2:]) > 1


def _grid_of(scores: xr.Dataset) -> Grid:
    if scores.latitude.ndim == 1:
        return LatLonGrid(scores.latitude.values, scores.longitude.values)
    horizontal = find_horizontal(scores.bias_map, [], "The scores")
    assert horizontal
    return horizontal.layout.grid


class ScoreMaps:
    """The figures of the maps that an evaluation's scores hold."""

    def __init__(self, scores: xr.Dataset) -> None:
        self._scores, self.origin = scores, Origin.of(scores.attrs)
        self.grid = _grid_of(scores)
        self.domain = Domain(self.grid, coasts=not self.origin.simulated)
        self.calendar = Calendar(scores.example_forecast.attrs["start_calendar"])
        self.channels = [self._channel(name) for name in scores.map_variable.values.tolist()]
        self.winds = winds_of(self.channels)
        self.hours = scores.map_lead_hours.values
        window = parse_duration(self.origin.mean, "The scores' window") if self.origin.mean else 0
        leads = np.round(self.hours * HOUR).astype(int)
        self.titles = Titles(
            self.calendar, leads, window, self.calendar.seconds(scores.start.values)
        )
        # The maps are of the first forecast; of a group, its first seed.
        self.name = str(scores.model.values[0])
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
        return self.origin.titled(f"{self.name}: {chart.title}{mean}")

    def date(self, example: Example) -> str:
        return self.titles.date(self._seconds(example.start))

    def _title(self, start: int, lead: int) -> str:
        name = self.name if len(self.name) <= _LONGEST_NAME else self.name[:_LONGEST_NAME] + "…"
        if has_leads(self._scores):
            return self.titles.forecast(start, lead, name)
        return self.titles.truth(start, name)

    def _seconds(self, start: str) -> int:
        return self.calendar.period(start, "start").first

    def comparison(self, chart: Chart, example: Example, lead: int) -> Comparison:
        start, seconds = self._seconds(example.start), round(example.hours[lead] * HOUR)
        titled = {
            self._title(start, seconds): example.forecast[lead],
            self.titles.truth(start + seconds): example.truth[lead],
        }
        scenes = []
        for title, values in titled.items():
            maps = dict(zip(self.channels, values, strict=True))
            if chart.wind:
                maps[chart.shaded] = np.hypot(*(maps[component] for component in chart.wind))
            scenes.append(chart.scene(self.domain, self.grid, maps, title))
        forecast, truth = scenes
        return Comparison(forecast, truth, self.titles.error(seconds))

    def example_sheet(self, channel: Channel) -> Figure:
        chart = self.chart(channel)
        rows = [self.comparison(chart, self.example, lead) for lead in self._few_leads]
        return comparison_sheet(chart, self.domain, rows, self.heading(chart))

    def exceedance(self, channel: Channel) -> Figure | None:
        if "example_probability" not in self._scores:
            return None
        own = self._scores.sel(map_variable=channel.name).isel(map_lead_hours=self._few_leads)
        threshold = Threshold(channel, float(own.threshold), own.threshold_side.item() == ">", "")
        start = self._seconds(self.example.start)
        titles = [self._title(start, round(h * HOUR)) for h in own.map_lead_hours.values]
        spread, odds = own.example_spread.values, [(threshold, own.example_probability.values)]
        heading = self.origin.titled(f"{self.name}: {title_of(channel)}")
        return exceedance_sheet(self.domain, self.grid, channel, titles, spread, odds, heading)

    def averages(self, channel: Channel) -> Figure:
        """RMSE above bias. On a shared scale, a drift would leave the first bias blank."""
        own = self._scores.sel(map_variable=channel.name).isel(map_lead_hours=self._few_leads)
        leads = [
            f", {self.titles.reach(round(hours * HOUR))}" if has_leads(self._scores) else ""
            for hours in own.map_lead_hours.values
        ]
        style, domain, cases = style_of(channel), self.domain, cases_word(self._scores)
        heading = self.origin.titled(f"{self.name}: {title_of(channel)}, errors over all {cases}")
        maps = MapFigure(domain, 2 * len(leads), len(leads), heading, 3.4, "both")
        rmses, biases = (
            [style.factor * domain.resampled(self.grid, each) for each in errors.values]
            for errors in (own.rmse_map, own.bias_map)
        )
        shared = Scale.from_zero([mesh[domain.inside] for mesh in rmses])
        maps.bar_beside(shared, f"RMSE ({style.units})", 0)
        for column, (lead, rmse, bias) in enumerate(zip(leads, rmses, biases, strict=True)):
            scale = Scale.centred([bias[domain.inside]])
            maps.row(0)[column].shade(rmse, shared, f"RMSE{lead}")
            maps.row(1)[column].shade(bias, scale, f"Bias{lead}")
            maps.bar_below(scale, f"Bias ({style.units})", slice(column, column + 1))
        return maps.figure
