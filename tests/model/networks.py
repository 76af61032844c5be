"""Small networks with random weights."""

from functools import cache

import numpy as np
import torch

from climate_vit.channels import Channel
from climate_vit.grid import Grid
from climate_vit.model.architecture import Architecture
from climate_vit.model.card import ModelCard
from climate_vit.model.step.stepper import Scales, Stepper
from climate_vit.times import HOUR, Calendar
from climate_vit.workflows.configuration import compose_config

MODELS = ["vit", "swin", "climax", "stormer", "aurora", "causal", "encoder_decoder"]
SURFACE = (Channel("a"), Channel("b"))
UPPER = (Channel("a"), *(Channel(name, level) for name in "tz" for level in (250.0, 500.0, 850.0)))
SMALL = {
    "width": 16,
    "depth": 4,
    "heads": 2,
    "patch_size": 2,
    "positions": ("latitude", "rotary"),
    "window": 3,
    "history": 2,
    "season": False,
}


@cache
def keys_of(model):
    keys = compose_config([f"model={model}"])["model"]
    return {key: value for key, value in keys.items() if value is not None}


def grid_of(rows, columns, periodic):
    return Grid(np.linspace(-60, 60, rows), np.arange(columns) * (360 / columns if periodic else 1))


def stepper_for(architecture, grid, channels, statics=()):
    """With statistics under which physical and normalised values are the same."""
    card = ModelCard(architecture, grid, tuple(channels), tuple(statics), 6 * HOUR)
    scales = Scales(
        torch.zeros(len(channels), *grid.shape),
        torch.ones(len(channels)),
        torch.ones(len(architecture.intervals), len(channels)),
        torch.randn(len(statics), *grid.shape),
        torch.tensor([[0.0], [1.0]]).expand(2, len(statics)),
    )
    return Stepper(card, scales).eval()


def stepper_of(
    rows=7, columns=12, periodic=False, random=True, model="vit", channels=SURFACE, **keys
):
    torch.manual_seed(0)
    reach = {"climax": {"horizon": 8}, "stormer": {"intervals": (1, 2, 4)}}.get(model, {})
    architecture = Architecture.of(SMALL | keys_of(model) | reach | keys)
    stepper = stepper_for(architecture, grid_of(rows, columns, periodic), channels)
    return randomised(stepper) if random else stepper


def randomised(module):
    """Heads and norms start at zero, which would hide everything before them."""
    with torch.no_grad():
        for parameter in module.parameters():
            parameter.add_(0.1 * torch.randn_like(parameter))
    return module


def history_for(stepper, batch=2):
    card = stepper.card
    return torch.randn(batch, card.architecture.past, len(card.inputs), *card.grid.shape)


def first_step(stepper, history, hours=0):
    start = torch.full((len(history),), hours * HOUR)
    return next(stepper.rollout(history, start, 1, Calendar()))
