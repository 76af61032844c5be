import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st

import climate_vit as cv
from tests.atmosphere import GLOBE, atmosphere, saved
from tests.data import producers
from tests.data.producers import PRODUCERS, SOURCE, assert_is_source


@pytest.mark.parametrize("producer", PRODUCERS)
def test_every_form_gives_the_same_fields(producer, tmp_path):
    producer(SOURCE, tmp_path / "data")
    before = set(tmp_path.rglob("*"))
    assert_is_source(cv.open_fields(tmp_path / "data"))
    assert set(tmp_path.rglob("*")) == before


def assert_mixture_is_source(chosen, overlap):
    with tempfile.TemporaryDirectory() as folder:
        parts = np.array_split(np.arange(8), len(chosen))
        for n, (producer, part) in enumerate(zip(chosen, parts, strict=True)):
            producer(
                SOURCE.isel(time=slice(part[0], part[-1] + 1 + overlap)), Path(folder) / str(n)
            )
        assert_is_source(cv.open_fields(folder))


def test_mixed_and_overlapping_forms_give_the_same_fields():
    assert_mixture_is_source([producers.cds_old, producers.grib, producers.cmip6], overlap=1)


@pytest.mark.long
@settings(max_examples=6)
@given(st.lists(st.sampled_from(PRODUCERS), min_size=2, max_size=3), st.integers(0, 2))
def test_any_mixture_of_forms_gives_the_same_fields(chosen, overlap):
    assert_mixture_is_source(chosen, overlap)


def test_opened_fields_are_lazy_and_open_to_themselves(tmp_path):
    producers.ncep(SOURCE, tmp_path)
    fields = cv.open_fields(tmp_path)
    assert fields.z500.chunks
    assert_is_source(cv.open_fields(fields.load()))


def test_a_pattern_is_literal_where_it_exists(tmp_path):
    producers.cds_old(SOURCE, tmp_path / "run [1]")
    assert_is_source(cv.open_fields(f"{tmp_path}/run [1]/old*.nc"))


def test_float32_and_float64_coordinates_are_one_grid(tmp_path):
    data = atmosphere(grid=(40 + np.arange(5) / 10, np.arange(600) / 10), times=2)
    saved(
        data[["msl"]].assign_coords(longitude=data.longitude.astype("float32")), tmp_path / "a.nc"
    )
    saved(data[["t2m"]], tmp_path / "b.nc")
    np.testing.assert_array_equal(cv.open_fields(tmp_path).msl, data.msl)


def test_files_that_disagree_are_both_named(tmp_path):
    saved(SOURCE, tmp_path / "a.nc")
    saved(SOURCE[["t2m"]].isel(time=[3]) + 0.5, tmp_path / "b.nc")
    with pytest.raises(cv.InputError, match=r"a\.nc.*b\.nc.*t2m at 2020-01-01T18"):
        cv.open_fields(tmp_path).load()


def test_final_data_replaces_an_earlier_preliminary_download(tmp_path):
    for name, version, shift in (("a", "0005", 1), ("b", "0001", 0)):
        data = (SOURCE[["t2m"]] + shift).assign_coords(expver=("time", [version] * 8))
        saved(data, tmp_path / f"{name}.nc")
    np.testing.assert_array_equal(cv.open_fields(tmp_path).t2m, SOURCE.t2m)


def test_a_z_without_a_level_gets_a_question(tmp_path):
    path = saved(SOURCE[["z500", "msl"]].rename(z500="z"), tmp_path / "z.nc")
    for variables in (None, ["z500"]):
        with pytest.raises(cv.InputError, match=r"z\.nc.*ground.*data\.rename\.z=z500"):
            cv.open_fields(path, variables=variables)
    assert list(cv.open_fields(path, variables=["msl"])) == ["msl"]
    np.testing.assert_array_equal(cv.open_fields(path, rename={"z": "z500"}).z500, SOURCE.z500)
    assert cv.open_fields(path, rename={"z": "z_surface"}).z_surface.dims == (
        "latitude",
        "longitude",
    )
    with pytest.raises(cv.InputError, match="impossible"):
        cv.open_fields(path, rename={"z": "z850"}).load()


def test_vague_and_unknown_variables_keep_their_names():
    fields = cv.open_fields(SOURCE[["t2m", "msl"]].rename(t2m="air", msl="Mine"))
    assert set(fields) == {"air", "Mine"}


def test_the_accumulation_period_is_part_of_the_name():
    rain = (SOURCE.t2m * 1e-5).assign_attrs(units="m")
    millimetres = (1000 * rain).assign_attrs(units="mm")
    fields = cv.open_fields(xr.Dataset({"tp": rain, "total_precipitation_6hr": millimetres}))
    assert set(fields) == {"tp", "tp6h"}
    np.testing.assert_allclose(fields.tp6h, rain, rtol=1e-6)


def test_forecast_type_grib_fields_stand_at_their_valid_times(tmp_path):
    codes = pytest.importorskip("eccodes", reason="needs the grib extra")
    with (tmp_path / "rain.grib").open("wb") as file:
        for hour in (6, 18):
            for step in (6, 12):
                keys = {"paramId": 228, "stepType": "accum", "stepRange": f"{step - 1}-{step}"}
                values = np.full((13, 24), (hour + step) / 1000)
                producers.write_message(codes, file, pd.Timestamp(2020, 1, 1, hour), values, keys)
    rain = cv.open_fields(tmp_path).tp
    np.testing.assert_array_equal(rain.time, pd.date_range("2020-01-01T12", periods=4, freq="6h"))
    np.testing.assert_allclose(rain[:, 0, 0], [0.012, 0.018, 0.024, 0.030], rtol=1e-5)


def test_statics_lose_their_single_time_and_orography_becomes_geopotential(tmp_path):
    saved(SOURCE[["msl"]], tmp_path / "a.nc")
    ground = xr.full_like(SOURCE.msl.isel(time=[0]), 0.5).drop_attrs()
    saved(
        xr.Dataset({"lsm": ground, "orography": ground[0], "lat2d": ground[0]}), tmp_path / "b.nc"
    )
    fields = cv.open_fields(tmp_path)
    assert {name: array.ndim for name, array in fields.items()} == {
        "msl": 3,
        "lsm": 2,
        "z_surface": 2,
    }
    assert fields.z_surface[0, 0] == pytest.approx(0.5 * 9.80665)


@pytest.mark.parametrize("calendar", ["noleap", "360_day"])
def test_a_model_calendar_is_kept(calendar, tmp_path):
    times = xr.date_range("2000-02-28", periods=8, freq="D", calendar=calendar, use_cftime=True)
    fields = cv.open_fields(saved(SOURCE.assign_coords(time=times), tmp_path / "a.nc"))
    assert list(fields.time.values) == list(times)


def test_model_levels_are_not_taken_for_pressures():
    data = SOURCE.t850.expand_dims(level=[134, 135, 136, 137]).to_dataset(name="t")
    with pytest.raises(cv.InputError, match="axis 'level'"):
        cv.open_fields(data)


@pytest.mark.parametrize(
    "form", ["NETCDF4", "NETCDF3_CLASSIC", "NETCDF3_64BIT", "NETCDF3_64BIT_DATA"]
)
def test_a_truncated_file_is_refused(form, tmp_path):
    path = saved(SOURCE, tmp_path / "cut.nc", format=form, engine="netcdf4")
    assert_is_source(cv.open_fields(path))
    whole = path.read_bytes()
    for kept in (0, 0.02, 0.6, 0.95):
        path.unlink()
        path.write_bytes(whole[: int(kept * len(whole))])
        with pytest.raises(cv.InputError, match=r"cut\.nc"):
            cv.open_fields(tmp_path).load()


def test_a_classic_file_that_lacks_only_its_last_value_is_refused(tmp_path):
    path = saved(SOURCE, tmp_path / "cut.nc", format="NETCDF3_64BIT", unlimited_dims=["time"])
    path.write_bytes(path.read_bytes()[:-4])
    with pytest.raises(cv.InputError, match="truncated"):
        cv.open_fields(path)


@pytest.mark.parametrize("producer", [producers.grib, producers.cds_zip])
def test_a_truncated_grib_or_zip_is_refused(producer, tmp_path):
    producer(SOURCE, tmp_path)
    (path,) = tmp_path.iterdir()
    path.write_bytes(path.read_bytes()[:-150])
    with pytest.raises(cv.InputError, match=path.name):
        cv.open_fields(tmp_path).load()


def test_a_zip_over_the_limit_is_not_unpacked(tmp_path, monkeypatch):
    monkeypatch.setattr("climate_vit.data.readers.sources.MOST_UNPACKED_BYTES", 1000)
    producers.cds_zip(SOURCE, tmp_path)
    with pytest.raises(cv.InputError, match="over the limit"):
        cv.open_fields(tmp_path)


def test_a_packed_store_with_a_lost_chunk_does_not_read_as_its_offset(tmp_path):
    data = SOURCE[["t2m"]]
    data.chunk(time=2).to_zarr(
        tmp_path / "a.zarr", encoding=producers.packing(data), consolidated=False
    )
    (tmp_path / "a.zarr" / "t2m" / "c" / "1" / "0" / "0").unlink()
    with pytest.raises(cv.InputError, match=r"a\.zarr.*t2m.*chunk"):
        cv.open_fields(tmp_path).load()


def test_hectopascals_labelled_as_pascals_are_refused_until_relabelled(tmp_path):
    path = saved(SOURCE.assign(msl=(SOURCE.msl / 100).assign_attrs(units="Pa")), tmp_path / "a.nc")
    with pytest.raises(cv.InputError, match=r"a\.nc: msl .* 2020-01-01T00.*data\.units\.msl"):
        cv.open_fields(path).load()
    assert_is_source(cv.open_fields(path, units={"msl": "hPa"}))


def test_places_that_form_no_grid_are_refused():
    plane = np.ones((3, 4))
    coordinates = {"lat": (("y", "x"), plane), "lon": (("y", "x"), plane)}
    with pytest.raises(cv.InputError, match="form no grid"):
        cv.open_fields(xr.Dataset({"t2m": (("y", "x"), plane)}, coordinates))


def test_two_grids_need_a_common_one(tmp_path):
    saved(SOURCE[["msl"]], tmp_path / "a.nc")
    fine = (np.linspace(-85, 85, 18), np.arange(0, 360, 10.0))
    saved(atmosphere(["t2m"], fine, times=8), tmp_path / "b.nc")
    with pytest.raises(cv.InputError, match=r"two grids.*a\.nc.*b\.nc.*data\.resolution"):
        cv.open_fields(tmp_path)
    np.testing.assert_array_equal(cv.open_fields(tmp_path, resolution=15).latitude, GLOBE[0])


def test_real_ncep_levels(real_data):
    fields = cv.open_fields(real_data / "ncep-levels")
    assert len(fields) == 4 * 17 + 12 + 8
    assert {"u10hPa", "w100", "q300"} <= set(fields)
    with xr.open_dataset(real_data / "ncep-levels" / "hgt_2022_day5.nc") as raw:
        height = raw.hgt.sel(level=500, lat=50, lon=10).values
    np.testing.assert_allclose(fields.z500.sel(latitude=50, longitude=10), 9.80665 * height, 1e-6)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("era5-levels-members", "t500 t850 z500 z850"),
        ("era5-single-level-scalar-time", "t2m"),
        ("regular_gg_pl", "u10"),
        ("uv_on_different_levels", "u400 u500 u700 u850 u1000 v500 v700 v1000"),
    ],
)
def test_real_grib(real_data, name, expected):
    member = 3 if "members" in name else None
    fields = cv.open_fields(real_data / "grib" / f"{name}.grib", member=member).load()
    assert list(fields) == expected.split()
    assert fields.to_array().notnull().all()


@pytest.mark.parametrize(
    ("name", "advice"),
    [
        ("era5-levels-members", "data.member"),
    ],
)
def test_real_grib_that_cannot_be_used_as_it_is(real_data, name, advice):
    with pytest.raises(cv.InputError, match=advice):
        cv.open_fields(real_data / "grib" / f"{name}.grib")
