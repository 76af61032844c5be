"""The response to forcings beyond their training range, by linear pattern scaling.

A network cannot extrapolate, since its output is bounded. So it is given each forcing only up to
the edge of the training range, and the climate's linear response to the rest is added.
"""

import torch
from torch import Tensor, nn

from climate_vit.model.card import ModelCard
from climate_vit.model.columns import columns_of
from climate_vit.model.devices import without_autocast
from climate_vit.model.step.climatology import HarmonicClimatology
from climate_vit.model.step.statistics import Statistics
from climate_vit.times import MONTH, Calendar

_ASSUMED_RANGE = 2  # standard deviations either way, for a model that stores no range
_NARROWEST_RANGE = 0.1  # likewise; a purely cyclic forcing has no anomalies
_STANDARD_ERRORS = 2
# The error that a response may have: a share of itself, or of the channel's standard deviation.
_SHARE_OF_RESPONSE, _SHARE_OF_STD = 0.1, 0.25


def area_shares(card: ModelCard, mean: Tensor) -> Tensor:
    """(channel, row, column): each cell's share of the area in which `mean` is not masked."""
    areas = torch.tensor(card.grid.areas, dtype=torch.float32) * mean.isfinite()
    return areas / areas.sum((1, 2), keepdim=True)


class ForcedResponse(nn.Module):
    """A forcing is measured by the area mean of its anomaly. Its `excess` lies beyond the range."""

    shares: Tensor
    range: Tensor
    width: Tensor
    maps: Tensor
    mean_response: Tensor
    covariance: Tensor
    std: Tensor

    def __init__(self, card: ModelCard, statistics: Statistics) -> None:
        super().__init__()
        self.forcings = columns_of(card.forcings, card.all_channels)
        forecast = columns_of(card.channels, card.all_channels)
        self.follows_at_once = card.step >= MONTH
        self.exists = len(statistics.response) > 0
        trained_range, mean_response = statistics.forcing_range, torch.zeros(0)
        forcing_std = statistics.std[self.forcings]
        if not len(trained_range):
            trained_range = _ASSUMED_RANGE * torch.stack([-forcing_std, forcing_std])
        if self.exists:
            shares = area_shares(card, statistics.mean[forecast])
            mean_response = (statistics.response * shares).sum((2, 3))
        buffers = {
            "shares": area_shares(card, statistics.mean[self.forcings]),
            "range": trained_range,
            "width": trained_range.diff(dim=0)[0].maximum(_NARROWEST_RANGE * forcing_std),
            "maps": statistics.response,
            "mean_response": mean_response,
            "covariance": statistics.response_covariance,
            "std": statistics.std[forecast],
        }
        for name, values in buffers.items():
            self.register_buffer(name, values.float(), persistent=False)

    def mean_anomalies(
        self, climatology: HarmonicClimatology, forcings: Tensor, times: Tensor, calendar: Calendar
    ) -> Tensor:
        """Physical (..., forcing, row, column) at int64 seconds to (..., forcing)."""
        anomalies = forcings - climatology.at(times, calendar)[..., self.forcings, :, :]
        return (anomalies * self.shares).nansum((-2, -1))

    def excess(
        self, climatology: HarmonicClimatology, forcings: Tensor, times: Tensor, calendar: Calendar
    ) -> Tensor:
        """As `mean_anomalies`, but only the part beyond the training range."""
        anomalies = self.mean_anomalies(climatology, forcings, times, calendar)
        return anomalies - anomalies.clamp(*self.range)

    def forward(self, excess: Tensor) -> Tensor:
        """The physical (batch, time, channel, row, column) response to (batch, time, forcing).

        Weather cannot jump to a new climate within a step of hours or days. There the last
        time's response holds for all times, so that the network carries the state towards it.
        """
        times = excess.shape[1]
        excess = excess if self.follows_at_once else excess[:, -1:]
        with without_autocast(excess):
            return torch.tensordot(excess, self.maps, 1).expand(-1, times, -1, -1, -1)

    def is_known(self, excess: Tensor) -> Tensor:
        """Whether training has pinned down the response to each (batch, forcing) excess."""
        if not self.exists:
            return excess.new_zeros(len(excess), dtype=torch.bool)
        excess = excess.cpu().double()  # errors of forcings that rise together nearly cancel
        variance = torch.einsum("bf,cfg,bg->bc", excess, self.covariance.cpu().double(), excess)
        response = excess @ self.mean_response.cpu().double()
        allowed = torch.maximum(_SHARE_OF_RESPONSE * response.abs(), _SHARE_OF_STD * self.std.cpu())
        return (_STANDARD_ERRORS**2 * variance <= allowed**2).all(1).to(self.std.device)
