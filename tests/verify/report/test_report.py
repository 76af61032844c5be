import errno
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import climate_vit as cv
from climate_vit.charts.figures import fixed, styled
from climate_vit.verify.report import paper
from climate_vit.verify.report.csv_files import write_csv_files
from climate_vit.verify.report.figures.events import reliability_diagrams
from climate_vit.verify.report.folder import write_scores
from climate_vit.verify.report.page.document import report_html
from climate_vit.verify.report.terminal import summary
from climate_vit.verify.report.verdicts import against_baselines, against_forecasts
from tests.atmosphere import GLOBE, atmosphere, forecast_of, saved

NAME = "=cmd|<img src=x onerror=alert(1)>$^$"
GROUP = "vit_b & 5% {[#~\\]} é東"
COLUMNS = ["model", "variable", "region", "lead_hours", "metric", "value", "units", "starts"]
TRUTH = atmosphere(["msl"], GLOBE, times=30)


def erring(error, steps=3):
    return forecast_of(TRUTH, steps=steps, error=error)


@pytest.fixture(scope="module")
def everything(tmp_path_factory):
    """An ensemble, a single forecast and a group of seeds, with events, hours and stations."""
    members = erring(0).expand_dims(number=range(3))
    ensemble = members + 50 * np.random.default_rng(0).standard_normal(members.msl.shape)
    single = saved(erring(200.0), tmp_path_factory.mktemp("forecasts") / f"{NAME}.nc")
    compare = [single, {GROUP: [erring(100.0), erring(110.0)]}]
    stations = TRUTH.isel(latitude=[8, 9], longitude=[0, 1]).to_dataframe()
    options = {"regions": ["@box=0,30,0,30"], "thresholds": "msl<1010hPa", "by": "hour"}
    return cv.evaluate(ensemble, TRUTH, compare=compare, stations=stations, **options)


@pytest.fixture(scope="module")
def tables(everything, tmp_path_factory):
    write_csv_files(everything, folder := tmp_path_factory.mktemp("tables"))
    return folder


@pytest.fixture(scope="module")
def folder(everything, tmp_path_factory):
    with pytest.warns(UserWarning, match="CJK"):
        write_scores(everything, folder := tmp_path_factory.mktemp("report") / "scores")
    return folder


def test_the_csv_has_the_promised_columns_and_the_same_values_as_the_dataset(tables, everything):
    table, scores = pd.read_csv(tables / "scores.csv"), everything
    assert list(table) == COLUMNS
    assert set(table.metric) == {"rmse", "mae", "bias", "crps", "spread_skill"}
    assert not table.duplicated(COLUMNS[:5]).any()
    rows = table.query("model == 'forecast' and region == 'all' and metric == 'rmse'")
    np.testing.assert_allclose(rows.value, scores.rmse.sel(model="forecast", region="all")[0])
    assert rows.lead_hours.tolist() == [6, 12, 18]
    assert (set(rows.units), set(rows.starts)) == ({"Pa"}, {20})
    assert {"command", "version", "data", "starts", "grid"} <= set(scores.attrs)
    assert "area-weighted" in scores.rmse.definition
    assert list(pd.read_csv(tables / "intervals.csv")) == [
        *(*COLUMNS[:6], "low", "high", "reliable", "units", "starts")
    ]


def test_a_lone_forecasts_differences_from_its_baselines_are_in_the_pairs(tmp_path):
    scores = cv.evaluate(erring(100.0, steps=1), TRUTH, metrics=[])
    write_csv_files(scores, tmp_path)
    (row,) = pd.read_csv(tmp_path / "pairs.csv").query("region == 'all'").itertuples()
    persistence = scores.rmse.sel(model="persistence", region="all").item()
    assert (row.model, row.reference) == ("forecast", "persistence")
    assert row.difference == pytest.approx(100 - persistence, rel=1e-4)
    assert row.low < row.difference < row.high


def test_the_provenance_puts_the_post_processing_into_words():
    scores = cv.evaluate(erring(100.0, steps=1), TRUTH, metrics=[])
    scores.attrs["settings"] = (
        "a: combine equal; blend on; limiter none; seed 0\nb: combine raw; blend off; limiter off"
    )
    page = report_html(scores, [])
    assert "a: Post-processing: damped towards the climatology; seed 0" in page
    assert "b: Post-processing: none" in page


def test_scattered_leads_are_counted():
    errors = xr.DataArray([1.0, 1e4] * 5, dims="prediction_timedelta")
    (verdict,) = against_baselines(cv.evaluate(erring(errors, steps=10), TRUTH, metrics=[]))
    assert verdict.text.startswith("Loses to persistence at 5 of the 10 leads")


def test_rows_that_need_more_keys_have_files_of_their_own(tables):
    events, groups, seeds, pairs, stations = (
        pd.read_csv(tables / f"{name}.csv").query("region == 'all' and lead_hours == 6")
        for name in ("events", "groups", "seeds", "pairs", "stations")
    )
    assert list(events) == [*COLUMNS, "threshold", "scale"]
    assert set(events.metric) == {"brier", "ets", "csi", "frequency_bias", "fss"}
    assert (set(events.variable), set(events.threshold)) == ({"msl"}, {"msl<1010hPa"})
    assert (events.scale.notna() == (events.metric == "fss")).all()
    assert list(groups) == [*COLUMNS, "by", "group"]
    assert (set(groups.by), set(groups.group), set(groups.starts)) == (
        {"hour"},
        {0, 6, 12, 18},
        {5},
    )
    (row,) = seeds.query("metric == 'rmse'").itertuples()
    assert (row.model, row.seeds) == (GROUP, 2)
    assert (row.value, row.std) == pytest.approx((105, 50**0.5), rel=1e-4)
    difference = pairs.set_index(["metric", "model", "reference"]).difference
    assert difference["rmse", f"'{NAME}", GROUP] == pytest.approx(95, rel=1e-4)
    assert list(stations) == COLUMNS
    assert stations.query("model == 'analysis'").value.abs().max() == 0


def test_names_cannot_become_formulas(tables):
    for name in ("scores", "intervals", "events", "groups", "pairs", "stations"):
        table = pd.read_csv(tables / f"{name}.csv")
        assert f"'{NAME}" in set(table.model)
        assert "'@box" in set(table.region)


@pytest.mark.long
def test_the_folder_has_the_scores_and_every_figure_as_png_and_pdf(folder, everything):
    xr.testing.assert_equal(xr.load_dataset(folder / "scores.nc"), everything)
    stems = {path.stem for path in folder.glob("*.png")}
    assert stems == {path.stem for path in folder.glob("*.pdf")}
    assert stems >= {"rmse", "crps", "scorecard", "spectra", "ranks", "maps-msl", "bias-msl"}
    assert stems >= {"differences", "events", "reliability", "stations-msl"}
    with pytest.raises(cv.InputError, match=r"exists.*`overwrite`"):
        cv.evaluate(erring(0), TRUTH, out=folder)


def test_the_tables_mark_the_best_of_each_column_and_all_that_print_alike():
    compare = {"near": erring(100.004), "seeds": [erring(101.0), erring(103.0)]}
    scores = cv.evaluate({"a|b": erring(100.0)}, TRUTH, compare=compare, lead="6h", metrics=[])
    found = paper.paper_tables(scores)
    assert paper.markdown(found, scores).splitlines()[2:7] == [
        "| Channel | Model | 6 h |",
        "| :-- | :-- | --: |",
        r"| msl (Pa) | a\|b | **100.0** |",
        "|  | near | **100.0** |",
        "|  | seeds | 102.0 ± 1.4 |",
    ]
    assert r"msl (Pa) & a\textbar{}b & \textbf{100.0} \\" in paper.latex(found, scores)


@pytest.mark.long
def test_the_latex_tables_compile_whatever_the_names_hold(folder, tmp_path):
    if not shutil.which("pdflatex"):
        pytest.skip("needs pdflatex on the PATH")
    shutil.copy(folder / "table.tex", tmp_path)
    (tmp_path / "paper.tex").write_text(
        r"\documentclass{article}\usepackage{booktabs}\begin{document}\input{table}\end{document}"
    )
    command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "paper"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, errors="replace")
    assert result.returncode == 0, result.stdout
    assert r"vit\_b \& 5\%" in (tmp_path / "table.tex").read_text(encoding="utf-8")


def test_the_verdict_names_the_strongest_baseline_and_says_first_where_it_loses():
    growing = xr.DataArray([10.0, 10, 5000], dims="prediction_timedelta")
    compare = {"other": erring(20.0)}
    scores = cv.evaluate(erring(growing), TRUTH, climatology="2020-01-07", compare=compare)
    (verdict,) = against_baselines(scores)
    assert (verdict.against, verdict.loses) == ("persistence", True)
    assert re.fullmatch(
        r"Loses to persistence at 18 h, by \d+ % \(significance unknown\)\. "
        r"Loses to training_mean at 18 h, by \d+ % \(significance unknown\)\. "
        r"Beats every baseline at 6-12 h, by \d+ to \d+ % \(significance unknown\)\.",
        verdict.text,
    )
    assert "Beats other at 6-12 h, by 50 %" in against_forecasts(scores)[0].text
    (tie,) = against_baselines(cv.evaluate("persistence", TRUTH, lead="12h", metrics=[]))
    assert (tie.text, tie.loses) == ("Equals persistence at every lead.", False)


def test_many_channels_begin_with_the_usual_ones_and_no_loss_is_left_unsaid():
    base = atmosphere(["t850", "msl"], (np.arange(2.0), np.arange(3.0)), times=8)
    levels = [1000, 925, 850, 700, 600, 500, 400, 300, 250, 200, 150, 100, 50]
    truth = xr.Dataset({"t": base.t850.expand_dims(level=levels), "msl": base.msl})
    truth["u"] = (truth.t - 270).assign_attrs(units="m s**-1")
    forecast = forecast_of(truth, slice(0, 4), 1)
    forecast["t"].loc[{"level": 1000}] += 50
    lines = summary(cv.evaluate(forecast, truth, metrics=[])).splitlines()
    shown = [line.split()[0] for line in lines if re.match(r"\w+ .* forecast ", line)]
    assert shown[:5] == ["t850", "msl", "u850", "t50", "t100"]
    assert lines[-1] == "Of the 19 other channels, it loses somewhere in t1000."


def test_the_titles_of_two_reliability_diagrams_do_not_overlap():
    members = erring(0, steps=1).expand_dims(number=range(2))
    scores = cv.evaluate(members, TRUTH, thresholds=["msl<1010hPa", "msl>1015hPa"])
    with styled():
        figure = reliability_diagrams(scores)
        figure.draw_without_rendering()
    titles = [*figure.texts, *(axes.title for axes in figure.axes)]
    boxes = [title.get_window_extent() for title in titles]
    assert [box.count_overlaps(boxes) for box in boxes] == [1, 1, 1]


def test_a_number_that_rounds_to_zero_has_no_sign():
    assert [fixed(value, 0, "+") for value in (-0.4, 0.4, -0.6, 2)] == ["0", "0", "-1", "+2"]


def test_a_disk_that_fills_during_a_figure_gives_a_message_and_leaves_nothing(
    command, tmp_path, monkeypatch
):
    truth, write = saved(TRUTH, tmp_path / "truth.nc"), Path.write_bytes

    def until_full(path, content):
        if path.suffix == ".pdf":
            raise OSError(errno.ENOSPC, "No space left on device")
        return write(path, content)

    monkeypatch.setattr(Path, "write_bytes", until_full)
    result = command(
        "evaluate", "persistence", truth, "--lead=6h", "--metrics=rmse", "--out", tmp_path / "s"
    )
    assert (result.status, list(tmp_path.iterdir())) == (2, [truth])
    assert "the disk is full" in result.err


def test_the_command_takes_names_and_adds_periods(command, tmp_path, recwarn):
    truth, forecast = saved(TRUTH, tmp_path / "truth.nc"), saved(erring(9.0), tmp_path / "f.nc")
    flags = "--start=2020-01-01", "--start=2020-01-03", "--metrics=rmse", "--out", tmp_path / "s"
    result = command("evaluate", f"our\x1b[2Js={forecast}", truth, *flags)
    assert re.search(r"starts +8 +8 +8", result.out)
    assert "\x1b" not in "".join([result.out, *(str(each.message) for each in recwarn)])
    page = (tmp_path / "s" / "report.html").read_text(encoding="utf-8")
    assert re.findall(r"<h2>(.*?)</h2>", page) == [
        *("Verdict", "Curves", "Tables", "Scorecard", "Provenance")
    ]


def test_the_leads_of_yearly_data_are_given_in_years(command, tmp_path):
    path = saved(atmosphere(("t2m",), times=40, freq="YS-JUL"), tmp_path / "years.nc")
    flags = "--lead=2y", "--climatology=2020/2030", "--metrics=rmse", "--out", tmp_path / "scores"
    result = command("evaluate", "persistence", path, *flags)
    tables = [(tmp_path / "scores" / name).read_text() for name in ("table.md", "report.html")]
    for text in (result.out, *tables):
        assert ("1 year" in text, "2 years" in text, "8640 h" in text) == (True, True, False)
