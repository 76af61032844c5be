"""CF files on projected and curvilinear grids, however they are spelt, hold the same atmosphere."""

import numpy as np
import pyproj
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st

import climate_vit as cv
from climate_vit.data.conventions.axes import find_axes
from climate_vit.grid import CurvilinearGrid, LatLonGrid
from climate_vit.grid.interpolation import Interpolator
from tests.data import regional
from tests.data.regional import MAPPINGS, SPHERE, TIMES, assert_holds, cf_dataset, lambert

DOMAIN = lambert()
MAPPING = MAPPINGS[lambert] | SPHERE
SOURCE = cf_dataset(DOMAIN, MAPPING)
T2M = "air_temperature_2m"
UNPLACED = SOURCE.drop_vars(["lat", "lon"])


def grid_of(fields):
    return find_axes(fields.t2m, "fields").layout.grid


def on_latitudes_and_longitudes(centre):
    axes = {
        "lat": centre[0] + np.arange(-9, 9.1, 0.3),
        "lon": centre[1] + np.arange(-20, 20.1, 0.5),
    }
    places = np.meshgrid(*axes.values(), indexing="ij")
    maps = regional.temperature(*places), *regional.wind(*places)
    variables = {n: (list(axes), m) for n, m in zip(("t2m", "u10", "v10"), maps, strict=True)}
    return xr.Dataset(variables, axes).expand_dims(time=TIMES)


@settings(max_examples=5)
@given(st.floats(35, 62), st.floats(-100, 60), st.floats(-1.5, 1.5), st.floats(-1.5, 1.5))
def test_every_kind_of_grid_gives_the_same_area_mean_point_values_and_true_winds(
    latitude, longitude, north, east
):
    centre, point = (
        (latitude, longitude),
        (np.array([latitude + north]), np.array([longitude + east])),
    )
    datasets = [
        cf_dataset(kind(centre, shape=(44, 48)), mapping | SPHERE)
        for kind, mapping in MAPPINGS.items()
    ]
    datasets += [datasets[0].drop_vars("projection"), on_latitudes_and_longitudes(centre)]

    def window(latitude, longitude):
        """It fades within every domain, and lies off their centres."""
        metres = pyproj.Geod(a=6371e3, f=0).inv(
            *np.broadcast_arrays(longitude, latitude, point[1], point[0])
        )[2]
        return np.exp(-((metres / 250e3) ** 2))

    fine = np.meshgrid(latitude + np.arange(-10, 10, 0.2), longitude + np.arange(-25, 25, 0.3))
    mean = np.average(
        regional.temperature(*fine), weights=window(*fine) * np.cos(np.deg2rad(fine[0]))
    )
    for dataset in datasets:
        fields = cv.open_fields(dataset).isel(time=0).load()
        grid = grid_of(fields)
        weights = grid.areas * window(*grid.places)
        assert np.average(fields.t2m, weights=weights) == pytest.approx(mean, abs=2e-3)
        found = Interpolator(grid, *point).bilinear(fields[["t2m", "u10", "v10"]].to_array().values)
        np.testing.assert_allclose(
            found, [regional.temperature(*point), *regional.wind(*point)], atol=5e-3
        )


def in_kilometres(dataset):
    axes = {dim: (dim, (dataset[dim].values + 4e5) / 1000, {"units": "km"}) for dim in "yx"}
    offsets = {"false_easting": 400.0, "false_northing": 400.0}
    return with_mapping(dataset.assign_coords(axes), MAPPING | offsets)


def with_mapping(dataset, attrs):
    return dataset.assign(projection=((), 0, attrs))


def with_bounds(dataset):
    corners = np.stack(
        [DOMAIN.places(up, right)[0] for up in (-0.5, 0.5) for right in (-0.5, 0.5)], -1
    )
    bounded = dataset.assign_coords(lat=dataset.lat.assign_attrs(bounds="lat_vertices"))
    return bounded.assign(lat_vertices=(("y", "x", "vertices"), corners))


def joined(dataset):
    """xarray repeats plain variables along the axis on which it joins files."""
    parts = [dataset.reset_coords().isel(time=[n]) for n in range(len(TIMES))]
    return xr.concat(parts, "time", data_vars="all")


SPELLINGS = {
    "as it is": lambda d: d,
    "without places": lambda d: d.drop_vars(["lat", "lon"]),
    "without axes": lambda d: d.drop_vars(["y", "x"]),
    "axes that count": lambda d: d.assign_coords(y=np.arange(20), x=np.arange(24)),
    "without a mapping": lambda d: d.drop_vars("projection"),
    "places alone, upside down": lambda d: d.drop_vars(["projection", "y", "x"]).isel(
        y=np.s_[::-1]
    ),
    "places alone, transposed": lambda d: d.drop_vars(["projection", "y", "x"]).transpose(
        "x", "y", ...
    ),
    "reversed": lambda d: d.isel(y=np.s_[::-1], x=np.s_[::-1]),
    "transposed": lambda d: d.transpose("x", "time", "y"),
    "kilometres": lambda d: in_kilometres(d).drop_vars(["lat", "lon"]),
    "places as variables": lambda d: with_bounds(d).reset_coords(),
    "joined": joined,
    "no earth": lambda d: with_mapping(d, MAPPINGS[lambert]),
    "PROJ": lambda d: with_mapping(d, {"proj4": DOMAIN.text}).drop_vars(["lat", "lon"]),
    "WKT": lambda d: with_mapping(d, {"crs_wkt": pyproj.CRS(DOMAIN.text).to_wkt()}),
    "WKT that is none": lambda d: with_mapping(d, MAPPING | {"crs_wkt": "unknown"}),
    "axes named as in HRRR's Zarr": lambda d: (
        d.assign_coords(y=d.y.values, x=d.x.values)
        .rename(y="projection_y_coordinate", x="projection_x_coordinate")
        .transpose("time", "projection_x_coordinate", ...)
    ),
    "COSMO's names": lambda d: d.rename(
        {T2M: "T_2M", "x_wind_10m": "U_10M", "y_wind_10m": "V_10M"}
    ),
    "numbers as text": lambda d: with_mapping(d, MAPPING | {"standard_parallel": "30., 60."}),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_every_spelling_of_a_grid_gives_the_same_fields(spelling, tmp_path):
    SPELLINGS[spelling](SOURCE).to_netcdf(tmp_path / "a.nc")
    fields = cv.open_fields(tmp_path)
    assert list(fields) == ["t2m", "u10", "v10"]
    assert_holds(fields, DOMAIN)
    assert ("crs" in fields.coords) == ("alone" not in spelling and "a mapping" not in spelling)


@pytest.mark.parametrize(
    ("kind", "centre"),
    [
        (regional.stereographic, (88, 10)),
        (regional.mercator, (5, 179)),
        (regional.rotated, (10, 150)),
    ],
)
@pytest.mark.parametrize("without", [["lat", "lon"], ["y", "x"], ["projection"]])
def test_a_grid_may_hold_a_pole_or_cross_the_date_line(kind, centre, without):
    domain = kind(centre)
    assert_holds(
        cv.open_fields(cf_dataset(domain, MAPPINGS[kind] | SPHERE).drop_vars(without)), domain
    )


def test_one_standard_parallel_need_not_be_the_origin():
    domain = regional.Domain("+proj=lcc +lat_1=50 +lat_2=50 +lat_0=40 +lon_0=-20", (50, 10), 60e3)
    dataset = cf_dataset(domain, MAPPING | {"standard_parallel": 50.0}).drop_vars(["lat", "lon"])
    assert_holds(cv.open_fields(dataset), domain)


def test_fields_that_were_read_are_not_turned_again(tmp_path):
    cv.open_fields(SOURCE).to_netcdf(tmp_path / "a.nc")
    assert_holds(cv.open_fields(tmp_path), DOMAIN)


def test_a_key_for_winds_is_refused_where_no_wind_obeys_it():
    for dataset in (SOURCE, on_latitudes_and_longitudes((50, 10)), UNPLACED[["projection", T2M]]):
        with pytest.raises(cv.InputError, match=r"data\.winds=earth has no effect"):
            cv.open_fields(dataset, winds="earth")
    assert_holds(cv.open_fields(SOURCE, winds="grid"), DOMAIN)


def with_vector(x_name, y_name, **attrs):
    maps = {x_name: SOURCE.x_wind_10m, y_name: SOURCE.y_wind_10m}
    return SOURCE.assign({n: m.drop_attrs(deep=False).assign_attrs(attrs) for n, m in maps.items()})


@pytest.mark.parametrize(
    ("spelt", "attrs", "read"),
    [
        (("vucsh", "vvcsh"), {"units": "s**-1", "GRIB_uvRelativeToGrid": 1}, ("vucsh", "vvcsh")),
        (
            ("x_wind_gust_10m", "y_wind_gust_10m"),
            {"units": "m/s"},
            ("eastward_wind_gust_10m", "northward_wind_gust_10m"),
        ),
    ],
)
def test_other_vectors_are_turned_like_the_wind(spelt, attrs, read):
    fields = cv.open_fields(with_vector(*spelt, **attrs))
    np.testing.assert_allclose([fields[name][0] for name in read], [DOMAIN.u, DOMAIN.v], atol=0.01)
    again = cv.open_fields(fields.load())
    np.testing.assert_array_equal(again[read[0]], fields[read[0]])


def test_a_vector_that_does_not_say_what_it_follows_is_named(capsys):
    silent = with_vector("AUMFL_S", "AVMFL_S", units="N m-2")
    np.testing.assert_array_equal(cv.open_fields(silent).AUMFL_S, silent.AUMFL_S)
    assert "AUMFL_S, AVMFL_S look like components" in capsys.readouterr().err
    np.testing.assert_allclose(cv.open_fields(silent, winds="grid").AVMFL_S[0], DOMAIN.v, atol=0.01)


def test_a_direction_with_gribs_flag_is_named_as_not_turned(capsys):
    direction = SOURCE[T2M].assign_attrs(units="Degree true", GRIB_uvRelativeToGrid=1)
    np.testing.assert_array_equal(cv.open_fields(SOURCE.assign(wdir10=direction)).wdir10, direction)
    assert "wdir10 is not turned" in capsys.readouterr().err


@pytest.mark.filterwarnings("ignore:.*lost in conversion to CF")
@pytest.mark.parametrize(
    ("text", "centre"),
    [
        ("+proj=somerc +lat_0=46.95 +lon_0=7.44 +x_0=2600000 +y_0=1200000", (47, 9)),
        ("+proj=lcc +lat_1=46.8 +lat_0=46.8 +lon_0=2.3 +k_0=0.99", (50, 10)),
        ("+proj=sterea +lat_0=52.16 +lon_0=5.39 +k=0.9999079", (52, 6)),
        ("+proj=laea +lat_0=52 +lon_0=10 +x_0=4321000 +y_0=3210000", (55, 0)),
    ],
)
def test_wkt_places_the_cells_where_cfs_attributes_say_less(text, centre, tmp_path):
    """CF has no skew angle, no scale for a cone, and no oblique stereographic projection."""
    domain = regional.Domain(text, centre, 2e3, earth="+ellps=bessel")
    dataset = cf_dataset(domain, pyproj.CRS(domain.text).to_cf()).drop_vars(["lat", "lon"])
    kilometres = {dim: (dim, dataset[dim].values / 1000, {"units": "km"}) for dim in "yx"}
    cv.open_fields(dataset.assign_coords(kilometres)).to_netcdf(tmp_path / "a.nc")
    assert_holds(cv.open_fields(tmp_path), domain)


def test_attributes_that_contradict_the_wkt_and_the_places_are_refused():
    attrs = pyproj.CRS(DOMAIN.text).to_cf() | {"longitude_of_central_meridian": -10.0}
    with pytest.raises(cv.InputError, match="over half a cell"):
        cv.open_fields(with_mapping(SOURCE, attrs))


def test_a_projection_may_miss_the_places_by_half_a_cell_and_no_more():
    def moved(cells):
        return with_mapping(SOURCE, MAPPING | {"false_easting": cells * DOMAIN.step})

    assert "crs" in cv.open_fields(moved(0.45)).coords
    with pytest.raises(cv.InputError, match=r"0\.55 cells.*data\.rename\.projection=unused"):
        cv.open_fields(moved(0.55))
    fields = cv.open_fields(moved(0.55), rename={"projection": "unused"})
    assert isinstance(grid_of(fields), CurvilinearGrid)
    assert_holds(fields, DOMAIN)


@pytest.mark.parametrize(
    ("dataset", "cause"),
    [
        (UNPLACED.drop_vars("projection"), "neither a grid mapping nor"),
        (
            with_mapping(UNPLACED, {"grid_mapping_name": "lambert_conformal_conic"}),
            "lacks longitude",
        ),
        (with_mapping(UNPLACED, {"grid_mapping_name": "flat"}), "cannot make a projection 'flat'"),
        (with_mapping(UNPLACED, {"proj4": "+proj=flat"}), "does not understand"),
        (UNPLACED.isel(x=[0, 1, 5, 6]), "has a gap"),
        (SOURCE.drop_vars("projection").isel(x=[0, 2, 1, 3]), "form no grid"),
        (
            SOURCE.drop_vars("projection").assign_coords(lat=SOURCE.lat.where(SOURCE.lat < 50)),
            "missing",
        ),
    ],
)
def test_a_grid_that_cannot_be_placed_is_refused(dataset, cause):
    with pytest.raises(cv.InputError, match=cause):
        cv.open_fields(dataset)


def test_a_projection_that_cf_does_not_know_gives_way_to_the_places(capsys):
    fields = cv.open_fields(with_mapping(SOURCE, {"grid_mapping_name": "rotated_mercator"}))
    assert_holds(fields, DOMAIN)
    assert "placed by their latitudes and longitudes alone" in capsys.readouterr().err


def test_winds_follow_x_and_y_even_where_those_descend_and_run_westwards():
    domain = regional.stereographic((70, 135))
    dataset = cf_dataset(domain, {}).drop_vars("projection").isel(y=np.s_[::-1])
    assert_holds(cv.open_fields(dataset), domain)


def test_mercator_may_give_its_places_along_its_axes():
    domain = regional.mercator()
    places = {"lat": ("y", domain.latitude[:, 0]), "lon": ("x", domain.longitude[0])}
    fields = cv.open_fields(
        cf_dataset(domain, MAPPINGS[regional.mercator] | SPHERE).assign_coords(places)
    )
    assert fields.crs.grid_mapping_name == "mercator"
    assert_holds(fields, domain)


def test_an_earth_that_nothing_confirms_is_warned_of(capsys):
    domain = lambert(earth="+ellps=WGS84")
    assert_holds(
        cv.open_fields(cf_dataset(domain, MAPPINGS[lambert]).drop_vars(["lat", "lon"])), domain
    )
    assert "WGS 84 is taken" in capsys.readouterr().err


def test_places_that_are_a_mesh_are_latitudes_and_longitudes():
    plain = on_latitudes_and_longitudes((50, 10))
    latitude, longitude = xr.broadcast(plain.lat, plain.lon)
    places = {
        "latitude": (("j", "i"), latitude.values),
        "longitude": (("j", "i"), longitude.values),
    }
    meshed = plain.drop_vars(["lat", "lon"]).rename(lat="j", lon="i").assign_coords(places)
    assert isinstance(grid_of(cv.open_fields(meshed)), LatLonGrid)
    xr.testing.assert_identical(cv.open_fields(meshed), cv.open_fields(plain))


def test_winds_that_do_not_say_what_they_follow_need_a_key():
    silent = SOURCE.rename(x_wind_10m="u10", y_wind_10m="v10")
    for name in ("u10", "v10"):
        silent[name] = silent[name].drop_attrs(deep=False)
    with pytest.raises(cv.InputError, match=r"data\.winds=grid or data\.winds=earth"):
        cv.open_fields(silent)
    assert list(cv.open_fields(silent, variables="t2m")) == ["t2m"]
    assert_holds(cv.open_fields(silent, winds="grid"), DOMAIN)
    np.testing.assert_array_equal(cv.open_fields(silent, winds="earth").u10, silent.u10)


def test_one_wind_is_turned_with_the_other_from_another_file(tmp_path):
    levels = xr.DataArray([1.0, 2.0], {"pressure": ("pressure", [850, 500], {"units": "hPa"})})
    for name, order in (("x_wind", [0, 1]), ("y_wind", [1, 0])):
        aloft = (SOURCE[f"{name}_10m"] * levels).assign_attrs(units="m/s").isel(pressure=order)
        SOURCE[["projection"]].assign({f"{name}_pl": aloft}).to_netcdf(tmp_path / f"{name}.nc")
    u500 = cv.open_fields(tmp_path, variables="u500", region=[48, 52, 8, 12]).u500
    assert 0 < u500[0].size < DOMAIN.u.size / 4
    expected = 2 * regional.wind(u500.latitude, u500.longitude)[0]
    np.testing.assert_allclose(u500[0], expected, atol=0.01)
    with pytest.raises(cv.InputError, match=r"x_wind_pl is relative to the grid.* needs v"):
        cv.open_fields(tmp_path / "x_wind.nc")


def test_a_turned_wind_is_never_called_by_the_files_name():
    with pytest.raises(cv.InputError, match=r"x_wind_10m .* is read as u10"):
        cv.open_fields(SOURCE, variables="x_wind_10m")
    kept = cv.open_fields(SOURCE, variables="x_wind_10m", rename={"x_wind_10m": "x_wind_10m"})
    np.testing.assert_array_equal(kept.x_wind_10m, SOURCE.x_wind_10m)


def test_a_stored_model_finds_met_norways_variables_under_their_own_names():
    plain = on_latitudes_and_longitudes((50, 10))
    old = {"t2m": "air_temperature_2m", "u10": "x_wind_10m", "v10": "precipitation_amount_acc"}
    for name, units in zip(old, ("K", "m/s", "kg/m^2"), strict=True):
        plain[name].attrs["units"] = units
    fields = cv.open_fields(plain.rename(old), variables=list(old.values()))
    for name, spelt in old.items():
        np.testing.assert_allclose(fields[spelt], plain[name], rtol=1e-6)


def test_the_rain_of_meps_runs_from_its_start():
    rain = xr.DataArray([0.0, 2.0, 5.0], {"time": TIMES}) * xr.ones_like(SOURCE.lat)
    meps = SOURCE.assign(
        precipitation_amount_acc=rain.assign_attrs(units="kg/m^2").expand_dims(
            height0=[0.0], axis=1
        ),
        forecast_reference_time=TIMES[0],
    )
    tp6h = cv.open_fields(meps, variables="tp6h").tp6h
    np.testing.assert_allclose(tp6h.mean(["y", "x"]), [0.002, 0.003], rtol=1e-5)


def test_real_arome_keeps_its_places_and_speeds(real_data):
    path = real_data / "grids" / "AROME_MetCoOp_00_DEF_20160114_subset.nc"
    fields, raw = cv.open_fields(path), xr.load_dataset(path)
    np.testing.assert_allclose(fields.latitude, raw.latitude, atol=1e-5)
    np.testing.assert_allclose(fields.longitude, raw.longitude, atol=1e-5)
    # On a tangent cone, the grid is turned by the sine of its parallel for each degree east.
    turn = np.exp(-1j * np.sin(np.deg2rad(63)) * np.deg2rad(raw.longitude.values - 15))
    expected = (raw.x_wind_10m + 1j * raw.y_wind_10m).values * turn
    np.testing.assert_allclose(fields.u10 + 1j * fields.v10, expected, atol=1e-3)


def test_real_cordex_keeps_its_places(real_data):
    fields = cv.open_fields(real_data / "cordex-iberia")
    with xr.open_dataset(real_data / "cordex-iberia" / "tas.nc") as raw:
        assert fields.t2m.dims == raw.tas.dims
        np.testing.assert_allclose(
            [fields.latitude, fields.longitude], [raw.lat, raw.lon], atol=1e-4
        )
