"""Variables on a reduced Gaussian grid, which are regridded to a regular one as they are read."""

from functools import lru_cache

import numpy as np
import xarray as xr

from climate_vit.data.conventions.horizontal import place_role
from climate_vit.data.conventions.layouts import Hashed
from climate_vit.data.conventions.spellings import REDUCED_GRID
from climate_vit.data.readers.lazy_variables import as_maps
from climate_vit.errors import InputError
from climate_vit.grid.gaussian import GaussianRegridder, ReducedGaussian


def on_regular_grid(
    dataset: xr.Dataset, degrees: float | None, label: str
) -> tuple[xr.Dataset, ReducedGaussian | None]:
    """The dataset at this spacing, or at about its own, and the reduced grid that it was on.

    A dataset on any other grid stays as it is.
    """
    found = _listed_points(dataset) or _points_of_cdo(dataset, label)
    if not (found and (source := reduced_gaussian(found[1], found[2]))):
        return dataset, None
    dim, regridder = found[0], _regridder(source, degrees or source.usual_spacing)
    sizes = dict(zip(regridder.grid.dims, regridder.grid.shape, strict=True))
    maps = {
        name: as_maps(variable, dim, sizes, regridder)
        for name, variable in dataset.data_vars.variables.items()
        if dim in variable.dims and variable.dtype.kind in "fiub" and not place_role(name, variable)
    }
    old = [name for name, each in dataset.variables.items() if place_role(name, each)]
    rest = dataset.drop_vars(old).drop_dims(dim)
    rest = rest.assign_attrs({REDUCED_GRID: str(source)})
    return rest.assign_coords(regridder.grid.coordinates()).assign(maps), source


def reduced_gaussian(latitude: np.ndarray, longitude: np.ndarray) -> ReducedGaussian | None:
    return _reduced_gaussian(Hashed(latitude), Hashed(longitude))


@lru_cache(maxsize=4)
def _reduced_gaussian(latitude: Hashed, longitude: Hashed) -> ReducedGaussian | None:
    return ReducedGaussian.of(latitude.values, longitude.values)


@lru_cache(maxsize=4)
def _regridder(source: ReducedGaussian, degrees: float) -> GaussianRegridder:
    return GaussianRegridder(source, degrees)


def _listed_points(dataset: xr.Dataset) -> tuple[str, np.ndarray, np.ndarray] | None:
    """The dimension, latitudes and longitudes of a list of points, as cfgrib gives one."""
    places = {
        place_role(name, each): each for name, each in dataset.variables.items() if each.ndim == 1
    }
    latitude, longitude = places.get("latitude"), places.get("longitude")
    if latitude is None or longitude is None or latitude.dims != longitude.dims:
        return None
    return str(latitude.dims[0]), latitude.values, longitude.values


def _points_of_cdo(dataset: xr.Dataset, label: str) -> tuple[str, np.ndarray, np.ndarray] | None:
    """The same from cdo's NetCDF, which gives only each row's latitude and number of points."""
    for variable in dataset.data_vars.variables.values():
        names = [variable.attrs.get(f"CDI_grid_{key}") for key in ("latitudes", "reduced_points")]
        if not all(name in dataset.variables for name in names):
            continue
        latitude, counts = (dataset.variables[name].values for name in names)
        if counts.sum() != variable.shape[-1]:
            raise InputError(
                f"{label} holds part of a reduced Gaussian grid, without its longitudes. Give the "
                "GRIB file that it was made from."
            )
        longitude = np.concatenate([np.arange(count) * 360 / count for count in counts])
        return str(variable.dims[-1]), latitude.repeat(counts), longitude
    return None
