"""A rollout as one labelled state after another."""

from collections.abc import Iterator

import numpy as np
import xarray as xr

from climate_vit.console import log
from climate_vit.data.assembly.canonical import variable_attributes
from climate_vit.data.readers.fields import close_files
from climate_vit.forecast.layout import ForecastLayout
from climate_vit.forecast.rollout import Rollout


def states_of(rollout: Rollout) -> Iterator[xr.Dataset]:
    """For each lead, the channels of all starts. The attributes are those of a forecast file."""
    layout, told = ForecastLayout(rollout), set()
    coordinates = layout.skeleton().coords
    dims = ["time", "number", "latitude", "longitude"]
    if rollout.members == 1:
        dims.remove("number")
    stream = rollout.stream(rollout.starts, rollout.leads, rollout.channels)
    try:
        for lead, values in zip(rollout.leads.tolist(), stream, strict=True):
            for name, (_, note) in rollout.excursions().items():
                if name not in told:
                    log.warning(note)
                    told.add(name)
            maps = values if rollout.members > 1 else values[:, 0]
            variables = {
                channel.name: (dims, maps[..., column, :, :], variable_attributes(channel))
                for column, channel in enumerate(rollout.channels)
            }
            labels = {dim: coordinates[dim].variable for dim in dims} | {
                "prediction_timedelta": np.timedelta64(lead, "s").astype("timedelta64[ns]"),
                "valid_time": ("time", rollout.calendar.dates(rollout.starts + lead)),
            }
            yield xr.Dataset(variables, labels, layout.provenance())
    finally:
        close_files()
