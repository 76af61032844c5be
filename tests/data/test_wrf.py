"""WRF's own output, on each of its projections."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import climate_vit as cv
from tests.data import regional
from tests.data.regional import TIMES, assert_holds, wrf_dataset

EARTH = {"earth": "+R=6370000"}
DOMAIN = regional.lambert(**EARTH)
LAMBERT = {"MAP_PROJ": 1, "TRUELAT1": 30, "TRUELAT2": 60, "STAND_LON": -20, "MOAD_CEN_LAT": 40}
SOUTHERN_POLE = f"{regional.ROTATED} +o_lat_p=120 +o_lon_p=0 +lon_0=135"
DOMAINS = {
    "Lambert": (DOMAIN, LAMBERT),
    "south polar": (
        regional.stereographic((-87, 0), sign=-1, **EARTH),
        {"MAP_PROJ": 2, "TRUELAT1": -60, "TRUELAT2": 1e20, "STAND_LON": -45},
    ),
    "Mercator": (
        regional.mercator((-10, 179), **EARTH),
        {"MAP_PROJ": 3, "TRUELAT1": 20, "STAND_LON": 0, "CEN_LON": 179},
    ),
    # As WRF's user guide sets the pole: for a centre at 50.75° N, 18° E, and at 30° S, 135° E.
    "rotated": (
        regional.rotated(),
        {"MAP_PROJ": 6, "POLE_LAT": 39.25, "POLE_LON": 180, "STAND_LON": -18},
    ),
    "rotated, southern": (
        regional.Domain(SOUTHERN_POLE, (-30, 135), 0.5),
        {"MAP_PROJ": 6, "POLE_LAT": 60, "POLE_LON": 0, "STAND_LON": 45},
    ),
}


@pytest.mark.parametrize("name", DOMAINS)
def test_each_projection_gives_the_true_places_and_winds(name):
    domain, attrs = DOMAINS[name]
    fields = cv.open_fields(wrf_dataset(domain, **attrs))
    assert "crs" in fields.coords
    assert_holds(fields, domain)


def test_a_run_in_a_file_for_each_time_gives_rain_humidity_and_mass_points(tmp_path, capsys):
    times = pd.date_range(TIMES[0], periods=4, freq="6h")
    for n in range(len(times)):
        wrf_dataset(DOMAIN, times[n : n + 1], **LAMBERT).to_netcdf(tmp_path / f"wrfout_d01_{n}")
    fields = cv.open_fields(tmp_path).load()
    assert "T on the axis 'bottom_top'" in capsys.readouterr().err
    np.testing.assert_array_equal(fields.time, times)
    np.testing.assert_allclose(fields.tp6h[1:], 0.009, rtol=1e-5)  # a bucket is emptied meanwhile
    np.testing.assert_allclose(fields.sh2, 0.02 / 1.02, rtol=1e-6)
    np.testing.assert_allclose(fields.UAH[0, 0], np.arange(24) + 0.5)
    assert fields.z_surface.dims == ("y", "x")


def test_a_cropped_and_thinned_file_keeps_its_place():
    whole = wrf_dataset(DOMAIN, **LAMBERT)
    part = {"south_north": slice(3, 15, 2), "west_east": slice(10, 20, 2)}
    fields = cv.open_fields(whole.isel(part))
    np.testing.assert_allclose(fields.latitude, whole.XLAT.isel(part)[0], atol=1e-4)
    assert "UAH" not in fields


def test_fields_on_pressure_levels_are_read_beside_those_on_model_levels():
    run, dims = wrf_dataset(DOMAIN, **LAMBERT), ("Time", "num_press_levels_stag")
    run["P_PL"] = dims, np.tile([85000.0, 50000.0], (len(TIMES), 1))
    for name, below in (("T_PL", run.T2), ("U_PL", run.U10), ("V_PL", run.V10)):
        run[name] = below.expand_dims({dims[1]: 2}, axis=1)
    fields = cv.open_fields(run, variables=["t500", "u500", "v500"])
    assert_holds(fields.rename(t500="t2m", u500="u10", v500="v10"), DOMAIN)


def test_a_channel_that_is_chosen_by_the_files_name_is_pointed_to():
    with pytest.raises(cv.InputError, match=r"T2 in .* is read as t2m"):
        cv.open_fields(wrf_dataset(DOMAIN, **LAMBERT), variables="T2")
    assert "u10" in cv.open_fields(wrf_dataset(DOMAIN, **LAMBERT), variables="U10")


def test_one_model_level_does_not_pass_for_the_temperature():
    assert "t" not in cv.open_fields(wrf_dataset(DOMAIN, **LAMBERT).isel(bottom_top=[0]))


@pytest.mark.parametrize("wrong", [{"STAND_LON": -10}, {"DX": 70e3}, {"TRUELAT1": 60}])
def test_attributes_that_disagree_with_the_places_are_refused(wrong):
    with pytest.raises(cv.InputError, match="over half a cell"):
        cv.open_fields(wrf_dataset(DOMAIN, **LAMBERT | wrong))


def test_a_moving_nest_is_refused():
    run = wrf_dataset(DOMAIN, **LAMBERT)
    with pytest.raises(cv.InputError, match="moving nest"):
        cv.open_fields(run.assign_coords(XLAT=run.XLAT + xr.DataArray([0, 0, 1], dims="Time")))


def test_real_output_is_turned_by_its_own_angles(real_data):
    path = real_data / "grids" / "wrf_d01_allvars_cropped.nc"
    fields, raw = cv.open_fields(path), xr.load_dataset(path)
    np.testing.assert_allclose(
        [fields.latitude, fields.longitude], [raw.XLAT, raw.XLONG], atol=1e-4
    )
    np.testing.assert_allclose(
        fields.u10, raw.U10 * raw.COSALPHA - raw.V10 * raw.SINALPHA, atol=2e-3
    )
    rain = (raw.RAINC + raw.RAINNC).diff("Time") / 1000
    np.testing.assert_allclose(fields.tp3h[1:], rain, atol=1e-9)
