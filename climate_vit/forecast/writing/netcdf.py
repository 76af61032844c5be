"""The writer of a NetCDF file in the WeatherBench 2 layout, and parts that other writers share."""

import errno
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import netCDF4
import numpy as np
import xarray as xr

from climate_vit.data.forecasts.base import Forecast
from climate_vit.forecast.writing.arrays import fill
from climate_vit.forecast.writing.layout import ForecastLayout, global_attributes
from climate_vit.outputs import PARTIAL_PREFIX, require_space
from climate_vit.outputs.destination import Destination

# What a file takes beside its values: a header, one for each variable, and an entry for each chunk.
HEADER_BYTES, VARIABLE_BYTES, INDEX_BYTES = 20_000, 5_000, 80


def write_netcdf(forecast: Forecast, out: Destination) -> None:
    layout = ForecastLayout(forecast)
    skeleton = layout.skeleton()
    chunks = layout.chunk_count * (layout.chunk_bytes + INDEX_BYTES)
    headers = HEADER_BYTES + VARIABLE_BYTES * len(layout.variables)
    require_disk(out, chunks + headers + skeleton.nbytes)
    with out.staged() as path, full_disk_as_os_error(), netCDF4.Dataset(path, "w") as file:
        # `to_netcdf` would import dask.distributed, only to choose a lock.
        with_plain_coordinates(skeleton).dump_to_store(xr.backends.NetCDF4DataStore(file))
        for name in layout.variables:
            attributes = layout.attributes(name, layout.auxiliary_coordinates(name))
            add_variable(file, name, layout.chunks(name), attributes)
        fill(file.variables, forecast)
        file.setncatts(global_attributes(forecast))


def require_disk(out: Destination, size: int) -> None:
    require_space(out.path, size, str(out.path), "Ask for fewer starts or a shorter lead.")


@contextmanager
def full_disk_as_os_error() -> Iterator[None]:
    """HDF5 gives no cause when a write fails; for a file that it could create, that is space."""
    try:
        yield
    except RuntimeError as error:
        if not str(error).startswith("NetCDF: HDF error"):
            raise
        raise OSError(errno.ENOSPC, str(error)) from error
    except PermissionError as error:
        # netCDF says so of any file that it cannot create, but this folder is one that we made.
        if PARTIAL_PREFIX not in str(error.filename):
            raise
        raise OSError(errno.ENOSPC, str(error)) from error


def add_variable(
    file: netCDF4.Dataset, name: str, chunks: Mapping[str, int], attributes: dict[str, Any]
) -> None:
    variable = file.createVariable(
        name, "f4", tuple(chunks), chunksizes=tuple(chunks.values()), fill_value=np.nan
    )
    variable.setncatts(attributes)
    variable.set_var_chunk_cache(size=2**16)


def with_plain_coordinates(skeleton: xr.Dataset) -> xr.Dataset:
    """The coordinates as plain variables, listed in the global attribute that xarray reads.

    xarray never lists the axis `time` there, so that entry tells our file from a user's copy.
    """
    plain = skeleton.reset_coords()
    return plain.assign_attrs(coordinates=" ".join(["time", *map(str, plain.data_vars)]))
