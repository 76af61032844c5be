import numpy as np
import pandas as pd
import pytest
import xarray as xr

import climate_vit as cv
from climate_vit.verify.report.verdicts import against_baselines
from tests.atmosphere import GLOBE, atmosphere, forecast_of, saved
from tests.data import producers

TRUTH = atmosphere(("msl", "z500"), GLOBE, times=40)
FORECAST = forecast_of(TRUTH, error=8.0)


def rmse(scores, model="forecast"):
    return scores.rmse.sel(model=model, region="all")


@pytest.mark.parametrize("name", ["f.nc", "f.zarr"])
def test_scores_from_a_model_equal_scores_from_its_file(model, weather, tmp_path, name):
    model.rollout_to(tmp_path / name, weather, "2020-01-25/2020-01-28", "1d", "12h")
    stored = cv.evaluate(tmp_path / name, weather)
    direct = cv.evaluate(model, weather, "2020-01-25/2020-01-28", "12h", "1d")
    assert set(direct.model.values) - set(stored.model.values) == {"forecast_blended"}
    systems = stored.system.values
    xr.testing.assert_allclose(
        stored, direct.sel(model=stored.model, system=systems, reference=systems)
    )
    assert stored["variable"].values.tolist() == ["msl", "t2m", "t850", "z500"]


def test_a_model_is_scored_on_its_test_period_by_default(model, weather):
    scores = cv.evaluate(model, weather, lead="1d")
    assert [str(time)[:13] for time in scores.start.values[[0, -1]]] == [
        "2020-01-25T00",
        "2020-01-29T18",
    ]
    assert scores.attrs["warnings"] == ""
    assert "No climatology" in scores.attrs["notes"]


def test_scoring_seen_times_is_warned_of(model, weather, capsys):
    scores = cv.evaluate(model.rollout(weather, "2020-01-20", "1d"), weather)
    for text in (scores.attrs["warnings"], capsys.readouterr().err):
        assert "training period" in text
        assert "validation period" in text


def foreign(forecast):
    data = producers.from_minus_180(producers.north_first(forecast)).isel(
        time=slice(None, None, -1)
    )
    height = (data.z500.astype(float) / 9.80665).assign_attrs(units="gpm")
    pressure = (data.msl.astype(float) / 100).assign_attrs(units="hPa")
    data = xr.Dataset(
        {"gh": height.expand_dims(isobaricInhPa=[500]), "mean_sea_level_pressure": pressure}
    )
    data = data.rename(prediction_timedelta="lead_time", time="init_time", latitude="lat")
    return data.assign_coords(lead_time=("lead_time", [6, 12, 18, 24], {"units": "hours"}))


def test_a_foreign_forecast_is_matched_by_label(tmp_path):
    for n in range(4):
        saved(foreign(FORECAST).isel(lead_time=n), tmp_path / f"lead{n}.nc")
    np.testing.assert_allclose(rmse(cv.evaluate(tmp_path, TRUTH)), 8, rtol=1e-3)


def test_one_forecast_along_its_valid_times():
    data = TRUTH.isel(time=slice(1, 5)) + 8
    data = data.assign_coords(forecast_reference_time=TRUTH.time.values[0])
    scores = cv.evaluate(data, TRUTH)
    assert scores.lead_hours.values.tolist() == [6, 12, 18, 24]
    np.testing.assert_allclose(rmse(scores), 8, rtol=1e-3)


def test_a_grib_ensemble(tmp_path):
    codes = pytest.importorskip("eccodes", reason="needs the grib extra")
    maps = producers.north_first(FORECAST).msl
    with (tmp_path / "f.grib").open("wb") as file:
        for start, lead, number in np.ndindex(3, 2, 2):
            keys = {"paramId": 151, "step": 6 * lead + 6, "marsType": "pf", "number": number + 1}
            time = pd.Timestamp(maps.time.values[start])
            producers.write_message(codes, file, time, maps[start, lead].values + 4 * number, keys)
    scores = cv.evaluate(tmp_path / "f.grib", TRUTH)
    np.testing.assert_allclose(rmse(scores), 10, rtol=2e-3)
    np.testing.assert_allclose(scores.crps.sel(model="forecast"), 8, rtol=1e-2)


def test_missing_forecasts_are_refused_or_left_out_and_counted():
    holed = FORECAST.copy(deep=True)
    holed["msl"][[3, 7], 2, 5, 5] = np.nan
    holed["msl"][3, 0] += 1000
    with pytest.raises(cv.InputError, match=r"2 of 20 starts.*`complete_only`"):
        cv.evaluate(holed, TRUTH)
    scores = cv.evaluate(holed, TRUTH, complete_only=True)
    assert (scores.rmse_starts == 18).all()
    assert "2 of 20 starts" in scores.attrs["warnings"]
    np.testing.assert_allclose(rmse(scores), 8, rtol=1e-3)


def test_a_level_that_is_missing_only_at_first_is_still_a_channel():
    holed = producers.stacked(forecast_of(producers.SOURCE, slice(0, 4)))
    holed["z"][:2, 0] = np.nan
    with pytest.raises(cv.InputError, match="2 of 4 starts"):
        cv.evaluate(holed, producers.SOURCE)


def test_starts_past_the_end_of_the_truth_are_counted():
    scores = cv.evaluate(FORECAST, TRUTH.isel(time=slice(0, 20)))
    counts = scores.rmse_starts.sel(variable="msl", region="all")
    assert counts.values.tolist() == [[19, 18, 17, 16]] * 2
    assert "4 of 20 starts" in scores.attrs["warnings"]


@pytest.mark.parametrize(
    ("forecast", "cause"),
    [
        (
            FORECAST.assign_coords(time=FORECAST.time + np.timedelta64(400, "D")),
            "No time in common",
        ),
        (FORECAST[["msl"]].rename(msl="other"), "No channel in common"),
        (FORECAST.assign_coords(longitude=FORECAST.longitude + 7.5), "`regrid`"),
        (FORECAST.isel(longitude=slice(None, None, 2)), "`regrid`"),
        (FORECAST.assign(msl=FORECAST.msl.assign_attrs(units="K")), "cannot be converted"),
        (FORECAST.assign(msl=(FORECAST.msl / 100).assign_attrs(units="Pa")), "impossible"),
        (FORECAST.assign_coords(prediction_timedelta=[1, 2, 3, 4]), "no unit of time"),
        (TRUTH, "is no forecast"),
    ],
)
def test_what_cannot_be_matched_is_refused(forecast, cause):
    with pytest.raises(cv.InputError, match=cause):
        cv.evaluate(forecast, TRUTH)


def test_regridding_is_done_when_asked_and_recorded():
    coarse = forecast_of(cv.open_fields(TRUTH, resolution=30).load(), error=8.0)
    scores = cv.evaluate(coarse, TRUTH, regrid=True)
    np.testing.assert_allclose(rmse(scores), 8, rtol=2e-3)
    assert (scores.attrs["grid"][:4], scores.attrs["regridded"]) == ("7x12", "truth")
    both = cv.evaluate(FORECAST, TRUTH, regrid=30)
    np.testing.assert_allclose(rmse(both), 8, rtol=2e-3)
    assert both.attrs["regridded"] == "forecast, truth"


def test_compared_forecasts_share_their_starts_and_differences_are_paired(tmp_path):
    truth = atmosphere(["msl"], times=404)
    noise = xr.DataArray(np.random.default_rng(0).uniform(10, 100, 400), {"time": truth.time[:400]})
    ours, theirs = (forecast_of(truth, slice(0, 400), error=k * noise) for k in (1, 1.02))
    scores = cv.evaluate(
        ours, truth, compare=[saved(theirs.isel(time=slice(100, None)), tmp_path / "ifs.nc")]
    )
    assert scores.model.values.tolist() == ["forecast", "ifs", "persistence"]
    assert (scores.rmse_starts == 300).all()
    own, other = scores.sel(model="forecast"), scores.sel(model="ifs")
    assert (own.rmse_high > other.rmse_low).all()
    assert (scores.rmse_pair_high.sel(system="forecast", reference="ifs") < 0).all()
    assert scores.reliable_interval.all()


def test_climatology_follows_the_season_and_the_hour_and_warns_of_overlap():
    data = atmosphere(["t2m"], (np.arange(2.0), np.arange(2.0)), 2 * 1096, "2001-01-01", "12h")
    day, hour = data.time.dt.dayofyear, data.time.dt.hour
    data["t2m"] = 0 * data.t2m + 280 + 10 * np.sin(2 * np.pi * day / 366) + hour / 2
    scores = cv.evaluate("persistence", data, "2003-01/2003-11", lead="1d", climatology="2001/2002")
    assert rmse(scores, "climatology").max() < 0.2
    assert scores.attrs["warnings"] == ""
    overlapping = cv.evaluate("climatology", data, "2003-01", lead="1d", climatology=2003)
    assert "climatology's period" in overlapping.attrs["warnings"]


def test_the_baselines_of_the_europe_task(real_data):
    scores = cv.evaluate(
        "persistence",
        real_data / "era5-europe",
        "2022-01-02/2022-12-26T12",
        "12h",
        "5d",
        "1950/2020",
        metrics=[],
    )
    found = scores.rmse.sel(region="all", lead_hours=[6, 24, 120])
    assert (scores.rmse_starts == 718).all()
    persistence = [[226.2, 628.1, 1120.4], [1.845, 2.279, 3.570]]
    climatology = [[918.9, 921.1, 923.1], [3.350, 3.455, 3.468]]
    np.testing.assert_allclose(found.sel(model="persistence"), persistence, rtol=1e-3)
    np.testing.assert_allclose(found.sel(model="climatology"), climatology, rtol=1e-3)


def test_the_probabilistic_climatology_of_the_europe_task(real_data):
    fields = cv.open_fields(real_data / "era5-europe" / "era5_2022.nc")[["msl"]]
    ensemble = forecast_of(fields.load(), slice(4, 1440, 2), 1).expand_dims(number=range(2))
    scores = cv.evaluate(
        ensemble, real_data / "era5-europe", climatology="1950/2020", metrics=["crps"]
    )
    found = scores.crps.sel(model=["climatology_ensemble", "climatology"], region="all").squeeze()
    np.testing.assert_allclose(found, [480, 700], rtol=0.02)


def test_a_slow_channel_does_not_spoil_the_significance_of_another():
    truth = atmosphere(["msl", "t2m"], times=404)
    starts = {"time": truth.time[:400]}
    quick = xr.DataArray(np.random.default_rng(0).uniform(1, 2, 400), starts)
    slow = xr.DataArray(np.linspace(0.01, 0.02, 400), starts)
    forecast = forecast_of(truth, slice(0, 400), error=quick)
    forecast["t2m"] = forecast_of(truth, slice(0, 400), error=slow).t2m
    scores = cv.evaluate(forecast, truth, compare={"other": forecast.assign(t2m=forecast.t2m + 1)})
    assert scores.reliable_interval.sel(variable="msl").all()
    assert not scores.reliable_interval.sel(variable="t2m").any()
    said = {verdict.channel: verdict.text for verdict in against_baselines(scores)}
    assert said["msl"].endswith("(significant).")
    assert "(significance unknown)" in said["t2m"]
    scores.reliable_interval.loc["msl", 12] = False
    said = against_baselines(scores)[0].text
    assert said.endswith("(significant at 6, 18-24 h; significance unknown at 12 h).")
