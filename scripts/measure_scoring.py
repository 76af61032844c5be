"""Jobs of measure_files.py: `evaluate` on 69 channels at 1.5°."""

import os
from pathlib import Path
from typing import Any

from measuring import run_command
from waves import write_waves


def score_month(store: Path, out: Path) -> dict[str, Any]:
    """Nothing but the cache and `out` is written, and neither shrinks on the way."""
    starts = "--start=2021-01", "--every=1d", "--lead=5d", "--climatology=2020"
    figures = run_command("evaluate", "persistence", store, *starts, f"--out={out}", "--overwrite")
    cached = Path(os.environ["CLIMATE_VIT_CACHE"]).rglob("*")
    return figures | {
        "cache_mb": round(sum(path.stat().st_size for path in cached) / 1e6),
        "report_mb": round((out / "report.html").stat().st_size / 1e6, 1),
    }


def climatology(folder: Path) -> dict[str, Any]:
    """A month of starts against a year's climatology, with ACC and the report."""
    store = write_waves(folder / "waves.zarr", "2020-01-01", "2021-02-05")
    return {run: score_month(store, folder / "scores") for run in ("first", "cached")}
