"""The rules that size a run hold from a small region to 69 channels at 0.25 degrees."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import climate_vit as cv
from climate_vit.benchmark.meters import peak_memory
from climate_vit.channels import Channel
from climate_vit.data.assembly.dataset import GriddedDataset
from climate_vit.model.step.climatology import term_count
from climate_vit.times import DAY, HOUR, MINUTE, Calendar
from climate_vit.training.configuration import compose_config
from climate_vit.training.loop.module import TrainingModule
from climate_vit.training.runs import dry_run
from climate_vit.training.sizing import climate_rules
from climate_vit.training.sizing.network_rules import choose_architecture
from climate_vit.training.sizing.problem import Machine, Problem
from climate_vit.training.sizing.recipe_rules import LongestRuns, choose_recipe
from tests.atmosphere import atmosphere
from tests.conftest import SPLIT, TINY
from tests.model.networks import grid_of, stepper_of

AUTO = compose_config([])
CPU, GPU = Machine(6e10, 1536, 400, 0), Machine(3e13, 16384, 4096, 4, 1, 1e9, 6e10)
SHAPES = st.sampled_from([(21, 31), (32, 64), (121, 240), (721, 1440)])


def channels_of(count):
    return [Channel(f"c{n}", None if n < 4 else 500.0) for n in range(count)]


def sized(shape, count, times, machine, time, step=6 * HOUR):
    problem = Problem(grid_of(*shape, shape[0] > 21), channels_of(count), times, step, 20, machine)
    keys = AUTO["train"] | {"time": time}
    architecture = choose_architecture(problem, AUTO["model"], keys)
    return problem, architecture, *choose_recipe(problem, architecture, keys, LongestRuns(20, 20))


@given(
    SHAPES,
    st.integers(1, 70),
    st.sampled_from([HOUR, 6 * HOUR, DAY]),
    st.integers(70, 40 * 365),
    st.integers(MINUTE, DAY),
    st.sampled_from([CPU, GPU]),
)
def test_any_problem_gets_a_recipe_and_more_time_no_smaller_network(
    shape, count, step, days, time, machine
):
    problem, short, recipe, notes = sized(shape, count, days * DAY // step, machine, time, step)
    assert short.width <= sized(shape, count, days * DAY // step, machine, 3 * time, step)[1].width
    assert max(recipe.rollout, recipe.val_steps, recipe.blend_steps) <= 20
    assert count * short.patch_size**2 <= 48 * short.width
    assert recipe.lr * recipe.path_lr_share * short.path_inputs < 1.4
    fits = problem.rollout_bytes(short, recipe.rollout) <= machine.memory
    assert fits or recipe.rollout == 1
    assert (recipe.rollout < 3) <= any("train.rollout" in note for note in notes)


@pytest.mark.parametrize(("width", "depth"), [(32, 3), (64, 3), (100, 4), (256, 6)])
def test_a_given_width_gets_no_more_blocks_than_suit_it(width, depth):
    problem, *_ = sized((32, 64), 38, 54_000, GPU, HOUR)
    keys = AUTO["train"] | {"steps": 100_000}
    assert choose_architecture(problem, AUTO["model"] | {"width": width}, keys).depth == depth


def test_strong_decay_is_kept_to_the_runs_in_which_it_was_measured():
    *_, minutes, silence = sized((73, 144), 1, 276, CPU, 10 * MINUTE)
    *_, hours, notes = sized((32, 64), 38, 54_000, GPU, 12 * HOUR)
    assert (minutes.weight_decay, silence) == (2, [])
    assert hours.weight_decay == 0.1
    assert "train.weight_decay is held to 0.1" in notes[-1]


def test_decay_rises_after_fewer_passes_than_in_a_plain_vit():
    machine = Machine(4e10, 1536, 400, 0)
    assert sized((21, 31), 2, 30_684, machine, MINUTE)[2].weight_decay == 0.05
    problem, _, recipe, _ = sized((21, 31), 2, 30_684, machine, 10 * MINUTE)
    assert recipe.weight_decay == 0.25
    keys = AUTO["train"] | {"time": 10 * MINUTE}
    plain = choose_architecture(problem, compose_config(["model=vit"])["model"], keys)
    assert choose_recipe(problem, plain, keys, LongestRuns(20, 20))[0].weight_decay == 0.05


@given(SHAPES, st.integers(1, 200), st.booleans())
def test_every_channel_keeps_a_cycle_in_bounded_room(shape, count, season):
    card = stepper_of(model="auto", season=season, random=False).card
    card = replace(card, grid=grid_of(*shape, True), channels=tuple(channels_of(count)))
    coarsening = climate_rules.choose_coarsening(card)
    cells = sum(card.grid.size / coarsening.get(c.name, 1) ** 2 for c in card.channels)
    assert 4 * term_count(card) * cells < 7.1e8
    assert not any(channel.name in coarsening for channel in card.channels[:4])
    notes = climate_rules.climate_notes(replace(card, coarsening=coarsening), 10, HOUR)
    assert bool(notes) == bool(coarsening)


@pytest.mark.long
def test_a_coarse_cycle_follows_the_sun_round_the_globe_and_is_announced(
    tmp_path, monkeypatch, capsys
):
    monkeypatch.setattr(climate_rules, "_MOST_UPPER_VALUES", 1500)
    grid = np.linspace(-90, 90, 37), np.arange(0.0, 360.0, 5.0)
    data = atmosphere(("t2m", "t850"), grid, times=120)
    hours = np.arange(120)[:, None, None] * np.pi / 2
    cycle = 3 * np.cos(np.deg2rad(grid[1]) + hours) * np.cos(np.deg2rad(grid[0]))[:, None]
    data["t2m"][:] = data["t850"][:] = 280 + cycle
    data["t850"][:, 20:22, 7:9] = np.nan
    keys = [*SPLIT, "train.steps=1", "train.val_starts=1", "train.blend_steps=0", "train.rollout=1"]
    model = cv.train(data, [*TINY, *keys], out=tmp_path / "run")
    assert "the cycle of t850 is kept on blocks of 3x3 cells" in capsys.readouterr().err
    assert model.stepper.climatology.cycles["t850"].shape == (5, 13, 24)
    tuned = cv.train(
        data, [*keys, f"init={tmp_path / 'run'}", "data.region=[-30,30,-60,10]"], out=tmp_path / "b"
    )
    for each, expected in ((model, cycle), (tuned, np.roll(cycle, 12, 2)[:, 12:25, :15])):
        fitted = each.stepper.normal(6 * HOUR * torch.arange(4), Calendar()).numpy()
        errors = (fitted - 280 - expected[:4, None]) * each.stepper.valid.numpy()
        assert abs(errors).max() < 0.35
        assert errors.std() < 0.1 * expected.std()


def test_working_on_a_few_channels_at_a_time_changes_no_forecast(model, weather, monkeypatch):
    whole = model.rollout(weather, lead="5d")
    monkeypatch.setattr("climate_vit.model.columns._VALUES_AT_ONCE", 1)
    np.testing.assert_allclose(model.rollout(weather, lead="5d").msl, whole.msl, rtol=1e-6)


@pytest.mark.parametrize(
    "keys",
    [
        [],
        [
            "model=causal",
            "train.ensemble=true",
            "train.recompute=true",
            "data.forcings=[t2m]",
        ],
    ],
)
@pytest.mark.long
def test_a_dry_run_reads_and_writes_nothing_and_counts_the_tensors_of_the_real_one(
    command, weather_file, tmp_path, monkeypatch, keys
):
    keys = [
        *TINY,
        *SPLIT,
        *keys,
        "train.steps=1",
        "train.rollout=2",
        "train.blend_steps=0",
        "trainer.precision=32-true",
    ]
    counted, measured, footprint, rehearse = [], [], dry_run.footprint, TrainingModule.rehearse

    def counting(*arguments, **options):
        counted.append(footprint(*arguments, **options))
        return counted[-1]

    def measuring(*arguments):
        arguments[0].muon.allocate()
        with peak_memory(torch.device("cpu")) as peak:
            rehearse(*arguments)
        measured.append(peak.size)

    monkeypatch.setenv("CLIMATE_VIT_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(dry_run, "footprint", counting)
    monkeypatch.setattr(TrainingModule, "rehearse", measuring)
    with monkeypatch.context() as patch:
        patch.setattr(GriddedDataset, "blocks", lambda *_: pytest.fail("a value was read"))
        result = command("train", weather_file, *keys, "--dry-run", "--out", tmp_path / "run")
    assert not list(tmp_path.iterdir())
    lines = dict(line.split(None, 1) for line in result.out.splitlines())
    assert (lines["Updates"], lines["Transfer"]) == ("1", "none")
    assert lines["Disk"].startswith(f"{4 * 96 * 4 * 11 * 13 / 1000:.1f} kB")
    real = command("train", weather_file, *keys, "--out", tmp_path / "run")
    assert lines["Model"] in real.err
    assert counted[0].peak_bytes - counted[0].batch_bytes == pytest.approx(measured[0], rel=0.2)
    assert cv.plan_training(weather_file, keys[:-1]).cache_disk == 0


@pytest.mark.parametrize(
    ("keys", "parts"),
    [
        ([], ("pooled", "local", "stencil", 0, True)),
        (["model.mlp=plain"], ("pooled", "plain", "stencil", 0, True)),
        (["model.backbone=swin"], ("swin", "local", "stencil", 0, True)),
        (["model.overlap=2"], ("pooled", "local", "stencil", 2, True)),
        (["model.head=increment"], ("pooled", "local", "increment", 0, True)),
        (["model=vit"], ("vit", "plain", "increment", 0, False)),
        (["model=stormer"], ("vit", "plain", "modulated", 0, False)),
    ],
)
def test_a_key_changes_only_the_part_that_it_names(keys, parts):
    problem = Problem(grid_of(48, 96, True), channels_of(20), 3000, 6 * HOUR, 20, CPU)
    config = compose_config(keys)
    a = choose_architecture(problem, config["model"], config["train"])
    assert (a.backbone, a.mlp, a.head, a.overlap, a.zonal_inputs) == parts
    assert a.mirror == a.zonal_inputs


def test_an_ensemble_is_calibrated_on_more_starts_than_it_is_validated_on():
    problem, single, plain, _ = sized((48, 96), 28, 3000, CPU, 10 * MINUTE)

    def starts(**keys):
        keys = AUTO["train"] | {"time": 10 * MINUTE} | keys
        recipe, _ = choose_recipe(problem, replace(single, noise=8), keys, LongestRuns(28, 28))
        return recipe.val_starts, recipe.blend_starts

    assert plain.blend_starts == plain.val_starts
    assert starts()[1] >= 3 * starts()[0]
    assert starts(val_starts=3) == (3, 3)
    assert starts(val_starts=3, blend_starts=7) == (3, 7)


def test_only_a_globe_with_many_channels_trains_on_rollouts_of_two_days():
    problems = ((48, 96), 28), ((48, 96), 2), ((21, 31), 28)
    rollouts = [sized(*each, 3000, CPU, 10 * MINUTE)[2].rollout for each in problems]
    assert rollouts == [8, 6, 6]
