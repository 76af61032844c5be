"""Forecasts as GRIB 2: what other programs read in them, and that we read back what we wrote."""

import shutil
import subprocess
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import climate_vit as cv
from climate_vit.channels import Channel
from climate_vit.data.conventions.bounds import possible_range
from climate_vit.data.conventions.spellings import VARIABLES, Kind
from climate_vit.data.forecasts.base import Forecast
from climate_vit.data.forecasts.means import means_of
from climate_vit.data.forecasts.stored import StoredForecast
from climate_vit.forecast.writing.formats import forecast_destination, writer_for
from climate_vit.grid import LatLonGrid
from climate_vit.read_options import ReadOptions
from climate_vit.times import DAY, HOUR, MINUTE, Calendar
from tests.grid import kinds

codes = pytest.importorskip("eccodes")

FIRST_START = int(pd.Timestamp("2020-02-28T12").timestamp())
SMALL = LatLonGrid(np.arange(48.0, 53.0), np.arange(-3.0, 4.0))
T2M, RAIN = Channel("t2m", None, "K"), Channel("tp6h", None, "m")
Z500 = Channel("z", 500.0, "m**2 s**-2")


class MadeUp(Forecast):
    """Random maps within each channel's possible range, streamed two starts at a time."""

    batch_size = 2

    def __init__(self, channels=(T2M,), grid=SMALL, starts=1, leads=(6, 12), **others):
        self.label, self.grid, self.calendar, self.channels = "m", grid, Calendar(), channels
        self.starts = FIRST_START + DAY * np.arange(starts)
        self.leads = (np.array(leads) * HOUR).astype(int)
        vars(self).update(others)
        shape = starts, len(leads), self.members, len(channels), *grid.shape
        self.values = np.random.default_rng(0).uniform(0.3, 0.5, shape).astype(np.float32)
        for column, channel in enumerate(channels):
            low, high = (0, 0.01) if channel.units == "m" else possible_range(channel)
            low, high = (low, high) if np.isfinite(high - low) else (0, 1)
            self.values[:, :, :, column] = low + (high - low) * self.values[:, :, :, column]
        self.streamed = 0

    def stream(self, starts, leads, channels):
        columns = [self.channels.index(channel) for channel in channels]
        for lead in np.searchsorted(self.leads, leads):
            self.streamed += 1
            yield self.values[np.searchsorted(self.starts, starts), lead][:, :, columns]


def write(forecast, path, overwrite=False):
    writer_for(path, "weatherbench")(forecast, forecast_destination(path, overwrite))
    return path


def messages(path):
    with codes.FileReader(str(path)) as reader:
        return list(reader)


def listed(path, *keys):
    return [tuple(message.get(key) for key in keys) for message in messages(path)]


def everything(forecast):
    channels = sorted(forecast.channels, key=lambda channel: channel.order)
    return np.stack(list(forecast.stream(forecast.starts, forecast.leads, channels)))


def assert_read_back(forecast, path):
    stored = StoredForecast(write(forecast, path), ReadOptions())
    assert set(stored.channels) == set(forecast.channels)
    assert stored.grid.matches(forecast.grid)
    for name in ("starts", "leads", "member_numbers", "window", "has_leads"):
        np.testing.assert_array_equal(getattr(stored, name), getattr(forecast, name))
    np.testing.assert_allclose(everything(stored), everything(forecast), rtol=2e-6, atol=5e-5)
    return stored


def test_parameters_and_levels_are_the_wmos(tmp_path):
    """By code tables 4.2 and 4.5: discipline, category, number, and the level's type and value."""
    expected = {
        T2M: (0, 0, 0, 103, 2, "K"),
        Z500: (0, 3, 4, 100, 50_000, "m**2 s**-2"),
        RAIN: (0, 1, 52, 1, None, "kg m**-2"),
        Channel("u", 10.0, "m s**-1"): (0, 2, 2, 100, 1000, "m s**-1"),
        Channel("u10", None, "m s**-1"): (0, 2, 2, 103, 10, "m s**-1"),
        Channel("v100", None, "m s**-1"): (0, 2, 3, 103, 100, "m s**-1"),
        Channel("t", 0.5, "K"): (0, 0, 0, 100, 50, "K"),
        Channel("sst", None, "K"): (10, 3, 0, 1, None, "K"),
        Channel("tcc", None, "1"): (0, 6, 1, 1, None, "%"),
        Channel("cp6h", None, "m"): (0, 1, 37, 1, None, "kg m**-2"),
        Channel("cape", None, "J kg-1"): (0, 7, 6, 1, None, "J kg**-1"),
    }
    forecast, path = MadeUp(tuple(expected), leads=[6]), tmp_path / "a.grib2"
    assert_read_back(forecast, path)
    keys = "discipline:int", "parameterCategory", "parameterNumber", "typeOfFirstFixedSurface:int"
    found = listed(path, *keys, "scaledValueOfFirstFixedSurface", "units")
    assert found == list(expected.values())
    millimetres = 1000 * forecast.values[0, 0, 0, 2, ::-1].ravel()
    np.testing.assert_allclose(messages(path)[2].data, millimetres, rtol=1e-6)


def test_every_known_variable_can_be_written_and_so_can_its_mean(tmp_path):
    channels = tuple(
        Channel(
            name + "6h" * bool(v.accumulation), 500.0 if v.kind is Kind.UPPER else None, v.units
        )
        for name, v in VARIABLES.items()
        if v.kind is not Kind.STATIC
    )
    assert_read_back(means_of(MadeUp(channels), "12h"), tmp_path / "a.grib2")


def test_messages_run_by_start_lead_and_member_with_their_intervals(tmp_path):
    forecast, path = MadeUp((T2M, RAIN), starts=3, members=2), tmp_path / "a.grib2"
    assert_read_back(forecast, path)
    keys = "dataDate", "dataTime", "stepRange", "validityDate", "validityTime", "number"
    days = 20200228, 20200229, 20200301, 20200302
    assert listed(path, *keys) == [
        (day, 1200, step, *valid, member)
        for day, following in pairwise(days)
        for steps, valid in ((("6", "0-6"), (day, 1800)), (("12", "6-12"), (following, 0)))
        for member in (0, 1)
        for step in steps
    ]
    ends = "dayOfEndOfOverallTimeInterval", "hourOfEndOfOverallTimeInterval"
    assert listed(path, "stepType", *ends)[5] == ("accum", 29, 0)


def test_cfgrib_reads_the_same_values(tmp_path):
    forecast = MadeUp((Z500, Channel("z", 850.0, Z500.units)), starts=2, members=2)
    path = write(forecast, tmp_path / "a.grib2")
    assert [each.name for each in tmp_path.iterdir()] == ["a.grib2"]
    z = xr.load_dataset(path, engine="cfgrib", indexpath="", decode_timedelta=True).z
    z = z.sortby(["latitude", "isobaricInhPa"]).transpose("time", "step", "number", ...)
    np.testing.assert_allclose(z, forecast.values, rtol=1e-6)
    np.testing.assert_array_equal(z.longitude, SMALL.longitude)
    assert z.valid_time[-1, -1] == np.datetime64("2020-03-01T00")


@pytest.mark.parametrize(("hours", "mean", "ranges"), [(6, "1d", "0-24"), (360, "30d", "0-720")])
def test_a_mean_over_leads_states_its_window(hours, mean, ranges, tmp_path):
    """From the first of a month, 30 days also look like a monthly mean of reanalysis."""
    source = MadeUp((T2M,), leads=np.arange(hours, int(ranges[2:]) + 1, hours))
    source.starts = np.array([int(pd.Timestamp("2020-04-01").timestamp())])
    assert_read_back(means_of(source, mean), tmp_path / "a.grib2")
    found = listed(tmp_path / "a.grib2", "stepType", "stepRange", "timeIncrement")
    assert found == [("avg", ranges, hours)]


def test_steps_below_an_hour_are_kept(tmp_path):
    rain = Channel("tp30min", None, "m")
    forecast = MadeUp((T2M, rain), leads=[0.5, 1, 1.5])
    forecast.starts += 10 * MINUTE
    assert_read_back(forecast, tmp_path / "a.grib2")
    times = [1240, 1240, 1310, 1310, 1340, 1340]
    assert listed(tmp_path / "a.grib2", "validityTime") == [(time,) for time in times]


def test_predictions_at_valid_times_come_back_as_such(tmp_path):
    forecast = MadeUp((T2M, RAIN), starts=3, leads=[0], has_leads=False, is_prediction=True)
    assert_read_back(forecast, tmp_path / "a.grib2")
    found = listed(tmp_path / "a.grib2", "validityDate", "validityTime", "startStep", "endStep")
    assert found[:2] == [(20200228, 1200, 0, 0), (20200228, 1200, -6, 0)]
    with pytest.raises(cv.InputError, match="not reanalysis"):
        cv.open_fields(tmp_path / "a.grib2")


def test_masks_are_bitmaps_and_no_value_is_taken_for_missing(tmp_path):
    mask = np.eye(*SMALL.shape, dtype=bool)
    forecast = MadeUp((T2M, Channel("z", 850.0, Z500.units)), starts=2, masks={"z850": mask})
    forecast.values[:, :, :, 1] = np.where(mask, np.nan, 9999)
    forecast.values[0] = np.nan
    stored = assert_read_back(forecast, tmp_path / "a.grib2")
    np.testing.assert_equal(stored.masks, {"z850": mask})
    counts = [count for (count,) in listed(tmp_path / "a.grib2", "numberOfMissing")]
    assert counts == [35, 35, 35, 35, 0, 5, 0, 5]


def test_one_downpour_in_a_dry_map_costs_under_a_thousandth_of_the_spread(tmp_path):
    grid = LatLonGrid(np.arange(0, 50, 0.1), np.arange(0, 50, 0.1))
    forecast = MadeUp((RAIN,), grid, leads=[6])
    rain = forecast.values[0, 0, 0, 0]
    rain *= 1e-3 * (rain > 0.005)
    rain[7, 7] = 0.4
    found = messages(write(forecast, tmp_path / "a.grib2"))[0].data.reshape(grid.shape)[::-1] / 1e3
    assert np.abs(found - rain).max() < rain.std() / 1000
    assert not found[rain == 0].any()


def gaussian(number):
    return np.rad2deg(np.arcsin(np.polynomial.legendre.leggauss(2 * number)[0]))


SHAPE = {"shape": (5, 6)}
GRIDS = [
    ("regular_ll", LatLonGrid(np.linspace(-90, 90, 7), np.arange(0.0, 360, 30))),
    ("regular_ll", LatLonGrid(np.arange(-4, 0) / 3, 179 + np.arange(7) / 3)),
    ("regular_gg", LatLonGrid(gaussian(8), np.arange(32) * 11.25)),
    ("regular_gg", LatLonGrid(gaussian(8)[9:15], np.arange(-2, 5) * 11.25)),
    ("lambert", kinds.lambert(**SHAPE)),
    ("lambert", kinds.lambert((-42, 179.5), meridian=170.0, parallels=(-30.0, -60.0), **SHAPE)),
    ("polar_stereographic", kinds.stereographic(**SHAPE)),
    ("polar_stereographic", kinds.stereographic((-89, 30), pole=-90.0, **SHAPE)),
    ("mercator", kinds.mercator(**SHAPE)),
    ("mercator", kinds.mercator((5, 179), **SHAPE)),
    ("mercator", kinds.mercator((5, 0), **SHAPE)),
    ("rotated_ll", kinds.rotated(**SHAPE)),
]
OTHER_FORMS = {
    "polar_stereographic": {
        "latitude_of_projection_origin": 90.0,
        "straight_vertical_longitude_from_pole": 10.0,
        "scale_factor_at_projection_origin": 0.97,
    },
    "lambert_conformal_conic": {
        "standard_parallel": [46.0, 49.0],
        "longitude_of_central_meridian": 13.3,
        "latitude_of_projection_origin": 47.5,
        "false_easting": 4e5,
        "semi_major_axis": 6378137.0,
        "inverse_flattening": 298.257223563,
    },
    "rotated_latitude_longitude": {
        "grid_north_pole_latitude": 39.25,
        "grid_north_pole_longitude": -162.0,
        "north_pole_grid_longitude": 20.0,
    },
    "lambert_azimuthal_equal_area": {
        "latitude_of_projection_origin": 54.9,
        "longitude_of_projection_origin": -2.5,
        "semi_major_axis": 6378137.0,
        "inverse_flattening": 298.257223563,
    },
}
GRIDS += [
    (kind, kinds.projected(name, (50, 10), step, **SHAPE, **parameters))
    for kind, step, (name, parameters) in zip(
        ("polar_stereographic", "lambert", "rotated_ll", "lambert_azimuthal_equal_area"),
        (5e3, 5e3, 0.1, 2e3),
        OTHER_FORMS.items(),
        strict=True,
    )
]


@pytest.mark.parametrize(("kind", "grid"), GRIDS)
def test_each_value_lies_at_its_place_and_winds_are_true(kind, grid, tmp_path):
    forecast = MadeUp((Channel("u10", None, "m s**-1"),), grid, leads=[6])
    latitude, longitude = grid.places
    forecast.values[:] = latitude + 50 * np.sin(np.deg2rad(longitude))
    assert_read_back(forecast, tmp_path / "a.grib2")
    (message,) = messages(tmp_path / "a.grib2")
    expected = message["latitudes"] + 50 * np.sin(np.deg2rad(message["longitudes"]))
    np.testing.assert_allclose(message.data, expected, atol=2e-3)
    assert message["gridType"] == kind
    assert not message["resolutionAndComponentFlags"] & 8  # winds along the grid


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"channels": (T2M, Channel("heat_index", None, "K"))}, "no GRIB parameter for heat_index"),
        ({"channels": (Channel("stl1", None, "K"),)}, "no GRIB parameter for stl1"),
        ({"channels": (Channel("t", None, "K"),)}, "level is not known"),
        ({"channels": (Channel("t", 1.5, "K"),)}, "whole hPa"),
        ({"channels": (Channel("sd", None, "m"),)}, "its units are 'm'"),
        ({"channels": (Channel("avg_msl", None, "Pa"),)}, "interval"),
        ({"calendar": Calendar("noleap")}, "not noleap"),
        ({"members": 256}, "members up to 254"),
        ({"grid": kinds.curvilinear(kinds.lambert(**SHAPE))}, "the grid is 5x6 .curvilinear"),
        ({"grid": LatLonGrid(np.array([0, 1, 2.5, 4.5]), SMALL.longitude)}, "misplaces cells"),
    ],
)
def test_what_grib_cannot_hold_is_refused_before_any_is_computed(change, words, tmp_path, capfd):
    forecast = MadeUp(**change)
    with pytest.raises(cv.InputError, match=words):
        write(forecast, tmp_path / "a.grib2")
    assert (forecast.streamed, list(tmp_path.iterdir()), capfd.readouterr().err) == (0, [], "")


def test_no_message_passes_for_a_centres_own(tmp_path):
    path = write(MadeUp((T2M, RAIN), members=2), tmp_path / "a.grib2")
    keys = "centre:int", "subCentre", "localTablesVersion", "productionStatusOfProcessedData"
    of_mars = "marsClass", "marsStream", "experimentVersionNumber", "localDefinitionNumber"
    assert set(listed(path, *keys, *of_mars)) == {(65535, 0, 0, 2, None, None, None, None)}


def test_a_single_message_keeps_the_provenance(tmp_path, capsys):
    periods, settings = {"train": "2019/2020"}, {"blend": "on"}
    forecast = MadeUp(simulated=True, future=True, periods=periods, settings=settings, caveat="é")
    path = write(forecast, tmp_path / "a.grib2")
    assert "(simulated data; uses future information; blended" in capsys.readouterr().err
    (tmp_path / "one.grib2").write_bytes(messages(path)[1].get_buffer())
    stored = StoredForecast(tmp_path / "one.grib2", ReadOptions())
    assert (stored.origin, stored.periods, stored.caveat) == (forecast.origin, periods, "é")


def test_a_caveat_that_arises_on_the_way_is_kept(tmp_path):
    forecast = MadeUp(starts=2)
    forecast.excursions = lambda: {"t2m": (0, "Too hot.")} if forecast.streamed > 1 else {}
    assert assert_read_back(forecast, tmp_path / "a.grib2").caveat == "Too hot."


def test_only_a_file_as_we_wrote_it_is_replaced(tmp_path):
    path = write(MadeUp(starts=3), tmp_path / "a.grib2")
    with pytest.raises(cv.InputError, match="exists"):
        write(MadeUp(), path)
    whole, parts = write(MadeUp(), path, overwrite=True).read_bytes(), messages(path)
    first = parts[0].get_buffer()
    parts[1].set("centre", 7, check_values=False)
    foreign = codes.GRIBMessage.from_samples("GRIB2").get_buffer()
    for changed in (first, whole[:-1], whole * 2, first + parts[1].get_buffer(), whole + foreign):
        path.write_bytes(changed)
        with pytest.raises(cv.InputError, match="never replaced"):
            write(MadeUp(), path, overwrite=True)
        assert path.read_bytes() == changed


def test_a_rollout_that_fails_leaves_nothing(tmp_path):
    forecast = MadeUp()
    forecast.stream = lambda *_: (forecast.values[:, 0] * (1 / n) for n in (1, 0))
    with pytest.raises(ZeroDivisionError):
        write(forecast, tmp_path / "a.grib2")
    assert not list(tmp_path.iterdir())


def test_a_rollout_scores_as_it_does_in_netcdf(model, weather_file, tmp_path):
    scores = []
    for name in ("a.nc", "a.grib2"):
        model.rollout_to(tmp_path / name, weather_file, "2020-01-25/2020-01-26", "12h", "1d")
        scores.append(cv.evaluate(tmp_path / name, weather_file).rmse.values)
    assert np.isfinite(scores[0]).any()
    np.testing.assert_allclose(*scores, rtol=1e-4)


@pytest.mark.long
@pytest.mark.skipif(not shutil.which("cdo"), reason="needs cdo")
@pytest.mark.parametrize("grid", [GRIDS[n][1] for n in (1, 2, 4, 6, 11)])
def test_cdo_finds_the_same_times_places_and_values(grid, tmp_path):
    forecast = MadeUp((T2M, RAIN), grid)
    path, converted = write(forecast, tmp_path / "a.grib2"), tmp_path / "a.nc"
    subprocess.run(
        ["cdo", "-s", "-f", "nc", "setgridtype,curvilinear", path, converted], check=True
    )
    found = xr.load_dataset(converted)
    rows = slice(None, None, -1 if isinstance(grid, LatLonGrid) else 1)
    np.testing.assert_array_equal(found.time, Calendar().dates(FIRST_START + forecast.leads))
    np.testing.assert_allclose(found["2t"][:, 0, rows], forecast.values[0, :, 0, 0], rtol=1e-6)
    # cdo takes the earth's radius as 6,367 km, whatever a message says.
    for name, true in zip(("lat", "lon"), grid.places, strict=True):
        assert np.abs((found[name].values[rows] - true + 180) % 360 - 180).max() < 5e-3
