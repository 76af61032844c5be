"""The ways to weigh the errors of channels and steps into one loss."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import torch
from torch import Tensor, nn

from climate_vit.channels import Channel
from climate_vit.errors import InputError, listing

_MEMORY = 0.95
_AURORA_SURFACE = {"t2m": 3.5, "u10": 0.77, "v10": 0.66, "msl": 1.6}
_AURORA = _AURORA_SURFACE | {"z": 3.5, "q": 0.8, "t": 1.7, "u": 0.87, "v": 0.6}


def channel_weights(channels: Sequence[Channel], kind: str, factors: Mapping[str, float]) -> Tensor:
    """The weights of `kind`, times the `factors` by channel name. They sum to 1.

    pressure (Stormer): a variable's levels share a weight of 1 in proportion to their pressure;
        `t2m` has 1, and any other surface field 0.1
    aurora: a weight for each variable, shared among its levels, and a quarter of it at the surface
    """
    levels = defaultdict(list)
    for channel in channels:
        levels[channel.variable].append(channel.level or 0)

    def weight(channel: Channel) -> float:
        name, level = channel.variable, channel.level
        if kind == "pressure" and level:
            return level / sum(levels[name])
        if kind == "pressure":
            return 1.0 if name == "t2m" else 0.1
        if kind == "aurora":
            return _AURORA.get(name, 1.0) / (len(levels[name]) if level else 4)
        return 1.0

    weights = [weight(channel) * factors.get(channel.name, 1.0) for channel in channels]
    if not any(weights):
        raise InputError(f"train.weights is 0 for all of {listing(channels)}. Raise one of them.")
    return torch.tensor([each / sum(weights) for each in weights])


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
