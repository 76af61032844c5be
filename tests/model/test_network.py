import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from climate_vit.model.network.attention_maps import attention_maps
from climate_vit.model.network.clock import Clock
from climate_vit.model.network.patches import Lattice, Patches
from climate_vit.model.network.windows import Windows
from climate_vit.times import Calendar
from tests.model.networks import NETWORKS, UPPER, first_step, grid_of, history_for, stepper_of

BACKBONES = ["vit", "swin", "pooled"]


@given(
    st.integers(1, 23),
    st.integers(3, 33),
    st.booleans(),
    st.sampled_from(NETWORKS),
    st.integers(1, 5),
    st.sampled_from(["sincos", "learned", "rotary"]),
)
def test_any_grid_comes_out_as_it_went_in(rows, columns, periodic, model, patch_size, position):
    keys = {"model": model, "patch_size": patch_size + (model == "aurora")}
    keys["positions"] = (position,)
    stepper = stepper_of(rows, columns, periodic, **keys)
    state = first_step(stepper, history_for(stepper))
    assert state.shape == (2, 2, rows, columns)
    assert state.isfinite().all()


@given(st.integers(1, 12), st.integers(1, 12), st.integers(1, 5), st.booleans())
def test_joining_undoes_cutting(rows, columns, size, periodic):
    patches = Patches(Lattice(rows, columns, columns if periodic else None), size)
    cells = torch.randn(2, rows * columns, 3)
    shift = size // 2 if periodic else 0
    assert torch.equal(patches.join(patches.cut(cells, shift).flatten(2), shift), cells)
    rolled = cells.unflatten(1, (rows, columns)).roll(shift, 2).flatten(1, 2)
    assert torch.equal(patches.cut(cells, shift), patches.cut(rolled))


@pytest.mark.parametrize("model", sorted({*NETWORKS} - {"climax", "aurora"}))
def test_the_untrained_model_is_persistence_of_the_anomaly(model):
    stepper = stepper_of(random=False, model=model, damping=False)
    history = history_for(stepper)
    before, after = stepper.normal(torch.tensor([0, stepper.card.step]), Calendar())
    assert torch.equal(before, after) == (model not in ("auto", "local"))
    torch.testing.assert_close(first_step(stepper, history) - after, history[:, -1] - before)


@pytest.mark.parametrize("model", ["vit", "auto", "local"])
@pytest.mark.parametrize("backbone", BACKBONES)
def test_rotating_the_globe_rotates_the_forecast(backbone, model):
    stepper = stepper_of(9, 48, True, model=model, backbone=backbone)
    history = history_for(stepper)
    # A quarter turn to the east brings the sun six hours earlier.
    stepper.network.conditioning.layers.weight.data.zero_()

    def anomaly_after(anomalies, hours):
        normal = stepper.normal(3600 * (hours + torch.tensor([-6, 0, 6])), Calendar())
        return first_step(stepper, anomalies + normal[:2], hours) - normal[2]

    rotated = anomaly_after(history.roll(12, -1), 18)
    torch.testing.assert_close(rotated, anomaly_after(history, 0).roll(12, -1), atol=1e-4, rtol=0)


@given(st.integers(1, 20), st.integers(1, 20), st.integers(1, 7), st.booleans(), st.booleans())
def test_windows_hold_each_token_once_and_only_neighbours(rows, columns, size, shifted, periodic):
    windows = Windows(
        Lattice(rows, columns, columns if periodic else None), (1, size, size), shifted
    )
    tokens = torch.arange(rows * columns)[None]
    assert torch.equal(windows.merge(windows.split(tokens), 1), tokens)
    assert sum(group.numel() for group in windows.split(tokens)) == rows * columns
    for members in (window for group in windows.split(tokens) for window in group):
        row, column = members // columns, members % columns
        assert row.max() - row.min() < size
        apart = (column[:, None] - column).abs()
        assert (torch.minimum(apart, columns - apart) if periodic else apart).max() < size


@pytest.mark.parametrize("model", ["swin", "aurora", "local"])
@pytest.mark.parametrize("periodic", [False, True])
def test_attention_crosses_longitude_zero_only_on_a_globe_and_never_a_pole(periodic, model):
    stepper = stepper_of(48, 120, periodic, model=model, overlap=0)
    history = history_for(stepper, 1).requires_grad_()
    first_step(stepper, history)[0, 0, 0, 0].backward()
    reach = history.grad.abs().sum((0, 1, 2))
    assert reach[:8, :8].all()
    assert reach[:, -1].any() == periodic
    assert not reach[-1].any()


def test_bf16_stays_inside_the_network():
    stepper = stepper_of(random=False)
    history = 54_321.5 + history_for(stepper)
    with torch.autocast("cpu", torch.bfloat16):
        assert torch.equal(first_step(stepper, history), history[:, -1])


@pytest.mark.parametrize(
    ("calendar", "day"), [("proleptic_gregorian", "06-21"), ("360_day", "06-20")]
)
def test_the_sun_stands_over_the_tropic_at_the_solstice(calendar, day):
    calendar, grid = Calendar(calendar), grid_of(121, 4, True)
    time = torch.tensor([calendar.period(f"2150-{day}T06", "x").first])
    row, column = divmod(int(Clock(grid, season=True).sun(time, calendar).argmax()), 4)
    assert (grid.latitude[row], grid.longitude[column]) == (23, 90)


@pytest.mark.parametrize("model", NETWORKS)
def test_attention_maps_sum_to_one_and_leave_no_hook(model):
    stepper = stepper_of(13, 25, model=model, channels=UPPER)
    history = history_for(stepper, 1)
    found = attention_maps(stepper.network, lambda: first_step(stepper, history), cell=0)
    assert len(found.layers) >= (2 if model == "local" else 4)
    inputs = {"climax": 7, "stormer": 7, "aurora": 3}.get(model, 0)
    assert len(found.labels) == inputs
    for shares in (*found.layers, found.rolled_up, *[found.gates] * bool(inputs)):
        torch.testing.assert_close(shares.sum(-1), torch.ones(shares.shape[:-1]))
    assert bool(found.layers[0][:, -1].any()) == (model not in ("swin", "aurora", "local"))
    assert not any(module._forward_pre_hooks for module in stepper.modules())


def test_an_attention_map_is_a_row_of_the_softmax():
    stepper = stepper_of(5, 6, patch_size=1)
    history, seen = history_for(stepper, 1), []
    attention = stepper.network.backbone.blocks[0].attentions[0].layer
    attention.register_forward_pre_hook(lambda _, arguments: seen.append(arguments[0]))
    found = attention_maps(stepper.network, lambda: first_step(stepper, history), cell=7)
    query, key, _ = map(attention.rotary, attention.qkv(seen[0]).view(1, -1, 3, 2, 8).unbind(2))
    expected = (torch.einsum("hd,thd->ht", query[0, 7], key[0]) / 8**0.5).softmax(-1)
    torch.testing.assert_close(found.layers[0], expected)
