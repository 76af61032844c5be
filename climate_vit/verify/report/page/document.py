"""The report's HTML, from the scores and their pictures."""

import re

import jinja2
import xarray as xr

from climate_vit.charts.figures import pretty_units
from climate_vit.forecast.settings import settings_in_words
from climate_vit.origin import Origin
from climate_vit.verify.events import EVENT_METRICS
from climate_vit.verify.metrics import METRICS
from climate_vit.verify.report import tables, views
from climate_vit.verify.report.leads import cases_word
from climate_vit.verify.report.page.diagrams import diagrams_of
from climate_vit.verify.report.page.explorers import explorers_of, leads_of
from climate_vit.verify.report.page.pictures import Picture
from climate_vit.verify.report.page.viewer import viewer_of
from climate_vit.verify.report.verdicts import against_baselines, against_forecasts

_PROVENANCE = (
    *("command", "version", "forecasts", "settings", "data", "stations", "grid", "regridded"),
    *("starts", "climatology", "baselines", "preindustrial", "weights", "intervals"),
)
_POST_PROCESSING = re.compile(
    r"combine (?P<combine>\w+); blend (?P<blend>\w+); limiter (?P<limiter>\w+)"
)


def report_html(scores: xr.Dataset, pictures: list[Picture]) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("climate_vit.verify.report", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.filters["units"] = pretty_units
    fates, sections = scores.get("station_counts"), _views_by_section(scores)
    given = scores[["members"]].sel(system=views.given_systems(scores)).members.to_series()
    return environment.get_template("page/report.html.jinja").render(
        attrs=scores.attrs,
        caveat=Origin.of(scores.attrs).note,
        first=scores.system.values[0],
        sources=_sources(scores),
        cases=cases_word(scores),
        against_baselines=against_baselines(scores),
        against_forecasts=against_forecasts(scores),
        first_few=tables.first_few,
        leads=leads_of(scores),
        explorers=explorers_of(scores, sections),
        diagrams=diagrams_of(scores),
        has_others=(~scores.is_baseline).sum().item() > 1,
        has_seeds=scores.seeds.max().item() > 1,
        members=given[given > 1].to_dict(),
        tables={
            kind: {view.metric.name: _by_region(scores, view) for view in sections.get(kind, [])}
            for kind in ("grid", "events", "stations")
        },
        main_metrics=tables.main_metrics(scores),
        group_tables=list(zip(views.groupings(scores), tables.group_tables(scores), strict=True)),
        station_counts={} if fates is None else fates.to_series().to_dict(),
        pictures=pictures,
        viewer=viewer_of(scores),
        provenance=_provenance(scores),
        metrics=[each for name, each in (METRICS | EVENT_METRICS).items() if name in scores],
    )


def _views_by_section(scores: xr.Dataset) -> dict[str, list[views.View]]:
    """The views that have any score, for the sections that have any such view."""
    sections = {
        "grid": views.grid_views(scores),
        "events": views.event_views(scores),
        "stations": views.station_views(scores),
        **{by: views.group_views(scores, by) for by in views.groupings(scores)},
    }
    scored = {name: [view for view in found if view.variables] for name, found in sections.items()}
    return {name: found for name, found in scored.items() if found}


def _by_region(scores: xr.Dataset, view: views.View) -> dict[str, tables.ScoreTable]:
    regions = enumerate(view.data.region.values.tolist())
    return {name: tables.table_of(scores, view, place) for place, name in regions}


def _sources(scores: xr.Dataset) -> list[tuple[str, str]]:
    """Each name that is not its forecast's file name already, with what it stands for."""
    sources = []
    for name in scores.model.values.tolist():
        found = re.search(rf"^{re.escape(name)}: ([^;\n]*)", scores.attrs["forecasts"], re.M)
        if found and found[1] != name:
            sources.append((name, found[1]))
    blends = scores.blend_of.to_series().items()
    return sources + [(str(n), f"{of}, blended with the climatology") for n, of in blends if of]


def _provenance(scores: xr.Dataset) -> dict[str, str]:
    texts = {name: scores.attrs.get(name, "") for name in _PROVENANCE}
    texts["settings"] = _POST_PROCESSING.sub(
        lambda found: settings_in_words(found.groupdict())[0], texts["settings"]
    )
    titles = {"starts": cases_word(scores), "preindustrial": "pre-industrial climate"}
    return {titles.get(name, name): text for name, text in texts.items() if text}
