"""Channels: an ECMWF short name, plus a level in hPa or an accumulation period."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from climate_vit.errors import InputError, listing, suggestion

# Fields at a height in metres, whose names look like a variable at a pressure level.
HEIGHT_NAMES = frozenset({"u10", "v10", "u100", "v100"})

_WITH_SUFFIX = re.compile(r"(.*?[^\d.])(\d+(?:\.\d+)?)hPa", re.IGNORECASE)


@dataclass(frozen=True)
class Channel:
    """One two-dimensional field. `level` is in hPa."""

    variable: str
    level: float | None = None
    units: str = ""

    @property
    def name(self) -> str:
        if self.level is None:
            return self.variable
        joint = "_" if self.variable[-1].isdigit() else ""
        name = f"{self.variable}{joint}{self.level:g}"
        return f"{name}hPa" if name in HEIGHT_NAMES else name

    @property
    def order(self) -> tuple[bool, str, float]:
        """Sorts surface fields first, then by variable and downwards."""
        return self.level is not None, self.variable, self.level or 0.0

    def __str__(self) -> str:
        return self.name


def canonical_name(name: str) -> str:
    """The channel's own spelling of a name that may carry the suffix `hPa`."""
    match = _WITH_SUFFIX.fullmatch(name)
    return Channel(match[1].rstrip("_"), float(match[2])).name if match else name


def pick(channels: Sequence[Channel], names: Iterable[str], key: str) -> list[Channel]:
    """The named channels, in the order of `channels`. `key` is named in the message."""
    known = {channel.name: channel for channel in channels}
    folded = {name.lower(): channel for name, channel in known.items()}
    picked = set()
    for name in map(canonical_name, names):
        channel = known.get(name) or folded.get(name.lower())
        if channel is None:
            raise InputError(
                f"{key}: there is no channel '{name}'.{suggestion(name, known)} "
                f"Choose from {listing(known, 40)}."
            )
        picked.add(channel)
    return [channel for channel in channels if channel in picked]
