"""The truth of a projection: the mean of a scenario's members, as in ClimateBench."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import reduce
from typing import Any, cast

import numpy as np

from climate_vit.data import cache
from climate_vit.data.assembly.dataset import GriddedDataset
from climate_vit.data.assembly.stored_maps import MapBlock
from climate_vit.errors import InputError
from climate_vit.verify.caveats import Caveats


def mean_of_members(runs: Sequence[GriddedDataset], caveats: Caveats) -> GriddedDataset:
    """Members that end early, as those with a historical run alone do, are left out."""
    end = max(run.times[-1] for run in runs)
    first, *others = whole = [run for run in runs if run.times[-1] == end]
    if early := [run for run in runs if run not in whole]:
        caveats.note(
            f"{len(early)} of the truth's {len(runs)} members end early, and are left out."
        )
    for other in others:
        if other.channels != first.channels:
            raise InputError(
                f"The members in {first.label} and {other.label} hold different channels. Give "
                "the same variables for each."
            )
    if not others:
        return first
    caveats.note(f"The truth is the mean of {len(whole)} members.")
    return cast(GriddedDataset, _MemberMean(whole))


class _MemberMean:
    """Stands for a dataset, at the times that all members have."""

    def __init__(self, runs: Sequence[GriddedDataset]) -> None:
        self._runs = runs
        self.label = f"{runs[0].label} and {len(runs) - 1} more member(s)"
        self.times = self.all_times = reduce(np.intersect1d, [run.times for run in runs])
        prints = [run.fingerprint for run in runs]
        self.fingerprint = cache.key(*prints) if all(prints) else None

    def __getattr__(self, name: str) -> Any:
        return getattr(super().__getattribute__("_runs")[0], name)

    def read(self, times: np.ndarray, columns: Sequence[int] | None = None) -> np.ndarray:
        total = sum(run.read(times, columns).astype(np.float64) for run in self._runs)
        return np.asarray(total / len(self._runs), np.float32)

    def blocks(self, times: np.ndarray, wanted: np.ndarray) -> Iterator[MapBlock]:
        for block in self._runs[0].blocks(times, wanted):
            yield replace(block, values=self.read(times[block.rows], block.columns))
