"""The memory and operations of an update, counted on tensors that have shapes and no values."""

import weakref
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch._subclasses import FakeTensorMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves
from torch.utils.flop_counter import FlopCounterMode

from climate_vit.channels import Channel
from climate_vit.model.card import ModelCard
from climate_vit.model.step.stepper import Stepper
from climate_vit.tasks.estimator import Estimator
from climate_vit.tasks.paired_samples import InputMaps, PairedSamples
from climate_vit.tasks.samples import Batch, BatchInfo, Draw, Samples
from climate_vit.training.loop.draws import Draws
from climate_vit.training.losses.objective import Objective
from climate_vit.training.optimisation.acceleration import accelerate
from climate_vit.training.optimisation.average import trained


class ShapesOnly(Samples):
    """Samples that read nothing."""

    def read(self, times: np.ndarray, channels: Sequence[Channel]) -> Tensor:
        return torch.empty(*times.shape, len(channels), *self.prepared.shape[2:])

    def forcings(self, times: Tensor) -> Tensor:
        return self.read(np.empty(times.shape), self.forcing_channels)

    def forcings_of(self, batch: Batch) -> Callable[[Tensor], Tensor]:
        return self.forcings


class PairedShapesOnly(ShapesOnly, PairedSamples):
    """Paired samples that read nothing."""

    def inputs(self, anchors: np.ndarray) -> InputMaps:
        pairing = self.pairing
        shape = len(pairing.input_offsets), len(pairing.channels), *pairing.grid.shape
        return InputMaps(torch.empty(len(anchors), *shape), torch.tensor(anchors), self.calendar)


class Unfitted(Estimator):
    """Stands for any task's estimator before its fit. Its maps have the right shapes."""

    @classmethod
    def fit(cls, card: ModelCard, *_: Any, **__: Any) -> dict[str, Tensor]:
        features = len(card.network_inputs)
        return {"feature_moments": torch.ones(2, features), "unit": torch.ones(len(card.channels))}

    def first_guess(self, inputs: InputMaps) -> Tensor:
        return self._maps(inputs, len(self.card.channels))

    def features(self, inputs: InputMaps, guess: Tensor) -> Tensor:
        return self._maps(inputs, len(self.pairing.features))

    def baseline(self, name: str, inputs: InputMaps) -> Tensor:
        return self.first_guess(inputs)

    def _maps(self, inputs: InputMaps, count: int) -> Tensor:
        return torch.empty(*self.valid_times(inputs).shape, count, *self.card.grid.shape)


@dataclass(frozen=True)
class Footprint:
    """The cost of the largest update of one rank.

    peak_bytes: its batch, its activations and its gradients
    operations: for one sample and step; counted for a plug-in alone, which no formula describes
    """

    peak_bytes: int
    batch_bytes: int
    operations: float | None


class LiveBytes(TorchDispatchMode):
    """Counts each new tensor from the operation that makes it until its storage is freed."""

    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.now = self.peak = 0

    def __torch_dispatch__(
        self, func: Any, _: Any, args: Sequence[Any] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        result = func(*args, **(kwargs or {}))
        is_new = all(value.alias_info is None for value in func._schema.returns)
        if is_new and func is not torch.ops.aten._unsafe_view.default:
            for tensor in tree_leaves(result):
                if isinstance(tensor, Tensor):
                    storage = tensor.untyped_storage()
                    self.now += storage.nbytes()
                    weakref.finalize(storage, self._free, storage.nbytes())
            self.peak = max(self.peak, self.now)
        return result

    def _free(self, size: int) -> None:
        self.now -= size


def footprint(
    stepper: Stepper, objective: Objective, draws: Draws, low_precision: bool
) -> Footprint:
    """Count one update of an objective whose task has `ShapesOnly` samples."""

    def update(draw: Draw, counter: TorchDispatchMode | FlopCounterMode) -> int:
        with FakeTensorMode(allow_non_fake_inputs=True), counter:
            batch = objective.task.read(draw)
            with torch.autocast("cpu", torch.bfloat16, low_precision):
                loss = objective.errors(stepper, batch).mean()
            torch.autograd.grad(loss, trained(stepper), allow_unused=True)
            return 4 * (batch.history.numel() + batch.future.numel())

    accelerate(stepper, replace(objective.recipe, compile=False))
    live, operations = LiveBytes(), None
    batch_bytes = update(draws.largest(0), live)
    if stepper.card.architecture.network:
        first, counter = draws.draw(BatchInfo()), FlopCounterMode(display=False)
        update(first, counter)
        operations = counter.get_total_flops() / first.share.count
    return Footprint(live.peak, batch_bytes, operations)
