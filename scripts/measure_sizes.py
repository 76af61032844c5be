"""The jobs of `measure_files.py` that train on WeatherBench-shaped data, which is simulated."""

import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from statistics import median
from typing import Any

import pandas as pd
from measuring import run_command, run_function
from waves import write_waves

_SURFACE = ("mean_sea_level_pressure", "2m_temperature")


def expected_peak_mb(store: Path, keys: list[str]) -> int:
    import climate_vit as cv

    return round(cv.plan_training(store, keys).peak_memory / 1e6)


def train(store: Path, run: Path, *keys: str) -> dict[str, Any]:
    """The times of the log count from the prepared data."""
    expected = run_function(expected_peak_mb, store, list(keys))["result"]
    figures = run_command("train", store, *keys, "--out", run)
    log = pd.read_csv(run / "metrics.csv")
    updates = log.dropna(subset="loss")
    return figures | {
        "dry_run_peak_mb": expected,
        "updates": int(log.step.max()),
        "seconds_to_first_update": float(updates.seconds.iloc[0]),
        "largest_loss_over_first": round(updates.loss.max() / updates.loss.iloc[0], 2),
        "validation_over_persistence": round(log.val_score.min(), 3),
    }


def coarse(folder: Path) -> dict[str, Any]:
    """69 channels at 1.5°, 120 times."""
    store = write_waves(folder / "waves.zarr", "2020-01-01", "2020-01-30T18")
    return train(store, folder / "run", "train.time=3min")


def fine(folder: Path) -> dict[str, Any]:
    """Two channels at 0.25°, 60 times."""
    store = write_waves(folder / "waves.zarr", "2020-01-01", "2020-01-15T18", 721, _SURFACE)
    return train(store, folder / "run", "train.steps=40")


def largest(folder: Path) -> dict[str, Any]:
    """69 channels at 0.25°, 20 times."""
    store = write_waves(folder / "waves.zarr", "2020-01-01", "2020-01-05T18", 721)
    run, forecast = folder / "run", folder / "forecast.nc"
    return {
        "train": train(store, run, "train.steps=5"),
        "rollout": run_command("rollout", run, store, "--lead=2d", "--out", forecast),
    }


@contextmanager
def busy_process() -> Iterator[None]:
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as process:
        try:
            yield
        finally:
            process.kill()


def sharing(folder: Path) -> dict[str, Any]:
    """Seconds of 150 updates on a small region, in turns alone and beside a busy process."""
    store = write_waves(folder / "waves.zarr", "2020-01-01", "2020-06-30", 21, _SURFACE)
    seconds: dict[str, list[float]] = {"alone": [], "beside one busy process": []}
    for turn in range(3):
        for name in seconds:
            run = folder / f"{name} {turn}"
            with nullcontext() if name == "alone" else busy_process():
                run_command("train", store, "train.steps=150", "--out", run)
            log = pd.read_csv(run / "metrics.csv").dropna(subset="loss")
            seconds[name].append(log.seconds.iloc[-1] - log.seconds.iloc[0])
    return {name: round(median(each), 1) for name, each in seconds.items()}
