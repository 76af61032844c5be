"""A scoring pass that was stopped continues, but only with the same files and options."""

import subprocess
import sys
from functools import partial
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import climate_vit as cv
from climate_vit.data import cache
from climate_vit.verify import saved_sums, scoring
from tests.atmosphere import atmosphere, saved

STARTS = 130


class StoppedError(Exception):
    pass


@pytest.fixture(autouse=True)
def _every_part_is_saved(monkeypatch, tmp_path):
    monkeypatch.setenv("CLIMATE_VIT_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(saved_sums, "_FEWEST_VALUES", 1)
    monkeypatch.setattr(saved_sums, "_SECONDS_BETWEEN_SAVES", 0)
    monkeypatch.setattr(scoring, "_VALUES_PER_PART", 1)


@pytest.fixture(scope="module")
def truth():
    data = atmosphere(("msl", "t2m"), times=4 * 500).isel(time=slice(None, None, 4))
    return data.isel(latitude=slice(None, None, 2), longitude=slice(None, None, 2))


def write_ensemble(truth, path, seed=0):
    leads = np.arange(1, 3) * np.timedelta64(1, "D")
    same = truth.isel(time=slice(366, 366 + STARTS)).expand_dims(
        {"prediction_timedelta": leads, "number": [0, 1]}, axis=[1, 2]
    )
    noise = np.random.default_rng(seed).normal(0, 0.2, same.msl.shape).astype(np.float32)
    same.copy(data={name: same[name].values + noise for name in same.data_vars}).to_netcdf(path)
    return path


@pytest.fixture
def files(truth, tmp_path):
    return write_ensemble(truth, tmp_path / "forecast.nc"), saved(truth, tmp_path / "truth.nc")


def stop_after_a_save(score):
    save = saved_sums.SavedSums.save_if_due

    def stopping(*arguments):
        save(*arguments)
        raise StoppedError

    with patch.object(saved_sums.SavedSums, "save_if_due", stopping), pytest.raises(StoppedError):
        score()


def test_a_continued_pass_gives_the_scores_of_an_unbroken_one(files, truth, capsys):
    days = truth.time.values[367:480]
    stations = pd.DataFrame({"station": "a", "latitude": 45.0, "longitude": 1.0, "time": days})
    stations["t2m (K)"] = truth.t2m.sel(time=days).interp(latitude=45.0, longitude=1.0).values
    stations["time"] = stations["time"].dt.strftime("%Y-%m-%dT%H:%M")
    options = {"climatology": "2020", "thresholds": ["t2m>p90"], "by": "month"}
    score = partial(cv.evaluate, *files, stations=stations, **options)
    stop_after_a_save(score)
    continued = score()
    assert "Continuing, after" in capsys.readouterr().err
    assert not list(cache.root().glob("scratch/*/*"))
    xr.testing.assert_identical(continued, score())
    assert "Continuing" not in capsys.readouterr().err


@pytest.mark.parametrize("change", ["none", "forecast", "truth", "option", "damage"])
def test_after_any_change_the_pass_begins_again(change, files, truth, capsys):
    score = partial(cv.evaluate, *files, metrics=[], regions=["box=40,46,-6,0"])
    stop_after_a_save(score)
    (path,) = cache.root().glob("scratch/*/*.npz")
    if change == "forecast":
        write_ensemble(truth, files[0], seed=1)
    elif change == "truth":
        saved(truth.roll(time=1), files[1])
    elif change == "option":
        score = partial(score, regions=["box=40,46,0,6"])
    elif change == "damage":
        content = bytearray(path.read_bytes())
        content[len(content) // 3] ^= 1
        path.write_bytes(content)
    score()
    assert ("Continuing" in capsys.readouterr().err) == (change == "none")


def test_the_sums_of_data_in_memory_are_not_saved(files, truth):
    with patch.object(saved_sums.SavedSums, "save_if_due") as save:
        cv.evaluate(files[0], truth, metrics=[])
    save.assert_not_called()


def test_clearing_the_cache_removes_saved_sums(files):
    stop_after_a_save(partial(cv.evaluate, *files, metrics=[]))
    assert cache.sizes()["scratch"] > 0
    assert cache.clear() == []


KILLED_CLIENT = """
import os, signal, sys
from climate_vit.cli import main
from climate_vit.verify import saved_sums

save = saved_sums.SavedSums.save_if_due

def dying(*arguments):
    save(*arguments)
    os.kill(os.getpid(), signal.SIGKILL)

saved_sums._FEWEST_VALUES = saved_sums._SECONDS_BETWEEN_SAVES = 0
saved_sums.SavedSums.save_if_due = dying
main(sys.argv[1:])
"""


@pytest.mark.long
def test_a_command_that_is_killed_with_its_workers_continues(files, tmp_path, command):
    words = ["evaluate", *map(str, files), "--climatology", "2020", "--out", str(tmp_path / "out")]
    line = [sys.executable, "-c", KILLED_CLIENT, *words, "--scheduler", "2"]
    assert subprocess.run(line).returncode == -9
    assert "Continuing, after" in command(*words).err
    whole = cv.evaluate(*files, climatology="2020")
    with xr.open_dataset(tmp_path / "out" / "scores.nc") as continued:
        np.testing.assert_allclose(continued.rmse, whole.rmse, rtol=1e-9)
