"""Every fast path equals the plain one."""

import json
import shutil

import pytest
import torch
from torch.nn.functional import scaled_dot_product_attention

import climate_vit as cv
from climate_vit.benchmark import meters, published_aurora, suite
from climate_vit.benchmark.meters import operation_counter, peak_memory
from climate_vit.benchmark.workload import Workload
from climate_vit.model.network.attention import plain_attention
from climate_vit.options.training_keys import Recipe
from climate_vit.times import Calendar
from climate_vit.training.optimisation import acceleration
from tests.conftest import TINY
from tests.model.networks import NETWORKS, history_for, stepper_of


def gradients(model, steps=2, **keys):
    stepper = stepper_of(model=model, depth=2).train()
    acceleration.accelerate(stepper, Recipe(None, 1, 2, 1, 2, 1.0, 1, 1, **keys))
    states = stepper.rollout(history_for(stepper), torch.zeros(2, dtype=int), steps, Calendar())
    sum(state.square().mean() for state in states).backward()
    return torch.cat([p.grad.flatten() for p in stepper.parameters() if p.grad is not None])


@pytest.mark.parametrize("model", NETWORKS)
def test_recomputing_activations_changes_no_gradient(model):
    torch.testing.assert_close(gradients(model, recompute=True), gradients(model))


@pytest.mark.long
@pytest.mark.skipif(not shutil.which("g++"), reason="torch.compile needs a C++ compiler")
def test_compiling_changes_no_gradient(recwarn):
    compiled, plain = gradients("auto", 1, compile=True, recompute=True), gradients("auto", 1)
    assert not [each for each in recwarn if "complex" in str(each.message)]
    assert acceleration._can_compile("cpu")
    assert (compiled - plain).norm() < 1e-4 * plain.norm()


@pytest.mark.parametrize("keys", [9, 600])
@pytest.mark.parametrize("masked", [False, True])
def test_plain_attention_equals_the_fused_kernel(keys, masked):
    torch.manual_seed(0)
    parts = torch.randn(3, 3, 4, keys, 8, requires_grad=True)
    mask = torch.rand(3, 1, 1, keys) > 0.3 if masked else None
    results = [f(*parts, mask) for f in (plain_attention, scaled_dot_product_attention)]
    torch.testing.assert_close(*results)
    torch.testing.assert_close(*(torch.autograd.grad(r.square().sum(), parts) for r in results))


@pytest.mark.parametrize("model", NETWORKS)
def test_bf16_gradients_point_where_float32_ones_do(model):
    with torch.autocast("cpu", torch.bfloat16):
        low = gradients(model, 1)
    assert torch.cosine_similarity(low, gradients(model, 1), 0) > 0.99


def test_without_a_compiler_training_runs(monkeypatch, capsys):
    def refuse(*_, **__):
        raise RuntimeError("No working C++ compiler found")

    monkeypatch.setattr(torch, "compile", refuse)
    monkeypatch.setattr(acceleration, "_can_compile", acceleration._can_compile.__wrapped__)
    assert torch.equal(gradients("vit", compile=True), gradients("vit"))
    assert "without train.compile" in capsys.readouterr().err


def test_tensorboard_gets_the_log(weather, tmp_path):
    cv.train(weather, [*TINY, "train.steps=2", "trainer.logger=tensorboard"], out=tmp_path)
    assert b"val_score" in b"".join(path.read_bytes() for path in tmp_path.rglob("events.*"))


def test_the_meters_count_what_is_known():
    with peak_memory(torch.device("cpu")) as peak:
        for _ in range(3):
            torch.empty(10**6)
    with operation_counter() as counter:
        scaled_dot_product_attention(*torch.ones(3, 1, 2, 16, 8))
    assert peak.size == pytest.approx(4e6, rel=0.01)
    assert counter.get_total_flops() == 2 * 2 * (2 * 16 * 16 * 8)


def test_the_benchmark_measures_a_model_beside_its_baselines(command, tmp_path, monkeypatch):
    monkeypatch.setattr(suite, "STANDARD", Workload(2, 8, 16, 2, 32, 1, 2, 2))
    monkeypatch.setattr(meters, "_PEAK_SECONDS", 0)
    flags = "--models=stormer", "--repeats=1", "--device=cpu"
    result = command("benchmark", *flags, "--out", tmp_path / "b.json")
    figures = json.loads((tmp_path / "b.json").read_text())
    assert "stormer" in result.out
    assert figures["versions"]["torch"]
    assert all(value > 0 for value in figures["models"]["stormer"].values())
    assert figures["models"]["stormer"]["unfolded_memory_ratio"] > 1
    assert figures["models"]["stormer"]["tenfold_lead_memory_ratio"] < 1.2


@pytest.mark.long
def test_the_benchmark_sets_aurora_beside_its_authors_package(command, tmp_path, monkeypatch):
    pytest.importorskip("aurora")
    monkeypatch.setattr(published_aurora, "COMPARED_GRID", (33, 64))
    monkeypatch.setattr(published_aurora, "FULL_GRID", (33, 64))
    monkeypatch.setattr(published_aurora, "_STANDARD", "aurora-0.25-small")
    flags = "--models=aurora_original", "--full-size", "--repeats=1", "--device=cpu"
    result = command("benchmark", *flags, "--out", tmp_path / "b.json")
    figures = json.loads((tmp_path / "b.json").read_text())
    assert "of microsoft-aurora's" in result.out
    assert all(1 < size < 100 for size in figures["aurora_original"]["working_mb"].values())
    # The small size has 113 M weights, and bf16 adds a copy of half their size.
    assert 452 < figures["aurora_full_size"]["small_float32_mb"] < 600
    assert 452 < figures["aurora_full_size"]["standard_bf16_counted_mb"] < 800
