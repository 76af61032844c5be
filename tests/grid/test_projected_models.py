"""Models train and forecast on the producer's cells, and their files open at the right place."""

import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
import torch
import xarray as xr

import climate_vit as cv
from climate_vit.model.network.clock import Clock
from climate_vit.model.weights.transfer import _resampled
from climate_vit.times import Calendar
from tests.conftest import SPLIT, TINY
from tests.data import regional
from tests.data.regional import MAPPINGS, SPHERE
from tests.grid.kinds import AWKWARD, EUROPE

TIMES = pd.date_range("2020-01-01", periods=120, freq="6h")
START, VALID_TIME = "2020-01-26T00", "2020-01-26T06"


def weather_on(kind):
    domain = kind(step=kind().step * 5, shape=(10, 12))
    data = regional.cf_dataset(domain, MAPPINGS[kind] | SPHERE, TIMES)
    for seed, name in enumerate(("air_temperature_2m", "x_wind_10m", "y_wind_10m")):
        data[name].values += np.random.default_rng(seed).normal(size=data[name].shape)
    return domain, data


def trained(data, folder):
    cv.train(data, [*TINY, *SPLIT, "train.steps=2", "train.rollout=1"], out=folder / "run")
    return cv.Forecaster.load(folder / "run")


@pytest.mark.parametrize("without", [[], ["projection"]], ids=["projected", "curvilinear"])
def test_a_forecast_keeps_the_cells_and_is_scored_by_their_true_areas(without, tmp_path):
    domain, data = weather_on(regional.stereographic)
    data = data.drop_vars(without)
    model = trained(data, tmp_path)
    model.rollout_to(tmp_path / "forecast.nc", data, start=START, lead="6h")

    forecast = xr.load_dataset(tmp_path / "forecast.nc").squeeze()
    assert forecast.t2m.dims == forecast.latitude.dims == ("y", "x")
    np.testing.assert_allclose(forecast.latitude, domain.latitude, atol=1e-5)
    if not without:
        np.testing.assert_allclose(forecast.x, domain.x)
        assert forecast[forecast.t2m.grid_mapping].grid_mapping_name == "polar_stereographic"

    squared = (forecast.u10.values - cv.open_fields(data).u10.sel(time=VALID_TIME).values) ** 2
    areas = (1 + np.sin(np.deg2rad(domain.latitude))) ** 2  # the projection's scale, squared
    scores = cv.evaluate(tmp_path / "forecast.nc", data, start=START, lead="6h")
    rmse = scores.rmse.sel(variable="u10", region="all").isel(model=0).item()
    assert rmse == pytest.approx(np.average(squared, weights=areas) ** 0.5, rel=1e-4)
    assert rmse != pytest.approx(squared.mean() ** 0.5, rel=1e-3)


def test_the_sun_stands_highest_over_the_cell_where_it_is_noon():
    grid, equinox = AWKWARD["Mercator date line"], pd.Timestamp("2020-03-20T00:20")
    time = torch.tensor([int(equinox.timestamp())])
    sun = Clock(grid, season=True).sun(time, Calendar())[0]
    latitude, longitude = grid.place_of(*np.unravel_index(int(sun.argmax()), grid.shape))
    assert (latitude, longitude) == pytest.approx((0, 175), abs=1)


@pytest.mark.parametrize("name", ["Lambert", "curvilinear"])
def test_a_part_of_the_grid_keeps_its_learned_positions(name):
    grid, table = EUROPE[name], torch.randn(12, 14, 3, generator=torch.Generator().manual_seed(0))
    carried = _resampled(table, grid, grid.part(np.s_[8:24], np.s_[4:16]), 4, (4, 3))
    torch.testing.assert_close(carried, table[2:6, 1:4], atol=1e-3, rtol=0)
    assert _resampled(table, grid, AWKWARD["south pole"], 4, (12, 14)) is None


def output_of(*command):
    if not shutil.which(command[0]):
        pytest.skip(f"{command[0]} is not installed")
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=True)
    return done.stdout


@pytest.mark.long
@pytest.mark.parametrize("kind", MAPPINGS)
def test_cdo_and_gdal_find_a_cell_at_its_place(kind, tmp_path):
    domain, data = weather_on(kind)
    model, (row, column) = trained(data, tmp_path), (2, 9)
    longitude, latitude = domain.longitude[row, column], domain.latitude[row, column]
    for layout in ("weatherbench", "valid-time"):
        path = tmp_path / f"{layout}.nc"
        model.rollout_to(path, data, start=START, lead="6h", layout=layout)
        expected = xr.load_dataset(path).t2m.values[..., row, column].ravel()
        found = output_of(
            "gdallocationinfo", "-valonly", "-wgs84", f"NETCDF:{path}:t2m", longitude, latitude
        )
        np.testing.assert_allclose(np.array(found.split(), float), expected, rtol=1e-6)
        nearest = f"-remapnn,lon={longitude}_lat={latitude}"
        found = output_of("cdo", "-s", "outputf,%.5f", nearest, "-selname,t2m", path)
        np.testing.assert_allclose(np.array(found.split(), float), expected, rtol=1e-6)
