"""The report in Chromium: what it says, and whether a reader can get at it."""

import re
import shutil
import subprocess

import pandas as pd
import pytest
import xarray as xr

from climate_vit.verify.report.page.document import report_html
from tests.verify.report.reading import NAME, cards, chart, contrast, number, pixels, readout

pytestmark = pytest.mark.long
PHONE = {"viewport": {"width": 360, "height": 740}, "has_touch": True, "is_mobile": True}


def rows(folder, name, query):
    return pd.read_csv(folder / f"{name}.csv").query(query)


def test_after_back_the_content_is_what_the_controls_name(opened, comparison):
    page = opened(comparison)
    page.locator("#s-curves .s-metric").first.select_option(label="MAE")
    page.locator("#s-curves .s-region").first.select_option("south")
    page.locator("#channel").select_option("t2m")
    page.locator("#start").select_option(index=2)
    page.locator("#lead").press("End")
    picture = page.locator("#map").get_attribute("src")
    page.goto("about:blank")
    page.go_back()
    assert page.locator("#s-curves .s-region").first.input_value() == "south"
    heading, shown = readout(page, chart(page, "curves"))
    query = "model == 'forecast' and variable == 'msl' and region == 'south' and metric == 'mae'"
    assert heading == "msl, south: MAE at +126 h"
    assert shown["forecast"][0] == f"{rows(comparison, 'scores', query).value.iloc[-1]:.1f} Pa"
    assert page.locator("#s-tables thead th:visible").first.inner_text() == "south"
    assert page.locator("#map").get_attribute("src") == picture
    assert page.locator("#hours").inner_text() == "+126 h"


@pytest.mark.parametrize("region", ["all", "south"])
def test_a_region_has_the_intervals_and_significance_of_the_csv(opened, comparison, region):
    page = opened(comparison)
    page.locator("#s-differences .s-region").select_option(region)
    page.locator("#s-differences .s-relative").uncheck()
    own = f"model == 'forecast' and region == '{region}' and metric == 'rmse'"
    pairs = rows(comparison, "pairs", f"{own} and reference == 'b'")
    msl = pairs.query("variable == 'msl'")
    assert msl.significant.all() == (region == "all")

    value, interval = readout(page, chart(page, "differences"))[1]["forecast"]
    low, high, test = re.fullmatch(r"(\S+) to (\S+), (.*)", interval).groups()
    last = msl.iloc[-1]
    found = [number(each) for each in (value.removesuffix(" Pa"), low, high)]
    assert found == pytest.approx([last.difference, last.low, last.high], rel=1e-3)
    assert test == ("significant" if last.significant else "not significant")
    dots = chart(page, "differences").locator("[data-system=forecast] circle")
    assert dots.count() == msl.significant.sum()

    card = cards(page)["forecast against b" + ("" if region == "all" else ", south")]
    for channel, cells in card.items():
        expected = pairs[pairs.variable == channel]
        assert [cell.endswith("*") for cell in cells] == expected.significant.tolist()
        assert [not cell.endswith("?") for cell in cells] == expected.reliable.tolist()

    scores = rows(comparison, "intervals", f"{own} and variable == 'msl'").iloc[-1]
    shown = readout(page, chart(page, "curves"))[1]["forecast"]
    assert shown == [f"{scores.value:.1f} Pa", f"{scores.low:.1f} to {scores.high:.1f}"]
    row = page.locator("#s-tables tr:visible", has_text="forecast").first
    assert number(row.locator("td").last.inner_text()) == pytest.approx(scores.value, abs=0.05)


def test_differences_and_the_scorecard_share_a_sign_and_say_which_is_better(opened, comparison):
    page = opened(comparison)
    change = number(readout(page, chart(page, "differences"))[1]["forecast"][0].removesuffix(" %"))
    assert change < 0
    assert number(cards(page)["forecast against b"]["msl"][-1]) == round(change)
    assert "a model less b: below zero, that model is better" in page.inner_text("#s-differences")
    assert "Below zero and blue, forecast is better" in page.inner_text("#s-scorecard")
    page.locator("#s-differences .s-reference").select_option(label="forecast")
    value, interval = readout(page, chart(page, "differences"))[1]["b"]
    low, high = map(number, interval.partition(",")[0].split(" to "))
    assert 0 < low < number(value.removesuffix(" %")) < high


def test_the_verdict_opens_with_a_sentence_for_each_channel_and_tests_losses(opened, comparison):
    page = opened(comparison)
    msl, t2m = page.locator("#headline .verdict").all()[2:]
    assert msl.locator("p").inner_text() == "msl, RMSE: Better than b at every lead."
    assert msl.locator("li").inner_text().startswith("Beats b at every lead, by")
    assert msl.locator("p").bounding_box()["y"] < msl.locator("li").bounding_box()["y"]
    assert t2m.locator("p").inner_text() == (
        "t2m, RMSE: No better than b up to 18 h; seems worse after that "
        "(too few starts to be sure at 24-126 h)."
    )
    loss = t2m.locator("li", has_text="Loses to b").inner_text()
    assert re.search(r"\(not significant at .*; significance unknown at 24-126 h\)", loss)


def test_each_channel_has_its_own_unreliable_leads(opened, comparison):
    page = opened(comparison)
    assert "95 % intervals of t2m at 24-126 h: they may be" in page.inner_text("#s-headline")
    assert "unreliable" in readout(page, chart(page, "curves", 1))[1]["forecast"][1]
    assert "unreliable" not in readout(page, chart(page, "curves", 0))[1]["forecast"][1]


def test_a_tap_or_the_keyboard_gives_a_curves_values_with_units(opened, comparison):
    page = opened(comparison, **PHONE)
    tip = page.locator(".s-tip")
    chart(page, "curves").tap()
    assert re.search(r"forecast\s+\d+\.\d Pa", tip.inner_text())
    box = tip.bounding_box()
    assert 0 <= box["x"] <= 360 - box["width"]
    assert 0 <= box["y"] <= 740 - box["height"]
    page.keyboard.press("Tab")
    assert tip.locator("strong").inner_text() == "t2m: RMSE at +6 h"
    page.keyboard.press("ArrowRight")
    assert re.search(r"\+12 h\s+forecast\s+0\.\d+ K", tip.inner_text())
    page.keyboard.press("Escape")
    assert tip.is_hidden()


def test_every_score_has_a_table(opened, ensemble_report):
    page, scores = opened(ensemble_report), xr.load_dataset(ensemble_report / "scores.nc")
    for name, title in (("acc", "ACC"), ("bias", "Bias"), ("spread_skill", "Spread/skill")):
        table = page.locator("#s-tables details", has=page.locator("summary", has_text=title))
        table.locator("summary").click()
        cells = table.locator("tr:visible", has_text="members").locator("td").all_inner_texts()
        expected = scores[name].sel(model="members", variable="msl", region="all").values
        assert [number(cell) for cell in cells] == pytest.approx(expected, abs=1e-3, rel=1e-3)


def test_a4_has_every_lead_and_table_in_colour(opened, comparison, tmp_path):
    if not shutil.which("pdftotext"):
        pytest.skip("needs Poppler's tools on the PATH")
    page = opened(comparison, color_scheme="dark")
    closed, cells = page.locator("details:not([open])").count(), cards(page)["forecast against b"]
    page.pdf(path=(path := tmp_path / "report.pdf"), format="A4")
    assert page.locator("details:not([open])").count() == closed > 0
    text = subprocess.check_output(["pdftotext", "-layout", path, "-"], text=True)
    card = text.partition("forecast against b\n")[2].partition("forecast against")[0]
    assert " ".join(re.findall(r"msl(.*)", card)).split() == cells["msl"]
    assert re.search(r"Area-weighted MAE\s+Whole grid .* 126 ?h\s+msl \(Pa\)\s+forecast", text)

    sheet = str(text.partition("forecast against b\n")[0].count("\f") + 1)
    command = ["pdftoppm", "-png", "-r", "40", "-f", sheet, "-l", sheet, path]
    red, green, blue = pixels(subprocess.check_output(command)).T
    assert (blue - red > 50).mean() > 0.005
    assert (red + green + blue > 750).mean() > 0.5


@pytest.mark.parametrize(
    "theme",
    [
        {"color_scheme": "dark"},
        {"color_scheme": "dark", "forced_colors": "active"},
        {"color_scheme": "light", "forced_colors": "active"},
    ],
    ids=str,
)
def test_charts_are_legible_in_any_theme(opened, ensemble_report, theme):
    page = opened(ensemble_report, **theme)
    is_dark = pixels(page.screenshot()).mean() < 100
    assert is_dark == (theme["color_scheme"] == "dark")
    assert contrast(chart(page, "curves").locator("text", has_text="Lead")) > 7
    assert contrast(page.locator(".s-card td").first) > 4.5
    # The analysis is black on paper.
    assert contrast(page.locator("#s-stations .s-systems svg").last) > 3
    red, _, blue = pixels(page.locator(".s-better").first.screenshot()).T
    assert (blue - red).mean() > 10


def test_on_a_phone_only_wide_things_scroll_and_row_names_stay(opened, comparison, ensemble_report):
    for folder in (ensemble_report, comparison):
        page = opened(folder, **PHONE)
        page.evaluate("document.querySelectorAll('details').forEach(each => { each.open = true; })")
        assert page.evaluate("[innerWidth, document.documentElement.scrollWidth]") == [360, 360]
    assert page.locator("#headline li").first.bounding_box()["width"] > 280
    for section in ("tables", "scorecard"):
        wide = page.locator(f"#s-{section} .wide").first
        assert wide.evaluate("each => { each.scrollLeft = 9999; return each.scrollLeft; }") > 0
        assert 0 <= wide.locator("th", has_text="msl").bounding_box()["x"] < 30
        assert wide.locator("td").last.bounding_box()["x"] < 340


@pytest.mark.parametrize("width", [360, 1000])
def test_the_menu_leads_to_every_heading_and_hides_none(opened, ensemble_report, width):
    page = opened(ensemble_report, viewport={"width": width, "height": 740})
    links, headings = page.locator("nav a"), page.locator("h2")
    assert links.all_inner_texts() == headings.all_inner_texts()
    for link, heading in zip(links.all(), headings.all(), strict=True):
        link.evaluate("link => link.click()")
        menu = page.locator("nav").bounding_box()
        assert max(menu["y"] + menu["height"], -1) <= heading.bounding_box()["y"] < 740


def test_an_ensemble_shows_its_members_spread_and_any_leads_diagrams(opened, ensemble_report):
    page, scores = (
        opened(ensemble_report),
        xr.load_dataset(ensemble_report / "scores.nc").sel(model="members"),
    )
    assert "members has 3 members" in page.inner_text("#s-ensemble")
    shown = readout(page, chart(page, "ensemble"))[1]["members"][0]
    assert number(shown) == pytest.approx(scores.spread_skill.values[0, 0, -1], abs=1e-3)
    for hours, key in ((6, "Home"), (18, "End")):
        for section in ("ensemble", "events"):
            page.locator(f"#s-{section} .s-lead").press(key)
        own = scores.sel(lead_hours=hours)
        heading, shown = readout(page, chart(page, "ensemble", 1), "Home")
        assert f"+{hours} h" in heading
        assert shown["members"][0].startswith(f"{4 * own.rank_histogram.values[0, 0]:.2f} times")
        shown = readout(page, chart(page, "events", 3))[1]["members"][0]
        assert shown.endswith(f"observed {100 * own.reliability_observed.values[1, -1]:.1f} %")


@pytest.mark.parametrize("width", [360, 1000])
def test_the_titles_of_two_reliability_diagrams_are_apart(opened, ensemble_report, width):
    page = opened(ensemble_report, viewport={"width": width, "height": 740})
    one, other = (each.bounding_box() for each in page.locator("#s-events figcaption").all()[2:])
    assert one["x"] + one["width"] <= other["x"] or one["y"] + one["height"] <= other["y"]


def test_two_seeds_have_no_rmse_below_zero(opened, ensemble_report):
    page = opened(ensemble_report)
    page.locator("#s-curves .s-metric").first.select_option(label="RMSE")
    value, interval = readout(page, chart(page, "curves"))[1]["seeds"]
    assert (value, interval.split(" to ")[0]) == ("100.0 Pa", "0")
    assert rows(ensemble_report, "seeds", "metric == 'rmse'").low.min() == 0
    assert rows(ensemble_report, "seeds", "metric == 'bias'").low.max() < 0


def test_a_model_has_one_name_everywhere(opened, comparison):
    page = opened(comparison)
    assert page.inner_text("h1") == "Scores of forecast, b"
    assert page.inner_text("#s-names").startswith("forecast is a.nc. b is b.nc.")
    named = set(page.locator("#s-tables th[scope=row]").all_text_contents())
    assert named == set(pd.read_csv(comparison / "scores.csv").model)
    for picture in page.locator("#s-viewer img, #s-bias img").all():
        assert picture.get_attribute("alt").startswith("forecast: ")


def test_a_name_stays_text(opened, ensemble_report):
    page = opened(ensemble_report)
    assert NAME in page.title()
    assert f"etter than {NAME} at every lead" in page.inner_text("#headline")
    assert readout(page, chart(page, "curves"))[1][NAME][0] == "200.0 Pa"
    assert f"members against {NAME}" in cards(page)


def test_the_error_map_shows_its_errors_at_the_first_lead_as_at_the_last(opened, comparison):
    page, coloured = opened(comparison), []
    for key in ("Home", "End"):
        page.locator("#lead").press(key)
        frame = pixels(page.locator("#map").screenshot())
        height, width, _ = frame.shape
        errors = frame[height // 3 : height // 2, int(0.68 * width) : int(0.8 * width)]
        coloured.append((abs(errors[..., 0] - errors[..., 2]) > 15).mean())
    assert min(coloured) > 0.4


def test_pictures_and_sliders_speak_in_words(opened, ensemble_report):
    page = opened(ensemble_report)
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
    texts = page.locator("img").evaluate_all("all => all.map(each => each.alt)")
    assert len(texts) > 4
    assert all(re.search(r"\w \w.*\. Panels: \w", text) for text in texts)
    for slider in page.get_by_role("slider", name="Lead").all():
        slider.press("End")
        assert slider.get_attribute("aria-valuetext") == "+18 h"
    assert "Error, +18 h" in page.locator("#map").get_attribute("alt")


def test_what_has_no_room_in_the_page_is_named(opened, comparison, tmp_path, monkeypatch):
    monkeypatch.setattr("climate_vit.verify.report.page.explorers._MOST_VALUES", 1000)
    scores = xr.load_dataset(comparison / "scores.nc").drop_dims("map_variable")
    (tmp_path / "report.html").write_text(report_html(scores, []), encoding="utf-8")
    page = opened(tmp_path)
    assert page.locator("#s-differences figure").count() == 2
    page.locator("#s-differences .s-region").select_option("south")
    for section in ("differences", "scorecard"):
        assert re.search("has no room for .*t2m", page.inner_text(f"#s-{section}"))


def test_scores_without_leads_say_nothing_of_them(opened, without_leads):
    page = opened(without_leads, **PHONE)
    page.evaluate("document.querySelectorAll('details').forEach(each => { each.open = true; })")
    assert page.evaluate("[innerWidth, document.documentElement.scrollWidth]") == [360, 360]
    assert page.locator("input[type=range], figure > svg").count() == 0
    texts = page.locator("img").evaluate_all("all => all.map(each => each.alt)")
    text = " ".join([page.inner_text("body"), *texts])
    assert re.findall(r".*\b(?:[Ll]eads?|[Ss]tarts?|0 h)\b.*", text) == []
    assert page.locator(".verdict p").first.inner_text().startswith("t2m, RMSE: ")
    scores = rows(without_leads, "intervals", "model == 'forecast' and metric == 'rmse'").iloc[0]
    cells = page.locator("#s-curves .s-bars tr").first.locator("td").all_inner_texts()
    assert number(cells[1].removesuffix(" K")) == pytest.approx(scores.value, rel=1e-3)
    assert number(cells[2].split(" to ")[0]) == pytest.approx(scores.low, rel=1e-3)
