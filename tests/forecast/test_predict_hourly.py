"""`predict` with a model of hourly output, from data at valid times and from forecasts."""

import numpy as np
import pytest
import xarray as xr

import climate_vit as cv
from tests.atmosphere import atmosphere, forecast_of, saved
from tests.conftest import TINY

HOUR = np.timedelta64(1, "h")
SPLIT = ["data.train=2020-01-01/2020-01-06", "data.val=2020-01-07", "data.test=2020-01-08"]


@pytest.fixture(scope="module")
def hourly():
    data = atmosphere(("t2m",), times=8 * 24 + 1, freq="1h")
    rain = 1e-4 * (data.t2m - 283).clip(min=0)
    return data.assign(tp1h=rain.assign_attrs(units="m"))


@pytest.fixture(scope="module")
def steps(hourly):
    totals = hourly.tp1h.rolling(time=6, min_periods=1).sum().assign_attrs(units="m")
    return hourly[["t2m"]].assign(tp6h=totals).isel(time=slice(None, None, 6))


@pytest.fixture(scope="module")
def filler(hourly, tmp_path_factory):
    keys = [*TINY, *SPLIT, "task=interpolate", "train.steps=2"]
    return cv.train(hourly, keys, out=tmp_path_factory.mktemp("runs") / "hourly")


def rain_of(predicted):
    (name,) = set(predicted) - {"t2m"}
    return predicted[name]


def test_every_hour_is_given_with_both_ends_and_the_totals(filler, hourly, steps):
    predicted = filler.predict(steps, batch_size=7)
    assert np.array_equal(predicted.time, hourly.time)
    np.testing.assert_array_equal(predicted.t2m[::6], steps.t2m)
    assert rain_of(predicted)[0].isnull().all()
    totals = rain_of(predicted)[1:].coarsen(time=6).sum()
    np.testing.assert_allclose(totals, steps.tp6h[1:], atol=1e-8)


def test_hourly_inputs_are_thinned_to_the_step(filler, hourly, steps):
    thinned, expected = (filler.predict(each, "2020-01-08") for each in (hourly, steps))
    xr.testing.assert_allclose(thinned, expected, atol=1e-6)


def test_a_missing_end_is_refused_by_name(filler, steps):
    with pytest.raises(cv.InputError, match="lacks 2020-01-03T12, which"):
        filler.predict(steps.drop_sel(time="2020-01-03T12"))
    assert filler.predict(steps.drop_sel(time="2020-01-03T12"), "2020-01-05").sizes["time"] == 24


def test_the_first_step_of_a_forecast_begins_at_lead_0_or_in_reanalysis(filler, steps, tmp_path):
    forecast = forecast_of(steps, slice(4, 6), steps=2)
    with pytest.raises(cv.InputError, match="has no lead 0"):
        filler.predict(forecast)
    with pytest.raises(cv.InputError, match="lacks 2020-01-02T06, where"):
        filler.predict([forecast, steps.isel(time=slice(5))])
    files = [saved(steps[["t2m"]], tmp_path / "era5.nc"), saved(forecast, tmp_path / "run.nc")]
    predicted = filler.predict(files)
    assert np.array_equal(predicted.prediction_timedelta, np.arange(1, 13) * HOUR)
    expected = filler.predict(steps).rename(time="valid").sel(valid=predicted.valid_time)
    np.testing.assert_allclose(predicted.t2m, expected.t2m, atol=1e-3)
    np.testing.assert_allclose(rain_of(predicted), rain_of(expected), atol=1e-8)

    start = (
        steps[["t2m"]].sel(time=forecast.time).expand_dims(prediction_timedelta=[0 * HOUR], axis=1)
    )
    start["tp6h"] = xr.zeros_like(start.t2m).assign_attrs(units="m")
    whole = filler.predict(xr.concat([start, forecast], "prediction_timedelta"))
    np.testing.assert_array_equal(whole.t2m[:, :1], start.t2m)
    np.testing.assert_allclose(whole.t2m[:, 1:], predicted.t2m, atol=1e-3)


def test_a_forecast_needs_each_step_from_its_first_lead_on(filler, steps):
    forecast = forecast_of(steps, slice(4, 6), steps=4)
    later = filler.predict(forecast.isel(prediction_timedelta=slice(1, None)))
    assert np.array_equal(later.prediction_timedelta, np.arange(12, 25) * HOUR)
    with pytest.raises(cv.InputError, match=r"at the lead\(s\) 18 h"):
        filler.predict([forecast.drop_isel(prediction_timedelta=2), steps])
    with pytest.raises(cv.InputError, match=r"at the lead\(s\) 6 h"):
        filler.predict([forecast.drop_isel(prediction_timedelta=0), steps])
    with pytest.raises(cv.InputError, match=r"at the lead\(s\) 18 h"):
        filler.predict(forecast.isel(prediction_timedelta=[1, 3]))


def test_hourly_rain_reads_back_from_a_file(filler, steps, tmp_path):
    filler.predict_to(tmp_path / "hours.nc", steps, "2020-01-08")
    rain = rain_of(xr.load_dataset(tmp_path / "hours.nc"))
    table = cv.points(tmp_path / "hours.nc", "45,0", variables=[rain.name]).table
    assert table.lead_hours.isna().all()
    np.testing.assert_allclose(table.value, rain.sel(latitude=45, longitude=0), atol=1e-8)


def test_cells_that_a_forecast_masks_are_masked_in_its_hours(filler, steps):
    forecast = forecast_of(steps, slice(4, 5), steps=2)
    expected = filler.predict([forecast, steps]).t2m
    last_row = (forecast.latitude == 50) & (forecast.longitude < 99)
    without = forecast.where(~last_row)
    with pytest.raises(cv.InputError, match="lacks t2m in 13 of 143 cells"):
        filler.predict([without, steps])
    masked = without.assign_coords(mask_t2m=last_row, mask_tp6h=last_row)
    predicted = filler.predict([masked, steps])
    assert np.array_equal(predicted.mask_t2m, last_row)
    assert (predicted.t2m.isnull() == last_row).all()
    np.testing.assert_allclose(predicted.t2m[:, :, :-1], expected[:, :, :-1], atol=0.1)
