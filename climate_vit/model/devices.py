"""Which device to use, and what it does fast."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from climate_vit.errors import InputError


def choose_device(name: str = "auto") -> torch.device:
    if name == "auto":
        return torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")
    try:
        return torch.empty(0, device=name).device
    except (RuntimeError, AssertionError, ImportError) as error:
        raise InputError(
            f"--device {name}: there is no such device here. Use cpu, cuda, cuda:N, mps or auto."
        ) from error


def has_fast_bf16(device: torch.device) -> bool:
    """Whether bf16 runs on instructions of its own. Emulated, it is many times slower."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    if device.type != "cpu":
        return False
    capabilities = torch.cpu.get_capabilities()
    return bool(capabilities.get("avx512_bf16") or capabilities.get("amx_bf16"))


@contextmanager
def with_tf32(enabled: bool = True) -> Iterator[None]:
    """Lets CUDA multiply float32 matrices on tensor cores, with 10 bits of mantissa, for a block.

    No product takes a whole physical state, only anomalies and normalised values.
    """
    matmul = torch.backends.cuda.matmul
    before = matmul.fp32_precision
    if enabled:
        matmul.fp32_precision = "tf32"
    try:
        yield
    finally:
        matmul.fp32_precision = before
