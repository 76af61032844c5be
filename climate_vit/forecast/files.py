"""Streaming a forecast into a NetCDF file or a Zarr store."""

import errno
from pathlib import Path

import netCDF4
import numpy as np

from climate_vit.data.readers.sources import is_zarr
from climate_vit.errors import InputError
from climate_vit.forecast.layout import ForecastLayout
from climate_vit.outputs import require_space, require_vacant, staged


def check_destination(path: Path, overwrite: bool) -> None:
    if path.suffix not in (".nc", ".zarr"):
        raise InputError(f"--out {path} must end in .nc or .zarr.")
    require_vacant(path, overwrite, is_ours=is_zarr)


def write_forecast(layout: ForecastLayout, path: Path) -> None:
    if not layout.process_group.is_rank_zero:
        layout.fill({})
        return
    require_space(path, layout.stored_bytes, str(path), "Ask for fewer starts or a shorter lead.")
    with staged(path) as stage:
        (_write_zarr if path.suffix == ".zarr" else _write_netcdf)(layout, stage)


def _write_netcdf(layout: ForecastLayout, path: Path) -> None:
    try:
        layout.skeleton().reset_coords().to_netcdf(path, engine="netcdf4")
        with netCDF4.Dataset(path, "a") as file:
            for name in layout.columns:
                dims, chunks = tuple(layout.sizes(name)), layout.chunks(name)
                variable = file.createVariable(
                    name, "f4", dims, chunksizes=chunks, fill_value=np.nan
                )
                variable.setncatts(layout.attributes(name))
                variable.set_var_chunk_cache(size=2**20)
            layout.fill({name: file[name] for name in layout.columns})
            file.setncatts(layout.provenance())
    except RuntimeError as error:
        # HDF5 gives no cause when a write fails; for a file that it could create, that is space.
        if not str(error).startswith("NetCDF: HDF error"):
            raise
        raise OSError(errno.ENOSPC, str(error)) from error


def _write_zarr(layout: ForecastLayout, path: Path) -> None:
    """Format 2, as WeatherBench 2 has it: every reader opens it, and its metadata consolidates."""
    import zarr

    layout.skeleton().reset_coords().to_zarr(path, zarr_format=2, consolidated=False)
    group = zarr.open_group(path, mode="a")
    arrays = {
        name: group.create_array(
            name,
            shape=tuple(layout.sizes(name).values()),
            chunks=layout.chunks(name),
            dtype="float32",
            fill_value=np.nan,
            attributes=layout.attributes(name) | {"_ARRAY_DIMENSIONS": list(layout.sizes(name))},
        )
        for name in layout.columns
    }
    layout.fill(arrays)
    group.attrs.update(layout.provenance())
    zarr.consolidate_metadata(path)
