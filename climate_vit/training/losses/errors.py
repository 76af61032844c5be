"""Errors of forecasts, by area. A new one is one small class."""

from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

import torch
from torch import Tensor, nn
from torch.linalg import vector_norm

from climate_vit import plugins
from climate_vit.errors import InputError
from climate_vit.model.devices import without_autocast
from climate_vit.model.step.stepper import Stepper
from climate_vit.options import FLAG

_TEXTURE_SHARE = 0.5


class Area(nn.Module):
    """Area-weighted means over the cells that are not masked."""

    valid: Tensor
    weights: Tensor

    def __init__(self, stepper: Stepper) -> None:
        super().__init__()
        areas = torch.tensor(stepper.card.grid.areas, dtype=torch.float32)
        # Where the cells of a row have one area, a row is summed before it is weighted.
        self.by_rows = areas.shape[1] == 1
        cells = stepper.valid.sum(-1, keepdim=True) if self.by_rows else stepper.valid
        valid_area = (areas * cells).flatten(1).sum(1)
        self.has_mask = stepper.climatology.has_mask
        self.register_buffer("valid", stepper.valid, persistent=False)
        # (channel, row, column or 1); over a channel's valid cells they sum to 1.
        self.register_buffer("weights", areas / valid_area[:, None, None], persistent=False)

    def unmasked(self, maps: Tensor) -> Tensor:
        """(..., channel, row, column), with 0 under a mask."""
        return torch.where(self.valid, maps, 0.0) if self.has_mask else maps

    def mean_square(self, maps: Tensor) -> Tensor:
        """Unmasked (..., channel, row, column) to (..., channel)."""
        if self.by_rows:
            return (vector_norm(maps, 2, -1).square() * self.weights[..., 0]).sum(-1)
        return (maps.square() * self.weights).sum((-2, -1))

    def mean_absolute(self, maps: Tensor) -> Tensor:
        if self.by_rows:
            return (vector_norm(maps, 1, -1) * self.weights[..., 0]).sum(-1)
        return (maps.abs() * self.weights).sum((-2, -1))

    def cell_weights(self) -> Tensor:
        """(channel, row, column), with mean 1 for each channel, and 0 under a mask."""
        return self.valid * (self.weights * self.valid[0].numel())


@dataclass(frozen=True)
class LossCase:
    """Physical (sample, channel, row, column) maps, and the (sample, channel) unit of their error.

    An ensemble's `forecast` has a member axis ahead of those.
    """

    forecast: Tensor
    truth: Tensor
    unit: Tensor
    area: Area

    @cached_property
    def error(self) -> Tensor:
        return self.area.unmasked(self.forecast - self.truth)


class Error:
    """A measure of error: it gives the (sample, channel) error of a case, in the case's unit."""

    # Whether a case's maps must be anomalies: a difference is the same either way.
    needs_anomalies = False

    def __call__(self, case: LossCase) -> Tensor:
        raise NotImplementedError


class SquaredError(Error):
    def __call__(self, case: LossCase) -> Tensor:
        return case.area.mean_square(case.error) / case.unit**2


class AbsoluteError(Error):
    def __call__(self, case: LossCase) -> Tensor:
        return case.area.mean_absolute(case.error) / case.unit


class FairCrps(Error):
    """The CRPS that an ensemble of any size would have, from a few members (Ferro 2014)."""

    def __call__(self, case: LossCase) -> Tensor:
        return self.of_errors(case.error, case.area) / case.unit

    @staticmethod
    def of_errors(errors: Tensor, area: Area) -> Tensor:
        members = len(errors)
        apart = sum(area.mean_absolute(a - b) for a, b in combinations(errors, 2))
        return area.mean_absolute(errors).mean(0) - apart / (members * (members - 1))


class TextureCrps(FairCrps):
    """The fair CRPS of the cells, plus that of their Laplacian.

    Cell by cell, the CRPS cannot tell weather from speckle of the same size. The Laplacian's error
    is far smaller in a smooth field, so each map's is scaled to a fixed share of its cells' error.
    """

    def __call__(self, case: LossCase) -> Tensor:
        cells = self.of_errors(case.error, case.area)
        texture = self.of_errors(case.area.unmasked(_laplacian(case.error)), case.area)
        scale = torch.where(texture > 0, cells / texture, 0.0).detach()
        return (cells + _TEXTURE_SHARE * scale * texture) / case.unit


def _laplacian(maps: Tensor) -> Tensor:
    """The sum of the second differences along both axes, where a cell has both neighbours."""
    total = torch.zeros_like(maps)
    total[..., 1:-1, :] += maps.diff(n=2, dim=-2)
    total[..., 1:-1] += maps.diff(n=2, dim=-1)
    return total


class PluginError(Error):
    """A user's loss. It sees anomalies from the climatology in the case's unit, 0 under a mask."""

    needs_anomalies = True

    def __init__(self, name: str) -> None:
        self.name, self.loss = name, plugins.LOSSES[name]

    def __call__(self, case: LossCase) -> Tensor:
        unit = case.unit[..., None, None]
        forecast, truth = (case.area.unmasked(maps) / unit for maps in (case.forecast, case.truth))
        with (
            plugins.blaming(f"The loss '{self.name}' fails on maps of {[*truth.shape]}"),
            without_autocast(truth),
        ):
            errors = self.loss(forecast, truth, case.area.cell_weights())
        expected = [*truth.shape[:2]]
        found = [*errors.shape] if isinstance(errors, Tensor) else type(errors).__name__
        if found != expected:
            raise InputError(
                f"The loss '{self.name}' returned {found} for maps of {[*truth.shape]}. It must "
                f"return (batch, channel), here {expected}: reduce over the last two axes alone."
            )
        if forecast.requires_grad and not errors.requires_grad:
            raise InputError(
                f"The loss '{self.name}' has no gradient. Compute it from `forecast` with torch."
            )
        return errors


def error_named(name: str) -> Error:
    """The error that `train.loss` names."""
    built_in = {"mse": SquaredError, "mae": AbsoluteError}
    if name in built_in:
        return built_in[name]()
    if name in plugins.LOSSES:
        return PluginError(name)
    if name == "balanced":
        raise InputError("train.loss=balanced was removed. Use train.loss=mse train.balance=true.")
    raise InputError(
        f"train.loss: '{name}' is unknown. Use {' or '.join([*built_in, *plugins.LOSSES])}, or "
        f"give {FLAG.plugin} the file that registers it."
    )
