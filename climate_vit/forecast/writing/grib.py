"""The writer of a GRIB 2 file, whose messages run by start, lead, member and channel."""

import json
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from climate_vit.console import log
from climate_vit.data.forecasts.base import BITMAP_MASKS_ATTRIBUTE, Forecast
from climate_vit.forecast.writing.batches import batches, starts_per_batch
from climate_vit.forecast.writing.grib_messages import MessageEncoder
from climate_vit.forecast.writing.layout import global_attributes
from climate_vit.forecast.writing.netcdf import require_disk
from climate_vit.outputs.destination import Destination
from climate_vit.outputs.grib_provenance import with_provenance

# They describe a NetCDF file, or list what the messages say themselves.
_NEEDLESS_ATTRIBUTES = ("Conventions", "history", "climate_vit_channels")


def write_grib(forecast: Forecast, out: Destination) -> None:
    encoder = MessageEncoder(forecast, out.path)
    per_start = len(forecast.leads) * forecast.members * len(forecast.channels)
    message_bytes = encoder.message_bytes + len(json.dumps(_attributes(forecast)))
    waiting_starts = starts_per_batch(forecast) - 1
    require_disk(out, (len(forecast.starts) + waiting_starts) * per_start * message_bytes)
    _note_provenance(forecast, out.path)
    with (
        out.staged() as path,
        path.open("wb") as file,
        tempfile.TemporaryFile(dir=path.parent) as scratch,
    ):
        waiting = _WaitingMessages(scratch)
        for starts, lead, values in batches(forecast):
            for row, start in enumerate(range(starts.start, starts.stop)):
                for message in _messages(forecast, encoder, start, lead, values[row]):
                    if row == 0:
                        file.write(message)
                    else:
                        waiting.add(start, message)
            del values
            if lead == len(forecast.leads) - 1:
                waiting.move_to(file)


def _messages(
    forecast: Forecast, encoder: MessageEncoder, start: int, lead: int, state: np.ndarray
) -> Iterator[bytearray]:
    """The messages of a (member, channel, row, column) state, at indexes of start and lead."""
    shape = len(forecast.starts), len(forecast.leads), *state.shape[:2]
    attributes = _attributes(forecast)  # caveats may arise while a forecast is computed
    for member, column in np.ndindex(state.shape[:2]):
        message = encoder.encode(start, lead, member, column, state[member, column])
        number = int(np.ravel_multi_index((start, lead, member, column), shape))
        described = attributes | {"variable": encoder.variables[column]}
        yield with_provenance(message, described, number, int(np.prod(shape)))


def _attributes(forecast: Forecast) -> dict[str, Any]:
    attributes = global_attributes(forecast)
    attributes |= {BITMAP_MASKS_ATTRIBUTE: "true"} if forecast.masks else {}
    return {key: value for key, value in attributes.items() if key not in _NEEDLESS_ATTRIBUTES}


def _note_provenance(forecast: Forecast, path: Path) -> None:
    note = forecast.origin.note
    (log.warning if note else log.info)(
        f"Other programs will not show the origin of {path}{f' ({note})' if note else ''}, its "
        "caveats or its model's training period. They are in each message's local section, which "
        "`climate-vit inspect` reads: pass them on with the file."
    )


class _WaitingMessages:
    """The messages of a batch's later starts, kept on disk until its first start is whole."""

    def __init__(self, scratch: BinaryIO) -> None:
        self._scratch = scratch
        self._places: list[tuple[int, int, int]] = []  # start, offset and length

    def add(self, start: int, message: bytearray) -> None:
        self._places.append((start, self._scratch.tell(), len(message)))
        self._scratch.write(message)

    def move_to(self, file: BinaryIO) -> None:
        for _, offset, length in sorted(self._places):
            self._scratch.seek(offset)
            file.write(self._scratch.read(length))
        self._scratch.seek(0)
        self._places.clear()
