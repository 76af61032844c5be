"""A prepared dataset with its inputs: the samples and statistics of a task without a rollout."""

import copy
import hashlib
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch

from climate_vit.data.assembly.dataset import GriddedDataset
from climate_vit.data.prepared.storage import TrainingArray
from climate_vit.data.prepared.summary import reported_summary
from climate_vit.errors import InputError, listing
from climate_vit.model.card import ModelCard
from climate_vit.model.step.statistics import Statistics
from climate_vit.model.step.stepper import Stepper
from climate_vit.tasks.paired import PairedTask
from climate_vit.tasks.paired_samples import PairedSamples, PreparedInputs
from climate_vit.times import among
from climate_vit.training.climate import fit_cycles
from climate_vit.training.runs.paired_selection import PairedSelection
from climate_vit.training.runs.plan import Plan
from climate_vit.training.runs.training_set import DIGESTED_STATES, TrainingSet
from climate_vit.training.sizing.climate_rules import cycle_times


class PairedSet(TrainingSet):
    """`pool` holds the sets that one first guess is fitted to; this one alone, by default."""

    selection: PairedSelection

    def __init__(
        self,
        selection: PairedSelection,
        prepared: TrainingArray,
        prepared_inputs: TrainingArray | None = None,
    ) -> None:
        super().__init__(selection, prepared)
        self.pool: Sequence[PairedSet] = [self]
        self._reader = inputs = selection.inputs
        self._input_moments: dict[str, torch.Tensor] = {}
        self._pooled: Statistics | None = None
        if prepared_inputs is None:
            return
        assert isinstance(inputs, GriddedDataset)
        facts = inputs.label, inputs.channels, inputs.grid, inputs.calendar
        times = prepared_inputs.times
        self._reader = PreparedInputs(prepared_inputs, times, *facts)
        summary = reported_summary(prepared_inputs, inputs, selection.in_training(inputs, times))
        mean, std = summary.statistics.mean, summary.statistics.std
        if empty := [c for c, size in zip(inputs.channels, std, strict=True) if np.isnan(size)]:
            raise InputError(
                f"{listing(empty)} in {inputs.label} is empty in data.train="
                f"{selection.periods['train']}. Leave it out of data.input_variables."
            )
        self._input_moments["input_mean"] = torch.from_numpy(mean).float()
        self._input_moments["input_std"] = torch.from_numpy(std).float()
        # Targets whose inputs are unsound are as useless as unsound ones.
        unsound = times[summary.holes.any(1) | summary.faulty]
        anchors = np.concatenate([selection.anchors(s, self.clean) for s in ("train", "val")])
        spoilt = anchors[among(selection.input_times(anchors), unsound).any(1)]
        self.clean = np.setdiff1d(self.clean, spoilt + selection.pairing.output_offsets[-1])

    def samples(self, split: str, history: int) -> PairedSamples:
        own = super().samples(split, history)
        own.times = self.selection.anchors(split, self.clean)
        return PairedSamples(
            **vars(own),
            pairing=self.selection.pairing,
            reader=self._reader,
            mean=torch.from_numpy(self._moments.mean),
            input_mean=self._input_moments.get("input_mean", torch.zeros(0)),
            input_std=self._input_moments.get("input_std", torch.zeros(0)),
        )

    def add_to(self, digest: "hashlib._Hash") -> None:
        super().add_to(digest)
        samples = self.samples("train", 1)
        digest.update(repr(self._reader.channels).encode())
        for inputs, _ in samples.chunks(DIGESTED_STATES):
            digest.update(inputs.maps.numpy().tobytes())

    def _completed(self, card: ModelCard) -> ModelCard:
        means = zip(card.channels, self._moments.mean, strict=True)
        unmasked = tuple(channel.name for channel, mean in means if np.isfinite(mean).all())
        pairing = replace(self.selection.pairing, unmasked=unmasked)
        return replace(super()._completed(card), pairing=pairing)

    def _fitted(self, card: ModelCard, statistics: Statistics, plan: Plan) -> Stepper:
        first, task = self.pool[0], plan.request.task
        assert issubclass(task, PairedTask)
        if first._pooled:
            return Stepper(card, copy.deepcopy(first._pooled))
        train, val = ([each.samples(split, 1) for each in self.pool] for split in ("train", "val"))
        months = np.concatenate([each.calendar.months(each.times)[0] % 12 for each in train])
        mean, most = (
            torch.stack([each.mean for each in train]).mean(0),
            cycle_times(card, plan.seconds),
        )
        statistics = replace(
            statistics,
            mean=mean,
            cycles=fit_cycles(card, card.channels, super().samples("train", 1), mean, most),
            months=torch.from_numpy(np.unique(months)),
            fitted=self._input_moments | task.estimator.fit(card, train, val),
        )
        stepper = Stepper(card, statistics)
        stepper.add_fitted(task.estimator(stepper).scales(train))
        if len(self.pool) > 1:
            self._pooled = stepper.statistics
        return stepper

    def account(self, split: str, history: int) -> str:
        selection = self.selection
        whole, kept = (len(selection.anchors(split, t)) for t in (self.prepared.times, self.clean))
        text = f"{selection.periods[split]}: {kept:,} samples"
        if whole > kept:
            text += f"; {whole - kept:,} more are left out for missing values, or by the audit"
        return text
