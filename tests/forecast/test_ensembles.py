import numpy as np
import pytest
import torch
import xarray as xr
from scipy import stats

import climate_vit as cv
from climate_vit.model.network import noise
from climate_vit.training.losses.errors import Area, FairCrps
from tests.model.networks import stepper_of

START, STARTS = "2020-01-25T12", "2020-01-25/2020-01-26"


def test_a_member_depends_on_its_seed_start_and_number_alone(ensemble, weather, monkeypatch):
    alone = ensemble.rollout(weather, START, "1d", members=2)
    assert alone.msl.dims == ("time", "prediction_timedelta", "number", "latitude", "longitude")
    assert alone.msl.std("number").mean() > 1
    monkeypatch.setattr("climate_vit.forecast.batching._CPU_VALUES", 4000)
    many = ensemble.rollout(weather, STARTS, "1d", members=5)
    xr.testing.assert_allclose(many.sel(time=alone.time, number=[0, 1]), alone, rtol=1e-6)
    reseeded = ensemble.rollout(weather, START, "1d", members=2, seed=1)
    assert abs(reseeded.msl - alone.msl).mean() > 1


@pytest.mark.parametrize("name", ["f.nc", "f.zarr"])
def test_an_ensemble_scores_as_its_file_does(ensemble, weather, tmp_path, name):
    ensemble.rollout_to(tmp_path / name, weather, STARTS, "12h", members=3, seed=7)
    direct = cv.evaluate(ensemble, weather, STARTS, lead="12h", members=3, seed=7)
    stored = cv.evaluate(tmp_path / name, weather)
    assert direct.spread_skill.sel(model="forecast").notnull().any()
    xr.testing.assert_allclose(direct.crps, stored.crps)


@pytest.mark.long
def test_plot_and_report_show_spread_and_probability(ensemble, command, weather_file, tmp_path):
    path, limit = tmp_path / "f.nc", ["--threshold", "t2m>285", "--variables", "t2m"]
    ensemble.rollout_to(path, weather_file, START, "12h")
    assert "forecast-t2m-odds.png" in command("plot", path, *limit, "--out", tmp_path / "p").out
    assert command("evaluate", path, weather_file, *limit, "--out", tmp_path / "s").status == 0
    members, scores = xr.load_dataset(path).t2m[0], xr.load_dataset(tmp_path / "s" / "scores.nc")
    np.testing.assert_allclose(scores.example_probability[:, 0], (members > 285).mean("number"))
    spread = members.astype(float).std("number", ddof=1)
    np.testing.assert_allclose(scores.example_spread[:, 0], spread, rtol=1e-5)
    assert 'id="figure-odds-t2m"' in (tmp_path / "s" / "report.html").read_text()


def test_a_single_forecast_has_no_members_or_odds(model, ensemble, weather):
    with pytest.raises(cv.InputError, match=r"train\.ensemble=true"):
        model.rollout(weather, members=4)
    with pytest.raises(cv.InputError, match=r"train\.ensemble=true"):
        cv.evaluate(model, weather, members=4)
    with pytest.raises(cv.InputError, match="from 1 to"):
        ensemble.rollout(weather, members=0)


def test_noise_is_standard_normal_and_independent_between_keys():
    draws = noise.normal(noise.key(0, torch.arange(4)), 20_000).numpy()
    assert stats.kstest(draws.ravel(), "norm").pvalue > 0.01
    assert np.abs(np.corrcoef([*draws, np.roll(draws[0], 1)]) - np.eye(5)).max() < 0.03


def test_uniform_noise_has_unit_variance_and_no_order():
    draws = noise.uniform(torch.arange(2), 100_001)
    rows = torch.cat([draws[:, :-1], draws[:, 1:]])
    torch.testing.assert_close(rows @ rows.T / 100_000, torch.eye(4), atol=0.015, rtol=0)


def test_the_training_crps_is_least_for_the_true_spread():
    area, generator = Area(stepper_of()), torch.Generator().manual_seed(0)
    *members, truth = torch.randn(3, 400, 2, 7, 12, generator=generator)
    scores = [
        FairCrps.of_errors(s * torch.stack(members) - truth, area).mean() for s in (0.7, 1, 1.4)
    ]
    assert scores[1] == pytest.approx(np.pi**-0.5, rel=0.02)
    assert scores[1] < min(scores[0], scores[2])
