"""Maps of the error at each station: the first forecast's, and the gridded truth's own."""

from collections.abc import Iterator

import numpy as np
import xarray as xr
from matplotlib.figure import Figure

from climate_vit.grid import Grid
from climate_vit.origin import Origin
from climate_vit.report.charts.maps import Atlas, Scale
from climate_vit.report.style import pretty_units
from climate_vit.report.views import shown_units
from climate_vit.verify.diagnostics import shown_channels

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
    latitude, longitude = own.station_latitude.values, own.station_longitude.values
    frame = _frame(latitude, longitude)
    east = (longitude - frame.longitude[0]) % 360 + frame.longitude[0]
    atlas = Atlas(frame, 2, len(shown), coasts=not origin.simulated, width=3.4)
    size = np.clip(4000 / len(east), 3, 40)
    kinds = (
        ("Bias", own.bias_by_station, Scale.centred),
        ("RMSE", own.rmse_by_station, Scale.from_zero),
    )
    for row, (name, errors, scale_of) in zip(atlas.axes, kinds, strict=True):
        each = factor * np.stack([errors.sel(station_model=m, lead_hours=h) for m, h in shown])
        scale = scale_of(each)
        for axes, (model, hour), values in zip(row, shown, each, strict=True):
            title = f"{name} of {model}" + ("" if model == analysis else f", +{hour:g} h")
            mesh = atlas.draw(axes, np.full(frame.shape, np.nan), scale, title)
            axes.set_facecolor("0.93")
            colours = {"c": values, "cmap": mesh.cmap, "norm": mesh.norm, "edgecolors": "0.2"}
            axes.scatter(east, latitude, size, linewidths=size / 100, zorder=3, **colours)
        atlas.colour_bar(mesh, row, f"{name} ({pretty_units(units)})", below=False)
    atlas.figure.suptitle(origin.titled(f"{channel} at stations, over all starts"))
    return atlas.figure


def _frame(latitude: np.ndarray, longitude: np.ndarray) -> Grid:
    """An empty grid round the stations, which leaves out the widest gap in longitude."""
    east = np.unique(longitude % 360)
    gaps = np.diff(east, append=east[0] + 360)
    west = (east[(gaps.argmax() + 1) % len(east)] + 180) % 360 - 180
    south, north = np.clip([latitude.min() - _MARGIN, latitude.max() + _MARGIN], -90, 90)
    edges = west - _MARGIN, west + min(360 - gaps.max() + _MARGIN, 360 - 2 * _MARGIN)
    return Grid(np.linspace(south, north, 40), np.linspace(*edges, 40))
