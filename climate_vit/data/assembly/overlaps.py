"""Maps that two files both hold: they must agree, and each fills the other's holes."""

import numpy as np

from climate_vit.channels import Channel
from climate_vit.data.assembly.pieces import to_units
from climate_vit.data.readers.fields import Field
from climate_vit.errors import InputError

_GRIB_STEPS = 2**12  # few producers pack a map into fewer than 12 bits


def merge_overlap(
    channel: Channel,
    first: tuple[Field, np.ndarray],
    second: tuple[Field, np.ndarray],
    times: np.ndarray,
    superseded: np.ndarray | None = None,
) -> np.ndarray:
    """Both are (time, row, column). At `superseded` times the second only fills holes."""
    (field, values), (other, copy) = first, second
    difference = np.fmax.reduce(np.abs(values - copy), axis=(1, 2), initial=0)
    differs = difference > _precision(field, channel, values) + _precision(other, channel, copy)
    if superseded is not None:
        differs &= ~superseded
    if differs.any():
        index, calendar = int(differs.argmax()), field.axes.calendar
        when = f" at {calendar.format(times[index])}" if calendar else ""
        raise InputError(
            f"{field.name} in {field.label} and {other.name} in {other.label} both give "
            f"{channel}{when}, but differ by up to {difference[index]:.4g} {channel.units}. "
            "Remove one of them from the data."
        )
    return np.where(np.isnan(values), copy, values)


def _precision(field: Field, channel: Channel, maps: np.ndarray) -> np.ndarray:
    """Per map, the largest error that storage can explain."""
    most = np.fmax.reduce(maps, axis=(1, 2), initial=-np.inf)
    least = np.fmin.reduce(maps, axis=(1, 2), initial=np.inf)
    packing = abs(field.variable.encoding.get("scale_factor", 0.0)) * to_units(field, channel).scale
    # A file converted from GRIB keeps that packing without saying so.
    unstated = np.maximum(most - least, 0) / _GRIB_STEPS
    return np.asarray(np.maximum(packing, unstated) + 1e-6 * np.maximum(abs(most), abs(least)))
