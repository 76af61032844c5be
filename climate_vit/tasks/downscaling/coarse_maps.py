"""The coarse inputs of a downscaling: their anomalies, their warmth, and their interpolation."""

from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor

from climate_vit.channels import Channel
from climate_vit.data.conventions.units import conversion
from climate_vit.grid import Grid
from climate_vit.grid.interpolation import Interpolator, fill_missing
from climate_vit.model.card import ModelCard

_SURFACE = 1013  # hPa


def is_temperature(channel: Channel) -> bool:
    """Whether it is in kelvin or in degrees Celsius, under any name."""
    to_kelvin = conversion(channel.units, "K")
    return to_kelvin is not None and to_kelvin.scale == 1


def coarse_map_tensors(card: ModelCard, mean: Tensor, std: Tensor) -> dict[str, Tensor]:
    """What `CoarseMaps` needs. `mean` is the inputs' (input, row, column), NaN where masked."""
    assert card.pairing
    cells = np.arange(card.pairing.grid.size, dtype=np.float64).reshape(mean.shape[1:])
    nearest = np.stack(
        [fill_missing(np.where(mask, np.nan, cells)) for mask in mean.isnan().numpy()]
    )
    corners, weights = _bilinear(card.pairing.grid, card.grid)
    return {
        "input_mean": mean,
        "input_std": std,
        "nearest": torch.from_numpy(nearest).flatten(1).long(),
        "corners": corners,
        "corner_weights": weights,
    }


def _bilinear(coarse: Grid, fine: Grid) -> tuple[Tensor, Tensor]:
    """(4, fine cell): the coarse cells around each fine one, and their weights."""
    latitude, longitude = np.broadcast_arrays(*fine.places)
    matrix = Interpolator(coarse, latitude, longitude, snap=True).matrix()
    cells, weights = (torch.tensor(each).view(-1, 4).T for each in (matrix.indices, matrix.data))
    return cells.long().contiguous(), weights.float().contiguous()


class CoarseMaps:
    """One batch of inputs. A masked cell takes the value of the nearest other.

    values: physical (sample, input, row, column)
    warmth: (sample, input, 1, 1), the mean anomaly of a temperature over the map; else 0
    anomalies: from each cell's mean in training, less the warmth

    All that is learnt reads the anomalies, which a uniform warming does not change.
    """

    def __init__(self, card: ModelCard, fitted: Mapping[str, Tensor], maps: Tensor) -> None:
        assert card.pairing
        self._card, self._fitted, self._inputs = card, fitted, card.pairing.channels
        self.values = self._filled(maps)
        anomalies = self.values - self._filled(fitted["input_mean"][None])
        warms = maps.new_tensor([is_temperature(channel) for channel in self._inputs])
        self.warmth = anomalies.mean((2, 3), keepdim=True) * warms[:, None, None]
        self.anomalies = anomalies - self.warmth

    def _filled(self, maps: Tensor) -> Tensor:
        return maps.flatten(2).take_along_dim(self._fitted["nearest"][None], 2).view_as(maps)

    def refined(self, maps: Tensor) -> Tensor:
        """Coarse (sample, channel, row, column), interpolated bilinearly to the fine grid."""
        by_cell = maps.flatten(2).permute(2, 0, 1).contiguous()  # whole rows are quick to gather
        fine = by_cell.new_zeros(self._card.grid.size, *maps.shape[:2])
        for cells, weights in zip(
            self._fitted["corners"], self._fitted["corner_weights"], strict=True
        ):
            fine.addcmul_(by_cell.index_select(0, cells), weights[:, None, None])
        return fine.permute(1, 2, 0).unflatten(2, self._card.grid.shape)

    @property
    def standardised(self) -> Tensor:
        """The anomalies in units of their size in training; 0 in an input that never varied."""
        std = self._fitted["input_std"][:, None, None]
        return self.anomalies / torch.where(std > 0, std, torch.inf)

    @property
    def interpolated_anomaly(self) -> Tensor:
        """On the fine grid: each output's coarse anomaly, if it has one, and its warmth."""
        return self.refined(self.of_outputs(self.anomalies, 0.0)) + self.output_warmth

    def of_outputs(self, maps: Tensor, otherwise: float) -> Tensor:
        """(sample, input, ...) to (sample, output, ...), with `otherwise` where no input has it."""
        return _picked(maps, [own_input(c, self._inputs) for c in self._card.channels], otherwise)

    @property
    def output_warmth(self) -> Tensor:
        """(sample, output, 1, 1): for each temperature, the warmth of the most similar input."""
        places = [_warming_input(channel, self._inputs) for channel in self._card.channels]
        return _picked(self.warmth, places, 0.0)


def _picked(maps: Tensor, places: list[int | None], otherwise: float) -> Tensor:
    lacking = torch.full_like(maps[:, 0], otherwise)
    return torch.stack([lacking if place is None else maps[:, place] for place in places], 1)


def own_input(output: Channel, inputs: tuple[Channel, ...]) -> int | None:
    """The place of the input that is the coarse form of an output."""
    return inputs.index(output) if output in inputs else None


def _warming_input(output: Channel, inputs: tuple[Channel, ...]) -> int | None:
    """The output's own input, or else the temperature that is nearest in height."""
    temperatures = [channel for channel in inputs if is_temperature(channel)]
    if not (is_temperature(output) and temperatures):
        return None

    def distance(channel: Channel) -> tuple[bool, float, bool]:
        apart = abs((channel.level or _SURFACE) - (output.level or _SURFACE))
        return channel != output, apart, channel.variable not in ("t2m", "t")

    return inputs.index(min(temperatures, key=distance))
