"""One prepared dataset: its usable channels and times, its samples and its statistics."""

import hashlib
from dataclasses import replace

import numpy as np
import torch

from climate_vit.console import log
from climate_vit.data.assembly.start_times import complete_starts, gaps
from climate_vit.data.prepared.storage import TrainingArray
from climate_vit.data.prepared.summary import reported_summary
from climate_vit.errors import InputError, listing
from climate_vit.forecast.transferred_statistics import (
    around_frozen,
    inherited_cycles,
    inherited_largest_anomaly,
    inherited_moments,
    inherited_statics,
)
from climate_vit.model.card import ModelCard
from climate_vit.model.step.statistics import Statistics
from climate_vit.model.step.stepper import Stepper
from climate_vit.model.weights.file import stored_statistics
from climate_vit.tasks.samples import Samples
from climate_vit.training.climate import fit_cycles, fit_largest_anomaly, fit_largest_power
from climate_vit.training.loop.checkpoints import State
from climate_vit.training.response import response_around_frozen, with_response
from climate_vit.training.runs.plan import Plan
from climate_vit.training.runs.selection import Selection
from climate_vit.training.sizing.climate_rules import cycle_times, limiter_times

DIGESTED_STATES = 32
_MOST_PAIRS = 500
_UNAUDITED = "The training data was not audited (data.audit=false)."


class TrainingSet:
    """A dataset, ready to train on. Empty channels are dropped, and constant ones made static.

    `clean` are the times that pass the audit, and have no missing values in a channel that is used.
    """

    def __init__(self, selection: Selection, prepared: TrainingArray) -> None:
        self.selection, self.prepared, dataset = selection, prepared, selection.dataset
        summary = reported_summary(
            prepared, dataset, selection.in_training(dataset, prepared.times)
        )
        self._faulty = prepared.times[summary.faulty]
        moments = summary.statistics
        # Half the size, and all that a model keeps of it.
        self._moments = replace(moments, mean=moments.mean.astype(np.float32))
        varies = moments.tendency_std > 0
        idle = [channel for channel, v in zip(dataset.channels, varies, strict=True) if not v]
        roles = selection.roles
        self.roles = roles._replace(outputs=tuple(c for c in roles.outputs if c not in idle))
        if selection.required & set(idle) or self.roles.outputs == roles.diagnostics:
            raise InputError(
                f"{listing(idle)} is empty or never changes in data.train="
                f"{selection.periods['train']} of {dataset.label}, so nothing can be learnt from "
                "it. Leave it out of data.variables, data.diagnostics and data.forcings."
            )
        if idle:
            log.warning(f"Not forecast, being empty or constant in training: {listing(idle)}.")
        self.clean = prepared.times[~summary.holes[:, varies].any(1) & ~summary.faulty]
        constant = np.flatnonzero(moments.tendency_std == 0)
        statics, maps = dataset.read_statics()
        self._statics = [*statics, *(dataset.channels[column] for column in constant)]
        self._static_maps = torch.tensor(np.concatenate([maps, moments.mean[constant]])).float()

    def samples(self, split: str, history: int) -> Samples:
        selection, dataset = self.selection, self.selection.dataset
        return Samples(
            self.prepared,
            dataset.channels,
            self.roles.outputs,
            self.roles.forcings,
            self.clean[selection.periods[split].holds(self.clean)],
            selection.step,
            history,
            dataset.calendar,
        )

    def add_to(self, digest: "hashlib._Hash") -> None:
        """What identifies the data, wherever its files lie."""
        digest.update(repr((self.roles.outputs, str(self.selection.dataset.grid))).encode())
        digest.update(self.clean.tobytes())
        digest.update(self._moments.mean.data)
        count, columns = len(self.prepared.times), range(self.prepared.shape[1])
        for row in range(0, count, -(-count // DIGESTED_STATES)):
            digest.update(self.prepared.read(np.array(row), columns).data)

    def stepper(self, plan: Plan, state: State | None, number: int) -> Stepper:
        """An untrained network, with the statistics of a checkpoint, of `init=` or of this data."""
        dataset = self.selection.dataset
        source = next(iter(plan.request.sources_for(dataset)), None)
        statics = inherited_statics(source, dataset.grid, self._statics, self._static_maps)
        card = self._completed(plan.card(self.selection, self.roles, statics.channels))
        if state:
            card = replace(card, coarsening=state["coarsenings"][number])
            stored = {name: tensor.clone() for name, tensor in state["statistics"].items()}
            return Stepper(card, stored_statistics(card, stored, number))
        mean, std, tendency_std = self._own_moments(card)
        statistics = Statistics(mean, std, tendency_std, statics.maps, statics.moments)
        return self._fitted(card, statistics, plan)

    def _completed(self, card: ModelCard) -> ModelCard:
        """The plan's card, with what preparing the data has shown."""
        if self.selection.dataset.catalogue.read_options.is_audited:
            return card
        return replace(card, caveat=f"{card.caveat} {_UNAUDITED}".strip())

    def _fitted(self, card: ModelCard, statistics: Statistics, plan: Plan) -> Stepper:
        """An untrained model, with all that is fitted before training added to its statistics."""
        frozen, sources = plan.request.frozen, plan.request.sources_for(self.selection.dataset)
        source = next((each for each in sources if not each.card.pairing), None)
        if source:
            statistics = inherited_moments(source, card, statistics)
        samples = self.samples("train", 1)
        if card.architecture.normalisation == "cycle":
            cycles = inherited_cycles(source, card) if source else {}
            lacking = [channel for channel in card.all_channels if channel.name not in cycles]
            most = cycle_times(card, plan.seconds)
            cycles |= fit_cycles(card, lacking, samples, statistics.mean, most)
            statistics = replace(statistics, cycles=cycles)
        most = limiter_times(card, plan.seconds)
        if card.architecture.damping:
            largest = fit_largest_anomaly(card, statistics, samples, most)
            if source:
                largest = inherited_largest_anomaly(source, card, largest)
            statistics = replace(statistics, largest_anomaly=largest)
        if frozen:
            statistics = around_frozen(frozen, card, statistics)
            return Stepper(card, response_around_frozen(frozen.card, card, statistics))
        months = np.unique(samples.calendar.months(samples.times)[0] % 12)
        months = np.union1d(months, source.trained_months) if source else months
        statistics = replace(statistics, months=torch.from_numpy(months))
        if card.forcings:
            statistics = with_response(card, statistics, samples, cycle_times(card, plan.seconds))
        stepper = Stepper(card, statistics)
        if card.architecture.envelope:
            stepper.limiter.largest_power = fit_largest_power(stepper, samples, most)
        return stepper

    def _own_moments(self, card: ModelCard) -> list[torch.Tensor]:
        """The mean, the standard deviation, and that of the tendency over each interval."""
        columns = [self.selection.dataset.channels.index(c) for c in card.all_channels]
        mean, std = self._moments.mean[columns], self._moments.std[columns]
        areas = card.grid.areas
        if card.architecture.normalisation == "channel":
            for place, channel in enumerate(card.all_channels):
                if channel not in card.decoded:
                    mean[place], std[place] = _about_one_mean(mean[place], std[place], areas)
        samples, tendencies = self.samples("train", 1), [self._moments.tendency_std[columns]]
        for stride in card.architecture.intervals[1:]:
            starts = samples.starts(stride)
            pairs = np.searchsorted(self.prepared.times, [starts, starts + stride * samples.step])
            weights = areas * np.isfinite(mean)
            found = _sampled_change(self.prepared, pairs, columns, weights)
            tendencies.append(np.where(found > 0, found, tendencies[0] * stride**0.5))
        return [torch.from_numpy(part).float() for part in (mean, std, np.stack(tendencies))]

    def account(self, split: str, history: int) -> str:
        """How many samples a split has, and what gaps, missing values and the audit cost it."""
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
        audited = len(complete_starts(np.setdiff1d(times, self._faulty), step, history, 1))
        if whole > audited:
            parts.append(f"{whole - audited:,} samples left out by the audit")
        if audited > kept:
            parts.append(f"{audited - kept:,} samples skipped for missing values")
        return "; ".join(parts)


def _sampled_change(
    array: TrainingArray, pairs: np.ndarray, columns: list[int], weights: np.ndarray
) -> np.ndarray:
    """(channel,): the root mean square change between (2, pair) rows, from an even sample."""
    stride = pairs.shape[1] // _MOST_PAIRS // 2 * 2 + 1  # odd, so as to meet all hours
    sample = pairs.T[::stride]
    total = np.zeros(len(columns))
    for rows in sample:
        for n, (first, second) in enumerate(array.read(rows, columns).swapaxes(0, 1)):
            total[n] += np.nansum(weights[n] * np.subtract(second, first, dtype=np.float64) ** 2)
    return np.asarray(np.sqrt(total / weights.sum((1, 2)) / max(len(sample), 1)))


def _about_one_mean(mean: np.ndarray, std: float, areas: np.ndarray) -> tuple[np.ndarray, float]:
    """From a (row, column) mean to one value for the whole map, and the deviation from that."""
    valid = np.isfinite(mean)
    cells, shares = np.nan_to_num(mean).astype(float), areas * valid / (areas * valid).sum()
    level = (cells * shares).sum()
    return np.where(valid, level, np.nan), np.sqrt(std**2 + ((cells - level) ** 2 * shares).sum())
