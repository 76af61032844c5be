"""A penalty on waves that the head's stencil would amplify, by von Neumann's analysis.

The network's own output is bounded, since a norm comes last. So a rollout can only grow without
end along the linear path, and does so at the shortest waves, of which the data has little to say.
"""

import math

import torch
from torch import Tensor

from climate_vit.model.columns import columns_of
from climate_vit.model.devices import without_autocast
from climate_vit.model.network.heads import StencilHead
from climate_vit.model.step.stepper import Stepper
from climate_vit.training.optimisation.shards import whole

_ANGLES = 6  # waves are tried at this many wavenumbers from 0 to the grid's shortest
_SQUARINGS = 4
# What a wave must lose at every step: the longest, and the shortest. Slow channels may lose less.
_LONG_WAVE_DAMPING, _DAMPING = 0.03, 0.1


def growth(stepper: Stepper) -> tuple[Tensor, Tensor]:
    """The factor by which a step multiplies each (carried channel, wave), and its limit."""
    head, card, normaliser = stepper.network.head, stepper.card, stepper.normaliser
    assert isinstance(head, StencilHead)
    carried = columns_of(card.carried, card.prognostic)
    kernels = torch.stack([whole(each) for each in head.stencil.kernels.parameters()])[carried]
    # A wave and its opposite grow alike, so half of the plane is enough.
    angles = torch.linspace(-math.pi, math.pi, 2 * _ANGLES + 1, device=kernels.device)
    waves = torch.cartesian_prod(angles[1:], angles[_ANGLES:])
    offsets = torch.cartesian_prod(*[torch.arange(-1.0, 2.0, device=kernels.device)] * 2)
    phases = offsets @ waves.T
    gains = torch.complex(*(kernels.flatten(2) @ wave(phases) for wave in (torch.cos, torch.sin)))

    # `reads` turns a history of anomalies into the network's inputs, in units of its output.
    identity = torch.eye(kernels.shape[1], device=kernels.device)
    pace = (normaliser.tendency_std / normaliser.std)[carried]
    reads = identity * pace
    if normaliser.tendency_inputs:
        reads[:, :-1] = identity.diff(dim=0)
    newest = gains.mT @ reads.to(gains.dtype) + identity[-1]
    older = identity[1:].to(gains.dtype).expand(*newest.shape[:2], -1, -1)
    steps = torch.cat([older, newest[:, :, None]], 2)
    for _ in range(_SQUARINGS):
        steps = steps @ steps
    before, after = (
        torch.view_as_real(each).square().sum((2, 3, 4)) + 1e-12 for each in (steps, steps @ steps)
    )
    factors = (after / (before + 1e-6)) ** (0.5 / 2**_SQUARINGS)
    red = pace[:, 0] ** 2 / 2  # what red noise of this pace loses at every step
    longest, shortest = red.clamp(max=_LONG_WAVE_DAMPING), (20 * red).clamp(max=_DAMPING)
    shortness = (waves / 2).sin().square().amax(1) ** 2
    return factors, 1 - longest.lerp(shortest, shortness)


def instability(stepper: Stepper) -> Tensor:
    with without_autocast(stepper.std):
        factors, most = growth(stepper)
    return (factors - most).relu().sum() / max(factors.numel(), 1)
