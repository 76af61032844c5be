"""What is summed beside the scores: zonal spectra, rank histograms and maps."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import xarray as xr

from climate_vit.channels import Channel
from climate_vit.grid import Grid, area_weights
from climate_vit.verify.metrics import Case
from climate_vit.verify.odds import default_threshold, spread_and_odds

_EARTH_RADIUS = 6_371_000.0
_MOST_MAP_LEADS = 20
_MOST_MAP_CELLS = 100_000
MOST_SHOWN = 6
_HEADLINE = ("z500", "t850", "msl", "t2m", "q700", "u850", "u10")


def shown_channels(
    names: Sequence[str], most: int = MOST_SHOWN, asked: Sequence[str] = ()
) -> list[str]:
    """The channels that get pictures: the field's usual ones first, if there are too many."""
    ranked = [*asked, *(name for name in _HEADLINE if name in names), *names]
    chosen = list(dict.fromkeys(ranked))[:most]
    return [name for name in names if name in chosen]


def zonal_spectrum(maps: np.ndarray, grid: Grid) -> np.ndarray:
    """(..., row, column) to (..., wavenumber): the area-weighted mean of the rows' spectra."""
    power = np.abs(np.fft.rfft(maps.astype(np.float64), norm="forward")) ** 2
    power[..., 1:] *= 2
    circumference = 2 * np.pi * _EARTH_RADIUS * np.cos(np.deg2rad(grid.latitude))
    return np.asarray(area_weights(grid.latitude) * circumference / grid.shape[0] @ power)


class Spectra:
    """Of each member, not of the smoother ensemble mean. A map with holes has none."""

    def __init__(self, grid: Grid, leads: int, channels: int) -> None:
        self.grid = grid
        self.sums = np.zeros((leads, channels, grid.shape[1] // 2 + 1))
        self.counts = np.zeros((leads, channels, 1))

    def add(self, lead: int, members: np.ndarray, truth: np.ndarray) -> None:
        """`members` is (start, member, channel, cell). Starts without truth are left out."""
        maps = members.reshape(*members.shape[:-1], *self.grid.shape)
        power = zonal_spectrum(maps, self.grid).mean(1)
        scored = np.isfinite(power[..., :1]) & np.isfinite(truth).all(-1, keepdims=True)
        self.sums[lead] += np.where(scored, power, 0).sum(0)
        self.counts[lead] += scored.sum(0)

    def result(self) -> np.ndarray:
        with np.errstate(invalid="ignore"):
            return np.asarray(self.sums / self.counts)


class Ranks:
    """How many members lie below the truth, by area. A tie is shared among the ranks it spans."""

    def __init__(self, grid: Grid, leads: int, channels: int, members: int) -> None:
        self.weights = np.repeat(area_weights(grid.latitude), grid.shape[1])
        self.sums = np.zeros((leads, channels, members + 1))

    def add(self, lead: int, case: Case) -> None:
        below = (case.members < case.truth[:, None]).sum(1)
        ties = (case.members == case.truth[:, None]).sum(1)
        shares = self.weights * np.isfinite(case.error) / (ties + 1)
        for column, sums in enumerate(self.sums[lead]):
            share, first = shares[:, column].ravel(), below[:, column].ravel()
            opened = np.bincount(first, share, len(sums) + 1)
            closed = np.bincount(first + ties[:, column].ravel() + 1, share, len(sums) + 1)
            sums += np.cumsum(opened - closed)[:-1]

    def result(self) -> np.ndarray:
        with np.errstate(invalid="ignore"):
            return np.asarray(self.sums / self.sums.sum(-1, keepdims=True))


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
                self._add_odds(place, self._thinned(case.members[row][:, self.columns]))

    def _add_odds(self, place: int, members: np.ndarray) -> None:
        for column, maps in enumerate(members.swapaxes(0, 1)):
            if np.isnan(self.thresholds[column]):
                self.thresholds[column] = default_threshold(maps)
            self.example[2:, place, column] = spread_and_odds(maps, self.thresholds[column])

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
