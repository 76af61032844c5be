"""One browser, and a few small reports that its tests share."""

import shutil

import numpy as np
import pytest
import xarray as xr

import climate_vit as cv
from climate_vit.verify.report.folder import write_scores
from tests.atmosphere import atmosphere, forecast_of, saved
from tests.conftest import SPLIT, TINY
from tests.verify.report.reading import NAME

GRID = np.arange(40.0, 48.0), np.arange(-4.0, 4.0)


def noise_like(array, random):
    return array.copy(data=random.normal(size=array.shape))


@pytest.fixture(scope="session")
def written(tmp_path_factory):
    """Writes a report. Its figures are small and get no PDF, which the page does not use."""

    def save(figure, folder, stem):
        figure.savefig(folder / f"{stem}.png", dpi=40)
        return (folder / f"{stem}.png").read_bytes()

    def write(scores):
        folder = tmp_path_factory.mktemp("report") / "scores"
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr("climate_vit.verify.report.folder.save_figure", save)
            write_scores(scores, folder)
        return folder

    return write


@pytest.fixture(scope="session")
def comparison(written, tmp_path_factory):
    """Two forecasts of 21 leads, whose errors grow with the lead.

    In msl, `b` is worse in the north and as good elsewhere. In t2m, the first one's error drifts
    from the fourth lead on, so that those leads have no reliable interval.
    """
    truth, random = atmosphere(("msl", "t2m"), GRID, times=330), np.random.default_rng(0)
    perfect = forecast_of(truth, slice(0, 300), 21)
    growth = xr.DataArray(np.arange(1, 22), dims="prediction_timedelta")
    sizes = xr.Dataset({"msl": 20.0, "t2m": 0.1}) * growth
    drift = xr.DataArray(np.linspace(0, 3, 300), dims="time") * (growth > 3)
    b, a = (sizes * perfect.map(lambda each: noise_like(each, random)) for _ in range(2))
    a["t2m"], b["msl"] = a.t2m * (1 + drift), b.msl * (1 + (b.latitude > 45))
    folder = tmp_path_factory.mktemp("forecasts")
    with xr.set_options(keep_attrs=True):
        a, b = (saved(perfect + each, folder / f"{n}.nc") for n, each in (("a", a), ("b", b)))
    return written(cv.evaluate(a, truth, compare=[b], regions=["south=40,43,-4,3"]))


@pytest.fixture(scope="session")
def ensemble_report(written):
    """An ensemble whose spread is too small at first, a hostile name, and a group of two seeds."""
    truth, random = atmosphere(("msl",), GRID, times=30), np.random.default_rng(0)
    perfect = forecast_of(truth, steps=3)
    members = perfect.expand_dims(number=range(3))
    spread = xr.DataArray([1, 50, 50], dims="prediction_timedelta")
    with xr.set_options(keep_attrs=True):
        members = members + spread * noise_like(members.msl, random)
        members = members + 50 * noise_like(perfect.msl, random)
    seeds = [forecast_of(truth, steps=3, error=error) for error in (50.0, 150.0)]
    scores = cv.evaluate(
        {"members": members},
        truth,
        compare={NAME: forecast_of(truth, steps=3, error=200.0), "seeds": seeds},
        thresholds=["msl<1010hPa", "msl>1015hPa"],
        stations=truth.isel(latitude=[2, 5], longitude=[1, 6]).to_dataframe(),
        climatology=truth.mean("time", keep_attrs=True).expand_dims(
            hour=[0, 6, 12, 18], dayofyear=range(1, 367)
        ),
        by="hour",
    )
    return written(scores)


@pytest.fixture(scope="session")
def without_leads(written, tmp_path_factory):
    """A downscaling."""
    fine = atmosphere(("t2m",), GRID, times=120)
    keys = [*TINY, *SPLIT, "task=downscale", "data.coarsen=2", "train.steps=3"]
    model = cv.train(fine, keys, out=tmp_path_factory.mktemp("runs") / "down")
    return written(cv.evaluate(model, fine, by="hour"))


@pytest.fixture(scope="module")
def browser():
    sync_api = pytest.importorskip("playwright.sync_api", reason="needs Playwright")
    if not (path := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("needs Chromium on the PATH")
    with sync_api.sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture
def opened(browser):
    """Opens a folder's report offline. The page must raise no error and fetch nothing."""
    pages, problems = [], []

    def open_report(folder, **options):
        page, address = browser.new_page(offline=True, **options), (folder / "report.html").as_uri()
        pages.append(page)
        for event in ("console", "pageerror", "dialog"):
            page.on(event, lambda problem: problems.append(problem))
        own = (address, "data:", "about:")
        page.on("request", lambda each: each.url.startswith(own) or problems.append(each.url))
        page.goto(address)
        return page

    yield open_report
    for page in pages:
        page.close()
    assert problems == []
