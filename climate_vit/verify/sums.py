"""What scoring adds up, in float64. The sums of disjoint sets of starts can be merged."""

from collections import defaultdict
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from climate_vit.verify.maps import Maps
from climate_vit.verify.metrics import Metric
from climate_vit.verify.scoring_plan import NEIGHBOURS


@dataclass
class BinnedSums:
    """Sums of a metric's terms in bins of starts: neighbours for the bootstrap, or seasons.

    sums: (lead, bin, term, variable, region)
    counts: (lead, bin, variable, region)
    """

    sums: np.ndarray
    counts: np.ndarray

    @classmethod
    def like(cls, terms: list[np.ndarray], leads: int, bins: int) -> "BinnedSums":
        shape = terms[0].shape[1:]
        sums = np.zeros((leads, bins, len(terms), *shape))
        return cls(sums, np.zeros((leads, bins, *shape), dtype=np.int32))

    def add(self, lead: int, bins: np.ndarray, terms: list[np.ndarray]) -> None:
        """Each term is (start, variable, region), NaN where a start has nothing to score."""
        stacked = np.stack(terms, 1)
        scored = np.isfinite(stacked).all(1)
        np.add.at(self.sums[lead], bins, np.where(scored[:, None], stacked, 0))
        np.add.at(self.counts[lead], bins, scored)

    def __add__(self, other: "BinnedSums") -> "BinnedSums":
        return BinnedSums(self.sums + other.sums, self.counts + other.counts)

    def value(self, metric: Metric, lead: int, weights: np.ndarray) -> np.ndarray:
        """(draw, variable, region), with bins weighted by each row of (draw, bin) `weights`."""
        sums = np.tensordot(weights, self.sums[lead], 1)
        with np.errstate(invalid="ignore"):
            means = sums / np.tensordot(weights, self.counts[lead], 1)[:, None]
        return metric.value(*means.swapaxes(0, 1))

    def value_by_bin(self, metric: Metric) -> np.ndarray:
        """(lead, bin, variable, region)."""
        with np.errstate(invalid="ignore"):
            return metric.value(*np.moveaxis(self.sums, 2, 0) / self.counts)

    def series(self, lead: int) -> np.ndarray:
        """(bin, variable): the first term over the whole grid; NaN for an empty bin."""
        with np.errstate(invalid="ignore"):
            return np.asarray(self.sums[lead, :, 0, :, 0] / self.counts[lead, :, :, 0])


class SumsKey(NamedTuple):
    model: str
    statistic: str
    binning: str = NEIGHBOURS


@dataclass
class Sums:
    """All that has been summed for some starts.

    observations_used: which of the stations' values have been scored
    diagnostics: by diagnostic and forecast, with leads as the first axis
    areas_by_value: by forecast, the (channel, bin) areas of `ValueBins`
    incomplete: for each forecast, the starts with missing values where the truth has none
    incomplete_truth: the names of the channels in which the truth has missing values, in order
    """

    maps: Maps | None
    observations_used: np.ndarray
    binned: dict[SumsKey, BinnedSums] = field(default_factory=dict)
    diagnostics: dict[tuple[str, str], np.ndarray] = field(default_factory=dict)
    areas_by_value: dict[str, np.ndarray] = field(default_factory=dict)
    incomplete: dict[str, set[int]] = field(default_factory=partial(defaultdict, set))
    incomplete_truth: dict[str, None] = field(default_factory=dict)

    def merge(self, other: "Sums") -> None:
        """Add what another process has summed for other starts."""
        _add_by_key(self.binned, other.binned)
        _add_by_key(self.diagnostics, other.diagnostics)
        _add_by_key(self.areas_by_value, other.areas_by_value)
        self.observations_used |= other.observations_used
        self.incomplete_truth |= other.incomplete_truth
        for name, starts in other.incomplete.items():
            self.incomplete[name] |= starts
        if self.maps and other.maps:
            self.maps.merge(other.maps)

    def as_arrays(self) -> dict[tuple[str, ...], np.ndarray]:
        """All that it holds. The first word of a key says which kind of sum it is."""
        arrays: dict[tuple[str, ...], np.ndarray] = {
            ("observations_used",): self.observations_used,
            ("incomplete_truth",): np.array(list(self.incomplete_truth), str),
        }
        for key, binned in self.binned.items():
            arrays["sums", *key], arrays["counts", *key] = binned.sums, binned.counts
        for names, values in self.diagnostics.items():
            arrays["diagnostics", *names] = values
        for name, areas in self.areas_by_value.items():
            arrays["areas_by_value", name] = areas
        for name, starts in self.incomplete.items():
            arrays["incomplete", name] = np.array(sorted(starts), np.int64)
        for name, values in (self.maps.as_arrays() if self.maps else {}).items():
            arrays["maps", name] = values
        return arrays

    def filled_from(self, arrays: dict[tuple[str, ...], np.ndarray]) -> "Sums":
        """Fills these empty sums with what `as_arrays` gave for the same plan."""
        self.observations_used = arrays["observations_used",]
        self.incomplete_truth = dict.fromkeys(arrays["incomplete_truth",].tolist())
        for (kind, *names), values in arrays.items():
            if kind == "sums":
                self.binned[SumsKey(*names)] = BinnedSums(values, arrays["counts", *names])
            elif kind == "diagnostics":
                self.diagnostics[names[0], names[1]] = values
            elif kind == "areas_by_value":
                self.areas_by_value[names[0]] = values
            elif kind == "incomplete":
                self.incomplete[names[0]] = set(values.tolist())
        if self.maps:
            self.maps.fill_from({key[1]: each for key, each in arrays.items() if key[0] == "maps"})
        return self


def _add_by_key(ours: dict[Any, Any], theirs: dict[Any, Any]) -> None:
    for key, each in theirs.items():
        ours[key] = ours[key] + each if key in ours else each
