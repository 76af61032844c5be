"""Muon's step, against the singular value decomposition and against torch's own."""

import pytest
import torch
from torch.nn.functional import cosine_similarity

from climate_vit.training.optimisation.optimiser import Muon, orthogonalised


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("size", [1e-9, 1.0, 1e6])
@pytest.mark.parametrize("shape", [(32, 96), (96, 32), (32, 32)])
def test_a_step_is_the_gradient_with_equal_singular_values(shape, size, dtype):
    torch.manual_seed(0)
    left, _, right = torch.linalg.svd(torch.randn(shape), full_matrices=False)
    gradient = size * left * torch.logspace(0, -1.5, 32) @ right
    step = orthogonalised(gradient[None], dtype)[0]
    assert cosine_similarity(step.flatten(), (left @ right).flatten(), 0) > 0.98
    assert step.square().mean().sqrt() == pytest.approx(0.19, rel=0.01)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_a_gradient_of_rank_one_or_zero_gives_a_bounded_step(dtype):
    torch.manual_seed(0)
    gradients = torch.randn(50, 16, 1) * torch.randn(50, 1, 48)
    gradients[0], gradients[1, :, 5] = 0, 0
    steps = orthogonalised(gradients, dtype)
    assert not steps[0].any()
    assert not steps[1, :, 5].any()
    assert steps.abs().max() < 1
    assert (steps * gradients).sum((1, 2))[1:].min() > 0


def test_momentum_and_decay_are_those_of_torchs_muon():
    torch.manual_seed(0)
    ours, theirs = (torch.ones(16, 64, requires_grad=True) for _ in range(2))
    optimisers = (
        Muon([{"params": [ours], "weight_decay": 0.5, "orthogonal": True}], 0.1, torch.float32),
        torch.optim.Muon([theirs], 0.1, 0.5, 0.9, adjust_lr_fn="match_rms_adamw"),
    )
    for _ in range(5):
        ours.grad = torch.randn(16, 64)
        theirs.grad = ours.grad.clone()
        for optimiser in optimisers:
            optimiser.step()
    moved = [(weights.detach() - 0.95**5).flatten() for weights in (ours, theirs)]
    assert cosine_similarity(*moved, 0) > 0.97
    assert moved[0].norm() / moved[1].norm() == pytest.approx(1, abs=0.1)
