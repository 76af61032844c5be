"""A forecast in the WeatherBench 2 layout: its variables, coordinates and attributes."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import asdict
from importlib.metadata import version
from typing import Any, Protocol

import numpy as np
import xarray as xr

from climate_vit.channels import Channel
from climate_vit.console import log, progress
from climate_vit.data.assembly.canonical import grid_coordinates, variable_attributes
from climate_vit.data.forecasts.base import (
    FORMAT_VERSION,
    MASK_PREFIX,
    Divided,
    Forecast,
    excursion_notes,
)
from climate_vit.origin import FUTURE_ATTRIBUTE, Origin
from climate_vit.outputs import FORMAT_ATTRIBUTE
from climate_vit.parallel.group import SINGLE_PROCESS, ProcessGroup


class Sink(Protocol):
    def __setitem__(self, key: Any, values: Any, /) -> None: ...


class ForecastLayout:
    """In a process group, every rank computes, and what rank zero's layout fills is kept."""

    def __init__(self, forecast: Forecast, process_group: ProcessGroup = SINGLE_PROCESS) -> None:
        self.forecast = forecast = (
            Divided(forecast, process_group) if process_group.size > 1 else forecast
        )
        self.process_group, self._notes = process_group, [forecast.caveat]
        self.levels = sorted({c.level for c in forecast.channels if c.level is not None})
        flat = {channel.variable for channel in forecast.channels if channel.level is None}
        self.columns: dict[str, list[int]] = {}
        for column, channel in enumerate(forecast.channels):
            # A name cannot have a level axis and lack one, so on a clash channels go by their own.
            name = channel.name if channel.variable in flat else channel.variable
            self.columns.setdefault(name, []).append(column)

    def _channel(self, name: str) -> Channel:
        return self.forecast.channels[self.columns[name][0]]

    def sizes(self, name: str) -> dict[str, int]:
        forecast, channel = self.forecast, self._channel(name)
        has_levels = channel.level is not None and name == channel.variable
        return {
            "time": len(forecast.starts),
            "prediction_timedelta": len(forecast.leads),
            **({"number": forecast.members} if forecast.members > 1 else {}),
            **({"level": len(self.levels)} if has_levels else {}),
            "latitude": forecast.grid.shape[0],
            "longitude": forecast.grid.shape[1],
        }

    def chunks(self, name: str) -> tuple[int, ...]:
        """What is written at once, so that no chunk is written twice."""
        sizes = self.sizes(name)
        starts = min(self.forecast.batch_size, sizes["time"])
        ones = {axis: 1 for axis in ("prediction_timedelta", "level") if axis in sizes}
        return tuple((sizes | ones | {"time": starts}).values())

    def attributes(self, name: str) -> dict[str, Any]:
        masks = [self.forecast.channels[column].name for column in self.columns[name]]
        named = " ".join(MASK_PREFIX + mask for mask in masks if mask in self.forecast.masks)
        return variable_attributes(self._channel(name)) | ({"coordinates": named} if named else {})

    @property
    def stored_bytes(self) -> int:
        forecast = self.forecast
        maps = len(forecast.starts) * len(forecast.leads) * len(forecast.channels)
        return 4 * maps * forecast.members * forecast.grid.size

    def skeleton(self) -> xr.Dataset:
        """Everything but the fields."""
        forecast = self.forecast
        leads = forecast.leads.astype("timedelta64[s]").astype("timedelta64[ns]")
        starts = forecast.calendar.dates(forecast.starts)
        coordinates = {
            "time": xr.Variable("time", starts, {"standard_name": "forecast_reference_time"}),
            "prediction_timedelta": xr.Variable(
                "prediction_timedelta", leads, {"standard_name": "forecast_period"}
            ),
            **grid_coordinates(forecast.grid),
        }
        if forecast.members > 1:
            members = np.arange(forecast.members, dtype=np.int32)
            coordinates["number"] = xr.Variable("number", members, {"standard_name": "realization"})
        if self.levels:
            whole = all(level.is_integer() for level in self.levels)
            coordinates["level"] = xr.Variable(
                "level",
                np.array(self.levels, dtype=np.int32 if whole else np.float64),
                {"standard_name": "air_pressure", "units": "hPa", "positive": "down", "axis": "Z"},
            )
        for name, mask in forecast.masks.items():
            coordinates[MASK_PREFIX + name] = xr.Variable(
                ("latitude", "longitude"),
                mask.astype(np.int8),
                {"long_name": f"1 where {name} is never forecast", "units": "1"},
            )
        for coordinate in coordinates.values():
            coordinate.encoding["_FillValue"] = None
        return xr.Dataset(coords=coordinates, attrs=self.provenance())

    def provenance(self) -> dict[str, Any]:
        """After `fill`, it also says where the forecast left the plausible range."""
        forecast, caveat = self.forecast, " ".join(filter(None, self._notes))
        return {
            "Conventions": "CF-1.11",
            "title": Origin(forecast.simulated, forecast.future).titled("Forecast"),
            "source": f"climate-vit {version('climate-vit')}, model {forecast.label}",
            **({"simulated": "true"} if forecast.simulated else {}),
            **({"climate_vit_caveat": caveat} if caveat else {}),
            **({FUTURE_ATTRIBUTE: "true"} if forecast.future else {}),
            FORMAT_ATTRIBUTE: FORMAT_VERSION,
            "climate_vit_channels": json.dumps([channel.name for channel in forecast.channels]),
            "climate_vit_periods": json.dumps(dict(forecast.periods)),
            "climate_vit_reading": json.dumps(asdict(forecast.reading)),
        }

    def fill(self, sinks: Mapping[str, Sink]) -> None:
        """Compute the forecast into arrays that start as NaN, one lead of a batch at a time."""
        members = slice(None) if self.forecast.members > 1 else 0
        for starts, lead, values in self._batches():
            for name, sink in sinks.items():
                for column in self.columns[name]:
                    level = self.forecast.channels[column].level
                    at = [self.levels.index(level or 0)] if "level" in self.sizes(name) else []
                    place = starts, lead, *([members] if members else []), *at
                    sink[place] = values[:, members, column]
        for note in excursion_notes(self.forecast, self.process_group):
            log.warning(note)
            self._notes.append(note)

    def _batches(self) -> Iterator[tuple[slice, int, np.ndarray]]:
        forecast = self.forecast
        count, leads = len(forecast.starts), len(forecast.leads)
        with progress("Forecasting", count * leads) as show:
            for first in range(0, count, forecast.batch_size):
                batch = slice(first, min(first + forecast.batch_size, count))
                stream = forecast.stream(forecast.starts[batch], forecast.leads, forecast.channels)
                for lead, values in enumerate(stream):
                    yield batch, lead, values
                    show(first * leads + (lead + 1) * len(values))

    def in_memory(self) -> xr.Dataset:
        arrays = {
            name: np.full(tuple(self.sizes(name).values()), np.nan, dtype=np.float32)
            for name in self.columns
        }
        self.fill(arrays)
        variables = {
            name: (tuple(self.sizes(name)), values, variable_attributes(self._channel(name)))
            for name, values in arrays.items()
        }
        return self.skeleton().assign(variables)
