"""A forecast's maps as GRIB 2 messages, through ecCodes."""

from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

import eccodes
import numpy as np

from climate_vit.channels import Channel
from climate_vit.console import log
from climate_vit.data.conventions.accumulations import accumulation_in, accumulation_period
from climate_vit.data.forecasts.base import Forecast
from climate_vit.errors import InputError, listing
from climate_vit.forecast.writing.grib_parameters import (
    NoParameterError,
    Parameter,
    blank_message,
    parameter_of,
    without_eccodes_log,
)
from climate_vit.forecast.writing.layout import channel_attributes
from climate_vit.grid import Grid
from climate_vit.grid.grib_keys import SOUTHWARDS, grib_keys
from climate_vit.grid.plane import unit_vectors
from climate_vit.options import FLAG
from climate_vit.times import HOUR, MINUTE

# A value is off by at most 2**-24 of its map's range. On the largest grid that is read, the range
# is at most 7,200 standard deviations, so the error stays below a thousandth of one.
_BITS = 24
_HEADER_BYTES = 500
_MISSING = 3e38  # ecCodes' default, 9999, is a possible geopotential
_LAST_MEMBER = 254
_MOST_MISPLACEMENT = 0.02  # of a cell
_EPOCH = datetime(1970, 1, 1)

# The WMO's code tables 1.3, 1.4, 4.0, 4.3, 4.4, 4.10 and 4.11.
_RESEARCH = 2
_FORECAST_DATA, _ENSEMBLE_DATA = 1, 4
_AT_A_TIME, _MEMBER_AT_A_TIME, _OVER_AN_INTERVAL, _MEMBER_OVER_AN_INTERVAL = 0, 1, 8, 11
_FORECAST_PROCESS, _ENSEMBLE_PROCESS = 2, 4
_TIME_UNITS = {HOUR: 1, MINUTE: 0, 1: 13}
_MEAN, _SUM = 0, 1
_ALONG_LEADS = 2
_UNSTATED = 255


class MessageEncoder:
    """Encodes a forecast's maps. Making one refuses a forecast that GRIB cannot hold.

    variables: for each channel, what `data.readers.own_grib` needs to give that channel back
    """

    def __init__(self, forecast: Forecast, path: Path) -> None:
        self._forecast, self._path = forecast, path
        self._is_ensemble = forecast.members > 1
        self._require_times_and_members()
        window = forecast.window
        self._periods = [
            accumulation_period(channel) or (window.length if window else 0)
            for channel in forecast.channels
        ]
        lengths = np.array([*forecast.leads, *self._periods, window.step if window else 0])
        self._unit = next(unit for unit in _TIME_UNITS if not (lengths % unit).any())
        self._parameters = self._find_parameters()
        on_grid = self._on_grid(forecast.grid)
        self._rows = slice(None, None, -1 if on_grid["scanningMode"] == SOUTHWARDS else 1)
        self._require_places(on_grid)
        self._templates = [self._template(on_grid, n) for n in range(len(forecast.channels))]
        self.variables = [self._variable(n) for n in range(len(forecast.channels))]
        self.message_bytes = _HEADER_BYTES + forecast.grid.size * (_BITS + 1) // 8

    def encode(self, start: int, lead: int, member: int, column: int, values: np.ndarray) -> bytes:
        """A (row, column) map, at these indexes of the starts, leads, members and channels."""
        forecast, message = self._forecast, self._templates[column].copy()
        time, seconds = int(forecast.starts[start]), int(forecast.leads[lead])
        keys = _date_keys(time)
        # An accumulation that began before the start has a negative forecast time.
        keys["forecastTime"] = (seconds - self._periods[column]) // self._unit
        if self._periods[column]:
            keys |= _date_keys(time + seconds, "OfEndOfOverallTimeInterval")
        if self._is_ensemble:
            keys["perturbationNumber"] = int(forecast.member_numbers[member])
        missing = ~np.isfinite(values) | forecast.masks.get(forecast.channels[column].name, False)
        packing = {"missingValue": _MISSING, "bitmapPresent": int(missing.any())}
        message.set(keys | packing | {"bitsPerValue": _BITS}, check_values=False)
        converted = self._parameters[column].conversion(values.astype(np.float64))
        message.set_array("values", np.where(missing, _MISSING, converted)[self._rows].ravel())
        return bytes(message.get_buffer())

    def _refusal(self, cause: str) -> InputError:
        return InputError(f"{FLAG.out} {self._path}: {cause}. Name a .nc file or a .zarr store.")

    def _require_times_and_members(self) -> None:
        forecast = self._forecast
        if forecast.read_options.equal_months:
            raise self._refusal("GRIB cannot hold data that is counted in months or years")
        if not forecast.calendar.is_real:
            name = forecast.calendar.name
            raise self._refusal(f"GRIB's readers know only the standard calendar, not {name}")
        if self._is_ensemble and (last := forecast.member_numbers.max()) > _LAST_MEMBER:
            raise self._refusal(f"GRIB numbers members up to {_LAST_MEMBER}, and this has {last}")

    def _find_parameters(self) -> list[Parameter]:
        parameters: list[Parameter] = []
        lacking: dict[str, list[Channel]] = {}
        for channel in self._forecast.channels:
            try:
                parameters.append(parameter_of(channel))
            except NoParameterError as error:
                lacking.setdefault(str(error), []).append(channel)
        if lacking:
            each = "; or for ".join(f"{listing(own)}: {why}" for why, own in lacking.items())
            raise self._refusal(f"there is no GRIB parameter for {each}")
        pairs = zip(self._forecast.channels, parameters, strict=True)
        if changed := [f"{c} in {p.units}" for c, p in pairs if str(p.conversion)]:
            log.info(f"{self._path} holds {listing(changed)}, as the WMO's tables demand.")
        return parameters

    def _on_grid(self, grid: Grid) -> eccodes.GRIBMessage:
        if (keys := grib_keys(grid)) is None:
            raise self._refusal(
                "GRIB is written on latitude-longitude, Gaussian, Lambert conformal or azimuthal, "
                f"polar stereographic, Mercator and rotated grids, and the grid is {grid}"
            )
        message = blank_message()
        message.set(keys, check_values=False)
        message.set_array("values", np.zeros(grid.size))
        # ecCodes takes note of the earth's shape only when it reads a message.
        return eccodes.GRIBMessage(eccodes.codes_new_from_message(message.get_buffer()))

    def _require_places(self, message: eccodes.GRIBMessage) -> None:
        """Refuses a grid whose cells ecCodes would not find where they are."""
        grid = self._forecast.grid
        try:
            with without_eccodes_log():
                found = unit_vectors(*map(message.get_array, ("latitudes", "longitudes")))
        except eccodes.CodesInternalError as error:
            cause = f"ecCodes cannot place the cells of the grid {grid} ({error})"
            raise self._refusal(cause) from error
        true = unit_vectors(*np.broadcast_arrays(*grid.places))[self._rows].reshape(-1, 3)
        degrees = np.rad2deg(np.linalg.norm(found - true, axis=-1).max())
        if not degrees <= _MOST_MISPLACEMENT * (grid.spacing or 1):
            raise self._refusal(
                f"GRIB's nearest form of the grid {grid} misplaces cells by up to {degrees:.2g}°"
            )

    def _template(self, on_grid: eccodes.GRIBMessage, column: int) -> eccodes.GRIBMessage:
        """A channel's message, without its times, member and values."""
        forecast, period, unit = self._forecast, self._periods[column], _TIME_UNITS[self._unit]
        single, member = _AT_A_TIME, _MEMBER_AT_A_TIME
        if period:
            single, member = _OVER_AN_INTERVAL, _MEMBER_OVER_AN_INTERVAL
        keys = {
            "productionStatusOfProcessedData": _RESEARCH,
            "typeOfProcessedData": _ENSEMBLE_DATA if self._is_ensemble else _FORECAST_DATA,
            "productDefinitionTemplateNumber": member if self._is_ensemble else single,
            **self._parameters[column].keys,
            "typeOfGeneratingProcess": _ENSEMBLE_PROCESS
            if self._is_ensemble
            else _FORECAST_PROCESS,
            "generatingProcessIdentifier": _UNSTATED,
            "indicatorOfUnitOfTimeRange": unit,
        }
        if self._is_ensemble:
            keys["typeOfEnsembleForecast"] = _UNSTATED
            keys["numberOfForecastsInEnsemble"] = forecast.members
        if period:
            window = None if accumulation_in(forecast.channels[column]) else forecast.window
            keys |= {
                "typeOfStatisticalProcessing": _MEAN if window else _SUM,
                "typeOfTimeIncrement": _ALONG_LEADS,
                "indicatorOfUnitForTimeRange": unit,
                "lengthOfTimeRange": period // self._unit,
                "indicatorOfUnitForTimeIncrement": unit,
                "timeIncrement": window.step // self._unit if window else 0,
            }
        message = on_grid.copy()
        message.set(keys, check_values=False)
        return message

    def _variable(self, column: int) -> dict[str, Any]:
        channel, there = self._forecast.channels[column], self._parameters[column].conversion
        variable = {"paramId": self._templates[column]["paramId"], "name": channel.variable}
        if str(there):
            variable |= {"scale_factor": 1 / there.scale, "add_offset": -there.offset / there.scale}
        attributes = channel_attributes(self._forecast, channel)
        return variable | {k: attributes[k] for k in ("units", "cell_methods") if k in attributes}


def _date_keys(time: int, suffix: str = "") -> dict[str, int]:
    date = _EPOCH + timedelta(seconds=time)
    parts = ("year", "month", "day", "hour", "minute", "second")
    return {part + suffix: getattr(date, part) for part in parts}
