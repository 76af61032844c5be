"""Weights that FSDP spreads over ranks, handled alike with those that it does not."""

from collections.abc import Iterable

import torch
from torch import Tensor
from torch.distributed.device_mesh import DeviceMesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor import DTensor, distribute_tensor

from climate_vit.model.step.stepper import Stepper
from climate_vit.model.traits import layers_with


def shard(stepper: Stepper, mesh: DeviceMesh) -> None:
    """A block's weights are whole only while it computes."""
    # FSDP's hook on an output is lost if that is a view, and is then changed in place.
    stepper.network.register_forward_hook(lambda _module, _inputs, maps: maps.clone())
    for module in (*reversed(layers_with("block", stepper)), stepper.network):
        fully_shard(module, mesh=mesh, reshard_after_forward=True)


def local(tensors: Iterable[Tensor]) -> list[Tensor]:
    """Views of this rank's part of each, as real numbers. Call it without gradients."""
    parts = [tensor.to_local() if isinstance(tensor, DTensor) else tensor for tensor in tensors]
    return [torch.view_as_real(part) if part.is_complex() else part for part in parts]


def whole(tensor: Tensor) -> Tensor:
    """Every rank must call it."""
    return tensor.full_tensor() if isinstance(tensor, DTensor) else tensor


def like(values: Tensor, place: Tensor) -> Tensor:
    """Whole `values`, on the device of `place` and divided as it is."""
    values = values.to(place.device)
    if not isinstance(place, DTensor) or not values.ndim:
        return values
    return distribute_tensor(values, place.device_mesh, place.placements, src_data_rank=None)


@torch.no_grad()
def collected(tensors: Iterable[Tensor], keep: bool) -> list[Tensor]:
    """Whole copies in main memory, on a rank that would `keep` them; every rank must call it."""
    wholes = (whole(tensor.detach()) for tensor in tensors)
    return [tensor.to("cpu", copy=True) for tensor in wholes if keep]


@torch.no_grad()
def assign(places: Iterable[Tensor], values: Iterable[Tensor]) -> None:
    for place, value in zip(places, values, strict=True):
        place.copy_(like(value, place))
