"""A run that is killed, stopped or starved continues to the very weights of an unbroken one."""

import errno
import json
import multiprocessing
import os
import shutil
import signal
from itertools import count
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest
import torch
import xarray as xr

import climate_vit as cv
from climate_vit.cli import main
from climate_vit.training.losses.objective import Objective
from climate_vit.training.runs.folder import RunFolder
from tests.atmosphere import GLOBE, atmosphere
from tests.conftest import SPLIT, TINY, weights

KEYS = [
    *(*TINY, *SPLIT, "train.steps=24", "train.rollout=3", "train.replay=8"),
    *("model.dropout=0.1", "trainer.log_every_n_steps=5"),
    *("train.val_steps=2", "train.blend_steps=2"),
]


@pytest.fixture(autouse=True)
def _many_checkpoints(monkeypatch):
    monkeypatch.setattr("climate_vit.training.budget._SAVES", 8)


def failing(owner, name, at, fault):
    """Calls `fault` before the call of that number."""
    calls, original = count(1), getattr(owner, name)

    def call(*arguments):
        if next(calls) == at:
            fault()
        return original(*arguments)

    return patch.object(owner, name, call)


def train_until_killed(arguments, name, at):
    owner = Objective if name == "forward" else os
    with failing(owner, name, at, lambda: os.kill(os.getpid(), signal.SIGKILL)):
        main(arguments)


def raising(error):
    def fault():
        raise error

    return fault


@pytest.fixture(scope="module")
def unbroken(weather_file, tmp_path_factory):
    run = tmp_path_factory.mktemp("unbroken") / "run"
    cv.train(weather_file, KEYS, out=run)
    return run


@pytest.fixture
def train(command, weather_file, tmp_path):
    return lambda *keys: command("train", weather_file, *KEYS, *keys, "--out", tmp_path / "run")


def assert_same_run(run, unbroken):
    ours, theirs = map(cv.Forecaster.load, (run, unbroken))
    assert torch.equal(weights(ours), weights(theirs))
    assert ours.stepper.card.blend == theirs.stepper.card.blend
    logs = [pd.read_csv(each / "metrics.csv").drop(columns="seconds") for each in (run, unbroken)]
    pd.testing.assert_frame_equal(*logs)
    assert not list(run.rglob(".partial-*"))


@pytest.mark.long
def test_kills_at_random_moments_and_during_saves_lose_nothing(
    train, unbroken, weather_file, tmp_path
):
    context, random = multiprocessing.get_context("forkserver"), np.random.default_rng(3)
    context.set_forkserver_preload(["climate_vit.training.train", "torch._dynamo"])
    arguments = ["train", str(weather_file), *KEYS, "--out", str(tmp_path / "run")]
    for name in ("replace", "forward", "fsync", "forward", "replace", "forward"):
        at = int(random.integers(2, 7) if name == "forward" else random.integers(1, 3))
        process = context.Process(target=train_until_killed, args=(arguments, name, at))
        process.start()
        process.join()
        assert process.exitcode == -signal.SIGKILL
    assert "Continuing from update" in train().err
    assert_same_run(tmp_path / "run", unbroken)


def test_signals_save_first_and_a_damaged_checkpoint_costs_only_time(train, unbroken, tmp_path):
    for number, at, reached in ((signal.SIGTERM, 9, 9), (signal.SIGINT, 8, 18)):
        with failing(Objective, "forward", at, lambda n=number: signal.raise_signal(n)):
            stopped = train()
        assert stopped.status == 128 + number
        newest = max((tmp_path / "run" / "checkpoints").glob("*.pt"))
        assert torch.load(newest, weights_only=True)["module"]["update"] in (reached, reached + 1)
    content = bytearray(newest.read_bytes())
    content[len(content) // 2 : len(content) // 2 + 400] = bytes(range(200)) * 2
    newest.write_bytes(content)
    assert f"{newest.name} is damaged" in train().err
    assert_same_run(tmp_path / "run", unbroken)


@pytest.mark.long
def test_a_full_disk_or_memory_leaves_a_state_to_continue_from(train, unbroken, tmp_path):
    with failing(os, "fsync", 4, raising(OSError(errno.ENOSPC, "No space left on device"))):
        full = train()
    assert (full.status, "disk is full" in full.err) == (2, True)
    with failing(Objective, "forward", 3, lambda: torch.empty(2**50)):
        starved = train()
    assert (starved.status, "train.recompute=true" in starved.err) == (2, True)
    assert train("train.recompute=true").status == 0
    assert_same_run(tmp_path / "run", unbroken)


def test_a_run_that_began_without_the_key_of_the_mirror_continues_without_it(tmp_path):
    fields = atmosphere(("msl",), GLOBE, times=120)
    fields = xr.Dataset({f"field_{n}": fields.msl.roll(longitude=n) for n in range(9)})
    keys, run = [*TINY, *SPLIT, "train.steps=8", "train.rollout=1"], tmp_path / "run"
    with failing(Objective, "forward", 6, raising(KeyError())), pytest.raises(KeyError):
        cv.train(fields, keys, out=run)
    (record,) = run.rglob("run.json")
    stored = json.loads(record.read_text())
    assert stored["chosen"]["model"].pop("mirror")
    del stored["asked"]["model"]["mirror"]
    record.write_text(json.dumps(stored))
    assert not cv.train(fields, keys, out=run).stepper.card.architecture.mirror


def test_time_spent_is_not_spent_again(command, weather_file, tmp_path, monkeypatch):
    clock, original = [0.0], Objective.forward

    def slow(*arguments):
        clock[0] += 1
        if clock[0] == 12:
            signal.raise_signal(signal.SIGTERM)
        return original(*arguments)

    monkeypatch.setattr(Objective, "forward", slow)
    monkeypatch.setattr(
        "climate_vit.training.budget.time", type("T", (), {"monotonic": lambda: clock[0]})
    )
    keys = [*TINY, "train.time=20s", "train.rollout=1", "train.val_steps=1", "train.blend_steps=0"]
    arguments = "train", weather_file, *keys, "--out", tmp_path / "run"
    assert [command(*arguments).status for _ in range(2)] == [143, 0]
    assert clock[0] == pytest.approx(20, abs=1)


def test_a_finished_run_is_left_alone_and_other_settings_are_named(
    train, command, unbroken, weather, tmp_path
):
    run = shutil.copytree(unbroken, tmp_path / "run")
    before = (run / "model.safetensors").stat().st_mtime_ns
    assert "finished already" in train().err
    other = train("seed=4", "model.width=32")
    assert other.status == 2
    assert "seed is 4, but was 0" in other.err
    assert "model.width is 32, but was 16" in other.err
    with pytest.raises(cv.InputError, match="on other data"):
        cv.train(weather.assign(t2m=weather.t2m.copy(data=weather.t2m + 1)), KEYS, out=run)
    with RunFolder(run).held():
        second = train()
    assert (second.status, "Another process" in second.err) == (2, True)
    assert (run / "model.safetensors").stat().st_mtime_ns == before
