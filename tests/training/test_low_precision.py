"""bf16 stays within the network: targets, losses, baselines and scores never meet it."""

import pandas as pd
import pytest
import torch
import xarray as xr

import climate_vit as cv
from climate_vit.model.network.transformer import Transformer
from climate_vit.training.loop import module
from tests.atmosphere import atmosphere
from tests.conftest import SPLIT, TINY
from tests.tasks.test_projection import forcings, run_of

CASES = {
    "forecast": [*SPLIT, "train.rollout=2"],
    "ensemble": [*SPLIT, "train.rollout=2", "train.ensemble=true"],
    "masked": [*SPLIT, "train.objective=masked"],
    "downscale": [*SPLIT, "task=downscale", "data.coarsen=2"],
    "interpolate": [*SPLIT, "task=interpolate", "data.input_step=12h"],
    "project": ["task=project"],
}


@pytest.fixture(autouse=True)
def _exact_network_and_optimiser(monkeypatch):
    exact = torch.autocast("cpu", enabled=False)(Transformer.forward)
    monkeypatch.setattr(Transformer, "forward", exact)
    monkeypatch.setattr(module, "has_fast_bf16", lambda _: False)


@pytest.mark.parametrize("case", CASES)
def test_with_an_exact_network_bf16_changes_no_number(case, tmp_path):
    data, inputs = atmosphere(times=120), None
    if case == "project":
        data, inputs = run_of("high"), tmp_path / "high.csv"
        forcings("high").to_csv(inputs)

    logs = []
    for precision in ("32-true", "bf16-mixed"):
        keys = [*TINY, *CASES[case], "train.steps=2", f"trainer.precision={precision}"]
        cv.train(data, keys, inputs=inputs, out=tmp_path / precision)
        logs.append(pd.read_csv(tmp_path / precision / "metrics.csv").drop(columns="seconds"))
    pd.testing.assert_frame_equal(*logs, check_exact=True)

    if case != "masked":
        lead = "12h" if case in ("forecast", "ensemble") else None
        exact, low = (
            cv.evaluate(tmp_path / "32-true", data, lead=lead, inputs=inputs, precision=precision)
            for precision in ("float32", "bf16")
        )
        xr.testing.assert_equal(exact, low)
