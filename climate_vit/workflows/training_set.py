"""From a record and its periods to the samples and statistics that training needs."""

from dataclasses import dataclass

import numpy as np
import torch

from climate_vit.channels import Channel
from climate_vit.console import log
from climate_vit.data.prepare import Prepared
from climate_vit.data.record import Record
from climate_vit.data.summary import summary_of
from climate_vit.data.windows import complete_starts, gaps
from climate_vit.errors import InputError, listing
from climate_vit.model.step import Scales
from climate_vit.times import Period, format_duration
from climate_vit.training.samples import Samples


def step_of(record: Record) -> int:
    if record.step is None:
        spans = [
            f"{channel} ({record.calendar.between(*record.times_of(channel)[[0, -1]])})"
            for channel in record.channels
        ]
        raise InputError(
            f"{record.label} has {len(record.times)} time(s) at which all channels exist: "
            f"{listing(spans)}. Training needs a sequence. Add files, or choose channels with "
            "data.variables."
        )
    return record.step


def require_samples(
    record: Record, times: np.ndarray, name: str, period: Period, history: int, steps: int
) -> None:
    step = step_of(record)
    if not len(complete_starts(times[period.holds(times)], step, history, steps)):
        raise InputError(
            f"data.{name}={period} holds no sample: one needs {history + steps} times in a row, "
            f"{format_duration(step)} apart and without missing values. Give a longer period, or "
            f"lower model.history ({history}) or train.{'rollout' if name == 'train' else 'val_steps'}."
        )


@dataclass(frozen=True)
class TrainingSet:
    """`columns` are the prepared channels that are forecast; `clean` their times without holes."""

    record: Record
    prepared: Prepared
    periods: dict[str, Period]
    columns: list[int]
    statics: tuple[Channel, ...]
    scales: Scales
    clean: np.ndarray

    @classmethod
    def of(
        cls, record: Record, prepared: Prepared, periods: dict[str, Period], named: bool
    ) -> "TrainingSet":
        """Unless the user `named` them, empty channels are dropped and constant ones made static."""
        summary = summary_of(prepared, record, periods["train"].holds(prepared.times))
        for finding in summary.findings:
            log.warning(finding)
        statistics = summary.statistics
        varies = statistics.change > 0
        idle = [channel for channel, v in zip(record.channels, varies, strict=True) if not v]
        if idle and (named or not varies.any()):
            raise InputError(
                f"{listing(idle)} is empty or never changes in data.train={periods['train']} of "
                f"{record.label}, so it cannot be forecast. Choose others with data.variables."
            )
        if idle:
            log.warning(f"Not forecast, being empty or constant in training: {listing(idle)}.")
        constant = np.flatnonzero(statistics.change == 0)
        statics, maps = record.read_statics()
        scales = (
            statistics.mean[varies],
            statistics.spread[varies],
            statistics.change[varies],
            np.concatenate([maps, statistics.mean[constant]]),
        )
        return cls(
            record,
            prepared,
            periods,
            np.flatnonzero(varies).tolist(),
            (*statics, *(record.channels[column] for column in constant)),
            Scales(*map(torch.from_numpy, scales)),
            prepared.times[~summary.holes[:, varies].any(1)],
        )

    @property
    def channels(self) -> tuple[Channel, ...]:
        return tuple(self.record.channels[column] for column in self.columns)

    def samples(self, split: str, history: int) -> Samples:
        times = self.clean[self.periods[split].holds(self.clean)]
        return Samples(self.prepared, self.columns, times, step_of(self.record), history)

    def reach(self, split: str, history: int, most: int = 32) -> int:
        """The longest rollout that a third of a split's samples still allow."""
        samples = self.samples(split, history)
        enough = len(samples.starts(1)) / 3
        longer = (n for n in range(2, most + 1) if len(samples.starts(n)) < max(enough, 1))
        return next(longer, most + 1) - 1

    def account(self, split: str, history: int) -> str:
        """How many samples a split has, and what gaps and missing values cost it."""
        period, step = self.periods[split], step_of(self.record)
        times = self.prepared.times[period.holds(self.prepared.times)]
        whole = len(complete_starts(times, step, history, 1))
        kept = len(self.samples(split, history).starts(1))
        parts = [f"{period}: {kept:,} samples from {len(times):,} times"]
        if missing := gaps(times, step):
            absent = sum((last - first) // step + 1 for first, last in missing)
            parts.append(
                f"{len(missing)} gaps of {absent:,} missing times cost "
                f"{len(times) - history - whole:,} samples at their edges"
            )
        if whole > kept:
            parts.append(f"{whole - kept:,} samples skipped for missing values")
        return "; ".join(parts)
