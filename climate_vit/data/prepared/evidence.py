"""What a span of times shows of some channels. The evidence of consecutive spans adds up."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from climate_vit.channels import Channel
from climate_vit.data.assembly.passes import Advance
from climate_vit.data.audit.placement import PlacementAudit
from climate_vit.data.audit.references import Reference
from climate_vit.data.prepared.array import checksums
from climate_vit.data.prepared.missing import MissingCounts
from climate_vit.data.prepared.statistics import Moments
from climate_vit.grid import Grid
from climate_vit.outputs import staged

_SUMMED, _BY_TIME = "summed ", "by time "


@dataclass
class Evidence:
    """Named arrays: those that are `summed` over the times, and those with a row for each."""

    summed: dict[str, np.ndarray] = field(default_factory=dict)
    by_time: dict[str, np.ndarray] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.by_time.get("checksums", ()))

    def extend(self, later: "Evidence") -> None:
        if not len(self):
            self.summed, self.by_time = later.summed, later.by_time
            return
        for name, values in later.summed.items():
            self.summed[name] = self.summed[name] + values
        for name, values in later.by_time.items():
            self.by_time[name] = np.concatenate([self.by_time[name], values])

    def of_audit(self, place: int) -> tuple[np.ndarray, ...]:
        """The `PlacementAudit.clues` of one channel."""
        return tuple(v for name, v in self.by_time.items() if name.startswith(f"audit {place} "))

    def save(self, path: Path) -> None:
        arrays = {_SUMMED + name: values for name, values in self.summed.items()}
        arrays |= {_BY_TIME + name: values for name, values in self.by_time.items()}
        with staged(path) as stage:
            np.savez(stage, allow_pickle=False, **arrays)

    @classmethod
    def load(cls, path: Path) -> "Evidence":
        """An absent or damaged file, which fails in many ways, gives no evidence."""
        with suppress(Exception), path.open("rb") as file, np.load(file) as stored:
            return cls(
                *(
                    {
                        name.removeprefix(kind): stored[name]
                        for name in stored
                        if name.startswith(kind)
                    }
                    for kind in (_SUMMED, _BY_TIME)
                )
            )
        return cls()


@dataclass(frozen=True)
class Survey:
    """The reading of some channels, a span of rows at a time. It is all that a worker needs.

    read: gives the (time, channel, row, column) maps of some rows
    counted: the times that statistics and masks are taken from
    references: for each channel that is audited, by its place among `channels`
    run: how many times are read at once
    """

    read: Callable[[slice], np.ndarray]
    grid: Grid
    channels: Sequence[Channel]
    times: np.ndarray
    counted: np.ndarray
    step: int
    references: Mapping[int, Reference]
    run: int

    def audits(self) -> dict[int, PlacementAudit]:
        return {
            place: PlacementAudit(self.channels[place], self.grid, reference, self.step)
            for place, reference in self.references.items()
        }

    def evidence(self, span: range, advance: Advance) -> Evidence:
        shape = (len(self.channels), *self.grid.shape)
        missing, moments, audits = MissingCounts(shape), Moments(shape, self.step), self.audits()
        if span.start:
            row = span.start - 1
            (before,) = self.read(slice(row, span.start))
            missing.follow(before)
            if self.counted[row]:
                moments.follow(int(self.times[row]), before)
            for place, audit in audits.items():
                audit.follow(int(self.times[row]), before[place])
        sums = []
        for rows in self._runs(span):
            values, times, take = self.read(rows), self.times[rows], self.counted[rows]
            sums.append(checksums(values))
            missing.add(values, take)
            moments.add(times[take], values if take.all() else values[take])
            for place, audit in audits.items():
                audit.add(times, values[:, place])
            advance(len(times) * len(self.channels))
        by_time = {"checksums": np.concatenate(sums), **missing.by_time()}
        for place, audit in audits.items():
            by_time |= {f"audit {place} {n}": each for n, each in enumerate(audit.clues())}
        return Evidence(moments.sums() | missing.sums(), by_time)

    def strays(self, masks: np.ndarray, span: range, _: Advance) -> np.ndarray:
        """(time, channel): maps with missing values outside the (channel, row, column) `masks`."""
        runs = self._runs(span)
        return np.concatenate([(np.isnan(self.read(rows)) & ~masks).any((2, 3)) for rows in runs])

    def _runs(self, span: range) -> list[slice]:
        return [slice(first, min(first + self.run, span.stop)) for first in span[:: self.run]]
