"""Keeping long rollouts stable: no scale may hold much more variance than weather ever gave it.

A network has no reason to damp what it never saw, such as a pattern tied to its patches, so over
weeks that grows without end. Whatever stays within the envelope is left exactly as it is.
"""

import torch
from torch import Tensor

from climate_vit.times import DAY

FREE_STEPS = 8  # training rollouts look after these
_MARGIN_LEAD = 5 * DAY  # at this lead the variance may be twice the record; later, less


def _waves(anomalies: Tensor, axis: int, periodic: bool) -> Tensor:
    """Along an axis that does not wrap, the map is mirrored, so that its edges make no jump."""
    if not (periodic and axis == -1):
        anomalies = torch.cat([anomalies, anomalies.flip(axis)], axis)
    return torch.fft.rfft(anomalies, dim=axis, norm="forward")


def _power(waves: Tensor, axis: int) -> Tensor:
    return torch.view_as_real(waves).square().sum(-1).mean(-3 - axis)


def spectra(anomalies: Tensor, periodic: bool) -> Tensor:
    """(..., row, column) to (..., wave): the variance of meridional waves, then of zonal ones."""
    filled = anomalies.nan_to_num()
    return torch.cat([_power(_waves(filled, axis, periodic), axis) for axis in (-2, -1)], -1)


def allowed(envelope: Tensor, initial: Tensor, lead: Tensor) -> Tensor:
    """(batch, channel, wave). Records are broken, so a forecast that still has skill gets room.

    envelope: (channel, wave), the most in the training period
    initial: (batch, channel, wave), the spectra at the start, which may lie beyond it
    lead: (batch,), seconds
    """
    return torch.maximum(envelope, initial) * (1 + (_MARGIN_LEAD / lead[:, None, None]) ** 2)


def excess(anomalies: Tensor, most: Tensor, periodic: bool) -> Tensor:
    """What must be taken from (..., row, column) to bring its spectra down to (..., wave)."""
    filled, rows = anomalies.nan_to_num(), anomalies.shape[-2]
    taken = torch.zeros_like(filled)
    for axis, limit in zip((-2, -1), most.tensor_split([rows + 1], -1), strict=True):
        waves = _waves(filled - taken, axis, periodic)
        power, length = _power(waves.detach(), axis), filled.shape[axis]
        share = torch.where(power > limit, 1 - (limit / power).sqrt(), 0.0).unsqueeze(-3 - axis)
        whole = length if periodic and axis == -1 else 2 * length
        taken = taken + torch.fft.irfft(waves * share, whole, axis, "forward").narrow(
            axis, 0, length
        )
    return taken
