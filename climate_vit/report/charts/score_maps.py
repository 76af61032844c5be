"""Maps of an evaluation: forecast, truth and error, and where the errors lie on average."""

from collections.abc import Iterator

import numpy as np
import xarray as xr
from matplotlib.collections import QuadMesh
from matplotlib.figure import Figure

from climate_vit.channels import Channel
from climate_vit.grid import Grid
from climate_vit.origin import Origin
from climate_vit.report.charts.exceedance_maps import exceedance_maps
from climate_vit.report.charts.maps import Atlas, Scale
from climate_vit.report.style import pretty_units


class ChannelMaps:
    def __init__(self, scores: xr.Dataset, channel: str) -> None:
        self.channel, self.origin = channel, Origin.of(scores.attrs)
        self.start = scores.attrs["example_start"]
        self.units = pretty_units(str(scores.variable_units.sel(variable=channel).item()))
        self.grid = Grid(scores.latitude.values, scores.longitude.values)
        self.hours = scores.map_lead_hours.values
        self._maps = maps = scores.sel(map_variable=channel)
        self.forecast, self.truth = maps.example_forecast.values, maps.example_truth.values
        self.bias, self.rmse = maps.bias_map.values, maps.rmse_map.values

    @property
    def _few_leads(self) -> list[int]:
        """One day, the middle and the end."""
        day = int(np.abs(self.hours - 24).argmin())
        last = len(self.hours) - 1
        return sorted({day if day < last else 0, (day + last) // 2, last})

    def example(self) -> Figure:
        atlas, _ = self._example(self._few_leads)
        return atlas.figure

    def exceedance(self) -> Figure | None:
        if "threshold" not in self._maps:
            return None
        leads, maps = self._few_leads, self._maps
        pairs = np.stack([maps.example_spread.values, maps.example_probability.values], 1)[leads]
        channel, title = (
            Channel(self.channel, units=self.units),
            f"{self.channel} from {self.start}",
        )
        return exceedance_maps(
            self.grid, channel, self.hours[leads], pairs, float(maps.threshold), title, self.origin
        )

    def frames(self) -> Iterator[Figure]:
        """The same figure again and again, redrawn for each lead."""
        atlas, meshes = self._example([0])
        atlas.figure.draw_without_rendering()
        atlas.figure.set_layout_engine("none")
        for lead in range(len(self.hours)):
            for mesh, axes, (title, values) in zip(
                meshes, atlas.axes[0], self._panels(lead), strict=True
            ):
                mesh.set_array(np.ma.masked_invalid(values))
                axes.set_title(title)
            yield atlas.figure

    def _panels(self, lead: int) -> list[tuple[str, np.ndarray]]:
        at = f"+{self.hours[lead]:g} h"
        return [
            (f"Forecast, {at}", self.forecast[lead]),
            (f"Truth, {at}", self.truth[lead]),
            (f"Forecast less truth, {at}", self.forecast[lead] - self.truth[lead]),
        ]

    def _example(self, leads: list[int]) -> tuple[Atlas, list[QuadMesh]]:
        atlas = Atlas(self.grid, len(leads), 3, coasts=not self.origin.simulated, width=3.4)
        field = Scale.of_field(self.channel, np.stack([self.forecast, self.truth]))
        scales = field, field, Scale.centred(self.forecast - self.truth)
        for row, lead in zip(atlas.axes, leads, strict=True):
            meshes = [
                atlas.draw(axes, values, scale, title)
                for axes, (title, values), scale in zip(
                    row, self._panels(lead), scales, strict=True
                )
            ]
        atlas.colour_bar(meshes[0], atlas.axes[:, :2], f"{self.channel} ({self.units})")
        atlas.colour_bar(meshes[2], atlas.axes[:, 2:], f"Error ({self.units})")
        atlas.figure.suptitle(self.origin.titled(f"{self.channel} from {self.start}"))
        return atlas, meshes

    def averages(self) -> Figure:
        leads = self._few_leads
        atlas = Atlas(self.grid, 2, len(leads), coasts=not self.origin.simulated, width=3.4)
        kinds = (
            ("Bias", self.bias, Scale.centred(self.bias[leads])),
            ("RMSE", self.rmse, Scale.from_zero(self.rmse[leads])),
        )
        for row, (name, values, scale) in zip(atlas.axes, kinds, strict=True):
            for axes, lead in zip(row, leads, strict=True):
                mesh = atlas.draw(axes, values[lead], scale, f"{name}, +{self.hours[lead]:g} h")
            atlas.colour_bar(mesh, row, f"{name} ({self.units})", below=False)
        atlas.figure.suptitle(self.origin.titled(f"{self.channel} over all starts"))
        return atlas.figure
