"""From input maps to output maps: a fitted first guess, the network's correction, a constraint."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from climate_vit.channels import Channel
from climate_vit.model.card import ModelCard
from climate_vit.model.devices import without_autocast
from climate_vit.model.step.stepper import Stepper
from climate_vit.tasks.paired_samples import InputMaps, PairedSamples

_SCALED_VALUES = 2**22  # of the targets, from which the scales are taken
_FEWEST_SCALED_SAMPLES = 32
_LEAST_UNIT = 1e-4  # of a channel's standard deviation; a first guess may be exact


class Estimator(ABC):
    """A task's arithmetic round a model's network. The untrained network leaves the first guess.

    All that it has learnt is in `fitted`, so it costs nothing to make. Outputs, guesses and
    corrections are physical (sample, output offset, channel, row, column).
    """

    def __init__(self, stepper: Stepper) -> None:
        assert stepper.card.pairing, "the model of a paired task"
        self.stepper, self.card, self.pairing = stepper, stepper.card, stepper.card.pairing
        self.fitted = stepper.fitted

    @classmethod
    @abstractmethod
    def fit(
        cls, card: ModelCard, train: Sequence[PairedSamples], val: Sequence[PairedSamples]
    ) -> dict[str, Tensor]:
        """The tensors of the first guess and the baselines. The model file keeps them by name."""

    @classmethod
    def fitted_bytes(cls, card: ModelCard) -> int:
        """The size of what `fit` returns, for a dry run, where that can be large."""
        return 0

    @abstractmethod
    def first_guess(self, inputs: InputMaps) -> Tensor:
        """The task's strongest baseline, with a finite value in every cell."""

    @abstractmethod
    def features(self, inputs: InputMaps, guess: Tensor) -> Tensor:
        """(sample, output offset, feature, row, column) for the network, in any units."""

    def corrected(
        self, inputs: InputMaps, guess: Tensor, correction: Tensor, training: bool
    ) -> Tensor:
        """The output, within the task's constraints. In `training`, gradients pass the bounds."""
        bounded: Tensor = self.stepper.bounds(guess + correction, training)
        return bounded

    @abstractmethod
    def baseline(self, name: str, inputs: InputMaps) -> Tensor:
        """What one of the task's baselines predicts; NaN in a channel that it lacks."""

    def baseline_channels(self, name: str) -> tuple[Channel, ...]:
        return self.card.channels

    def warnings(self, inputs: InputMaps) -> dict[str, str]:
        """By subject, a sentence on what in these inputs lies beyond the training data."""
        return {}

    def preindustrial(self) -> dict[str, np.ndarray]:
        """By channel, the (row, column) map from which a projection's change is measured."""
        return {}

    def valid_times(self, inputs: InputMaps) -> Tensor:
        """(sample, output offset)"""
        return inputs.anchors[:, None] + inputs.anchors.new_tensor(self.pairing.output_offsets)

    def masked(self, outputs: Tensor) -> Tensor:
        """NaN in the cells that the targets lack."""
        if not self.stepper.climatology.has_mask:
            return outputs
        return torch.where(self.stepper.valid, outputs, torch.nan)

    def __call__(
        self, inputs: InputMaps, noise: Tensor | None = None, training: bool = False
    ) -> Tensor:
        """The model's outputs, NaN where masked. `noise` is each sample's key in an ensemble."""
        with without_autocast(inputs.maps):
            guess = self.first_guess(inputs)
            mean, std = self.fitted["feature_moments"][..., None, None]
            features = ((self.features(inputs, guess) - mean) / std).nan_to_num(0.0, 0.0, 0.0)
        outputs = self.stepper.correction(
            features, self.valid_times(inputs), inputs.calendar, noise
        )
        with without_autocast(inputs.maps):
            correction = self.fitted["unit"][:, None, None] * outputs
            return self.masked(self.corrected(inputs, guess, correction, training))

    def scales(self, train: Sequence[PairedSamples]) -> dict[str, Tensor]:
        """What brings the network's inputs and outputs to a size of about 1.

        feature_moments: (2, feature), their means and standard deviations
        unit: (channel,), the root mean square error of the untrained model
        """
        values = len(train) * len(self.pairing.output_offsets) * self.stepper.valid.numel()
        most = max(_SCALED_VALUES // values, _FEWEST_SCALED_SAMPLES)
        features, errors = torch.zeros(()), torch.zeros(())
        for inputs, targets in (chunk for samples in train for chunk in samples.chunks(most)):
            guess = self.first_guess(inputs)
            features = features + _power_sums(self.features(inputs, guess))
            untrained = self.corrected(inputs, guess, torch.zeros_like(guess), training=False)
            errors = errors + _power_sums(self.masked(untrained) - targets)
        mean, square = features[1:] / features[0]
        std = (square - mean**2).clamp(min=0).sqrt()
        unit = (errors[2] / errors[0]).sqrt().maximum(_LEAST_UNIT * self.stepper.std)
        return {"feature_moments": torch.stack([mean, std]).float(), "unit": unit.float()}


def _power_sums(maps: Tensor) -> Tensor:
    """(3, channel): the count, sum and sum of squares of the values present, in float64."""
    values = maps.double().movedim(2, 0).flatten(1)
    return torch.stack([values.isfinite().sum(1), values.nansum(1), values.square().nansum(1)])
