import numpy as np
import pandas as pd
import pytest
import torch
import xarray as xr
import yaml
from hypothesis import given
from hypothesis import strategies as st

import climate_vit as cv
from climate_vit.model.network.transformer import Transformer
from climate_vit.options.training_keys import Recipe
from climate_vit.tasks.samples import Samples
from climate_vit.training import budget
from climate_vit.training.loss_curve import save_loss_curve
from climate_vit.training.losses.errors import SquaredError
from climate_vit.training.optimisation.optimiser import Muon
from tests.atmosphere import GLOBE, atmosphere, saved
from tests.conftest import SPLIT, TINY, weights


@pytest.fixture
def train(tmp_path):
    def call(data, *keys):
        out = tmp_path / f"run{len(list(tmp_path.glob('run*')))}"
        return cv.train(data, [*TINY, "train.steps=6", "train.val_steps=2", *keys], out=out)

    return call


def test_training_beats_persistence_on_unseen_times(model, weather):
    rmse = cv.evaluate(model, weather, lead="6h").rmse.sel(region="all")
    assert (rmse.sel(model="forecast") < 0.7 * rmse.sel(model="persistence")).all()


def test_a_run_holds_its_choices_log_and_picture(run, tmp_path):
    config = yaml.safe_load((run / "config.yaml").read_text())
    assert None not in config["model"].values()
    assert config["data"]["val"] == "2020-01-21/2020-01-24"
    log = pd.read_csv(run / "metrics.csv")
    assert log.step.max() == 60
    assert set(log.rollout.dropna()) == {1, 2}
    save_loss_curve(run / "metrics.csv", tmp_path / "loss.png", simulated=False)
    assert (tmp_path / "loss.png").stat().st_size > 10_000


def test_the_seed_decides_the_model_and_the_test_period_does_not(train, weather):
    changed = weather.copy(deep=True)
    changed["t2m"].loc["2020-01-25":] += 9
    first = weights(train(weather, *SPLIT))
    assert torch.equal(first, weights(train(changed, *SPLIT)))
    assert not torch.equal(first, weights(train(weather, *SPLIT, "seed=1")))


@pytest.mark.long
def test_a_worker_process_changes_no_weight(train, weather):
    assert torch.equal(weights(train(weather)), weights(train(weather, "train.workers=1")))


def test_statistics_ignore_the_validation_period(train, weather):
    changed = weather.copy(deep=True)
    changed["t2m"].loc["2020-01-21":] += 9
    mean = train(changed, *SPLIT).stepper.climatology.mean[1]
    np.testing.assert_allclose(mean, weather.t2m.loc[:"2020-01-20"].mean("time"), rtol=1e-6)


def test_no_sample_crosses_a_gap_a_hole_or_a_split(train, monkeypatch):
    data = atmosphere(times=120)
    data["t2m"][:] = 200 + np.arange(120.0)[:, None, None]
    data["msl"][50, 3, 3] = np.nan
    seen, original = [], Samples.__getitem__

    def spy(samples, draw):
        batch = original(samples, draw)
        times = torch.cat([batch.history, batch.future], 1)[:, :, 1, 0, 0].sub(200).tolist()
        seen.extend(times)
        return batch

    def truth_spy(samples, batch, step):
        truth = true_state(samples, batch, step)
        seen.extend(
            [
                list(range(int(s) - 200, int(t) - 199))
                for s, t in zip(batch.history[:, -1, 1, 0, 0], truth[:, 1, 0, 0], strict=True)
            ]
        )
        assert (truth - batch.history[:, -1])[:, 1].eq(step).all()
        return truth

    true_state = Samples.truth
    monkeypatch.setattr(Samples, "truth", truth_spy)
    monkeypatch.setattr(Samples, "__getitem__", spy)
    train(data.drop_isel(time=[20, 33, 34]), *SPLIT, "train.steps=40", "train.rollout=3")
    assert len(seen) > 160
    for times in seen:
        assert set(np.diff(times)) == {1}
        assert 50 not in times
        assert times[-1] < 80 or 80 <= times[0] <= times[-1] < 96


@pytest.mark.long
def test_a_time_budget_ends_by_the_clock(tmp_path, weather, monkeypatch):
    """On a clock that moves only as the network computes: 0.2 s for each pass."""
    clock, original = [0.0], Transformer.forward

    def slow(*arguments):
        clock[0] += 0.2
        return original(*arguments)

    monkeypatch.setattr(Transformer, "forward", slow)
    monkeypatch.setattr(budget, "time", type("Clock", (), {"monotonic": lambda: clock[0]}))
    cv.train(weather, [*TINY, "train.time=30s", "train.rollout=3"], out=tmp_path / "run")
    assert clock[0] == pytest.approx(30, abs=1.5)
    assert pd.read_csv(tmp_path / "run" / "metrics.csv").rollout.max() == 3


def test_a_nan_loss_stops_the_run_and_keeps_the_last_good_state(
    command, weather_file, tmp_path, monkeypatch
):
    calls, original = [], SquaredError.__call__

    def failing(*arguments):
        calls.append(torch.is_grad_enabled())
        return original(*arguments) * (np.nan if calls[-1] and sum(calls) > 45 else 1)

    monkeypatch.setattr(SquaredError, "__call__", failing)
    monkeypatch.setattr("climate_vit.training.budget._SAVES", 16)
    result = command("train", weather_file, *TINY, "train.steps=500", "--out", tmp_path / "run")
    assert result.status == 1
    assert "NaN" in result.err
    assert sum(calls) < 70
    rmse = cv.evaluate(tmp_path / "run", weather_file, lead="6h").rmse
    assert (rmse.sel(model="forecast") < rmse.sel(model="persistence")).all()


def test_masked_cells_stay_out_of_the_loss_the_output_and_the_scores(train, tmp_path):
    data = atmosphere(("msl", "sst"), times=120)
    data["sst"][:, :4, :5] = np.nan
    data["sst"][::7, 4, 5] = np.nan
    model = train(data, *SPLIT)
    model.rollout_to(tmp_path / "f.nc", data, "2020-01-25/2020-01-26", "1d")
    forecast = xr.load_dataset(tmp_path / "f.nc")
    assert (forecast.sst.isnull().sum(["latitude", "longitude"]) == 21).all()
    assert forecast.msl.notnull().all()
    scores = cv.evaluate(tmp_path / "f.nc", data)
    assert scores.rmse.notnull().all()
    of_model = cv.evaluate(model, data, "2020-01-25/2020-01-26", lead="1d")
    xr.testing.assert_allclose(scores.rmse, of_model.rmse.drop_sel(model="forecast_blended"))


def test_constant_channels_become_static_and_empty_ones_go(train):
    data = atmosphere(("msl", "t2m", "sst"))
    data["t2m"][:], data["sst"][:] = data.t2m[0].values, np.nan
    model = train(
        data.assign(lsm=(data.msl[0] > 101_000).astype(float).drop_attrs().drop_vars("time"))
    )
    assert model.channels == ["msl"]
    assert [static.name for static in model.stepper.card.statics] == ["lsm", "t2m"]
    assert model.rollout(data[["msl"]], lead="6h").msl.notnull().all()


def test_a_model_accepts_the_raw_files_that_it_was_trained_on(train, tmp_path):
    data = atmosphere(("z500", "t2m"), GLOBE, times=200, freq="3h").rename(z500="z")
    path = saved(data, tmp_path / "raw.nc")
    keys = ["data.region=[0,60,-60,60]", "data.resolution=30", "data.step=6h", "data.rename.z=z500"]
    model = train(path, *keys, "model=swin")
    model.rollout_to(tmp_path / "f.zarr", path, "2020-01-20T06", "1d")
    forecast = xr.open_zarr(tmp_path / "f.zarr")
    assert forecast.z.shape == (1, 4, 1, 3, 5)
    assert cv.evaluate(tmp_path / "f.zarr", path).rmse.notnull().all()
    with pytest.raises(cv.InputError, match="00:00, 06:00, 12:00, 18:00"):
        model.rollout(path, "2020-01-20T03", "1d")


def test_a_360_day_calendar_runs_from_end_to_end(train, tmp_path):
    times = xr.date_range(
        "2000-01-01T12", periods=80, freq="D", calendar="360_day", use_cftime=True
    )
    data = atmosphere().assign_coords(time=times)
    train(data).rollout_to(tmp_path / "f.nc", data, "2000-02-30", "2d")
    assert xr.load_dataset(tmp_path / "f.nc").time.item() == times[59]
    assert cv.evaluate(tmp_path / "f.nc", data).lead_hours.values.tolist() == [24, 48]


def test_mixed_precision_trains(train, weather):
    model = train(weather, "trainer.precision=bf16-mixed", "train.steps=2", "model=swin")
    assert model.rollout(weather, lead="6h").msl.notnull().all()


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
def test_a_gpu_forecasts_what_the_cpu_does(run, weather):
    on_gpu, on_cpu = (cv.Forecaster.load(run, name).rollout(weather) for name in ("cuda", "cpu"))
    xr.testing.assert_allclose(on_gpu, on_cpu, rtol=1e-5)


@given(st.integers(1, 12), st.floats(0, 0.9))
def test_schedules_fill_the_budget(rollout, share):
    recipe = Recipe(None, 1, 8, rollout, 2, 1.0, 1, 1, one_step_share=share)
    lengths = [recipe.rollout_at(progress) for progress in np.linspace(0, 0.999, 200)]
    assert lengths == sorted(lengths)
    assert lengths[-1] == rollout
    assert recipe.rate_at(0) < 0.02
    assert recipe.rate_at(1) == 0


def test_a_run_of_five_updates_warms_up_and_a_long_one_keeps_its_schedule(weather, tmp_path):
    keys = [*TINY, "train.steps=5", "train.lr=0.01", "trainer.log_every_n_steps=1"]
    cv.train(weather, keys, out=tmp_path / "run")
    rates = pd.read_csv(tmp_path / "run" / "metrics.csv").lr.dropna().tolist()
    assert rates[0] < rates[1] < rates[2] < 0.005
    recipe = Recipe(None, 200, 8, 2, 2, 1.0, 1, 1)
    assert all(recipe.rate_at(n / 200, n) == recipe.rate_at(n / 200) for n in range(200))


def test_the_optimiser_steps_as_torchs_adamw_does():
    torch.manual_seed(0)
    ours, theirs = (torch.zeros(8, 12, requires_grad=True) for _ in range(2))
    optimisers = (
        Muon([{"params": [ours], "weight_decay": 0.1}], 0.1, torch.float32),
        torch.optim.AdamW([theirs], 0.1, (0.9, 0.95), weight_decay=0.1),
    )
    for _ in range(3):
        ours.grad = torch.randn(8, 12)
        theirs.grad = ours.grad.clone()
        for optimiser in optimisers:
            optimiser.step()
    torch.testing.assert_close(ours, theirs, atol=1e-6, rtol=0)
