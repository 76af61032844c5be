"""An ensemble's noise as smooth random fields on the cells, free of the patches' outlines."""

import math

import torch
from scipy.fft import next_fast_len
from torch import Tensor, nn
from torch.nn.functional import interpolate, layer_norm, softplus

from climate_vit.model.card import ModelCard
from climate_vit.model.network import noise
from climate_vit.model.network.clock import StepContext
from climate_vit.model.network.named import NamedParameters, zeroed
from climate_vit.model.network.patches import Patches

_SHORTEST_LENGTH = 0.7  # in cells
_LONGEST_SHARE = 1 / 5  # of the longer side of the grid
# In degrees. A longer field would shift the globe's mean, which no weather does.
_LONGEST_LENGTH = 15.0
_MARGIN = 1.25  # along an axis that does not wrap, so that opposite edges are not neighbours
_FIRST_SIZE = 0.1  # of a channel's noise, in units of its output


class NoiseFields(nn.Module):
    """Random fields, each with a learnt length scale and a local strength that the tokens set.

    Every channel's change gains its own mix of the fields.
    """

    squared_wavenumbers: Tensor

    def __init__(self, card: ModelCard, patches: Patches) -> None:
        super().__init__()
        count, (rows, columns) = card.architecture.noise, card.grid.shape
        self.cells, self.tokens = patches.cells, patches.tokens
        self.patch_size = card.architecture.patch_size
        wide = columns if card.grid.periodic else next_fast_len(int(_MARGIN * columns))
        self.shape = count, next_fast_len(int(_MARGIN * rows)), wide
        longest = _LONGEST_SHARE * max(rows, columns)
        if longest * card.grid.spacing > _LONGEST_LENGTH:
            longest = _LONGEST_LENGTH / card.grid.spacing
        longest = max(longest, _SHORTEST_LENGTH)
        self.log_lengths = nn.Parameter(
            torch.linspace(math.log(_SHORTEST_LENGTH), math.log(longest), count)
        )
        self.strength = zeroed(nn.Linear(card.architecture.width, count))
        self.mixes = NamedParameters(
            card.channels, lambda _: _FIRST_SIZE * torch.randn(count) / count**0.5
        )
        down, across = (2 * math.pi * torch.fft.fftfreq(n) for n in self.shape[1:])
        self.register_buffer("squared_wavenumbers", down[:, None] ** 2 + across**2, False)

    def forward(self, cells: Tensor, tokens: Tensor, step: StepContext) -> Tensor:
        """The (batch, cell, channel) outputs, with the noise added."""
        if step.noise is None:
            return cells
        rows, columns = self.cells.rows, self.cells.columns
        strength = softplus(self.strength(layer_norm(tokens, tokens.shape[-1:]))).float()
        strength = strength.mT.unflatten(-1, (self.tokens.rows, self.tokens.columns))
        strength = interpolate(strength.contiguous(), scale_factor=self.patch_size, mode="bilinear")
        strength = strength[..., :rows, :columns].roll(-step.shift, -1)
        fields = self._fields(noise.key(step.noise, step.time))[..., :rows, :columns]
        changes = (self.mixes() @ (strength * fields).flatten(2)).mT
        if step.noise_strength is not None:
            changes = changes * step.noise_strength[:, None]
        noisy: Tensor = cells + changes
        return noisy

    def _fields(self, keys: Tensor) -> Tensor:
        """White noise, smoothed to unit variance. The smoothing makes it nearly Gaussian."""
        white = noise.uniform(keys, math.prod(self.shape)).unflatten(1, self.shape)
        squared_lengths = (2 * self.log_lengths).exp()[:, None, None]
        # Without the floor, most gains would be denormal numbers, which are very slow.
        gains = (-squared_lengths * self.squared_wavenumbers / 2).clamp(min=-16).exp()
        gains = gains * gains.square().mean((1, 2), keepdim=True).rsqrt()
        waves = torch.fft.rfft2(white)
        return torch.fft.irfft2(waves * gains[..., : waves.shape[-1]], self.shape[1:])
