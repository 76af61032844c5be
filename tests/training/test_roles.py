"""Forcings are read and never forecast; diagnostics are forecast and never read."""

import numpy as np
import pytest
import torch
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

import climate_vit as cv
from climate_vit.channels import Channel
from climate_vit.model.step.forcings import held
from climate_vit.model.step.stepper import RolloutInputs
from climate_vit.model.weights.transfer import carry_weights
from climate_vit.times import HOUR, Calendar
from tests.atmosphere import atmosphere, saved
from tests.conftest import SPLIT, TINY
from tests.model.networks import NETWORKS, UPPER, history_for, stepper_of

START = "2020-01-26T00"
SEA = Channel("sst")
ROLES = {"forcings": (SEA,), "diagnostics": (UPPER[0], UPPER[2])}


@pytest.fixture(scope="module")
def forced():
    """`t2m` follows a sea whose temperature cannot be foreseen, and `msl` gives the rain."""
    data = atmosphere(("msl", "t2m", "sst"), times=120)
    jumps = np.random.default_rng(0).normal(0, 2, (120, 1, 1))
    data["sst"][:] = 288 + jumps
    data["t2m"][:] = 283 + jumps
    data["sst"][:, :2, :2] = np.nan
    rain = 0.002 * ((data.msl.values - 101_000) / 900).clip(0)
    return data.assign(tp6h=(data.msl.dims, rain.astype("f4"), {"units": "m"}))


@pytest.fixture(scope="module")
def forced_run(forced, tmp_path_factory):
    keys = ["data.forcings=[sst]", "data.diagnostics=[tp6h]", "train.steps=120", "train.lr=0.02"]
    folder = tmp_path_factory.mktemp("forced") / "run"
    cv.train(forced, [*TINY, *SPLIT, *keys, "train.rollout=2"], out=folder)
    return folder


@pytest.fixture(scope="module")
def forced_model(forced_run):
    return cv.Forecaster.load(forced_run)


def two_steps(stepper, history, sea):
    """`sea` is (time, row, column), from the first time of the history on."""
    first = 1 - stepper.card.architecture.past
    inputs = RolloutInputs(forcings=lambda times: sea[times // (6 * HOUR) - first, None])
    start = torch.zeros(len(history), dtype=int)
    return list(stepper.rollout(history, start, 2, Calendar(), None, inputs))


@pytest.mark.parametrize("model", NETWORKS)
def test_a_step_reads_a_forcing_up_to_its_own_time_and_no_further(model):
    stepper = stepper_of(model=model, channels=UPPER, roles=ROLES)
    past = stepper.card.architecture.past
    sea = torch.randn(past + 2, 7, 12, requires_grad=True)
    first, _ = two_steps(stepper, history_for(stepper), sea)
    assert first.shape == (2, len(UPPER), 7, 12)
    (gradient,) = torch.autograd.grad(first.square().sum(), sea)
    assert gradient.flatten(1).any(1).tolist() == [True] * (past + 1) + [False]


@given(st.sampled_from(NETWORKS), st.permutations(range(len(UPPER))))
def test_a_role_is_a_label_and_no_position(model, order):
    stepper = stepper_of(model=model, channels=UPPER, roles=ROLES)
    other = stepper_of(model=model, channels=[UPPER[n] for n in order], roles=ROLES, random=False)
    assert not carry_weights([stepper], other).new
    history, sea = history_for(stepper), torch.randn(5, 7, 12)
    inputs = [stepper.card.prognostic.index(channel) for channel in other.card.prognostic]
    expected = two_steps(stepper, history, sea)[-1][:, order]
    found = two_steps(other, history[:, :, inputs], sea)[-1]
    torch.testing.assert_close(found, expected, atol=2e-4, rtol=0)


def test_a_held_forcing_keeps_its_anomaly_and_follows_its_cycle():
    stepper = stepper_of(model="auto", roles={"forcings": (SEA,)})
    times = 6 * HOUR * torch.arange(-1, 4)[None]

    def known(asked):
        assert asked.max() <= 0
        return stepper.climatology.at(asked, Calendar())[:, :, 2:] + 3

    values = held(stepper, known, torch.tensor([0]), Calendar())(times)
    torch.testing.assert_close(values, stepper.climatology.at(times, Calendar())[:, :, 2:] + 3)
    assert values.std(1).min() > 0.01


def test_a_prescribed_forcing_helps_and_is_called_future_information(forced_model, forced):
    holding, prescribed = (
        cv.evaluate(forced_model, forced, lead="1d", metrics=[], forcings=given)
        for given in (None, "reanalysis")
    )
    at = {"model": "forecast", "variable": "t2m", "region": "all"}
    assert (prescribed.rmse.sel(at) < 0.3 * holding.rmse.sel(at)).all()
    assert [s.uses_future_information for s in (holding, prescribed)] == ["false", "true"]


def test_with_forcings_held_the_future_changes_no_forecast(forced_model, forced):
    whole = forced_model.rollout(forced, START, "2d")
    assert set(whole.data_vars) == {"msl", "t2m", "tp6h"}
    xr.testing.assert_identical(
        forced_model.rollout(forced.sel(time=slice(START)), lead="2d"), whole
    )
    batch = forced_model.rollout(forced, "2020-01-25/2020-01-27", "2d")
    # Rounding differs with the batch, and the last bit of `msl` is worth 2e-8 m of rain.
    for name, alone in whole.items():
        np.testing.assert_allclose(batch[name].sel(time=whole.time), alone, rtol=1e-5, atol=2e-7)


def test_forcings_may_come_in_files_of_their_own(
    forced_run, forced_model, forced, command, tmp_path
):
    past = saved(forced.sel(time=slice(START)), tmp_path / "past.nc")
    future = saved(forced[["sst"]].sel(time=slice("2020-01-26T06", None)), tmp_path / "sea.nc")
    flags = "--forcings", future, "--out", tmp_path / "f.nc"
    short = command("rollout", forced_run, past, "--lead=9d", *flags)
    assert (short.status, "lacks the forcing sst" in short.err) == (2, True)
    assert "2020-01-31T00" in short.err
    assert command("rollout", forced_run, past, "--lead=1d", *flags).status == 0
    expected = forced_model.rollout(forced, START, "1d", forcings="reanalysis")
    np.testing.assert_array_equal(xr.load_dataset(tmp_path / "f.nc").t2m, expected.t2m)


def test_a_forcing_that_is_absent_or_has_holes_is_refused(forced_model, forced, model, weather):
    with pytest.raises(cv.InputError, match="lacks sst"):
        forced_model.rollout(forced.drop_vars("sst"))
    holed = forced.copy(deep=True)
    holed["sst"].loc["2020-01-26T12", 45, 0] = np.nan
    with pytest.raises(cv.InputError, match="sst has 1 missing values at 2020-01-26T12"):
        forced_model.rollout(holed, START, "1d", forcings=holed)
    with pytest.raises(cv.InputError, match="`forcings` needs a model with forcings"):
        model.rollout(weather, forcings="reanalysis")


def test_a_start_needs_no_diagnostic(forced_model, forced):
    without = forced_model.rollout(forced.drop_vars("tp6h"), START, "3d")
    xr.testing.assert_identical(without, forced_model.rollout(forced, START, "3d"))
    assert without.tp6h.min() == 0
    truth = forced.tp6h.sel(time="2020-01-26T06")
    assert (without.tp6h[0, 0] - truth).std() < 0.6 * truth.std()


def test_fine_tuning_keeps_roles_and_a_decoder_adds_to_them(
    forced_run, forced_model, forced, tmp_path
):
    keys = [*SPLIT, f"init={forced_run}", "train.steps=2", "train.val_starts=2"]
    tuned = cv.train(forced, keys, out=tmp_path / "tuned")
    assert (tuned.forcings, tuned.diagnostics) == (["sst"], ["tp6h"])
    more = forced.assign(d2m=(forced.t2m - 3).assign_attrs(units="K"))
    wider = cv.train(more, [*keys, "train.tune=decoder"], out=tmp_path / "wider")
    assert wider.diagnostics == ["tp6h", "d2m"]
    old, new = (each.rollout(forced, START, "3d") for each in (forced_model, wider))
    xr.testing.assert_equal(new.drop_vars("d2m"), old)


@pytest.mark.parametrize("model", ["climax", "stormer", "encoder_decoder"])
def test_a_series_without_a_map_is_a_forcing(model, weather, tmp_path):
    data = weather.assign(co2=("time", 410 + np.sin(np.arange(120)), {"units": "ppm"}))
    keys = [f"model={model}", "data.forcings=[co2]", "data.diagnostics=[z500]", "train.steps=4"]
    trained = cv.train(data, [*TINY, *SPLIT, *keys, "train.val_starts=1"], out=tmp_path)
    scenario = data[["co2"]].assign(co2=data.co2.copy(data=data.co2 + 1))
    usual, higher = (trained.rollout(data, START, "1d", forcings=f).msl for f in (data, scenario))
    assert usual.notnull().all()
    assert (usual != higher).any()


def test_a_channel_of_no_weight_learns_nothing(weather, tmp_path):
    keys = [*TINY, *SPLIT, "train.steps=3", "train.rollout=1", "train.weights.t2m=0"]
    outputs = cv.train(weather, keys, out=tmp_path).stepper.network.head.outputs.weights
    moved = {name: bool(weight.any()) for name, weight in outputs.named_parameters()}
    assert moved == {"@msl": True, "@t2m": False, "@t850": True, "@z500": True}


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ("data.forcings=[t2m] data.diagnostics=[t2m]", "t2m is in both"),
        ("data.forcings=[t2m] data.variables=[msl,t2m]", "t2m is in both"),
        ("data.variables=[msl] data.diagnostics=[msl]", "No channel is prognostic"),
        ("data.forcings=[sea]", "no channel 'sea'"),
        ("data.forcings=[t2m] train.weights.t2m=2", "no channel 't2m'"),
        ("train.weights.msl=-1", "0 or more"),
        ("train.weights.msl=heavy", "a number"),
        ("data.variables=[msl] train.weights.msl=0", "0 for all"),
        ("data.diagnostics=[t2m] train.objective=masked", "reconstructs inputs"),
    ],
)
def test_impossible_roles_are_refused(command, weather_file, tmp_path, keys, words):
    result = command("train", weather_file, *keys.split(), "--out", tmp_path / "run")
    assert (result.status, words in result.err) == (2, True)
