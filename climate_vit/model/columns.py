"""Finding channels along a tensor's channel axis by their labels."""

from collections.abc import Iterator, Sequence

from climate_vit.channels import Channel

Columns = slice | list[int]

_VALUES_AT_ONCE = 2**23


def columns_of(wanted: Sequence[Channel], axis: Sequence[Channel]) -> Columns:
    """Where `wanted` stand on `axis`. Neighbours give a slice, which indexes without a copy."""
    place_of = {channel.name: place for place, channel in enumerate(axis)}
    places = [place_of[channel.name] for channel in wanted]
    first = places[0] if places else 0
    if places == list(range(first, first + len(places))):
        return slice(first, first + len(places))
    return places


def channel_groups(channels: int, values_per_channel: int) -> Iterator[slice]:
    """Runs of channels that are small enough to work on with several temporary copies."""
    length = max(_VALUES_AT_ONCE // max(values_per_channel, 1), 1)
    return (slice(first, first + length) for first in range(0, channels, length))
