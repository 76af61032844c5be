"""Maps and animations of a stored forecast."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from climate_vit.channels import pick
from climate_vit.data.forecasts.stored import StoredForecast
from climate_vit.data.readers.catalogue import Data
from climate_vit.errors import InputError
from climate_vit.origin import Origin
from climate_vit.outputs import require_vacant, staged
from climate_vit.reading import Reading
from climate_vit.report.charts.exceedance_maps import exceedance_maps
from climate_vit.report.charts.forecast_pictures import save_forecast_pictures
from climate_vit.report.style import file_stem, styled
from climate_vit.times import HOUR
from climate_vit.verify.diagnostics import shown_channels
from climate_vit.verify.exceedance import (
    Thresholds,
    default_threshold,
    parse_thresholds,
    spread_and_probability,
)

_MOST_FRAMES = 120


def plot_forecast(
    data: Data,
    out: Path,
    start: str | None,
    variables: Sequence[str] | None,
    thresholds: Thresholds,
    reading: Reading,
    overwrite: bool,
) -> None:
    """Draws the first start, or the first in `start`. Of an ensemble also spread and exceedance."""
    require_vacant(out, overwrite, lambda folder: _holds_only(folder, "forecast-"))
    forecast = StoredForecast(data, reading)
    starts = forecast.starts
    if start is not None:
        starts = starts[forecast.calendar.period(start, "--start").holds(starts)]
        if not len(starts):
            span = forecast.calendar.between(*forecast.starts[[0, -1]])
            raise InputError(f"--start {start}: the starts of {forecast.label} are in {span}.")
    limits = parse_thresholds(thresholds, forecast.channels)
    if limits and forecast.members == 1:
        raise InputError(f"--threshold needs an ensemble, and {forecast.label} is none.")
    names = [*(variables or shown_channels([c.name for c in forecast.channels])), *limits]
    origin = Origin(forecast.simulated, forecast.future)
    channels = pick(forecast.channels, names, "--variables")
    leads = forecast.leads[::-1][:: -(-len(forecast.leads) // _MOST_FRAMES)][::-1]
    mean = f", mean of {forecast.members} members" * (forecast.members > 1)
    with staged(out) as stage, styled():
        stage.mkdir()
        for channel in channels:
            stream = forecast.stream(starts[:1], leads, [channel])
            maps = np.stack([members[0, :, 0].mean(0) for members in stream])
            title = f"{channel} from {forecast.calendar.format(starts[0])}"
            hours, grid = leads / HOUR, forecast.grid
            save_forecast_pictures(stage, grid, channel, maps, hours, title + mean, origin)
            if forecast.members > 1:
                few = np.unique(leads[(len(leads) * np.array([2, 6, 10]) - 1) // 10])
                each = [members[0, :, 0] for members in forecast.stream(starts[:1], few, [channel])]
                threshold = limits.get(channel.name, default_threshold(each[0]))
                pairs = np.stack([spread_and_probability(members, threshold) for members in each])
                figure = exceedance_maps(grid, channel, few / HOUR, pairs, threshold, title, origin)
                for suffix in ("png", "pdf"):
                    figure.savefig(stage / f"forecast-{file_stem(channel.name)}-odds.{suffix}")


def _holds_only(folder: Path, prefix: str) -> bool:
    return all(
        path.name.startswith(prefix) and path.suffix in (".png", ".pdf", ".gif")
        for path in folder.iterdir()
    )
