"""A small made-up atmosphere: drifting waves with weather-like sizes and some noise."""

import numpy as np
import pandas as pd
import xarray as xr

REGION = (np.arange(40.0, 51.0), np.arange(-6.0, 7.0))
GLOBE = (np.linspace(-90, 90, 13), np.arange(0.0, 360.0, 15.0))

FIELDS = {
    "msl": (101_000, 900, "Pa"),
    "t2m": (283, 6, "K"),
    "z500": (54_000, 900, "m**2 s**-2"),
    "z850": (14_000, 500, "m**2 s**-2"),
    "t500": (252, 4, "K"),
    "t850": (275, 5, "K"),
    "u850": (3, 8, "m s**-1"),
    "v850": (0, 6, "m s**-1"),
    "sst": (288, 2, "K"),
}


def atmosphere(names=("msl", "t2m"), grid=REGION, times=80, start="2020-01-01", freq="6h", seed=0):
    """In canonical form."""
    random = np.random.default_rng(seed)
    time = pd.date_range(start, periods=times, freq=freq, unit="ns")
    t = np.arange(times)[:, None, None]
    y = np.linspace(0, 1, len(grid[0]))[:, None]
    x = 2 * np.pi * np.arange(len(grid[1])) / len(grid[1])
    variables = {}
    for name in names:
        mean, size, units = FIELDS[name]
        phase = random.uniform(0, 6, 3)
        values = np.sin(x - 0.3 * t + phase[0]) * np.cos(2 * y + phase[1]) + 2 * (y - 0.5)
        values += 0.5 * np.sin(2 * x + 0.21 * t + 5 * y + phase[2])
        values += 0.02 * random.standard_normal(values.shape)
        dims = ("time", "latitude", "longitude")
        variables[name] = (dims, (mean + size * values).astype("float32"), {"units": units})
    return xr.Dataset(variables, {"time": time, "latitude": grid[0], "longitude": grid[1]})


def forecast_of(truth, starts=slice(0, 20), steps=4, error=0.0):
    """The truth itself, laid out as a forecast, plus `error`."""
    times = truth.time[starts]
    step = (truth.time[1] - truth.time[0]).values
    leads = xr.DataArray(step * np.arange(1, steps + 1), dims="prediction_timedelta")
    picked = truth.rename(time="valid").sel(valid=times + leads).drop_vars("valid")
    with xr.set_options(keep_attrs=True):
        return (picked + error).assign_coords(prediction_timedelta=leads)


def saved(dataset, path, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    dataset.to_netcdf(path, **options)
    return path
