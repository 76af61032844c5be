"""Scores of a projection, on a simulated climate that warms with its forcing."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy.signal import lfilter

import climate_vit as cv
from climate_vit.verify.bootstrap import interval, yearly_resampling
from climate_vit.verify.report.figures.global_means import global_means
from tests.atmosphere import saved
from tests.conftest import TINY

YEARS = np.arange(1850, 2101)
LATITUDE, LONGITUDE = np.arange(-75.0, 76, 30), np.arange(0.0, 360, 45)
YEARLY = ("nrmse_spatial", "nrmse_global", "nrmse_total", "mean_map_rmse", "global_mean_rmse")


def forcing(last):
    """It rises to 2 by 2014, and then to `last`."""
    return pd.Series(np.interp(YEARS, [1850, 1900, 2014, 2100], [0, 0, 2, last]), YEARS, name="erf")


def climate(last, seed, months=1):
    time = pd.date_range("1850", periods=months * len(YEARS), freq=f"{12 // months}MS", unit="ns")
    pattern = 0.5 + np.sin(np.deg2rad(LATITUDE))[:, None] ** 2 * np.ones(len(LONGITUDE))
    values = 295 - 20 * pattern + np.repeat(forcing(last).values, months)[:, None, None] * pattern
    random = np.random.default_rng(seed)
    values += random.normal(0, 0.3, values.shape) + random.normal(0, 0.1, (len(time), 1, 1))
    axes = {"time": time, "latitude": LATITUDE, "longitude": LONGITUDE}
    return xr.DataArray(values.astype("float32"), axes, attrs={"units": "K"}).to_dataset(name="t2m")


@pytest.fixture(scope="module")
def tables(tmp_path_factory):
    folder = tmp_path_factory.mktemp("forcings")
    for last in (3, 8):
        forcing(last).to_csv(folder / f"{last}.csv", index_label="year")
    return {last: folder / f"{last}.csv" for last in (3, 8)}


@pytest.fixture(scope="module")
def emulator(tables, tmp_path_factory):
    keys, out = [*TINY, "task=project", "train.steps=3"], tmp_path_factory.mktemp("runs") / "high"
    return cv.train(climate(8, seed=0), keys, inputs=tables[8], out=out)


@pytest.fixture(scope="module")
def low():
    return climate(3, seed=1)


def climatebench(predicted, truth, preindustrial):
    """The five scores from (year, row, column) arrays."""
    weights = np.cos(np.deg2rad(LATITUDE))[:, None] / np.cos(np.deg2rad(LATITUDE)).mean()
    f, o = (np.asarray(each, float) - np.asarray(preindustrial) for each in (predicted, truth))
    change = abs((weights * o.mean(0)).mean())
    of_map = np.sqrt((weights * (f.mean(0) - o.mean(0)) ** 2).mean())
    of_means = np.sqrt(((weights * (f - o)).mean((1, 2)) ** 2).mean())
    spatial, of_globe = of_map / change, of_means / change
    return [spatial, of_globe, spatial + 5 * of_globe, of_map, of_means]


def yearly(scores, model="forecast"):
    return [scores[name].sel(model=model, region="all").item() for name in YEARLY]


def test_a_left_out_scenario_is_scored_as_climatebench_does(emulator, low, tables):
    scores = cv.evaluate(emulator, low.sel(time=slice("2015", None)), inputs=tables[3])
    predicted = emulator.predict(tables[3], "2080/2100")
    expected = climatebench(predicted.t2m, low.t2m[-21:], predicted.preindustrial_t2m)
    np.testing.assert_allclose(yearly(scores), expected, rtol=1e-4)
    trained = climate(8, seed=0).t2m
    np.testing.assert_allclose(predicted.preindustrial_t2m, trained[:51].mean("time"), atol=1e-3)
    assert scores.attrs["starts"].startswith("21 in 2080")
    assert not scores.attrs["overlaps_period"]
    assert scores.is_baseline.sel(system="pattern_scaling")
    assert scores.reliable_interval.all()
    for name in YEARLY:
        assert not (scores[f"{name}_low"] > scores[name]).any()
        assert not (scores[f"{name}_high"] < scores[name]).any()
    np.testing.assert_allclose(yearly(cv.evaluate(predicted, low)), expected, rtol=1e-4)

    means = low.t2m.weighted(np.cos(np.deg2rad(low.latitude))).mean(["latitude", "longitude"])
    drawn = {line.get_gid(): line for line in global_means(scores).axes[0].lines}
    assert drawn["truth"].get_xdata().tolist() == list(range(2015, 2101))
    np.testing.assert_allclose(
        drawn["truth"].get_ydata(), means[-86:] - means[:51].mean(), atol=0.1
    )


def test_the_years_of_a_training_scenario_are_named_whatever_the_member(emulator, low, tables):
    trained = cv.evaluate(emulator, climate(8, seed=2), inputs=tables[8], metrics=["rmse"])
    shared = cv.evaluate(emulator, low, "1950/1970", inputs=tables[3], metrics=["rmse"])
    assert "training" in trained.attrs["overlaps_period"]
    assert "training" in shared.attrs["overlaps_period"]


def test_the_forcings_of_another_scenario_are_warned_of(emulator, low, tmp_path):
    forcing(3).to_csv(table := tmp_path / "erf_ssp126.csv", index_label="year")
    predicted = emulator.predict(table, "2100")
    for scenario in ("ssp126", "ssp585"):
        scores = cv.evaluate(predicted, saved(low, tmp_path / f"{scenario}.nc"), metrics=["rmse"])
        assert ("a run of ssp" in scores.attrs["warnings"]) == (scenario == "ssp585")


def test_a_year_is_matched_whatever_its_date_but_never_with_a_month(emulator, low, tables):
    predicted = emulator.predict(tables[3], "2080/2100")
    july = low.assign_coords(time=low.time + np.timedelta64(185, "D"))
    january, mid_year = (cv.evaluate(predicted, each, metrics=YEARLY) for each in (low, july))
    assert yearly(january) == yearly(mid_year)
    with pytest.raises(cv.InputError, match=r"every 1y, and .* every 1mo"):
        cv.evaluate(predicted, climate(3, seed=1, months=12))
    with pytest.raises(cv.InputError, match="holds no maps"):
        cv.evaluate(predicted, tables[3])


def test_the_truth_is_the_mean_of_its_members(emulator, low, tables, tmp_path):
    predicted, other = emulator.predict(tables[3], "2080/2100"), climate(3, seed=2)
    runs = {"r1i1p1f1": low, "r2i1p1f1": other, "r3i1p1f1": other.isel(time=slice(165))}
    files = [saved(run, tmp_path / f"tas_{name}.nc") for name, run in runs.items()]
    members = xr.concat([low, other], "member").assign_coords(member=[1, 2])
    mean = members.t2m.mean("member")
    expected = climatebench(predicted.t2m, mean[-21:], mean[:51].mean("time"))
    for truth in (files, members):
        scores = cv.evaluate(predicted, truth, climatology="1850/1900", metrics=YEARLY)
        np.testing.assert_allclose(yearly(scores), expected, rtol=1e-3)
    first = cv.evaluate(predicted, members, member=1, metrics=YEARLY)
    assert yearly(first) == yearly(cv.evaluate(predicted, low, metrics=YEARLY))


def test_without_a_preindustrial_climate_there_is_no_nrmse(emulator, low, tables, tmp_path):
    predicted = emulator.predict(tables[3], "2080/2100").drop_vars("preindustrial_t2m")
    future = low.sel(time=slice("2015", None))
    scores = cv.evaluate(predicted, future)
    assert "nrmse_total" not in scores
    assert "mean_map_rmse" in scores
    assert "There is no NRMSE" in scores.attrs["notes"]
    expected = climatebench(predicted.t2m, low.t2m[-21:], low.t2m[:51].mean("time"))
    historical = saved(low.sel(time=slice("2014")), tmp_path / "historical.nc")
    for truth, climatology in ((low, None), (future, historical)):
        scores = cv.evaluate(predicted, truth, climatology=climatology)
        np.testing.assert_allclose(yearly(scores), expected, rtol=1e-3)


@pytest.mark.long
def test_monthly_maps_are_scored_by_the_means_of_whole_years(tables, tmp_path):
    truth = climate(3, seed=1, months=12).sel(time=slice("2070", "2100-06"))
    keys = [*TINY, "task=project", "train.steps=1"]
    model = cv.train(climate(8, 0, 12), keys, inputs=tables[8], out=tmp_path / "monthly")
    scores = cv.evaluate(model, truth, inputs=tables[3], by="season")
    predicted = model.predict(tables[3], "2079/2099")
    by_year = [
        each.values.reshape(21, 12, 6, 8).mean(1, float)
        for each in (predicted.t2m, truth.t2m.sel(time=slice("2079", "2099")))
    ]
    expected = climatebench(*by_year, predicted.preindustrial_t2m)
    np.testing.assert_allclose(yearly(scores), expected, rtol=1e-4)


@pytest.mark.parametrize(
    ("keywords", "cause"),
    [
        ({"inputs": None}, "`inputs`"),
        ({"stations": "observations.csv"}, "no real weather"),
        ({"by": "season"}, "one map a year"),
        ({"thresholds": ["t2m>p99"]}, "climate changes"),
    ],
)
def test_what_has_no_meaning_for_a_climate_is_refused(emulator, low, tables, keywords, cause):
    with pytest.raises(cv.InputError, match=cause):
        cv.evaluate(emulator, low, **{"inputs": tables[3]} | keywords)


@pytest.mark.parametrize(("years", "persistence"), [(21, 0.0), (21, 0.3), (86, 0.5)])
def test_intervals_of_years_cover_the_mean_whatever_the_trend(years, persistence):
    noise = np.random.default_rng(0).normal(size=(years + 30, 500))
    noise = lfilter([1], [1, -persistence], noise, axis=0)[30:]
    draws, trend = yearly_resampling(noise[:, :1]), np.linspace(-9, 9, years)[:, None]
    ends = interval(draws.weights @ (noise + trend) / years, draws.blocks)
    assert 0.9 < np.mean((ends[0] < 0) & (ends[1] > 0)) < 0.98
    np.testing.assert_allclose(ends, interval(draws.weights @ noise / years, draws.blocks))
