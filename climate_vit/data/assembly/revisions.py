"""Noticing that a remote store has corrected values that the cache was made from."""

from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

import numpy as np

from climate_vit.data import cache
from climate_vit.data.assembly.dataset import GriddedDataset
from climate_vit.data.assembly.segments import Segment, segments_of
from climate_vit.data.readers.formats import decoding

if TYPE_CHECKING:
    from climate_vit.data.readers.remote import ChunkVersions

_versions: WeakKeyDictionary[GriddedDataset, dict[str, "ChunkVersions"]] = WeakKeyDictionary()


def revisions(dataset: GriddedDataset, times: np.ndarray) -> np.ndarray:
    """For each of the sorted `times`, a number that changes with any remote chunk behind it.

    All are 0 for local files, whose changes show in the dataset's fingerprint. A remote store's
    do not, so that it may grow without being read again.
    """
    found = np.zeros(len(times), np.uint64)
    for field in dataset.fields:
        if field.is_remote and not field.source.times_at_once:
            for segment in segments_of(field, dataset.catalogue.read_options):
                found += _segment_revisions(dataset, segment, times)
    names = {channel.name for channel in dataset.channels}
    for series in dataset.catalogue.all_series:
        if series.source.format == "remote" and series.channel.name in names:
            stamp = cache.key(series.times.tobytes(), series.read().tobytes())
            found += np.uint64(int(stamp[:16], 16))
    return found


def _segment_revisions(dataset: GriddedDataset, segment: Segment, times: np.ndarray) -> np.ndarray:
    """For each time, the sum modulo 2**64 of the versions of the stored maps behind it."""
    reach = _reach(dataset, segment)
    earliest = np.searchsorted(times, segment.times - reach)
    used = np.flatnonzero(earliest < np.searchsorted(times, segment.times + reach, "right"))
    used = used[np.argsort(segment.times[used])]
    positions = segment.positions[used]
    # The position counts too, for a store that corrects its time axis alone.
    stamps = _chunk_versions(dataset, segment, positions) * (2 * positions + 1).astype(np.uint64)
    sums = np.concatenate([np.zeros(1, np.uint64), np.cumsum(stamps)])
    first = np.searchsorted(segment.times[used], times - reach)
    stop = np.searchsorted(segment.times[used], times + reach, "right")
    return sums[stop] - sums[first]


def _reach(dataset: GriddedDataset, segment: Segment) -> int:
    """The most seconds between a time and a stored map that contributes to it."""
    if not segment.field.accumulated:
        return 0
    wanted = [dataset.catalogue.accumulation_of(channel.name) for channel in dataset.channels]
    return max(each.period for each in wanted if each) + int(segment.periods.max(initial=0))


def _chunk_versions(dataset: GriddedDataset, segment: Segment, positions: np.ndarray) -> np.ndarray:
    from climate_vit.data.readers.remote import ChunkVersions

    field, dims = segment.field, segment.field.axes.dims
    levels = (field.level_of(channel) for channel in dataset.channels)
    places = {role: [place] for role, place in segment.fixed.items()}
    places["level"] = [level for level in levels if level is not None]
    only = {dims[role]: own for role, own in places.items() if role in dims and own}
    stores, url = _versions.setdefault(dataset, {}), field.source.location
    with decoding(field.label):
        if url not in stores:
            stores[url] = ChunkVersions(url)
        return stores[url].along(field.name, dims.get(segment.along), positions, only)
