"""Small networks with random weights."""

import numpy as np
import torch

from climate_vit.channels import Channel
from climate_vit.grid import Grid
from climate_vit.model.architecture import Architecture
from climate_vit.model.card import ModelCard
from climate_vit.model.step import Scales, Stepper
from climate_vit.times import HOUR, Calendar

SMALL = {
    "name": "test",
    "backbone": "vit",
    "width": 16,
    "depth": 4,
    "heads": 2,
    "patch_size": 2,
    "overlap": 1,
    "positions": ("latitude", "rotary"),
    "window": 3,
    "stages": 2,
    "mlp_ratio": 2,
    "history": 2,
    "season": False,
}


def grid_of(rows, columns, periodic):
    return Grid(np.linspace(-60, 60, rows), np.arange(columns) * (360 / columns if periodic else 1))


def stepper_of(rows=7, columns=12, periodic=False, random=True, **keys):
    torch.manual_seed(0)
    card = ModelCard(
        Architecture(**SMALL | keys),
        grid_of(rows, columns, periodic),
        (Channel("a"), Channel("b")),
        (),
        6 * HOUR,
    )
    zeros = torch.zeros(2, rows, columns)
    stepper = Stepper(card, Scales(zeros, torch.ones(2), torch.ones(2), zeros[:0])).eval()
    return randomised(stepper) if random else stepper


def randomised(module):
    """Heads and norms start at zero, which would hide everything before them."""
    with torch.no_grad():
        for parameter in module.parameters():
            parameter.add_(0.1 * torch.randn_like(parameter))
    return module


def history_for(stepper, batch=2):
    card = stepper.card
    return torch.randn(batch, card.architecture.history, len(card.channels), *card.grid.shape)


def first_step(stepper, history, hours=0):
    start = torch.full((len(history),), hours * HOUR)
    return next(stepper.rollout(history, start, 1, Calendar()))
