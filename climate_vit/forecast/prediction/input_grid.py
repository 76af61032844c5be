"""Bringing inputs to the grid that a model was trained on, or refusing them."""

from collections.abc import Iterator, Sequence

import numpy as np

from climate_vit.channels import Channel
from climate_vit.data.assembly.coarsening import block_means
from climate_vit.data.forecasts.base import Forecast, ForecastWrapper
from climate_vit.data.forecasts.wrappers import on_grid
from climate_vit.errors import InputError
from climate_vit.grid import Grid
from climate_vit.model.pairing import Pairing

_MOST_COARSER = 1.45  # than the inputs in training, by spacing


def regridding_caveat(own: Grid, label: str, pairing: Pairing, output: Grid) -> str:
    """A sentence where inputs on their `own` grid must be regridded, and not merely cropped.

    A cell that they fill only in part would get the mean of that part, so they must cover the
    `output` grid too, where the inputs in training did.
    """
    wanted = pairing.grid
    if own.has_block(wanted) or (pairing.coarsen and own.has_block(output)):
        return ""
    for grid in (wanted, output) if wanted.covers(output) else (wanted,):
        if len(outside := np.argwhere(~own.contains(*grid.places))):
            latitude, longitude = grid.place_of(*outside[0])
            raise InputError(
                f"{label} lacks part of the model's area: {len(outside):,} of {grid.size:,} cells, "
                f"such as that at latitude {latitude:g}, longitude {longitude:g}. It covers {own}. "
                f"Give inputs that cover {grid}."
            )
    spacing, trained = (max(grid.spacing, grid.row_spacing) for grid in (own, wanted))
    if spacing > _MOST_COARSER * trained:
        raise InputError(
            f"{label} is too coarse: its cells are {spacing:.3g}° apart, and the model learnt from "
            f"inputs {trained:.3g}° apart, whose detail it relies on. Give finer inputs, or train "
            "a model on inputs as coarse as these."
        )
    return (
        f"The inputs were regridded from {own} to those of training, {wanted}, which may make "
        "them smoother than the model knows."
    )


def on_input_grid(forecast: Forecast, pairing: Pairing, output: Grid) -> Forecast:
    if pairing.coarsen and forecast.grid.has_block(output):
        return _Coarsened(on_grid(forecast, output), pairing)
    return on_grid(forecast, pairing.grid)


class _Coarsened(ForecastWrapper):
    """A forecast on the fine grid, coarsened as `data.coarsen` did in training."""

    def __init__(self, source: Forecast, pairing: Pairing) -> None:
        super().__init__(source)
        self.grid, self.masks, self._side = pairing.grid, {}, pairing.coarsen

    def stream(
        self, starts: np.ndarray, leads: np.ndarray, channels: Sequence[Channel]
    ) -> Iterator[np.ndarray]:
        maps = self.source.stream(starts, leads, channels)
        return (block_means(each, self.source.grid, self._side) for each in maps)
