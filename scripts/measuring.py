"""What the measuring scripts share: timing a process, and naming the CPU."""

import multiprocessing
import os
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path


def run_python(*arguments: object) -> dict[str, float]:
    """Wall time, CPU time and peak memory of a Python process. Its output goes to stderr."""
    # A child's peak begins at its parent's size, so a small process stands between.
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(_waited_for, arguments)


def _waited_for(*arguments: object) -> dict[str, float]:
    began = time.monotonic()
    process = subprocess.Popen([sys.executable, *map(str, arguments)], stdout=sys.stderr)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise RuntimeError(f"Failed: {' '.join(map(str, arguments))}")
    megabytes = usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e6 / 1024)
    seconds, cpu = time.monotonic() - began, usage.ru_utime + usage.ru_stime
    return {"seconds": round(seconds, 1), "cpu_seconds": round(cpu, 1), "peak_mb": round(megabytes)}


def run_command(*arguments: object) -> dict[str, float]:
    return run_python("-m", "climate_vit", *arguments)


def run_function(job: Callable[..., object], *arguments: object) -> dict[str, object]:
    """In a fresh process, on Linux. The time leaves out its start."""
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(_measured, (job, arguments))


def _measured(job: Callable[..., object], arguments: tuple[object, ...]) -> dict[str, object]:
    began = time.monotonic()
    result = job(*arguments)
    seconds = round(time.monotonic() - began, 1)
    peak = Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]
    return {"seconds": seconds, "peak_mb": round(int(peak) * 1024 / 1e6), "result": result}


def cpu_name() -> str:
    import torch

    found = torch.cpu.get_capabilities()
    bf16 = "with" if found.get("avx512_bf16") or found.get("amx_bf16") else "without"
    return f"{found.get('cpu_name')}, {os.cpu_count()} cores, {bf16} bf16 instructions"
