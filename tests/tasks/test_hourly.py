"""Hourly output, on simulated weather with a daily cycle, rain, sunshine and a signed flux."""

import numpy as np
import pandas as pd
import pytest
import torch
import xarray as xr

import climate_vit as cv

KEYS = ["task=interpolate", "data.input_step=6h", "model.width=16", "model.depth=2"]
ACCUMULATIONS = {"tp": "m", "ssrd": "J m**-2", "sshf": "J m**-2"}


def hourly_weather():
    random, times = np.random.default_rng(0), pd.date_range("2021-06-01", periods=289, freq="h")
    hours, shape = np.arange(len(times))[:, None, None], (len(times), 5, 6)
    places = np.arange(30).reshape(5, 6)
    sun = np.clip(-np.cos(2 * np.pi * (hours - 0.5) / 24), 0, None)
    fields = {
        "t2m": 285
        + np.sin(hours / 17 + places / 9)
        + (1 + places % 3) * np.cos(hours * np.pi / 12),
        "tp": 1e-3 * random.exponential(size=shape) * (random.random(shape) < 0.2),
        "ssrd": 2e6 * sun * random.uniform(0.5, 1, shape),
        "sshf": 1e5 * (0.3 - sun) + 1e4 * random.normal(size=shape),
    }
    units, dims = {"t2m": "K", **ACCUMULATIONS}, ("time", "latitude", "longitude")
    return xr.Dataset(
        {
            name: (dims, values.astype("f4"), {"units": units[name]})
            for name, values in fields.items()
        },
        {"time": times, "latitude": 50.0 + np.arange(5), "longitude": np.arange(6.0)},
        {"simulated": "true"},
    )


@pytest.fixture(scope="module")
def hourly():
    return hourly_weather()


@pytest.fixture(scope="module")
def filler(hourly, tmp_path_factory):
    """An ensemble whose network is far from zero, so that the constraints have work to do."""
    out = tmp_path_factory.mktemp("hourly")
    model = cv.train(hourly, [*KEYS, "train.steps=2", "train.ensemble=true"], out=out)
    generator = torch.Generator().manual_seed(0)
    for weight in model.stepper.network.parameters():
        weight.data += 0.2 * torch.randn(weight.shape, generator=generator)
    return model


def six_hourly(hourly):
    totals = hourly[list(ACCUMULATIONS)].rolling(time=6).sum(keep_attrs=True)
    totals = totals.rename({name: f"{name}6h" for name in ACCUMULATIONS})
    return totals.assign(t2m=hourly.t2m).isel(time=slice(240, None, 6))


def test_the_ends_come_back_exactly_and_the_hours_add_up_in_every_member(filler, hourly):
    steps = six_hourly(hourly)
    filled = filler.predict(steps, members=3)
    assert np.array_equal(filled.time, hourly.time[240:])
    assert (filled.t2m.sel(time=steps.time) == steps.t2m).all()
    assert filled.t2m.isel(time=3).std("number").min() > 0
    for name in ACCUMULATIONS:
        hours, totals = filled[name].isel(time=slice(1, None)), steps[f"{name}6h"].values[1:, None]
        summed = hours.coarsen(time=6).sum().values
        assert np.abs(summed - totals).max() < 1e-5 * np.abs(totals).max()
        assert hours.std("number").max() > 0
    assert filled.tp.min() >= 0


def test_the_sun_does_not_shine_at_night(filler, hourly):
    filled = filler.predict(six_hourly(hourly), members=2).ssrd
    night = filled.sel(time=filled.time.dt.hour.isin([19, 20, 21, 2, 3, 4]))
    assert night.max() < 1e-4 * filled.max()


def test_only_the_ends_of_a_step_are_read(filler, hourly):
    other = hourly.copy(deep=True)
    other.t2m.values[other.time.dt.hour % 6 != 0] += 1
    first, second = (
        filler.predict(each, start="2021-06-12", members=2) for each in (hourly, other)
    )
    assert np.array_equal(first.t2m, second.t2m)


def test_a_warmer_spell_is_filled_in_alike(filler, hourly):
    steps = six_hourly(hourly)
    warmer = steps.assign(t2m=steps.t2m.copy(data=steps.t2m.values + 4))
    first, second = (filler.predict(each, members=2) for each in (steps, warmer))
    assert np.allclose(second.t2m - first.t2m, 4, atol=2e-3)


def test_the_baselines_are_the_straight_line_and_that_less_its_usual_error(hourly, tmp_path):
    temperature = hourly[["t2m"]]
    cv.train(temperature, [*KEYS, "train.steps=1"], out=tmp_path)
    scores = cv.evaluate(tmp_path, temperature, start="2021-06-12", metrics=["rmse"])
    rmse = scores.rmse.sel(region=scores.region[0]).squeeze()
    line = temperature.t2m.isel(time=slice(None, None, 6)).interp(time=hourly.time)
    errors = (line - temperature.t2m).sel(time="2021-06-12")
    errors = errors.isel(time=errors.time.dt.hour % 6 != 0)
    expected = np.sqrt((errors**2).weighted(np.cos(np.deg2rad(errors.latitude))).mean())
    assert float(rmse.sel(model="interpolation")) == pytest.approx(float(expected), rel=1e-3)
    assert rmse.sel(model="bias_corrected") < 0.1 * expected


def test_a_dry_run_names_the_totals_that_are_read(hourly):
    assert "sshf6h, ssrd6h, t2m, tp6h" in str(cv.plan_training(hourly, KEYS))


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        (["data.step=6h"], "no times within a step"),
        (["data.step=4h"], "does not divide data.input_step=6h"),
        (["data.variables=[tp3h]"], "would not add up.*Name tp in"),
    ],
)
def test_steps_that_cannot_be_filled_are_refused(hourly, tmp_path, keys, cause):
    with pytest.raises(cv.InputError, match=cause):
        cv.train(hourly, [*KEYS, *keys], out=tmp_path)
