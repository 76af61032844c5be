"""Made-up lows on known paths."""

import numpy as np
import pandas as pd
import xarray as xr

RADIUS = 6371.0


def globe(spacing, poles=True):
    latitude = np.arange(-90 if poles else spacing / 2 - 90, 90.001, spacing)
    return latitude, np.arange(0, 360, spacing)


def great_circle_km(lat_a, lon_a, lat_b, lon_b):
    """By the haversine, so as not to share the product's code."""
    lat_a, lon_a, lat_b, lon_b = map(np.radians, (lat_a, lon_a, lat_b, lon_b))
    half = np.sin((lat_b - lat_a) / 2) ** 2
    half = half + np.cos(lat_a) * np.cos(lat_b) * np.sin((lon_b - lon_a) / 2) ** 2
    return 2 * RADIUS * np.arcsin(np.sqrt(half.clip(0, 1)))


def storm(path, grid, depths=3000.0, size=450.0, freq="6h"):
    """A round low at each (latitude, longitude) in turn, with 30 m/s of wind at `size` km."""
    centres = np.array(path, dtype=float)[:, :, None, None]
    distance = great_circle_km(centres[:, 0], centres[:, 1], grid[0][:, None], grid[1]) / size
    bell = np.exp(-(distance**2) / 2)
    dims = ("time", "latitude", "longitude")
    fields = {
        "msl": (101_000 - np.reshape(depths, (-1, 1, 1)) * bell, "Pa"),
        "u10": (18 * distance * bell * np.exp(0.5), "m s**-1"),
        "v10": (24 * distance * bell * np.exp(0.5), "m s**-1"),
    }
    time = pd.date_range("2022-02-18", periods=len(path), freq=freq, unit="ns")
    return xr.Dataset(
        {name: (dims, v.astype("float32"), {"units": u}) for name, (v, u) in fields.items()},
        {"time": time, "latitude": grid[0], "longitude": grid[1]},
    )


def as_forecast(*members):
    """Each record as a member of a forecast from its first time, without lead 0."""
    times = members[0].time.values
    each = [m.isel(time=slice(1, None)).rename(time="prediction_timedelta") for m in members]
    forecast = xr.concat(each, pd.Index(range(len(each)), name="number")) if each[1:] else each[0]
    leads = times[1:] - times[0]
    return forecast.assign_coords(prediction_timedelta=leads).expand_dims(time=times[:1])
