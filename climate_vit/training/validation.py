"""Validation by rollout RMSE, on a fixed choice of starts."""

import numpy as np
import torch
from torch import Tensor

from climate_vit.model.step import Stepper
from climate_vit.training.loss import RolloutError
from climate_vit.training.samples import Batch, Draw, Samples


class Validation:
    def __init__(self, samples: Samples, steps: int, count: int, batch_size: int) -> None:
        starts = samples.starts(steps)
        spread = np.linspace(0, len(starts) - 1, min(count, len(starts))).round().astype(int)
        self.samples, self.steps, self.starts = samples, steps, starts[spread]
        self._batches = np.array_split(self.starts, -(-len(self.starts) // batch_size))

    @torch.no_grad()
    def rmse(self, stepper: Stepper, error: RolloutError) -> Tensor:
        """(step, channel), in physical units."""
        total = torch.zeros(self.steps, len(stepper.change), dtype=torch.float64)
        for starts in self._batches:
            history, future, times, _ = self.samples[Draw(starts, self.steps)]
            batch = Batch(*(part.to(stepper.mean.device) for part in (history, future, times)), 0.0)
            total += error(stepper, batch).cpu().double().sum(0)
        return (total / len(self.starts)).sqrt() * stepper.change.cpu()
