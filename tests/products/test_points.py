from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

import climate_vit as cv
from climate_vit.grid import LatLonGrid
from climate_vit.grid.interpolation import Interpolator
from climate_vit.synoptic.places import Place, parse_place
from tests.atmosphere import GLOBE, atmosphere, forecast_of, saved

PLACES = {"A": (43.37, -2.81), "On a point": (45.0, 3.0), "Corner": (50.0, 6.0)}


def test_values_equal_xarrays_interpolation(weather):
    one = forecast_of(weather, slice(0, 2))
    forecast = xr.concat([one, one * 1.001], pd.Index([1, 2], name="number"))
    table = cv.points(forecast, PLACES).table
    values = table.set_index(
        ["name", "variable", "start", "lead_hours", "member"]
    ).value.to_xarray()
    assert values.member.values.tolist() == [1, 2]
    for name, (latitude, longitude) in PLACES.items():
        expected = forecast.astype(float).interp(latitude=latitude, longitude=longitude)
        for channel, array in expected.transpose("time", "prediction_timedelta", "number").items():
            np.testing.assert_allclose(values.sel(name=name, variable=channel), array, rtol=1.2e-7)


@given(st.floats(-90, 90), st.floats(-360, 360))
def test_a_globe_has_no_seam(latitude, longitude):
    field = atmosphere(("msl",), GLOBE, times=1).msl[0].astype(float)
    closed = xr.concat([field, field[:, :1].assign_coords(longitude=[360.0])], "longitude")
    sampler = Interpolator(LatLonGrid(*GLOBE), np.array([latitude]), np.array([longitude]))
    assert sampler.inside.all()
    expected = closed.interp(latitude=latitude, longitude=longitude % 360)
    np.testing.assert_allclose(sampler.bilinear(field.values), expected)


@pytest.mark.parametrize("text", ["-33.9,-70.6", "33.9S, 70.6W", " (33.9°s,70.6°w)", "−33.9,−70.6"])  # noqa: RUF001
def test_a_place_is_read_as_people_type_it(text):
    assert parse_place(text, "--at") == Place(-33.9, -70.6)


def rainy(name, times=9):
    fields = atmosphere(("t2m",), times=times)
    steps = xr.DataArray(np.arange(times), {"time": fields.time})
    fields["t2m"] = (0 * fields.t2m + 280 + steps).assign_attrs(units="K")
    return fields.assign({name: (0 * fields.t2m + steps / 1000).assign_attrs(units="m")})


def daily(name):
    forecast = forecast_of(rainy(name), slice(0, 1), steps=8)
    table = cv.points(forecast, "45,0", daily=True).daily
    return table.set_index(["variable", "statistic", "date"]).sort_index()


def test_rain_until_midnight_belongs_to_the_day_before():
    table = daily("tp6h")
    rain, warmest = table.loc["tp6h", "total"], table.loc["t2m", "max"]
    np.testing.assert_allclose(rain.value, [0.001 * (1 + 2 + 3 + 4), 0.001 * (5 + 6 + 7 + 8)], 1e-6)
    assert rain.whole_day.all()
    assert warmest.value.tolist() == [283, 287, 288]
    assert (warmest.steps.tolist(), warmest.whole_day.tolist()) == ([3, 4, 1], [False, True, False])
    assert table.loc["t2m", "mean"].value.tolist() == [282, 285.5, 288]


def test_totals_that_overlap_count_once_and_those_with_gaps_are_no_whole_day():
    np.testing.assert_allclose(daily("tp24h").loc["tp24h", "total"].value, [0.004, 0.008], 1e-6)
    assert not daily("tp3h").loc["tp3h", "total"].whole_day.any()


def test_a_part_of_a_days_rain_never_passes_for_its_total(command, tmp_path):
    rain = saved(rainy("tp"), tmp_path / "every-sixth-hour.nc")
    result = command("points", rain, "--at=45,0", "--daily", "--out", tmp_path / "o")
    assert "3 of 3 daily totals of tp are left empty" in result.err
    table = pd.read_csv(tmp_path / "o" / "daily.csv").set_index("variable")
    assert table.value.notna().groupby("variable").sum().to_dict() == {"t2m": 9, "tp": 0}
    with_a_gap = cv.points(rainy("tp6h").drop_isel(time=2), "45,0", variables="tp6h", daily=True)
    np.testing.assert_allclose(with_a_gap.daily.value, [np.nan, np.nan, 0.026], 1e-6)


@pytest.mark.parametrize("hours", [0, 12, 24])
def test_a_daily_total_beside_daily_means_falls_on_the_day_of_its_bounds(hours):
    data = rainy("tp").isel(time=[0, 4, 8])
    bounds = np.stack([data.time.values, data.time.values + np.timedelta64(1, "D")], 1)
    data = data.assign_coords(time=data.time.values + np.timedelta64(hours, "h"))
    data["time_bnds"], data.time.attrs["bounds"] = (("time", "bnds"), bounds), "time_bnds"
    data.tp.attrs["cell_methods"], data.t2m.attrs["cell_methods"] = "time: sum", "time: mean"
    totals = cv.points(data, "45,0", variables="tp24h", daily=True).daily
    assert totals.date.tolist() == ["2020-01-01", "2020-01-02", "2020-01-03"]
    np.testing.assert_allclose(totals.value, [0, 0.004, 0.008], 1e-6)


def test_leads_of_monthly_data_are_given_and_named_in_months():
    dates = xr.date_range("2000-01-01", periods=13, freq="MS", calendar="360_day")
    data = atmosphere(("t2m",), times=13).assign_coords(time=dates)
    leads = pd.to_timedelta(30 * np.arange(1, 13), "D")
    forecast = data.isel(time=slice(1, None)).rename(time="prediction_timedelta")
    forecast = forecast.assign_coords(prediction_timedelta=leads).expand_dims(time=dates[:1])
    with pytest.raises(cv.InputError, match=r"no lead of 2y\. Choose from 1mo, 2mo, .*, 1y"):
        cv.plot(forecast, leads="2y")


def test_the_command_writes_tables_and_a_meteogram(command, weather, weather_file, tmp_path):
    path = saved(forecast_of(weather, slice(0, 1), error=1.0), tmp_path / "f.nc")
    at = ("--at", "=Genève/$x$=46.2,6", "--variables", "t2m", "--daily", "--truth", weather_file)
    assert command("points", path, *at, "--out", tmp_path / "o").status == 0
    header, first, *_ = (tmp_path / "o" / "points.csv").read_text("utf-8").splitlines()
    assert header == "name,start,valid_time,lead_hours,member,variable,value,units"
    assert first.startswith("'=Genève/$x$,2020-01-01T00:00:00,2020-01-01T06:00:00,6,0,t2m,")
    forecast, truth = (pd.read_csv(tmp_path / "o" / f"{n}.csv") for n in ("points", "truth"))
    np.testing.assert_allclose(forecast.value - truth.value, 1, atol=1e-4)
    assert len(list((tmp_path / "o").glob("meteogram-*.png"))) == 1


def test_a_meteogram_has_the_plume_and_the_truth_in_a_forecasters_units():
    truth = rainy("tp6h")
    one = forecast_of(truth, slice(0, 1))
    members = xr.concat([one, one * 1.01, one * 1.02], pd.Index(range(3), name="number"))
    figure = cv.points(members, {"Here": (45, 0)}, truth=truth).figures["Here"]
    temperature, rain = figure.axes
    lines = {line.get_label(): line.get_ydata() for line in temperature.lines}
    np.testing.assert_allclose(lines["Truth"], np.arange(281, 285) - 273.15, atol=1e-4)
    np.testing.assert_allclose(lines["Median"], 1.01 * np.arange(281, 285) - 273.15, atol=1e-4)
    np.testing.assert_allclose(
        [bar.get_height() for bar in rain.patches], [1.01, 2.02, 3.03, 4.04], 1e-5
    )


def test_bad_places_are_refused(weather):
    forecast = forecast_of(weather, slice(0, 1))
    for at, message in (
        ("Oslo=59.9,10.7", r"`at`: Oslo .* latitude 40 to 50"),
        (["A=45,0", "A=46,0"], "twice"),
        ("120,45", "latitude comes first"),
        ("45,3,1", "LAT,LON"),
        ("-45S,3", "LAT,LON"),
        ((45, 3), "London"),
    ):
        with pytest.raises(cv.InputError, match=message):
            cv.points(forecast, at)
    with pytest.raises(cv.InputError, match="farther from the edge"):
        cv.points(forecast.where(forecast.latitude > 42), "41,0")


def test_a_longer_total_is_summed_from_a_forecast_and_from_its_truth():
    truth = rainy("tp6h")
    forecast = forecast_of(truth, slice(0, 1), steps=5)
    result = cv.points(forecast, "45,0", variables="tp24h", truth=truth)
    np.testing.assert_allclose(result.table.value, [np.nan, np.nan, np.nan, 0.010, 0.014], 1e-6)
    np.testing.assert_allclose(result.truth.value[-2:], [0.010, 0.014], 1e-6)


def test_a_file_can_be_rewritten_after_a_call_on_it_has_failed(weather, tmp_path):
    path = saved(weather, tmp_path / "weather.nc")
    failing = patch("climate_vit.products.points._PlaceSeries.table", side_effect=KeyboardInterrupt)
    with failing, pytest.raises(KeyboardInterrupt):
        cv.points(path, PLACES)
    saved(weather.isel(time=[0]), path)
    assert xr.load_dataset(path).sizes["time"] == 1
