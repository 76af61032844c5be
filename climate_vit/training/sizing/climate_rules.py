"""How finely the climatology is kept, and from how many times it and the limiter are fitted."""

import math
from typing import NamedTuple

from climate_vit.errors import listing
from climate_vit.model.card import ModelCard
from climate_vit.model.step.climatology import term_count

# Values in the model file. Coasts and mountains shape the cycle at the surface, and little aloft.
_MOST_SURFACE_VALUES = 2**27
_MOST_UPPER_VALUES = 40 * 2**20

_VALUES_PER_SECOND = 1.5e8  # nominal, for reading a state and adding it to a fit
_SET_UP_SHARE = 0.015  # of the budget, for each of the two fits


class Sample(NamedTuple):
    """The times that a fit wants, the fewest that it can do with, and values that cost nothing."""

    wanted: int
    fewest: int
    free_values: int


_SEASONS = Sample(2000, 400, 2**27)
_DAILY_CYCLE = Sample(2000, 100, 2**27)
_LIMITER = Sample(300, 16, 2**24)


def choose_coarsening(card: ModelCard) -> dict[str, int]:
    """For the channels whose cycles would be too large: the cells along the side of a block."""
    if card.architecture.normalisation != "cycle":
        return {}
    found: dict[str, int] = {}
    surface = [channel for channel in card.all_channels if channel.level is None]
    upper = [channel for channel in card.all_channels if channel.level is not None]
    for channels, most in ((surface, _MOST_SURFACE_VALUES), (upper, _MOST_UPPER_VALUES)):
        side = math.ceil(math.sqrt(term_count(card) * len(channels) * card.grid.size / most))
        if side > 1:
            found |= {channel.name: side for channel in channels}
    return found


def cycle_times(card: ModelCard, seconds: float) -> int:
    return _affordable(_SEASONS if card.architecture.season else _DAILY_CYCLE, card, seconds)


def limiter_times(card: ModelCard, seconds: float) -> int:
    return _affordable(_LIMITER, card, seconds)


def _affordable(sample: Sample, card: ModelCard, seconds: float) -> int:
    size = len(card.all_channels) * card.grid.size
    in_budget = max(_SET_UP_SHARE * seconds * _VALUES_PER_SECOND, 2**26) / size
    return int(max(min(in_budget, sample.wanted), sample.fewest, sample.free_values // size))


def climate_notes(card: ModelCard, times: int, seconds: float) -> list[str]:
    """On each lesser method that size forces, for a training period of that many `times`."""
    notes = []
    for side in sorted(set(card.coarsening.values())):
        names = [name for name, own in card.coarsening.items() if own == side]
        notes.append(
            f"To stay small, the cycle of {listing(names, 4)} is kept on blocks of {side}x{side} "
            "cells, and interpolated. Every mean is kept for each cell."
        )
    fits = []
    if card.architecture.normalisation == "cycle":
        fits.append(("cycle", cycle_times(card, seconds), _SEASONS.wanted))
    if card.architecture.envelope:
        fits.append(("spectral limiter", limiter_times(card, seconds), _LIMITER.wanted))
    for name, count, wanted in fits:
        if count < min(wanted, times):
            notes.append(
                f"To keep set-up short, the {name} is fitted on {count:,} of the {times:,} "
                "training times. A larger budget takes more."
            )
    return notes
