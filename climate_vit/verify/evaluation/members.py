"""The truth of a projection: the mean of a scenario's members, as in ClimateBench."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from functools import reduce
from typing import Any, cast

import numpy as np

from climate_vit.console import quiet
from climate_vit.data import cache
from climate_vit.data.assembly.climate_runs import ANOMALY_SUFFIX, separate_runs
from climate_vit.data.assembly.dataset import GriddedDataset
from climate_vit.data.assembly.stored_maps import MapBlock
from climate_vit.data.forecasts.base import Forecast
from climate_vit.data.readers.catalogue import Catalogue, Data, open_catalogue
from climate_vit.data.readers.fields import Field
from climate_vit.errors import InputError
from climate_vit.options import FLAG
from climate_vit.read_options import ReadOptions
from climate_vit.times import EQUAL_MONTHS, YEAR, commonest_spacing, distinct
from climate_vit.verify.caveats import Caveats


def members_in(data: Data, given: ReadOptions, projection: Forecast) -> Iterator[Catalogue]:
    """Each member, or the one that data.member names, read as the model read its runs.

    Whether they hold anomalies is found from their own values, and not taken from the model.
    """
    stored = projection.read_options
    names = {key: name for key, name in stored.rename.items() if not name.endswith(ANOMALY_SUFFIX)}
    read_options = replace(stored, step=None, member=None, rename=names).updated(given)
    with quiet():  # its notes are about training
        runs = separate_runs(data, asdict(read_options))
    for files, keys in runs:
        catalogue = open_catalogue(files, ReadOptions(**keys))
        catalogue.require_members(given.member)
        yield _labelled_like(projection, catalogue)


def _labelled_like(projection: Forecast, catalogue: Catalogue) -> Catalogue:
    """One file dates a year's mean in January, and another in July. It is the same mean."""
    if not catalogue.varying:
        raise InputError(
            f"{catalogue.label} holds no maps in time. Name the climate model's run there, and its "
            f"forcings with {FLAG.inputs}."
        )
    times = distinct(np.concatenate([field.axes.labels["time"] for field in catalogue.varying]))
    own, true = (commonest_spacing(each) for each in (projection.starts, times))
    if own and true and own != true:
        raise InputError(
            f"{projection.label} has a map every {EQUAL_MONTHS.format_step(own)}, and "
            f"{catalogue.label} every {EQUAL_MONTHS.format_step(true)}. Give means over the same "
            "period."
        )
    if true != YEAR or not own:
        return catalogue

    def relabelled(field: Field) -> Field:
        dates = field.axes.labels["time"] // YEAR * YEAR + projection.starts[0] % YEAR
        return replace(field, axes=replace(field.axes, labels=field.axes.labels | {"time": dates}))

    fields = [f if catalogue.is_static(f) else relabelled(f) for f in catalogue.fields]
    return replace(catalogue, fields=fields)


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
