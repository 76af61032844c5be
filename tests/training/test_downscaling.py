"""Downscaling: its pairs, its regression, and the laws that its output obeys."""

import copy
import signal
from types import SimpleNamespace

import lightning
import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn.functional import avg_pool2d

import climate_vit as cv
from climate_vit.channels import Channel
from climate_vit.data.assembly.coarsening import block_means
from climate_vit.errors import StoppedError
from climate_vit.grid import LatLonGrid
from climate_vit.model.step.bounds import Bounds
from climate_vit.model.weights.file import load_model
from climate_vit.tasks import estimator_of
from climate_vit.tasks.downscaling import regression
from climate_vit.tasks.downscaling.conservation import block_shares, conserved
from climate_vit.tasks.paired_samples import InputMaps
from climate_vit.times import Calendar
from climate_vit.training.configuration import compose_config
from climate_vit.training.train import run_training
from tests.atmosphere import GLOBE, atmosphere, saved
from tests.conftest import EXAMPLES, SPLIT, TINY

FINE = (np.arange(40.0, 52.0), np.arange(-6.0, 6.0))
HOUR = np.timedelta64(1, "h")
KEYS = [*TINY, *SPLIT, "task=downscale"]
QUICK = [*KEYS, "train.steps=2"]


@pytest.fixture(scope="module")
def fine():
    fields = atmosphere(("msl", "t2m"), FINE, times=120)
    rain = 1e-3 * np.maximum((101_000 - fields.msl) / 900, 0) ** 2
    return fields.assign(tp6h=rain.assign_attrs(units="m"))


@pytest.fixture(scope="module")
def members(fine, tmp_path_factory):
    keys = [*KEYS, "data.coarsen=3", "train.steps=12", "train.ensemble=true", "train.lr=0.03"]
    return cv.train(fine, keys, out=tmp_path_factory.mktemp("runs") / "members")


def coarse_of(fine):
    return fine.coarsen(latitude=2, longitude=2).mean(keep_attrs=True)


def maps_of(fields, channels):
    return np.stack([fields[channel.name].values for channel in channels], 1)


def inputs_of(model, fields, calendar="proleptic_gregorian"):
    card = model.stepper.card
    maps = maps_of(fields, card.pairing.channels)
    if card.pairing.coarsen:
        maps = block_means(maps, card.grid, card.pairing.coarsen)
    times = torch.tensor(Calendar().seconds(fields.time.values))
    return InputMaps(torch.tensor(maps)[:, None], times, Calendar(calendar))


def disturbed(model):
    """Its estimator, with random weights in place of those that hardly began to learn."""
    estimator = estimator_of(copy.deepcopy(model.stepper))
    generator = torch.Generator().manual_seed(0)
    for weight in estimator.stepper.network.parameters():
        weight.requires_grad_(False).add_(0.1 * torch.randn(weight.shape, generator=generator))
    return estimator


def test_members_differ_and_each_gives_the_input_back_when_coarsened(members, fine):
    estimator, inputs = disturbed(members), inputs_of(members, fine)
    one, other = (estimator(inputs, torch.full((120,), key))[:, 0].numpy() for key in (1, 2))
    assert (np.abs(one - other).max((0, 2, 3)) > [1, 0.01, 1e-6]).all()
    for maps in (one, other):
        np.testing.assert_allclose(block_means(maps, members.grid, 3), inputs.maps[:, 0], 2e-6)
        assert maps[:, 2].min() == 0


@pytest.mark.parametrize("calendar", ["proleptic_gregorian", "360_day"])
def test_a_warmer_input_warms_the_output_as_much_and_changes_nothing_else(members, fine, calendar):
    estimator, inputs = disturbed(members), inputs_of(members, fine, calendar)
    warming = torch.tensor([0.0, 4.0, 0.0])[:, None, None]
    century = 100 * 360 * 86400 if calendar == "360_day" else 0
    warmer = InputMaps(inputs.maps + warming, inputs.anchors + century, inputs.calendar)
    change = estimator(warmer) - estimator(inputs)
    assert ((change - warming).abs().amax((0, 1, 3, 4)) < torch.tensor([0.1, 1e-3, 1e-7])).all()


def test_a_missing_cell_in_a_fine_input_is_refused_and_not_averaged_over(members, fine):
    holed = fine.isel(time=slice(4)).copy(deep=True)
    holed.t2m[2, 5, 5] = np.nan
    with pytest.raises(cv.InputError, match="t2m"):
        members.predict(holed)


def test_two_records_pair_by_time_with_other_channels_a_mask_and_statics(fine, tmp_path, capsys):
    coarse = coarse_of(fine[["msl", "t2m"]]).isel(time=slice(8, None))
    coarse = coarse.assign(t850=coarse.t2m - 10).drop_vars("t2m")
    coarse.t850.attrs["units"] = "K"
    targets = fine[["t2m", "tp6h"]].isel(latitude=slice(1, 10), longitude=slice(2, 11))
    is_land = targets.longitude > -3
    orography = (100.0 * is_land * targets.latitude).T.assign_attrs(units="m**2 s**-2")
    targets = targets.where(is_land).assign(z=orography)
    model = cv.train(targets, QUICK, inputs=coarse, out=tmp_path / "run")
    said = capsys.readouterr().err
    assert "8 of the 120 times" in said
    assert len(model.stepper.card.statics) == 1
    estimator, inputs = disturbed(model), inputs_of(model, coarse)
    outputs = estimator(inputs)[:, 0].numpy()
    assert (np.isfinite(outputs) == is_land.values).all()
    assert np.nanmin(outputs[:, 1]) >= 0
    warmer = inputs._replace(maps=inputs.maps + torch.tensor([0.0, 4.0])[:, None, None])
    assert np.nanmax(np.abs(estimator(warmer)[:, 0, 0].numpy() - outputs[:, 0] - 4)) < 1e-3
    error = estimator.baseline("regression", inputs)[:, 0, 0].numpy() - targets.t2m.values[8:]
    assert np.nanstd(error) < 0.2 * targets.t2m.std("time").mean()
    assert estimator.baseline_channels("interpolation") == ()
    assert estimator.baseline("interpolation", inputs).isnan().all()


@pytest.mark.long
@pytest.mark.parametrize("name", ["auto", "vit", "aurora", "climax", "stormer", "causal"])
def test_every_untrained_network_leaves_the_regression(name, fine, tmp_path):
    keys = [*KEYS, f"model={name}", "train.steps=1", "train.lr=1e-12"]
    model = cv.train(fine[["t2m"]], keys, inputs=coarse_of(fine), out=tmp_path / "run")
    estimator, inputs = estimator_of(model.stepper), inputs_of(model, coarse_of(fine))
    with torch.no_grad():
        torch.testing.assert_close(estimator(inputs), estimator.baseline("regression", inputs))


def test_the_network_learns_what_no_regression_can(fine, tmp_path):
    keys = [*KEYS, "train.steps=50", "train.batch_size=8"]
    cv.train(fine[["tp6h"]], keys, inputs=coarse_of(fine[["msl"]]), out=tmp_path / "run")
    assert pd.read_csv(tmp_path / "run" / "metrics.csv").val_score.min() < 0.9


def test_a_forecaster_gives_its_backbone_and_a_plug_in_takes_its_place(run, fine, tmp_path):
    keys = [*SPLIT, "task=downscale", "data.coarsen=2", "train.steps=1", "train.lr=1e-9"]
    tuned = cv.train(fine[["t2m"]], [*keys, f"init={run}"], out=tmp_path / "tuned")
    before, after = (s.network.backbone.state_dict() for s in (load_model(run)[0], tuned.stepper))
    name = next(name for name in before if name.endswith("up.weight"))
    torch.testing.assert_close(after[name], before[name])
    cv.load_plugin(str(EXAMPLES / "unet.py"))
    plugged = cv.train(fine[["t2m"]], [*keys, "model=unet"], out=tmp_path / "unet")
    assert estimator_of(plugged.stepper)(inputs_of(plugged, fine)).isfinite().all()


@pytest.mark.long
def test_a_continued_run_equals_an_unbroken_one_and_needs_the_same_inputs(fine, tmp_path):
    class Interrupt(lightning.Callback):
        def on_train_batch_end(self, trainer, module, *_):
            if module.update == 3:
                signal.raise_signal(signal.SIGTERM)

    keys, coarse = [*KEYS, "train.steps=6"], coarse_of(fine)
    cv.train(fine, keys, inputs=coarse, out=tmp_path / "whole")
    with pytest.raises(StoppedError):
        run_training(fine, compose_config(keys), tmp_path / "run", (), [Interrupt()], coarse)
    with pytest.raises(cv.InputError, match="other data"):
        cv.train(fine, keys, inputs=coarse.assign(t2m=coarse.t2m + 1), out=tmp_path / "run")
    cv.train(fine, keys, inputs=coarse, out=tmp_path / "run")
    logs = [pd.read_csv(tmp_path / name / "metrics.csv") for name in ("whole", "run")]
    pd.testing.assert_frame_equal(*(log.drop(columns="seconds") for log in logs))


@pytest.mark.long
def test_two_devices_learn_what_one_does(fine, tmp_path):
    path, keys = saved(fine, tmp_path / "fine.nc"), [*KEYS, "data.coarsen=3", "train.steps=6"]
    for count in (1, 2):
        cv.train(path, [*keys, f"trainer.devices={count}"], out=tmp_path / str(count))
    scores = [pd.read_csv(tmp_path / name / "metrics.csv").val_score.dropna() for name in "12"]
    np.testing.assert_allclose(*scores, rtol=1e-3)


def test_a_further_dataset_has_its_own_grid_and_regression(fine, tmp_path):
    globe = atmosphere(("t2m",), GLOBE, times=120)
    cv.train(fine, [*QUICK, "data.coarsen=3"], also=[(globe, [])], out=tmp_path / "run")
    grids = [stepper.card.pairing.grid.shape for stepper in load_model(tmp_path / "run")]
    assert grids == [(4, 4), (4, 8)]


def test_a_dry_run_names_the_inputs_and_counts_their_array(fine):
    plan = cv.plan_training(fine, [*QUICK, "data.coarsen=3"])
    assert "msl, t2m, tp6h on 4x4" in str(plan)
    assert plan.cache_disk == 4 * 96 * 3 * (12 * 12 + 4 * 4)


@pytest.mark.parametrize(
    ("keys", "change", "words"),
    [
        (["task=downscale"], None, "has none"),
        (["task=downscale", "data.coarsen=2"], lambda c: c, "has two"),
        (["task=downscale", "data.coarsen=1"], None, "2 or more"),
        (["task=downscale", "data.coarsen=7"], None, "2 x 2 blocks"),
        (["data.coarsen=2"], None, "it is for task=downscale"),
        ([], lambda c: c, "task=downscale"),
        (["task=downscale"], lambda c: c.isel(latitude=slice(3)), "does not include all"),
        (["task=downscale"], lambda c: c.assign_coords(time=c.time + HOUR), "No time of"),
        (["task=downscale", "data.input_variables=[z500]"], lambda c: c, "no channel 'z500'"),
        (["task=downscale", "data.forcings=[msl]"], lambda c: c, "data.input_variables"),
        (["task=downscale", "data.input_step=6h"], lambda c: c, "task=interpolate"),
        (["task=downscale", "model.history=2"], lambda c: c, "model.history"),
        (["task=downscale", "train.rollout=2"], lambda c: c, "train.rollout"),
        (["task=downscale", "train.val_steps=2"], lambda c: c, "train.val_steps"),
    ],
)
def test_a_mistake_is_named(fine, keys, change, words):
    with pytest.raises(cv.InputError, match=words):
        cv.plan_training(fine, keys, inputs=change and change(coarse_of(fine)))


@given(seed=st.integers(0, 1000), limits=st.sampled_from([[], [0.0], [0.0, 1.0]]))
def test_conservation_keeps_the_bounds_and_leaves_what_conserves_already(seed, limits):
    generator = torch.Generator().manual_seed(seed)
    truth, areas = (torch.rand(n, 1, 4, 6, generator=generator) for n in (3, 1))
    truth, areas = (3 * truth - 1.5).clamp(0, 1), areas[0] * (areas[0] > 0.1)
    card = SimpleNamespace(limits={"x": limits})
    bounds, shares = Bounds(card, [Channel("x")]), block_shares(areas, 2)

    def means_of(maps):
        return avg_pool2d(maps * areas, 2) / avg_pool2d(areas, 2)

    found = conserved(torch.randn(3, 1, 4, 6, generator=generator), means_of(truth), shares, bounds)
    torch.testing.assert_close(means_of(found), means_of(truth))
    torch.testing.assert_close(bounds(found.clone()), found)
    again = conserved(truth, means_of(truth), shares, bounds)
    torch.testing.assert_close(again * areas, truth * areas)


def test_tiles_find_a_local_law_across_the_seam_of_a_globe(monkeypatch):
    monkeypatch.setattr(regression, "_SUMS_AT_ONCE", 5000)
    grid = LatLonGrid(np.arange(-65.0, 70, 10), np.arange(0.0, 360, 10))
    tiling = regression.tiling_of(grid.coarsened(2), grid, window=25)
    maps = torch.randn(300, 1, 7, 18, generator=torch.Generator().manual_seed(0))
    targets = (maps.roll(1, -1) - 2 * maps).repeat_interleave(2, -1).repeat_interleave(2, -2)
    parts = maps, torch.ones(300, 1), targets
    train, val = ([[part[rows] for part in parts]] for rows in (slice(200), slice(200, None)))
    fitted = regression.fit_weights(train.__iter__, val.__iter__, tiling)
    assert len(tiling.windows) > 1
    found = regression.regressed(*parts[:2], tiling, fitted, grid)
    torch.testing.assert_close(found, targets, atol=1e-3, rtol=0)


def test_where_one_regression_is_too_large_each_output_reads_its_own_input(
    fine, tmp_path, monkeypatch
):
    monkeypatch.setattr(regression, "_MOST_WEIGHTS", 1000)
    coarse = coarse_of(fine[["msl", "t2m"]])
    model = cv.train(fine, QUICK, inputs=coarse, out=tmp_path / "run")
    estimator, inputs = estimator_of(model.stepper), inputs_of(model, coarse)
    guess = estimator.first_guess(inputs)
    other = inputs._replace(maps=inputs.maps * torch.tensor([1.01, 1.0])[:, None, None])
    assert (estimator.first_guess(other) != guess).any((0, 1, 3, 4)).tolist() == [True, False, True]
    assert np.std(guess[:, 0, 1].numpy() - fine.t2m.values) < 0.3


def test_the_regression_of_a_large_grid_grows_no_faster_than_the_grid():
    globe = LatLonGrid(np.linspace(-89.875, 89.875, 720), np.arange(0, 360, 0.25))
    tiling = regression.tiling_of(globe.coarsened(4), globe, regression.window_size(1, 1, globe))
    assert tiling.windows.shape[1] * tiling.cells.numel() <= 2**25
    assert len(tiling.cells.unique()) == globe.size


@pytest.mark.long
def test_the_baselines_have_their_known_scores_on_europe(real_data, tmp_path):
    split = ["data.train=1950/2020", "data.val=2021", "data.test=2022"]
    keys = [*TINY, *split, "task=downscale", "data.coarsen=3", "train.steps=1"]
    model = cv.train(real_data / "era5-europe", keys, out=tmp_path / "run")
    truth = cv.open_fields(real_data / "era5-europe").sel(time="2022").isel(longitude=slice(30))
    estimator, inputs = estimator_of(model.stepper), inputs_of(model, truth)
    known = {
        "interpolation": (84, 2.039),
        "bias_corrected": (74.5, 1.03),
        "regression": (37.8, 0.754),
    }
    for name, scores in known.items():
        error = estimator.baseline(name, inputs)[:, 0].numpy() - maps_of(
            truth, estimator.card.channels
        )
        found = np.sqrt((error**2 * model.grid.areas).mean((0, 2, 3)))
        np.testing.assert_allclose(found, scores, rtol=0.005)
