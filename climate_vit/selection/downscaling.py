"""Where the pairs of a downscaling come from."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from scipy import ndimage

from climate_vit.channels import Channel
from climate_vit.console import log
from climate_vit.data.assembly.coarsening import CoarsenedDataset
from climate_vit.data.assembly.dataset import GriddedDataset
from climate_vit.data.readers.catalogue import Catalogue
from climate_vit.errors import InputError, listing
from climate_vit.grid import Grid
from climate_vit.model.pairing import Pairing
from climate_vit.options import FLAG
from climate_vit.selection.daily_labels import label_of_day, labelled_as
from climate_vit.selection.paired import Paired, PairedData
from climate_vit.times import DAY

_MARGIN = 2  # coarse cells that are read beyond the targets, where the inputs have them


class DownscalingData(PairedData):
    """Pairs come from two records, matched by time, or from block means of the fine one."""

    name = "downscale"
    keys = ("data.coarsen", "data.input_variables")

    @classmethod
    def pair(
        cls, targets: GriddedDataset, inputs: Catalogue | None, keys: Mapping[str, Any]
    ) -> Paired:
        side, names = keys["coarsen"], keys["input_variables"]
        if (inputs is None) == (side is None):
            raise InputError(
                f"task=downscale needs one source of coarse maps for {targets.label}, and has "
                f"{'none' if side is None else 'two'}. Give a coarse record with {FLAG.inputs}, or "
                "set data.coarsen=4 to take means over 4 x 4 cells of the fine one."
            )
        catalogue, channels = inputs or targets.catalogue, [*targets.channels]
        if inputs or names is not None:
            channels = catalogue.pick(names, "data.input_variables", map(str, channels))
        if series := [channel for channel in channels if catalogue.is_series(channel)]:
            raise InputError(
                f"data.input_variables: {listing(series)} is a time series, and task=downscale "
                "reads maps. Leave it out."
            )
        label = label_of_day(targets.fields) if targets.step == DAY else None
        if inputs:
            if (by_date := labelled_as(inputs, label)) is not inputs:
                log.info(f"{targets.label} and {inputs.label} are daily, and are paired by date.")
            whole = GriddedDataset(by_date, channels)
            _require_comparable_steps(targets, whole)
            coarse = GriddedDataset(by_date, channels, onto=_part_around(whole, targets))
        else:
            fine = _whole_blocks(targets, side)
            targets = GriddedDataset(catalogue, targets.channels, onto=fine)
            coarse = CoarsenedDataset(catalogue, channels, fine, side)
        pairing = Pairing(
            coarse.channels,
            coarse.grid,
            feature_labels(coarse.channels, targets.channels),
            step=max(coarse.step or 0, targets.step or 0),
            read_options=catalogue.read_options.to_store(),
            coarsen=side or 0,
            facts={"label_of_day": label},
        )
        return Paired(targets, coarse, pairing)


def feature_labels(inputs: Sequence[Channel], outputs: Sequence[Channel]) -> tuple[Channel, ...]:
    """The labels of `Downscaler.features`."""
    kinds = ("coarse", "slope down", "slope across", "contrast")
    return (
        *outputs,
        *(Channel(f"anomaly of {channel}") for channel in outputs),
        *(Channel(f"{kind} {channel}") for kind in kinds for channel in inputs),
    )


def _require_comparable_steps(targets: GriddedDataset, inputs: GriddedDataset) -> None:
    """The mean of a day or a month must not be paired with a single time within it."""
    frequent, rare = sorted((targets, inputs), key=lambda dataset: dataset.step or 0)
    if frequent.step and rare.step and rare.step >= DAY and frequent.step < rare.step:
        short, long = (each.calendar.format_step(each.step or 0) for each in (frequent, rare))
        raise InputError(
            f"{rare.label} has a map every {long}, and {frequent.label} every {short}. Average "
            f"the latter over {long}; or if both hold single times, set data.step={long}."
        )


def _whole_blocks(targets: GriddedDataset, side: int) -> Grid:
    """The grid, without the last rows and columns if they fill no block."""
    grid, (rows, columns) = targets.grid, targets.grid.shape
    if not 2 <= side <= min(rows, columns) // 2:
        raise InputError(
            f"data.coarsen is {side}. It must be 2 or more, and leave at least 2 x 2 blocks of "
            f"the grid of {targets.label}, {grid}."
        )
    if grid.periodic and columns % side:
        divisors = [n for n in range(2, rows // 2 + 1) if columns % n == 0]
        raise InputError(
            f"data.coarsen={side} does not divide the {columns} columns round the globe. "
            f"Choose from {listing(divisors)}."
        )
    if not (rows % side or columns % side):
        return grid
    part = grid.part(slice(rows - rows % side), slice(columns - columns % side))
    left_over = {"row(s)": rows % side, "column(s)": columns % side}
    last = " and ".join(f"{count} {name}" for name, count in left_over.items() if count)
    log.warning(
        f"With data.coarsen={side}, the last {last} fill no block, and are left out. The model's "
        f"grid is {part}."
    )
    return part


def _part_around(inputs: GriddedDataset, targets: GriddedDataset) -> Grid:
    """The block of the inputs' cells that the targets lie in, with a margin."""
    coarse, places = inputs.grid, np.broadcast_arrays(*targets.grid.places)
    if not coarse.covers(targets.grid):
        raise InputError(
            f"The inputs in {inputs.label} cover {coarse}, which does not include all of "
            f"{targets.label}, {targets.grid}. Give inputs of a larger area, or crop the targets "
            "with data.region."
        )
    rows, columns, _ = coarse.locate(*places)
    cells = np.zeros(coarse.shape, dtype=bool)
    cells[rows.round().astype(int), columns.round().astype(int) % coarse.shape[1]] = True
    edges = ["constant", "wrap" if coarse.periodic else "constant"]
    cells = ndimage.maximum_filter(cells, 2 * _MARGIN + 1, mode=edges)
    return coarse.around(cells)
