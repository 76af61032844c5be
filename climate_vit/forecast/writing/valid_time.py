"""The writer of the valid-time layout: a NetCDF file for each start and member.

A rollout's file begins with the state at lead 0, unless it holds means. Predictions without leads
have a file for each member, with all of their times.
"""

from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

import netCDF4
import numpy as np
import xarray as xr

from climate_vit.console import log
from climate_vit.data.forecasts.base import Forecast
from climate_vit.forecast.writing.batches import batches
from climate_vit.forecast.writing.layout import MEMBER_ATTRIBUTES, ForecastLayout, global_attributes
from climate_vit.forecast.writing.netcdf import (
    HEADER_BYTES,
    INDEX_BYTES,
    VARIABLE_BYTES,
    add_variable,
    full_disk_as_os_error,
    require_disk,
    with_plain_coordinates,
)
from climate_vit.outputs.destination import Destination
from climate_vit.times import HOUR


def write_by_valid_time(forecast: Forecast, out: Destination) -> None:
    """Fields are on (time, [level,] row, column). Several files make `out` a folder."""
    layout = ForecastLayout(forecast)
    count = forecast.members * (len(forecast.starts) if forecast.has_leads else 1)
    if count > 1 and out.path.suffix == ".nc":
        each = "start and member" if forecast.has_leads else "member"
        log.info(f"{out.path} is a folder of {count:,} files, one for each {each}.")
    require_disk(out, count * _file_bytes(layout))
    first_attributes = global_attributes(forecast)
    with out.staged() as place, full_disk_as_os_error():
        if count > 1 or out.path.suffix != ".nc":
            place.mkdir()
        with closing(_MemberFiles(layout, place)) as files:
            for starts, lead, values in batches(forecast):
                if forecast.has_leads:
                    if lead == 0:
                        files.begin(forecast.starts[starts])
                    files.write(lead + _adds_lead_zero(forecast), values)
                else:
                    if starts.start == 0:
                        files.begin(forecast.starts[:1])
                    for row in range(len(values)):
                        files.write(starts.start + row, values[row, None])
                del values
        # Caveats may arise while a forecast is computed.
        if (attributes := global_attributes(forecast)) != first_attributes:
            for path in files.paths:
                with netCDF4.Dataset(path, "a") as file:
                    file.setncatts(attributes)


def _adds_lead_zero(forecast: Forecast) -> bool:
    return not (forecast.window or forecast.is_prediction)


def _file_bytes(layout: ForecastLayout) -> int:
    forecast = layout.forecast
    times = len(forecast.leads) + 1 if forecast.has_leads else len(forecast.starts)
    maps = times * len(forecast.channels)
    coordinates = sum(each.nbytes for each in layout.spatial_coordinates().values())
    header = HEADER_BYTES + VARIABLE_BYTES * (len(layout.variables) + 2) + coordinates
    return maps * (4 * forecast.grid.size + INDEX_BYTES) + header


class _MemberFiles:
    """The files of one batch of starts after another. `place` is their folder, or the only file."""

    def __init__(self, layout: ForecastLayout, place: Path) -> None:
        self._layout, self._place = layout, place
        self.paths: list[Path] = []
        # xarray's managers keep few files open, however many members there are.
        self._batch: dict[tuple[int, int], xr.backends.CachingFileManager[Any]] = {}

    def write(self, time: int, values: np.ndarray) -> None:
        """(start, member, channel, row, column) values, at an index of the time axis."""
        for start_and_member, manager in self._batch.items():
            self._put(manager.acquire(), time, values[start_and_member])

    def begin(self, starts: np.ndarray) -> None:
        """Create the files of these starts, with their states at lead 0."""
        self.close()
        forecast = self._layout.forecast
        states = forecast.initial(starts)
        for column, channel in enumerate(forecast.channels):
            if channel.name in forecast.masks:
                states[..., column, forecast.masks[channel.name]] = np.nan
        for row, member in np.ndindex(len(starts), forecast.members):
            number = int(forecast.member_numbers[member])
            path = self._path(int(starts[row]), number)
            skeleton = with_plain_coordinates(self._skeleton(int(starts[row]), number))
            skeleton.to_netcdf(path, engine="netcdf4", unlimited_dims=["time"])
            self.paths.append(path)
            manager = xr.backends.CachingFileManager[Any](netCDF4.Dataset, path, mode="a")
            self._batch[row, member] = manager
            self._add_variables(manager.acquire())
            if _adds_lead_zero(forecast):
                initial = states[row, member] if states.ndim == 5 else states[row]
                self._put(manager.acquire(), 0, initial)

    def _path(self, start: int, member: int) -> Path:
        forecast = self._layout.forecast
        if not self._place.is_dir():
            return self._place
        name = forecast.calendar.format(start).replace(":", "")
        if forecast.members > 1:
            name += f"-member{member:0{len(str(forecast.member_numbers.max()))}d}"
        return self._place / f"{name}.nc"

    def _skeleton(self, start: int, member: int) -> xr.Dataset:
        layout, forecast = self._layout, self._layout.forecast
        if forecast.has_leads:
            coordinates = self._times_from(start)
        else:
            coordinates = layout.valid_times("time", ("time",), forecast.starts)
        if forecast.members > 1:
            coordinates["number"] = xr.Variable((), np.int32(member), MEMBER_ATTRIBUTES)
        return layout.described(coordinates | layout.spatial_coordinates())

    def _times_from(self, start: int) -> dict[str, xr.Variable]:
        forecast = self._layout.forecast
        leads = np.append(0, forecast.leads) if _adds_lead_zero(forecast) else forecast.leads
        coordinates = self._layout.valid_times("time", ("time",), start + leads)
        coordinates["forecast_reference_time"] = xr.Variable(
            (),
            forecast.calendar.dates(np.array([start]))[0],
            {"standard_name": "forecast_reference_time"},
            dict(coordinates["time"].encoding),
        )
        coordinates["forecast_period"] = xr.Variable(
            "time", leads / HOUR, {"standard_name": "forecast_period", "units": "hours"}
        )
        return coordinates

    def _add_variables(self, file: netCDF4.Dataset) -> None:
        layout = self._layout
        # cdo warns of every coordinate that a field names, other than its height.
        for name in layout.variables:
            chunks = {"time": 1} | layout.map_sizes(name)
            if "level" in chunks:
                chunks["level"] = 1
            add_variable(file, name, chunks, layout.attributes(name))

    def _put(self, file: netCDF4.Dataset, time: int, state: np.ndarray) -> None:
        for (name, level), values in zip(self._layout.places(), state, strict=True):
            file[name][time, *level] = values

    def close(self) -> None:
        """On a full disk every close fails, and one left to Python would print its traceback."""
        with ExitStack() as stack:
            while self._batch:
                stack.callback(self._batch.popitem()[1].close)
