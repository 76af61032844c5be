"""GRIB on projected and rotated grids."""

import numpy as np
import pytest
import xarray as xr

import climate_vit as cv
from tests.data import regional
from tests.data.regional import TIMES, assert_holds, write_grib

codes = pytest.importorskip("eccodes")

LAMBERT = {
    "gridType": "lambert",
    "Latin1InDegrees": 30,
    "Latin2InDegrees": 60,
    "LoVInDegrees": 340,
}
POLAR = {"gridType": "polar_stereographic", "orientationOfTheGridInDegrees": 315}
MERCATOR = {"gridType": "mercator", "LaDInDegrees": 20}
ROTATED = {
    "gridType": "rotated_ll",
    "latitudeOfSouthernPoleInDegrees": -39.25,
    "longitudeOfSouthernPoleInDegrees": 18,
}
# The function of a domain, its options, and the keys of both editions and of the second alone.
GRIDS = {
    "Lambert": (regional.lambert, {}, LAMBERT, {"LaDInDegrees": 30}),
    "north polar": (
        regional.stereographic,
        {"centre": (90, 0), "step": 200e3},
        POLAR,
        {"LaDInDegrees": 60},
    ),
    "south polar": (
        regional.stereographic,
        {"centre": (-70, 20), "sign": -1},
        POLAR | {"projectionCentreFlag": 128},
        {"LaDInDegrees": -60},
    ),
    "Mercator": (
        regional.mercator,
        {"centre": (5, 179)},
        MERCATOR,
        {"orientationOfTheGridInDegrees": 0},
    ),
    "rotated": (regional.rotated, {}, ROTATED, {}),
}


@pytest.mark.parametrize("edition", [pytest.param(1, marks=pytest.mark.long), 2])
@pytest.mark.parametrize("name", GRIDS)
def test_every_projection_and_scanning_mode_gives_the_same_map(name, edition, tmp_path):
    kind, options, keys, second = GRIDS[name]
    domain = kind(**options, earth="+R=6371229" if edition == 2 else "+R=6367470")
    keys = keys | (second | {"shapeOfTheEarth": 6} if edition == 2 else {})
    modes = (64, 0, 128 + 64 + 32)
    with (tmp_path / "a.grib").open("wb") as file:
        for time, mode in zip(TIMES, modes, strict=True):
            write_grib(codes, file, domain, keys, edition, mode, time, is_along_grid=mode != 0)
    fields = cv.open_fields(tmp_path).load()
    for n in range(len(modes)):
        assert_holds(fields.isel(time=[n]), domain, degrees=2e-3)


@pytest.mark.parametrize(
    ("earth", "keys"),
    [
        ("+ellps=WGS84", {"shapeOfTheEarth": 5}),
        (
            "+R=6.2e6",
            {
                "shapeOfTheEarth": 1,
                "scaleFactorOfRadiusOfSphericalEarth": 0,
                "scaledValueOfRadiusOfSphericalEarth": 6_200_000,
            },
        ),
    ],
)
def test_the_shape_of_the_earth_is_that_of_the_message(earth, keys, tmp_path):
    domain = regional.lambert(earth=earth)
    with (tmp_path / "a.grib").open("wb") as file:
        write_grib(codes, file, domain, LAMBERT | {"LaDInDegrees": 30} | keys, is_along_grid=False)
    assert_holds(cv.open_fields(tmp_path), domain)


def test_a_mercator_grid_that_misses_its_last_point_is_refused(tmp_path):
    with (tmp_path / "a.grib").open("wb") as file:
        write_grib(codes, file, regional.mercator(), MERCATOR | {"LaDInDegrees": 40}, edition=1)
    with pytest.raises(cv.InputError, match="over half a cell"):
        cv.open_fields(tmp_path)


def test_netcdf_made_by_cfgrib_keeps_the_projection_and_the_flag_of_its_winds(tmp_path):
    """The Climate Data Store delivers CERRA so. It calls any wind eastward."""
    domain = regional.lambert()
    with (tmp_path / "a.grib").open("wb") as file:
        write_grib(codes, file, domain, LAMBERT | {"LaDInDegrees": 30, "shapeOfTheEarth": 6})
    parts = [
        xr.load_dataset(
            tmp_path / "a.grib", engine="cfgrib", indexpath="", filter_by_keys={"level": level}
        ).drop_vars("heightAboveGround")
        for level in (2, 10)
    ]
    converted = xr.merge(parts, compat="override")
    assert converted.u10.standard_name == "eastward_wind"
    converted.to_netcdf(tmp_path / "a.nc")
    fields = cv.open_fields(tmp_path / "a.nc")
    assert fields.crs.grid_mapping_name == "lambert_conformal_conic"
    assert_holds(fields, domain)


@pytest.mark.long
@pytest.mark.parametrize(
    ("name", "channel"), [("grids/eta.grb", "t2m"), ("grib/lambert_grid.grib", "nlwrs")]
)
def test_real_lambert_grids_lie_where_eccodes_puts_them(real_data, name, channel):
    field = cv.open_fields(real_data / name, variables=channel)[channel]
    keys = {"cfVarName": channel}
    raw = xr.load_dataset(real_data / name, engine="cfgrib", indexpath="", filter_by_keys=keys)
    np.testing.assert_allclose(field.latitude, raw.latitude, atol=1e-5)
    np.testing.assert_allclose((field.longitude - raw.longitude.values + 180) % 360, 180, atol=1e-5)
    np.testing.assert_array_equal(field[0], raw[channel])
