"""What training must know of a prepared array: its statistics, its holes and its warnings."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

import numpy as np
from filelock import FileLock

from climate_vit.console import progress
from climate_vit.data import cache
from climate_vit.data.assembly.record import Record
from climate_vit.data.prepared.array import Prepared
from climate_vit.data.prepared.audit import Audit
from climate_vit.data.prepared.statistics import Moments, Statistics
from climate_vit.outputs import staged, writing

# Cells read at once: a comfortable number, and the most where a file's chunks ask for more.
_BLOCK_CELLS = 4 * 2**20
_MOST_BLOCK_CELLS = 48 * 2**20
# The sums take some 60 bytes a cell, so a large state is summed a few channels at a time.
_GROUP_CELLS = 14 * 2**20

# The (time, channel, row, column) maps of a run of times and a run of channels.
Reader = Callable[[slice, Sequence[int]], np.ndarray]


@dataclass(frozen=True)
class Summary:
    """`holes` is (time, channel): maps with missing values outside their lasting mask."""

    statistics: Statistics
    holes: np.ndarray
    findings: list[str]


def summarise(
    record: Record, times: np.ndarray, counted: np.ndarray, read: Reader, chunk: int = 1
) -> Summary:
    """Audit all `times`, and take statistics and masks from the `counted` ones alone.

    `chunk` is the number of times that are stored together.
    """
    count, grid = len(record.channels), record.grid
    whole = Statistics(np.empty((count, *grid.shape)), np.empty(count), np.empty(count))
    holes, findings = np.empty((len(times), count), dtype=bool), []
    with progress("Checking", holes.size) as show:
        for columns in _channel_groups(record):
            cells = len(columns) * grid.size
            length = max(_BLOCK_CELLS // cells, min(chunk, _MOST_BLOCK_CELLS // cells), 1)
            runs = [slice(n, min(n + length, len(times))) for n in range(0, len(times), length)]
            audit = Audit(grid, [record.channels[n] for n in columns], times, counted)
            moments = Moments(grid, len(columns), record.step or 0)
            for rows in runs:
                values, take = read(rows, columns), counted[rows]
                audit.add(values)
                moments.add(times[rows][take], values if take.all() else values[take])
                show(columns.start * len(times) + rows.stop * len(columns))
            masks, stray = audit.lasting_masks(), audit.missing > 0
            if masked := np.flatnonzero(masks.any((1, 2))).tolist():
                for rows in runs:
                    missing = np.isnan(read(rows, columns)[:, masked])
                    stray[rows, masked] = (missing & ~masks[masked]).any((2, 3))
            holes[:, columns] = stray
            findings += audit.findings(record.calendar, stray)
            for name, values in vars(moments.result(masks)).items():
                getattr(whole, name)[columns] = values
    return Summary(whole, holes, findings)


def _channel_groups(record: Record) -> Iterator[range]:
    """Runs of channels. A variable's levels stay together if they fit, as chunks hold them all."""
    most = max(_GROUP_CELLS // record.grid.size, 1)
    first = stop = 0
    for _, levels in groupby(record.channels, key=lambda channel: channel.variable):
        end = stop + len(list(levels))
        if end - first > most and stop > first:
            yield range(first, stop)
            first = stop
        while end - first > most:
            yield range(first, first + most)
            first += most
        stop = end
    yield range(first, stop)


def summary_of(prepared: Prepared, record: Record, training: np.ndarray) -> Summary:
    """Kept beside the array, for each training period and each content of the array."""
    content = prepared.journal.read(0, len(prepared.times)).tobytes()
    path = prepared.folder / f"{cache.key(training.tobytes(), record.step, content)}.npz"

    def read(rows: slice, columns: Sequence[int]) -> np.ndarray:
        return prepared.read(np.arange(rows.start, rows.stop), columns)

    with writing(path), FileLock(f"{path}.lock"):
        # An absent or damaged file fails in many ways, its checksums among them.
        with suppress(Exception):
            return _load(path)
        summary = summarise(record, prepared.times, training, read)
        findings = np.array(summary.findings, dtype=str)
        with staged(path) as stage:
            np.savez(stage, holes=summary.holes, findings=findings, **vars(summary.statistics))
    return summary


def _load(path: Path) -> Summary:
    with path.open("rb") as file, np.load(file) as stored:
        statistics = Statistics(stored["mean"], stored["std"], stored["tendency_std"])
        return Summary(statistics, stored["holes"], stored["findings"].tolist())
