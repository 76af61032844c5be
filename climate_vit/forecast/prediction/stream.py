"""A model's predictions, and those of its baselines, which are computed while they are read."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from torch import Tensor

from climate_vit.channels import Channel
from climate_vit.data.audit.placement import UNAUDITED
from climate_vit.data.forecasts.base import Excursions, Forecast
from climate_vit.data.forecasts.selection import select_channels
from climate_vit.errors import ClimateVitError, InputError
from climate_vit.forecast.batching import forecasts_at_once, inference, require_memory
from climate_vit.forecast.prediction.checks import InputCheck
from climate_vit.forecast.prediction.samples import InputSamples, SampleBatch, reads_maps
from climate_vit.forecast.prediction.time_steps import hours_within_means, unseen_times
from climate_vit.forecast.starting.members import DEFAULT_MEMBERS
from climate_vit.model.devices import without_autocast
from climate_vit.model.network import noise
from climate_vit.model.step.stepper import Stepper
from climate_vit.options import FLAG
from climate_vit.options.predict import PredictOptions
from climate_vit.periods import SeenPeriod, split_of
from climate_vit.tasks import estimator_of, paired_task_of
from climate_vit.tasks.paired_samples import InputMaps
from climate_vit.times import DAY

_OF_DAILY_MEANS = "The inputs are daily means, so each map is the mean of the model's over a day."


class Prediction(Forecast):
    """What a model makes of its inputs; or with a `baseline`'s name, what that does.

    Members take those of the inputs in turn. A member's noise follows from the seed, its time, lead
    and number, and from nothing else. Unless `strict`, inputs with missing values give NaN.
    """

    is_prediction = True

    def __init__(
        self,
        stepper: Stepper,
        label: str,
        samples: InputSamples,
        options: PredictOptions,
        strict: bool,
        baseline: str = "",
    ) -> None:
        card, source = stepper.card, samples.source
        self.stepper, self.card, self.label = stepper, card, label
        self._samples, self._options, self._baseline = samples, options, baseline
        self._estimator, self._strict = estimator_of(stepper), strict
        self.grid, self.calendar, self.window = card.grid, source.calendar, source.window
        self.starts, self.leads, self.has_leads = samples.starts, samples.leads, source.has_leads
        self.channels = self._estimator.baseline_channels(baseline) if baseline else card.channels
        self.members = source.members if baseline else self._member_count()
        self._check = InputCheck(stepper, samples, strict) if reads_maps(stepper) else None
        self._hours = hours_within_means(samples, card) if self._check else np.zeros(0, np.int64)
        self._excursions: Excursions = {}
        self._masked = ~stepper.valid.cpu().numpy()
        if self._check and self._check.never_given.any():
            self._masked |= self._check.never_given
        masks = zip(card.channels, self._masked, strict=True)
        self.masks = {c.name: mask for c, mask in masks if c in self.channels and mask.any()}

        frames = len(samples.pairing.output_offsets)  # that the network computes for a sample
        fitting = max(forecasts_at_once(card, stepper.device) // frames, 1)
        self._at_once = options.batch_size or fitting
        most = min(self.batch_size, len(self.starts)) * self.members
        require_memory(card, stepper.device, frames * min(self._at_once, most), label)
        self._describe()

    def _member_count(self) -> int:
        asked, source = self._options.members, self._samples.source
        if self.card.architecture.noise:
            return asked or (source.members if source.members > 1 else DEFAULT_MEMBERS)
        if self._options.seed or (asked and (asked > source.members or source.members == 1)):
            raise InputError(
                f"{FLAG.seed if self._options.seed else FLAG.members} needs an ensemble model, "
                f"and {self.label} is none. Leave it out, or train one with train.ensemble=true "
                "(init=MODEL starts from trained weights)."
            )
        return asked or source.members

    def _describe(self) -> None:
        """The provenance. What holds for a forecast holds for all that is made from it."""
        card, source = self.card, self._samples.source
        self.rules, self.read_options = self._samples.rules, replace(card.read_options, step=None)
        self.simulated, self.future = card.simulated or source.simulated, source.future
        self.periods = {f"input {name}": text for name, text in source.periods.items()}
        self.periods |= self._model_periods()
        self.preindustrial = self._estimator.preindustrial()
        notes = [card.caveat, source.caveat, _OF_DAILY_MEANS if len(self._hours) else ""]
        notes.append("" if source.read_options.is_audited else UNAUDITED)
        self.caveat = "" if self._baseline else " ".join(filter(None, notes))
        self.settings = {
            **{key: value for key, value in source.settings.items() if key in ("blend", "mean")},
            "task": card.objective,
            "inputs": source.label,
            "seed": str(self._options.seed),
            "precision": self._options.precision,
        }

    def _model_periods(self) -> dict[str, str]:
        card, reader, periods = self.card, self._samples.reader, {}
        if reader and (own := paired_task_of(card).periods_for(self.stepper, reader)) is not None:
            return own
        for name, text in card.periods.items():
            seen = SeenPeriod(split_of(name), text, card.calendar, card.simulated)
            if dates := seen.text_for(self.calendar.name, self._samples.source.simulated):
                periods[name] = dates
        return periods

    def baseline(self, name: str) -> "Prediction | None":
        """One of the task's baselines, from the same inputs; None if it gives no channel."""
        if not self._estimator.baseline_channels(name):
            return None
        return Prediction(self.stepper, name, self._samples, self._options, self._strict, name)

    @property
    def member_numbers(self) -> np.ndarray:
        numbers = self._samples.source.member_numbers
        return numbers[: self.members] if self.members <= len(numbers) else super().member_numbers

    @property
    def batch_size(self) -> int:
        fits_cache = self._options.batch_size is None and self.stepper.device.type == "cpu"
        own = super().batch_size if fits_cache else max(self._at_once // self.members, 1)
        if self.has_leads:
            return min(own, self._samples.source.batch_size)
        return max(own, len(self._samples.pairing.output_offsets))  # one sample gives as many

    def stream(
        self, starts: np.ndarray, leads: np.ndarray, channels: Sequence[Channel]
    ) -> Iterator[np.ndarray]:
        for batch in self._samples.batches(starts, leads):
            outputs = self._outputs(batch)
            for samples, offsets in batch.wanted:
                values = outputs[samples, :, offsets]
                yield select_channels(values, self.card.channels, channels, self.label)

    def _outputs(self, batch: SampleBatch) -> np.ndarray:
        """(sample, member, output offset, channel, row, column); NaN for an incomplete sample."""
        samples, complete = self._samples, np.ones(len(batch.anchors), dtype=bool)
        if self._check:
            complete = self._check.complete(batch)
            if samples.source.read_options.is_audited and not self._baseline:
                self._check.audit(batch, complete)
        shape = len(complete), self.members, len(samples.output_offsets), *self.stepper.valid.shape
        outputs = np.full(shape, np.nan, np.float32)
        pairs = np.argwhere(np.broadcast_to(complete[:, None], shape[:2]))
        parts = np.array_split(pairs, math.ceil(len(pairs) / self._at_once)) if len(pairs) else []
        tensors = (self._compute(batch, *part.T) for part in parts)
        computed = inference(tensors, self.stepper.device, self._options.precision, self._at_once)
        first = 1 if samples.ends else 0
        for part in parts:
            outputs[*part.T, first:] = next(computed).cpu().numpy()
        members = np.arange(self.members) % batch.maps.shape[1]
        for channel in samples.ends:
            given = batch.maps[:, members, 0, samples.pairing.channels.index(channel)]
            outputs[:, :, 0, self.card.channels.index(channel)] = given
        outputs[..., self._masked] = np.nan
        return outputs

    def _compute(self, batch: SampleBatch, samples: np.ndarray, members: np.ndarray) -> Tensor:
        """(pair, output offset, channel, row, column), for some pairs of sample and member."""
        to_device = partial(torch.as_tensor, device=self.stepper.device)
        maps = to_device(batch.maps[samples, members % batch.maps.shape[1]])
        anchors = to_device(batch.anchors[samples])
        times = [anchors - anchors % DAY + hour for hour in self._hours.tolist()] or [anchors]
        keys = noise.key(self._options.seed, anchors, batch.lead, to_device(members))
        outputs = [
            self._estimate(InputMaps(maps, each, self.calendar), keys, batch.lead) for each in times
        ]
        return outputs[0] if len(outputs) == 1 else torch.stack(outputs).mean(0)

    def _estimate(self, inputs: InputMaps, keys: Tensor, lead: int) -> Tensor:
        if self._baseline:
            with without_autocast(inputs.maps):
                return self._estimator.baseline(self._baseline, inputs)
        outputs = self._estimator(inputs, keys if self.card.architecture.noise else None)
        anchors = inputs.anchors.cpu().numpy()
        has_blown_up = (~outputs.isfinite() & self.stepper.valid).flatten(3).any(3)
        if has_blown_up.any():
            sample, _, column = has_blown_up.nonzero()[0].tolist()
            raise ClimateVitError(
                f"{self.label} gives values of {self.channels[column]} that are not finite at "
                f"{self.calendar.format(anchors[sample])}. Check the inputs of that time."
            )
        notes = unseen_times(self.stepper, self._samples, anchors)
        notes |= self._estimator.warnings(inputs)
        for key, note in notes.items():
            self._excursions.setdefault(key, (lead, note))
        return outputs

    def excursions(self) -> Excursions:
        return self._excursions

    def why_missing(self) -> str:
        return self._check.first_problem if self._check else ""
