import shutil

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import climate_vit as cv
from tests.atmosphere import GLOBE, atmosphere, forecast_of, saved

NAME = "=cmd|<img src=x onerror=alert(1)>$^$"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    root = tmp_path_factory.mktemp("report")
    truth = atmosphere(["msl"], GLOBE, times=30)
    members = forecast_of(truth, steps=3).expand_dims(number=range(3))
    ensemble = members + 50 * np.random.default_rng(0).standard_normal(members.msl.shape)
    other = saved(forecast_of(truth, steps=3, error=200.0), root / f"{NAME}.nc")
    cv.evaluate(ensemble, truth, compare=[other], regions=["@box=0,30,0,30"], out=root / "scores")
    return root / "scores"


def test_the_csv_has_the_promised_columns_and_the_same_values_as_the_netcdf(folder):
    table, scores = pd.read_csv(folder / "scores.csv"), xr.load_dataset(folder / "scores.nc")
    assert list(table) == [
        "model",
        "variable",
        "region",
        "lead_hours",
        "metric",
        "value",
        "units",
        "starts",
    ]
    assert set(table.metric) == {"rmse", "mae", "bias", "crps", "spread_skill"}
    rows = table.query("model == 'forecast' and region == 'all' and metric == 'rmse'")
    np.testing.assert_allclose(rows.value, scores.rmse.sel(model="forecast", region="all")[0])
    assert (rows.lead_hours.tolist(), set(rows.units), set(rows.starts)) == (
        [6, 12, 18],
        {"Pa"},
        {20},
    )
    assert {"command", "version", "data", "starts", "grid"} <= set(scores.attrs)
    assert "area-weighted" in scores.rmse.definition


def test_names_cannot_become_formulas(folder):
    for name in ("scores.csv", "intervals.csv"):
        table = pd.read_csv(folder / name)
        assert f"'{NAME}" in set(table.model)
        assert "'@box" in set(table.region)


def test_every_figure_is_saved_as_png_and_pdf(folder):
    stems = {path.stem for path in folder.glob("*.png")}
    assert stems == {path.stem for path in folder.glob("*.pdf")}
    assert stems >= {"rmse", "crps", "scorecard", "spectra", "ranks", "maps-msl", "bias-msl"}


@pytest.mark.long
def test_the_report_works_offline_in_a_browser(folder):
    sync_api = pytest.importorskip("playwright.sync_api", reason="needs Playwright")
    browser_path = shutil.which("chromium") or shutil.which("chromium-browser")
    if not browser_path:
        pytest.skip("needs Chromium on the PATH")
    problems, requests = [], []
    with sync_api.sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=browser_path).new_page(offline=True)
        page.on("console", lambda message: problems.append(message.text))
        for event in ("pageerror", "dialog"):
            page.on(event, lambda problem: problems.append(problem))
        page.on("request", lambda request: requests.append(request.url))
        page.goto((folder / "report.html").as_uri())
        before = page.locator("#map").screenshot()
        page.locator("#lead").press("End")
        assert page.locator("#hours").inner_text() == "+18 h"
        assert page.locator("#map").screenshot() != before
        assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
        headline = page.locator("#headline").inner_text()
        assert NAME in headline
        assert "at every lead" in headline
        assert "too few independent starts" in page.inner_text("body")
    assert problems == []
    assert [url for url in requests if not url.startswith("data:")] == [
        (folder / "report.html").as_uri()
    ]
