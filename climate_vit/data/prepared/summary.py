"""What training must know of a prepared array: its statistics, its holes and its warnings."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from filelock import FileLock

from climate_vit.console import progress
from climate_vit.data import cache
from climate_vit.data.assembly.record import Record
from climate_vit.data.prepared.array import Prepared
from climate_vit.data.prepared.audit import Audit
from climate_vit.data.prepared.statistics import Moments, Statistics
from climate_vit.outputs import staged, writing

_BLOCK_CELLS = 4 * 2**20

Reader = Callable[[int, int], np.ndarray]


@dataclass(frozen=True)
class Summary:
    """`holes` is (time, channel): maps with missing values outside their lasting mask."""

    statistics: Statistics
    holes: np.ndarray
    findings: list[str]


def summarise(
    record: Record, times: np.ndarray, counted: np.ndarray, read: Reader, length: int | None = None
) -> Summary:
    """Audit all `times`, and take statistics and masks from the `counted` ones alone.

    `read(first, stop)` gives the maps of a run of them, `length` at a time.
    """
    length = length or max(_BLOCK_CELLS // (len(record.channels) * record.grid.size), 1)
    audit = Audit(record.grid, record.channels, times, counted)
    moments = Moments(record.grid, len(record.channels), record.step or 0)
    with progress("Checking", len(times)) as show:
        for rows in _runs(len(times), length):
            values, take = np.asarray(read(rows.start, rows.stop)), counted[rows]
            audit.add(values)
            moments.add(times[rows][take], values if take.all() else values[take])
            show(rows.stop)
    masks = audit.lasting_masks()
    holes = audit.missing > 0
    if masked := np.flatnonzero(masks.any((1, 2))).tolist():
        for rows in _runs(len(times), length):
            values = read(rows.start, rows.stop)[:, masked]
            holes[rows, masked] = (np.isnan(values) & ~masks[masked]).any((2, 3))
    return Summary(moments.result(masks), holes, audit.findings(record.calendar, holes))


def summary_of(prepared: Prepared, record: Record, training: np.ndarray) -> Summary:
    """Kept beside the array, for each training period."""
    path = prepared.folder / f"{cache.key(training.tobytes(), record.step)}.npz"
    with writing(path), FileLock(f"{path}.lock"):
        if not path.exists():
            summary = summarise(record, prepared.times, training, prepared.open)
            findings = np.array(summary.findings, dtype=str)
            with staged(path) as stage:
                np.savez(stage, holes=summary.holes, findings=findings, **vars(summary.statistics))
    with np.load(path) as stored:
        statistics = Statistics(stored["mean"], stored["spread"], stored["change"])
        return Summary(statistics, stored["holes"], stored["findings"].tolist())


def _runs(count: int, length: int) -> Iterator[slice]:
    return (slice(first, min(first + length, count)) for first in range(0, count, length))
