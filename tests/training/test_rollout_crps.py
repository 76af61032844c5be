"""What the loss of an ensemble's rollouts asks of its members."""

import pytest
import torch

from climate_vit.training.losses.errors import Area, LossCase, TextureCrps
from climate_vit.training.losses.rollout_crps import RolloutCrps
from tests.model.networks import stepper_of


def slope(error, signal, spread, of):
    """Of the loss, with a factor on the members' signal or noise. The truth's noise is 0.2."""
    generator = torch.Generator().manual_seed(0)
    known, unknown, *noise = torch.randn(4, 4000, 2, 7, 12, generator=generator)
    factors = torch.tensor([signal, spread], requires_grad=True)
    members = factors[0] * known + factors[1] * 0.2 * torch.stack(noise)
    error(
        LossCase(members, known + 0.2 * unknown, torch.ones(2), Area(stepper_of()))
    ).mean().backward()
    return float(factors.grad[("signal", "spread").index(of)])


@pytest.mark.parametrize("signal", [0.97, 1.03])
def test_members_of_a_slightly_wrong_amplitude_are_pulled_back_harder(signal):
    with_amplitude, without = (
        slope(error, signal, 1.0, "signal") for error in (RolloutCrps(), TextureCrps())
    )
    assert with_amplitude * (signal - 1) > 0
    assert abs(with_amplitude) > 2 * abs(without)


def test_the_best_spread_is_a_little_above_the_error():
    assert slope(RolloutCrps(), 1.0, 1.0, "spread") < 0 < slope(RolloutCrps(), 1.0, 1.2, "spread")


def test_a_map_without_anomalies_has_a_finite_gradient():
    members = torch.zeros(2, 1, 2, 7, 12, requires_grad=True)
    case = LossCase(members, torch.zeros(1, 2, 7, 12), torch.ones(2), Area(stepper_of()))
    RolloutCrps()(case).sum().backward()
    assert members.grad.isfinite().all()
