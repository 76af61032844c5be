"""Simulated waves with WeatherBench 2's channels and layout, to try real sizes. Not weather."""

from collections.abc import Collection
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

LEVELS = np.array([50, 100, 150, 200, 250, 300, 400, 500, 600, 700, 850, 925, 1000])
# In WeatherBench 2's names: the mean, and the size of the weather.
FIELDS: dict[str, tuple[Any, Any]] = {
    "mean_sea_level_pressure": (101_200, 700),
    "2m_temperature": (283, 4),
    "10m_u_component_of_wind": (0, 4),
    "10m_v_component_of_wind": (0, 4),
    "geopotential": (72_000 * np.log(1013 / LEVELS), 500),
    "temperature": (210 + LEVELS / 13, 3),
    "u_component_of_wind": (15 - LEVELS / 80, 7),
    "v_component_of_wind": (0 * LEVELS, 7),
    "specific_humidity": (8e-3 * (LEVELS / 1000) ** 3, 1e-3 * (LEVELS / 1000) ** 3),
}
_VALUES_AT_ONCE = 8 * 10**7


def waves(times: pd.DatetimeIndex, rows: int, names: Collection[str]) -> xr.Dataset:
    """Three drifting waves and a season in each channel."""
    axes: dict[str, Any] = {
        "time": times,
        "level": LEVELS,
        "latitude": np.linspace(-90, 90, rows),
        "longitude": np.arange(2 * rows - 2) * 180 / (rows - 1),
    }
    days = ((times - pd.Timestamp("2020")) / pd.Timedelta("1D")).to_numpy()[:, None, None, None]
    north, east = np.deg2rad(axes["latitude"])[:, None], np.deg2rad(axes["longitude"])
    data = xr.Dataset(coords=axes)
    for number, name in enumerate(names):
        mean, size = FIELDS[name]
        phases = np.random.default_rng(number).uniform(0, 6.3, (3, np.size(mean), 1, 1))
        values = (np.sin(north) * np.cos(days / 58.1)).astype("f4")
        for wave, phase in zip((3, 5, 8), phases, strict=True):
            drifting = np.cos(wave * east - days * wave**0.5 / 4 + phase).astype("f4")
            values = values + drifting * (np.cos(north) * np.cos(wave * north + phase)).astype("f4")
        mean, size = (np.reshape(each, (-1, 1, 1)).astype("f4") for each in (mean, size))
        field = xr.Variable(list(axes), mean + size * values)
        data[name] = field if len(mean) > 1 else field.squeeze("level")
    return data.assign_attrs(simulated="true")


def write_waves(
    store: Path, first: str, last: str, rows: int = 121, names: Collection[str] = tuple(FIELDS)
) -> Path:
    """Every 6 h. A chunk holds all levels of one time."""
    times = pd.date_range(first, last, freq="6h")
    data = waves(times[:1], rows, names)
    encoding: dict[Any, Any] = {
        n: {"chunks": v.shape, "compressors": None} for n, v in data.items()
    }
    encoding["time"] = {"units": "hours since 2020-01-01"}
    data.to_zarr(store, zarr_format=2, encoding=encoding)
    at_once = max(_VALUES_AT_ONCE // sum(field.size for field in data.values()), 1)
    for done in range(1, len(times), at_once):
        waves(times[done : done + at_once], rows, names).to_zarr(store, append_dim="time")
    return store
