"""Scores on projected grids, and between them and a globe."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import climate_vit as cv
from climate_vit.verify.report.figures.score_maps import ScoreMaps
from tests.atmosphere import forecast_of
from tests.grid.kinds import AWKWARD, EUROPE, lambert, rotated
from tests.smooth_weather import WORLD, sampled, weather_at

LAMBERT = EUROPE["Lambert"]


def forecast_on(grid, error=0.0):
    return forecast_of(sampled(grid), slice(0, 3), 2, error)


def rmse_of(scores, region="all"):
    return scores.rmse.sel(model="forecast", region=region).max("lead_hours").to_series()


@pytest.mark.parametrize(
    ("forecast", "truth", "scored"),
    [
        (WORLD, LAMBERT, "2° apart"),
        (LAMBERT, WORLD, "2° apart"),
        (WORLD, AWKWARD["Mercator date line"], "2° apart"),
        (EUROPE["curvilinear"], rotated(step=1.2, shape=(30, 30)), "rotated pole"),
        (WORLD, lambert(step=10e3, shape=(12, 12)), "Lambert"),
    ],
)
def test_the_same_weather_on_two_grids_scores_as_perfect_with_regrid(forecast, truth, scored):
    with pytest.raises(cv.InputError, match="regrid"):
        cv.evaluate(forecast_on(forecast), sampled(truth))
    scores = cv.evaluate(forecast_on(forecast), sampled(truth), regrid=True)
    assert scored in scores.attrs["grid"]
    rmse = rmse_of(scores)
    assert rmse.msl < 0.5
    assert rmse[["t2m", "u10", "v10"]].max() < 0.03


@pytest.mark.parametrize("grids", [(WORLD, LAMBERT), (LAMBERT, WORLD)])
def test_a_region_in_the_empty_corner_of_the_box_round_a_projected_grid_is_refused(grids):
    with pytest.raises(cv.InputError, match=r"not covered by the grid, 48x56 \(Lambert"):
        cv.evaluate(forecast_on(grids[0]), sampled(grids[1]), regrid=True, regions=["36,50,-10,10"])


def test_a_regions_error_is_weighted_by_true_areas():
    grid = EUROPE["Mercator"]
    latitude, longitude = grid.places
    error = xr.DataArray(latitude - 40, dims=grid.dims)
    scores = cv.evaluate(forecast_on(grid, error), sampled(grid), regions=["box=42,58,0,20"])
    inside = (np.abs(latitude - 50) <= 8) & (np.abs(longitude - 10) <= 10)
    expected = np.average(error.values**2, weights=inside * np.cos(np.radians(latitude)) ** 2)
    assert rmse_of(scores, "box").t2m == pytest.approx(expected**0.5, rel=1e-4)


@pytest.mark.parametrize("name", ["rotated", "curvilinear"])
def test_stored_scores_draw_their_maps_on_the_same_grid(name, tmp_path):
    grid = EUROPE[name]
    cv.evaluate(forecast_on(grid, 1.0), sampled(grid)).to_netcdf(tmp_path / "scores.nc")
    stored = ScoreMaps(xr.load_dataset(tmp_path / "scores.nc")).grid
    assert type(stored) is type(grid)
    assert stored.matches(grid)


def test_stations_see_the_true_wind_even_at_the_pole():
    grid, truth = AWKWARD["south pole"], sampled(AWKWARD["south pole"])
    latitude, longitude = np.array([-90, -89.8, -80.0]), np.array([0, 120, 45.0])
    rows = [
        pd.DataFrame(
            {"station": list("abc"), "latitude": latitude, "longitude": longitude, "time": time}
            | {f"{n} (m/s)": weather_at(latitude, longitude, 0)[n] for n in ("u10", "v10")}
        )
        for time in truth.time.values
    ]
    scores = cv.evaluate(forecast_on(grid), truth, stations=pd.concat(rows))
    assert scores.station_counts.sel(station_fate="stations used") == 3
    assert scores.station_wind_vector_rmse.sel(station_model="forecast").max() < 0.02
