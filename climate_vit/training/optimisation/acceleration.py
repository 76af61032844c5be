"""Trading compile time for speed, and speed for memory. Neither changes what is computed."""

from functools import cache

import torch

from climate_vit.console import log
from climate_vit.model.network.blocks import Stack
from climate_vit.model.step.stepper import Stepper
from climate_vit.training.recipe import Recipe


def accelerate(stepper: Stepper, recipe: Recipe) -> None:
    """Blocks are compiled one by one, so that equal ones share their code."""
    for stack in stepper.modules():
        if isinstance(stack, Stack):
            stack.recompute = recipe.recompute
            for block in stack.blocks if recipe.compile and _can_compile() else ():
                block.compile()


@cache
def _can_compile() -> bool:
    device = torch.accelerator.current_accelerator(check_available=True)
    try:
        torch.compile(torch.sin)(torch.ones(8, device=device))
    except RuntimeError as error:
        log.warning(f"Training without train.compile: {str(error).splitlines()[0]}")
        return False
    return True
