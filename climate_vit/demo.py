"""The demo: train, roll out and evaluate on the simulated atmosphere in the package."""

from pathlib import Path

import xarray as xr

import climate_vit as cv
from climate_vit.console import log
from climate_vit.outputs.destination import Destination
from climate_vit.resources import DEMO_DATA

# Where to look afterwards, within the demo's folder.
OUTPUTS = {
    "Report": "scores/report.html",
    "Scores": "scores/scores.csv",
    "Error curves": "scores/rmse.png",
    "Loss curve": "run/loss.png",
    "Animation": "pictures/forecast-t850.gif",
    "Weather chart": "pictures/forecast-t850.png",
}


def run_demo(out: Path, time: str, overwrite: bool) -> xr.Dataset:
    """Writes the demo's folder, and returns its scores."""
    with Destination(out, "demo", overwrite).staged_folder() as stage:
        log.info("1/3 Training on a simulated atmosphere")
        model = cv.train(DEMO_DATA, [f"train.time={time}"], out=stage / "run")
        assert isinstance(model, cv.Forecaster)
        model.label = str(out / "run")
        log.info("2/3 Forecasting five days from its newest time")
        model.rollout_to(stage / "forecast.nc", DEMO_DATA, lead="5d")
        cv.plot(stage / "forecast.nc", out=stage / "pictures")
        log.info("3/3 Scoring the test period")
        return cv.evaluate(model, DEMO_DATA, every="12h", lead="5d", out=stage / "scores")
