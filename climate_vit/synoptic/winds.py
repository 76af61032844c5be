"""Wind speed, as a channel that is made from its two components."""

from collections.abc import Mapping, Sequence

import numpy as np

from climate_vit.channels import Channel
from climate_vit.grid.interpolation import Interpolator

_AT_HEIGHT = {"u10": ("v10", "wind10m"), "u100": ("v100", "wind100m")}
# Higher up, the strongest wind near a low is the jet stream's and not its own.
_HIGHEST_LOW_LEVEL = 850


def winds_of(channels: Sequence[Channel]) -> dict[Channel, tuple[Channel, Channel]]:
    """Each speed that the channels give, such as `wind10m` or `wind850`, with its components."""
    known = {(channel.variable, channel.level): channel for channel in channels}
    winds = {}
    for eastward in channels:
        if eastward.variable in _AT_HEIGHT or (eastward.variable == "u" and eastward.level):
            partner, name = _AT_HEIGHT.get(eastward.variable, ("v", "wind"))
            if northward := known.get((partner, eastward.level)):
                winds[Channel(name, eastward.level, eastward.units)] = eastward, northward
    return winds


def at_points(
    points: Interpolator, maps: Mapping[Channel, np.ndarray]
) -> dict[Channel, np.ndarray]:
    """Each channel's (..., row, column) maps as (..., point). Winds are interpolated as vectors."""
    values = {channel: points.bilinear(each) for channel, each in maps.items()}
    for u, v in winds_of(list(maps)).values():
        values[u], values[v] = points.bilinear_winds(maps[u], maps[v])
    return values


def lowest_wind(channels: Sequence[Channel]) -> Channel | None:
    """Of these channels, the wind speed nearest to the ground, if there is one near it."""
    by_name = {channel.name: channel for channel in channels}
    for name in ("wind10m", "si10", "wind100m"):
        if name in by_name:
            return by_name[name]
    low = [c for c in channels if c.variable == "wind" and (c.level or 0) >= _HIGHEST_LOW_LEVEL]
    return max(low, key=lambda channel: channel.level or 0, default=None)
