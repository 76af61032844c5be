"""Made-up showers: patchy, skewed, and dry about half of the time."""

import numpy as np
import pandas as pd
import xarray as xr
from scipy.ndimage import gaussian_filter

from tests.atmosphere import REGION, forecast_of


def showers(times=40, grid=REGION, start="2020-01-01", freq="6h", name="tp6h", seed=0):
    noise = np.random.default_rng(seed).standard_normal((times, *map(len, grid)))
    smooth = gaussian_filter(noise, (0.5, 1, 1))
    totals = 0.004 * np.maximum(smooth / smooth.std() + 0.2, 0) ** 2
    axes = {
        "time": pd.date_range(start, periods=times, freq=freq, unit="ns"),
        "latitude": grid[0],
        "longitude": grid[1],
    }
    return xr.Dataset({name: (list(axes), totals.astype("float32"), {"units": "m"})}, axes)


def misplaced(truth, starts=slice(0, 20), steps=2, seed=0):
    """The right rain, a cell too far east and of a random strength."""
    perfect = forecast_of(truth, starts, steps)
    random = np.random.default_rng(seed)
    return perfect.roll(longitude=1).map(
        lambda rain: rain * random.lognormal(0, 0.5, rain.shape).astype("float32"), keep_attrs=True
    )
