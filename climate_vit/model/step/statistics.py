"""What a model knows of its training period, besides its weights."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import torch
from torch import Tensor


@dataclass(frozen=True)
class Statistics:
    """The training period's statistics, in physical units, for the card's `all_channels`.

    mean: (channel, row, column); NaN marks a masked cell
    std: (channel,), root mean square of the anomaly from `mean`
    tendency_std: (interval, channel), root mean square of the change over each of the intervals
    statics: (static, row, column)
    static_moments: (2, static), their means and standard deviations
    cycles: by channel name, (term, row, column): how the climatology departs from `mean`
    largest_power: (prognostic channel, wave), the spectral limiter's ceiling; empty without one
    largest_anomaly: (channel,), from the climatology, in a sample of times; empty without damping
    months: the months of the year that training saw, with 0 for January; empty if not known
    forcing_range: (2, forcing), the least and greatest area mean of each forcing's anomaly
    response: (forcing, channel, row, column), the change for each unit of that area mean; empty
        if the training period was too short to fit it
    response_covariance: (channel, forcing, forcing), of the error in the response's area mean
    fitted: by name, what a task without a rollout has fitted before training
    """

    mean: Tensor
    std: Tensor
    tendency_std: Tensor
    statics: Tensor
    static_moments: Tensor
    cycles: Mapping[str, Tensor] = field(default_factory=dict)
    largest_power: Tensor = field(default_factory=lambda: torch.zeros(0))
    largest_anomaly: Tensor = field(default_factory=lambda: torch.zeros(0))
    months: Tensor = field(default_factory=lambda: torch.zeros(0))
    forcing_range: Tensor = field(default_factory=lambda: torch.zeros(0))
    response: Tensor = field(default_factory=lambda: torch.zeros(0))
    response_covariance: Tensor = field(default_factory=lambda: torch.zeros(0))
    fitted: Mapping[str, Tensor] = field(default_factory=dict)


def map_moments(maps: Tensor) -> Tensor:
    """(2, map): the mean and the standard deviation of each map over its cells, in float64."""
    moments = maps.new_zeros(2, len(maps), dtype=torch.float64)
    for place, values in enumerate(maps):
        mean = values.double().nanmean()
        moments[:, place] = torch.stack([mean, (values.double() - mean).square().nanmean().sqrt()])
    return moments
