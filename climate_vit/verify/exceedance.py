"""What an ensemble says beyond its mean: its spread, and the probability of passing a threshold."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from climate_vit.channels import Channel, pick
from climate_vit.errors import InputError

Thresholds = Mapping[str, float] | Sequence[str]


def parse_thresholds(given: Thresholds, channels: Sequence[Channel]) -> dict[str, float]:
    """From a mapping, or from texts such as `t2m=300`, in the channel's own units."""
    pairs = given.items() if isinstance(given, Mapping) else [t.partition("=")[::2] for t in given]
    found = {}
    for name, value in pairs:
        try:
            number = float(value)
        except ValueError:
            number = math.nan
        if not math.isfinite(number):
            raise InputError(
                f"--threshold {name}={value}: give CHANNEL=NUMBER in the channel's units, such as "
                "t2m=300."
            )
        found[pick(channels, [name], "--threshold")[0].name] = number
    return found


def default_threshold(members: np.ndarray) -> float:
    """A round number that about a tenth of the values pass."""
    values = members[np.isfinite(members)].astype(float)
    if not values.size:
        return 0.0
    digits = -math.floor(math.log10(values.std() / 2 or 1))
    return round(float(np.quantile(values, 0.9)), digits)


def spread_and_probability(members: np.ndarray, threshold: float) -> np.ndarray:
    """(member, ...) to (2, ...): the standard deviation, and the share above `threshold`."""
    spread = members.std(0, ddof=1, dtype=np.float64)
    return np.stack([spread, np.where(np.isnan(spread), np.nan, (members > threshold).mean(0))])
