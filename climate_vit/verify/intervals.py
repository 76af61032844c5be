"""A metric's values by lead, with their 95 % intervals and those of differences between them."""

import math
from collections.abc import Sequence
from itertools import combinations

import numpy as np
import xarray as xr

from climate_vit.times import DAY
from climate_vit.verify.baselines import Baseline
from climate_vit.verify.bootstrap import (
    Resampling,
    cycles_of,
    interval,
    resampling,
    yearly_resampling,
)
from climate_vit.verify.metrics import Metric
from climate_vit.verify.scoring_plan import NEIGHBOURS, ScoringPlan
from climate_vit.verify.seeds import Estimate
from climate_vit.verify.sums import Sums, SumsKey

# A metric's variables in the scores, by the suffix of their names, such as `_low`.
Parts = dict[str, xr.Variable]


class LeadBootstrap:
    """The bootstrap at one lead. All forecasts share its `draws`, which pairs their differences.

    A blend or an optional baseline must not change the others' intervals, so it has no say in
    those draws. Its errors may persist for longer, so differences from it get draws of their own.
    """

    def __init__(self, plan: ScoringPlan, sums: Sums, lead: int) -> None:
        self._plan, self._binned, self._lead = plan, sums.binned, lead
        self._optional = {
            name
            for name, forecast in plan.forecasts.items()
            if plan.is_blend(name) or (isinstance(forecast, Baseline) and forecast.optional)
        }
        self.draws = self._resampling([n for n in plan.forecasts if n not in self._optional])
        self._optional_draws = self.draws
        if self._optional:
            self._optional_draws = self._resampling(list(plan.forecasts))

    def _resampling(self, models: list[str]) -> Resampling:
        """Draws whose blocks suit the first model's errors, and its differences from the others."""
        plan, statistic = self._plan, self._plan.metrics[0].statistic
        first, *others = (self._binned[SumsKey(n, statistic)].series(self._lead) for n in models)
        if plan.rules.climate_years:
            return yearly_resampling(first)
        spacing = np.median(np.diff(plan.starts)) if len(plan.starts) > 1 else 1
        bin_seconds = spacing * len(plan.starts) / len(first)
        overlap = max(math.ceil(plan.leads[self._lead] / bin_seconds), 1)
        series = np.stack([first, *(first - other for other in others)], axis=2)
        bins, year = plan.binnings[NEIGHBOURS].of_starts, plan.dataset.calendar.year_days * DAY
        return resampling(series, overlap, cycles_of(plan.starts, bins, year))

    def parts(self, metric: Metric, models: Sequence[str], compared: bool) -> Parts:
        """Each model's score, interval and starts; if `compared`, the systems' and pairs' too."""
        values = self._values(metric, models, self.draws)
        low, high = np.stack([interval(each[1:], self.draws.blocks) for each in values.values()], 1)
        sums = [self._binned[SumsKey(name, metric.statistic)] for name in models]
        parts = {
            "": _variable(["model"], [each[0] for each in values.values()]),
            "_low": _variable(["model"], low),
            "_high": _variable(["model"], high),
            "_starts": _variable(["model"], [each.counts[self._lead].sum(0) for each in sums]),
        }
        return parts | self._system_parts(metric, values) if compared else parts

    def _values(
        self, metric: Metric, models: Sequence[str], draws: Resampling
    ) -> dict[str, np.ndarray]:
        """Each model's (1 + draw, variable, region): on the starts as they are, then resampled."""
        weights = np.concatenate([np.ones((1, draws.weights.shape[1])), draws.weights])
        sums = {name: self._binned[SumsKey(name, metric.statistic)] for name in models}
        values = {name: each.value(metric, self._lead, weights) for name, each in sums.items()}
        return as_skill(self._plan, values) if metric.is_skill else values

    def _estimates(self, values: dict[str, np.ndarray]) -> list[Estimate]:
        systems = self._plan.systems.values()
        return [Estimate.of([values[seed] for seed in seeds]) for seeds in systems]

    def _system_parts(self, metric: Metric, values: dict[str, np.ndarray]) -> Parts:
        """The mean of each system's seeds, and the interval of its score less each other's."""
        estimates = self._estimates(values)
        ends = np.stack([each.interval(self.draws.blocks) for each in estimates], 1)
        # Student's t of two or three seeds can reach past what a score can be, such as RMSE < 0.
        low, high = ends.clip(*metric.bounds)
        stds = np.full_like(low, np.nan)
        for system, seeds in enumerate(self._plan.systems.values()):
            if len(seeds) > 1:
                stds[system] = np.std([values[seed][0] for seed in seeds], axis=0, ddof=1)
        pair_low, pair_high = self._pairs(metric, estimates)
        return {
            "_mean": _variable(["system"], [each.value for each in estimates]),
            "_std": _variable(["system"], stds),
            "_mean_low": _variable(["system"], low),
            "_mean_high": _variable(["system"], high),
            "_pair_low": _variable(["system", "reference"], pair_low),
            "_pair_high": _variable(["system", "reference"], pair_high),
        }

    def _pairs(self, metric: Metric, estimates: list[Estimate]) -> np.ndarray:
        """(low or high, system, reference, variable, region); NaN between two baselines."""
        plan, redrawn = self._plan, estimates
        if self._optional_draws.block != self.draws.block:
            values = self._values(metric, list(plan.forecasts), self._optional_draws)
            redrawn = self._estimates(values)
        channels = self.draws.reliable & ~self._optional_draws.reliable
        unreliable = [channels[list(each)].any() for each in metric.columns(plan.dataset.channels)]
        names = [seeds[0] for seeds in plan.systems.values()]
        pairs = np.full((2, len(names), len(names), *estimates[0].value.shape), np.nan)
        for one, other in combinations(range(len(names)), 2):
            if plan.is_baseline(names[one]) and plan.is_baseline(names[other]):
                continue
            if names[other] in self._optional:
                ends = (redrawn[one] - redrawn[other]).interval(self._optional_draws.blocks)
                ends[:, unreliable] = np.nan
            else:
                ends = (estimates[one] - estimates[other]).interval(self.draws.blocks)
            pairs[:, one, other], pairs[:, other, one] = ends, -ends[::-1]
        return pairs


def by_lead(
    bootstraps: list[LeadBootstrap], metric: Metric, models: Sequence[str], compared: bool = False
) -> Parts:
    """The `parts` of all leads, stacked along a last axis."""
    leads = [each.parts(metric, models, compared) for each in bootstraps]
    return {
        suffix: xr.Variable(
            (*first.dims, "lead_hours"), np.stack([parts[suffix].values for parts in leads], -1)
        )
        for suffix, first in leads[0].items()
    }


def as_skill(plan: ScoringPlan, scores: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Each model's 1 - score / the score of the probabilistic climatology."""
    assert plan.skill_reference
    reference = scores[plan.skill_reference]
    reference = np.where(reference > 0, reference, np.nan)
    return {name: 1 - each / reference for name, each in scores.items()}


def _variable(dims: list[str], values: Sequence[np.ndarray] | np.ndarray) -> xr.Variable:
    return xr.Variable((*dims, "variable", "region"), np.asarray(values))
