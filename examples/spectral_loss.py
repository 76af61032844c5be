"""A loss against blurring: climate-vit train DATA --plugin spectral_loss.py train.loss=spectral."""

import torch
from torch import Tensor

import climate_vit as cv


@cv.register_loss("spectral")
def spectral(forecast: Tensor, truth: Tensor, weights: Tensor) -> Tensor:
    """The squared error, plus that of the amplitude of each zonal wave, whatever its phase."""
    squared_error = (weights * (forecast - truth).square()).mean((-2, -1))
    made, true = (torch.fft.rfft(maps, norm="forward").abs() for maps in (forecast, truth))
    by_row = (made - true).square().sum(-1)
    return squared_error + (weights.mean(-1) * by_row).mean(-1)
