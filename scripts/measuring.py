"""What the measuring scripts share: timing a process, and naming the processor."""

import os
import subprocess
import sys
import time


def run_python(*arguments: object) -> dict[str, float]:
    """Wall time and peak resident memory of a Python process. Its output goes to stderr."""
    began = time.monotonic()
    process = subprocess.Popen([sys.executable, *map(str, arguments)], stdout=sys.stderr)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"Failed: {' '.join(map(str, arguments))}")
    megabytes = usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e6 / 1024)
    return {"seconds": round(time.monotonic() - began, 1), "peak_mb": round(megabytes)}


def run_command(*arguments: object) -> dict[str, float]:
    return run_python("-m", "climate_vit", *arguments)


def processor() -> str:
    import torch

    found = torch.cpu.get_capabilities()
    bf16 = "with" if found.get("avx512_bf16") or found.get("amx_bf16") else "without"
    return f"{found.get('cpu_name')}, {os.cpu_count()} cores, {bf16} bf16 instructions"
