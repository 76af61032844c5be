"""A model's climatology as an xarray dataset."""

import math

import numpy as np
import torch
import xarray as xr

from climate_vit.console import log
from climate_vit.data.assembly.lazy_fields import variable_attributes
from climate_vit.errors import InputError
from climate_vit.model.card import ModelCard
from climate_vit.model.step.stepper import Stepper
from climate_vit.times import DAY, MONTH, Calendar, Period

_NO_SEASONS = "This climatology has no annual cycle: it holds for the training period alone."


def climatology_of(stepper: Stepper, label: str, times: object) -> xr.Dataset:
    card, calendar = stepper.card, Calendar(stepper.card.calendar)
    if card.architecture.normalisation == "channel":
        raise InputError(
            f"{label} has no climatology: it keeps one mean for each channel. Train model=auto on "
            "the same data to get one."
        )
    periods = [calendar.period(each, "`times`") for each in np.asarray(times).ravel()]
    if not periods:
        raise InputError("`times` is empty. Give a time, a period or several.")
    seconds = np.unique(np.concatenate([_fitted_times(card, period) for period in periods]))
    values = stepper.normal(torch.from_numpy(seconds).to(stepper.device), calendar)
    values = stepper.bounds(torch.where(stepper.valid, values, torch.nan)).cpu().numpy()
    variables = {
        channel.name: (
            ("time", *card.grid.dims),
            values[:, column],
            variable_attributes(channel) | card.grid.map_attributes,
        )
        for column, channel in enumerate(card.channels)
    }
    attributes = {"simulated": "true"} if card.simulated else {}
    if not (card.architecture.season and stepper.climatology.cycles):
        log.warning(_NO_SEASONS)
        attributes["comment"] = _NO_SEASONS
    coordinates = {"time": calendar.dates(seconds), **card.grid.coordinates()}
    return xr.Dataset(variables, coordinates, attributes)


def _fitted_times(card: ModelCard, period: Period) -> np.ndarray:
    """The model's steps in a period. Between the hours that it saw, its daily cycle is unknown."""
    spacing = math.gcd(card.step, DAY) if card.step % MONTH else card.step
    first = period.first + (card.offset - period.first) % spacing
    if first > period.last:
        calendar = Calendar(card.calendar)
        raise InputError(
            f"`times` {period}: the model's climatology is not fitted at that time. The nearest "
            f"are {calendar.format(first - spacing)} and {calendar.format(first)}."
        )
    return np.arange(first, period.last + 1, card.step)
