"""The one pass over starts and leads that scores every forecast against the same truth."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from climate_vit.console import progress
from climate_vit.data.assembly.states import States
from climate_vit.data.conventions.naming import describe
from climate_vit.data.forecasts.base import Forecast
from climate_vit.parallel.group import SINGLE_PROCESS, ProcessGroup
from climate_vit.verify.areas import Areas
from climate_vit.verify.baselines import Baseline
from climate_vit.verify.climatology import Climatology
from climate_vit.verify.diagnostics import Ranks, Spectra
from climate_vit.verify.maps import Maps
from climate_vit.verify.metrics import Case, Metric
from climate_vit.verify.totals import Totals

_MOST_BINS = 256
_FEWEST_BINS = 48
_TOTALS_CELLS = 2**21  # for one term of one forecast


@dataclass(frozen=True)
class Task:
    """What is scored. The first forecast is the one that the others are compared with."""

    forecasts: Mapping[str, Forecast]
    truth: States
    climatology: Climatology | None
    starts: np.ndarray
    leads: np.ndarray
    areas: Areas
    metrics: Sequence[Metric]
    diagnostics: bool = True
    thresholds: Mapping[str, float] = field(default_factory=dict)

    @property
    def bins(self) -> np.ndarray:
        """The bin of each start. There are few enough that memory does not grow with starts."""
        per_bin = len(self.leads) * len(self.truth.record.channels) * len(self.areas.names)
        count = min(max(_TOTALS_CELLS // per_bin, _FEWEST_BINS), _MOST_BINS, len(self.starts))
        return np.arange(len(self.starts)) * count // len(self.starts)


class Tally:
    """`incomplete` holds, for each forecast, the starts with holes where the truth has none."""

    def __init__(self, task: Task) -> None:
        self.task, record = task, task.truth.record
        self.totals: dict[tuple[str, str], Totals] = {}
        self.incomplete: dict[str, set[int]] = {name: set() for name in task.forecasts}
        self.truth_holes: dict[str, None] = {}
        self.spectra: dict[str, Spectra] = {}
        self.ranks: dict[str, Ranks] = {}
        self.maps: Maps | None = None
        self._bins = task.bins
        self._unscored = self._masks()
        self._accumulated = [
            column
            for column, channel in enumerate(record.channels)
            if (known := describe(channel.variable)) and known.accumulation
        ]
        if task.diagnostics:
            sizes = record.grid, len(task.leads), len(record.channels)
            if record.grid.periodic:
                self.spectra = {name: Spectra(*sizes) for name in (*task.forecasts, "truth")}
            for name, forecast in task.forecasts.items():
                if forecast.members > 1:
                    self.ranks[name] = Ranks(*sizes, forecast.members)
            reached = np.isin(task.starts[:, None] + task.leads, record.times).sum(1)
            example = int(task.starts[reached.argmax()])
            self.maps = Maps(record.grid, record.channels, task.leads, example, task.thresholds)

    def _masks(self) -> np.ndarray:
        """(channel, cell): what any forecast declares masked is scored for none."""
        record = self.task.truth.record
        masks = np.zeros((len(record.channels), record.grid.size), dtype=bool)
        for forecast in self.task.forecasts.values():
            for column, channel in enumerate(record.channels):
                if channel.name in forecast.masks:
                    masks[column] |= forecast.masks[channel.name].ravel()
        return masks

    def run(self, process_group: ProcessGroup = SINGLE_PROCESS) -> "Tally":
        """Each rank scores its share of the starts, and ends with the sums of all."""
        task, share = self.task, process_group.share(len(self.task.starts))
        size = min(forecast.batch_size for forecast in task.forecasts.values())
        with progress("Scoring", share.count * len(task.leads)) as show:
            for first in range(0, share.count, size):
                batch = slice(share.first + first, share.first + min(first + size, share.count))
                starts = task.starts[batch]
                task.truth.forget_before(int(starts[0]))
                streams = {
                    name: forecast.stream(starts, task.leads, task.truth.record.channels)
                    for name, forecast in task.forecasts.items()
                }
                for lead in range(len(task.leads)):
                    self._add(batch, lead, {name: next(each) for name, each in streams.items()})
                    show(first * len(task.leads) + (lead + 1) * len(starts))
        sums = self.totals, self.incomplete, self.truth_holes, self.spectra, self.ranks, self.maps
        for rank, theirs in enumerate(process_group.gather(sums)):
            if rank != process_group.rank:
                self._absorb(*theirs)
        return self

    def _absorb(
        self,
        totals: dict[tuple[str, str], Totals],
        incomplete: dict[str, set[int]],
        truth_holes: dict[str, None],
        spectra: dict[str, Spectra],
        ranks: dict[str, Ranks],
        maps: Maps | None,
    ) -> None:
        for key, each in totals.items():
            self.totals[key] = self.totals[key] + each if key in self.totals else each
        self.truth_holes |= truth_holes
        for name, starts in incomplete.items():
            self.incomplete[name] |= starts
        for name, spectrum in spectra.items():
            self.spectra[name].sums += spectrum.sums
            self.spectra[name].counts += spectrum.counts
        for name, histogram in ranks.items():
            self.ranks[name].sums += histogram.sums
        if self.maps and maps:
            self.maps.absorb(maps)

    def _add(self, batch: slice, lead: int, forecasts: dict[str, np.ndarray]) -> None:
        task, starts = self.task, self.task.starts[batch]
        times = starts + task.leads[lead]
        truth = _cells(task.truth.at(times))
        holes = np.isnan(truth).any(2) & ~np.isnan(truth).all(2)
        channels = task.truth.record.channels
        self.truth_holes |= {channels[column].name: None for column in np.flatnonzero(holes.any(0))}
        truth[:, self._unscored] = np.nan
        if task.leads[lead] == 0:
            truth[:, self._accumulated] = np.nan  # nothing has accumulated yet
        climate = _cells(task.climatology.at(times)) if task.climatology else None
        if self.spectra:
            self.spectra["truth"].add(lead, truth[:, None], truth)
        for place, (name, values) in enumerate(forecasts.items()):
            case = Case(_cells(values), truth, climate, channels, task.areas)
            if np.isnan(case.error.sum()):
                holes = (np.isnan(case.error) & ~np.isnan(truth)).any((1, 2))
                self.incomplete[name].update(starts[holes].tolist())
            for metric in task.metrics:
                terms = metric.terms(case)
                if (name, metric.name) not in self.totals:
                    shape = len(task.leads), int(self._bins[-1]) + 1
                    self.totals[name, metric.name] = Totals.like(terms, *shape)
                self.totals[name, metric.name].add(lead, self._bins[batch], terms)
            if name in self.spectra:
                self.spectra[name].add(lead, case.members, truth)
            if name in self.ranks:
                self.ranks[name].add(lead, case)
            if self.maps and place == 0:
                self.maps.add(lead, starts, case)

    def incomplete_forecasts(self) -> dict[str, set[int]]:
        """A baseline only repeats the truth's own holes, which is no fault of a forecast."""
        return {
            name: starts
            for name, starts in self.incomplete.items()
            if starts and not isinstance(self.task.forecasts[name], Baseline)
        }


def _cells(maps: np.ndarray) -> np.ndarray:
    return maps.reshape(*maps.shape[:-2], -1)
