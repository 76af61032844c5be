"""One atmosphere, written as each producer would write it."""

import zipfile

import numpy as np
import pandas as pd
import pytest
import xarray as xr

from tests.atmosphere import GLOBE, atmosphere, saved
from tests.data.archives import (
    arco,
    as_height,
    from_minus_180,
    jra3q,
    merra2,
    north_first,
    stacked,
    weatherbench2_truth,
)

SOURCE = atmosphere(("msl", "t2m", "z500", "z850", "t500", "t850"), GLOBE, times=8)


def packing(data):
    return {
        name: {
            "dtype": "int16",
            "scale_factor": float(array.max() - array.min()) / 65000,
            "add_offset": float(array.max() + array.min()) / 2,
            "_FillValue": -32767,
        }
        for name, array in data.items()
    }


def cds_old(source, folder):
    data = north_first(stacked(source))
    data = data.assign_coords(
        {axis: data[axis].astype("float32") for axis in ("latitude", "longitude")}
    )
    data.level.attrs["units"] = "millibars"
    for n in range(0, data.sizes["time"], 2):
        part = data.isel(time=slice(n, n + 2))
        encoding = packing(part) | {"time": {"units": "hours since 1900-01-01", "dtype": "int32"}}
        saved(part, folder / f"old{n}.nc", encoding=encoding, format="NETCDF3_64BIT")


def cds_expver(source, folder):
    """Preliminary data comes first, is a little off, and overlaps the final data by one time."""
    data, half = north_first(stacked(source)), source.time[source.sizes["time"] // 2]
    early = data.where(data.time != half, data + 1).where(data.time >= half)
    both = xr.concat([early, data.where(data.time <= half)], pd.Index([5, 1], name="expver"))
    saved(both.transpose("time", "expver", ...), folder / "expver.nc")


def _new(source):
    data = from_minus_180(north_first(stacked(source))).isel(level=[1, 0])
    data = data.rename(time="valid_time", level="pressure_level")
    data.pressure_level.attrs["units"] = "hPa"
    return data.assign_coords(number=0, expver=("valid_time", ["0001"] * source.sizes["time"]))


def cds_new(source, folder):
    saved(_new(source), folder / "new.nc")


def cds_zip(source, folder):
    folder.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(folder / "download.nc", "w", zipfile.ZIP_DEFLATED) as archive:
        for name, part in (("instant", ["msl", "t2m"]), ("../../levels", ["z", "t"])):
            archive.writestr(f"{name}.nc", bytes(_new(source)[part].to_netcdf(engine="netcdf4")))


def grib(source, folder):
    codes = pytest.importorskip("eccodes", reason="needs the grib extra")
    folder.mkdir(parents=True, exist_ok=True)
    numbers = {"msl": 151, "t2m": 167, "z": 129, "t": 130}
    with (folder / "mixed.grib").open("wb") as file:
        for time in source.time.to_index():
            for name, array in north_first(source).sel(time=time).items():
                keys = {"paramId": numbers.get(name) or numbers[name[0]]}
                if name not in numbers:
                    keys |= {"typeOfLevel": "isobaricInhPa", "level": int(name[1:])}
                write_message(codes, file, time, array.values, keys)


def write_message(codes, file, time, values, keys, edition=1):
    message = codes.codes_grib_new_from_samples(f"regular_ll_sfc_grib{edition}")
    geometry = {
        "Ni": 24,
        "Nj": 13,
        "latitudeOfFirstGridPointInDegrees": 90,
        "latitudeOfLastGridPointInDegrees": -90,
        "longitudeOfFirstGridPointInDegrees": 0,
        "longitudeOfLastGridPointInDegrees": 345,
        "iDirectionIncrementInDegrees": 15,
        "jDirectionIncrementInDegrees": 15,
        "dataDate": int(f"{time:%Y%m%d}"),
        "dataTime": 100 * time.hour,
        "bitsPerValue": 16,
    }
    for key, value in (geometry | keys).items():
        codes.codes_set(message, key, value)
    codes.codes_set_values(message, values.astype(float).ravel())
    codes.codes_write(message, file)
    codes.codes_release(message)


def weatherbench1(source, folder):
    data = stacked(source).rename(latitude="lat", longitude="lon")
    for name in data:
        saved(data[[name]], folder / name / f"{name}_2020_15deg.nc")
    saved(data[["z"]].sel(level=500), folder / "geopotential_500" / "z_500hPa_2020.nc")
    saved(data[["t"]].sel(level=850), folder / "temperature_850" / "t_850hPa_2020.nc")


def weatherbench2_layout(source):
    return weatherbench2_truth(source, extras=False)


def weatherbench2(source, folder):
    weatherbench2_layout(source).chunk(time=3).to_zarr(folder / "wb2.zarr", zarr_format=2)


def ncep(source, folder):
    data = north_first(stacked(source)).isel(level=[1, 0]).rename(latitude="lat", longitude="lon")
    data.level.attrs["units"] = "mb"
    # In the mixed calendar of these files, 1948-01-01 is hour 17067072 since 1-1-1.
    hours = (data.time - np.datetime64("1948-01-01")) / np.timedelta64(1, "h") + 17067072
    data = data.assign_coords(time=("time", hours.values, {"units": "hours since 1-1-1 00:00:0.0"}))
    two_metres = xr.DataArray([2.0], dims="level", attrs={"units": "m"})
    files = {
        "hgt": as_height(data.z, "m"),
        "air": data.t.assign_attrs(units="degK"),
        "slp": data.msl.assign_attrs(units="Pascals"),
        "air.2m": data.t2m.expand_dims("level", 1).assign_coords(level=two_metres),
    }
    for name, array in files.items():
        array = array.assign_attrs(missing_value=np.float32(-9.96921e36))
        encoding = {name[:3]: {"_FillValue": None}}
        saved(array.to_dataset(name=name[:3]), folder / f"{name}.2020.nc", encoding=encoding)


def cmip6(source, folder):
    data = stacked(source).rename(level="plev", latitude="lat", longitude="lon")
    data = data.assign_coords(plev=("plev", [50000.00000001, 85000.00000001], {"units": "Pa"}))
    files = {
        "zg": as_height(data.z, "m"),
        "ta": data.t,
        "psl": data.msl,
        "tas": data.t2m.assign_coords(height=((), 2.0, {"units": "m"})),
    }
    for name, array in files.items():
        bounds = (("lat", "bnds"), np.stack([data.lat - 7.5, data.lat + 7.5], 1))
        saved(array.to_dataset(name=name).assign(lat_bnds=bounds), folder / f"{name}_6hr.nc")


def jra(source, folder):
    data = north_first(stacked(source))
    data = data.assign(z=as_height(data.z, "gpm"))
    for axis, units in (("latitude", "degrees_north"), ("longitude", "degrees_east")):
        data[axis].attrs["units"] = units
    data.level.attrs["units"] = "hPa"
    axes = {"time": "initial_time0_hours", "level": "lv_ISBL1"}
    names = {
        "z": "HGT_GDS0_ISBL",
        "t": "TMP_GDS0_ISBL",
        "msl": "PRMSL_GDS0_MSL",
        "t2m": "TMP_GDS0_HTGL",
    }
    saved(
        data.rename(axes | names | {"latitude": "g0_lat_2", "longitude": "g0_lon_3"}),
        folder / "anl.nc",
    )


def home_made(source, folder):
    data = source.assign(
        msl=(source.msl / 100).assign_attrs(units="hPa"),
        t2m=(source.t2m - 273.15).assign_attrs(units="degC"),
    )
    data = xr.concat([data, data.isel(longitude=[0]).assign_coords(longitude=[360.0])], "longitude")
    data = data.isel(time=np.random.default_rng(0).permutation(data.sizes["time"]))
    data = data.transpose("longitude", "time", "latitude")
    saved(data.rename({name: name.upper() for name in data.variables}), folder / "é [1] a=b.NC")
    (folder / "README.md").write_text("notes")


PRODUCERS = [
    *(cds_old, cds_expver, cds_new, cds_zip, grib, weatherbench1, weatherbench2, arco),
    *(ncep, cmip6, merra2, jra, jra3q, home_made),
]


def assert_is_source(fields, source=SOURCE):
    """To the precision of 16-bit packing."""
    assert {name for name in fields if "time" in fields[name].dims} == set(source)
    for axis in ("time", "latitude", "longitude"):
        np.testing.assert_array_equal(fields[axis], source[axis])
    for name, array in source.items():
        assert fields[name].dims == array.dims
        assert fields[name].attrs["units"] == array.attrs["units"]
        tolerance = {"z": 0.5, "m": 0.2, "t": 2e-3}[name[0]]
        np.testing.assert_allclose(fields[name], array, rtol=0, atol=tolerance)
