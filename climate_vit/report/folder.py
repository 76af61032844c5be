"""The folder of an evaluation: tables, figures and the report."""

import base64
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import jinja2
import xarray as xr
from matplotlib.figure import Figure

from climate_vit.outputs import staged
from climate_vit.report import curves, tables
from climate_vit.report.charts.viewer import MAP_STEMS, map_figures, viewer_of
from climate_vit.report.scorecard import scorecard
from climate_vit.report.style import styled
from climate_vit.verify.metrics import METRICS

_FILES = ("scores.csv", "intervals.csv", "scores.nc", "report.html")
_PROVENANCE = (
    *("command", "version", "forecasts", "data", "grid", "regridded", "starts", "climatology"),
    *("weights", "intervals"),
)
_FIGURE_STEMS = (*METRICS, "scorecard", "spectra", "ranks", *MAP_STEMS)


@dataclass(frozen=True)
class Picture:
    section: str
    stem: str
    source: str


def is_scores_folder(folder: Path) -> bool:
    """Whether the folder holds an evaluation and nothing of the user's own."""
    return all(
        path.name in _FILES
        or path.name == ".DS_Store"
        or (path.suffix in (".png", ".pdf") and path.name.startswith(_FIGURE_STEMS))
        for path in folder.iterdir()
    )


def write_scores(scores: xr.Dataset, folder: Path) -> None:
    with staged(folder) as stage, styled():
        stage.mkdir()
        tables.write_scores_csv(scores, stage / "scores.csv")
        tables.write_intervals_csv(scores, stage / "intervals.csv")
        (stage / "scores.nc").write_bytes(scores.to_netcdf(engine="netcdf4"))
        pictures = []
        for section, stem, figure in _figures(scores):
            if figure:
                for suffix in ("png", "pdf"):
                    figure.savefig(stage / f"{stem}.{suffix}")
                    figure.set_layout_engine("none")
                source = _data_uri((stage / f"{stem}.png").read_bytes(), "png")
                pictures.append(Picture(section, stem, source))
        (stage / "report.html").write_text(_html(scores, pictures), encoding="utf-8")


def _figures(scores: xr.Dataset) -> Iterator[tuple[str, str, Figure | None]]:
    for name, metric in METRICS.items():
        if name in scores:
            section = "ensemble" if metric.needs_ensemble else "curves"
            yield section, name, curves.error_curves(scores, metric)
    yield "scorecard", "scorecard", scorecard(scores)
    yield "spectra", "spectra", curves.spectra(scores)
    yield "ensemble", "ranks", curves.rank_histograms(scores)
    yield from map_figures(scores)


def _data_uri(image: bytes, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(image).decode()}"


def _html(scores: xr.Dataset, pictures: list[Picture]) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("climate_vit.report", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    attrs = scores.attrs
    return environment.get_template("report.html.jinja").render(
        attrs=attrs,
        verdicts=tables.headline(scores),
        others=scores.model.values[1:].tolist(),
        table=tables.rmse_rows(scores),
        pictures=pictures,
        viewer=viewer_of(scores),
        provenance={name: attrs[name] for name in _PROVENANCE if attrs[name]},
        metrics=[metric for name, metric in METRICS.items() if name in scores],
        regions=scores.region.values.tolist(),
    )
