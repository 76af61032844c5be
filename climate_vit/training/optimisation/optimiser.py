"""Muon on the hidden matrices and AdamW on all else, as one optimiser."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any

import torch
from timm.optim.muon import zeropower_via_newtonschulz
from torch import Tensor, nn
from torch.optim.adamw import adamw

from climate_vit.training.optimisation.shards import collected, like, local, whole
from climate_vit.training.recipe import Recipe

_BETAS = (0.9, 0.95)
_MOMENTUM = 0.9
# Layers that read a code or a condition, and not tokens.
_NOT_HIDDEN = {
    "modulation",
    "conditioning",
    "position",
    "scale",
    "lead",
    "time",
    "pressure",
    "when",
    "noise",
}
_NEWTON_SCHULZ = [(3.4445, -4.7750, 2.0315)]


class Muon(torch.optim.Optimizer):
    """Groups marked `orthogonal` take Muon's step, the others AdamW's.

    torch's and timm's Muon always orthogonalise in bf16, which is many times slower on a processor
    without bf16 instructions, and one matrix at a time. Here `dtype` is a choice, and matrices of
    one shape go together.
    """

    def __init__(self, groups: list[dict[str, Any]], lr: float, dtype: torch.dtype) -> None:
        super().__init__(groups, {"lr": lr, "weight_decay": 0.0, "orthogonal": False})
        self.dtype = dtype

    def step(self, closure: Callable[[], float] | None = None) -> Any:
        loss = closure() if closure else None
        with torch.no_grad():
            for group in self.param_groups:
                update = self._orthogonal if group["orthogonal"] else self._adaptive
                parameters = [p for p in group["params"] if p.grad is not None]
                update(parameters, group["lr"], group["weight_decay"])
        return loss

    def _orthogonal(self, parameters: list[Any], lr: float, decay: float) -> None:
        by_shape = defaultdict(list)
        for parameter in parameters:
            by_shape[parameter.shape].append(parameter)
        for shape, matrices in by_shape.items():
            gradients = [matrix.grad for matrix in matrices]
            momenta = self._states(matrices, "momentum", torch.zeros_like)
            torch._foreach_lerp_(momenta, gradients, 1 - _MOMENTUM)
            ahead = torch.stack([*map(whole, torch._foreach_lerp(gradients, momenta, _MOMENTUM))])
            steps = zeropower_via_newtonschulz(ahead, 5, _NEWTON_SCHULZ, dtype=self.dtype)
            parts = local(map(like, steps.to(ahead.dtype), matrices))
            torch._foreach_mul_(local(matrices), 1 - lr * decay)
            # This factor gives the step the size of AdamW's, so that one rate serves both.
            size = 0.2 * max(shape) ** 0.5
            torch._foreach_add_(local(matrices), parts, alpha=-lr * size)

    def _adaptive(self, parameters: list[Any], lr: float, decay: float) -> None:
        adamw(
            local(parameters),
            local(parameter.grad for parameter in parameters),
            local(self._states(parameters, "exp_avg", torch.zeros_like)),
            local(self._states(parameters, "exp_avg_sq", torch.zeros_like)),
            [],
            self._states(parameters, "step", lambda p: torch.zeros((), device=p.device)),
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
            self.state[parameter] = {name: like(value, parameter) for name, value in state.items()}

    def _states(
        self, parameters: list[Tensor], name: str, initial: Callable[[Tensor], Tensor]
    ) -> list[Tensor]:
        for parameter in parameters:
            if name not in self.state[parameter]:
                self.state[parameter][name] = initial(parameter)
        return [self.state[parameter][name] for parameter in parameters]


def optimiser(model: nn.Module, recipe: Recipe, dtype: torch.dtype) -> Muon:
    """Only hidden matrices decay. With `adamw`, none of them is orthogonalised."""
    trained = [parameter for parameter in model.parameters() if parameter.requires_grad]
    hidden = {
        layer.weight
        for path, layer in model.named_modules()
        if isinstance(layer, nn.Linear) and not _NOT_HIDDEN & set(path.split("."))
    }
    groups: list[dict[str, Any]] = [
        {
            "params": [parameter for parameter in trained if parameter in hidden],
            "weight_decay": recipe.weight_decay,
            "orthogonal": recipe.optimizer == "muon",
        },
        {"params": [parameter for parameter in trained if parameter not in hidden]},
    ]
    return Muon([group for group in groups if group["params"]], recipe.lr, dtype)
