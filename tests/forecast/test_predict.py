"""`predict` with a downscaling model: its inputs, its files, and how they read back."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import xarray as xr

import climate_vit as cv
from climate_vit.data.forecasts.file_kinds import FileKind, kind_of
from climate_vit.data.forecasts.stored import StoredForecast
from climate_vit.read_options import ReadOptions
from tests.atmosphere import atmosphere, forecast_of, saved
from tests.conftest import SPLIT, TINY

FINE = np.arange(40.0, 52.0), np.arange(-6.0, 6.0)
KEYS = [*TINY, *SPLIT, "task=downscale", "train.steps=3"]
DAY = "2020-01-26"


@pytest.fixture(scope="module")
def fine():
    return atmosphere(grid=FINE, times=120)


@pytest.fixture(scope="module")
def coarse(fine):
    areas = np.cos(np.deg2rad(fine.latitude)) * xr.ones_like(fine.longitude)
    blocks = {"latitude": 2, "longitude": 2}
    means = (fine * areas).coarsen(blocks).mean() / areas.coarsen(blocks).mean()
    return means.assign({name: means[name].assign_attrs(fine[name].attrs) for name in fine})


@pytest.fixture(scope="module")
def downscaler(fine, tmp_path_factory):
    return cv.train(fine, [*KEYS, "data.coarsen=2"], out=tmp_path_factory.mktemp("runs") / "down")


@pytest.fixture(scope="module")
def noisy(fine, tmp_path_factory):
    keys = [*KEYS, "data.coarsen=2", "train.ensemble=true"]
    model = cv.train(fine, keys, out=tmp_path_factory.mktemp("runs") / "noisy")
    # Three updates leave the weights that carry the noise at zero.
    for weight in model.stepper.network.parameters():
        weight.data += 0.05 * weight.new_tensor(np.random.default_rng(0).normal(size=weight.shape))
    return model


def test_predictions_lie_at_valid_times_and_beat_the_coarse_maps(downscaler, fine, coarse):
    predicted, truth = downscaler.predict(coarse, DAY), fine.sel(time=DAY)
    assert predicted.t2m.dims == ("time", "latitude", "longitude")
    assert np.array_equal(predicted.time, truth.time)
    nearest = coarse.t2m.reindex_like(truth.t2m, method="nearest")
    assert abs(predicted.t2m - truth.t2m).mean() < 0.3 * abs(nearest - truth.t2m).mean()


def test_a_loaded_model_has_the_methods_of_its_kind(downscaler, model, coarse, tmp_path):
    copy = cv.load(downscaler.save(tmp_path / "copy.safetensors"))
    assert not hasattr(copy, "rollout")
    assert not hasattr(model, "predict")
    assert (copy.channels, copy.inputs, copy.grid.shape) == (["msl", "t2m"],) * 2 + ((12, 12),)
    assert copy.config["train"]["objective"] == "downscale"
    assert copy.climatology(DAY).t2m.shape == (4, 12, 12)
    assert copy.predict(coarse, DAY).equals(downscaler.predict(coarse, DAY))


def test_the_fine_record_and_a_wider_flipped_one_give_the_same(downscaler, fine, coarse):
    expected = downscaler.predict(coarse, DAY).t2m
    wider = coarse.reindex(longitude=np.arange(-9.5, 9, 2), method="nearest")
    for inputs in (fine, wider.isel(latitude=slice(None, None, -1))):
        predicted = downscaler.predict(inputs, DAY)
        np.testing.assert_allclose(predicted.t2m, expected, atol=2e-3)
        assert "climate_vit_caveat" not in predicted.attrs


def test_inputs_on_another_grid_are_regridded_and_say_so(downscaler, fine):
    halves = fine.reindex(
        latitude=np.arange(39.75, 51.5, 0.5), longitude=np.arange(-6.25, 5.5, 0.5), method="nearest"
    )
    predicted = downscaler.predict(halves, DAY)
    np.testing.assert_allclose(predicted.t2m, downscaler.predict(fine, DAY).t2m, atol=2e-3)
    assert "were regridded" in predicted.climate_vit_caveat


def test_a_climate_run_keeps_its_calendar_whatever_its_names(downscaler, coarse, command, tmp_path):
    dates = xr.date_range("2071-02-30", periods=4, freq="6h", calendar="360_day", use_cftime=True)
    run = coarse.isel(time=slice(4)).assign_coords(time=dates)
    run["t2m"] = (run.t2m - 273.15).assign_attrs(units="degC")
    run = run.rename(t2m="tas", msl="psl", latitude="lat", longitude="lon")
    downscaler.predict_to(tmp_path / "out.nc", run, "2071-02-30")
    predicted = xr.load_dataset(tmp_path / "out.nc")
    assert np.array_equal(predicted.time, dates)
    np.testing.assert_allclose(predicted.t2m.mean(), run.tas.mean() + 273.15, atol=0.5)
    assert "not trained on February" in predicted.climate_vit_caveat
    assert "360_day" in command("inspect", tmp_path / "out.nc").out


def test_daily_means_give_the_mean_over_the_hours_of_training(downscaler, coarse):
    daily = coarse.isel(time=slice(2, None, 4))
    steady = daily.reindex(time=coarse.time.sel(time=DAY), method="nearest")
    for name in daily:
        daily[name] = daily[name].assign_attrs(cell_methods="time: mean")
    expected = downscaler.predict(steady).t2m.mean("time")
    np.testing.assert_allclose(downscaler.predict(daily, DAY).t2m[0], expected, atol=1e-3)
    with pytest.raises(cv.InputError, match="holds means over 2d"):
        downscaler.predict(daily.isel(time=slice(None, None, 2)))


def test_a_forecast_keeps_its_starts_leads_and_members(downscaler, coarse):
    forecast = forecast_of(coarse, slice(100, 103), steps=2)
    warmer = forecast.assign(t2m=forecast.t2m.copy(data=forecast.t2m + 1))
    members = xr.concat([forecast, warmer], xr.DataArray([3, 7], dims="number", name="number"))
    predicted = downscaler.predict(members)
    for axis in ("time", "prediction_timedelta", "number"):
        assert np.array_equal(predicted[axis], members[axis])
    at_valid_times = downscaler.predict(coarse).t2m.sel(time=predicted.valid_time)
    np.testing.assert_allclose(predicted.t2m.sel(number=3), at_valid_times, atol=1e-3)
    np.testing.assert_allclose(predicted.t2m.diff("number").mean(), 1, atol=0.01)
    one = downscaler.predict(members, "2020-01-26T06", member=7)
    np.testing.assert_allclose(one.t2m, predicted.t2m.sel(number=7)[1:2], atol=1e-3)


def test_a_member_depends_on_the_seed_and_its_time_alone(noisy, coarse):
    day = noisy.predict(coarse, DAY, members=3).t2m
    assert day.dims == ("time", "number", "latitude", "longitude")
    assert day.std("number").mean() > 1e-3
    alone = noisy.predict(coarse, f"{DAY}T12", members=2, batch_size=1).t2m
    np.testing.assert_allclose(alone, day[2:3, :2], atol=2e-4)
    assert abs(noisy.predict(coarse, DAY, members=3, seed=1).t2m - day).mean() > 1e-3


@pytest.mark.parametrize(
    ("name", "layout"),
    [
        ("out.nc", "weatherbench"),
        ("out.zarr", "weatherbench"),
        ("out", "valid-time"),
        ("out.grib2", "weatherbench"),
    ],
)
def test_a_file_reads_back_as_predictions(noisy, coarse, tmp_path, name, layout):
    out, options = tmp_path / name, {"members": 2, "batch_size": 6, "layout": layout}
    noisy.predict_to(out, coarse, "2020-01-25", **options)
    noisy.predict_to(out, coarse, DAY, overwrite=True, **options)
    stored = StoredForecast(out, ReadOptions())
    assert kind_of(out, ReadOptions()) is FileKind.OUR_FORECAST
    assert (stored.has_leads, stored.is_reanalysis, list(stored.leads)) == (False, False, [0])
    (values,) = stored.stream(stored.starts, stored.leads, stored.channels)
    np.testing.assert_allclose(
        values[:, :, 1], noisy.predict(coarse, DAY, members=2).t2m, atol=2e-4
    )


def test_predictions_are_not_taken_for_data(downscaler, coarse, model, tmp_path):
    saved(coarse, tmp_path / "coarse.nc")
    for _ in range(2):  # the second time, the folder of inputs holds the first output
        downscaler.predict_to(tmp_path / "fine.nc", tmp_path, DAY, overwrite=True)
    with pytest.raises(cv.InputError, match="not reanalysis"):
        model.rollout(tmp_path / "fine.nc")
    with pytest.raises(cv.InputError, match="part of the data"):
        downscaler.predict_to(tmp_path / "fine.nc", tmp_path / "fine.nc", overwrite=True)


def with_hole(data):
    data = data.copy(deep=True)
    data.t2m[101, 2, 2] = np.nan
    return data


def without_last_t2m(data, folder):
    saved(data[["t2m"]].isel(time=slice(-4)), folder / "t2m.nc")
    return saved(data[["msl"]], folder / "msl.nc").parent


@pytest.mark.parametrize(
    ("spoil", "options", "message"),
    [
        (lambda d: d[["msl"]], {}, "lacks t2m, which the model needs"),
        (lambda d: forecast_of(d[["msl"]]), {}, "lacks t2m, which the model needs"),
        (lambda d: d.drop_isel(time=101), {"start": DAY}, "lacks 2020-01-26T06"),
        (lambda d: d, {"start": "2020-01-30/2020-02-02"}, "lacks 2020-01-31T00"),
        (lambda d: d, {"start": "2020-01-26T03"}, "nearest .* 2020-01-26T00 and 2020-01-26T06"),
        (lambda d: d.isel(latitude=slice(-1)), {}, "part of the model's area.*latitude 50.5"),
        (lambda d: forecast_of(d.isel(longitude=slice(1, None))), {}, "part of the model's area"),
        (lambda d: d.coarsen(latitude=2, longitude=2).mean(), {}, "too coarse"),
        (with_hole, {}, "lacks t2m in 1 of 36 cells at 2020-01-26T06"),
        (lambda d: forecast_of(with_hole(d), slice(99, 100)), {}, "lead 12 h from 2020-01-25T18"),
        (lambda d: d.assign(t2m=d.t2m.copy(data=0 * d.t2m + 280)), {}, "t2m is 280 K everywhere"),
        (lambda d: [forecast_of(d), d], {}, "Give one of the two"),
        (lambda d: d, {"members": 4}, "needs an ensemble model"),
        (lambda d: d, {"seed": 4}, "needs an ensemble model"),
        (lambda d: d, {"region": "europe"}, "would have no effect"),
    ],
)
def test_what_cannot_be_predicted_is_refused(downscaler, coarse, tmp_path, spoil, options, message):
    with pytest.raises(cv.InputError, match=message):
        downscaler.predict_to(tmp_path / "out.nc", spoil(coarse), **options)
    assert not list(tmp_path.iterdir())


def test_a_channel_that_ends_early_is_named(downscaler, coarse, tmp_path):
    with pytest.raises(cv.InputError, match=r"lacks t2m at 4 time.*first at 2020-01-30T00"):
        downscaler.predict(without_last_t2m(coarse, tmp_path))
    assert downscaler.predict(tmp_path, DAY).sizes["time"] == 4


def test_a_record_of_januaries_needs_no_other_months(downscaler, coarse):
    times = [xr.date_range(f"{year}-01-01", periods=124, freq="6h") for year in (2021, 2022, 2023)]
    record = coarse.isel(time=np.arange(372) % 120).assign_coords(time=np.concatenate(times))
    assert downscaler.predict(record, "2021/2022").sizes["time"] == 248
    with pytest.raises(cv.InputError, match="lacks 2024-01-01T00"):
        downscaler.predict(record, "2023/2024")


def test_each_command_names_the_right_one(downscaler, run, weather_file, command, tmp_path):
    out = ("--out", tmp_path / "out.nc")
    for right, arguments in [
        ("rollout", ("predict", run, weather_file)),
        ("predict", ("rollout", downscaler.label, weather_file, "--lead", "1d")),
        ("predict", ("attention", downscaler.label, weather_file, "--at", "45,0")),
        ("predict", ("track", downscaler.label, "--from", "45,0")),
    ]:
        result = command(*arguments, *out)
        assert result.status == 2
        assert f"`climate-vit {right}`" in result.err


def test_inputs_belong_to_the_data_before_them(command, fine, monkeypatch, tmp_path):
    calls, path = [], str(saved(fine, tmp_path / "fine.nc"))
    monkeypatch.setattr(
        "climate_vit.training.train.estimate_training", lambda *a, **k: calls.append((*a, k))
    )
    first = (path, "--inputs", "a.csv", "task=downscale")
    further = ("--also", "b.nc", "--also", "c.nc", "--inputs", "c.csv", "data.member=2")
    assert command("train", *first, *further, "--dry-run").status == 0
    ((paths, config, _, (b, c), keywords),) = calls
    assert (paths, keywords) == ([path], {"inputs": ["a.csv"]})
    assert (config["train"]["objective"], config["data"]["member"]) == ("downscale", None)
    assert (b.inputs, c.inputs, c.keys["member"]) == (None, ["c.csv"], 2)


@pytest.mark.long
def test_the_cf_checker_finds_no_error(noisy, coarse, tmp_path):
    pytest.importorskip("compliance_checker")
    out, report = tmp_path / "out.nc", tmp_path / "cf.json"
    noisy.predict_to(out, coarse, DAY, members=2)
    checker = Path(sys.executable).with_name("compliance-checker")
    arguments = ["-t", "cf:1.11", "-f", "json_new", "-o", report, out]
    subprocess.run([checker, *arguments], capture_output=True)
    (result,) = json.loads(report.read_text()).values()
    assert [text for check in result["cf:1.11"]["high_priorities"] for text in check["msgs"]] == []


@pytest.mark.long
def test_two_devices_give_the_members_of_one(noisy, coarse):
    one, two = (noisy.predict(coarse, "2020-01-26T00/2020-01-26T12", devices=n) for n in (1, 2))
    xr.testing.assert_allclose(one, two, rtol=1e-6)


@pytest.mark.long
def test_a_fine_record_that_is_upside_down_is_refused(real_data, tmp_path):
    year = cv.open_fields(real_data / "era5-europe" / "era5_2022.nc").load()
    keys = [*TINY, "task=downscale", "data.coarsen=3", "train.steps=1"]
    model, day = cv.train(year, keys, out=tmp_path), year.sel(time="2022-07-05")
    assert model.predict(day).sizes["time"] == 4
    with pytest.raises(cv.InputError, match="t2m looks upside down"):
        model.predict(day.assign(t2m=day.t2m.copy(data=day.t2m[:, ::-1])))


def test_a_users_copy_of_a_prediction_is_not_overwritten(downscaler, coarse, tmp_path):
    downscaler.predict_to(tmp_path / "ours.nc", coarse, DAY)
    xr.load_dataset(tmp_path / "ours.nc").to_netcdf(tmp_path / "theirs.nc")
    downscaler.predict_to(tmp_path / "ours.nc", coarse, DAY, overwrite=True)
    with pytest.raises(cv.InputError, match=r"theirs\.nc"):
        downscaler.predict_to(tmp_path / "theirs.nc", coarse, DAY, overwrite=True)
