"""The values that a channel can take, by its name and unit."""

import math

import numpy as np

from climate_vit.channels import Channel
from climate_vit.data.conventions.naming import describe
from climate_vit.data.conventions.spellings import GRAVITY, LIMITS, SKEWED

_SCALE_HEIGHT = 7300.0  # metres


def possible_range(channel: Channel) -> tuple[float, float]:
    known = describe(channel.variable)
    if known is None or known.units != channel.units:
        return -math.inf, math.inf
    if known.name == "z" and channel.level:
        # Wide enough for any weather, narrow enough to tell metres from geopotential.
        height = _SCALE_HEIGHT * math.log(1013.25 / channel.level)
        return GRAVITY * (0.72 * height - 1500), GRAVITY * (1.25 * height + 1200)
    return known.possible


def limits_of(channel: Channel) -> list[float]:
    """The bounds that a forecast keeps: none, the lower one, or both."""
    known = describe(channel.variable)
    return list(LIMITS.get(known.name, ())) if known and known.units == channel.units else []


def is_skewed(channel: Channel) -> bool:
    known = describe(channel.variable)
    return known is not None and known.name in SKEWED


def first_impossible(maps: np.ndarray, channel: Channel) -> tuple[int, float] | None:
    """The first of the (map, row, column) with an impossible value, and that value."""
    low, high = possible_range(channel)
    least, most = np.fmin.reduce(maps, axis=(1, 2)), np.fmax.reduce(maps, axis=(1, 2))
    wrong = (least < low) | (most > high) | np.isinf(least) | np.isinf(most)
    if not wrong.any():
        return None
    index = int(wrong.argmax())
    too_low = least[index] < low or np.isinf(least[index])
    return index, float(least[index] if too_low else most[index])
