"""The maps that an evaluation keeps: example forecasts, and where errors lie on average."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import xarray as xr

from climate_vit.channels import Channel
from climate_vit.grid import Grid
from climate_vit.verify.diagnostics import shown_channels
from climate_vit.verify.exceedance import default_threshold, spread_and_probability
from climate_vit.verify.metrics import Case

_MOST_MAP_LEADS = 20
_MOST_MAP_CELLS = 100_000


class Maps:
    """For a few channels and leads: one start's forecast and truth, and errors over all starts."""

    def __init__(
        self,
        grid: Grid,
        channels: Sequence[Channel],
        leads: np.ndarray,
        start: int,
        thresholds: Mapping[str, float],
    ) -> None:
        names = [channel.name for channel in channels]
        self.columns = [names.index(name) for name in shown_channels(names, asked=list(thresholds))]
        self.channels = [channels[column] for column in self.columns]
        every = -(-len(leads) // _MOST_MAP_LEADS)
        self.leads = list(range(len(leads)))[::-1][::every][::-1]
        self.grid, self.start = grid, start
        self.stride = int(np.ceil(np.sqrt(grid.size / _MOST_MAP_CELLS)))
        shape = (len(self.leads), len(self.columns), *self._thinned(np.zeros(grid.size)).shape)
        self.example = np.full((4, *shape), np.nan, dtype=np.float32)
        self.thresholds = np.array([thresholds.get(c.name, np.nan) for c in self.channels])
        self.sums = np.zeros((3, *shape))

    def _thinned(self, cells: np.ndarray) -> np.ndarray:
        maps = cells.reshape(*cells.shape[:-1], *self.grid.shape)
        return maps[..., :: self.stride, :: self.stride]

    def add(self, lead: int, starts: np.ndarray, case: Case) -> None:
        if lead not in self.leads:
            return
        place = self.leads.index(lead)
        error = self._thinned(case.error[:, self.columns])
        scored = np.isfinite(error)
        error = np.where(scored, error, 0)
        self.sums[:, place] += scored.sum(0), error.sum(0), np.square(error).sum(0)
        for row in np.flatnonzero(starts == self.start):
            pair = np.stack([case.forecast[row], case.truth[row]])
            self.example[:2, place] = self._thinned(pair[:, self.columns])
            if case.members.shape[1] > 1:
                self._add_probability(place, self._thinned(case.members[row][:, self.columns]))

    def _add_probability(self, place: int, members: np.ndarray) -> None:
        for column, maps in enumerate(members.swapaxes(0, 1)):
            if np.isnan(self.thresholds[column]):
                self.thresholds[column] = default_threshold(maps)
            self.example[2:, place, column] = spread_and_probability(maps, self.thresholds[column])

    def absorb(self, other: "Maps") -> None:
        """Those of other starts."""
        self.sums += other.sums
        self.example = np.fmax(self.example, other.example)
        self.thresholds = np.fmax(self.thresholds, other.thresholds)

    def result(self, lead_hours: np.ndarray) -> xr.Dataset:
        dims = ("map_lead_hours", "map_variable", "latitude", "longitude")
        with np.errstate(invalid="ignore"):
            bias, squared = self.sums[1:] / self.sums[0]
        maps = {
            "example_forecast": self.example[0],
            "example_truth": self.example[1],
            "bias_map": bias,
            "rmse_map": np.sqrt(squared),
        }
        variables: dict[str, Any] = {}
        if np.isfinite(self.example[2]).any():
            maps |= {"example_spread": self.example[2], "example_probability": self.example[3]}
            variables["threshold"] = "map_variable", self.thresholds
        return xr.Dataset(
            variables | {name: (dims, values.astype(np.float32)) for name, values in maps.items()},
            {
                "map_lead_hours": lead_hours[self.leads],
                "map_variable": [channel.name for channel in self.channels],
                "latitude": (
                    "latitude",
                    self.grid.latitude[:: self.stride],
                    {"units": "degrees_north"},
                ),
                "longitude": (
                    "longitude",
                    self.grid.longitude[:: self.stride],
                    {"units": "degrees_east"},
                ),
            },
        )
