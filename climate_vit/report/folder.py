"""The folder of an evaluation: tables, figures and the report."""

import base64
import io
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import jinja2
import xarray as xr
from matplotlib.figure import Figure

from climate_vit.console import progress
from climate_vit.outputs import staged
from climate_vit.report import curves, tables
from climate_vit.report.charts.score_maps import ChannelMaps
from climate_vit.report.scorecard import scorecard
from climate_vit.report.style import file_stem, styled
from climate_vit.verify.metrics import METRICS

_FILES = ("scores.csv", "intervals.csv", "scores.nc", "report.html")
_PROVENANCE = (
    *("command", "version", "forecasts", "data", "grid", "regridded", "starts", "climatology"),
    *("weights", "intervals"),
)
_FIGURE_STEMS = (*METRICS, "scorecard", "spectra", "ranks", "maps-", "bias-", "odds-")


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
        names = scores.map_variable.values.tolist() if "map_variable" in scores.coords else []
        maps = [ChannelMaps(scores, name) for name in names]
        pictures, frames = [], {}
        with progress("Drawing", len(maps) + 1) as show:
            for section, stem, figure in _figures(scores, maps):
                if figure:
                    for suffix in ("png", "pdf"):
                        figure.savefig(stage / f"{stem}.{suffix}")
                        figure.set_layout_engine("none")
                    source = _data_uri((stage / f"{stem}.png").read_bytes(), "png")
                    pictures.append(Picture(section, stem, source))
            for done, each in enumerate(maps, 1):
                show(done)
                frames[each.channel] = [_frame(figure) for figure in each.frames()]
        (stage / "report.html").write_text(_html(scores, pictures, frames), encoding="utf-8")


def _figures(
    scores: xr.Dataset, maps: list[ChannelMaps]
) -> Iterator[tuple[str, str, Figure | None]]:
    for name, metric in METRICS.items():
        if name in scores:
            section = "ensemble" if metric.needs_ensemble else "curves"
            yield section, name, curves.error_curves(scores, metric)
    yield "scorecard", "scorecard", scorecard(scores)
    yield "spectra", "spectra", curves.spectra(scores)
    yield "ensemble", "ranks", curves.rank_histograms(scores)
    for each in maps:
        yield "example", f"maps-{file_stem(each.channel)}", each.example()
        yield "bias", f"bias-{file_stem(each.channel)}", each.averages()
        yield "ensemble", f"odds-{file_stem(each.channel)}", each.exceedance()


def _frame(figure: Figure) -> str:
    """Lossy, since the slider holds up to 120 of them."""
    buffer = io.BytesIO()
    figure.savefig(buffer, format="webp", dpi=90, pil_kwargs={"quality": 75, "method": 2})
    return _data_uri(buffer.getvalue(), "webp")


def _data_uri(image: bytes, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(image).decode()}"


def _html(scores: xr.Dataset, pictures: list[Picture], frames: dict[str, list[str]]) -> str:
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
        frames=list(frames.items()),
        hours=scores.map_lead_hours.values.tolist() if frames else [],
        provenance={name: attrs[name] for name in _PROVENANCE if attrs[name]},
        metrics=[metric for name, metric in METRICS.items() if name in scores],
        regions=scores.region.values.tolist(),
    )
