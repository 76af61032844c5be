"""The loss of an ensemble whose members are fed back into the network."""

import torch
from torch import Tensor

from climate_vit.training.losses.errors import LossCase, TextureCrps

_AMPLITUDE_WEIGHT = 0.5
_SPREAD_BONUS = 0.05  # of the CRPS's spread term; the best spread then rises by about a tenth


class RolloutCrps(TextureCrps):
    """The CRPS of cells and texture, with two terms for what short training rollouts hide.

    Noise adds variance at every step, too little for the cells' CRPS to notice within two days.
    The CRPS of each map's amplitude does, and teaches the network to damp as much as it adds.

    Errors also grow faster than white noise spreads. Noise that is made louder after training
    is not damped, so a small bonus for spread has the network learn with louder noise.
    """

    needs_anomalies = True

    def __call__(self, case: LossCase) -> Tensor:
        first, second = case.error
        spread = case.area.mean_absolute(first - second) / 2
        extra = _AMPLITUDE_WEIGHT * _amplitude_crps(case) - _SPREAD_BONUS * spread
        return super().__call__(case) + extra / case.unit


def _amplitude_crps(case: LossCase) -> Tensor:
    """(sample, channel): the fair CRPS of the root mean square anomaly, from two members."""

    def amplitude(anomalies: Tensor) -> Tensor:
        squares = case.area.mean_square(case.area.unmasked(anomalies))
        return squares.clamp(min=torch.finfo(squares.dtype).tiny).sqrt()

    first, second = amplitude(case.forecast) - amplitude(case.truth)
    return (first.abs() + second.abs() - (first - second).abs()) / 2
