"""The years of a scenario that a model has learnt from. Dates do not tell: scenarios share them."""

from collections.abc import Mapping, Sequence

import numpy as np
import torch
from torch import Tensor

from climate_vit.data.assembly.splits import years_as_text
from climate_vit.selection.scenario import Scenario
from climate_vit.tasks.paired_samples import PairedSamples
from climate_vit.times import YEAR

_SPLITS = ("train", "val")
_SAME = 0.005  # of a forcing's range
_SLOWEST_PARTING = 25  # years after branching in which two scenarios may still look the same


def run_tensors(train: Sequence[PairedSamples], val: Sequence[PairedSamples]) -> dict[str, Tensor]:
    """What `seen_periods` needs. Years are counted from the first of every `Scenario`.

    run_forcings: (run, year, forcing), NaN after a run's end
    run_rounding: the largest error that the decimals of their tables leave
    run_splits: (run, split, year), whether the year is in it
    run_branches: (run, year), whether one of the run's files begins then
    """
    scenarios = [run.reader for run in train if isinstance(run.reader, Scenario)]
    last = max(int(run.times[-1]) for run in (*train, *val)) // YEAR + 1970
    years = np.arange(scenarios[0].years[0], last + 1)
    forcings = np.full((len(train), len(years), scenarios[0].means.shape[1]), np.nan, np.float32)
    for own, scenario in zip(forcings, scenarios, strict=True):
        own[: len(scenario.means)] = scenario.means[: len(years)]
    splits = [
        [np.isin(years, samples.times // YEAR + 1970) for samples in run]
        for run in zip(train, val, strict=True)
    ]
    branches = [np.isin(years, run.pairing.facts["first_years"]) for run in train]
    return {
        "run_forcings": torch.from_numpy(forcings),
        "run_rounding": torch.tensor(max(scenario.rounding for scenario in scenarios)),
        "run_splits": torch.from_numpy(np.array(splits)),
        "run_branches": torch.from_numpy(np.array(branches)),
    }


def seen_periods(fitted: Mapping[str, Tensor], scenario: Scenario) -> dict[str, str]:
    """By split, the years up to which a scenario's forcings have been those of a training run."""
    forcings, splits, branches = (
        fitted[f"run_{name}"].cpu().numpy() for name in ("forcings", "splits", "branches")
    )
    count = min(len(scenario.years), forcings.shape[1])
    allowed = _SAME * (np.nanmax(forcings, (0, 1)) - np.nanmin(forcings, (0, 1)))
    allowed += 1e-6 * np.nanmax(np.abs(forcings), (0, 1))
    allowed += scenario.rounding + float(fitted["run_rounding"])
    seen = np.zeros((len(_SPLITS), count), dtype=bool)
    for own, in_split, begins in zip(forcings, splits, branches, strict=True):
        years = np.flatnonzero(in_split.any(0)[:count])
        differs = (np.abs(own[years] - scenario.means[years]) > allowed).any(1)
        end = count
        if differs.any():
            end = years[differs][0]
            branched = np.flatnonzero(begins[: end + 1])[-1:]
            end = min([end, *branched[branched >= end - _SLOWEST_PARTING]])
        seen[:, :end] |= in_split[:, :end]
    years = scenario.years[:count]
    pairs = zip(_SPLITS, seen, strict=True)
    return {name: years_as_text(years[is_seen]) for name, is_seen in pairs if is_seen.any()}
