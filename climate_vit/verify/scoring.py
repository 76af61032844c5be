"""The one pass over starts and leads that scores every forecast against the same truth."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from climate_vit.console import log, progress
from climate_vit.data.assembly.passes import Advance, counting, divided
from climate_vit.parallel.group import SINGLE_PROCESS, ProcessGroup
from climate_vit.verify.baselines import Baseline, ClimatologyEnsemble, ValidTimeBaseline
from climate_vit.verify.diagnostics import ValueBins, rank_sums
from climate_vit.verify.events import Brier
from climate_vit.verify.maps import Maps
from climate_vit.verify.metrics import Case
from climate_vit.verify.saved_sums import SavedSums
from climate_vit.verify.scoring_plan import NEIGHBOURS, ScoringPlan
from climate_vit.verify.spectra import Spectra, spectra_for, spectrum_sums
from climate_vit.verify.sums import BinnedSums, Sums, SumsKey

# The truth is summed like a forecast: for its spectrum, and for its own error at stations.
TRUTH = "truth"
_PARTS_PER_WORKER = 3
_VALUES_PER_PART = 2**33  # of one forecast; a kill loses no more than about this for each worker
_MOST_BASELINE_VALUES = 2**22  # in one batch of valid times


@dataclass
class _Contribution:
    """What one forecast's case adds to the sums. Every array has starts as its first axis.

    incomplete: whether the forecast has missing values where the truth has none
    terms: by statistic
    """

    incomplete: np.ndarray
    terms: dict[str, list[np.ndarray]] = field(default_factory=dict)
    diagnostics: dict[str, np.ndarray] = field(default_factory=dict)


class Accumulator:
    """Streams the forecasts of a plan past the truth, and adds their terms to `sums`.

    Forecasts are scored start by start. A baseline that depends on the valid time alone is scored
    once for each valid time, and that result counts for every start and lead that reaches it.
    """

    def __init__(self, plan: ScoringPlan) -> None:
        self.plan = plan
        self._first = next(iter(plan.forecasts))
        self._by_valid_time = {
            name: forecast
            for name, forecast in plan.forecasts.items()
            if isinstance(forecast, ValidTimeBaseline) and name != self._first
        }
        self.spectra: Spectra | None = None
        self.value_bins: ValueBins | None = None
        if plan.diagnostics and not plan.rules.climate_years:
            self._prepare_diagnostics()
        self.sums = self._no_sums()

    def _no_sums(self) -> Sums:
        plan = self.plan
        observations = plan.stations.observations.values.shape if plan.stations else 0
        return Sums(Maps(plan) if plan.diagnostics else None, np.zeros(observations, bool))

    def _prepare_diagnostics(self) -> None:
        """The first truth shows which cells a spectrum can use, and where the values lie."""
        plan, grid = self.plan, self.plan.dataset.grid
        first = np.intersect1d(plan.starts[0] + plan.leads, plan.dataset.times)[:1]
        sample = np.where(plan.masked, np.nan, _cells(plan.truth.at(first)[0]))
        self.spectra = spectra_for(grid, np.reshape(np.isfinite(sample).any(0), grid.shape))
        if any(forecast.is_prediction for forecast in plan.forecasts.values()):
            self.value_bins = ValueBins(plan.dataset.channels, sample, grid)

    def run(
        self, process_group: ProcessGroup = SINGLE_PROCESS, saved: SavedSums | None = None
    ) -> "Accumulator":
        """Each rank scores its share of the starts, and ends with the sums of all.

        A single process continues from `saved`, and writes there now and then.
        """
        plan = self.plan
        own = np.arange(len(plan.starts))[process_group.share(len(plan.starts)).own]
        done, total = (saved and saved.restored(self._no_sums())) or (0, self._no_sums())
        if done:
            log.info(f"Continuing, after {done:,} of {len(own):,} {plan.starts_word}.")
        # Ranks have divided the cores among them already.
        cells = plan.values if process_group.size == 1 else 0
        with (
            divided(self._sums_of, cells) as scoring,
            progress("Scoring", len(own) * len(plan.leads)) as show,
        ):
            parts = self._parts(own[done:], scoring.workers)
            results = scoring.results(parts, counting(show, done * len(plan.leads)))
            for part, sums in zip(parts, results, strict=True):
                total.merge(sums)
                done += len(part)
                if saved and done < len(own):
                    saved.save_if_due(done, total)
        if saved:
            saved.discard()
        self.sums = total
        for rank, sums in enumerate(process_group.gather(self.sums)):
            if rank != process_group.rank:
                self.sums.merge(sums)
        return self

    def _parts(self, own: np.ndarray, workers: int) -> list[np.ndarray]:
        """Whole batches of starts. Parts are few, since each reads the truth beyond its end."""
        size, values = self.plan.batch_size, self.plan.values * len(own) // len(self.plan.starts)
        wanted = max(_PARTS_PER_WORKER * workers, values // _VALUES_PER_PART)
        batches = -(-len(own) // size)
        count = max(min(wanted, batches), 1)
        return np.split(own, batches * np.arange(1, count) // count * size)

    def _sums_of(self, own: np.ndarray, advance: Advance) -> Sums:
        """The sums of the starts with these indices."""
        plan, self.sums = self.plan, self._no_sums()
        pending = np.intersect1d(plan.starts[own, None] + plan.leads, plan.dataset.all_times)
        for first in range(0, len(own), plan.batch_size):
            batch = own[first : first + plan.batch_size]
            self._score_starts(batch, advance)
            reached = np.isin(pending, plan.starts[batch, None] + plan.leads)
            for times in self._batches_of(pending[reached]):
                self._score_valid_times(times, own)
            pending = pending[~reached]
        return self.sums

    def incomplete_forecasts(self) -> dict[str, set[int]]:
        """The starts with missing values, by forecast. A baseline only repeats the truth's."""
        return {
            name: self.sums.incomplete[name]
            for name, forecast in self.plan.forecasts.items()
            if self.sums.incomplete[name] and not isinstance(forecast, Baseline)
        }

    def _score_starts(self, batch: np.ndarray, advance: Advance) -> None:
        """Score the starts with these indices."""
        plan, starts = self.plan, self.plan.starts[batch]
        plan.truth.forget_before(int(starts[0]))
        streams = {
            name: forecast.stream(starts, plan.leads, plan.dataset.channels)
            for name, forecast in plan.forecasts.items()
            if name not in self._by_valid_time
        }
        for lead, seconds in enumerate(plan.leads):
            truth = self._truth_case(starts + seconds, plan.covered[lead])
            self._count_values(TRUTH, truth)
            for name, stream in streams.items():
                case = replace(truth, members=_cells(next(stream)))
                self._add(name, self._contribution(name, case, starts + seconds), lead, batch)
                self._count_values(name, case)
                if self.sums.maps and name == self._first:
                    self.sums.maps.add(lead, starts, case)
            del truth, case  # before the next lead's fields are made
            advance(len(batch))

    def _count_values(self, name: str, case: Case) -> None:
        if self.value_bins:
            by_value = self.sums.areas_by_value
            by_value[name] = by_value.get(name, 0) + self.value_bins.areas(case)

    def _batches_of(self, times: np.ndarray) -> Iterator[np.ndarray]:
        """Valid times in batches that fit in memory, each with one number of members."""
        dataset, baselines = self.plan.dataset, self._by_valid_time.values()
        members = max((baseline.members for baseline in baselines), default=1)
        size = max(
            _MOST_BASELINE_VALUES // (members * len(dataset.channels) * dataset.grid.size), 1
        )
        by_counts = defaultdict(list)
        counts = [baseline.member_counts(times) for baseline in baselines]
        for time, *its_counts in zip(times, *counts, strict=True):
            by_counts[tuple(its_counts)].append(time)
        for group in by_counts.values():
            for first in range(0, len(group), size):
                yield np.array(group[first : first + size])

    def _score_valid_times(self, times: np.ndarray, own: np.ndarray) -> None:
        """Score the truth and the valid-time baselines, for the starts with the indices `own`."""
        plan = self.plan
        fields = {name: _cells(each.at(times)) for name, each in self._by_valid_time.items()}
        for covered in np.unique(plan.covered, axis=0):
            truth = self._truth_case(times, covered)
            found = {TRUTH: self._spectrum_and_stations(truth, times, spectrum=plan.diagnostics)}
            if plan.stations:
                plan.stations.mark_used(self.sums.observations_used, truth, times)
            for name, members in fields.items():
                found[name] = self._contribution(name, replace(truth, members=members), times)
            for lead in np.flatnonzero((plan.covered == covered).all(1)).tolist():
                _, rows, starts = np.intersect1d(
                    times - plan.leads[lead], plan.starts[own], True, return_indices=True
                )
                for name, contribution in found.items():
                    self._add(name, contribution, lead, own[starts], rows)

    def _truth_case(self, times: np.ndarray, covered: np.ndarray) -> Case:
        """The case of a perfect forecast. Only the channels marked as `covered` are scored."""
        plan, channels = self.plan, self.plan.dataset.channels
        truth = _cells(plan.truth.at(times))
        missing = np.isnan(truth)
        for column in np.flatnonzero((missing.any(2) & ~missing.all(2)).any(0)):
            self.sums.incomplete_truth[channels[column].name] = None
        truth[:, plan.masked] = np.nan
        truth[:, ~covered] = np.nan
        climate = None
        if usual := plan.climatology or plan.training_mean:
            climate = usual.at(times).reshape(truth.shape)
        rain = {
            column: (_cells(each.dry_share), _cells(each.heavy(times)))
            for column, each in plan.rain.items()
        }
        limits = {name: _cells(each.at(times)[:, 0]) for name, each in plan.percentiles.items()}
        terciles = _cells(plan.terciles.at(times)) if plan.terciles else None
        return Case(truth[:, None], truth, climate, channels, plan.areas, rain, limits, terciles)

    def _spectrum_and_stations(
        self, case: Case, times: np.ndarray, spectrum: bool
    ) -> _Contribution:
        """The part of a contribution that the truth has too."""
        plan, found = self.plan, _Contribution(np.zeros(len(times), dtype=bool))
        if spectrum and self.spectra:
            found.diagnostics["spectrum"] = spectrum_sums(case.members, case.truth, self.spectra)
        if plan.stations:
            found.terms, found.diagnostics["stations"] = plan.stations.score(case, times)
        return found

    def _contribution(self, name: str, case: Case, times: np.ndarray) -> _Contribution:
        plan, forecast = self.plan, self.plan.forecasts[name]
        diagnosed = plan.diagnostics and not isinstance(forecast, ClimatologyEnsemble)
        found = self._spectrum_and_stations(case, times, spectrum=diagnosed)
        if diagnosed and case.size > 1:
            found.diagnostics["ranks"] = rank_sums(case, plan.dataset.grid)
        if not case.scored.all():
            own = {channel.name for channel in forecast.channels}
            promised = [channel.name in own for channel in case.channels]
            found.incomplete = (~case.scored & ~np.isnan(case.truth))[:, promised].any((1, 2))
        for metric in (*plan.metrics, *plan.event_metrics):
            if metric.statistic not in found.terms and not metric.is_yearly:
                found.terms[metric.statistic] = metric.terms(case)
            if isinstance(metric, Brier) and case.size > 1:
                found.diagnostics["reliability"] = metric.reliability_sums(case)
        return found

    def _add(
        self,
        name: str,
        contribution: _Contribution,
        lead: int,
        starts: np.ndarray,
        rows: np.ndarray | slice = slice(None),
    ) -> None:
        """Add the contribution's `rows`, which belong to the starts with these indices."""
        plan, sums = self.plan, self.sums
        sums.incomplete[name].update(plan.starts[starts][contribution.incomplete[rows]].tolist())
        grouped = {metric.statistic for metric in plan.metrics}
        for statistic, terms in contribution.terms.items():
            terms = [term[rows] for term in terms]
            for by in plan.binnings if statistic in grouped else [NEIGHBOURS]:
                key, binning = SumsKey(name, statistic, by), plan.binnings[by]
                if key not in sums.binned:
                    sums.binned[key] = BinnedSums.like(terms, len(plan.leads), len(binning.labels))
                sums.binned[key].add(lead, binning.of_starts[starts], terms)
        for diagnostic, values in contribution.diagnostics.items():
            if (diagnostic, name) not in sums.diagnostics:
                sums.diagnostics[diagnostic, name] = np.zeros((len(plan.leads), *values.shape[1:]))
            sums.diagnostics[diagnostic, name][lead] += values[rows].sum(0)


def _cells(maps: np.ndarray) -> np.ndarray:
    return maps.reshape(*maps.shape[:-2], -1)
