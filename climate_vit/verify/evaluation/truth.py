"""The truth that forecasts are scored against: their common channels, on one grid."""

from collections.abc import Sequence
from itertools import product

import numpy as np

from climate_vit.channels import Channel
from climate_vit.console import log
from climate_vit.data.assembly.dataset import GriddedDataset
from climate_vit.data.assembly.regrid import wanted_grid
from climate_vit.data.assembly.windows import windowed
from climate_vit.data.audit.audited_dataset import audited
from climate_vit.data.forecasts.base import Forecast
from climate_vit.data.readers.catalogue import Catalogue
from climate_vit.errors import InputError, listing
from climate_vit.grid import Grid
from climate_vit.grid.regridding import reached
from climate_vit.options import FLAG
from climate_vit.read_options import ReadOptions
from climate_vit.verify.evaluation.accumulations import common_accumulation, mismatch
from climate_vit.verify.evaluation.means import channels_over, common_window
from climate_vit.verify.evaluation.models import OnDemandForecast


def truth_for(
    forecasts: list[Forecast],
    catalogue: Catalogue,
    variables: Sequence[str] | None,
    regrid: bool | float,
    mean: object = None,
) -> GriddedDataset:
    """The truth, which is audited as it is read for scores, baselines and the climatology.

    Where `mean` is given, or a forecast holds means, so does the truth, over the same window.
    """
    if variables is None:
        channels = _common_channels(catalogue, forecasts)
    else:
        channels = _named_channels(catalogue, forecasts, variables)
    truth = GriddedDataset(catalogue, channels)
    if window := common_window(forecasts, truth, mean):
        channels = channels_over(window, truth, forecasts, is_named=variables is not None)
        truth = GriddedDataset(catalogue, channels)
    for forecast in forecasts:
        if not isinstance(forecast, OnDemandForecast) and forecast.calendar != truth.calendar:
            raise InputError(
                f"{forecast.label} has the {forecast.calendar.name} calendar and "
                f"{truth.label} the {truth.calendar.name} one, so they have no time in common."
            )
    grids = [(c.label, c.grid) for c in forecasts] + [(truth.label, truth.grid)]
    grid = _regridding_target(grids, regrid) if regrid else _shared_grid(grids)
    if not all(grid.matches(own) for _, own in grids):
        log.info(f"Scoring on {grid}.")
    if not grid.matches(truth.grid):
        truth = GriddedDataset(catalogue, channels, onto=grid)
    return windowed(audited(truth), window)


def _common_channels(catalogue: Catalogue, forecasts: list[Forecast]) -> list[Channel]:
    """What the truth and all forecasts have, with accumulations over a period common to all."""
    channels = catalogue.pick(None, FLAG.variables)
    if not forecasts:
        return channels
    first, own = forecasts[0], forecasts[0].channels
    shared = _shared_maps(catalogue, forecasts)
    mismatches = {}
    for wanted in filter(None, (catalogue.accumulation_of(channel.name) for channel in own)):
        if common := common_accumulation(wanted, catalogue, forecasts):
            shared.append(common)
        else:
            mismatches[wanted.quantity] = mismatch(wanted.quantity, catalogue, forecasts)
    unmatched = [f"The accumulations have no period in common: {m}" for m in mismatches.values()]
    if not shared:
        if unmatched:
            raise InputError(unmatched[0])
        catalogue.ask_about(own[0].name)
        each = ", ".join(f"{s.label} has {listing(s.channels)}" for s in forecasts)
        raise InputError(
            f"No channel in common: {each}, and the truth has {listing(channels)}. Give matching "
            "data, or say that two names are one field with data.rename.NAME=CHANNEL."
        )
    for text in unmatched:
        log.warning(f"Not scored. {text}")
    if lacking := [
        c for c in own if not (catalogue.holds(c.name) or catalogue.accumulation_of(c.name))
    ]:
        log.warning(f"{catalogue.label} lacks {listing(lacking)} of {first.label}: not scored.")
    return sorted(set(shared), key=lambda channel: channel.order)


def _shared_maps(catalogue: Catalogue, forecasts: list[Forecast]) -> list[Channel]:
    """The common channels that are not accumulations."""
    names = [c.name for c in forecasts[0].channels if not catalogue.accumulation_of(c.name)]
    held = [name for name in names if catalogue.holds(name)]
    channels = catalogue.pick(held, FLAG.variables) if held else []
    return [c for c in channels if all(forecast.gives(c) for forecast in forecasts)]


def _named_channels(
    catalogue: Catalogue, forecasts: list[Forecast], names: Sequence[str]
) -> list[Channel]:
    channels = catalogue.pick(names, FLAG.variables)
    for channel, forecast in product(channels, forecasts):
        if forecast.gives(channel):
            continue
        problem = f"{FLAG.variables}: there is no channel '{channel}' in {forecast.label}"
        if wanted := catalogue.accumulation_of(channel.name):
            common = common_accumulation(wanted, catalogue, forecasts)
            choice = f" Both can give {common}." if common else ""
            raise InputError(
                f"{problem}: {mismatch(wanted.quantity, catalogue, forecasts)}{choice}"
            )
        raise InputError(f"{problem}. Choose from {listing(forecast.channels, 40)}.")
    return channels


def _shared_grid(grids: list[tuple[str, Grid]]) -> Grid:
    """The first forecast's grid. The others may be larger, if they hold the same points."""
    (first, grid), *others = grids
    for label, other in others:
        if not other.has_block(grid):
            raise InputError(
                f"{first} is on the grid {grid}, but {label} is on {other}. Pass {FLAG.regrid} to "
                "score on the coarser one where they overlap, or give data on the same grid."
            )
    return grid


def _regridding_target(grids: list[tuple[str, Grid]], regrid: bool | float) -> Grid:
    """The part of the coarsest grid that all reach; of a finer one, if it has no such cell."""
    by_spacing = sorted(grids, key=lambda pair: -round(pair[1].spacing, 4))
    targets = [grid for _, grid in by_spacing]
    if not isinstance(regrid, bool):
        label, coarsest = by_spacing[0]
        targets = [wanted_grid(coarsest, ReadOptions.parse({"resolution": regrid}), label)]
    for target in targets:
        shared = np.all([reached(grid, target) for _, grid in grids], axis=0)
        if shared.any():
            return target if shared.all() else target.around(shared)
    each = "; ".join(f"{name} is on {grid}" for name, grid in grids)
    raise InputError(f"The grids have no area in common: {each}.")
