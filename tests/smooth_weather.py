"""Made-up weather that is known at every place and time, and can be sampled on any grid."""

import numpy as np
import pandas as pd
import xarray as xr

from climate_vit.grid import LatLonGrid

WORLD = LatLonGrid(np.linspace(-90, 90, 91), np.arange(0.0, 360, 2))
ATTRIBUTES = {
    "t2m": {"units": "K"},
    "msl": {"units": "Pa"},
    "u10": {"units": "m s-1", "standard_name": "eastward_wind"},
    "v10": {"units": "m s-1", "standard_name": "northward_wind"},
}


def weather_at(latitude, longitude, step):
    """The wind turns about an axis on the equator, and so blows straight across both poles."""
    north, east, step = np.broadcast_arrays(np.radians(latitude), np.radians(longitude), step)
    return {
        "t2m": 255 + 40 * np.cos(north) ** 2 + 6 * np.cos(north) * np.sin(east - 0.3 * step),
        "msl": 101_000 + 1500 * np.cos(north) * np.cos(east - 0.2 * step),
        "u10": -20 * np.sin(north) * np.cos(east),
        "v10": 20 * np.sin(east),
    }


def as_dataset(grid, fields):
    """(time, row, column) fields, every 6 hours from 2020 on."""
    dims = ("time", *grid.dims)
    variables = {
        name: (dims, values.astype("float32"), ATTRIBUTES[name] | grid.map_attributes)
        for name, values in fields.items()
    }
    count = len(next(iter(fields.values())))
    time = pd.date_range("2020-01-01", periods=count, freq="6h", unit="ns")
    return xr.Dataset(variables, {"time": time, **grid.coordinates()})


def sampled(grid, times=6):
    return as_dataset(grid, weather_at(*grid.places, np.arange(times)[:, None, None]))
