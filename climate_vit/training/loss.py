"""Area-weighted errors, and the loss that balances them over channels and leads."""

import torch
from torch import Tensor, nn

from climate_vit.grid import area_weights
from climate_vit.model.step import Stepper
from climate_vit.times import Calendar
from climate_vit.training.samples import Batch

_MEMORY = 0.95


class RolloutError(nn.Module):
    """Mean squared error over unmasked cells, in units of each channel's typical one-step change."""

    weights: Tensor

    def __init__(self, stepper: Stepper, calendar: Calendar) -> None:
        super().__init__()
        self.calendar = calendar
        rows = torch.tensor(area_weights(stepper.card.grid.latitude), dtype=torch.float32)
        weights = rows[:, None] * stepper.valid
        self.register_buffer("weights", weights / weights.sum((1, 2), keepdim=True), False)

    def forward(self, stepper: Stepper, batch: Batch) -> Tensor:
        """(sample, step, channel)."""
        states = stepper.rollout(batch.history, batch.starts, batch.future.shape[1], self.calendar)
        errors = []
        for state, truth in zip(states, batch.future.unbind(1), strict=True):
            error = torch.where(stepper.valid, state - truth, 0.0) / stepper.change[:, None, None]
            errors.append((error.square() * self.weights).sum((2, 3)))
        return torch.stack(errors, 1)


class BalancedLoss(nn.Module):
    """Each channel's error at each step, divided by its own running mean.

    A gain of 1 % then counts the same at every lead and in every channel, however easy it is.
    """

    running: Tensor

    def __init__(self, steps: int, channels: int) -> None:
        super().__init__()
        self.register_buffer("running", torch.zeros(steps, channels))

    def forward(self, errors: Tensor) -> Tensor:
        """`errors` is (step, channel)."""
        running, now = self.running[: len(errors)], errors.detach()
        running.copy_(torch.where(running > 0, running.lerp(now, 1 - _MEMORY), now))
        return (errors / running.clamp(min=1e-8)).mean()
