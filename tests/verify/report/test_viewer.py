import numpy as np
import pytest
import xarray as xr

import climate_vit as cv
from climate_vit.verify.report.page.viewer import viewer_of
from tests.atmosphere import atmosphere, forecast_of


@pytest.mark.parametrize("batch", [2, 128])
def test_the_best_and_worst_starts_are_kept_among_those_verified_to_the_end(monkeypatch, batch):
    monkeypatch.setattr("climate_vit.data.forecasts.base._LARGEST_BATCH", batch)
    truth = atmosphere(("msl",), times=8)
    forecast = forecast_of(truth, slice(0, 6), steps=2)
    errors = xr.DataArray([50, 300, 20, 100, 70, 1], {"time": forecast.time})
    scores = cv.evaluate(forecast + errors.astype("f4"), truth.isel(time=slice(0, 7)))
    assert scores.case_start.values.tolist() == ["2020-01-01T12", "2020-01-01T06"]
    np.testing.assert_allclose(scores.case_rmse, [20, 300], rtol=1e-3)
    kept = (scores.case_forecast - scores.case_truth).sel(case="worst")
    np.testing.assert_allclose(kept, 300, rtol=1e-3)


def test_the_viewer_has_a_frame_for_each_start_and_shows_wind_as_one_chart():
    truth = atmosphere(("u850", "v850"), times=5)
    forecast = forecast_of(truth, slice(0, 3), steps=1)
    viewer = viewer_of(cv.evaluate(forecast + xr.DataArray([2, 1, 3], dims="time"), truth))
    assert viewer["channels"] == ["wind850"]
    assert viewer["starts"] == [
        "First: 2020-01-01T00",
        "Best for u850: 2020-01-01T06",
        "Worst for u850: 2020-01-01T12",
    ]
    assert len({frame["src"] for frames in viewer["frames"][0] for frame in frames}) == 3
