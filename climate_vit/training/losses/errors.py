"""Area-weighted errors, and the ways to weigh channels and steps into one loss."""

from collections import defaultdict
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from climate_vit.channels import Channel
from climate_vit.grid import area_weights
from climate_vit.model.step.stepper import Stepper

_MEMORY = 0.95
_AURORA_SURFACE = {"t2m": 3.5, "u10": 0.77, "v10": 0.66, "msl": 1.6}
_AURORA = _AURORA_SURFACE | {"z": 3.5, "q": 0.8, "t": 1.7, "u": 0.87, "v": 0.6}


def channel_weights(channels: Sequence[Channel], kind: str) -> Tensor:
    """They sum to 1.

    pressure (Stormer): a variable's levels share a weight of 1 in proportion to their pressure;
        `t2m` has 1, and any other surface field 0.1
    aurora: a weight for each variable, shared among its levels, and a quarter of it at the surface
    """
    levels = defaultdict(list)
    for channel in channels:
        levels[channel.variable].append(channel.level or 0)

    def weight(channel: Channel) -> float:
        name, level = channel.variable, channel.level
        if kind == "pressure":
            return level / sum(levels[name]) if level else 1.0 if name == "t2m" else 0.1
        if kind == "aurora":
            return _AURORA.get(name, 1.0) / (len(levels[name]) if level else 4)
        return 1.0

    weights = torch.tensor([weight(channel) for channel in channels])
    return weights / weights.sum()


class AreaError(nn.Module):
    """The mean squared or absolute error over the cells that are not masked."""

    valid: Tensor
    weights: Tensor

    def __init__(self, stepper: Stepper) -> None:
        super().__init__()
        rows = torch.tensor(area_weights(stepper.card.grid.latitude), dtype=torch.float32)
        weights = rows[:, None] * stepper.valid
        self.masked = not stepper.valid.all()
        self.register_buffer("valid", stepper.valid.clone(), persistent=False)
        self.register_buffer("weights", weights / weights.sum((1, 2), keepdim=True), False)

    def forward(self, difference: Tensor, unit: Tensor, absolute: bool = False) -> Tensor:
        """(..., channel, row, column) to (..., channel), in units of (..., channel) `unit`."""
        error = self._scaled(difference, unit)
        return self.mean(error.abs() if absolute else error.square())

    def mean(self, maps: Tensor) -> Tensor:
        return (self._unmasked(maps) * self.weights).sum((-2, -1))

    def crps(self, differences: Tensor, unit: Tensor, texture: bool = False) -> Tensor:
        """The fair CRPS of two members, whose errors lie along the first axis.

        Cell by cell, it cannot tell weather from speckle of the same size. `texture` adds the CRPS
        of the differences between neighbouring cells, which can.
        """
        errors = self._scaled(differences, unit)
        parts = [errors]
        for axis in (-2, -1) if texture else ():
            parts.append(errors.diff(dim=axis, prepend=errors.narrow(axis, 0, 1)))
        scores = [(a.abs() + b.abs() - (a - b).abs()) / 2 for a, b in parts]
        return self.mean(torch.stack(scores).sum(0))

    def _unmasked(self, maps: Tensor) -> Tensor:
        return torch.where(self.valid, maps, 0.0) if self.masked else maps

    def _scaled(self, difference: Tensor, unit: Tensor) -> Tensor:
        return self._unmasked(difference) / unit[..., None, None]


class Balance(nn.Module):
    """Divides each channel's error at each step by its own running mean.

    A gain of 1 % then counts the same at every lead and in every channel, however easy it is.
    """

    running: Tensor

    def __init__(self, steps: int, channels: int) -> None:
        super().__init__()
        self.register_buffer("running", torch.zeros(steps, channels))

    def forward(self, errors: Tensor, now: Tensor) -> Tensor:
        """(step, channel) in and out. `now` holds the errors of the whole batch, on all ranks."""
        running = self.running[: len(errors)]
        running.copy_(torch.where(running > 0, running.lerp(now, 1 - _MEMORY), now))
        return errors / running.clamp(min=1e-8)
