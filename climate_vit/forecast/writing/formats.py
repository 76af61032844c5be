"""The choice of a writer by the output's name and layout."""

from collections.abc import Callable
from pathlib import Path

from climate_vit.data.forecasts.base import Forecast
from climate_vit.data.readers.sources import is_zarr
from climate_vit.errors import InputError
from climate_vit.forecast.writing.netcdf import write_netcdf
from climate_vit.forecast.writing.valid_time import write_by_valid_time
from climate_vit.forecast.writing.zarr_store import write_zarr
from climate_vit.options import FLAG
from climate_vit.outputs import is_model
from climate_vit.outputs.destination import Destination, paths_in

Writer = Callable[[Forecast, Destination], None]

_GRIB_SUFFIXES = (".grib2", ".grb2", ".grib", ".grb")
_WRITERS: dict[str, Writer] = {".nc": write_netcdf, ".zarr": write_zarr}


def writer_for(path: Path, layout: str) -> Writer:
    if layout == "valid-time":
        if path.suffix in (".zarr", *_GRIB_SUFFIXES):
            raise InputError(
                f"{FLAG.out} {path}: the valid-time layout is NetCDF. Name a .nc file or a folder."
            )
        return write_by_valid_time
    if path.suffix in _GRIB_SUFFIXES:
        return _grib_writer(path)
    if path.suffix not in _WRITERS:
        raise InputError(f"{FLAG.out} {path} must end in .nc or .zarr, or in .grib2 for GRIB 2.")
    return _WRITERS[path.suffix]


def _grib_writer(path: Path) -> Writer:
    try:
        from climate_vit.forecast.writing.grib import write_grib
    except ImportError as error:
        raise InputError(
            f"{FLAG.out} {path} needs a package that is not installed ({error}). Install "
            "climate-vit with the extra `grib`."
        ) from error
    return write_grib


def forecast_destination(
    path: Path, overwrite: bool, inputs: object = (), boundary: object = None
) -> Destination:
    """A forecast may replace one in a folder of data, but not in a folder of boundary conditions.

    Forecasts among data are passed over, whereas every file of a boundary is read.
    """
    folders = [p for p in paths_in(boundary) if p.is_dir() and not (is_model(p) or is_zarr(p))]
    return Destination(path, "rollout", overwrite, [inputs, boundary, [f / "**" for f in folders]])
