"""The truth that forecasts are scored against: their common channels, on one grid."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from climate_vit.channels import Channel, pick
from climate_vit.console import log
from climate_vit.data.assembly.record import Record
from climate_vit.data.assembly.regrid import covers, is_block, part_within, wanted_grid
from climate_vit.data.readers.catalogue import Catalogue, Data, open_catalogue
from climate_vit.errors import InputError, listing
from climate_vit.grid import Grid
from climate_vit.reading import Reading
from climate_vit.workflows.forecast_sources import ForecastSource


def truth_catalogue(first: ForecastSource, fields: Data, reading: Reading) -> Catalogue:
    """The data, read as the first forecast's model read it."""
    own = replace(first.reading, step=None).updated(reading)
    if first.inputs and first.inputs.catalogue.reading == own:
        return first.inputs.catalogue
    return open_catalogue(fields, own)


def open_truth(
    catalogue: Catalogue,
    sources: list[ForecastSource],
    variables: Sequence[str] | None,
    regrid: bool | float,
) -> Record:
    channels = _common_channels(catalogue, sources)
    if variables is not None:
        channels = pick(channels, variables, "--variables")
    truth = Record(catalogue, channels)
    for source in sources:
        if source.stored and source.stored.calendar != truth.calendar:
            raise InputError(
                f"{source.label} has the {source.stored.calendar.name} calendar and "
                f"{truth.label} the {truth.calendar.name} one, so they have no time in common."
            )
    grids = [(c.label, c.grid) for c in sources if c.grid] + [(truth.label, truth.grid)]
    grid = _regridding_target(grids, regrid) if regrid else _shared_grid(grids)
    if not all(grid.matches(own) for _, own in grids):
        log.info(f"Scoring on {grid}.")
    return truth if grid.matches(truth.grid) else Record(catalogue, channels, onto=grid)


def _common_channels(catalogue: Catalogue, sources: list[ForecastSource]) -> list[Channel]:
    channels = catalogue.pick(None, "--variables")
    for source in sources:
        if source.channels is None:
            continue
        own = {channel.name for channel in source.channels}
        shared = [channel for channel in channels if channel.name in own]
        if not shared:
            catalogue.ask_about(source.channels[0].name if own else "")
            raise InputError(
                f"No channel in common: {source.label} has {listing(source.channels)}, and "
                f"the truth and any other forecast have {listing(channels)}. Give matching data, "
                "or say that two names are one field with data.rename.NAME=CHANNEL."
            )
        if source is sources[0] and len(shared) < len(own):
            lacking = sorted(own - {channel.name for channel in shared})
            log.warning(f"{catalogue.label} lacks {listing(lacking)}: not scored.")
        channels = shared
    return channels


def _shared_grid(grids: list[tuple[str, Grid]]) -> Grid:
    """The first forecast's. The others may be larger, if they hold its very points."""
    (first, grid), *others = grids
    for label, other in others:
        if not is_block(other, grid):
            raise InputError(
                f"{first} is on the grid {grid}, but {label} is on {other}. Pass --regrid to score "
                "on the coarser one where they overlap, or give data on the same grid."
            )
    return grid


def _regridding_target(grids: list[tuple[str, Grid]], regrid: bool | float) -> Grid:
    label, coarsest = max(grids, key=lambda pair: np.diff(pair[1].longitude[:2]).sum().round(4))
    target: Grid | None = coarsest
    if not isinstance(regrid, bool):
        target = wanted_grid(coarsest, Reading.parse({"resolution": regrid}), label)
    for _, grid in grids:
        target = target and (target if covers(grid, target) else part_within(target, grid))
    if target is None:
        each = "; ".join(f"{name} is on {grid}" for name, grid in grids)
        raise InputError(f"The grids have no area in common: {each}.")
    return target
