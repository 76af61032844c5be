"""Carrying weights by name from trained networks into one for other channels or another grid."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor, nn

from climate_vit.errors import listing
from climate_vit.grid import Grid, LatLonGrid
from climate_vit.model.network.named import MARK
from climate_vit.model.network.positions import Learned
from climate_vit.model.step.stepper import Stepper

_WRAP = 2  # columns that a bicubic kernel reaches past an edge


@dataclass
class Account:
    """What became of each tensor, with its size. `unused` are the source's that were left over."""

    kept: dict[str, int] = field(default_factory=dict)
    resized: dict[str, int] = field(default_factory=dict)
    new: dict[str, int] = field(default_factory=dict)
    unused: dict[str, int] = field(default_factory=dict)

    def lines(self) -> list[str]:
        lines = []
        for kind, sizes in vars(self).items():
            count = f"{kind} {sum(sizes.values()):,} weights"
            lines.append(f"{count}: {_owners(sizes)}" if sizes else count)
        return lines


def _owners(names: Iterable[str]) -> str:
    """The channel that each tensor belongs to, or else its part of the network."""
    owners = []
    for name in names:
        if MARK in name:
            label = name.split(MARK)[1].split(".")[0].replace(",", ".")
            owners.append(label.removeprefix("mean of ").removesuffix(" ahead"))
        else:
            owners.append(
                "position table"
                if name.endswith("table")
                else name.removeprefix("module.").split(".")[0]
            )
    return listing(dict.fromkeys(owners), 200)


def _tables(stepper: Stepper) -> set[str]:
    modules = stepper.network.named_modules()
    return {f"{path}.table" for path, module in modules if isinstance(module, Learned)}


def carry_weights(
    sources: Sequence[Stepper], target: Stepper, skip: tuple[str, ...] = ()
) -> Account:
    """Copy each weight from the first source that has it, unless its name begins with a `skip`."""
    offered: dict[str, tuple[Tensor, Grid]] = {}
    for source in sources:
        for name, theirs in source.network.state_dict().items():
            offered.setdefault(name, (theirs.detach().cpu(), source.card.grid))
    account, tables, grid = Account(), _tables(target), target.card.grid
    more_noise = _further_noise_channels(sources[0], target)
    for name, parameter in target.network.state_dict().items():
        weight, kind = None, account.kept
        if name in offered and not name.startswith(skip):
            weight, own = offered[name]
            if name in tables and not own.matches(grid):
                patch_size = target.card.architecture.patch_size
                weight = _resampled(weight, own, grid, patch_size, parameter.shape[:2])
                kind = account.resized
            elif (
                more_noise
                and weight.ndim > 1
                and parameter.shape[1] - weight.shape[1] == more_noise
            ):
                # A plug-in's noise channels come last, and begin without an effect.
                weight = torch.cat([weight, torch.zeros_like(parameter[:, -more_noise:])], 1)
                kind = account.resized
        if weight is None or weight.shape != parameter.shape:
            account.new[name] = parameter.numel()
            continue
        with torch.no_grad():
            parameter.copy_(weight)
        kind[name] = parameter.numel()
        del offered[name]
    account.unused = {name: weight.numel() for name, (weight, _) in offered.items()}
    return account


def _further_noise_channels(source: Stepper, target: Stepper) -> int:
    """How many noise channels a plug-in network gains, if its other inputs stay the same."""
    old, new = source.card, target.card
    same = (old.network_inputs, old.network_statics) == (new.network_inputs, new.network_statics)
    if not (new.architecture.network and same):
        return 0
    return max(new.architecture.noise - old.architecture.noise, 0)


def _resampled(
    table: Tensor, source: Grid, target: Grid, patch_size: int, shape: Sequence[int]
) -> Tensor | None:
    """A position table, interpolated (bicubic) to the patches of another grid.

    It is exact for a crop along patches. None if the grids do not overlap.
    """
    if isinstance(source, LatLonGrid) and isinstance(target, LatLonGrid):
        y, x = _along_axes(source, target, patch_size)
    else:
        y, x = _by_place(source, target, patch_size, shape)
    if table.shape[1] == 1:
        y, x = y[:, : shape[1]], np.zeros(shape)
    if not np.any((y > -1) & (y < table.shape[0]) & (x > -1) & (x < table.shape[1])):
        return None
    if source.periodic and table.shape[1] > _WRAP:
        table, x = torch.cat([table[:, -_WRAP:], table, table[:, :_WRAP]], 1), x + _WRAP
    places = np.stack([(2 * x + 1) / table.shape[1] - 1, (2 * y + 1) / table.shape[0] - 1], -1)
    image = table.double().permute(2, 0, 1)[None]
    sampled = nn.functional.grid_sample(
        image, torch.tensor(places)[None], "bicubic", "border", False
    )
    return sampled[0].permute(1, 2, 0).float()


def _along_axes(source: LatLonGrid, target: LatLonGrid, patch_size: int) -> Sequence[np.ndarray]:
    """The rows and columns of the source's patches at which the target's lie."""
    middle = (source.longitude[0] + source.longitude[-1]) / 2
    longitude = (target.longitude - middle + 180) % 360 - 180 + middle
    rows = _places(source.latitude, target.latitude, _spacing(target.latitude), patch_size)
    columns = _places(source.longitude, longitude, _spacing(target.longitude), patch_size)
    return np.meshgrid(rows, columns, indexing="ij")


def _by_place(
    source: Grid, target: Grid, patch_size: int, shape: Sequence[int]
) -> Sequence[np.ndarray]:
    """As `_along_axes`, for grids of any kind. All lie outside unless one patch is inside."""
    half = (patch_size - 1) / 2
    places = target.places_at(*(np.indices(shape) * patch_size + half))
    rows, columns, _ = source.locate(*places)
    if not source.contains(*places).any():
        return np.full(shape, -1.0), np.full(shape, -1.0)
    return (rows - half) / patch_size, (columns - half) / patch_size


def _spacing(axis: np.ndarray) -> float:
    return float(np.ptp(axis)) / max(len(axis) - 1, 1) or 1.0


def _places(source: np.ndarray, target: np.ndarray, spacing: float, patch_size: int) -> np.ndarray:
    """Where the centres of the target's patches lie, counted in patches of the source."""
    own, half = _spacing(source), (patch_size - 1) / 2
    firsts = target[::patch_size]
    beyond = (firsts - firsts.clip(source[0], source[-1])) / own
    cells = np.interp(firsts, source, np.arange(len(source))) + beyond
    return np.asarray((cells + half * round(spacing / own, 2) - half) / patch_size)


def tie(steppers: Sequence[Stepper]) -> None:
    """Make the networks of several datasets one: weights of one name become one tensor.

    A position table is shared only between datasets on the same grid.
    """
    first: dict[tuple[str, str], nn.Parameter] = {}
    for stepper in steppers:
        tables = _tables(stepper)
        for name, parameter in list(stepper.network.named_parameters()):
            key = name, str(stepper.card.grid) if name in tables else str(parameter.shape)
            path, _, own = name.rpartition(".")
            stepper.network.get_submodule(path).register_parameter(
                own, first.setdefault(key, parameter)
            )
