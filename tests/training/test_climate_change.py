"""Beyond the climate of its training, a model follows its forcing or says that it cannot."""

import numpy as np
import pytest
import xarray as xr

import climate_vit as cv
from tests.atmosphere import atmosphere
from tests.conftest import SPLIT, TINY

QUICK = [*TINY, "train.rollout=1", "train.val_steps=1", "train.blend_steps=0"]
FORCED = [*QUICK, "data.forcings=[co2]"]
YEARS = ["data.train=1900/1969", "data.val=1970/1979", "data.test=1980/2049"]


def with_co2(data, values):
    return data.assign(co2=("time", values, {"units": "ppm"}))


def warming_planet(co2, noise=0.1):
    """Yearly maps that warm by 0.02 K for each ppm, and more so in the north."""
    data = atmosphere(["t2m"], times=len(co2), start="1900-01-01", freq="YS")
    pattern = np.linspace(0.01, 0.03, data.sizes["latitude"])[:, None]
    weather = np.random.default_rng(0).normal(0, noise, (2, *data.t2m.shape))
    data["t2m"][:] = 283 + pattern * (co2[:, None, None] - 300) + weather[0] + weather[1, :, :1, :1]
    return with_co2(data, co2)


def test_a_forced_rollout_follows_a_linear_response_far_beyond_its_training(tmp_path):
    data = warming_planet(300 + 350 * np.linspace(0, 1, 150) ** 2)
    model = cv.train(data, [*FORCED, *YEARS, "train.steps=30"], out=tmp_path)
    cut = with_co2(data, np.minimum(data.co2.values, 1000 - data.co2.values))
    errors, warmings = [], []
    for scenario in (data, cut):
        forecast = model.rollout(data, "1979", "70y", forcings=scenario[["co2"]])
        truth = warming_planet(scenario.co2.values, noise=0).t2m
        found = forecast.t2m[0].sortby("latitude").mean("longitude").values
        error = found - truth[80:].mean("longitude").values
        errors.append(error[-20:].mean(0))
        warmings.append(float((truth.max("time") - truth[79]).mean()))  # 5 K, and 2 K with the cut
        assert abs(errors[-1].mean()) < 0.1 * warmings[-1]
        assert "co2 is beyond its training range" in forecast.climate_vit_caveat
    assert abs(errors[0]).max() < 0.1 * warmings[0]
    # So short a run leaves each row a bias of its own, which is the same in both scenarios.
    assert abs(errors[0] - errors[1]).max() < 0.1 * (warmings[0] - warmings[1])


def test_a_response_that_is_lost_in_the_noise_is_not_extrapolated(tmp_path):
    data = warming_planet(300 + np.r_[np.linspace(0, 5, 80), np.linspace(5, 300, 70)], noise=0.3)
    model = cv.train(data, [*FORCED, *YEARS, "train.steps=1"], out=tmp_path)
    with pytest.raises(cv.InputError, match=r"co2 is beyond its training range.*cannot follow"):
        model.rollout(data, "1979", "70y", forcings="reanalysis")


def test_a_short_record_follows_no_forcing_far_beyond_it(tmp_path):
    data = with_co2(atmosphere(["t2m"], times=200), 410 + np.sin(np.arange(200)))
    model = cv.train(data, [*FORCED, *SPLIT, "train.steps=1"], out=tmp_path)

    def caveat(rise, lead):
        scenario = with_co2(data, data.co2.values + rise)[["co2"]]
        return model.rollout(data, "2020-01-25T00", lead, forcings=scenario).climate_vit_caveat

    assert "training range" not in caveat(0, "16d")
    assert "has not learnt its effect" in caveat(2, "2d")
    for rise, lead in ((2, "16d"), (400, "6h")):
        with pytest.raises(cv.InputError, match="cannot follow"):
            caveat(rise, lead)


def days_of(years):
    data = atmosphere(["t2m"], times=round(365.25 * years), start="2001-01-01", freq="D")
    season = -10 * np.cos(2 * np.pi * data.time.dt.dayofyear / 365)
    with xr.set_options(keep_attrs=True):
        return data.assign(t2m=data.t2m + season.astype("f4"))


def test_a_model_of_one_year_stops_short_of_another_season_unless_it_learns_them(tmp_path):
    data = days_of(1.4)
    keys = [*QUICK, "data.train=2001", "data.val=2002-01", "train.steps=1"]
    model = cv.train(data, keys, out=tmp_path / "without")
    assert "climate_vit_caveat" not in model.rollout(data, "2002-05-01", "15d").attrs
    assert "not learnt the seasons" in model.rollout(data, "2002-05-01", "42d").climate_vit_caveat
    with pytest.raises(cv.InputError, match=r"not learnt the seasons.*46d or less"):
        model.rollout(data, "2002-05-01", "200d")
    model = cv.train(data, [*keys, "model.season=true"], out=tmp_path / "with")
    means = model.rollout(data, "2002-05-01", "200d").t2m[0].mean(["latitude", "longitude"])
    assert means[-1] - means[60] == pytest.approx(-17.3, abs=2)  # from 1 July to 17 November


def test_a_model_of_winters_stops_short_of_the_summer(tmp_path):
    data = days_of(3.2)
    winters = data.sel(time=data.time.dt.month.isin([12, 1, 2]))
    keys = ["data.train=2001/2002", "data.val=2003", "model.season=true", "train.steps=1"]
    model = cv.train(winters, [*QUICK, *keys], out=tmp_path)
    assert "climate_vit_caveat" not in model.rollout(data, "2003-12-05", "60d", combine="raw").attrs
    assert "not trained on July" in model.rollout(data, "2003-07-10", "2d").climate_vit_caveat
    with pytest.raises(cv.InputError, match="not trained on March"):
        model.rollout(data, "2003-12-05", "200d")
