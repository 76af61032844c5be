"""Charts, points and tracks of predictions, which have valid times and no leads."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import climate_vit as cv
from climate_vit.data.forecasts.base import AT_VALID_TIMES, PREDICTION_ATTRIBUTE
from tests.atmosphere import atmosphere
from tests.products.test_plotting import EUROPE, panels, shaded, titles
from tests.storms import storm


def predicted(*members):
    fields = xr.concat(members, pd.Index(range(len(members)), name="number"))
    fields = fields if members[1:] else members[0]
    return fields.assign_attrs({PREDICTION_ATTRIBUTE: AT_VALID_TIMES})


def every(freq, count):
    times = xr.date_range("2050-01-01", periods=count, freq=freq, calendar="360_day")
    return atmosphere(("t2m",), times=count).assign_coords(time=times)


def test_a_prediction_stands_beside_the_truth_at_its_valid_time():
    truth = atmosphere(("t2m",), times=2)
    warm = truth.assign(t2m=truth.t2m.copy(data=truth.t2m.values + 2))
    figures = cv.plot(predicted(warm), valid="2020-01-01T06", truth=truth)
    when = "Wed 2020-01-01 06 UTC"
    assert titles(figures["prediction-t2m"]) == [f"Prediction, {when}", f"Truth, {when}", "Error"]
    np.testing.assert_allclose(shaded(panels(figures["prediction-t2m"])[2]), 2, atol=1e-3)


@pytest.mark.parametrize(
    ("freq", "dates"), [("YS", ["2050", "2051"]), ("MS", ["2050-01", "2050-02"])]
)
def test_yearly_and_monthly_maps_are_named_by_their_year_or_month(freq, dates):
    fields = every(freq, 2)
    figures = cv.plot(predicted(fields, fields))
    assert titles(figures["prediction-t2m"]) == [f"Prediction, {date}" for date in dates]
    assert titles(figures[f"prediction-t2m-members-{dates[1]}"])[0] == f"Member 0, {dates[1]}"


def test_the_times_of_a_prediction_are_one_series_at_a_place():
    fields = every("YS", 51)
    place = float(fields.latitude[2]), float(fields.longitude[3])
    result = cv.points(predicted(fields), {"here": place})
    np.testing.assert_allclose(result.table.value, fields.t2m[:, 2, 3])
    assert result.table[["start", "lead_hours"]].isna().all(axis=None)
    ticks = [label.get_text() for label in result.figures["here"].axes[0].get_xticklabels()]
    assert ticks == ["2050", "2060", "2070", "2080", "2090", "2100"]
    with pytest.raises(cv.InputError, match=r"needs days, and .* holds years"):
        cv.points(predicted(fields), {"here": place}, daily=True)


def test_no_line_crosses_the_summer_between_two_winters():
    fields = every("D", 363).isel(time=[0, 1, 2, 360, 361, 362])
    place = float(fields.latitude[2]), float(fields.longitude[3])
    lines = (
        cv.points(predicted(fields), {"here": place}, truth=fields).figures["here"].axes[0].lines
    )
    assert [line.get_label() for line in lines] == ["Prediction", "Truth"]
    assert all(np.isnan(line.get_ydata()[3]) for line in lines)


def test_a_step_thins_the_times_of_a_prediction():
    fields = atmosphere(("t2m",), times=4)
    place = float(fields.latitude[2]), float(fields.longitude[3])
    table = cv.points(predicted(fields), {"here": place}, reading={"step": "12h"}).table
    assert table.valid_time.dt.hour.tolist() == [0, 12]


def test_a_low_is_followed_through_the_times_of_each_member():
    truth = storm([(50, 0), (50.5, 2), (51, 4)], EUROPE)
    other = storm([(50, 0), (51, 2), (52, 4)], EUROPE)
    errors = cv.track(predicted(truth, other), (50, 0), truth=truth).errors
    np.testing.assert_allclose(errors.position_error_km, [0, 0, 0, 0, 56, 111], atol=3)
    assert not errors.lead_hours.any()
