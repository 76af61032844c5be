import copy
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from climate_vit.benchmark.unfolded import unfold
from climate_vit.channels import Channel
from climate_vit.grid import CurvilinearGrid, LatLonGrid
from climate_vit.model.architecture import Architecture
from climate_vit.model.network import fourier
from climate_vit.model.network.transformer import Transformer
from climate_vit.model.step import leads
from climate_vit.model.weights.transfer import carry_weights
from climate_vit.times import HOUR, Calendar
from climate_vit.training.optimisation.lora import LowRank, add_lora, merged
from tests.model.networks import (
    NETWORKS,
    UPPER,
    first_step,
    grid_of,
    history_for,
    keys_of,
    randomised,
    stepper_of,
)

STEP = torch.tensor([6 * HOUR] * 2)
LEVELS = (50, 100, 150, 200, 250, 300, 400, 500, 600, 700, 850, 925, 1000)


@pytest.mark.parametrize("model", ["climax", "stormer"])
def test_the_folded_aggregation_has_the_outputs_and_gradients_of_the_plain_one(model):
    folded = stepper_of(model=model, channels=UPPER).double()
    plain, history = copy.deepcopy(folded), history_for(folded).double()
    unfold(plain)
    results = []
    for stepper in (folded, plain):
        state = first_step(stepper, history)
        state.square().sum().backward()
        results.append({"state": state} | {n: p.grad for n, p in stepper.named_parameters()})
    assert results[0]["network.embedding.to_key.weight"].abs().max() > 1e-6
    torch.testing.assert_close(*results, atol=1e-10, rtol=1e-10)


@pytest.mark.parametrize("model", ["causal", "encoder_decoder"])
def test_no_position_sees_a_later_state(model):
    stepper = stepper_of(model=model, context=3)
    states = torch.randn(2, 6, 2, 7, 12, requires_grad=True)
    outputs = stepper(states, 6 * STEP, STEP, Calendar())
    assert outputs.shape[1] >= 3
    for back in range(1, outputs.shape[1] + 1):
        (gradient,) = torch.autograd.grad(outputs[:, -back].sum(), states, retain_graph=True)
        seen = gradient.abs().sum((0, 2, 3, 4)).nonzero()[:, 0]
        assert seen.max() == 6 - back
        assert seen.min() <= max(6 - back - 3, 0)


@pytest.mark.parametrize(("model", "steps"), [("causal", 7), ("encoder_decoder", 3)])
def test_a_cached_rollout_equals_an_uncached_one(model, steps):
    stepper = stepper_of(model=model, context=3)
    states = history_for(stepper)
    for lead, cached in enumerate(stepper.rollout(states, 0 * STEP, steps, Calendar()), 1):
        uncached = stepper(states, lead * STEP, STEP, Calendar())[:, -1:]
        torch.testing.assert_close(cached, uncached[:, 0], atol=1e-4, rtol=1e-4)
        states = torch.cat([states, uncached], 1)


@given(st.sampled_from(NETWORKS), st.permutations(range(len(UPPER))))
def test_reordering_channels_and_levels_changes_nothing(model, order):
    stepper = stepper_of(model=model, channels=UPPER)
    other = stepper_of(model=model, channels=[UPPER[n] for n in order], random=False)
    account = carry_weights([stepper], other)
    assert not account.new
    assert not account.unused
    history = history_for(stepper)
    expected = first_step(stepper, history)[:, order]
    torch.testing.assert_close(first_step(other, history[:, :, order]), expected, atol=1e-4, rtol=0)


@pytest.mark.parametrize("model", NETWORKS)
def test_fresh_lora_changes_nothing_and_merged_equals_unmerged(model):
    stepper = stepper_of(model=model)
    history = history_for(stepper)
    before = first_step(stepper, history)
    add_lora(stepper, 2)
    assert torch.equal(first_step(stepper, history), before)
    for layer in stepper.modules():
        if isinstance(layer, LowRank):
            layer.up.data.normal_(std=0.3)
    adapted, (plain,) = first_step(stepper, history), merged([stepper])
    assert (adapted - before).abs().max() > 1e-3
    assert not any(isinstance(layer, LowRank) for layer in plain.modules())
    torch.testing.assert_close(first_step(plain, history), adapted, atol=1e-4, rtol=0)


def test_equal_step_sequences_are_averaged_where_they_reach():
    stepper = stepper_of(model="stormer")
    history = history_for(stepper)
    states = list(leads.forecasts(stepper, history, 0 * STEP, 4, Calendar()))
    ends = [
        list(stepper.rollout(history, 0 * STEP, 4 // n, Calendar(), n * STEP)) for n in (1, 2, 4)
    ]
    torch.testing.assert_close(states[2], ends[0][2])
    torch.testing.assert_close(states[3], sum(run[-1] for run in ends) / 3)


def test_every_mixed_sequence_sums_to_its_lead():
    """With a network that adds its interval, in steps, to the state."""
    stepper = stepper_of(model="stormer", random=False)
    stepper.denormaliser.units[:] = torch.tensor([[1.0], [2.0], [4.0]])
    for bias in stepper.network.head.outputs.biases.parameters():
        bias.data.fill_(1)
    by_lead = leads.mixed_ends(stepper, 0 * history_for(stepper), 0 * STEP, 17, Calendar())
    assert [set(torch.stack(ends).unique().tolist()) for ends in by_lead] == [
        {lead} for lead in range(1, 18)
    ]


def test_the_best_mixed_sequences_are_the_ones_averaged():
    stepper = randomised(stepper_of(model="stormer"))
    stepper.card = replace(stepper.card, ranking=[[0, 1]])
    arguments = stepper, history_for(stepper), 0 * STEP, 7, Calendar()
    *_, ends = leads.mixed_ends(*arguments)
    *_, state = leads.forecasts(*arguments, combine="mixed")
    assert not torch.allclose(ends[0], ends[1])
    torch.testing.assert_close(state, (ends[0] + ends[1]) / 2)


@pytest.mark.parametrize(
    ("model", "millions"),
    # Aurora's "1.3 B" is rounded from 1.26 B.
    [("climax_published", 108.1), ("aurora_small", 113), ("aurora_standard", 1256)],
)
def test_presets_have_their_published_size(model, millions):
    upper = [Channel(name, level) for name in "zuvtq" for level in LEVELS]
    channels = [*map(Channel, ("t2m", "u10", "v10", "msl")), *upper]
    grid, statics = grid_of(32, 64, True), list(map(Channel, ("lsm", "orography", "slt")))
    architecture = Architecture.of(keys_of(model))
    card = replace(
        stepper_of().card,
        architecture=architecture,
        grid=grid,
        channels=tuple(channels[: 45 if "climax" in model else None]),
        statics=tuple(statics),
    )
    with torch.device("meta"):
        network = Transformer(card)
    count = sum(parameter.numel() for parameter in network.parameters())
    assert count / 1e6 == pytest.approx(millions, rel=0.005)


@pytest.mark.parametrize("patch_codes", [fourier.patch_codes, fourier.published_patch_codes])
def test_auroras_patch_has_its_place_and_size_whatever_kind_its_grid_is(patch_codes, monkeypatch):
    plain = LatLonGrid(np.arange(48, 52, 0.5), np.arange(177, 182, 0.5))
    curvilinear = CurvilinearGrid(*np.broadcast_arrays(*plain.places))
    rows, coded = np.arange(8)[::-1].reshape(2, 4), []
    code = fourier.code
    monkeypatch.setattr(fourier, "code", lambda x, *rest: coded.append(x) or code(x, *rest))
    for grid in (plain, curvilinear):
        patch_codes(grid, rows, 8)
    np.testing.assert_allclose(coded[3:], [np.asarray(each) for each in coded[:3]], rtol=1e-3)
