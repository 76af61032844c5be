"""The folder of an evaluation: tables, figures and the report."""

from collections.abc import Iterator
from pathlib import Path

import xarray as xr
from matplotlib.figure import Figure

from climate_vit.charts.figures import file_stem, save_figure, styled
from climate_vit.console import progress
from climate_vit.migrations.scores import upgrade_scores
from climate_vit.verify.report import paper
from climate_vit.verify.report.csv_files import write_csv_files
from climate_vit.verify.report.figures import curves, events
from climate_vit.verify.report.figures.global_means import global_means
from climate_vit.verify.report.figures.quantiles import quantile_plots
from climate_vit.verify.report.figures.scorecard import scorecard
from climate_vit.verify.report.figures.stations import station_maps
from climate_vit.verify.report.page.document import report_html
from climate_vit.verify.report.page.pictures import Picture
from climate_vit.verify.report.page.viewer import map_figures
from climate_vit.verify.report.views import grid_views


def write_scores(scores: xr.Dataset, folder: Path) -> None:
    folder.mkdir(exist_ok=True)
    with styled(), progress("Drawing", 3) as show:
        write_csv_files(scores, folder)
        (folder / "scores.nc").write_bytes(_netcdf(scores))
        tables = paper.paper_tables(scores)
        (folder / "table.tex").write_text(paper.latex(tables, scores), encoding="utf-8")
        (folder / "table.md").write_text(paper.markdown(tables, scores), encoding="utf-8")
        show(1)
        pictures = [
            Picture.of(section, stem, figure, save_figure(figure, folder, stem))
            for section, stem, figure in _figures(scores)
            if figure
        ]
        show(2)
        (folder / "report.html").write_text(report_html(scores, pictures), encoding="utf-8")


def score_figures(scores: xr.Dataset) -> dict[str, Figure]:
    """Every figure of the scores, by the stem of its files, such as `rmse` or `maps-t2m`."""
    with styled():
        return {stem: figure for _, stem, figure in _figures(upgrade_scores(scores)) if figure}


def _netcdf(scores: xr.Dataset) -> memoryview:
    """Large arrays are compressed: many of their cells are undefined."""
    large = [name for name, values in scores.items() if values.nbytes > 2**18]
    encoding = {name: {"zlib": True, "complevel": 1} for name in large}
    return scores.to_netcdf(engine="netcdf4", encoding=encoding)


def _figures(scores: xr.Dataset) -> Iterator[tuple[str, str, Figure | None]]:
    """Each figure, after the report's section that shows it (if any) and its files' stem."""
    views = grid_views(scores)
    yield "", "differences", curves.differences(scores, views[0])
    for view in views:
        section = "curves" if view is views[0] else ""
        yield section, view.metric.name, curves.error_curves(scores, view)
    yield "", "scorecard", scorecard(scores)
    yield "global_means", "global-means", global_means(scores)
    yield "quantiles", "quantiles", quantile_plots(scores)
    yield "spectra", "spectra", curves.spectra(scores)
    yield "", "ranks", curves.rank_histograms(scores)
    yield "events", "events", events.event_scores(scores)
    yield "", "reliability", events.reliability_diagrams(scores)
    for channel, figure in station_maps(scores):
        yield "stations", f"stations-{file_stem(channel)}", figure
    yield from map_figures(scores)
