"""Scores of downscaling and hourly output: predictions at valid times, or from a forecast."""

import numpy as np
import pytest
import xarray as xr

import climate_vit as cv
from climate_vit.channels import Channel
from climate_vit.grid import LatLonGrid
from climate_vit.verify.areas import WHOLE, Areas
from climate_vit.verify.diagnostics import QUANTILES, ValueBins
from climate_vit.verify.metrics import Case
from tests.atmosphere import atmosphere, forecast_of, saved
from tests.conftest import SPLIT, TINY

FINE = np.arange(40.0, 52.0), np.arange(-6.0, 6.0)
TEST = slice("2020-01-25", "2020-01-30")
HOURLY_SPLIT = [
    "data.train=2020-01-01/2020-01-06",
    "data.val=2020-01-07/2020-01-08",
    "data.test=2020-01-09/2020-01-10",
]


@pytest.fixture(scope="module")
def fine():
    return atmosphere(grid=FINE, times=120)


@pytest.fixture(scope="module")
def downscaler(fine, tmp_path_factory):
    keys = [*TINY, *SPLIT, "task=downscale", "data.coarsen=2", "train.steps=3"]
    return cv.train(fine, keys, out=tmp_path_factory.mktemp("runs") / "down")


@pytest.fixture(scope="module")
def hours():
    return atmosphere(("t2m",), FINE, times=241, freq="1h")


@pytest.fixture(scope="module")
def filler(hours, tmp_path_factory):
    keys = [*TINY, *HOURLY_SPLIT, "task=interpolate", "data.input_step=6h", "train.steps=3"]
    return cv.train(hours, keys, out=tmp_path_factory.mktemp("runs") / "hourly")


def rmse(scores, model="forecast"):
    return scores.rmse.sel(model=model, variable="t2m", region="all").values


def plain_rmse(error):
    return float(np.sqrt((error**2).weighted(np.cos(np.deg2rad(error.latitude))).mean()))


def test_a_downscaler_is_scored_on_its_test_period_beside_its_baselines(downscaler, fine):
    scores = cv.evaluate(downscaler, fine)
    assert scores.lead_hours.values.tolist() == [0]
    assert np.array_equal(scores.start, fine.time.sel(time=TEST))
    assert scores.system.values[scores.is_baseline.values].tolist() == [
        *("interpolation", "bias_corrected", "regression")
    ]
    error = downscaler.predict(fine, "2020-01-25/2020-01-30").t2m - fine.t2m
    assert rmse(scores) == pytest.approx(plain_rmse(error), rel=1e-5)
    assert rmse(scores, "regression") < rmse(scores, "interpolation")
    assert not scores.attrs["warnings"]


def test_a_file_scores_as_its_model_does_and_says_what_it_lacks(downscaler, fine, tmp_path):
    downscaler.predict_to(tmp_path / "fine.nc", fine, "2020-01-25/2020-01-30")
    alone = cv.evaluate(tmp_path / "fine.nc", fine, metrics=["rmse"])
    assert "missing: interpolation, bias_corrected, regression" in alone.attrs["warnings"]
    both = cv.evaluate(tmp_path / "fine.nc", fine, compare={"model": downscaler}, metrics=["rmse"])
    assert rmse(alone) == rmse(both) == pytest.approx(rmse(both, "model"))
    assert "regression" in both.model
    assert not both.attrs["warnings"]


def test_training_times_are_named_for_a_model_and_for_its_output(downscaler, fine):
    for given in (downscaler, downscaler.predict(fine)):
        scores = cv.evaluate(given, fine, start="2020-01-20/2020-01-21", metrics=["rmse"])
        assert "4 of the 8 scored times overlap the training period" in scores.attrs["warnings"]
        assert scores.attrs["overlaps_period"] == "training and validation"


def test_the_inputs_that_are_named_are_read(downscaler, fine):
    warmer = fine.assign(t2m=(fine.t2m + 4).assign_attrs(units="K"))
    scores = cv.evaluate(downscaler, fine, inputs=warmer, metrics=["bias"])
    np.testing.assert_allclose(scores.bias.sel(variable="t2m", region="all"), 4, atol=0.05)


def test_inputs_that_lack_a_time_are_refused_unless_they_are_all_less_frequent(downscaler, fine):
    gap = fine.drop_sel(time="2020-01-26T06")
    with pytest.raises(cv.InputError, match="2020-01-26T06"):
        cv.evaluate(downscaler, fine, inputs=gap)
    for keywords, count in (
        ({"inputs": gap, "complete_only": True}, 23),
        ({"inputs": fine.isel(time=slice(None, None, 2))}, 12),
    ):
        scores = cv.evaluate(downscaler, fine, metrics=["rmse"], **keywords)
        assert scores.sizes["start"] == count
        assert "for lack of a prediction" in scores.attrs["notes"]


def test_another_methods_fields_are_compared_and_regridding_holds_for_all(downscaler, fine):
    other = fine.assign(t2m=(fine.t2m + 1).assign_attrs(units="K"))
    scores = cv.evaluate(downscaler, fine, compare={"other": other}, regrid=4.0, metrics=["rmse"])
    assert rmse(scores, "other") == pytest.approx(1, abs=1e-4)
    assert scores.rmse.notnull().all()


def test_a_downscaled_forecast_keeps_its_leads_and_gains_persistence(downscaler, fine):
    forecast = forecast_of(fine, slice(100, 110), 2)
    scores = cv.evaluate(downscaler, fine, inputs=forecast, metrics=["rmse"])
    assert scores.lead_hours.values.tolist() == [6, 12]
    assert (rmse(scores, "regression") < rmse(scores, "persistence")).all()


@pytest.mark.parametrize(
    ("keywords", "cause"),
    [
        ({"lead": "6h"}, "has no leads"),
        ({"mean": "1d"}, "has no leads"),
        ({"members": 4}, "train.ensemble=true"),
        ({"combine": "blend"}, "makes no rollouts"),
        ({"compare": ["persistence"]}, "cannot be compared"),
        ({"metrics": ["nrmse_total"]}, "needs a projection"),
        ({"start": "2021"}, "holds no time"),
    ],
)
def test_what_has_no_meaning_without_leads_is_refused(downscaler, fine, keywords, cause):
    with pytest.raises(cv.InputError, match=cause):
        cv.evaluate(downscaler, fine, **keywords)


def test_inputs_are_refused_where_no_model_reads_them(fine):
    with pytest.raises(cv.InputError, match="would have no effect"):
        cv.evaluate(forecast_of(fine), fine, inputs=fine)


def test_hourly_output_is_scored_between_the_ends_alone(filler, hours):
    test = hours.t2m.sel(time=slice("2020-01-09", "2020-01-10"))
    linear = hours.t2m[::6].interp(time=test.time)
    error = (linear - test).where(test.time.dt.hour % 6 > 0, drop=True)
    scores = cv.evaluate(filler, hours, metrics=["rmse"])
    assert np.array_equal(scores.start, error.time)
    assert rmse(scores, "interpolation") == pytest.approx(plain_rmse(error), rel=1e-4)
    assert scores.block_starts % 5 == 0  # whole steps
    from_file = cv.evaluate(filler.predict(hours, "2020-01-09/2020-01-10"), hours, metrics=["rmse"])
    assert rmse(from_file) == pytest.approx(rmse(scores))
    thinned = cv.evaluate(filler, hours, every="1d", metrics=["rmse"])
    assert thinned.start.dt.hour.values.tolist() == [1, 2, 3, 4, 5] * 2
    shorter = hours.isel(time=slice(-3))
    assert cv.evaluate(filler, shorter, inputs=shorter, metrics=["rmse"]).sizes["start"] == 35
    with pytest.raises(cv.InputError, match="Only the times between"):
        cv.evaluate(filler, hours.isel(time=slice(None, None, 6)))


def test_an_hourly_forecast_is_not_scored_at_the_leads_that_it_was_given(filler, hours):
    forecast = forecast_of(hours.isel(time=slice(192, None, 6)), slice(0, 3), 2)
    scores = cv.evaluate(filler.predict([forecast, hours]), hours, metrics=["rmse"])
    assert scores.lead_hours.values.tolist() == [1, 2, 3, 4, 5, 7, 8, 9, 10, 11]


def test_quantiles_and_spectra_are_those_of_the_members(downscaler, fine):
    predicted = downscaler.predict(fine, "2020-01-25/2020-01-30")
    truth = fine.sel(time=TEST)
    noise = xr.DataArray(np.random.default_rng(0).normal(0, 6, truth.t2m.shape), truth.t2m.coords)
    members = xr.concat([truth.t2m + noise, truth.t2m - noise], "number").assign_attrs(units="K")
    ensemble = predicted[[]].assign(t2m=members.assign_coords(number=[0, 1]))
    scores = cv.evaluate(ensemble, fine, audit=False).sel(variable="t2m")
    assert scores.rmse.sel(model="forecast", region="all") < 1e-4
    weights = np.cos(np.deg2rad(truth.latitude))
    for name, values in (("quantiles", members), ("truth_quantiles", truth.t2m)):
        expected = values.weighted(weights).quantile([0.01, 0.5, 0.99])
        found = scores[name].sel(share_below=[0.01, 0.5, 0.99]).squeeze()
        np.testing.assert_allclose(found, expected, atol=0.15)
    finest = scores[["meridional_spectrum", "truth_spectrum"]].isel(wavelength=-1).squeeze()
    assert finest.meridional_spectrum > 10 * finest.truth_spectrum


def test_binned_quantiles_of_rain_keep_dry_cells_dry_and_reach_the_extremes():
    grid, channels = LatLonGrid(np.array([0.0]), np.arange(300.0)), [Channel("tp6h", None, "m")]
    rain = np.random.default_rng(0).lognormal(-8, 2, (400, 1, 300))
    rain[rain < 1e-3] = 0
    bins = ValueBins(channels, rain[0], grid)
    case = Case(rain[:, None], rain, None, channels, Areas(grid, [WHOLE]))
    expected = np.quantile(rain, QUANTILES, method="inverted_cdf")
    np.testing.assert_allclose(bins.quantiles(bins.areas(case))[0], expected, rtol=0.01)


@pytest.mark.long
def test_the_command_writes_a_report_with_quantiles(downscaler, fine, command, tmp_path):
    data, model = saved(fine[["msl", "t2m"]], tmp_path / "fine.nc"), downscaler.label
    result = command(
        *("evaluate", model, data, "--inputs", data, "--variables", "t2m"),
        *("--out", tmp_path / "scores"),
    )
    assert result.status == 0
    assert "regression" in result.out.partition("against the baselines")[2]
    assert "regression,t2m,all,0,rmse," in (tmp_path / "scores/scores.csv").read_text()
    assert (tmp_path / "scores/quantiles.png").exists()


@pytest.mark.long
def test_the_baselines_of_hourly_temperature_over_the_british_isles(real_data, tmp_path):
    keys = ["task=interpolate", "data.input_step=6h", "train.steps=1", *TINY]
    keys += ["data.train=2019-03-01/2019-03-21", "data.val=2019-03-22/2019-03-24"]
    model = cv.train(real_data / "era5-hourly", keys, out=tmp_path / "run")
    scores = cv.evaluate(model, real_data / "era5-hourly", metrics=["rmse"])
    assert rmse(scores, "interpolation") == pytest.approx(0.5638, abs=1e-4)
    assert rmse(scores, "bias_corrected") == pytest.approx(0.449, abs=2e-3)


@pytest.mark.long
def test_two_processes_give_the_scores_of_one(downscaler, fine, command, tmp_path):
    data = saved(fine, tmp_path / "fine.nc")
    arguments = ["evaluate", downscaler.label, data, "--variables", "t2m", "--devices", 2]
    assert command(*arguments, "--out", tmp_path / "scores").status == 0
    one, names = cv.evaluate(downscaler, fine, variables=["t2m"]), ["rmse", "quantiles"]
    xr.testing.assert_allclose(xr.load_dataset(tmp_path / "scores/scores.nc")[names], one[names])
