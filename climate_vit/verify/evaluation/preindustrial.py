"""The pre-industrial climate, from which a projection's change is measured."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from climate_vit.data.assembly.dataset import GriddedDataset
from climate_vit.data.assembly.regrid import regridded
from climate_vit.data.forecasts.base import Forecast
from climate_vit.data.readers.catalogue import Data
from climate_vit.options import FLAG
from climate_vit.read_options import ReadOptions
from climate_vit.times import Period
from climate_vit.verify.caveats import Caveats
from climate_vit.verify.climatology.means import period_mean
from climate_vit.verify.evaluation.members import members_in

_YEARS = "1850/1900"  # the IPCC's


class Preindustrial(NamedTuple):
    """`maps` is (channel, row, column), and `label` says what they are the mean of."""

    maps: np.ndarray
    label: str


def preindustrial_of(
    forecasts: Sequence[Forecast], truth: GriddedDataset, caveats: Caveats
) -> Preindustrial | None:
    """That which a model holds, or else that of the truth's own early years."""
    for forecast in forecasts:
        if all(channel.name in forecast.preindustrial for channel in truth.channels):
            maps = np.stack([forecast.preindustrial[channel.name] for channel in truth.channels])
            label = f"the climate that {forecast.label} holds from its training runs"
            return Preindustrial(regridded(maps, forecast.grid, truth.grid), label)
    period = truth.calendar.period(_YEARS, "period")
    if period.holds(truth.times).any():
        return mean_over(truth, period)
    caveats.note(
        f"There is no NRMSE: it needs the pre-industrial climate, and neither the model nor the "
        f"truth has {_YEARS}. Give the historical or control run as {FLAG.climatology}."
    )
    return None


def mean_of_run(data: Data, projection: Forecast, truth: GriddedDataset) -> Preindustrial:
    """A historical run's pre-industrial years, or the whole of a run that has none of them."""
    catalogue = next(members_in(data, ReadOptions(), projection))
    run = GriddedDataset(catalogue, truth.channels, onto=truth.grid)
    period = run.calendar.period(_YEARS, "period")
    if not period.holds(run.times).any():
        period = run.calendar.between(*run.times[[0, -1]])
    return mean_over(run, period)


def mean_over(run: GriddedDataset, period: Period) -> Preindustrial:
    held = run.calendar.between(*run.times[period.holds(run.times)][[0, -1]])
    maps = period_mean(run, period, list(range(len(run.channels))))
    return Preindustrial(maps, f"the mean of {run.label} over {held}")
