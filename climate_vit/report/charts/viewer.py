"""The maps of an evaluation's report: its figures, and the frames of its viewer."""

import base64
import io
from collections.abc import Iterator
from typing import Any

import xarray as xr
from matplotlib.figure import Figure

from climate_vit.report.charts.score_maps import ChannelMaps
from climate_vit.report.style import file_stem

MAP_STEMS = ("maps-", "bias-", "odds-")


def map_figures(scores: xr.Dataset) -> Iterator[tuple[str, str, Figure | None]]:
    """The report's section, the stem of the files, and the figure."""
    for each in _channel_maps(scores):
        yield "example", f"maps-{file_stem(each.channel)}", each.example()
        yield "bias", f"bias-{file_stem(each.channel)}", each.averages()
        yield "ensemble", f"odds-{file_stem(each.channel)}", each.exceedance()


def viewer_of(scores: xr.Dataset) -> dict[str, Any] | None:
    """What `viewer.html.jinja` reads as `viewer`; none if the scores hold no maps."""
    frames = [
        (each.channel, [_frame(figure) for figure in each.frames()])
        for each in _channel_maps(scores)
    ]
    return {"frames": frames, "hours": scores.map_lead_hours.values.tolist()} if frames else None


def _channel_maps(scores: xr.Dataset) -> list[ChannelMaps]:
    names = scores.map_variable.values.tolist() if "map_variable" in scores.coords else []
    return [ChannelMaps(scores, name) for name in names]


def _frame(figure: Figure) -> str:
    """Lossy, since the slider holds up to 120 of them."""
    buffer = io.BytesIO()
    figure.savefig(buffer, format="webp", dpi=90, pil_kwargs={"quality": 75, "method": 2})
    return f"data:image/webp;base64,{base64.b64encode(buffer.getvalue()).decode()}"
