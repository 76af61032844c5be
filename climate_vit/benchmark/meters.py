"""Time, tensor memory and operations on one device."""

import math
import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

import torch
from torch.profiler import ProfilerActivity, profile
from torch.utils.flop_counter import FlopCounterMode

# A shared machine can run at half its speed for a moment, which would double every share of peak.
_FEWEST_PRODUCTS, _PEAK_SECONDS = 8, 3


def now(device: torch.device) -> float:
    """The clock's reading, once the device has finished its queued work."""
    if device.type != "cpu":
        torch.accelerator.synchronize(device)
    return time.perf_counter()


def seconds(job: Callable[[], object], device: torch.device) -> float:
    began = now(device)
    job()
    return now(device) - began


@dataclass
class Peak:
    size: int = 0


@contextmanager
def peak_memory(device: torch.device) -> Iterator[Peak]:
    """The most bytes of tensors that a block holds at once, beyond those that exist before it."""
    peak = Peak()
    if device.type != "cpu":
        before = torch.accelerator.memory_allocated(device)
        torch.accelerator.reset_peak_memory_stats(device)
        yield peak
        peak.size = torch.accelerator.max_memory_allocated(device) - before
        return
    os.environ.setdefault("KINETO_LOG_LEVEL", "7")  # or it writes to stderr at every use
    with profile(activities=[ProfilerActivity.CPU], profile_memory=True) as trace:
        yield peak
    recorded: Any = trace.profiler
    events = [event for event in recorded.kineto_results.events() if event.name() == "[memory]"]
    peak.size = max(accumulate(e.nbytes() for e in sorted(events, key=lambda e: e.start_ns())))


def operation_counter() -> FlopCounterMode:
    """Counts matrix products. torch's own table lacks the CPU's attention kernel."""

    def attention(query: torch.Size, key: torch.Size, *_: Any, **__: Any) -> int:
        return 4 * math.prod(query) * key[-2]

    def backward(_: torch.Size, query: torch.Size, key: torch.Size, *__: Any, **___: Any) -> int:
        return 2 * attention(query, key)

    aten = torch.ops.aten
    more = {
        aten._scaled_dot_product_flash_attention_for_cpu: attention,
        aten._scaled_dot_product_flash_attention_for_cpu_backward: backward,
    }
    return FlopCounterMode(display=False, custom_mapping=more)


def matrix_peak(device: torch.device, dtype: torch.dtype) -> float:
    """The device's operations per second, in the quickest of some seconds of large products."""
    side = 2048 if device.type == "cpu" else 8192
    matrix = torch.randn(side, side, device=device).to(dtype)
    taken: list[float] = []
    while len(taken) < _FEWEST_PRODUCTS or sum(taken) < _PEAK_SECONDS:
        taken.append(seconds(lambda: matrix @ matrix, device))
    return 2 * side**3 / min(taken)
