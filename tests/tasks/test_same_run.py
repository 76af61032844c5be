"""Hourly output and projection vary their samples at random, and still give one run."""

import signal

import lightning
import numpy as np
import pandas as pd
import pytest

import climate_vit as cv
from climate_vit.errors import StoppedError
from climate_vit.training.configuration import compose_config
from climate_vit.training.train import run_training
from tests.conftest import EXAMPLES
from tests.tasks.test_hourly import hourly_weather
from tests.tasks.test_projection import forcings, run_of

pytestmark = pytest.mark.long

SMALL = ["model.width=16", "model.depth=2", "train.steps=6", "train.batch_size=4"]


@pytest.fixture(params=["interpolate", "project"])
def job(request, tmp_path):
    """The task's key, its files and its inputs."""
    paths, inputs = [tmp_path / "first.nc"], None
    if request.param == "interpolate":
        hourly_weather().to_netcdf(paths[0])
    else:
        paths, inputs = [*paths, tmp_path / "second.nc"], tmp_path / "forcings.csv"
        forcings("high").to_csv(inputs)
        for member, path in enumerate(paths, 1):
            run_of("high", member).to_netcdf(path)
    return f"task={request.param}", paths, inputs


def log_of(run):
    return pd.read_csv(run / "metrics.csv").drop(columns="seconds")


def test_a_continued_run_equals_an_unbroken_one(job, tmp_path):
    class Interrupt(lightning.Callback):
        def on_train_batch_end(self, trainer, module, *_):
            if module.update == 3:
                signal.raise_signal(signal.SIGTERM)

    task, paths, inputs = job
    keys = [task, *SMALL, "train.ensemble=true"]
    cv.train(paths, keys, inputs=inputs, out=tmp_path / "whole")
    with pytest.raises(StoppedError):
        run_training(paths, compose_config(keys), tmp_path / "run", (), [Interrupt()], inputs)
    cv.train(paths, keys, inputs=inputs, out=tmp_path / "run")
    pd.testing.assert_frame_equal(log_of(tmp_path / "whole"), log_of(tmp_path / "run"))


def test_two_devices_learn_what_one_does(job, tmp_path):
    task, paths, inputs = job
    for count in "12":
        keys = [task, *SMALL, f"trainer.devices={count}"]
        cv.train(paths, keys, inputs=inputs, out=tmp_path / count)
    np.testing.assert_allclose(*(log_of(tmp_path / n).loss.dropna() for n in "12"), rtol=1e-3)


def test_a_plug_in_takes_the_networks_place(job, tmp_path):
    task, paths, inputs = job
    cv.load_plugin(str(EXAMPLES / "unet.py"))
    model = cv.train(
        paths, [task, "model=unet", "train.steps=2"], inputs=inputs, out=tmp_path / "u"
    )
    assert model.stepper.card.architecture.network == "unet"
    assert np.isfinite(model.predict(inputs or paths).t2m).all()
