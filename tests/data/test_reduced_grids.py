"""Reduced Gaussian grids, as GRIB, cfgrib's and cdo's NetCDF have them."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

import climate_vit as cv
from climate_vit.grid import LatLonGrid
from climate_vit.grid.gaussian import GaussianRegridder, ReducedGaussian
from tests.atmosphere import saved
from tests.conftest import SPLIT, TINY


def octahedral(number):
    """The points' latitudes, longitudes and shares of the globe, from the north."""
    sines, weights = np.polynomial.legendre.leggauss(2 * number)
    counts = 20 + 4 * np.minimum(np.arange(2 * number), np.arange(2 * number)[::-1])
    longitude = np.concatenate([np.arange(count) * 360 / count for count in counts])
    latitude = np.rad2deg(np.arcsin(sines[::-1]))
    return latitude.repeat(counts), longitude, (weights / counts / 2).repeat(counts)


def smooth(latitude, longitude):
    north, east = np.deg2rad(latitude), np.deg2rad(longitude)
    return 280 + 10 * np.sin(north) + 8 * np.cos(north) * np.sin(east - 1)


def as_cfgrib(latitude, longitude, values):
    """Of (time, point) values."""
    attrs = {"units": "K", "GRIB_gridType": "reduced_gg"}
    times = pd.date_range("2020-01-01", periods=len(values), freq="6h")
    places = {"latitude": ("values", latitude), "longitude": ("values", longitude)}
    return xr.Dataset({"t2m": (("time", "values"), values, attrs)}, {"time": times, **places})


def area_mean(array):
    areas = LatLonGrid(array.latitude.values, array.longitude.values).areas
    return float((array.values.astype(float) * areas).mean())


@given(st.sampled_from([4, 9, 16]), st.sampled_from([None, 22.5, 30, 36]), st.integers(0, 99))
def test_the_area_mean_of_any_field_is_conserved(number, degrees, seed):
    latitude, longitude, shares = octahedral(number)
    random = np.random.default_rng(seed)
    values, order = random.normal(280, 10, len(shares)), random.permutation(len(shares))
    source = ReducedGaussian.of(latitude[order], longitude[order] - 360 * (seed % 2))
    regridder = GaussianRegridder(source, degrees or source.usual_spacing)
    maps = regridder(values[None, order]).astype(float)
    assert (maps * regridder.grid.areas).mean() == pytest.approx(values @ shares, abs=1e-4)


@pytest.mark.parametrize(("number", "degrees"), [(32, 3), (96, 1), (320, 0.25)])
def test_the_default_is_the_usual_spacing_of_such_a_grid(number, degrees):
    source = ReducedGaussian.of(*(each.astype(np.float32) for each in octahedral(number)[:2]))
    assert (str(source), source.usual_spacing) == (f"O{number}", degrees)


def test_values_stay_in_place_in_any_region_and_resolution():
    latitude, longitude, _ = octahedral(32)
    data = as_cfgrib(latitude, longitude, smooth(latitude, longitude)[None])
    for keys, shape in (({}, (61, 120)), ({"resolution": 5, "region": "30,60,-20,20"}, (7, 9))):
        t2m = cv.open_fields(data, **keys).t2m[0]
        assert t2m.shape == shape
        # A cell at a pole has the value of the nearest row, 2° away.
        assert abs(t2m - smooth(t2m.latitude, t2m.longitude))[1:-1].max() < 0.15
    with pytest.raises(cv.InputError, match="finer than the reduced Gaussian grid O32"):
        cv.open_fields(data, resolution=1)


@pytest.mark.parametrize("fill", [np.nan, -9999])
def test_a_missing_point_spoils_only_the_cells_that_it_touches(fill):
    latitude, longitude, _ = octahedral(32)
    values = smooth(latitude, longitude)
    point = np.argmin(np.hypot(latitude - 10, longitude - 100))
    values[point] = fill
    t2m = cv.open_fields(as_cfgrib(latitude, longitude, values[None])).t2m[0].load()
    missing = t2m.where(t2m.isnull(), drop=True)
    assert 1 <= missing.size == t2m.isnull().sum() <= 4
    assert abs(missing.latitude - latitude[point]).max() < 3
    assert abs(missing.longitude - longitude[point]).max() < 3
    assert t2m.min() > 260


def test_a_part_of_the_globe_gives_that_region():
    latitude, longitude, _ = octahedral(48)
    longitude = (longitude + 180) % 360 - 180
    inside = (abs(latitude - 50) < 12) & (abs(longitude) < 21)
    places = latitude[inside], longitude[inside]
    t2m = cv.open_fields(as_cfgrib(*places, smooth(*places)[None])).t2m[0]
    assert t2m.shape[0] in (11, 12, 13)
    assert t2m.shape[1] in (21, 23)
    assert t2m[:, 2:-2].notnull().all()
    assert abs(t2m - smooth(t2m.latitude, t2m.longitude)).max() < 0.25


def test_cdos_form_gives_the_same_as_cfgribs(tmp_path):
    latitude, longitude, _ = octahedral(8)
    listed = as_cfgrib(latitude, longitude, smooth(latitude, longitude)[None])
    rows, counts = (each[::-1] for each in np.unique(latitude, return_counts=True))
    by_rows = listed.reset_coords(drop=True).rename(values="rgrid")
    by_rows = by_rows.assign_coords(lat=rows, reduced_points=counts)
    by_rows.t2m.attrs = {"CDI_grid_latitudes": "lat", "CDI_grid_reduced_points": "reduced_points"}
    first, second = saved(listed, tmp_path / "a.nc"), saved(by_rows, tmp_path / "b.nc")
    xr.testing.assert_equal(cv.open_fields(first), cv.open_fields(second))


def test_it_is_said_and_the_model_keeps_its_grid_for_other_data(tmp_path, command):
    def data(number):
        latitude, longitude, _ = octahedral(number)
        values = smooth(latitude, longitude + 7 * np.arange(120)[:, None])
        return saved(as_cfgrib(latitude, longitude, values), tmp_path / f"o{number}.nc")

    keys = *TINY, *SPLIT, "train.steps=2", "data.audit=false"
    result = command("train", data(6), *keys, "--out", tmp_path / "run")
    assert result.err.count("reduced Gaussian grid O6") == 1
    assert "data.resolution=15" in command("inspect", tmp_path / "run").out
    forecast = cv.load(tmp_path / "run").rollout(data(12), "2020-01-25", "6h", audit=False)
    assert forecast.t2m.shape[-2:] == (13, 24)


@pytest.mark.parametrize("name", ["grids/O32_global.grib2", "grib/reduced_gg.grib"])
def test_real_grib_keeps_its_gaussian_mean(name, real_data):
    with pytest.importorskip("eccodes").FileReader(str(real_data / name)) as reader:
        message = next(reader)
        counts, values = message["pl"], message.data
    shares = (np.polynomial.legendre.leggauss(len(counts))[1] / counts / 2).repeat(counts)
    (field,) = cv.open_fields(real_data / name).values()
    assert area_mean(field) == pytest.approx(values @ shares, abs=1e-4)
