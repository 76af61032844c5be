"""Muon on the hidden matrices and AdamW on all else, as one optimiser."""

from collections import defaultdict
from collections.abc import Callable
from itertools import groupby
from typing import Any

import torch
from torch import Tensor, nn
from torch.linalg import matrix_norm
from torch.nn.functional import normalize
from torch.optim.adamw import adamw

from climate_vit.model.traits import Trait, layers_with
from climate_vit.options.training_keys import Recipe
from climate_vit.training.optimisation.shards import collected, like, local, whole

_BETAS = (0.9, 0.95)
_MOMENTUM = 0.9
# Three steps a x + b x³ + c x⁵, each as close to 1 as it can be over the range that the last one
# leaves. Together they take every singular value from 0.02 to 1.01 to within a tenth of 1.
_NEWTON_SCHULZ = ((7.6419, -21.4913, 15.4819), (3.1998, -2.3559, 0.4799), (2.2179, -1.5730, 0.3971))
_STEP_SIZE = 0.19  # the root mean square of AdamW's step, so that one rate serves both
_TINY = 1e-20
_WIDTH_AXES: dict[Trait, int] = {"reads": -1, "writes": 0}


class Muon(torch.optim.Optimizer):
    """Groups marked `orthogonal` take Muon's step (Jordan et al. 2024), the others AdamW's.

    torch's and timm's Muon always orthogonalise in bf16, which is many times slower on a CPU
    without bf16 instructions, and one matrix at a time. Here `dtype` is a choice, and matrices of
    one shape go together. A group with a `width_axis` is one matrix, in a part for each channel.
    """

    def __init__(self, groups: list[dict[str, Any]], lr: float, dtype: torch.dtype) -> None:
        super().__init__(groups, {"lr": lr, "weight_decay": 0.0, "orthogonal": False, "share": 1.0})
        self.dtype = dtype

    def set_rate(self, rate: float) -> None:
        for group in self.param_groups:
            group["lr"] = rate * group["share"]

    def allocate(self) -> None:
        """Makes the state now, and not at each parameter's first step."""
        for group in self.param_groups:
            self._states(group["params"], group["orthogonal"])

    def step(self, closure: Callable[[], float] | None = None) -> Any:
        loss = closure() if closure else None
        with torch.no_grad():
            for group in self.param_groups:
                parameters = [p for p in group["params"] if p.grad is not None]
                if "width_axis" in group:
                    self._joined(parameters, group["lr"], group["width_axis"])
                else:
                    update = self._orthogonal if group["orthogonal"] else self._adaptive
                    update(parameters, group["lr"], group["weight_decay"])
        return loss

    def _orthogonal(self, parameters: list[Any], lr: float, decay: float) -> None:
        by_shape = defaultdict(list)
        for parameter in parameters:
            by_shape[parameter.shape].append(parameter)
        for matrices in by_shape.values():
            ahead = self._looked_ahead(matrices)
            # A convolution's kernel is one row for each output.
            steps = orthogonalised(ahead.flatten(2), self.dtype).reshape(ahead.shape)
            torch._foreach_mul_(local(matrices), 1 - lr * decay)
            torch._foreach_add_(local(matrices), local(map(like, steps, matrices)), alpha=-lr)

    def _joined(self, parts: list[Any], lr: float, width_axis: int) -> None:
        if not parts:
            return
        stacked_axis = width_axis % parts[0].ndim + 1
        ahead = self._looked_ahead(parts).movedim(stacked_axis, 0)
        steps = orthogonalised(ahead.flatten(1)[None], self.dtype).reshape(ahead.shape)
        steps = steps.movedim(0, stacked_axis).contiguous()
        torch._foreach_add_(local(parts), local(map(like, steps, parts)), alpha=-lr)

    def _looked_ahead(self, parameters: list[Any]) -> Tensor:
        """Nesterov's momentum of parameters of one shape, whole and stacked."""
        gradients = [parameter.grad for parameter in parameters]
        momenta = [state["momentum"] for state in self._states(parameters, True)]
        torch._foreach_lerp_(momenta, gradients, 1 - _MOMENTUM)
        return torch.stack([*map(whole, torch._foreach_lerp(gradients, momenta, _MOMENTUM))])

    def _adaptive(self, parameters: list[Any], lr: float, decay: float) -> None:
        states = self._states(parameters, False)
        adamw(
            local(parameters),
            local(parameter.grad for parameter in parameters),
            local(state["exp_avg"] for state in states),
            local(state["exp_avg_sq"] for state in states),
            [],
            [state["step"] for state in states],
            fused=True,
            amsgrad=False,
            beta1=_BETAS[0],
            beta2=_BETAS[1],
            lr=lr,
            weight_decay=decay,
            eps=1e-8,
            maximize=False,
        )

    def snapshot(self, keep: bool) -> list[dict[str, Tensor]]:
        """The state of each parameter, whole, however many ranks share it."""
        states = [self.state[p] for group in self.param_groups for p in group["params"]]
        return [dict(zip(s, collected(s.values(), keep), strict=False)) for s in states]

    def restore(self, snapshot: list[dict[str, Tensor]]) -> None:
        parameters = [parameter for group in self.param_groups for parameter in group["params"]]
        for parameter, state in zip(parameters, snapshot, strict=True):
            self.state[parameter] = {
                name: like(value, parameter).clone() for name, value in state.items()
            }

    def _states(self, parameters: list[Tensor], orthogonal: bool) -> list[dict[str, Tensor]]:
        for parameter in parameters:
            state = self.state[parameter]
            if state:
                continue
            for name in ["momentum"] if orthogonal else ["exp_avg", "exp_avg_sq"]:
                state[name] = torch.zeros_like(parameter)
            if not orthogonal:
                state["step"] = torch.zeros((), device=parameter.device)
        return [self.state[parameter] for parameter in parameters]


def orthogonalised(matrices: Tensor, dtype: torch.dtype) -> Tensor:
    """(matrix, row, column) with their singular values made nearly equal, by Newton and Schulz.

    Three iterations train as well as the usual five, once the vectors along the longer side are
    given one length.
    """
    is_tall = matrices.shape[1] > matrices.shape[2]
    wide = matrices.mT if is_tall else matrices
    wide = (wide / matrix_norm(wide, keepdim=True).clamp(min=_TINY)).to(dtype)
    for number, (a, b, c) in enumerate(_NEWTON_SCHULZ):
        gram = wide @ wide.mT
        if number == 0:
            # A bound on the square of the largest singular value, and far closer to it than 1 is.
            bound = matrix_norm(gram, keepdim=True).clamp(min=_TINY)
            wide, gram = wide * bound.rsqrt(), gram / bound
        wide = torch.baddbmm(wide, torch.baddbmm(gram, gram, gram, beta=b, alpha=c), wide, beta=a)
    steps = normalize(wide.to(matrices.dtype), dim=1) * (_STEP_SIZE * wide.shape[1] ** 0.5)
    return steps.mT if is_tall else steps


def optimiser(model: nn.Module, recipe: Recipe, dtype: torch.dtype) -> Muon:
    """Hidden matrices decay, and what says so. With `adamw`, none of them is orthogonalised."""
    trained = [parameter for parameter in model.parameters() if parameter.requires_grad]
    hidden = {layer.weight for layer in layers_with("hidden", model)}
    shares: dict[Trait, float] = {
        "embedding": recipe.embedding_lr_share,
        "linear_path": recipe.path_lr_share,
    }
    share_of = {
        parameter: share
        for trait, share in shares.items()
        for layer in layers_with(trait, model)
        for parameter in layer.parameters()
    }
    groups: list[dict[str, Any]] = [
        {
            "params": [parameter for parameter in trained if parameter in hidden],
            "weight_decay": recipe.weight_decay,
            "orthogonal": recipe.optimizer == "muon",
        }
    ]
    if recipe.orthogonal_ends and recipe.optimizer == "muon":
        for trait, axis in _WIDTH_AXES.items():
            end = {part for layer in layers_with(trait, model) for part in layer.parameters()}
            if parts := [parameter for parameter in trained if parameter in end]:
                share = share_of.get(parts[0], 1.0)
                groups.append(
                    {"params": parts, "share": share, "orthogonal": True, "width_axis": axis}
                )
    decaying = {part for layer in layers_with("decays", model) for part in layer.parameters()}
    parts = [parameter for parameter in trained if parameter in decaying]
    groups.append({"params": parts, "weight_decay": recipe.weight_decay})
    # Checkpoints list the states in this order, so a group is a run of neighbours.
    grouped = {parameter for group in groups for parameter in group["params"]}
    others = [parameter for parameter in trained if parameter not in grouped]
    for share, parameters in groupby(others, lambda parameter: share_of.get(parameter, 1.0)):
        groups.append({"params": list(parameters), "share": share})
    return Muon([group for group in groups if group["params"]], recipe.lr, dtype)
