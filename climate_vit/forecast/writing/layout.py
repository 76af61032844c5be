"""The description of a forecast in a file: its variables, coordinates and attributes."""

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from importlib.metadata import version
from typing import Any

import numpy as np
import xarray as xr

from climate_vit.channels import Channel
from climate_vit.data.assembly.lazy_fields import variable_attributes
from climate_vit.data.conventions.accumulations import accumulation_period
from climate_vit.data.forecasts.base import (
    AT_VALID_TIMES,
    BY_LEAD,
    MASK_PREFIX,
    PREDICTION_ATTRIBUTE,
    PREINDUSTRIAL_PREFIX,
    Forecast,
)
from climate_vit.data.forecasts.cell_methods import cell_methods_of
from climate_vit.data.forecasts.wrappers import excursion_notes
from climate_vit.forecast.writing.batches import starts_per_batch
from climate_vit.migrations import FORMAT_VERSIONS
from climate_vit.origin import BLEND_ATTRIBUTE, FUTURE_ATTRIBUTE
from climate_vit.outputs import FORMAT_ATTRIBUTE
from climate_vit.privacy import without_folders

MEMBER_ATTRIBUTES = {"standard_name": "realization", "units": "1"}
# In metres above the ground.
_HEIGHTS = {
    **dict.fromkeys(("t2m", "d2m", "sh2"), 2),
    **dict.fromkeys(("u10", "v10", "si10"), 10),
    **dict.fromkeys(("u100", "v100"), 100),
}


class ForecastLayout:
    """The WeatherBench 2 layout of a forecast. `variables` has the channels of each variable.

    Predictions without leads have no axis for them, and their `time` is the valid time.
    """

    def __init__(self, forecast: Forecast) -> None:
        self.forecast = forecast
        self.levels = sorted({c.level for c in forecast.channels if c.level is not None})
        self._single_level = {c.variable for c in forecast.channels if c.level is None}
        self.variables: dict[str, list[Channel]] = {}
        for channel, (name, _) in zip(forecast.channels, self.places(), strict=True):
            self.variables.setdefault(name, []).append(channel)

    def places(self) -> list[tuple[str, tuple[int, ...]]]:
        """For each channel, its variable and its index on the level axis, if there is one."""
        # A variable cannot both have a level axis and lack one, so on a clash channels stand alone.
        return [
            (channel.name, ())
            if channel.level is None or channel.variable in self._single_level
            else (channel.variable, (self.levels.index(channel.level),))
            for channel in self.forecast.channels
        ]

    def map_sizes(self, name: str) -> dict[str, int]:
        """The axes of a variable at one time."""
        channel, grid = self.variables[name][0], self.forecast.grid
        levels = {} if channel.variable in self._single_level else {"level": len(self.levels)}
        return levels | dict(zip(grid.dims, grid.shape, strict=True))

    def sizes(self, name: str) -> dict[str, int]:
        forecast = self.forecast
        return {
            "time": len(forecast.starts),
            **({"prediction_timedelta": len(forecast.leads)} if forecast.has_leads else {}),
            **({"number": forecast.members} if forecast.members > 1 else {}),
            **self.map_sizes(name),
        }

    def chunks(self, name: str) -> dict[str, int]:
        """What is written at once, so that no chunk is written twice."""
        sizes = self.sizes(name)
        ones = {axis: 1 for axis in ("prediction_timedelta", "level") if axis in sizes}
        return sizes | ones | {"time": starts_per_batch(self.forecast)}

    @property
    def chunk_count(self) -> int:
        """How many chunks are written. A level that a variable lacks has none."""
        forecast = self.forecast
        batches = math.ceil(len(forecast.starts) / starts_per_batch(forecast))
        return batches * len(forecast.leads) * len(forecast.channels)

    @property
    def chunk_bytes(self) -> int:
        """The size of each chunk, even of one that the last starts do not fill."""
        return 4 * starts_per_batch(self.forecast) * self.forecast.members * self.forecast.grid.size

    def attributes(self, name: str, coordinates: Sequence[str] = ()) -> dict[str, Any]:
        """A variable's attributes in a file. It names `coordinates`, 2-D places and any height."""
        places = [] if "latitude" in self.forecast.grid.dims else ["latitude", "longitude"]
        # cdo takes an axis of leads for levels, and skips a variable that has a height as well.
        has_height = name in _HEIGHTS and "valid_time" not in coordinates
        heights = [f"height_{_HEIGHTS[name]}m"] if has_height else []
        named = " ".join([*coordinates, *places, *heights])
        own = channel_attributes(self.forecast, self.variables[name][0])
        return own | {"coordinates": named} if named else own

    def auxiliary_coordinates(self, name: str) -> list[str]:
        """The coordinates of a variable that are neither its axes nor its height."""
        channels = [channel.name for channel in self.variables[name]]
        masks = [MASK_PREFIX + channel for channel in channels if channel in self.forecast.masks]
        return ["valid_time", *masks] if self.forecast.has_leads else masks

    def spatial_coordinates(self) -> dict[str, xr.Variable]:
        """The grid's coordinates, with levels, heights and masks."""
        grid = self.forecast.grid
        coordinates = {name: xr.Variable(*each) for name, each in grid.coordinates().items()}
        if self.levels:
            whole = all(float(level).is_integer() for level in self.levels)
            coordinates["level"] = xr.Variable(
                "level",
                np.array(self.levels, dtype=np.int32 if whole else np.float64),
                {"standard_name": "air_pressure", "units": "hPa", "positive": "down", "axis": "Z"},
            )
        for height in sorted({_HEIGHTS[name] for name in self.variables if name in _HEIGHTS}):
            coordinates[f"height_{height}m"] = xr.Variable(
                (), float(height), {"standard_name": "height", "units": "m", "positive": "up"}
            )
        for name, mask in self.forecast.masks.items():
            coordinates[MASK_PREFIX + name] = xr.Variable(
                grid.dims,
                mask.astype(np.int8),
                {"long_name": f"1 where {name} is never forecast", "units": "1"},
            )
        units = {channel.name: channel.units for channel in self.forecast.channels}
        for name, mean in self.forecast.preindustrial.items():
            attributes = {"long_name": f"Mean of {name} in 1850 to 1900", "units": units[name]}
            coordinates[PREINDUSTRIAL_PREFIX + name] = xr.Variable(grid.dims, mean, attributes)
        return coordinates

    def valid_times(
        self, name: str, dims: tuple[str, ...], times: np.ndarray
    ) -> dict[str, xr.Variable]:
        """The coordinate of valid times, with the window or the accumulation periods as its bounds.

        A coordinate has one set of bounds. Where the periods differ, it gets none, and the
        intervals of each accumulation stand beside it, as in `tp6h_bounds`.
        """
        calendar, window = self.forecast.calendar, self.forecast.window
        valid = xr.Variable(
            dims, calendar.dates(times), {"standard_name": "time", "long_name": "Valid time"}
        )
        periods = {
            f"{variable}_bounds": period
            for variable, channels in self.variables.items()
            if (period := window.length if window else accumulation_period(channels[0]))
        }
        shared = len(set(periods.values())) == 1
        if shared:
            valid.attrs["bounds"] = f"{name}_bounds"
            periods = {f"{name}_bounds": max(periods.values())}
        if dims == (name,):
            valid.attrs["axis"] = "T"
        coordinates = {name: valid}
        for bounds, period in periods.items():
            ends = calendar.dates(np.stack([times - period, times], -1))
            title = f"Interval of {bounds.removesuffix('_bounds')}"
            attributes = {} if shared else {"long_name": title}
            coordinates[bounds] = xr.Variable((*dims, "bounds"), ends, attributes)
        first = calendar.dates(self.forecast.starts[:1])[0]
        units = f"hours since {str(first)[:19].replace('T', ' ')}"
        for coordinate in coordinates.values():
            coordinate.encoding = {"units": units, "calendar": calendar.name, "dtype": "float64"}
        return coordinates

    def _leads(self) -> dict[str, xr.Variable]:
        """The coordinate of leads. Those of means have their windows as bounds."""
        name, leads, window = "prediction_timedelta", self.forecast.leads, self.forecast.window
        coordinate = xr.Variable(name, _timedeltas(leads), {"standard_name": "forecast_period"})
        if not window:
            return {name: coordinate}
        coordinate.attrs["bounds"] = f"{name}_bounds"
        edges = _timedeltas(np.stack([leads - window.length, leads], -1))
        return {name: coordinate, f"{name}_bounds": xr.Variable((name, "bounds"), edges)}

    def _times(self) -> dict[str, xr.Variable]:
        forecast = self.forecast
        if not forecast.has_leads:
            return self.valid_times("time", ("time",), forecast.starts)
        starts = forecast.calendar.dates(forecast.starts)
        valid = forecast.starts[:, None] + forecast.leads
        return {
            "time": xr.Variable("time", starts, {"standard_name": "forecast_reference_time"}),
            **self._leads(),
            **self.valid_times("valid_time", ("time", "prediction_timedelta"), valid),
        }

    def skeleton(self) -> xr.Dataset:
        """Everything but the fields."""
        forecast, coordinates = self.forecast, self._times() | self.spatial_coordinates()
        if forecast.members > 1:
            members = forecast.member_numbers.astype(np.int32)
            coordinates["number"] = xr.Variable("number", members, MEMBER_ATTRIBUTES)
        return self.described(coordinates)

    def described(self, coordinates: Mapping[str, xr.Variable]) -> xr.Dataset:
        """A dataset of these coordinates, with the forecast's provenance."""
        for coordinate in coordinates.values():
            coordinate.encoding["_FillValue"] = None
        return xr.Dataset(coords=coordinates, attrs=global_attributes(self.forecast))


def _timedeltas(seconds: np.ndarray) -> np.ndarray:
    return seconds.astype("timedelta64[s]").astype("timedelta64[ns]")


def channel_attributes(forecast: Forecast, channel: Channel) -> dict[str, Any]:
    """The CF attributes of a channel, with what was done over the forecast's window."""
    attributes = variable_attributes(channel) | forecast.grid.map_attributes
    if forecast.window:
        method = "sum" if accumulation_period(channel) else "mean"
        attributes["cell_methods"] = cell_methods_of(forecast.window, method)
    return attributes


def global_attributes(forecast: Forecast) -> dict[str, Any]:
    """The provenance. After streaming, it also says where values left their plausible range.

    Forecasts are passed on, so they name files without their folders or credentials.
    """
    caveat = without_folders(" ".join([forecast.caveat, *excursion_notes(forecast)]).strip())
    settings = {key: without_folders(value) for key, value in forecast.settings.items()}
    kind = BY_LEAD if forecast.has_leads else AT_VALID_TIMES
    return {
        "Conventions": "CF-1.11",
        "title": forecast.origin.titled("Forecast" if forecast.has_leads else "Prediction"),
        "source": f"climate-vit {version('climate-vit')}, model {without_folders(forecast.label)}",
        "history": f"Written by climate-vit {'predict' if forecast.is_prediction else 'rollout'}",
        **({PREDICTION_ATTRIBUTE: kind} if forecast.is_prediction else {}),
        **({"simulated": "true"} if forecast.simulated else {}),
        **({"climate_vit_caveat": caveat} if caveat else {}),
        **({FUTURE_ATTRIBUTE: "true"} if forecast.future else {}),
        **({BLEND_ATTRIBUTE: "true"} if forecast.origin.blended else {}),
        FORMAT_ATTRIBUTE: FORMAT_VERSIONS["forecast"],
        "climate_vit_channels": json.dumps([channel.name for channel in forecast.channels]),
        "climate_vit_periods": json.dumps(dict(forecast.periods)),
        "climate_vit_reading": json.dumps(asdict(forecast.read_options)),
        "climate_vit_settings": json.dumps(settings),
        **({"climate_vit_scoring": json.dumps(forecast.rules.to_json())} if forecast.rules else {}),
    }
