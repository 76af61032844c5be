"""What files say only in passing, or not at all: fill values, names, and the ends of an axis."""

import netCDF4
import numpy as np
import pytest
import xarray as xr

import climate_vit as cv
from climate_vit.data.assembly.dataset import GriddedDataset
from climate_vit.data.readers.catalogue import open_catalogue
from climate_vit.read_options import ReadOptions
from tests.atmosphere import GLOBE, atmosphere, saved

T2M = atmosphere(["t2m"], GLOBE, 3).t2m.drop_attrs(deep=False)
CELL = (1, 2, 3)


def read_back(folder, stored, name="ozone", **attrs):
    """`stored` goes into the file as it is, with no `_FillValue`."""
    array = T2M.copy(data=stored).assign_attrs(attrs).rename(name)
    path = folder / f"{len(list(folder.iterdir()))}.nc"
    array.to_netcdf(path, encoding={name: {"_FillValue": None}})
    return cv.open_fields(path)[name].values


def assert_missing_at_cell(values):
    assert np.argwhere(np.isnan(values)).tolist() == [list(CELL)]


@pytest.mark.parametrize("name", ["ozone", "t2m"])
@pytest.mark.parametrize(
    ("dtype", "fill"),
    [
        *((code, netCDF4.default_fillvals[code]) for code in ("f4", "f8", "i2", "u2", "i4", "i8")),
        *(("f4", fill) for fill in (1e20, -9e33, -9999, -999.9, np.inf, -np.inf)),
        ("f8", float(np.float32(1e20))),
    ],
)
def test_an_undeclared_fill_value_is_missing(name, dtype, fill, tmp_path):
    stored = T2M.values.astype(dtype)
    stored[CELL] = fill
    assert_missing_at_cell(read_back(tmp_path, stored, name))


def test_the_default_fill_of_packed_integers_is_missing(tmp_path):
    stored = ((T2M.values - 280) * 100).astype("i2")
    stored[CELL] = -32767
    assert_missing_at_cell(read_back(tmp_path, stored, scale_factor=0.01, add_offset=280.0))


def test_a_true_value_that_equals_a_fill_value_stays(tmp_path):
    ramp = np.linspace(-32767, 32767, T2M[0].size).astype("i2").reshape(T2M[0].shape)
    packed = np.stack([ramp] * 3)
    assert np.isfinite(read_back(tmp_path, packed, scale_factor=0.01, add_offset=280.0)).all()
    depths = (packed / 32767 * 9999).astype("f4")
    np.testing.assert_array_equal(read_back(tmp_path, depths), depths)
    dry = np.full_like(packed, -32767)
    dry[CELL] = 32767
    assert np.isfinite(read_back(tmp_path, dry, scale_factor=1e-6, add_offset=0.032767)).all()


@pytest.mark.parametrize(
    ("dtype", "attrs"),
    [
        ("f4", {"valid_range": [150.0, 350.0]}),
        ("f4", {"valid_max": 350.0}),
        ("i2", {"valid_range": np.int16([150, 350]), "scale_factor": 2.0}),
        ("i2", {"valid_range": np.float32([300, 700]), "scale_factor": 2.0}),
    ],
)
def test_a_value_outside_the_valid_range_is_missing(dtype, attrs, tmp_path):
    stored = T2M.values.astype(dtype)
    stored[CELL] = 360
    assert_missing_at_cell(read_back(tmp_path, stored, **attrs))


def test_a_valid_range_in_former_units_is_ignored(tmp_path):
    assert np.isfinite(read_back(tmp_path, T2M.values - 273.15, valid_range=[150.0, 350.0])).all()


@pytest.mark.parametrize(
    ("name", "attrs"),
    [
        ("VAR_2T", {}),
        ("temp", {"short_name": "2t"}),
        ("unknown", {"GRIB_shortName": "2t"}),
        ("field", {"GRIB_paramId": 167}),
        ("field", {"ECMWF_parameter": 167, "ECMWF_local_table": 128}),
        ("var167", {"table": 128}),
        ("param167.128", {}),
    ],
)
def test_attributes_name_a_variable(name, attrs):
    data = T2M.assign_attrs(attrs, units="K").to_dataset(name=name)
    np.testing.assert_array_equal(cv.open_fields(data).t2m, T2M)
    assert list(cv.open_fields(data, rename={name: "mine"})) == ["mine"]


@pytest.mark.parametrize(("name", "short_name"), [("VAR_2T", "2t"), ("rain", "tp")])
def test_a_stored_model_finds_a_variable_by_the_name_in_its_file(name, short_name):
    units = "K" if short_name == "2t" else "mm"
    data = T2M.assign_attrs(short_name=short_name, units=units).to_dataset(name=name)
    catalogue = open_catalogue(data, ReadOptions())
    dataset = GriddedDataset(catalogue, catalogue.pick([name], "the model"))
    np.testing.assert_array_equal(dataset.read(dataset.times)[:, 0], T2M)


def test_attributes_that_were_handed_on_name_nothing():
    t2m = T2M.assign_attrs(GRIB_shortName="2t", units="K")
    assert list(cv.open_fields(xr.Dataset({"t2m": t2m, "heat": t2m}))) == ["heat", "t2m"]
    assert list(cv.open_fields(t2m.to_dataset(name="t2m_anomaly"))) == ["t2m_anomaly"]
    assert list(cv.open_fields(t2m.assign_attrs(units="W").to_dataset(name="heat"))) == ["heat"]
    other_table = T2M.assign_attrs(table=2).to_dataset(name="var167")
    assert list(cv.open_fields(other_table)) == ["var167"]


def test_a_rollout_that_lacks_a_channel_names_the_key_to_rename_one(run, tmp_path, command):
    path = saved(atmosphere().rename(t2m="warmth"), tmp_path / "a.nc")
    result = command("rollout", run, path, "--lead", "6h", "--out", tmp_path / "f.nc")
    assert (result.status, "data.rename.warmth=t2m" in result.err) == (2, True)


@pytest.mark.parametrize(("west", "spacing"), [(0, 7), (-180, 7), (3, 0.7), (0, 13), (-175, 11)])
def test_an_even_axis_need_not_divide_the_globe(west, spacing):
    longitude = west + spacing * np.arange(np.ceil(360 / spacing))
    data = atmosphere(["t2m"], (np.arange(-84.0, 85, 7), longitude), 2)
    fields = cv.open_fields(data.isel(longitude=slice(None, None, -1)))
    np.testing.assert_allclose(fields.longitude, longitude)
    np.testing.assert_array_equal(fields.t2m, data.t2m)


def test_a_named_file_with_nothing_to_read_is_refused_and_a_found_one_is_not(tmp_path):
    good = saved(T2M.to_dataset(name="t2m"), tmp_path / "era5.nc")
    xr.Dataset({"height": ("station", [1.0])}).to_netcdf(tmp_path / "stations.nc")
    T2M.expand_dims(soil=[1, 2]).rename("stl").to_netcdf(tmp_path / "soil.nc")
    for name in ("stations.nc", "soil.nc"):
        with pytest.raises(cv.InputError, match=f"{name} has .* Leave it out"):
            cv.open_fields(good, tmp_path / name)
    (tmp_path / "synop.csv").write_text("station,time,t2m")
    with pytest.raises(cv.InputError, match=r"synop\.csv .* stations goes to evaluate"):
        cv.open_fields(tmp_path / "synop.csv", good)
    assert list(cv.open_fields(tmp_path)) == ["t2m"]
