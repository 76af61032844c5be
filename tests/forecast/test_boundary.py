import numpy as np
import pandas as pd
import pytest
import xarray as xr

import climate_vit as cv
from climate_vit.forecast.boundary_zone import BoundaryZone, Sampling
from climate_vit.grid import LatLonGrid
from tests.atmosphere import GLOBE, REGION, atmosphere, forecast_of, saved
from tests.conftest import SPLIT, TINY
from tests.grid.kinds import lambert
from tests.smooth_weather import WORLD, sampled

START, STARTS = "2020-01-25T12", "2020-01-25/2020-01-26"
HOURS = np.timedelta64(1, "h")


@pytest.fixture(scope="module")
def perfect(weather):
    return forecast_of(weather, slice(94, 106), steps=8)


def test_reanalysis_in_the_boundary_zone_helps_and_is_labelled_everywhere(
    command, run, weather_file, tmp_path
):
    driven = ["--start", STARTS, "--lead=2d", "--boundary", weather_file, "--rim=2"]
    made = command("rollout", run, weather_file, *driven, "--out", tmp_path / "f.nc")
    forecast = xr.load_dataset(tmp_path / "f.nc")
    assert forecast.msl[..., 2:-2, 2:-2].notnull().all()
    assert forecast.msl.count() == forecast.msl[..., 2:-2, 2:-2].size
    compared = ["--compare", run, "--metrics=rmse", "--variables=msl", "--out", tmp_path / "s"]
    scored = command("evaluate", tmp_path / "f.nc", weather_file, *compared)
    texts = [(tmp_path / "s" / name).read_text() for name in ("report.html", "scores.csv")]
    for text in (made.err, forecast.title, scored.out, scored.err, *texts):
        assert "future information" in text
    table = pd.read_csv(tmp_path / "s" / "scores.csv").query("lead_hours == 48 & variable == 'msl'")
    rmse = table.set_index("model").value
    assert rmse["forecast"] < 0.7 * rmse["tiny"]
    inside = xr.load_dataset(weather_file).isel(latitude=slice(2, -2), longitude=slice(2, -2))
    expected = cv.evaluate("persistence", inside, STARTS, lead="2d").rmse.sel(variable="msl")
    assert rmse["persistence"] == pytest.approx(float(expected[0, 0, -1]))


def test_a_forecast_drives_as_the_same_values_from_reanalysis_do(model, weather, perfect):
    expected = model.rollout(weather, STARTS, "1d", boundary="reanalysis")
    other = perfect.isel(time=slice(0, None, 3), latitude=slice(None, None, -1))
    other["msl"] = (other.msl.astype(float) / 100).assign_attrs(units="hPa")
    driven = model.rollout(weather.sel(time=slice("2020-01-26")), STARTS, "1d", boundary=other)
    xr.testing.assert_allclose(driven, expected, rtol=1e-6)
    assert "future" not in driven.title


def test_values_between_leads_are_linear_in_time(model, weather, perfect):
    run = perfect.sel(time=[START])
    sparse = run.isel(prediction_timedelta=[1, 3])
    begun = weather.sel(time=[START]).expand_dims(prediction_timedelta=[0 * HOURS])
    filled = xr.concat([begun, sparse], "prediction_timedelta")
    filled = filled.interp(prediction_timedelta=run.prediction_timedelta[:4])
    ours, expected = (model.rollout(weather, START, "1d", boundary=b) for b in (sparse, filled))
    xr.testing.assert_allclose(ours, expected, rtol=1e-6)


def test_a_global_model_drives_a_region_without_reading_the_future(tmp_path):
    data, keys = atmosphere(grid=GLOBE, times=120), [*TINY, *SPLIT, "train.steps=4"]
    world = cv.train(data, [*keys, "data.resolution=30"], out=tmp_path / "world")
    part = cv.train(data, [*keys, "data.region=[-45,45,-60,60]"], out=tmp_path / "part")
    past = saved(data.sel(time=slice(START)), tmp_path / "past.nc")
    world.rollout_to(tmp_path / "world.nc", past, lead="1d")
    stored, run = (
        part.rollout(past, lead="1d", boundary=tmp_path / name, rim=1)
        for name in ("world.nc", "world")
    )
    xr.testing.assert_allclose(stored, run)
    assert abs(run.msl - part.rollout(past, lead="1d").msl).max() > 1
    with pytest.raises(cv.InputError, match="this one is global"):
        world.rollout(past, boundary="reanalysis")


def test_members_share_a_boundary_and_differ_inside(ensemble, weather):
    free, driven = (
        ensemble.rollout(weather, START, "1d", boundary=b) for b in (None, "reanalysis")
    )
    assert 0 < driven.msl.std("number").mean() < free.msl.std("number").mean()


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda b: b.drop_vars("t2m"), "lacks t2m"),
        (lambda b: b.isel(prediction_timedelta=slice(0, 2)), "misses 2020-01-26T06"),
        (lambda b: b.isel(prediction_timedelta=[0, 7]), "misses 2020-01-26T00"),
        (lambda b: b.sel(time=slice("2020-01-26", None)), "begins at"),
        (lambda b: b.isel(longitude=slice(1, None)), "misses 11 of the"),
        (lambda b: b.assign(msl=b.msl.where(b.latitude != 41)), "misses msl in 13"),
    ],
)
def test_a_boundary_that_misses_something_is_refused(
    model, weather, perfect, tmp_path, spoil, cause
):
    with pytest.raises(cv.InputError, match=cause):
        model.rollout_to(tmp_path / "f.nc", weather, START, "1d", boundary=spoil(perfect))
    assert not list(tmp_path.iterdir())


def test_reanalysis_must_reach_the_last_lead_and_the_zone_leave_an_interior(model, weather):
    with pytest.raises(cv.InputError, match="at 2020-01-31T00"):
        model.rollout(weather, boundary="reanalysis")
    with pytest.raises(cv.InputError, match="leave an interior"):
        model.rollout(weather, START, boundary="reanalysis", rim=6)


def test_a_plane_survives_sampling_across_longitude_0_and_extension():
    source, rim = LatLonGrid(*GLOBE), BoundaryZone(LatLonGrid(*REGION), 2)
    planes = [
        3 * grid.latitude[:, None] + (grid.longitude + 180) % 360 for grid in (source, rim.grid)
    ]
    values = Sampling(source, rim, "globe")(planes[0][None], np.array([False]))
    np.testing.assert_allclose(rim.extended(values)[0], planes[1], rtol=1e-6)


def test_a_global_forecast_drives_a_projected_region_as_its_own_reanalysis_does(tmp_path):
    grid = lambert(step=150e3, shape=(12, 14))
    data = sampled(grid, 120)
    keys = [*TINY, *SPLIT, "train.steps=2", "data.variables=[t2m,msl]"]
    model = cv.train(data, keys, out=tmp_path / "run")
    world = forecast_of(sampled(WORLD, 8), slice(3, 4), 4)
    start = "2020-01-01T18"
    driven, perfect, free = (
        model.rollout(data, start, "1d", boundary=given) for given in (world, "reanalysis", None)
    )
    np.testing.assert_allclose(driven.t2m, perfect.t2m, atol=0.03)
    assert abs(driven.t2m - free.t2m).max() > 1
    with pytest.raises(cv.InputError, match=r"misses \d+ of the boundary zone's 120 cells"):
        model.rollout(data, start, "1d", boundary=world.sel(latitude=slice(0, 52)))
