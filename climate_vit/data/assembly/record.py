"""A record: chosen channels on one grid and one time axis, read from their pieces on demand."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce

import numpy as np

from climate_vit.channels import Channel
from climate_vit.data import cache
from climate_vit.data.assembly.overlaps import merge_overlap
from climate_vit.data.assembly.pieces import (
    Piece,
    open_question,
    pieces_of,
    require_possible,
    to_units,
)
from climate_vit.data.assembly.regrid import covers, mapping, wanted_grid
from climate_vit.data.assembly.statics import read_statics
from climate_vit.data.readers.catalogue import Catalogue
from climate_vit.data.readers.fields import Field
from climate_vit.errors import InputError
from climate_vit.grid import Grid
from climate_vit.times import Calendar, commonest_spacing, format_duration

MOST_TIMES = 5_000_000
# Cells decoded at once: a comfortable number, and the most where a file's chunks ask for more.
_BLOCK_CELLS = 4 * 2**20
_MOST_BLOCK_CELLS = 48 * 2**20


@dataclass(frozen=True)
class Block:
    """`values` is (len(rows), len(columns), row, column); rows index times, columns channels."""

    rows: np.ndarray
    columns: list[int]
    values: np.ndarray
    remote: bool


@dataclass(frozen=True, eq=False)
class _Index:
    """Where one channel's maps are: entries sorted by time, final data before preliminary."""

    times: np.ndarray
    piece: np.ndarray
    entry: np.ndarray


class Record:
    """`times` are those at which every channel has a map; `all_times` those where any has.

    Given `onto`, the fields are regridded to it, whatever grids they are on.
    """

    def __init__(
        self, catalogue: Catalogue, channels: Sequence[Channel], onto: Grid | None = None
    ) -> None:
        self.catalogue = catalogue
        self.label = catalogue.label
        self.channels = tuple(channels)
        self._onto = onto
        fields = [field for field in catalogue.fields if not catalogue.is_static(field)]
        self.fields = [field for field in fields if self._columns(field)]
        for field in self.fields:
            if question := open_question(field, catalogue.reading):
                raise InputError(question)
            to_units(field, self.channels[self._columns(field)[0]])
        self.grid = self._common_grid()
        self.calendar = self._common_calendar()
        self.pieces = [p for field in self.fields for p in pieces_of(field, catalogue.reading)]
        self._indexes = self._index()
        present = [np.unique(index.times) for index in set(self._indexes)]
        self.all_times = reduce(np.union1d, present)
        self.times = reduce(np.intersect1d, present)
        if len(self.all_times) > MOST_TIMES:
            raise InputError(f"{self.label} has over {MOST_TIMES:,} times. Name fewer files.")
        self.step = commonest_spacing(self.times)
        if step := catalogue.reading.step_seconds:
            self._thin(step)

    def _columns(self, field: Field) -> list[int]:
        names = {channel.name for channel in field.naming.channels}
        return [n for n, channel in enumerate(self.channels) if channel.name in names]

    def _grid_of(self, field: Field) -> Grid:
        own = field.axes.layout.grid
        if self._onto is None:
            return wanted_grid(own, self.catalogue.reading, field.label)
        if not covers(own, self._onto):
            raise InputError(f"{field.label} covers {own}, which does not hold {self._onto}.")
        return self._onto

    def _common_grid(self) -> Grid:
        first, *others = {id(field.axes.layout): field for field in self.fields}.values()
        grid = self._grid_of(first)
        for other in others:
            if not grid.matches(self._grid_of(other)):
                raise InputError(
                    f"The data is on two grids: {first.name} in {first.label} on {grid}, and "
                    f"{other.name} in {other.label} on {self._grid_of(other)}. Bring them to one "
                    "with data.resolution and data.region, or choose with data.variables."
                )
        return grid

    def _common_calendar(self) -> Calendar:
        by_calendar = {field.axes.calendar or Calendar(): field for field in self.fields}
        if len(by_calendar) > 1:
            each = " and ".join(f"{f.label} ({c.name})" for c, f in by_calendar.items())
            raise InputError(f"The data mixes calendars: {each}. Give files of one calendar.")
        return next(iter(by_calendar))

    def _index(self) -> list[_Index]:
        holders: list[list[int]] = [[] for _ in self.channels]
        for number, piece in enumerate(self.pieces):
            for column in self._columns(piece.field):
                holders[column].append(number)
        shared: dict[tuple[int, ...], _Index] = {}
        for numbers in set(map(tuple, holders)):
            pieces = [self.pieces[number] for number in numbers]
            times = np.concatenate([piece.times for piece in pieces])
            order = np.lexsort((np.concatenate([piece.preliminary for piece in pieces]), times))
            owners = np.repeat(numbers, [len(piece.times) for piece in pieces])
            entry = np.concatenate([np.arange(len(piece.times)) for piece in pieces])
            shared[numbers] = _Index(times[order], owners[order], entry[order])
        return [shared[tuple(numbers)] for numbers in holders]

    def _thin(self, step: int) -> None:
        """Keep the times a whole number of steps from 00 UTC, or from the data's nearest hour."""
        spacing = int(np.gcd.reduce(np.diff(self.times))) or step
        if step % spacing:
            raise InputError(
                f"data.step={format_duration(step)} is not a multiple of the spacing of "
                f"{self.label}, which is {format_duration(self.step or spacing)}."
            )
        phases, counts = np.unique(self.times % step, return_counts=True)
        if len(phases):
            phase = phases[counts * 2 >= counts.max()][0] if len(self.times) > 2 else phases[0]
            self.times = self.times[self.times % step == phase]
            self.all_times = self.all_times[self.all_times % step == phase]
        self.step = step

    def times_of(self, channel: Channel) -> np.ndarray:
        return np.unique(self._indexes[self.channels.index(channel)].times)

    @property
    def is_regridded(self) -> bool:
        return any(mapping(f.axes.layout, self.grid).weights is not None for f in self.fields)

    @property
    def span(self) -> str:
        if not len(self.times):
            return "no time at which all channels exist"
        return " to ".join(self.calendar.format(time) for time in self.times[[0, -1]])

    def where(self, channel: Channel, time: int) -> str:
        """The file that holds a map."""
        index = self._indexes[self.channels.index(channel)]
        place = min(int(np.searchsorted(index.times, time)), len(index.times) - 1)
        return self.pieces[int(index.piece[place])].field.label

    @cached_property
    def fingerprint(self) -> str | None:
        """Changes whenever the values may have. None for data in memory, where nobody can tell."""
        if any(field.source is None for field in self.fields):
            return None
        stamps = sorted({field.source.stamp for field in self.fields if field.source})
        grid = self.grid.latitude.tolist(), self.grid.longitude.tolist()
        return cache.key(stamps, self.channels, grid, self.catalogue.reading)

    def read(self, times: np.ndarray, columns: Sequence[int] | None = None) -> np.ndarray:
        """(time, channel, row, column) in float32; NaN where a channel has no such time."""
        chosen = list(range(len(self.channels)) if columns is None else columns)
        distinct, order = np.unique(times, return_inverse=True)
        wanted = np.zeros((len(distinct), len(self.channels)), dtype=bool)
        wanted[:, chosen] = True
        values = np.full((len(distinct), len(chosen), *self.grid.shape), np.nan, dtype=np.float32)
        for block in self.blocks(distinct, wanted):
            values[block.rows[:, None], [chosen.index(c) for c in block.columns]] = block.values
        return values if np.array_equal(distinct, times) else values[order]

    def blocks(self, times: np.ndarray, wanted: np.ndarray) -> Iterator[Block]:
        """The maps that `wanted` (time, channel) marks, in the order that is cheapest to read."""
        for piece, rows, entries, columns in self._plan(times, wanted):
            values = self._read_entries(piece, entries, columns)
            self._merge_overlaps(piece, times[rows], columns, values)
            source = piece.field.source
            yield Block(rows, columns, values, source is not None and source.format == "remote")

    def transfer_size(self, times: np.ndarray, wanted: np.ndarray) -> int:
        """Bytes of remote chunks that `blocks` would fetch, before their compression."""
        total = 0
        for piece, _, entries, columns in self._plan(times, wanted):
            field = piece.field
            if field.source and field.source.format == "remote":
                chunk, deep = field.chunk(piece.along), field.chunk("level")
                runs = len(np.unique(piece.positions[entries] // chunk))
                stacks = len({level // deep for level in self._levels(field, columns)})
                itemsize = field.variable.encoding.get("dtype", field.variable.dtype).itemsize
                total += runs * chunk * stacks * deep * field.axes.layout.grid.size * itemsize
        return total

    def _levels(self, field: Field, columns: list[int]) -> list[int]:
        names = [channel.name for channel in field.naming.channels]
        return [names.index(self.channels[column].name) for column in columns]

    def _plan(
        self, times: np.ndarray, wanted: np.ndarray
    ) -> Iterator[tuple[Piece, np.ndarray, np.ndarray, list[int]]]:
        """Reads, each as (piece, rows, the piece's entries, columns), along the file's chunks."""
        requests: dict[tuple[int, bytes], tuple[np.ndarray, np.ndarray, list[int]]] = {}
        for column in np.flatnonzero(wanted.any(0)):
            index = self._indexes[column]
            rows = np.flatnonzero(wanted[:, column] & np.isin(times, index.times))
            places = np.searchsorted(index.times, times[rows])
            for number, part in _grouped(index.piece[places]):
                entries = index.entry[places[part]]
                request = (rows[part], entries, list[int]())
                requests.setdefault((number, entries.tobytes()), request)[2].append(int(column))
        for (number, _), (rows, entries, columns) in sorted(requests.items()):
            piece = self.pieces[number]
            for part, some in self._along_chunks(piece, entries, columns):
                yield piece, rows[part], entries[part], some

    def _along_chunks(
        self, piece: Piece, entries: np.ndarray, columns: list[int]
    ) -> Iterator[tuple[np.ndarray, list[int]]]:
        field, positions = piece.field, piece.positions[entries]
        cells, chunk = mapping(field.axes.layout, self.grid).cells, field.chunk(piece.along)
        groups = [columns]
        if chunk * len(columns) * cells > _BLOCK_CELLS:
            stacks = np.array(self._levels(field, columns)) // field.chunk("level")
            groups = [[columns[n] for n in part] for _, part in _grouped(stacks)]
        for group in groups:
            per_time = cells * len(group)
            length = max(_BLOCK_CELLS // per_time // chunk, 1) * chunk
            length = min(length, max(_MOST_BLOCK_CELLS // per_time, 1))
            # A chunk that holds no wanted time ends a read, so that it is never fetched.
            chunks, place = np.unique(positions // chunk, return_inverse=True)
            runs = np.cumsum(np.diff(chunks, prepend=chunks[0]) > 1)[place]
            if field.source and field.source.format == "netcdf" and chunk * per_time < 2**15:
                # Small maps in a local file are cheaper to read through than to ask for singly.
                runs = np.zeros_like(runs)
            for _, part in _grouped(runs * (positions.max() + 1) + positions // length):
                yield part, group

    def _read_entries(self, piece: Piece, entries: np.ndarray, columns: list[int]) -> np.ndarray:
        positions = piece.positions[entries]
        first, channels = int(positions.min()), [self.channels[column] for column in columns]
        values = piece.read(first, int(positions.max()), channels, self.grid)
        if not np.array_equal(positions - first, np.arange(len(values))):
            values = values[positions - first]
        for place, channel in enumerate(channels):
            require_possible(piece.field, channel, values[:, place], piece.times[entries])
        return values

    def _merge_overlaps(
        self, piece: Piece, times: np.ndarray, columns: list[int], values: np.ndarray
    ) -> None:
        """Check `values` against every other piece that holds these maps, and fill from them."""
        for place, column in enumerate(columns):
            index = self._indexes[column]
            first = np.searchsorted(index.times, times)
            copies = np.searchsorted(index.times, times, side="right") - first
            for copy in range(1, int(copies.max())):
                rows = np.flatnonzero(copies > copy)
                final = ~piece.preliminary[index.entry[first[rows]]]
                for number, part in _grouped(index.piece[first[rows] + copy]):
                    other, entries = self.pieces[number], index.entry[first[rows[part]] + copy]
                    for run, _ in self._along_chunks(other, entries, [column]):
                        at = rows[part[run]]
                        values[at, place] = merge_overlap(
                            self.channels[column],
                            (piece.field, values[at, place]),
                            (other.field, self._read_entries(other, entries[run], [column])[:, 0]),
                            times[at],
                            superseded=final[part[run]] & other.preliminary[entries[run]],
                        )

    def read_statics(self) -> tuple[list[Channel], np.ndarray]:
        return read_statics(self.catalogue, self.grid)


def _grouped(keys: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    """Each distinct key, ascending, with the places that hold it."""
    order = np.argsort(keys, kind="stable")
    distinct, first = np.unique(keys[order], return_index=True)
    return zip(distinct.tolist(), np.split(order, first[1:]), strict=False)
