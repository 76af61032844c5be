"""anemoi's data sets, laid out as the versions of anemoi-datasets write them."""

import json
import shutil

import numpy as np
import pytest
import xarray as xr
import zarr

import climate_vit as cv
from climate_vit.data.assembly.dataset import GriddedDataset
from climate_vit.data.readers import anemoi_values
from climate_vit.data.readers.catalogue import open_catalogue
from climate_vit.read_options import ReadOptions
from tests.atmosphere import atmosphere
from tests.data.test_reduced_grids import octahedral, smooth
from tests.data.test_remote import chunks, server, store  # noqa: F401
from tests.grid import kinds

WEATHER = atmosphere(("msl", "t2m", "z500", "z850", "t850"), times=6)
DATES = WEATHER.time.values.astype("datetime64[s]")
NORTH_FIRST = WEATHER.isel(latitude=slice(None, None, -1))
PLACES = [
    each.ravel()
    for each in np.meshgrid(NORTH_FIRST.latitude, WEATHER.longitude % 360, indexing="ij")
]
RAIN = np.random.default_rng(0).uniform(0, 1e-3, (6, 143))
HILLS = np.broadcast_to(np.linspace(0, 9000, 143), (6, 143))


def listed(name):
    return NORTH_FIRST[name].values.reshape(6, -1)


# By the store's names: the values, and MARS's parameter, kind of level and level.
FIELDS = {
    "2t": (listed("t2m"), "2t", "sfc", None),
    "cos_latitude": (HILLS / 9000, None, None, None),
    "insolation": (RAIN * 1000, None, None, None),
    "msl": (listed("msl"), "msl", "sfc", None),
    "sdor": (HILLS / 100, "sdor", "sfc", None),
    "t_137": (listed("t2m"), "t", "ml", 137),
    "t_850": (listed("t850"), "t", "pl", 850),
    "tp": (RAIN, "tp", "sfc", None),
    "z": (HILLS, "z", "sfc", None),
    "z_500": (listed("z500"), "z", "pl", 500),
    "z_850": (listed("z850"), "z", "pl", 850),
}


def written(path, fields, places=PLACES, version="0.5.47", **attrs):
    """`fields` has (date, [member,] cell) values. Version 0.3.10 has no metadata on variables."""
    data = np.stack([values.reshape(6, -1, len(places[0])) for values, *_ in fields.values()], 1)
    data = data.astype(np.float32)
    data[np.isin(DATES, np.array(attrs.get("missing_dates", []), "datetime64[s]"))] = np.nan
    group = zarr.open_group(path, mode="w", zarr_format=3 if version == "variable/1" else 2)
    group.create_array(
        "data", data=data, chunks=(1, len(fields), 1, data.shape[3]), fill_value=np.nan
    )
    arrays = {"dates": DATES, "latitudes": places[0], "longitudes": places[1]}
    for name, values in (arrays | {"mean": np.zeros(len(fields))}).items():
        group.create_array(name, data=values)
    described = {name: rest for name, (_, *rest) in fields.items() if rest[0]}
    group.attrs.update({"variables": list(fields), "frequency": "6h"})
    group.attrs.update(
        old_attributes(described) if version == "0.3.10" else new(described, version)
    )
    group.attrs.update(attrs)
    return path


def old_attributes(described):
    param_level = {}
    for parameter, kind, level in described.values():
        param_level.setdefault(kind, []).append([parameter, level] if level else parameter)
    recipe = {"input": {"join": [{"mars": {}}, {"accumulations": {"param": ["cp", "tp"]}}]}}
    return {"data_request": {"param_level": param_level}, "_create_yaml_config": recipe}


def new(described, version):
    metadata = {"insolation": {"computed_forcing": True}}
    for name, (parameter, kind, level) in described.items():
        mars = {"param": parameter, "levtype": kind} | ({"levelist": level} if level else {})
        metadata[name] = {"mars": mars}
        if version == "variable/1":
            level_type = {"sfc": "surface", "pl": "pressure", "ml": "hybrid"}[kind]
            vertical = {"level_type": level_type, "level": level or 0}
            metadata[name] = {"parameter": {"variable": parameter}, "vertical": vertical}
        if parameter == "tp":
            period = [6, 12] if version == "0.5.16" else ["0h", "6h"]
            metadata[name] |= {"process": "accumulation", "period": period}
    return {"variables_metadata": metadata, "constant_fields": ["cos_latitude", "sdor", "z"]}


def temperature(path, places, **attrs):
    """The store of a smooth field at these places, opened."""
    values = np.tile(smooth(*places), (6, 1))
    return cv.open_fields(written(path, {"2t": (values, "2t", "sfc", None)}, places, **attrs))


def assert_in_place(t2m, tolerance=1e-3):
    assert abs(t2m - smooth(t2m.latitude, t2m.longitude)).max() < tolerance


@pytest.mark.parametrize("version", ["0.3.10", "0.5.16", "0.5.47", "variable/1"])
def test_each_version_gives_the_same_channels_and_statics(version, tmp_path, capsys):
    fields = cv.open_fields(written(tmp_path / "a.zarr", FIELDS, version=version))
    assert set(fields) == {*WEATHER, "tp6h", "z_surface", "sdor"}
    xr.testing.assert_equal(fields[list(WEATHER)], WEATHER)
    np.testing.assert_allclose(fields.tp6h[:, ::-1].values.reshape(6, -1), RAIN, rtol=1e-6)
    assert fields.z_surface.dims == fields.sdor.dims == ("latitude", "longitude")
    assert "insolation (a computed forcing), t_137 on " in capsys.readouterr().err


def test_a_height_is_no_pressure_and_levels_may_be_in_pascals(tmp_path):
    wind = listed("t2m") - 280
    fields = {"u_100": (wind, "u", "hl", 100), "10u_10": (wind, "10u", "sfc", 10)}
    fields |= {"u_50": (wind, "u", "hl", 50), "ua_10000.0": (wind, "ua", "pl", 10000.0)}
    assert set(cv.open_fields(written(tmp_path / "a.zarr", fields))) == {"u100", "u10", "u100hPa"}


def test_levels_of_no_stated_kind_are_pressures_only_where_they_must_be(tmp_path):
    """Up to version 0.5.16 at least, a store that was made from NetCDF has no `levtype`."""
    levels = {"ta_850": 850, "ta_50": 50, "tas_2": 2, "ua_10": 10, "va_10": 10, "va_65": 65}
    fields = {name: (listed("t2m"), name.split("_")[0], "sfc", None) for name in levels}
    metadata = {n: {"mars": {"param": fields[n][1], "levelist": v}} for n, v in levels.items()}
    path = written(tmp_path / "a.zarr", fields, variables_metadata=metadata)
    assert set(cv.open_fields(path)) == {"t850", "t50", "t2m", "u10"}


def test_a_field_that_is_given_twice_must_agree(tmp_path):
    fields = {"2t": FIELDS["2t"], "2t_2": (listed("t2m") + 1, "2t", "hl", 2)}
    with pytest.raises(cv.InputError, match="both give t2m"):
        cv.open_fields(written(tmp_path / "a.zarr", fields)).load()


def test_a_single_date_is_a_state_and_not_a_set_of_constants(tmp_path):
    attrs = {"constant_fields": list(FIELDS), "missing_dates": list(map(str, DATES[1:]))}
    fields = cv.open_fields(written(tmp_path / "a.zarr", FIELDS, **attrs))
    xr.testing.assert_equal(fields[list(WEATHER)], WEATHER.isel(time=[0]))
    assert fields.z_surface.ndim == 2


def test_lost_chunks_that_would_read_as_zeros_are_refused(tmp_path):
    path = written(tmp_path / "a.zarr", FIELDS)
    header = path / "data" / ".zarray"
    header.write_text(header.read_text().replace('"NaN"', "0.0"))
    assert cv.open_fields(path).t2m.equals(WEATHER.t2m)
    (path / "data" / "2.0.0.0").unlink()
    with pytest.raises(cv.InputError, match="lacks 1 of its 6 chunks"):
        cv.open_fields(path)


def test_stated_units_are_converted(tmp_path):
    metadata = {"tp": {"process": "accumulation", "period": ["0h", "1d"], "units": "kg m**-2"}}
    path = written(tmp_path / "a.zarr", {"tp": FIELDS["tp"]}, variables_metadata=metadata)
    assert cv.open_fields(path).tp24h.max() == pytest.approx(RAIN.max() / 1000)


def test_missing_dates_are_gaps(tmp_path, command):
    path = written(
        tmp_path / "a.zarr", FIELDS, missing_dates=["2020-01-01T00:00:00", str(DATES[3])]
    )
    fields = cv.open_fields(path)
    xr.testing.assert_equal(fields[list(WEATHER)], WEATHER.isel(time=[1, 2, 4, 5]))
    assert fields.z_surface.notnull().all()
    (group,) = json.loads(command("inspect", path, "--json").out)["groups"]
    assert (group["step"], group["missing_times"]) == ("6h", 1)


def test_members_are_chosen_by_their_numbers(tmp_path):
    values = listed("t2m")[:, None] + np.arange(3)[:, None]
    metadata = {"2t": {"mars": {"param": "2t", "number": [1, 2, 5]}}}
    path = written(tmp_path / "a.zarr", {"2t": (values, None)}, variables_metadata=metadata)
    np.testing.assert_allclose(cv.open_fields(path, member=5).t2m, WEATHER.t2m + 2)
    with pytest.raises(cv.InputError, match=r"3 ensemble members \(1, 2, 5\)"):
        cv.open_fields(path)


def test_cells_in_any_order_find_their_place_and_absent_ones_are_missing(tmp_path):
    kept = np.random.default_rng(0).permutation(143)[:100]
    t2m = temperature(
        tmp_path / "a.zarr", [each[kept] for each in PLACES], field_shape=[11, 13]
    ).t2m
    assert t2m.shape == (6, 11, 13)
    assert t2m[0].count() == 100
    assert_in_place(t2m)


def test_a_reduced_gaussian_grid_is_regridded(tmp_path):
    t2m = temperature(tmp_path / "a.zarr", octahedral(32)[:2], field_shape=[5248]).t2m
    assert t2m.shape == (6, 61, 120)
    assert_in_place(t2m[:, 1:-1], 0.15)


LAMBERT = kinds.lambert(shape=(9, 12))
PROJ = "+proj=lcc +lat_0=35 +lon_0=-15 +lat_1=35 +lat_2=65 +R=6371229"


@pytest.mark.parametrize(
    "attrs", [{"field_shape": [9, 12]}, {"field_shape": [90, 120]}, {"proj_string": PROJ}]
)
def test_a_projected_grid_keeps_its_cells(attrs, tmp_path):
    fields = temperature(tmp_path / "a.zarr", [each.ravel() for each in LAMBERT.places], **attrs)
    np.testing.assert_allclose(fields.latitude, LAMBERT.places[0], atol=1e-4)
    assert ("crs" in fields.coords) == ("proj_string" in attrs)
    assert_in_place(fields.t2m)


def test_a_box_cut_from_a_projected_grid_needs_its_projection(tmp_path):
    inside = abs(LAMBERT.places[0] - 50) < 2
    places = [each[inside] for each in LAMBERT.places]
    t2m = temperature(tmp_path / "a.zarr", places, proj_string=PROJ).t2m
    assert t2m[0].count() == inside.sum() < t2m[0].size
    assert_in_place(t2m)
    with pytest.raises(cv.InputError, match="no single grid"):
        temperature(tmp_path / "b.zarr", places)


def test_one_grid_nested_in_another_is_refused(tmp_path):
    pairs = zip(LAMBERT.places, octahedral(8), strict=False)
    with pytest.raises(cv.InputError, match="nests one grid in another"):
        temperature(tmp_path / "a.zarr", [np.append(*pair) for pair in pairs], proj_string=PROJ)


def test_winds_on_a_projected_grid_are_not_taken_for_true_ones(tmp_path):
    along = {"10u": np.full((6, 108), 10.0), "10v": np.zeros((6, 108))}
    fields = {name: (values, name, "sfc", None) for name, values in along.items()}
    path = written(tmp_path / "a.zarr", fields, [each.ravel() for each in LAMBERT.places])
    with pytest.raises(cv.InputError, match=r"data\.winds=grid"):
        cv.open_fields(path)
    northward = -10 * np.sin(np.deg2rad(LAMBERT.north_angle))
    np.testing.assert_allclose(cv.open_fields(path, winds="grid").v10[0], northward, atol=0.05)


@pytest.mark.parametrize("marks", ["_build/flags", "_build_flags", "_copy", None])
def test_an_unfinished_store_is_refused(marks, tmp_path):
    path = written(tmp_path / "a.zarr", FIELDS)
    shutil.rmtree(path / "mean")
    if marks:
        flags = zarr.open_group(path).create_array(marks, data=np.array([True, False]))
    with pytest.raises(cv.InputError, match="unfinished"):
        cv.open_fields(path)
    if marks:
        flags[:] = True
        assert cv.open_fields(path).t2m.equals(WEATHER.t2m)


def test_other_layouts_and_stores_at_odds_with_their_dates_are_refused(tmp_path):
    with pytest.raises(cv.InputError, match="in the trajectories one"):
        cv.open_fields(written(tmp_path / "a.zarr", FIELDS, layout="trajectories"))
    zarr.open_array(written(tmp_path / "b.zarr", FIELDS) / "dates").resize((5,))
    with pytest.raises(cv.InputError, match="describes 5 dates"):
        cv.open_fields(tmp_path / "b.zarr")


def test_behind_a_url_each_chunk_is_fetched_once_for_all_variables(server, command, monkeypatch):  # noqa: F811
    monkeypatch.setattr(anemoi_values, "_MOST_BYTES", 2 * 4 * 143 * len(FIELDS))
    written(server.root / "anemoi.zarr", FIELDS)
    url = server.url.rsplit("/", 1)[0] + "/anemoi.zarr"
    dataset = GriddedDataset(catalogue := open_catalogue(url, ReadOptions()), catalogue.channels)
    values = dataset.read(dataset.times)
    np.testing.assert_array_equal(
        values[:, list(map(str, dataset.channels)).index("t2m")], WEATHER.t2m
    )
    assert list(chunks(server).values()) == [1] * 6


def test_the_real_store_equals_the_grib_that_it_was_made_from(real_data):
    pytest.importorskip("eccodes")
    grib = cv.open_fields(real_data / "era5-hourly", step="6h")
    xr.testing.assert_identical(cv.open_fields(real_data / "grids/anemoi-uk.zarr"), grib)
