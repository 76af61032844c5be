"""The maps of an evaluation's report: its figures, and the frames of its viewer."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.figure import Figure
from PIL import Image

from climate_vit.channels import Channel
from climate_vit.charts.figures import file_stem
from climate_vit.charts.selection import MOST_SHOWN
from climate_vit.charts.sheets import comparison_frames
from climate_vit.console import log
from climate_vit.verify.report.figures.score_maps import Example, ScoreMaps, has_maps
from climate_vit.verify.report.leads import LeadUnit
from climate_vit.verify.report.page.pictures import data_uri, description

# The most that all frames may take in the page, and the ever rougher encodings that keep to it.
_VIEWER_BYTES = 5_500_000
_QUALITIES = (70, 45, 25, 10, 0)


def map_figures(scores: xr.Dataset) -> Iterator[tuple[str, str, Figure | None]]:
    """The report's section, the stem of the files, and the figure."""
    if not has_maps(scores):
        if "map_variable" in scores.coords:
            log.info("The report has no maps, as the grid has a single row or column.")
        return
    maps = ScoreMaps(scores)
    # Any further channel is only there as the second component of a wind.
    for channel in maps.channels[:MOST_SHOWN]:
        stem = file_stem(channel.name)
        yield "example", f"maps-{stem}", maps.example_sheet(channel)
        yield "bias", f"bias-{stem}", maps.averages(channel)
        yield "ensemble", f"odds-{stem}", maps.exceedance(channel)


def viewer_of(scores: xr.Dataset) -> dict[str, Any] | None:
    """What the page reads as `viewer`; none if the scores hold no maps.

    Its `frames` are the `src` and `alt` of a picture, by channel, start and lead. Wind is shown as
    one chart, not as components.
    """
    if not has_maps(scores):
        return None
    maps = ScoreMaps(scores)
    speeds = {component: speed for speed, pair in maps.winds.items() for component in pair}
    channels = list(dict.fromkeys(speeds.get(channel, channel) for channel in maps.channels))
    # A start that is also the best or the worst comes once, under that name.
    examples = list({each.start: each for each in (maps.example, *maps.extremes)}.values())
    hours = min((example.hours for example in examples), key=len)
    room = _VIEWER_BYTES // (len(channels) * len(examples) * len(hours))
    return {
        "channels": [channel.name for channel in channels],
        "starts": [f"{example.name}: {maps.date(example)}" for example in examples],
        "leads": [LeadUnit.of(scores).text(each) for each in hours],
        "frames": [_frames(maps, channel, examples, hours, room) for channel in channels],
    }


def _frames(
    maps: ScoreMaps, channel: Channel, examples: list[Example], hours: np.ndarray, room: int
) -> list[list[dict[str, str]]]:
    chart = maps.chart(channel)
    comparisons = [
        maps.comparison(chart, example, lead)
        for example in examples
        for lead in np.flatnonzero(np.isin(example.hours, hours)).tolist()
    ]
    heading = maps.heading(chart)
    pictures = comparison_frames(chart, maps.domain, comparisons, heading)
    frames = (
        {
            "src": _fitting_uri(picture, room),
            "alt": description(heading, [forecast.title, truth.title, error_title]),
        }
        for picture, (forecast, truth, error_title) in zip(pictures, comparisons, strict=True)
    )
    return [[next(frames) for _ in hours] for _ in examples]


def _fitting_uri(picture: Image.Image, room: int) -> str:
    """The picture at the best quality that fits into `room` characters."""
    for quality in _QUALITIES:
        if len(uri := data_uri(picture, quality)) <= room:
            break
    return uri
