"""Write `version-1.zip`: small models, runs, forecasts and scores of format version 1.

It runs on the code of commit 8592f15 alone:

    git archive 8592f15 --prefix=released/ | tar -x -C /tmp
    PYTHONPATH=/tmp/released python -P tests/released/write_version_1.py
"""

import json
import os
import shutil
import signal
from contextlib import suppress
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import numpy as np
from climate_vit.training.objective import Objective

import climate_vit as cv
from climate_vit.errors import StoppedError
from tests.atmosphere import atmosphere

KINDS = ("auto", "vit", "swin", "climax", "stormer", "aurora", "causal", "encoder_decoder")
SMALL = ["model.width=8", "model.depth=3", "model.heads=2", "model.patch_size=2"]
COMMON = [
    *("train.batch_size=2", "train.steps=10", "train.lr=0.02", "trainer.precision=32-true"),
    *("data.train=2020-01-01/2020-01-11", "data.val=2020-01-12/2020-01-16"),
]
FEWER = "data.variables=[msl,tp,z500,z850]"
MODELS = {
    **{kind: [*SMALL, FEWER, f"model={kind}"] for kind in KINDS},
    "seasons": [*SMALL, "model.season=true"],
    "ensemble": [*SMALL, "train.ensemble=true"],
    "decoder": ["init=auto", "train.tune=decoder"],
}
UNFINISHED = {
    "half": SMALL,
    "half-climax": [*SMALL, "model=climax"],
    "half-lora": ["init=stormer", "train.tune=lora"],
    "half-replay": [*SMALL, "train.rollout=3", "train.replay=4", "train.one_step_share=0.2"],
    "half-two-sets": [*SMALL, "also=[{paths:data.nc,variables:[msl]}]"],
}
START, LEAD = "2020-01-17T12", "3d"


def write_data():
    grid = np.linspace(-60, 60, 5), np.arange(0.0, 360.0, 45.0)
    data = atmosphere(("msl", "sst", "z500", "z850"), grid, times=84)
    wave = (data.msl.values - 101_000) / 900
    data["tp"] = data.msl.dims, 0.002 * wave.clip(0) ** 3, {"units": "m"}
    data["lsm"] = data.msl.dims[1:], (wave[0] > 0).astype("f4"), {"units": "1"}
    data["sst"][:, :2, :3] = np.nan
    data.assign_attrs(simulated="true").to_netcdf("data.nc")


def finish(name, keys):
    cv.train("data.nc", [*COMMON, *keys], out=name).rollout_to(f"{name}.nc", "data.nc", START, LEAD)


def stop_half_way(name, keys):
    calls, forward = count(1), Objective.forward

    def stopping(*arguments):
        if next(calls) == 5:
            signal.raise_signal(signal.SIGTERM)
        return forward(*arguments)

    with patch.object(Objective, "forward", stopping), suppress(StoppedError):
        cv.train("data.nc", [*COMMON, *keys], out=name)


def write_all():
    write_data()
    for name, keys in (MODELS | UNFINISHED).items():
        finish(name, keys)
    for name, keys in UNFINISHED.items():
        shutil.rmtree(name)
        stop_half_way(name, keys)
        for older in sorted(Path(name).glob("checkpoints/*.pt"))[:-1]:
            older.unlink()
    cv.evaluate("ensemble.nc", "data.nc", out="scores")
    finished = [path for name in MODELS for path in Path(name).glob("checkpoints/*.pt")]
    for path in (
        *finished,
        *(p for kind in ("png", "pdf", "html") for p in Path().rglob(f"*.{kind}")),
    ):
        path.unlink()
    keys = {name: [*COMMON, *keys] for name, keys in (MODELS | UNFINISHED).items()}
    Path("keys.json").write_text(json.dumps(keys))


if __name__ == "__main__":
    archive = Path(__file__).resolve().with_name("version-1")
    with TemporaryDirectory() as folder:
        os.chdir(folder)
        write_all()
        shutil.make_archive(str(archive), "zip")
