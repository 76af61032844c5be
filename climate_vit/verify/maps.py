"""The maps that an evaluation keeps: example forecasts, and where errors lie on average."""

import math
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from climate_vit.charts.selection import evenly, headline_first, shown_channels
from climate_vit.synoptic.thresholds import Threshold, default_threshold, probability_of, spread_of
from climate_vit.synoptic.winds import winds_of
from climate_vit.verify.metrics import Case
from climate_vit.verify.scoring_plan import ScoringPlan

_MOST_MAP_LEADS, _MOST_CASE_LEADS = 20, 6
_MOST_MAP_CELLS = 100_000


class _RankedStart(NamedTuple):
    """One start. `maps` is (2, lead, channel, row, column): its forecast and the truth."""

    start: int
    verified_leads: int
    rmse: float
    maps: np.ndarray


class Maps:
    """Mean errors over all starts, and example forecasts, for a few channels and leads.

    The examples are the first start with the most verified leads, and the best and the worst start
    by the first channel's RMSE over the leads.
    """

    def __init__(self, plan: ScoringPlan) -> None:
        grid, channels, leads = plan.dataset.grid, plan.dataset.channels, plan.leads
        verified = np.isin(plan.starts[:, None] + leads, plan.dataset.times).sum(1)
        self.start = int(plan.starts[verified.argmax()])
        fixed = [each for each in plan.thresholds if not each.percentile]
        self.thresholds = {each.channel.name: each for each in reversed(fixed)}
        names = [channel.name for channel in channels]
        shown = headline_first(shown_channels(names, asked=list(reversed(self.thresholds))))
        shown += [v.name for u, v in winds_of(channels).values() if u.name in shown]
        self.columns = [names.index(name) for name in dict.fromkeys(shown)]
        self.channels = [channels[column] for column in self.columns]
        self.leads = list(range(len(leads)))[::-1][:: math.ceil(len(leads) / _MOST_MAP_LEADS)][::-1]
        self._case_leads = [self.leads[n] for n in evenly(len(self.leads), _MOST_CASE_LEADS)]
        self.grid, self._calendar = grid, plan.dataset.calendar
        self.stride = int(np.ceil(np.sqrt(grid.size / _MOST_MAP_CELLS)))
        shape = (len(self.leads), len(self.columns), *self._thinned(np.zeros(grid.size)).shape)
        # The forecast, the truth, the spread and the probability.
        self.example = np.full((4, *shape), np.nan, dtype=np.float32)
        self.sums = np.zeros((3, *shape))  # of counts, errors and squared errors
        self._batch: list[np.ndarray] = []
        self._batch_errors: list[np.ndarray] = []
        self._extremes: list[_RankedStart] = []

    def _thinned(self, cells: np.ndarray) -> np.ndarray:
        maps = cells.reshape(*cells.shape[:-1], *self.grid.shape)
        return maps[..., :: self.stride, :: self.stride]

    def _shown(self, cells: np.ndarray) -> np.ndarray:
        """(..., channel, cell) to the (..., channel, row, column) that are shown."""
        return self._thinned(cells)[..., self.columns, :, :]

    def add(self, lead: int, starts: np.ndarray, case: Case) -> None:
        """Add one lead of a batch of starts. The leads of a batch must come in order."""
        if lead not in self.leads:
            return
        place, error = self.leads.index(lead), self._shown(case.error)
        scored = np.isfinite(error)
        error = np.where(scored, error, 0)
        squared = np.square(error)
        self.sums[:, place] += scored.sum(0), error.sum(0), squared.sum(0)
        for row in np.flatnonzero(starts == self.start):
            self.example[:2, place] = self._shown(case.forecast[row]), self._shown(case.truth[row])
            if case.members.shape[1] > 1:
                self._add_probability(place, self._shown(case.members[row]))
        with np.errstate(invalid="ignore"):
            self._batch_errors.append(self._area_sum(squared[:, 0]) / self._area_sum(scored[:, 0]))
        if lead in self._case_leads:
            pair = [self._shown(case.forecast), self._shown(case.truth)]
            self._batch.append(np.stack(pair, 1, dtype=np.float32))
        if lead == self.leads[-1]:
            self._rank_batch(starts)

    def _area_sum(self, maps: np.ndarray) -> np.ndarray:
        """(start, row, column) to (start). Axes along which areas are equal are summed first."""
        areas = self.grid.areas[:: self.stride, :: self.stride]
        equal = tuple(axis for axis, size in enumerate(areas.shape, 1) if size == 1)
        return np.asarray((maps.sum(equal, keepdims=True) * areas).sum((1, 2)))

    def _add_probability(self, place: int, members: np.ndarray) -> None:
        for column, channel in enumerate(self.channels):
            maps = members[:, column]
            if channel.name not in self.thresholds:
                self.thresholds[channel.name] = default_threshold(channel, maps)
            probability = probability_of(self.thresholds[channel.name], maps)
            self.example[2:, place, column] = spread_of(maps), probability

    def _rank_batch(self, starts: np.ndarray) -> None:
        errors, maps = np.ma.masked_invalid(self._batch_errors), np.stack(self._batch, 2)
        self._batch, self._batch_errors = [], []
        counts, means = errors.count(0), errors.mean(0)
        self._keep_extremes(
            [
                _RankedStart(int(start), int(counts[row]), math.sqrt(means[row]), maps[row])
                for row, start in enumerate(starts)
                if counts[row]
            ]
        )

    def _keep_extremes(self, cases: list[_RankedStart]) -> None:
        """A start whose later leads have no truth would seem the best, so it does not compete."""
        if cases := [*self._extremes, *cases]:
            best = min(cases, key=lambda case: (-case.verified_leads, case.rmse, case.start))
            worst = min(cases, key=lambda case: (-case.verified_leads, -case.rmse, case.start))
            self._extremes = [case._replace(maps=case.maps.copy()) for case in (best, worst)]

    def merge(self, other: "Maps") -> None:
        """Add what another process found for other starts."""
        self.sums += other.sums
        self.example = np.fmax(self.example, other.example)
        self.thresholds |= other.thresholds
        self._keep_extremes(other._extremes)

    def as_arrays(self) -> dict[str, np.ndarray]:
        """All that has been added. `limits` are the values of the thresholds, or NaN."""
        limits = {name: each.value for name, each in self.thresholds.items()}
        return {
            "sums": self.sums,
            "example": self.example,
            "limits": np.array([limits.get(channel.name, np.nan) for channel in self.channels]),
            **{
                name: np.array([getattr(case, name) for case in self._extremes])
                for name in _RankedStart._fields
            },
        }

    def fill_from(self, arrays: dict[str, np.ndarray]) -> None:
        """Takes over what `as_arrays` gave for the same plan."""
        self.sums, self.example = arrays["sums"], arrays["example"]
        for channel, limit in zip(self.channels, arrays["limits"].tolist(), strict=True):
            if not math.isnan(limit):
                self.thresholds.setdefault(channel.name, Threshold.exceeding(channel, limit))
        cases = zip(*(arrays[name] for name in _RankedStart._fields), strict=True)
        self._extremes = [_RankedStart(int(s), int(n), float(e), maps) for s, n, e, maps in cases]

    def result(self, lead_hours: np.ndarray) -> xr.Dataset:
        dims = ("map_lead_hours", "map_variable", *self.grid.dims)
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
            thresholds = [self.thresholds[channel.name] for channel in self.channels]
            variables["threshold"] = "map_variable", [each.value for each in thresholds]
            sides = [">" if each.above else "<" for each in thresholds]
            variables["threshold_side"] = "map_variable", sides
        for name, values in maps.items():
            variables[name] = dims, values.astype(np.float32), self.grid.map_attributes
        every = slice(None, None, self.stride)
        coordinates = {
            "map_lead_hours": lead_hours[self.leads],
            "map_variable": [channel.name for channel in self.channels],
            **self.grid.part(every, every).coordinates(),
        }
        dataset = xr.Dataset(variables, coordinates)
        dataset.example_forecast.attrs["start_calendar"] = self._calendar.name
        return dataset.merge(self._cases(lead_hours)) if self._extremes else dataset

    def _cases(self, lead_hours: np.ndarray) -> xr.Dataset:
        dims = ("case", "case_lead_hours", "map_variable", *self.grid.dims)
        forecast, truth = np.stack([case.maps for case in self._extremes], 1)
        return xr.Dataset(
            {
                "case_forecast": (dims, forecast, self.grid.map_attributes),
                "case_truth": (dims, truth, self.grid.map_attributes),
                "case_start": ("case", [self._calendar.format(c.start) for c in self._extremes]),
                "case_rmse": ("case", [case.rmse for case in self._extremes]),
            },
            {"case": ["best", "worst"], "case_lead_hours": lead_hours[self._case_leads]},
        )
