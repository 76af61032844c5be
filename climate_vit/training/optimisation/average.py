"""A running average of the weights. It is what is validated and saved."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn

from climate_vit.training.optimisation.shards import local

_AVERAGED_SHARE = 0.04  # the average reaches back over this share of the updates so far


def trained(model: nn.Module) -> list[Tensor]:
    return [parameter for parameter in model.parameters() if parameter.requires_grad]


class Average:
    """It holds tensors and no second model, so it is sharded as the weights are."""

    def __init__(self, model: nn.Module) -> None:
        self.model, self.live = model, trained(model)
        self.weights = [parameter.detach().clone() for parameter in self.live]

    @torch.no_grad()
    def update(self, number: int) -> None:
        share = 1 / (1 + _AVERAGED_SHARE * max(number - 1, 0))
        torch._foreach_lerp_(local(self.weights), local(self.live), share)

    @contextmanager
    def in_place(self) -> Iterator[None]:
        """Within the block the model has the averaged weights, and no dropout."""
        modes = {module: module.training for module in self.model.modules()}
        self._swap()
        self.model.eval()
        try:
            yield
        finally:
            self._swap()
            for module, mode in modes.items():
                module.training = mode

    @torch.no_grad()
    def _swap(self) -> None:
        for live, averaged in zip(local(self.live), local(self.weights), strict=True):
            before = live.clone()
            live.copy_(averaged)
            averaged.copy_(before)
