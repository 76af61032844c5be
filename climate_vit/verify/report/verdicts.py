"""The verdict on the first forecast: one plain sentence, then where it wins and loses."""

from collections import Counter
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from operator import itemgetter

import numpy as np
import xarray as xr

from climate_vit.data.conventions.naming import variable_of
from climate_vit.errors import listing
from climate_vit.times import count_of
from climate_vit.verify.metrics import METRICS
from climate_vit.verify.report.leads import LeadUnit, cases_word, has_leads
from climate_vit.verify.report.remarks import Remarks
from climate_vit.verify.report.views import (
    given_systems,
    grid_view,
    leading_metric,
    ranking_metrics,
    significant,
)

# Smooth drizzle can win on RMSE, and lose to a dry map on these.
_FOR_RAIN = ("mae", "seeps")
_TIE = 1e-9


@dataclass(frozen=True)
class Verdict:
    """Where the first forecast wins and loses over the whole grid, for one channel and metric.

    against: the strongest baseline at each lead, or the one forecast that is compared
    summary: the plain sentence
    findings: a sentence for the losses to each rival, for the wins and for the ties
    loses: whether it has a loss that a test has not put down to chance
    remarks: sentences on what that ranking hides, such as smoothing
    """

    channel: str
    metric: str
    against: str
    summary: str
    findings: list[str]
    loses: bool
    remarks: list[str]

    @property
    def text(self) -> str:
        return " ".join(self.findings)


def against_baselines(scores: xr.Dataset) -> list[Verdict]:
    return _verdicts(scores, scores.system.values[scores.is_baseline.values].tolist())


def against_forecasts(scores: xr.Dataset) -> list[Verdict]:
    others = given_systems(scores)[1:]
    each = [verdict for other in others for verdict in _verdicts(scores, [other], other)]
    channels = list(dict.fromkeys(verdict.channel for verdict in each))
    return sorted(each, key=lambda verdict: channels.index(verdict.channel))


def _verdicts(scores: xr.Dataset, rivals: list[str], named: str = "") -> list[Verdict]:
    """Some for each channel. `named` is the one rival, if that is a forecast and no baseline."""
    if not rivals:
        return []
    leading, usual = leading_metric(scores), ranking_metrics(scores)
    # An ensemble's CRPS is its counterpart of the MAE already.
    for_rain = [name for name in _FOR_RAIN if name in scores and leading == "rmse"]
    differences = {name: _differences(scores, name, rivals) for name in (*usual, *for_rain)}
    verdicts, unit = [], LeadUnit.of(scores)
    # At lead 0, a forecast only repeats its start.
    counts = (scores.lead_hours.values > 0) | (not has_leads(scores))
    for channel in grid_view(scores, leading).variables:
        for name in differences if variable_of(channel) in ("tp", "tprate") else usual:
            own = differences[name].sel(variable=channel)
            scored = counts & np.isfinite(own.error.values) & np.isfinite(own.theirs.values).any(0)
            if not scored.any():
                continue
            ranking, remarks = _Ranking(own.isel(lead_hours=scored), unit), []
            if name == leading and named:
                remarks = Remarks(scores, channel, scored).against_forecast(named)
            elif name == leading:
                on = Remarks(scores, channel, scored)
                remarks = on.against_baselines(ranking.wins, ranking.significant)
            summary = ranking.summary(named or "the best baseline", cases_word(scores))
            title, against = METRICS[name].title, ranking.strongest()
            findings = ranking.findings("every baseline" if unit.name and not named else against)
            verdicts.append(
                Verdict(channel, title, against, summary, findings, ranking.loses, remarks)
            )
    return verdicts


def _differences(scores: xr.Dataset, name: str, rivals: list[str]) -> xr.Dataset:
    """The first system's `error`, `theirs`, and whether each pair is `tested` and `significant`."""
    means = scores[f"{name}_mean"]
    found = {
        "error": means,
        "theirs": means.rename(system="reference"),
        "tested": scores[f"{name}_pair_low"].notnull() & scores.reliable_interval,
        "significant": significant(scores, name),
    }
    return xr.Dataset(found).isel(system=0).sel(reference=rivals, region="all")


class _Ranking:
    """One channel's `_differences`, put into words. Less is better."""

    def __init__(self, differences: xr.Dataset, unit: LeadUnit) -> None:
        self._hours, self._unit = differences.lead_hours.values, unit
        self._at = partial(unit.at, self._hours)
        self._names: list[str] = differences.reference.values.tolist()
        self._own, self._theirs = differences.error.values, differences.theirs.values
        self._best = np.nanmin(self._theirs, 0)
        # These three are (rival, lead).
        self._losses = self._own > self._theirs * (1 + _TIE)
        self._differs = differences.significant.values
        self._by_chance = differences.tested.values & ~self._differs
        self.wins = self._own < self._best * (1 - _TIE)
        self.significant = (self._differs | np.isnan(self._theirs)).all(0)
        self.loses = bool((self._losses & ~self._by_chance).any())

    def strongest(self) -> str:
        """The rival with the least error; if that changes with the lead, each with its leads."""
        best = np.nanargmin(self._theirs, 0)
        rivals = list(dict.fromkeys(best.tolist()))
        if len(rivals) == 1:
            return self._names[rivals[0]]
        return "; ".join(self._names[rival] + self._at(best == rival) for rival in rivals)

    def summary(self, rival: str, cases: str) -> str:
        """Such as `Better than the best baseline up to 4 days; no better after that.`"""
        outcomes, unsure = self._outcomes()
        runs = []
        for outcome, marks in groupby(zip(outcomes, unsure, strict=True), key=itemgetter(0)):
            doubts = [doubt for _, doubt in marks]
            runs.append((f"seems {outcome}" if all(doubts) else outcome, len(doubts)))
        first, length = runs[0]
        text = f"{first.capitalize()} than {rival}"
        if len(runs) == 1:
            everywhere = self._at(np.ones(length, bool))
            text += everywhere.replace("every", "any") if first.startswith("no") else everywhere
        elif len(runs) <= 3:
            text += self._until(0, length)
            text += "".join(f"; {each}{self._until(length, count)}" for each, count in runs[1:-1])
            text += f"; {runs[-1][0]} after that"
        else:
            later = Counter(each for each, count in runs[1:] for _ in range(count))
            text += f"{self._until(0, length)}; after that, "
            text += ", ".join(f"{each} at {count_of(n, 1, 'leads')}" for each, n in later.items())
        if unsure.any():
            text += f" (too few {cases} to be sure{'' if unsure.all() else self._at(unsure)})"
        return f"{text}."

    def _until(self, first: int, count: int) -> str:
        """The end of a run of leads."""
        hours = self._hours[first + count - 1]
        in_days = self._unit.name == "h" and hours > 24 and hours % 24 == 0
        unit = LeadUnit("days") if in_days else self._unit
        return f" {'at' if count == 1 else 'up to'} {unit.text(hours)}"

    def _outcomes(self) -> tuple[list[str], np.ndarray]:
        """A word for each lead, and whether it rests on a difference that could not be tested."""
        worse = (self._losses & ~self._by_chance).any(0)
        better = self.wins & ~self._by_chance.any(0)
        level = "not clearly better" if self.wins[~(worse | better)].all() else "no better"
        unsure = (worse & ~(self._losses & self._differs).any(0)) | (better & ~self.significant)
        return np.select([worse, better], ["worse", "better"], level).tolist(), unsure

    def findings(self, all_rivals: str) -> list[str]:
        """The losses, the wins and the ties. A loss that may be chance comes after the wins."""
        clear: list[str] = []
        doubtful: list[str] = []
        wins, ties = [], []
        winners = np.flatnonzero(self._losses.any(1))
        for rival in sorted(winners, key=lambda rival: np.nanmean(self._theirs[rival])):
            leads, by_chance = self._losses[rival], self._by_chance[rival]
            how = self._extent(leads, self._theirs[rival], self._differs[rival], by_chance)
            sentences = doubtful if by_chance[leads].all() else clear
            sentences.append(f"Loses to {self._names[rival]}{how}.")
        if self.wins.any():
            how = self._extent(self.wins, self._best, self.significant, self._by_chance.any(0))
            wins = [f"Beats {all_rivals}{how}."]
        if (tied := ~self.wins & ~self._losses.any(0)).any():
            equal = dict.fromkeys(self._names[n] for n in np.nanargmin(self._theirs[:, tied], 0))
            ties = [f"Equals {listing(equal)}{self._at(tied)}."]
        return [*clear, *wins, *doubtful, *ties, *self._wins_over_weaker()]

    def _wins_over_weaker(self) -> list[str]:
        """Without leads there is room for each rival. Pattern scaling may not be the strongest."""
        beaten = (self._own < self._theirs * (1 - _TIE)) & (self._theirs > self._best)
        sentences = []
        for rival in np.flatnonzero(beaten) if not self._hours.any() else ():
            tests = self._differs[rival], self._by_chance[rival]
            how = self._extent(beaten[rival], self._theirs[rival], *tests)
            sentences.append(f"Beats {self._names[rival]}{how}.")
        return sentences

    def _extent(
        self, leads: np.ndarray, theirs: np.ndarray, differs: np.ndarray, by_chance: np.ndarray
    ) -> str:
        """Where, by how much and how surely: ` at 6-48 h, by 3 to 9 % (significant)`."""
        margin = ""
        if (theirs[leads] > 0).all():
            changes = 100 * np.abs(self._own[leads] / theirs[leads] - 1)
            ends = dict.fromkeys(_per_cent(change) for change in (changes.min(), changes.max()))
            margin = f", by {' to '.join(ends)} %"
        tests = {
            "significant": leads & differs,
            "not significant": leads & by_chance,
            "significance unknown": leads & ~differs & ~by_chance,
        }
        said = [
            word if (where == leads).all() else word + self._at(where)
            for word, where in tests.items()
            if where.any()
        ]
        return f"{self._at(leads)}{margin} ({'; '.join(said)})"


def _per_cent(change: float) -> str:
    return f"{change:.0f}" if change >= 0.95 else f"{change:.1f}" if change >= 0.05 else "under 0.1"
