"""Pre-training by reconstruction: patches are hidden, and the network fills them in."""

import math

import numpy as np
import torch
from torch import Tensor

from climate_vit.model.step.stepper import RolloutInputs, Stepper
from climate_vit.training.batches.samples import Batch, Samples


def reconstruction(
    stepper: Stepper, batch: Batch, samples: Samples, share: float, random: np.random.Generator
) -> tuple[Tensor, Tensor]:
    """The newest state with a `share` of its patches reconstructed, and which cells those are.

    They are (sample, channel, row, column) and (sample, 1, row, column).
    """
    side, (rows, columns) = stepper.card.architecture.patch_size, stepper.card.grid.shape
    shape = math.ceil(rows / side), math.ceil(columns / side)
    count = math.prod(shape)
    ranks = random.random((batch.share.total, count))[batch.share.padded].argsort(1)
    patches = torch.from_numpy(ranks < max(round(share * count), 1)).to(stepper.device)
    hidden = patches.view(-1, *shape).repeat_interleave(side, 1).repeat_interleave(side, 2)
    hidden = hidden[:, :rows, :columns]
    inputs = RolloutInputs(forcings=samples.forcings, training=True)
    states = stepper.reconstruct(
        batch.history, batch.starts, batch.intervals, samples.calendar, hidden, inputs
    )
    return torch.where(hidden[:, None], states, batch.history[:, -1]), hidden[:, None]
