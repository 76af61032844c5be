"""Downscaling from a record whose times are not those of the targets."""

import numpy as np
import pytest

import climate_vit as cv
from tests.atmosphere import atmosphere
from tests.conftest import TINY

HOUR = np.timedelta64(1, "h")
KEYS = [*TINY, "task=downscale", "train.steps=1"]


@pytest.fixture(scope="module")
def fine():
    return atmosphere(("t2m",), (np.arange(40.0, 48.0), np.arange(0.0, 16.0)), times=240)


def coarse_of(fine):
    return fine.coarsen(latitude=2, longitude=2).mean(keep_attrs=True)


def later(fields, hours):
    return fields.assign_coords(time=fields.time + hours * HOUR)


def test_targets_that_are_more_frequent_than_their_inputs_are_thinned(fine, tmp_path):
    model = cv.train(fine, KEYS, inputs=coarse_of(fine).isel(time=slice(0, None, 2)), out=tmp_path)
    assert model.stepper.card.step == 12 * 3600


def test_rain_that_covers_only_part_of_the_inputs_step_is_named(fine, capsys):
    rain = (1e-5 * fine.t2m).assign_attrs(units="m").to_dataset(name="tp6h")
    cv.plan_training(rain, KEYS, inputs=coarse_of(fine).isel(time=slice(0, None, 2)))
    assert "tp12h" in capsys.readouterr().err


def test_a_model_names_the_hours_that_only_its_inputs_had(fine, tmp_path, capsys):
    model = cv.train(fine.isel(time=slice(0, None, 2)), KEYS, inputs=coarse_of(fine), out=tmp_path)
    model.predict(coarse_of(fine), "2020-01-05")
    assert "learnt from inputs at 00, 12 UTC" in capsys.readouterr().err


@pytest.mark.parametrize(("of_targets", "of_inputs"), [(0, 12), (12, 0)])
def test_daily_records_are_paired_by_date(fine, of_targets, of_inputs, tmp_path):
    days = fine.resample(time="1D").mean(keep_attrs=True)
    coarse, days = coarse_of(days), days.isel(longitude=slice(8))  # so that the inputs are cropped
    targets = later(days, of_targets)
    model = cv.train(targets, KEYS, inputs=later(coarse, of_inputs), out=tmp_path)
    for hours in (0, 12):
        predicted = model.predict(later(coarse, hours)).t2m
        np.testing.assert_array_equal(predicted.time, targets.time)
        error = predicted.values - days.t2m.values
        assert error.std() < 0.5 * days.t2m.diff("time").std()


def test_daily_rain_with_bounds_is_paired_with_the_day_that_it_fell_on(fine, tmp_path):
    days = later(fine.resample(time="1D").mean(keep_attrs=True), 12)
    rain = 1e-3 * (days.t2m - days.t2m.mean("time"))
    rain = (rain - rain.min()).assign_attrs(units="m", cell_methods="time: sum")
    targets = rain.to_dataset(name="tp")
    targets["time_bnds"] = ("time", "bnds"), days.time.values[:, None] + HOUR * np.array([-12, 12])
    targets.time.attrs["bounds"] = "time_bnds"
    coarse = coarse_of(days).rename(t2m="other")
    coarse.other.attrs = {"units": "1"}
    predicted = cv.train(targets, KEYS, inputs=coarse, out=tmp_path).predict(coarse).tp24h
    np.testing.assert_array_equal(predicted.time, targets.time_bnds[:, 1])
    assert np.corrcoef(predicted.values.ravel(), rain.values.ravel())[0, 1] > 0.95


def test_a_daily_record_is_not_paired_with_single_times(fine):
    days = fine.resample(time="1D").mean(keep_attrs=True)
    for targets, inputs in ((days, fine), (fine, days)):
        with pytest.raises(cv.InputError, match="Average the latter over 1d"):
            cv.plan_training(targets, KEYS, inputs=coarse_of(inputs))
    cv.plan_training(days, [*KEYS, "data.step=1d"], inputs=coarse_of(fine))
