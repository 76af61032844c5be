"""Small networks with random weights."""

from functools import cache
from zlib import crc32

import numpy as np
import torch

from climate_vit.channels import Channel
from climate_vit.grid import LatLonGrid
from climate_vit.model.architecture import Architecture
from climate_vit.model.card import ModelCard
from climate_vit.model.step.climatology import term_count
from climate_vit.model.step.statistics import Statistics
from climate_vit.model.step.stepper import Stepper
from climate_vit.times import HOUR, Calendar
from climate_vit.training.configuration import compose_config

MODELS = ["auto", "vit", "swin", "climax", "stormer", "aurora", "causal", "encoder_decoder"]
# What `auto` becomes with many channels on a globe.
LOCAL = {
    "backbone": "pooled",
    "mlp": "local",
    "head": "stencil",
    "zonal_inputs": True,
    "mirror": True,
    "noise_on": "cells",
    "damping": True,
}
NETWORKS = [*MODELS, "local"]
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
    "tendency_inputs": True,
    "mean_maps": True,
}


@cache
def keys_of(model):
    if model == "local":
        return keys_of("auto") | LOCAL | {"overlap": 0}
    keys = compose_config([f"model={model}"])["model"]
    parts = {"head": "increment", "overlap": 1} if keys["embedding"] == "patches" else {}
    return parts | {key: value for key, value in keys.items() if value is not None}


def grid_of(rows, columns, periodic):
    return LatLonGrid(
        np.linspace(-60, 60, rows), np.arange(columns) * (360 / columns if periodic else 1)
    )


def stepper_for(architecture, grid, channels, **roles):
    """With a mean, deviations and a cycle that differ from channel to channel.

    They follow from a channel's name, and are the same round each circle of latitude.
    """
    card = ModelCard(architecture, grid, tuple(channels), (), 6 * HOUR, **roles)

    def drawn(*shape):
        generators = [
            torch.Generator().manual_seed(crc32(c.name.encode())) for c in card.all_channels
        ]
        return torch.stack([torch.rand(shape, generator=each) for each in generators])

    rows, columns = grid.shape
    cycles = drawn(term_count(card), rows, 1).expand(-1, -1, -1, columns) - 0.5
    names = [channel.name for channel in card.all_channels]
    statistics = Statistics(
        mean=3 * drawn(rows, 1).expand(-1, -1, columns),
        std=1 + drawn(),
        tendency_std=0.5 + drawn(len(architecture.intervals)).T / 2,
        statics=torch.zeros(0, rows, columns),
        static_moments=torch.zeros(2, 0),
        cycles=dict(zip(names, cycles, strict=True))
        if architecture.normalisation == "cycle"
        else {},
        largest_anomaly=4 + drawn() if architecture.damping else torch.zeros(0),
    )
    return Stepper(card, statistics).eval()


def stepper_of(
    rows=7,
    columns=12,
    periodic=False,
    random=True,
    model="vit",
    channels=SURFACE,
    roles=None,
    **keys,
):
    torch.manual_seed(0)
    reach = {"climax": {"horizon": 8}, "stormer": {"intervals": (1, 2, 4)}}.get(model, {})
    architecture = Architecture.of(SMALL | keys_of(model) | reach | keys)
    stepper = stepper_for(architecture, grid_of(rows, columns, periodic), channels, **roles or {})
    return randomised(stepper) if random else stepper


def randomised(module):
    """Heads and norms start at zero, which would hide everything before them."""
    with torch.no_grad():
        for parameter in module.parameters():
            parameter.add_(0.1 * torch.randn_like(parameter))
    return module


def history_for(stepper, batch=2):
    card = stepper.card
    shape = batch, card.architecture.past, len(card.prognostic), *card.grid.shape
    return stepper.prognostic(stepper.climatology.mean[stepper.forecast_columns]) + torch.randn(
        shape
    )


def first_step(stepper, history, hours=0):
    start = torch.full((len(history),), hours * HOUR)
    return next(stepper.rollout(history, start, 1, Calendar()))
