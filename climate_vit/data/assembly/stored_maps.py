"""An index of the maps in many files, which reads them in the order of the files' chunks.

Maps that two files both hold must agree, and each fills the other's missing values.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from climate_vit.channels import Channel
from climate_vit.data.assembly.regrid import mapping
from climate_vit.data.assembly.segments import Segment, require_possible, to_units
from climate_vit.data.conventions.spellings import PACKING
from climate_vit.data.readers.fields import Field
from climate_vit.errors import InputError
from climate_vit.grid import Grid
from climate_vit.times import among

# Cells decoded at once: a comfortable number, and the most where a file's chunks ask for more.
BLOCK_CELLS = 4 * 2**20
_MOST_BLOCK_CELLS = 48 * 2**20
_GRIB_STEPS = 2**12  # few producers pack a map into fewer than 12 bits


@dataclass(frozen=True)
class MapBlock:
    """Maps of some times and channels, as (time, channel, row, column) `values`.

    `rows` are their places among the times that were asked for, and `columns` their channels.
    """

    rows: np.ndarray
    columns: list[int]
    values: np.ndarray
    remote: bool


@dataclass(frozen=True, eq=False)
class _MapIndex:
    """Where one channel's maps are: entries sorted by key, final data before preliminary."""

    keys: np.ndarray
    segment: np.ndarray
    entry: np.ndarray


class _ReadRequest(NamedTuple):
    segment: Segment
    rows: np.ndarray
    entries: np.ndarray
    columns: list[int]


class StoredMaps:
    """The maps of some channels, by key: the valid time, unless `keys` gives others."""

    def __init__(
        self,
        segments: Sequence[Segment],
        channels: Sequence[Channel],
        grid: Grid,
        keys: Sequence[np.ndarray] | None = None,
    ) -> None:
        self.segments, self.channels, self.grid = segments, channels, grid
        self._indexes = self._index(
            [segment.times for segment in segments] if keys is None else keys
        )

    def _index(self, keys: Sequence[np.ndarray]) -> list[_MapIndex]:
        holders = [
            [n for n, each in enumerate(self.segments) if each.field.level_of(channel) is not None]
            for channel in self.channels
        ]
        counting = np.arange(max(map(len, keys), default=0))
        shared: dict[tuple[int, ...], _MapIndex] = {}
        for numbers in set(map(tuple, holders)):
            own = [keys[number] for number in numbers]
            if len(own) == 1 and np.all(np.diff(own[0]) > 0):
                # Views, since a store may have hundreds of variables on a million times.
                owner = np.broadcast_to(numbers[0], own[0].shape)
                shared[numbers] = _MapIndex(own[0], owner, counting[: len(own[0])])
                continue
            joined = np.concatenate(own)
            preliminary = np.concatenate([self.segments[number].preliminary for number in numbers])
            order = np.lexsort((preliminary, joined))
            owners = np.repeat(numbers, list(map(len, own)))
            entry = np.concatenate([counting[: len(each)] for each in own])
            shared[numbers] = _MapIndex(joined[order], owners[order], entry[order])
        return [shared[tuple(numbers)] for numbers in holders]

    def keys_of(self, column: int) -> np.ndarray:
        """A channel's keys: sorted, and repeated where files overlap."""
        return self._indexes[column].keys

    def field_at(self, column: int, key: int) -> Field:
        """The field that holds a map, or the next one."""
        index = self._indexes[column]
        place = min(int(np.searchsorted(index.keys, key)), len(index.keys) - 1)
        return self.segments[int(index.segment[place])].field

    def blocks(
        self, keys: np.ndarray, wanted: np.ndarray | None = None
    ) -> Iterator[tuple[Field, MapBlock]]:
        """The maps that `wanted` (key, channel) marks, or all, in the cheapest order to read."""
        for segment, rows, entries, columns in self._requests(keys, wanted):
            for part, some in self._along_chunks(segment, entries, columns):
                values = self._read_entries(segment, entries[part], some)
                self._merge_overlaps(segment, entries[part], keys[rows[part]], some, values)
                yield segment.field, MapBlock(rows[part], some, values, segment.field.is_remote)

    def reads(self, keys: np.ndarray, wanted: np.ndarray) -> Iterator[tuple[np.ndarray, list[int]]]:
        """The rows and columns of each block that `blocks` would give."""
        for segment, rows, entries, columns in self._requests(keys, wanted):
            for part, some in self._along_chunks(segment, entries, columns):
                yield rows[part], some

    def transfer_size(self, keys: np.ndarray, wanted: np.ndarray | None = None) -> int:
        """Bytes of remote chunks that `blocks` would fetch, before their compression."""
        if not any(segment.field.is_remote for segment in self.segments):
            return 0
        total = 0
        for segment, _, entries, columns in self._requests(keys, wanted):
            field = segment.field
            if field.is_remote:
                chunk, deep = field.chunk(segment.along), field.chunk("level")
                runs = len(np.unique(segment.positions[entries] // chunk))
                stacks = len({level // deep for level in self._levels(field, columns)})
                itemsize = field.variable.encoding.get("dtype", field.variable.dtype).itemsize
                total += runs * chunk * stacks * deep * field.axes.layout.grid.size * itemsize
        return total

    def _levels(self, field: Field, columns: list[int]) -> list[int]:
        return [field.level_of(self.channels[column]) or 0 for column in columns]

    def _requests(self, keys: np.ndarray, wanted: np.ndarray | None) -> list[_ReadRequest]:
        """What is wanted of each segment. Channels that are wanted at the same keys go together."""
        if wanted is None:
            wanted = np.ones((len(keys), len(self.channels)), bool)
        alike: dict[tuple[_MapIndex, bytes], list[int]] = {}  # such as a variable's levels
        for column in np.flatnonzero(wanted.any(0)).tolist():
            alike.setdefault((self._indexes[column], wanted[:, column].tobytes()), []).append(
                column
            )
        requests: dict[tuple[int, bytes], _ReadRequest] = {}
        for (index, _), columns in alike.items():
            rows = np.flatnonzero(wanted[:, columns[0]] & among(keys, index.keys))
            places = np.searchsorted(index.keys, keys[rows])
            for number, part in grouped(index.segment[places]):
                entries = index.entry[places[part]]
                request = _ReadRequest(self.segments[number], rows[part], entries, [])
                requests.setdefault((number, entries.tobytes()), request).columns.extend(columns)
        return [requests[key] for key in sorted(requests)]

    def _along_chunks(
        self, segment: Segment, entries: np.ndarray, columns: list[int]
    ) -> Iterator[tuple[np.ndarray, list[int]]]:
        field, positions = segment.field, segment.positions[entries]
        cells, chunk = mapping(field.axes.layout, self.grid).cells, field.chunk(segment.along)
        groups = [columns]
        if chunk * len(columns) * cells > BLOCK_CELLS:
            stacks = np.array(self._levels(field, columns)) // field.chunk("level")
            groups = [[columns[n] for n in part] for _, part in grouped(stacks)]
        for group in groups:
            per_time = cells * len(group)
            length = max(BLOCK_CELLS // per_time // chunk, 1) * chunk
            length = min(length, max(_MOST_BLOCK_CELLS // per_time, 1))
            # A chunk that holds no wanted time ends a read, so that it is never fetched.
            chunks, place = np.unique(positions // chunk, return_inverse=True)
            runs = np.cumsum(np.diff(chunks, prepend=chunks[0]) > 1)[place]
            if field.source.format == "netcdf" and chunk * per_time < 2**15:
                # Small maps in a local file are cheaper to read through than to ask for singly.
                runs = np.zeros_like(runs)
            for _, part in grouped(runs * (positions.max() + 1) + positions // length):
                yield part, group

    def _read_entries(
        self, segment: Segment, entries: np.ndarray, columns: list[int]
    ) -> np.ndarray:
        positions = segment.positions[entries]
        first, channels = int(positions.min()), [self.channels[column] for column in columns]
        values = segment.read(first, int(positions.max()), channels, self.grid)
        if not np.array_equal(positions - first, np.arange(len(values))):
            values = values[positions - first]
        for place, channel in enumerate(channels):
            require_possible(segment.field, channel, values[:, place], segment.times[entries])
        return values

    def _merge_overlaps(
        self,
        segment: Segment,
        own: np.ndarray,
        keys: np.ndarray,
        columns: list[int],
        values: np.ndarray,
    ) -> None:
        """Compares the `own` entries with their copies elsewhere, and fills gaps from those."""
        for place, column in enumerate(columns):
            index = self._indexes[column]
            first = np.searchsorted(index.keys, keys)
            copies = np.searchsorted(index.keys, keys, side="right") - first
            for copy in range(1, int(copies.max())):
                rows = np.flatnonzero(copies > copy)
                for number, part in grouped(index.segment[first[rows] + copy]):
                    other, entries = self.segments[number], index.entry[first[rows[part]] + copy]
                    for run, _ in self._along_chunks(other, entries, [column]):
                        at = rows[part[run]]
                        values[at, place] = merge_overlap(
                            self.channels[column],
                            (segment.field, values[at, place]),
                            (other.field, self._read_entries(other, entries[run], [column])[:, 0]),
                            segment.times[own[at]],
                            ~segment.preliminary[own[at]] & other.preliminary[entries[run]],
                        )


def grouped(keys: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    """Each distinct key, ascending, with the places that hold it."""
    order = np.argsort(keys, kind="stable")
    distinct, first = np.unique(keys[order], return_index=True)
    return zip(distinct.tolist(), np.split(order, first[1:]), strict=False)


def merge_overlap(
    channel: Channel,
    first: tuple[Field, np.ndarray],
    second: tuple[Field, np.ndarray],
    times: np.ndarray,
    superseded: np.ndarray | None = None,
) -> np.ndarray:
    """Merges two copies of (time, row, column) maps. At `superseded` times they may differ."""
    (field, values), (other, copy) = first, second
    difference = np.fmax.reduce(np.abs(values - copy), axis=(1, 2), initial=0)
    differs = difference > precision(field, channel, values) + precision(other, channel, copy)
    if superseded is not None:
        differs &= ~superseded
    if differs.any():
        index, calendar = int(differs.argmax()), field.axes.calendar
        when = f" at {calendar.format(times[index])}" if calendar else ""
        by_key = f", or set data.rename.{other.name}=unused" if other.name != field.name else ""
        raise InputError(
            f"{field.name} in {field.label} and {other.name} in {other.label} both give "
            f"{channel}{when}, but differ by up to {difference[index]:.4g} {channel.units}. "
            f"Remove one of them from the data{by_key}."
        )
    return np.where(np.isnan(values), copy, values)


def precision(field: Field, channel: Channel, maps: np.ndarray) -> np.ndarray:
    """For each of the (..., row, column) maps, the largest error that storage can explain."""
    most = np.fmax.reduce(maps, axis=(-2, -1), initial=-np.inf)
    least = np.fmin.reduce(maps, axis=(-2, -1), initial=np.inf)
    encoding = field.variable.encoding
    stated = encoding.get(PACKING) or abs(encoding.get("scale_factor", 0.0))
    # A file converted from GRIB keeps that packing without saying so.
    unstated = np.maximum(most - least, 0) / _GRIB_STEPS
    size = np.where(least <= most, np.maximum(abs(most), abs(least)), 0)
    return np.asarray(np.maximum(stated * to_units(field, channel).scale, unstated) + 1e-6 * size)
