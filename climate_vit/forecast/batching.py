"""How many forecasts a device computes at once."""

import math
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from climate_vit.errors import InputError, is_out_of_memory
from climate_vit.model.card import ModelCard

_CPU_VALUES = 2**20  # more would leave its cache, and be slower
_DEVICE_MEMORY_SHARE = 0.4
_MOST_AT_ONCE = 512
_TOKEN_COPIES = 64  # that a block holds at once, with room for four latent levels


def forecasts_at_once(card: ModelCard, device: torch.device) -> int:
    """Of starts times members."""
    state = len(card.all_channels) * card.grid.size
    if device.type == "cpu":
        return max(_CPU_VALUES // state, 1)
    architecture = card.architecture
    tokens = math.prod(math.ceil(n / architecture.patch_size) for n in card.grid.shape)
    trajectories = len(architecture.intervals) + architecture.past
    values = (4 * trajectories + 8) * state + _TOKEN_COPIES * tokens * architecture.width
    fitting = _DEVICE_MEMORY_SHARE * device_memory(device) / (4 * values)
    return int(min(max(fitting, 1), _MOST_AT_ONCE))


def device_memory(device: torch.device) -> int:
    """All of it, in bytes, so that a forecast's batches do not depend on what else is running."""
    if device.type == "mps":
        return torch.mps.recommended_max_memory()
    return int(torch.get_device_module(device).get_device_properties(device).total_memory)


@contextmanager
def within_memory(at_once: int) -> Iterator[None]:
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        if not is_out_of_memory(error):
            raise
        fix = "Lower --batch-size" if at_once > 1 else "Use --precision bf16, or another --device"
        raise InputError(
            f"Memory ran out with up to {at_once} forecast(s) at once. {fix}."
        ) from error
