"""We replace and remove only what we can prove that we wrote, and never an input."""

import json
import os
import shutil
import zipfile
from pathlib import Path

import netCDF4
import pytest
import xarray as xr
from matplotlib.figure import Figure

import climate_vit as cv
from climate_vit.outputs import staged
from climate_vit.outputs.destination import Destination
from tests.atmosphere import forecast_of, saved

COMMANDS = ("rollout", "evaluate", "plot", "points", "track", "attention", "import", "benchmark")
RELEASED = {"forecast.zarr": "rollout", "members": "rollout"} | {c: c for c in COMMANDS[1:5]}


def snapshot(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def may_replace(path, command, inputs=()):
    try:
        Destination(path, command, True, inputs)
    except cv.InputError:
        return False
    return True


def tables(folder, overwrite=False):
    with Destination(folder, "points", overwrite).staged_folder() as stage:
        (stage / "truth.csv").write_text("ours")
    return folder


@pytest.fixture
def released(tmp_path):
    archive = Path(__file__).with_name("released") / "version-2-outputs.zip"
    zipfile.ZipFile(archive).extractall(tmp_path)
    return tmp_path


@pytest.fixture
def forecast(model, weather, tmp_path):
    model.rollout_to(tmp_path / "forecasts" / "f.nc", weather, lead="6h")
    return tmp_path / "forecasts" / "f.nc"


@pytest.mark.parametrize(
    "line",
    [
        "evaluate {forecast} {data} --out {data}/era5.nc",
        "evaluate {forecast} {data} --out {data}",
        "evaluate {forecast} {data} --out {accounts}",
        "points {forecast} --at 45,0 --out {forecast}",
        "points {forecast} --at 45,0 --out {model}",
        "points {forecast} --at 45,0 --out {truth}",
        "track {forecast} --from 45,0 --out {truth}",
        "plot {forecast} --out {analysis}",
        "attention {model} {data} --at 45,0 --out {attention}",
        "rollout {model} {data} --lead 6h --out {store}",
        "rollout {model} {store} --lead 6h --out {data}/era5.nc",
        "rollout {model} {data} --lead 6h --layout valid-time --out {dated}",
        "rollout {model} {data} --lead 6h --layout valid-time --out {model}",
        "rollout {model} {data} --lead 6h --layout valid-time --out {forecasts}",
        "rollout {model} {data} --lead 6h --boundary {forecasts} --out {forecast}",
        "import {model} --preset aurora-0.25 --out {model}",
        "benchmark --out {truth}/truth.csv",
        "demo --out {demo}",
    ],
)
def test_no_command_destroys_a_users_file(line, command, run, weather, forecast, tmp_path):
    own = {
        "accounts": "accounts-2025.pdf",
        "truth": "truth.csv",
        "analysis": "analysis-final.pdf",
        "attention": "attention-paper/draft.tex",
        "dated": "2020-01-01T00.nc",
        "demo": "run/notes.txt",
    }
    places = {name: tmp_path / name for name in (*own, "data", "forecasts")}
    for name, file in own.items():
        (places[name] / file).parent.mkdir(parents=True)
        (places[name] / file).write_text("mine")
    saved(weather, places["data"] / "era5.nc")
    places |= {"store": tmp_path / "other.zarr", "forecast": forecast}
    if "{store}" in line:
        weather.to_zarr(places["store"], zarr_format=2)
    places["model"] = shutil.copy(run / "model.safetensors", tmp_path)
    before = snapshot(tmp_path)
    result = command(*(word.format(**places) for word in line.split()), "--overwrite")
    fix = "path" if line.startswith("import") else "--out"
    assert (result.status, f"hoose another {fix}" in result.err) == (2, True)
    assert snapshot(tmp_path) == before


def test_saving_a_model_is_refused_without_naming_a_command(model, tmp_path):
    (file := tmp_path / "m.safetensors").write_text("mine")
    with pytest.raises(cv.InputError, match=r"is no climate-vit model.*another path"):
        model.save(file, overwrite=True)


def test_an_input_is_known_however_it_is_named(forecast, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / "link.nc").symlink_to(forecast)
    patterns = [f"{tmp_path}/*/?.nc", f"swin={tmp_path}/**/f.nc", "~/forecasts/f.nc"]
    with xr.open_dataset(forecast) as opened:
        objects = [opened, opened.msl, xr.Dataset({"msl": opened.msl}), {"a": [forecast]}]
        for given in (tmp_path / "link.nc", f"file://{forecast}", *patterns, *objects):
            assert not may_replace(forecast, "rollout", [given])
            assert not may_replace(tmp_path / "link.nc", "rollout", [given])
    assert may_replace(forecast, "rollout", [forecast.parent, "persistence", "hub:aurora-0.25"])
    assert not may_replace(tables(tmp_path / "o"), "points", [tmp_path / "o" / "truth.csv"])


@pytest.mark.parametrize(
    "change",
    [
        lambda folder: (folder / "truth.csv").write_text("mine"),
        lambda folder: (folder / "points.csv").write_text("mine"),
        lambda folder: (folder / "drafts").mkdir(),
        lambda folder: (folder / "link").symlink_to("truth.csv"),
        lambda folder: os.mkfifo(folder / "pipe"),
        lambda folder: (folder / ".climate-vit.json").write_text("{"),
    ],
)
def test_what_a_user_adds_or_edits_is_theirs_even_while_we_work(change, tmp_path):
    folder = tables(tables(tmp_path / "o"), overwrite=True)
    (folder / ".DS_Store").write_bytes(b"\0\0\0\1Bud1")
    destination, before = Destination(folder, "points", True), None

    def work():
        nonlocal before
        with destination.staged_folder():
            change(folder)
            before = snapshot(folder)

    with pytest.raises(cv.InputError, match="other files"):
        work()
    assert snapshot(folder) == before


def test_an_output_that_appears_meanwhile_is_not_replaced_unasked(tmp_path):
    destination = Destination(tmp_path / "o", "points", False)
    with pytest.raises(cv.InputError, match="exists"), destination.staged_folder():
        tables(tmp_path / "o")


def test_an_output_is_replaced_only_by_the_command_that_wrote_it(forecast, run, tmp_path):
    results = {"hardware": {}, "versions": {"climate-vit": "0.1.0"}, "workload": {}, "models": {}}
    (tmp_path / "b.json").write_text(json.dumps(results))
    authors = {forecast: "rollout", tables(tmp_path / "o"): "points"}
    authors |= {run / "model.safetensors": "import", tmp_path / "b.json": "benchmark"}
    for path, author in authors.items():
        assert [command for command in COMMANDS if may_replace(path, command)] == [author]


def test_what_a_user_derives_from_a_forecast_is_theirs(forecast, tmp_path):
    xr.load_dataset(forecast).to_netcdf(tmp_path / "corrected.nc")
    with netCDF4.Dataset(shutil.copy(forecast, tmp_path / "cdo.nc"), "a") as file:
        file.history = f"cdo addc,1 f.nc cdo.nc\n{file.history}"
    with netCDF4.Dataset(forecast, "a") as file:
        file.createVariable("index", "f4", ("time",))
    for path in (tmp_path / "corrected.nc", tmp_path / "cdo.nc", forecast):
        assert not may_replace(path, "rollout")


@pytest.mark.parametrize("options", [{}, {"mean": "1d"}, {"layout": "valid-time"}])
def test_a_copy_by_xarray_is_the_users_whatever_its_coordinates(options, model, weather, tmp_path):
    ours, theirs = tmp_path / "ours.nc", tmp_path / "theirs.nc"
    model.rollout_to(ours, weather, "2020-01-26T00", "1d", **options)
    (xr.load_dataset(ours).assign_coords(experiment="warm")).to_netcdf(theirs)
    assert may_replace(ours, "rollout")
    assert not may_replace(theirs, "rollout")


def test_the_outputs_of_version_2_are_ours(released):
    for name, author in RELEASED.items():
        assert [c for c in COMMANDS if may_replace(released / name, c)] == [author]


@pytest.mark.parametrize("name", RELEASED)
def test_a_users_file_in_an_output_of_version_2_is_theirs(released, name):
    folder, figure = released / name, Figure()
    figure.suptitle("Mine")
    for files in (["rmse-final.png", "rmse-final.pdf"], ["msl/notes.txt"], ["index/.zarray"]):
        copy = Path(shutil.copytree(folder, released / "copies" / files[0] / name))
        for file in (copy / each for each in files):
            file.parent.mkdir(exist_ok=True)
            figure.savefig(file) if "final" in file.name else file.write_text("{}")
        assert not may_replace(copy, RELEASED[name])


def test_a_table_of_version_2_that_was_edited_later_is_the_users(released):
    table = released / "evaluate" / "table.tex"
    os.utime(table, (table.stat().st_mtime + 3600,) * 2)
    assert not may_replace(released / "evaluate", "evaluate")


def test_a_folder_that_only_looks_abandoned_stays(tmp_path):
    for name in (".partial-results", ".partial-0123456789ab"):
        (tmp_path / name).mkdir()
        (tmp_path / name / ".lock").write_text("mine")
        (tmp_path / name / ".note").write_text("mine")
    before = snapshot(tmp_path)
    with staged(tmp_path / "new") as stage:
        stage.write_text("whole")
    assert snapshot(tmp_path) == before | {tmp_path / "new": b"whole"}


def test_the_cache_counts_and_clears_only_our_files(released, command, monkeypatch, run):
    cache = released / "cache"
    monkeypatch.setenv("CLIMATE_VIT_CACHE", str(cache))
    sizes, entry = command("cache").out, next(cache.glob("prepared/*/"))
    assert "kB" in sizes
    names = ["models/mine/origin.json", "downloads/era5.nc", "downloads/era5.nc.lock"]
    names += ["scratch/tmp12345678/a.nc", f"unpacked/{24 * 'a'}/0.nc", "opendata/a/index.json"]
    mine = [*(cache / name for name in names), entry / "notes.txt"]
    for path in mine:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("" if path.suffix == ".lock" else "{}" * 5000)
    mine.append(Path(shutil.copy(run / "model.safetensors", cache / "models" / "mine")))
    assert (command("cache").out, command("fetch").status) == (sizes, 0)
    assert "Left 8 file(s)" in command("cache", "--clear").out
    assert {path for path in cache.rglob("*") if path.is_file()} == set(mine)


def test_products_hold_no_folder(command, run, weather, weather_file, tmp_path):
    forecast = saved(forecast_of(weather[["msl"]], slice(0, 1), steps=1), tmp_path / "f.nc")
    lines = {
        "points": (forecast, "--at=45,0", "--truth", weather_file),
        "attention": (run, weather_file, "--at=45,0"),
    }
    for name, arguments in lines.items():
        result = command(name, *arguments, "--out", tmp_path / name)
        assert (result.status, ".climate-vit" in result.out) == (0, False)
        assert may_replace(tmp_path / name, name)
        for content in snapshot(tmp_path / name).values():
            assert os.fsencode(tmp_path.parent.name) not in content
