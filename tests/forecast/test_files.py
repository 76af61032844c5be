import gc
import json
import shutil
import subprocess
import sys
import weakref
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import climate_vit as cv
from climate_vit.channels import Channel
from climate_vit.data.forecasts.base import Forecast
from climate_vit.data.forecasts.stored import StoredForecast
from climate_vit.forecast.writing import netcdf
from climate_vit.forecast.writing.formats import forecast_destination, writer_for
from climate_vit.forecast.writing.layout import ForecastLayout
from climate_vit.forecast.writing.memory import in_memory
from climate_vit.grid import LatLonGrid
from climate_vit.options.rollout import ForecastFileOptions
from climate_vit.read_options import ReadOptions
from climate_vit.times import HOUR, Calendar

SIZES = {
    Channel("msl", None, "Pa"): 100_000,
    Channel("t2m", None, "K"): 280,
    Channel("tp6h", None, "m"): 0.002,
    Channel("u10", None, "m s**-1"): 8,
    Channel("t", 850.0, "K"): 270,
    Channel("z", 500.0, "m**2 s**-2"): 54_000,
}


class Ramp(Forecast):
    """From 2022-02-17T12. Every start, lead, member, channel and cell has a value of its own."""

    label, settings = "ramp", {"seed": "7"}

    def __init__(self, starts=1, members=1, calendar="proleptic_gregorian", sizes=SIZES):
        self.grid = LatLonGrid(np.arange(40.0, 61), np.arange(-10.0, 21))
        self.calendar, self.members, self.sizes = Calendar(calendar), members, sizes
        self.channels = tuple(sizes)
        self.starts = self.calendar.period("2022-02-17T12", "").first + 6 * HOUR * np.arange(starts)
        self.leads = 6 * HOUR * np.arange(1, 7)

    def at(self, starts, lead):
        start, member, size, row, column = np.ix_(
            (starts - self.starts[0]) / HOUR,
            np.arange(self.members),
            list(self.sizes.values()),
            *map(np.arange, self.grid.shape),
        )
        share = 1 + 1e-5 * (start + 50 * member + 9 * lead / HOUR + 31 * row + column)
        return (size * share).astype(np.float32)

    def initial(self, starts):
        return self.at(starts, 0)[:, 0]

    def stream(self, starts, leads, channels):
        return (self.at(starts, lead) for lead in leads)


def write(forecast, path, layout="weatherbench"):
    writer_for(path, layout)(forecast, forecast_destination(path, overwrite=True))
    return path


@pytest.mark.parametrize("name", ["f.nc", "f.zarr"])
@pytest.mark.parametrize("calendar", ["proleptic_gregorian", "360_day"])
def test_the_default_layout_has_valid_times_heights_and_bounds(tmp_path, name, calendar):
    forecast = Ramp(2, 2, calendar)
    stored = xr.load_dataset(write(forecast, tmp_path / name))
    xr.testing.assert_identical(stored, in_memory(forecast))
    assert set(stored.data_vars) == {"msl", "t2m", "tp6h", "u10", "t", "z"}
    valid = forecast.starts[:, None] + forecast.leads
    np.testing.assert_array_equal(forecast.calendar.seconds(stored.valid_time.values), valid)
    bounds = forecast.calendar.seconds(stored[stored.valid_time.attrs["bounds"]].values)
    np.testing.assert_array_equal(bounds - valid[..., None], np.full((2, 6, 2), [-6 * HOUR, 0]))
    assert (stored.coords["height_2m"], stored.coords["height_10m"]) == (2, 10)
    # cdo takes the leads for levels, and would skip a field that named a height too.
    assert "height" not in stored.t2m.encoding["coordinates"]
    assert json.loads(stored.climate_vit_settings) == {"seed": "7"}


def test_accumulations_of_different_periods_each_have_their_own_bounds():
    skeleton = ForecastLayout(Ramp(sizes=SIZES | {Channel("tp24h", None, "m"): 0.01})).skeleton()
    assert "bounds" not in skeleton.valid_time.attrs
    for hours in (6, 24):
        assert (skeleton[f"tp{hours}h_bounds"].diff("bounds") == pd.Timedelta(hours=hours)).all()


def test_the_valid_time_layout_reads_back_as_the_same_forecast_with_lead_0(tmp_path):
    forecast = Ramp(2, 3)
    folder = write(forecast, tmp_path / "members", "valid-time")
    assert sorted(path.name for path in folder.iterdir())[:2] == [
        "2022-02-17T12-member0.nc",
        "2022-02-17T12-member1.nc",
    ]
    one = xr.load_dataset(folder / "2022-02-17T18-member2.nc")
    assert one.z.dims == ("time", "level", "latitude", "longitude")
    assert list(one.time.values) == list(pd.date_range("2022-02-17T18", periods=7, freq="6h"))
    stored = StoredForecast(folder, ReadOptions())
    initial, *later = stored.stream(forecast.starts, stored.leads, forecast.channels)
    np.testing.assert_array_equal(initial[:, 2], forecast.initial(forecast.starts))
    np.testing.assert_array_equal(later, list(forecast.stream(forecast.starts, forecast.leads, ())))


def test_more_members_than_open_files_are_all_written(tmp_path):
    forecast = Ramp(members=4)
    with xr.set_options(file_cache_maxsize=2):
        folder = write(forecast, tmp_path / "members", "valid-time")
    last = [xr.load_dataset(path).msl[-1] for path in sorted(folder.iterdir())]
    np.testing.assert_array_equal(last, forecast.at(forecast.starts, 36 * HOUR)[0, :, 0])


@pytest.mark.parametrize("limit", [3_000, 60_000])
@pytest.mark.parametrize(("name", "layout"), [("f.nc", "weatherbench"), ("f", "valid-time")])
def test_a_full_disk_gives_one_message_and_no_traceback(tmp_path, monkeypatch, name, layout, limit):
    resource, unraisable = pytest.importorskip("resource"), []
    monkeypatch.setattr(sys, "unraisablehook", unraisable.append)
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (limit, before[1]))
    try:
        with pytest.raises(cv.InputError, match="disk is full"):
            write(Ramp(members=3), tmp_path / name, layout)
        gc.collect()
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
    assert (unraisable, list(tmp_path.iterdir())) == ([], [])


@pytest.mark.parametrize(
    ("name", "layout"), [("f.nc", "weatherbench"), ("f.zarr", "weatherbench"), ("f", "valid-time")]
)
def test_a_forecast_with_members_accumulations_and_heights_replaces_itself(tmp_path, name, layout):
    write(Ramp(members=2), tmp_path / name, layout)
    path = write(Ramp(), tmp_path / name, layout)
    assert "number" not in xr.load_dataset(next(path.glob("*.nc"), path)).coords


def test_only_a_folder_of_forecasts_is_replaced(tmp_path):
    write(Ramp(2), tmp_path / "f", "valid-time")
    write(Ramp(), tmp_path / "f", "valid-time")
    assert [path.name for path in (tmp_path / "f").iterdir()] == ["2022-02-17T12.nc"]
    (tmp_path / "f" / "era5.nc").touch()
    with pytest.raises(cv.InputError, match="other files"):
        write(Ramp(), tmp_path / "f", "valid-time")
    with pytest.raises(cv.InputError, match="is NetCDF"):
        write(Ramp(), tmp_path / "f.zarr", "valid-time")
    with pytest.raises(cv.InputError, match="weatherbench or valid-time"):
        ForecastFileOptions(out="f.nc", layout="cdo")


@pytest.mark.parametrize(("layout", "starts"), [("weatherbench", 9), ("valid-time", 2)])
def test_the_space_that_is_checked_is_what_the_files_take(tmp_path, monkeypatch, layout, starts):
    asked = []
    monkeypatch.setattr(netcdf, "require_space", lambda path, size, *_: asked.append(size))
    write(Ramp(starts), tmp_path / "f.nc", layout)
    taken = sum(path.stat().st_size for path in tmp_path.rglob("*") if path.is_file())
    assert taken <= asked[0] <= 1.2 * taken


def test_a_last_batch_of_few_starts_wastes_no_room(tmp_path):
    values = 4 * 131 * 6 * len(SIZES) * 21 * 31
    assert write(Ramp(131), tmp_path / "f.nc").stat().st_size < 1.05 * values


@pytest.mark.parametrize(("layout", "states"), [("weatherbench", 6), ("valid-time", 7)])
def test_a_state_is_freed_before_the_next_is_computed(tmp_path, layout, states):
    held, at = [], Ramp.at

    class Watched(Ramp):
        def at(self, starts, lead):
            assert lead == 0 or all(state() is None for state in held)
            held.append(weakref.ref(values := at(self, starts, lead)))
            return values

    write(Watched(), tmp_path / "f.nc", layout)
    assert len(held) == states


def cdo(*arguments):
    done = subprocess.run(["cdo", "-s", *map(str, arguments)], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


@pytest.mark.long
@pytest.mark.skipif(not shutil.which("cdo"), reason="needs cdo on the PATH")
@pytest.mark.parametrize("members", [1, 3])
def test_cdo_finds_the_dates_levels_and_values(tmp_path, members):
    forecast = Ramp(members=members)
    path = write(forecast, tmp_path / ("f.nc" if members == 1 else "members"), "valid-time")
    path = path if members == 1 else max(path.iterdir())
    summary = " ".join(cdo("sinfon", path).split())
    for fact in ("500 to 850 hPa", "height_2m : 2 m", "time : 7 steps", "2022-02-19 00:00:00"):
        assert fact in summary

    def expected(hours, column):
        return forecast.at(forecast.starts, hours * HOUR)[0, -1, column]

    cdo("seldate,2022-02-18", path, tmp_path / "day.nc")
    day = xr.load_dataset(tmp_path / "day.nc")
    assert list(day.time.values) == list(pd.date_range("2022-02-18", periods=4, freq="6h"))
    np.testing.assert_array_equal(day.z.sel(level=500), [expected(h, 5) for h in (12, 18, 24, 30)])
    cdo("daymax", path, tmp_path / "max.nc")
    highest = xr.load_dataset(tmp_path / "max.nc")
    assert highest.time.dt.day.values.tolist() == [17, 18, 19]
    np.testing.assert_array_equal(highest.t2m[1:], [expected(30, 1), expected(36, 1)])
    np.testing.assert_array_equal(highest.t.sel(level=850)[1], expected(30, 4))


@pytest.mark.long
@pytest.mark.parametrize("members", [1, 2])
def test_the_cf_checker_finds_no_error(tmp_path, members):
    pytest.importorskip("compliance_checker")
    forecast = Ramp(members=members)
    forecast.masks = {"t2m": np.eye(21, 31, dtype=bool)}
    default = write(forecast, tmp_path / "f.nc")
    by_valid_time = max(write(forecast, tmp_path / "members", "valid-time").iterdir())
    checker, report = Path(sys.executable).with_name("compliance-checker"), tmp_path / "cf.json"
    arguments = ["-t", "cf:1.11", "-f", "json_new", "-o", report, default, by_valid_time]
    subprocess.run([checker, *arguments], capture_output=True)
    errors = {
        Path(path): {text for check in each["cf:1.11"]["high_priorities"] for text in check["msgs"]}
        for path, each in json.loads(report.read_text()).items()
    }
    assert errors[by_valid_time] == set()
    # The checker takes every axis called `time` for a valid time; WeatherBench 2's is the start.
    assert errors[default] <= {
        "Coordinate variable 'time' should have standard_name='time', found: "
        "'forecast_reference_time'"
    }


def test_lead_0_of_a_rollout_is_the_state_that_it_began_from(
    command, run, weather, weather_file, tmp_path
):
    when = ("--start", "2020-01-25T12", "--lead", "12h", "--layout", "valid-time")
    assert command("rollout", run, weather_file, *when, "--out", tmp_path / "f.nc").status == 0
    stored, start = xr.load_dataset(tmp_path / "f.nc"), weather.sel(time="2020-01-25T12")
    np.testing.assert_array_equal(stored.z.sel(time="2020-01-25T12", level=500), start.z500)
    later = cv.Forecaster.load(run).rollout(weather, "2020-01-25T12", "12h")
    np.testing.assert_array_equal(stored.msl[1:], later.msl[0])
