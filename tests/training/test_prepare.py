"""`prepare` does all of training's first steps, and a pass that is stopped continues."""

import numpy as np
import pytest

import climate_vit as cv
from climate_vit.data.prepared import copying, summary
from climate_vit.data.prepared.evidence import Survey
from tests.atmosphere import atmosphere, saved
from tests.conftest import SPLIT, TINY
from tests.tasks.test_projection import forcings, run_of


@pytest.fixture(autouse=True)
def _empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("CLIMATE_VIT_CACHE", str(tmp_path / "cache"))


def words_for(task, folder, run):
    fine = saved(atmosphere(times=120), folder / "fine.nc")
    if task == "also":
        other = saved(atmosphere(["z500"], times=120), folder / "other.nc")
        return [fine, *SPLIT, "data.forcings=[t2m]", "--also", other]
    if task == "decoder":
        more = atmosphere(("msl", "t2m", "z500", "t850", "u850"), times=120)
        return [saved(more, folder / "more.nc"), *SPLIT, f"init={run}", "train.tune=decoder"]
    if task == "downscale":
        grid = np.arange(38.0, 54, 2), np.arange(-8.0, 10, 2)
        coarse = saved(atmosphere(grid=grid, times=120), folder / "coarse.nc")
        return [fine, "task=downscale", "--inputs", coarse]
    if task == "interpolate":
        return [fine, "task=interpolate", "data.input_step=12h"]
    forcings("high").to_csv(folder / "high.csv")
    run = saved(run_of("high"), folder / "high.nc")
    return [run, "task=project", "--inputs", folder / "high.csv"]


class BegunError(Exception):
    """Training has all its data."""


@pytest.mark.parametrize("task", ["also", "decoder", "downscale", "interpolate", "project"])
def test_training_then_copies_and_audits_nothing(task, tmp_path, command, monkeypatch, run):
    words = words_for(task, tmp_path, run)
    assert command("prepare", *words).status == 0

    def begin(*_):
        raise BegunError

    monkeypatch.setattr(copying, "_write_all", lambda *_: pytest.fail("copied again"))
    monkeypatch.setattr(summary, "summarise", lambda *_, **__: pytest.fail("audited again"))
    monkeypatch.setattr("climate_vit.training.train.starting_digest", begin)
    with pytest.raises(BegunError):
        command("train", *words, "--out", tmp_path / "run")


def test_a_stopped_audit_continues_and_gives_the_same_summary(weather_file, monkeypatch):
    for name, value in (("_BLOCK_CELLS", 1), ("_SPAN_CELLS", 1), ("_SHORTEST_SPAN", 24)):
        monkeypatch.setattr(summary, name, value)
    monkeypatch.setattr(summary, "_SECONDS_BETWEEN_SAVES", 0)
    keys, begun, evidence = [*SPLIT, "data.variables=[msl]"], [], Survey.evidence

    def stopping(survey, span, advance):
        begun.append(span.start)
        if len(begun) == 3:
            raise KeyboardInterrupt
        return evidence(survey, span, advance)

    monkeypatch.setattr(Survey, "evidence", stopping)
    with pytest.raises(KeyboardInterrupt):
        cv.prepare(weather_file, keys)
    (path,) = cv.prepare(weather_file, keys)[0].glob("*.npz")
    assert begun == [0, 24, 48, 48, 72]
    continued = dict(np.load(path))
    path.unlink()
    cv.prepare(weather_file, keys)
    np.testing.assert_equal(dict(np.load(path)), continued)


def test_spans_of_time_show_what_the_whole_does(monkeypatch, tmp_path):
    data = atmosphere(("msl", "t2m", "z500"), times=120)
    data["t2m"][:] = np.where(np.arange(120)[:, None, None] < 24, data.t2m[0], data.t2m[1])
    data["z500"][48:53] = data["z500"].values[48:53, ::-1]
    file, found = saved(data, tmp_path / "a.nc"), []
    monkeypatch.setattr(summary, "_BLOCK_CELLS", 8 * 3 * 143)
    monkeypatch.setattr(summary, "_SPAN_CELLS", 1)
    for length in (24, 1000):
        monkeypatch.setattr(summary, "_SHORTEST_SPAN", length)
        (path,) = cv.prepare(file, SPLIT)[0].glob("*.npz")
        found.append(dict(np.load(path)))
        path.unlink()
    assert np.flatnonzero(found[0]["faulty"]).tolist() == list(range(48, 53))
    for name, whole in found[1].items():
        if whole.dtype.kind == "f":
            np.testing.assert_allclose(found[0][name], whole, rtol=1e-9)
        else:
            np.testing.assert_array_equal(found[0][name], whole)


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["--scheduler", "0"], "neither an address"),
        (["--scheduler", "87860"], "neither an address"),
        (["--scheduler", "http://127.0.0.1:1"], "neither an address"),
        (["--scheduler", "tcp://me:hunter2@127.0.0.1:1"], "holds a login"),
        (["train.objective=forcast"], "'forcast' is unknown"),
        (["init=nowhere"], "is not a model"),
    ],
)
def test_mistakes(words, said, weather_file, command):
    status, _, err = command("prepare", weather_file, *words)
    assert status == 2
    assert said in err
    assert "hunter2" not in err


def test_keys_that_change_nothing_here_are_named(weather_file, command):
    assert "whatever these keys are: model.depth" in command("prepare", weather_file, *TINY).err


def test_a_dataset_in_memory_is_refused(weather):
    with pytest.raises(cv.InputError, match="cannot be prepared ahead"):
        cv.prepare(weather)
