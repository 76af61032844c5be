import numpy as np
import pytest
import scores as oracle
import xarray as xr

import climate_vit as cv
from climate_vit.data.assembly.dataset import GriddedDataset
from climate_vit.grid import LatLonGrid
from climate_vit.verify.climatology import cache as cached_maps
from climate_vit.verify.climatology import means
from climate_vit.verify.report.terminal import summary
from climate_vit.verify.report.verdicts import against_baselines
from tests.atmosphere import atmosphere, forecast_of, saved

GRID = np.arange(40.0, 43.0), np.arange(4.0)
TRUTH = atmosphere(("t2m", "z500", "z850"), GRID, 2 * 1600, "2000-01-01", "12h")
TRUTH["t2m"][::7, 0, 0] = np.nan
PAST = TRUTH.sel(time=slice("2000", "2003"))
WEIGHTS = xr.DataArray(LatLonGrid(*GRID).areas[:, 0], {"latitude": GRID[0]})
TASK = {"every": "12h", "lead": "1d", "climatology": "2000/2003", "metrics": ["acc", "bias"]}


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("CLIMATE_VIT_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache" / "climatology"


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return saved(TRUTH, tmp_path_factory.mktemp("years") / "truth.nc")


@pytest.fixture
def times_read(monkeypatch):
    seen, original = [], GriddedDataset.blocks

    def blocks(dataset, times, wanted):
        seen.extend(times.astype("datetime64[s]"))
        return original(dataset, times, wanted)

    monkeypatch.setattr(GriddedDataset, "blocks", blocks)
    return seen


def test_the_climatology_is_a_triangular_mean_round_the_year_of_what_is_not_missing(path, cache):
    scores = cv.evaluate("persistence", path, "2004-01-05T00", **TASK)
    noon = PAST.t2m.sel(time=PAST.time.dt.hour == 12).astype(float)
    apart = abs(noon.time.dt.dayofyear - 5)
    usual = noon.weighted((30 - np.minimum(apart, 366 - apart)).clip(0)).mean("time")
    error = usual - TRUTH.t2m.sel(time="2004-01-05T12")
    found = scores.bias.sel(model="climatology", variable="t2m", lead_hours=12).item()
    assert found == pytest.approx(error.weighted(WEIGHTS).mean().item(), abs=2e-5)
    assert len(list(cache.glob("*/*.maps"))) == 2


def test_a_cached_climatology_reads_nothing_of_its_period(path, cache, times_read):
    first = cv.evaluate("persistence", path, "2004-02", **TASK)
    assert min(times_read) < np.datetime64("2004")
    times_read.clear()
    xr.testing.assert_equal(cv.evaluate("persistence", path, "2004-02", **TASK), first)
    cv.evaluate("persistence", path, "2004-02-10/2004-02-12", **TASK)
    assert min(times_read) >= np.datetime64("2004-02")


@pytest.mark.parametrize("damage", ["cut", "flipped", "zeroed", "swapped"])
def test_a_damaged_climatology_is_computed_again(path, cache, capsys, damage):
    first = cv.evaluate("persistence", path, "2004-02-01", **TASK)
    one, other, *_ = sorted(cache.glob("*/*.maps"))
    good = one.read_bytes()
    one.write_bytes(
        {
            "cut": good[:-5],
            "flipped": good[:70] + bytes([good[70] ^ 1]) + good[71:],
            "zeroed": bytes(len(good)),
            "swapped": other.read_bytes(),
        }[damage]
    )
    xr.testing.assert_equal(cv.evaluate("persistence", path, "2004-02-01", **TASK), first)
    assert "damaged" in capsys.readouterr().err
    assert one.read_bytes() == good


def test_changed_data_gets_a_new_climatology(tmp_path, cache):
    path = saved(TRUTH, tmp_path / "truth.nc")
    before = cv.evaluate("persistence", path, "2004-02-01", **TASK)
    saved(TRUTH.where(TRUTH.time.dt.year > 2003, TRUTH + 1), path)
    change = cv.evaluate("persistence", path, "2004-02-01", **TASK).bias - before.bias
    np.testing.assert_allclose(change.sel(model="climatology"), 1, atol=0.01)


@pytest.mark.long
def test_little_memory_and_a_cache_that_cannot_be_written_change_no_score(
    path, cache, monkeypatch, capsys
):
    expected = cv.evaluate("persistence", TRUTH, "2004-02-01/2004-02-02", **TASK)
    with monkeypatch.context() as patch:
        patch.setattr(means, "_MOST_SUM_BYTES", 8 * 60 * 12)
        patch.setattr(cached_maps, "_MOST_IN_MEMORY", 0)
        for data in (path, TRUTH):
            found = cv.evaluate("persistence", data, "2004-02-01/2004-02-02", **TASK)
            xr.testing.assert_allclose(found, expected)
    monkeypatch.setenv("CLIMATE_VIT_CACHE", str(path / "no folder"))
    found = cv.evaluate("persistence", path, "2004-02-01/2004-02-02", **TASK)
    xr.testing.assert_allclose(found, expected)
    assert "not cached" in capsys.readouterr().err


def test_a_short_record_has_the_mean_of_its_period_as_a_baseline(path, cache, times_read):
    plan = {"start": "2004-02", "lead": "12h", "climatology": "2003-10/2003-12", "metrics": []}
    scores = cv.evaluate("persistence", path, **plan)
    assert scores.model.values.tolist() == ["forecast", "persistence", "training_mean"]
    mean = TRUTH.z500.sel(time=slice("2003-10", "2003-12")).astype(float).mean("time")
    errors = mean - TRUTH.z500.sel(time=slice("2004-02-01T12", "2004-03-01T00"))
    found = scores.rmse.sel(model="training_mean", variable="z500").item()
    assert found == pytest.approx(np.sqrt((errors**2).weighted(WEIGHTS).mean().item()), rel=1e-6)
    times_read.clear()
    cv.evaluate("persistence", path, **plan)
    assert min(times_read) >= np.datetime64("2004-02")


def test_an_ensemble_is_judged_by_crps_against_the_same_date_in_other_years():
    truth, random = TRUTH[["z500"]], np.random.default_rng(0)
    first = truth.indexes["time"].get_loc("2004-02-20T00")
    perfect = forecast_of(truth, slice(first, first + 30), 2)
    single = perfect + 300 * random.standard_normal(perfect.z500.shape)
    ensemble = single.expand_dims(number=range(6))
    ensemble = ensemble + 300 * random.standard_normal(ensemble.z500.shape)
    scores = cv.evaluate(ensemble, truth, climatology="2000/2003", compare={"single": single})

    def years(time):
        day = time.strftime("%m-%dT%H")
        days = [
            day if year == 2000 else day.replace("02-29", "02-28") for year in range(2000, 2004)
        ]
        return [truth.z500.sel(time=f"{2000 + n}-{day}").values for n, day in enumerate(days)]

    valid = (perfect.time + perfect.prediction_timedelta).stack(each=[...]).to_index()
    members = np.reshape([years(time) for time in valid], (30, 2, 4, 3, 4))
    past = perfect.z500.expand_dims(number=4, axis=2).copy(data=members)
    reference, own = (
        oracle.probability.crps_for_ensemble(
            *(each.astype(float), perfect.z500.astype(float), "number"),
            method="fair",
            weights=WEIGHTS,
            preserve_dims=["prediction_timedelta"],
        )
        for each in (past, ensemble.z500.astype("float32"))
    )
    found = scores.sel(variable="z500", region="all")
    np.testing.assert_allclose(found.crps.sel(model="climatology_ensemble"), reference, rtol=1e-6)
    np.testing.assert_allclose(
        found.crps_skill.sel(model="forecast"), 1 - own / reference, rtol=1e-6
    )
    xr.testing.assert_allclose(
        found.crps.sel(model="climatology"), found.mae.sel(model="climatology")
    )
    assert (found.rmse.sel(model="forecast") > found.rmse.sel(model="single")).all()
    text = summary(scores)
    assert text.startswith("Area-weighted CRPS")
    assert "better than single at every lead" in text
    assert {verdict.metric for verdict in against_baselines(scores)} == {"CRPS"}


def test_an_ensemble_without_past_years_is_said_to_be_flattered():
    ensemble = forecast_of(TRUTH[["z500"]], steps=1).expand_dims(number=range(2))
    scores = cv.evaluate(ensemble, TRUTH, climatology="2001")
    assert "crps_skill" not in scores
    assert "flatters any ensemble" in scores.attrs["notes"]
    with pytest.raises(cv.InputError, match="crps_skill needs an ensemble, and two years"):
        cv.evaluate(ensemble, TRUTH, climatology="2001", metrics=["crps_skill"])
