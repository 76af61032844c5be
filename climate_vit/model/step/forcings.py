"""Forcings beyond the start of a forecast, where nobody knows them."""

import torch
from torch import Tensor

from climate_vit.model.columns import columns_of
from climate_vit.model.step.stepper import Forcings, Stepper
from climate_vit.times import Calendar


def held(stepper: Stepper, known: Forcings, start: Tensor, calendar: Calendar) -> Forcings:
    """Forcings that keep their anomaly from (batch,) `start` on. No later time is read."""
    columns = columns_of(stepper.card.forcings, stepper.card.all_channels)

    def at(times: Tensor) -> Tensor:
        last_known = torch.minimum(times, start[:, None])
        values = known(last_known)
        change = stepper.climatology.change(last_known, times, calendar)[:, :, columns]
        is_later = (times > last_known)[..., None, None, None]
        return torch.where(is_later, stepper.forcing_bounds(values + change), values)

    return at
