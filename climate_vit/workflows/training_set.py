"""One data set on its way to training: its record and periods, then its samples and statistics."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
import torch

from climate_vit.channels import Channel
from climate_vit.console import log
from climate_vit.data.assembly.record import Record
from climate_vit.data.assembly.splits import SPLITS, split_record
from climate_vit.data.assembly.windows import complete_starts, gaps, unbroken_runs
from climate_vit.data.conventions.bounds import is_skewed, limits_of
from climate_vit.data.prepared.array import Prepared
from climate_vit.data.prepared.statistics import sampled_change
from climate_vit.data.prepared.summary import summary_of
from climate_vit.data.readers.catalogue import Data, open_catalogue
from climate_vit.errors import InputError, listing
from climate_vit.forecast.inheritance import inherit, inherit_cycle, inherited_statics
from climate_vit.grid import area_weights
from climate_vit.model.architecture import Architecture
from climate_vit.model.card import ModelCard
from climate_vit.model.step.stepper import Scales, Stepper
from climate_vit.reading import Reading
from climate_vit.times import Period, format_duration
from climate_vit.training.batches.samples import Samples
from climate_vit.training.climate import fit_cycle, fit_envelope, trend_of


@dataclass(frozen=True)
class Selection:
    """What the `data.*` keys choose. `frozen` is a model that light decoders are added to."""

    record: Record
    periods: dict[str, Period]
    step: int
    named: bool
    frozen: Stepper | None

    @classmethod
    def of(cls, data: Data, keys: dict[str, Any], frozen: Stepper | None) -> "Selection":
        reading = Reading.parse({k.name: keys[k.name] for k in fields(Reading) if k.name in keys})
        catalogue = open_catalogue(
            data, frozen.card.reading.updated(reading) if frozen else reading
        )
        names = keys["variables"]
        if names is not None:
            names = [str(name) for name in (names if isinstance(names, list) else [names])]
        channels = catalogue.pick(names, "data.variables")
        if frozen:
            catalogue.require(frozen.card.channels, "the model in init=")
            channels = _with_new(frozen.card.channels, channels)
        record = Record(catalogue, channels)
        if record.step is None:
            spans = [
                f"{c} ({record.calendar.between(*record.times_of(c)[[0, -1]])})" for c in channels
            ]
            raise InputError(
                f"{record.label} has {len(record.times)} time(s) at which all channels exist: "
                f"{listing(spans)}. Training needs a sequence. Add files, or choose channels with "
                "data.variables."
            )
        if frozen and not (
            record.grid.matches(frozen.card.grid) and record.step == frozen.card.step
        ):
            raise InputError(
                f"A light decoder needs its model's grid, {frozen.card.grid}, and step, "
                f"{format_duration(frozen.card.step)}. Set data.region, data.resolution or "
                "data.step."
            )
        if lost := len(record.all_times) - len(record.times):
            log.warning(f"{lost:,} times lack one of the channels, and are not used.")
        periods = split_record(record, {name: keys[name] for name in SPLITS})
        return cls(record, periods, record.step, names is not None, frozen)

    def times(self, *splits: str) -> np.ndarray:
        times = self.record.times
        return np.asarray(times[np.any([self.periods[name].holds(times) for name in splits], 0)])

    def require_samples(self, times: np.ndarray, split: str, history: int, steps: int) -> None:
        period = self.periods[split]
        if not len(complete_starts(times[period.holds(times)], self.step, history, steps)):
            keys = "train.rollout" if split == "train" else "train.val_steps and train.blend_steps"
            raise InputError(
                f"data.{split}={period} holds no sample: one needs {history + steps} times in a "
                f"row, {format_duration(self.step)} apart and without missing values. Give a "
                f"longer period, or lower model.history, model.context, model.horizon or {keys}."
            )


def _with_new(known: Sequence[Channel], wanted: Sequence[Channel]) -> list[Channel]:
    new = [channel for channel in wanted if channel.name not in {old.name for old in known}]
    if not new:
        raise InputError(
            f"train.tune=decoder needs a channel that the model lacks; it has {listing(known)}. "
            "Name one in data.variables."
        )
    return [*known, *new]


def reach(times: np.ndarray, step: int, history: int) -> int:
    """The longest rollout that a third of the samples still allow."""
    behind, ahead = unbroken_runs(times, step)
    ahead = ahead[(behind >= history - 1) & (ahead > 0)]
    return int(np.quantile(ahead, 2 / 3, method="lower")) if len(ahead) else 1


class TrainingSet:
    """Unless the user named them, empty channels are dropped and constant ones made static."""

    def __init__(self, selection: Selection, prepared: Prepared) -> None:
        self.selection, self.prepared, record = selection, prepared, selection.record
        summary = summary_of(prepared, record, selection.periods["train"].holds(prepared.times))
        for finding in summary.findings:
            log.warning(finding)
        self.statistics = summary.statistics
        varies = self.statistics.change > 0
        idle = [channel for channel, v in zip(record.channels, varies, strict=True) if not v]
        if idle and (selection.named or selection.frozen or not varies.any()):
            raise InputError(
                f"{listing(idle)} is empty or never changes in data.train="
                f"{selection.periods['train']} of {record.label}, so it cannot be forecast. "
                "Choose others with data.variables."
            )
        if idle:
            log.warning(f"Not forecast, being empty or constant in training: {listing(idle)}.")
        self.columns: list[int] = np.flatnonzero(varies).tolist()
        self.channels = tuple(record.channels[column] for column in self.columns)
        self.clean = prepared.times[~summary.holes[:, varies].any(1)]
        constant = np.flatnonzero(self.statistics.change == 0)
        statics, maps = record.read_statics()
        self._statics = [*statics, *(record.channels[column] for column in constant)]
        self._static_maps = torch.tensor(
            np.concatenate([maps, self.statistics.mean[constant]])
        ).float()

    def samples(self, split: str, history: int) -> Samples:
        selection = self.selection
        times = self.clean[selection.periods[split].holds(self.clean)]
        return Samples(
            self.prepared, self.columns, times, selection.step, history, selection.record.calendar
        )

    def stepper(self, architecture: Architecture, source: Stepper | None, **facts: Any) -> Stepper:
        """An untrained network with these statistics, or with `source`'s where it has some."""
        selection, record, frozen = self.selection, self.selection.record, self.selection.frozen
        statics, *maps = inherited_statics(source, record.grid, self._statics, self._static_maps)
        phases, counts = np.unique(self.prepared.times % selection.step, return_counts=True)
        card = ModelCard(
            architecture,
            record.grid,
            self.channels,
            statics,
            selection.step,
            offset=int(phases[counts.argmax()]),
            decoded=len(self.channels) - len(frozen.card.inputs) if frozen else 0,
            reading=record.catalogue.reading,
            periods={name: period.text for name, period in selection.periods.items()},
            calendar=record.calendar.name,
            simulated=record.catalogue.simulated,
            trend=source.card.trend if source else trend_of(selection.times("train")),
            limits={c.name: bounds for c in self.channels if (bounds := limits_of(c))},
            skewed=tuple(
                c.name
                for c in self.channels
                if is_skewed(c) and architecture.embedding == "patches"
            ),
            **facts,
        )
        scales = Scales(*self._moments(card), *maps)
        if source and (source.card.calendar, source.card.simulated) == (
            card.calendar,
            card.simulated,
        ):
            # What the source has seen is not unseen weather for this model either.
            card.periods.update(
                {f"init {name}": text for name, text in source.card.periods.items()}
            )
        scales = inherit(source, card, scales) if source else scales
        scales = replace(scales, cycle=fit_cycle(card, self.samples("train", 1), scales.mean))
        scales = inherit_cycle(source, card, scales) if source else scales
        if frozen:
            kept, known = frozen.scales, len(frozen.card.channels)
            mean = torch.cat([kept.mean, scales.mean[known:].float()])
            spread = torch.cat([kept.spread, scales.spread[known:].float()])
            change = torch.cat([kept.change, scales.change[:, known:].float()], 1)
            cycle = scales.cycle if len(kept.cycle) else kept.cycle
            old, new = frozen.card, [channel.name for channel in self.channels[known:]]
            limits = old.limits | {name: card.limits[name] for name in new if name in card.limits}
            card = replace(card, statics=old.statics, ranking=old.ranking, limits=limits)
            card.blend.update(old.blend)
            scales = replace(kept, mean=mean, spread=spread, change=change, cycle=cycle)
        stepper = Stepper(card, scales)
        if architecture.envelope and not frozen:
            stepper.envelope = fit_envelope(stepper, self.samples("train", 1))
        return stepper

    def _moments(self, card: ModelCard) -> list[torch.Tensor]:
        statistics = self.statistics
        mean, spread = statistics.mean[self.columns], statistics.spread[self.columns]
        weights = area_weights(card.grid.latitude)[:, None] * np.isfinite(mean)
        if card.architecture.normalisation == "channel":
            for column in range(len(card.inputs)):
                cells, shares = np.nan_to_num(mean[column]), weights[column] / weights[column].sum()
                level = (cells * shares).sum()
                spread[column] = np.sqrt(
                    spread[column] ** 2 + ((cells - level) ** 2 * shares).sum()
                )
                mean[column] = 0 * mean[column] + level
        samples, changes = self.samples("train", 1), [statistics.change[self.columns]]
        for stride in card.architecture.intervals[1:]:
            starts = samples.starts(stride)
            pairs = np.searchsorted(self.prepared.times, [starts, starts + stride * samples.step])
            found = sampled_change(self.prepared.open(), pairs, self.columns, weights)
            changes.append(np.where(found > 0, found, changes[0] * stride**0.5))
        return [torch.from_numpy(part) for part in (mean, spread, np.stack(changes))]

    def account(self, split: str, history: int) -> str:
        """How many samples a split has, and what gaps and missing values cost it."""
        times, step = self.selection.times(split), self.selection.step
        whole = len(complete_starts(times, step, history, 1))
        kept = int(self.samples(split, history).count(1))
        parts = [f"{self.selection.periods[split]}: {kept:,} samples from {len(times):,} times"]
        if missing := gaps(times, step):
            absent = sum((last - first) // step + 1 for first, last in missing)
            count = f"{len(missing)} gaps" if len(missing) > 1 else "1 gap"
            parts.append(
                f"{count} of {absent:,} missing times cost "
                f"{len(times) - history - whole:,} samples at their edges"
            )
        if whole > kept:
            parts.append(f"{whole - kept:,} samples skipped for missing values")
        return "; ".join(parts)
