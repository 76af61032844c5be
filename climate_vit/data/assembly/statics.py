"""Static fields, such as the orography, which do not vary in time."""

import numpy as np

from climate_vit.channels import Channel
from climate_vit.console import log
from climate_vit.data.assembly.segments import Segment, open_question, require_possible, segments_of
from climate_vit.data.assembly.stored_maps import merge_overlap
from climate_vit.data.readers.catalogue import Catalogue
from climate_vit.data.readers.fields import Field
from climate_vit.errors import InputError
from climate_vit.grid import Grid
from climate_vit.grid.regridding import spans
from climate_vit.read_options import ReadOptions

# Times, evenly spread, at which an empty field is sought before it counts as missing.
_MOST_TRIES, _MOST_REMOTE_TRIES = 2000, 64


def read_statics(catalogue: Catalogue, grid: Grid) -> tuple[list[Channel], np.ndarray]:
    """The static fields that can be had on a grid, and their (static, row, column) maps."""
    found: dict[Channel, tuple[Field, np.ndarray]] = {}
    wanted = {channel.name: channel for channel in catalogue.statics}
    for field in filter(catalogue.is_static, catalogue.fields):
        channels = [wanted[c.name] for c in field.naming.channels if c.name in wanted]
        if not channels:
            continue
        if question := open_question(field, catalogue.read_options):
            log.warning(f"A static field is left out. {question}")
            continue
        if not spans(field.axes.layout.grid, grid):
            log.warning(f"{field.name} in {field.label} does not cover the grid: left out.")
            continue
        segment, stored = _first_filled(field, channels, catalogue.read_options, grid)
        for channel, values in zip(channels, stored, strict=True):
            maps = values[None]
            require_possible(field, channel, maps, segment.times)
            if channel in found:
                maps = merge_overlap(channel, found[channel], (field, maps), segment.times[:1])
            found[channel] = field, maps
    channels = [channel for channel in wanted.values() if channel in found]
    empty = np.empty((0, *grid.shape), dtype=np.float32)
    return channels, np.concatenate([empty, *(found[channel][1] for channel in channels)])


def _first_filled(
    field: Field, channels: list[Channel], read_options: ReadOptions, grid: Grid
) -> tuple[Segment, np.ndarray]:
    """The first map with values. ARCO-ERA5 gives static fields a time axis with empty ends."""
    for segment in segments_of(field, read_options):
        count = len(segment.positions)
        tries = min(count, _MOST_REMOTE_TRIES if field.is_remote else _MOST_TRIES)
        for position in segment.positions[np.linspace(0, count - 1, tries).astype(int)].tolist():
            maps = segment.read(position, position, channels, grid)[0]
            if not np.isnan(maps).all():
                return segment, maps
    raise InputError(
        f"{field.label}: the static field {field.name} is wholly missing. Download it again, or "
        f"leave it out with data.rename.{field.name}=unused."
    )
