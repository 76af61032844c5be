"""Refusing inputs that differ in kind from those of training, or that are stored wrongly."""

import numpy as np
from scipy.ndimage import distance_transform_edt

from climate_vit.data.audit.placement import WAY_OUT, PlacementAudit
from climate_vit.data.audit.references import Landmarks
from climate_vit.errors import InputError
from climate_vit.forecast.prediction.samples import InputSamples, SampleBatch
from climate_vit.forecast.starting.audit import has_pattern, implausible_map, reference_of
from climate_vit.model.step.stepper import Stepper
from climate_vit.options import FLAG


class InputCheck:
    """Compares each batch of input maps with their mean in training.

    Samples with missing values are refused if `strict`. Otherwise `first_problem` describes one.

    never_given: the (row, column) cells that a forecast masks, as Aurora does its last row, and
        that hourly output masks in turn. A downscaling cannot do without them.
    """

    def __init__(self, stepper: Stepper, samples: InputSamples, strict: bool) -> None:
        self._samples, self._strict = samples, strict
        self._source, self._pairing = samples.source, samples.pairing
        self._mean, self._std = (
            stepper.fitted[n].cpu().numpy() for n in ("input_mean", "input_std")
        )
        self._landmarks = Landmarks(self._pairing.grid)
        pairs = zip(self._pairing.channels, self._mean, strict=True)
        self._references = [reference_of(c, self._landmarks, mean) for c, mean in pairs]
        self.first_problem = ""
        self._valid = np.isfinite(self._mean)
        self.never_given = np.zeros(self._pairing.grid.shape, dtype=bool)
        if samples.rules.input_step:
            for channel, valid in zip(self._pairing.channels, self._valid, strict=True):
                self.never_given |= valid & self._source.masks.get(channel.name, False)

    def _fill(self, maps: np.ndarray) -> None:
        """The network reads the nearest given value in the cells that are never given."""
        for column, valid in enumerate(self._valid):
            if (given := valid & ~self.never_given).any():
                _, (rows, columns) = distance_transform_edt(~given, return_indices=True)
                maps[..., column, :, :] = maps[..., column, rows, columns]

    def complete(self, batch: SampleBatch) -> np.ndarray:
        """Which samples have all their values. Cells that training lacked are made missing."""
        valid = self._valid
        if self.never_given.any():
            self._fill(batch.maps)
        batch.maps[..., ~valid] = np.nan
        missing = (~np.isfinite(batch.maps) & valid).sum((-2, -1)) * self._samples.is_read
        for sample, member, offset, column in np.argwhere(missing)[:1]:
            problem = (
                f"{self._source.label} lacks {self._pairing.channels[column]} in "
                f"{missing[sample, member, offset, column]:,} of {valid[column].sum():,} cells at "
                f"{self._when(batch, sample, offset)}."
            )
            if self._strict:
                raise InputError(f"{problem} Repair the file, or change {FLAG.start}.")
            self.first_problem = self.first_problem or problem
        return np.asarray(~missing.any((1, 2, 3)))

    def audit(self, batch: SampleBatch, complete: np.ndarray) -> None:
        """Refuse maps that are filled in, in another unit, or misplaced. One member is read."""
        label, grid, samples = self._source.label, self._pairing.grid, np.flatnonzero(complete)
        for offset, column in np.argwhere(self._samples.is_read) if len(samples) else ():
            channel, usual = self._pairing.channels[column], self._mean[column]
            maps, std = batch.maps[samples, 0, offset, column], float(self._std[column])
            if fault := implausible_map(channel, grid, maps, usual, std, has_pattern(usual)):
                when = self._when(batch, samples[fault[0]], offset)
                raise InputError(f"{label}: at {when}, {fault[1]}")
            if reference := self._references[column]:
                audit = PlacementAudit(channel, grid, reference, self._pairing.step)
                audit.add(batch.anchors[samples] + self._samples.input_offsets[offset], maps)
                for found in audit.misplacements():
                    finding = found.finding(self._source.calendar)
                    raise InputError(f"{label}: {finding} {found.advice} {WAY_OUT}")

    def _when(self, batch: SampleBatch, sample: int, offset: int) -> str:
        calendar, after = self._source.calendar, int(self._samples.input_offsets[offset])
        if not self._source.has_leads:
            return calendar.format(batch.anchors[sample] + after)
        start = calendar.format(batch.anchors[sample] - batch.lead)
        return f"lead {calendar.format_lead(batch.lead + after)} from {start}"
