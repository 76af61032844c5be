import numpy as np
import pytest
import scores as oracle
import xarray as xr
from scipy.signal import lfilter

import climate_vit as cv
from climate_vit.grid import LatLonGrid
from climate_vit.verify.bootstrap import resampling
from climate_vit.verify.metrics.errors import Rmse
from climate_vit.verify.spectra import zonal_spectrum
from climate_vit.verify.sums import BinnedSums
from tests.atmosphere import GLOBE, atmosphere, forecast_of

TRUTH = atmosphere(("t2m", "u850", "v850"), GLOBE, times=30)
PERFECT = forecast_of(TRUTH)
WEIGHTS = xr.DataArray(LatLonGrid(*GLOBE).areas[:, 0], {"latitude": GLOBE[0]})


def noisy(forecast, seed=0):
    random = np.random.default_rng(seed)
    return forecast.map(
        lambda array: array + random.standard_normal(array.shape, "float32") + 0.25, keep_attrs=True
    )


def ours(scores, metric, variable="t2m", region="all"):
    return scores[metric].sel(model="forecast", variable=variable, region=region).values


def test_a_uniform_error_of_one_scores_one():
    scores = cv.evaluate(forecast_of(TRUTH.astype(float).round(), error=-1), TRUTH.round())
    own = scores.sel(model="forecast", variable=["t2m", "u850", "v850"])
    assert scores.sizes["region"] == 13
    for metric, value in (("rmse", 1), ("mae", 1), ("bias", -1)):
        np.testing.assert_allclose(own[metric], value, rtol=1e-12)
    np.testing.assert_allclose(ours(scores, "wind_vector_rmse", "wind850"), 2**0.5, rtol=1e-12)


@pytest.mark.parametrize("metric", ["rmse", "mae", "bias"])
def test_against_the_scores_package(metric):
    forecast = noisy(PERFECT)
    scores = cv.evaluate(forecast, TRUTH, regions=["box=-15,45,-30,30"])
    function = getattr(oracle.continuous, {"bias": "additive_bias"}.get(metric, metric))
    box = {"latitude": slice(-15, 45), "longitude": [330, 345, 0, 15, 30]}
    for region, at in (("all", {}), ("box", box), ("tropics", {"latitude": slice(-20, 20)})):
        pair = [data.t2m.astype(float).sel(at) for data in (forecast, PERFECT)]
        weights = WEIGHTS.sel(latitude=pair[0].latitude)
        expected = function(*pair, preserve_dims=["prediction_timedelta"], weights=weights)
        np.testing.assert_allclose(ours(scores, metric, region=region), expected, rtol=1e-6)


def test_crps_against_the_scores_package_and_rmse_of_the_mean():
    ensemble = xr.concat([noisy(PERFECT, seed) for seed in range(5)], "number")
    ensemble = ensemble.assign_coords(number=range(5))
    scores = cv.evaluate(ensemble, TRUTH)
    pair, keep = (ensemble.t2m.astype(float), PERFECT.t2m.astype(float)), ["prediction_timedelta"]
    crps = oracle.probability.crps_for_ensemble(
        *pair, "number", method="fair", preserve_dims=keep, weights=WEIGHTS
    )
    rmse = oracle.continuous.rmse(
        pair[0].mean("number"), pair[1], preserve_dims=keep, weights=WEIGHTS
    )
    np.testing.assert_allclose(ours(scores, "crps"), crps, rtol=1e-6)
    np.testing.assert_allclose(ours(scores, "rmse"), rmse, rtol=1e-6)
    xr.testing.assert_allclose(
        scores.crps.sel(model="persistence"), scores.mae.sel(model="persistence")
    )


@pytest.mark.parametrize(("spread", "flat"), [(1.0, True), (0.5, False)])
def test_a_calibrated_ensemble_has_spread_skill_one_and_a_flat_histogram(spread, flat):
    random = np.random.default_rng(0)
    centre = atmosphere(["t2m"], GLOBE, times=204)
    truth = centre + random.standard_normal(centre.t2m.shape)
    ensemble = forecast_of(centre, slice(0, 200), steps=1).expand_dims(member=range(4))
    scores = cv.evaluate(ensemble + spread * random.standard_normal(ensemble.t2m.shape), truth)
    assert ours(scores, "spread_skill") == pytest.approx(spread, abs=0.02)
    shares = scores.rank_histogram.sel(model="forecast").values.ravel()
    assert (np.abs(shares - 0.2).max() < 0.01) == flat


def test_tied_members_give_a_flat_histogram():
    scores = cv.evaluate(PERFECT.expand_dims(number=range(3)), TRUTH)
    np.testing.assert_allclose(scores.rank_histogram.sel(model="forecast", variable="t2m"), 0.25)


def test_acc_is_the_mean_of_each_starts_uncentred_correlation():
    climate = (TRUTH.mean("time", keep_attrs=True) + 1).expand_dims(
        hour=[0, 6, 12, 18], dayofyear=range(1, 367)
    )
    forecast = noisy(PERFECT)
    scores = cv.evaluate(forecast, TRUTH, climatology=climate)
    f, o = (data.t2m.astype(float) - climate.t2m[0, 0] for data in (forecast, PERFECT))

    def mean(values):
        return values.weighted(WEIGHTS).mean(["latitude", "longitude"])

    expected = (mean(f * o) / np.sqrt(mean(f * f) * mean(o * o))).mean("time")
    np.testing.assert_allclose(ours(scores, "acc"), expected, rtol=1e-9)
    assert scores.acc.sel(model="climatology").isnull().all()


@pytest.mark.parametrize("wavenumber", range(1, 12))
def test_the_spectrum_of_one_wave_has_one_peak(wavenumber):
    grid = LatLonGrid(np.zeros(1), GLOBE[1])
    power = zonal_spectrum(3 * np.cos(wavenumber * np.deg2rad(GLOBE[1]) + 1)[None], grid)
    expected = np.where(np.arange(13) == wavenumber, 4.5 * 2 * np.pi * 6_371_000, 0)
    np.testing.assert_allclose(power, expected, atol=1e-6)


@pytest.mark.parametrize("cut", range(1, 20))
def test_totals_of_separate_starts_add_up(cut):
    terms, bins = np.random.default_rng(0).random((20, 2, 3)), np.arange(20) // 3
    whole, first, second = (BinnedSums.like([terms], 1, 7) for _ in range(3))
    for totals, part in ((whole, slice(None)), (first, slice(cut)), (second, slice(cut, None))):
        totals.add(0, bins[part], [terms[part]])
    np.testing.assert_allclose((first + second).sums, whole.sums)
    value = (first + second).value(Rmse(), 0, np.ones((1, 7)))[0]
    np.testing.assert_allclose(value, np.sqrt(terms.mean(0)))


def autoregressive(random, count, correlation=0.7):
    shocks = random.standard_normal(count)
    shocks[1:] *= (1 - correlation**2) ** 0.5
    return lfilter([1], [1, -correlation], shocks)


@pytest.mark.long
def test_intervals_cover_the_true_value_of_correlated_errors():
    random, bins = np.random.default_rng(0), np.arange(2000) * 256 // 2000
    covered = []
    for _ in range(400):
        errors = autoregressive(random, 2000)[:, None, None]
        squares, plain = (BinnedSums.like([errors], 1, 256) for _ in range(2))
        squares.add(0, bins, [errors**2])
        plain.add(0, bins, [errors])
        draws = resampling(squares.series(0)[..., None])
        rmse = np.percentile(squares.value(Rmse(), 0, draws.weights), [2.5, 97.5])
        bias = np.percentile(draws.weights @ plain.sums[0, :, 0, 0, 0], [2.5, 97.5])
        covered.append((rmse[0] < 1 < rmse[1], bias[0] < 0 < bias[1], *draws.reliable))
    *shares, reliable = np.mean(covered, 0)
    assert all(0.9 <= share <= 0.98 for share in shares)
    assert reliable == 1


def test_few_independent_starts_are_unreliable():
    assert not resampling(autoregressive(np.random.default_rng(0), 60)[:, None, None]).reliable[0]
