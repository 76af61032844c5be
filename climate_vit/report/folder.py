"""The folder of an evaluation: tables, figures and the report."""

from collections.abc import Iterator
from pathlib import Path

import xarray as xr
from matplotlib.figure import Figure

from climate_vit.console import progress
from climate_vit.outputs import staged
from climate_vit.report import paper
from climate_vit.report.charts.viewer import MAP_STEMS, map_figures
from climate_vit.report.csv_files import COLUMNS, write_csv_files
from climate_vit.report.figures import curves, events
from climate_vit.report.figures.scorecard import scorecard
from climate_vit.report.figures.stations import station_maps
from climate_vit.report.page.document import Picture, report_html
from climate_vit.report.style import file_stem, save_figure, styled
from climate_vit.report.views import grid_views, leading_metric
from climate_vit.verify.metrics import METRICS

_FILES = (*COLUMNS, "scores.nc", "table.tex", "table.md", "report.html")
_FIGURE_STEMS = (
    *(*METRICS, *MAP_STEMS),
    *("differences", "scorecard", "spectra", "ranks", "events", "reliability", "stations-"),
)


def is_scores_folder(folder: Path) -> bool:
    """Whether the folder holds an evaluation and nothing of the user's own."""
    return all(
        path.name in _FILES
        or path.name == ".DS_Store"
        or (path.suffix in (".png", ".pdf") and path.name.startswith(_FIGURE_STEMS))
        for path in folder.iterdir()
    )


def write_scores(scores: xr.Dataset, folder: Path) -> None:
    with staged(folder) as stage, styled(), progress("Drawing", 3) as show:
        stage.mkdir()
        write_csv_files(scores, stage)
        (stage / "scores.nc").write_bytes(_netcdf(scores))
        tables = paper.paper_tables(scores)
        (stage / "table.tex").write_text(paper.latex(tables, scores), encoding="utf-8")
        (stage / "table.md").write_text(paper.markdown(tables, scores), encoding="utf-8")
        show(1)
        pictures = [
            Picture(section, stem, save_figure(figure, stage, stem))
            for section, stem, figure in _figures(scores)
            if figure
        ]
        show(2)
        (stage / "report.html").write_text(report_html(scores, pictures), encoding="utf-8")


def _netcdf(scores: xr.Dataset) -> memoryview:
    """Large arrays are compressed: many of their cells are undefined."""
    large = [name for name, values in scores.items() if values.nbytes > 2**18]
    encoding = {name: {"zlib": True, "complevel": 1} for name in large}
    return scores.to_netcdf(engine="netcdf4", encoding=encoding)


def _figures(scores: xr.Dataset) -> Iterator[tuple[str, str, Figure | None]]:
    """The section of the report that shows it, if any; the stem of its files; the figure."""
    views = grid_views(scores)
    yield "", "differences", curves.differences(scores, views[0])
    for view in views:
        section = "curves" if view.metric.name == leading_metric(scores) else ""
        yield section, view.metric.name, curves.error_curves(scores, view)
    yield "", "scorecard", scorecard(scores)
    yield "spectra", "spectra", curves.spectra(scores)
    yield "ensemble", "ranks", curves.rank_histograms(scores)
    yield "events", "events", events.event_scores(scores)
    yield "events", "reliability", events.reliability_diagrams(scores)
    for channel, figure in station_maps(scores):
        yield "stations", f"stations-{file_stem(channel)}", figure
    yield from map_figures(scores)
