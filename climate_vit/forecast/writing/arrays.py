"""Filling the arrays of the WeatherBench 2 layout, in memory or in a file."""

from collections.abc import Mapping
from typing import Any

from climate_vit.data.forecasts.base import Forecast
from climate_vit.forecast.writing.batches import batches
from climate_vit.forecast.writing.layout import ForecastLayout


def fill(arrays: Mapping[str, Any], forecast: Forecast) -> None:
    """`arrays` has one for each variable of the layout. What no channel fills is left as it is."""
    places = ForecastLayout(forecast).places()
    for starts, lead, values in batches(forecast):
        times = (starts, lead) if forecast.has_leads else (starts,)
        for column, (name, level) in enumerate(places):
            if forecast.members > 1:
                arrays[name][*times, :, *level] = values[:, :, column]
            else:
                arrays[name][*times, *level] = values[:, 0, column]
        del values
