"""Stand-ins for the large archives, with the quirks that their makers' code and readers show.

No archive was contacted. Each function names what it follows.
"""

import numpy as np
import pandas as pd
import xarray as xr

from tests.atmosphere import saved

G = 9.80665
ARCO = "full_37-1h-0p25deg-chunk-1.zarr-v3"
LONG_NAMES = {
    "z": "geopotential",
    "t": "temperature",
    "t2m": "2m_temperature",
    "msl": "mean_sea_level_pressure",
}


def stacked(source):
    """`z` and `t` on a level axis."""
    level = xr.DataArray([500, 850], dims="level", name="level")
    upper = {v: xr.concat([source[f"{v}500"], source[f"{v}850"]], level) for v in "zt"}
    data = xr.Dataset({"msl": source.msl, "t2m": source.t2m, **upper})
    return data.transpose("time", "level", ...)


def north_first(data):
    return data.isel(latitude=slice(None, None, -1))


def from_minus_180(data):
    return data.assign_coords(longitude=(data.longitude + 180) % 360 - 180).sortby("longitude")


def as_height(z, units):
    return (z / G).assign_attrs(units=units)


def land(source):
    mask = (source.latitude > 0) & (source.longitude < 100)
    return mask.astype("float32").drop_attrs()


def weatherbench2_truth(source, extras=True):
    """google-research/weatherbench2: its data guide, and `derived_variables.py`.

    Longitude comes before latitude, and neither levels nor derived variables have units. The
    geostrophic wind is infinite on the equator, and a 24 h total is empty until a day has passed.
    """
    data = stacked(source).rename(LONG_NAMES).drop_attrs()
    if extras:
        rain = 1e-4 * (source.t2m - 283).clip(min=0).drop_attrs()
        with np.errstate(divide="ignore"):
            wind = 1e-4 * data.geopotential / abs(np.sin(np.deg2rad(data.latitude)))
        data = data.assign(
            total_precipitation_6hr=rain,
            total_precipitation_24hr=rain.rolling(time=4).sum(),
            geostrophic_wind_speed=wind.astype("float32"),
            land_sea_mask=land(source),
            geopotential_at_surface=3000 * land(source),
        )
    return data.transpose(..., "longitude", "latitude")


def weatherbench2_hres(truth):
    """A perfect forecast from 00 and 12 UTC. See `PrecipitationAccumulation` in the same file.

    Leads begin at 0. `total_precipitation` runs from the start and does not say so, and the totals
    that are derived from it are empty at leads shorter than their period.
    """
    hours = np.arange(0, 36, 6)
    leads = xr.DataArray(pd.to_timedelta(hours, "h"), dims="prediction_timedelta")
    fields = truth[[*LONG_NAMES.values(), "total_precipitation_6hr"]].rename(time="valid")
    data = fields.sel(valid=truth.time[:-6:2] + leads).drop_vars("valid")
    rain = data.total_precipitation_6hr.where(leads > leads[0])
    data = data.assign(
        total_precipitation=rain.fillna(0).cumsum("prediction_timedelta"),
        total_precipitation_6hr=rain,
        total_precipitation_24hr=rain.rolling(prediction_timedelta=4).sum(),
    )
    data = data.assign_coords(prediction_timedelta=("prediction_timedelta", hours))
    data.prediction_timedelta.attrs["units"] = "hours"
    return data.chunk(time=4, prediction_timedelta=1)


def weatherbench2_climatology(truth):
    """As in the example of `SEEPS` in google-research/weatherbenchX: hours, and 366 days."""
    names = [*LONG_NAMES.values(), "total_precipitation_6hr", "total_precipitation_24hr"]
    mean = truth[names].mean("time")
    rain = mean.total_precipitation_6hr
    mean["total_precipitation_6hr_seeps_threshold"] = 2 * rain
    mean["total_precipitation_6hr_seeps_dry_fraction"] = xr.full_like(rain, 0.5)
    axes = {"hour": [0, 6, 12, 18], "dayofyear": np.arange(1, 367)}
    return mean.expand_dims(axes).chunk(hour=1, dayofyear=61)


def arco(source, folder):
    """google-research/arco-era5, as public readers of its metadata describe it.

    Hours since 1900 are allocated before and after the data, with no chunk written. Static fields
    lie along that axis, one time is one chunk, and the format is Zarr 2 despite the name.
    """
    data = stacked(source).rename(LONG_NAMES)
    data["land_sea_mask"] = land(source).expand_dims(time=source.time).assign_attrs(units="(0 - 1)")
    first, last = source.time.to_index()[[0, -1]]
    day = pd.Timedelta("1D")
    data = north_first(data).reindex(time=pd.date_range(first - day, last + day, freq="6h"))
    for axis, units in (("latitude", "degrees_north"), ("longitude", "degrees_east")):
        data = data.assign_coords({axis: data[axis].astype("float32").assign_attrs(units=units)})
    data.level.attrs = {"long_name": "level", "units": "Hectopascal(hPa)"}
    # The archive gives whole days; a part of this stand-in may begin or end within one.
    data.attrs = {
        "valid_time_start": f"{first:%Y-%m-%dT%H}".removesuffix("T00"),
        "valid_time_stop": f"{last:%Y-%m-%dT%H}".removesuffix("T18"),
        "valid_time_stop_era5t": f"{last + day:%Y-%m-%d}",
        "last_updated": "2020-04-01 01:57:09.123456+00:00",
    }
    encoding = {name: {"chunks": (1, *array.shape[1:])} for name, array in data.items()}
    encoding["time"] = {"units": "hours since 1900-01-01 00:00:00", "dtype": "int64"}
    data.to_zarr(folder / ARCO, zarr_format=2, encoding=encoding, write_empty_chunks=False)


def merra2(source, folder):
    """The units of GEOS's export specifications, and header dumps of `inst3_3d_asm_Np`.

    A file a day with its own time origin, `+` in exponents, levels from the ground up, the ground's
    geopotential at every time, and 1e15 for a missing value.
    """
    data = stacked(source).isel(level=[1, 0])
    ground = (3000 * land(source)).expand_dims(time=source.time).assign_attrs(units="m+2 s-2")
    data = from_minus_180(data.assign(z=as_height(data.z, "m"), PHIS=ground))
    data = data.rename(z="H", t="T", msl="SLP", t2m="T2M")
    data = data.rename(level="lev", latitude="lat", longitude="lon")
    data = data.assign_coords(
        lat=(data.lat - 1e-13).assign_attrs(units="degrees_north"),
        lon=(data.lon - 5.9e-13).assign_attrs(units="degrees_east"),
        lev=data.lev.astype(float).assign_attrs(units="hPa", long_name="vertical level"),
    )
    for day, part in data.groupby(data.time.dt.strftime("%Y-%m-%d")):
        encoding = {name: {"_FillValue": 1e15, "missing_value": 1e15} for name in part}
        encoding["time"] = {"units": f"minutes since {day} 00:00:00", "dtype": "int32"}
        saved(part, folder / f"MERRA2_400.inst3_3d_asm_Np.{day}.nc4", encoding=encoding)


def jra3q(source, folder):
    """NCAR's d640000, as public download scripts and readers name it: a file for each variable.

    The invariant fields have one time, in 1947, and the Gaussian files describe their rows.
    """
    data = stacked(source)
    invariant = land(source).expand_dims(time=[pd.Timestamp("1947-09-01")])
    variables = {
        "hgt-pres-an-ll125": as_height(data.z, "gpm"),
        "tmp-pres-an-ll125": data.t,
        "prmsl-msl-an-ll125": data.msl,
        "tmp2m-hgt-an-gauss": data.t2m,
        "gp-sfc-cn-gauss": (3000 * invariant).assign_attrs(units="m2 s-2"),
    }
    for name, array in variables.items():
        file = north_first(array.to_dataset(name=name)).rename(latitude="lat", longitude="lon")
        if "level" in file.dims:
            file = file.rename(level="pressure_level")
            file.pressure_level.attrs["units"] = "hPa"
        if name.endswith("gauss"):
            file["weight"] = np.cos(np.deg2rad(file.lat))
            file["original_number_of_grid_points_per_latitude_circle"] = 0 * file.lat + 24
        encoding = {"time": {"units": "hours since 1900-01-01 00:00:00"}}
        saved(file, folder / f"jra3q.anl.{name}.nc", encoding=encoding)
