"""Maps of the error at each station: the first forecast's, and the gridded truth's own."""

from collections.abc import Iterator

import numpy as np
import xarray as xr
from matplotlib.figure import Figure

from climate_vit.charts.domain import Domain
from climate_vit.charts.figures import pretty_units
from climate_vit.charts.map_figure import MapFigure
from climate_vit.charts.scales import Scale
from climate_vit.charts.selection import shown_channels
from climate_vit.origin import Origin
from climate_vit.verify.report.leads import LeadUnit, cases_word
from climate_vit.verify.report.views import shown_units

_MOST_CHANNELS = 4
_MARGIN = 1.0  # degrees


def station_maps(scores: xr.Dataset) -> Iterator[tuple[str, Figure]]:
    if "station" not in scores.dims:
        return
    observed = (scores.count_by_station > 0).any(["station_model", "lead_hours", "station"])
    names = scores.station_variable.values[observed.values].tolist()
    for channel in shown_channels(names, _MOST_CHANNELS):
        yield channel, _figure(scores, channel)


def _figure(scores: xr.Dataset, channel: str) -> Figure:
    own, origin = scores.sel(station_variable=channel), Origin.of(scores.attrs)
    factor, units = shown_units(scores, channel, own.station_variable_units.item())
    hours = own.lead_hours.values[(own.count_by_station[0] > 0).any("station").values]
    day = hours[np.abs(hours - 24).argmin()]
    first, analysis = own.station_model.values[[0, -1]]
    shown = [(analysis, day), *((first, hour) for hour in dict.fromkeys((day, hours[-1])))]
    places = np.column_stack([own.station_latitude, own.station_longitude])
    domain = Domain.around(places, _MARGIN, coasts=not origin.simulated)
    points = domain.project(places)
    heading = origin.titled(f"{channel} at stations, over all {cases_word(scores)}")
    maps = MapFigure(domain, 2 * len(shown), len(shown), heading, 3.4, "both")
    size, units = np.clip(4000 / len(points), 3, 40), pretty_units(units)
    rmses, biases = (
        [factor * errors.sel(station_model=m, lead_hours=h).values for m, h in shown]
        for errors in (own.rmse_by_station, own.bias_by_station)
    )
    shared = Scale.from_zero(rmses)
    maps.bar_beside(shared, f"RMSE ({units})", 0)
    for column, (model, hour) in enumerate(shown):
        # On a shared scale, a drift would leave the first lead's biases blank.
        centred = Scale.centred([biases[column]])
        maps.bar_below(centred, f"Bias ({units})", slice(column, column + 1))
        lead = "" if model == analysis else LeadUnit.of(scores).after(hour)
        kinds = ("RMSE", rmses[column], shared), ("Bias", biases[column], centred)
        for row, (name, values, scale) in enumerate(kinds):
            panel = maps.row(row)[column]
            panel.set_title(f"{name} of {model}{lead}")
            colours = {"c": values, "cmap": scale.colour_map, "norm": scale.norm}
            panel.axes.scatter(
                *points.T, size, linewidths=size / 100, ec="0.2", zorder=3, **colours
            )
    return maps.figure
