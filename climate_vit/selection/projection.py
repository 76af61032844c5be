"""The pairs of a climate projection: a run's maps, and its scenario's forcings."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from climate_vit.channels import Channel
from climate_vit.data.assembly.climate_runs import separate_runs
from climate_vit.data.assembly.dataset import GriddedDataset
from climate_vit.data.assembly.splits import split_run
from climate_vit.data.assembly.yearly_forcings import (
    YearlyForcings,
    forcings_in,
    read_forcings,
    years_of,
)
from climate_vit.data.readers.catalogue import Catalogue, Data
from climate_vit.errors import InputError
from climate_vit.model.pairing import Pairing
from climate_vit.options import FLAG
from climate_vit.selection.history import ForcingHistory
from climate_vit.selection.paired import Paired, PairedData
from climate_vit.selection.scenario import Scenario
from climate_vit.times import EQUAL_MONTHS, MONTH, YEAR, Period

_MOST_FORCINGS = 200


class ProjectionData(PairedData):
    """Each run is a dataset of its own, and all have the forcings of the first."""

    name = "project"
    keys = ("data.input_variables",)
    pools_datasets = True

    @classmethod
    def datasets_in(cls, data: Data, keys: dict[str, Any]) -> list[tuple[Data, dict[str, Any]]]:
        return separate_runs(data, keys)

    @classmethod
    def pair(
        cls, targets: GriddedDataset, inputs: Catalogue | None, keys: Mapping[str, Any]
    ) -> Paired:
        inputs = _checked(targets, inputs)
        channels = forcings_in(inputs, keys["input_variables"])
        if len(channels) > _MOST_FORCINGS:
            raise InputError(
                f"{inputs.label} holds {len(channels):,} forcings, and a model reads up to "
                f"{_MOST_FORCINGS}. Choose among them with data.input_variables."
            )
        forcings = read_forcings(inputs, channels, targets.grid)
        history = ForcingHistory.of(forcings, years_of(targets.times, targets.calendar))
        pairing = Pairing(
            forcings.channels,
            targets.grid if history.mapped else targets.grid.part(slice(1), slice(1)),
            feature_labels(targets.channels, history.mapped),
            step=targets.step or YEAR,
            read_options=replace(inputs.read_options.to_store(), member=None),
            facts=history.to_facts(),
        )
        return _paired(targets, forcings, pairing, keys)

    @classmethod
    def pair_further(
        cls,
        targets: GriddedDataset,
        inputs: Catalogue | None,
        keys: Mapping[str, Any],
        first: Pairing,
    ) -> Paired:
        forcings = read_forcings(_checked(targets, inputs), first.channels, targets.grid)
        return _paired(targets, forcings, first, keys)

    @classmethod
    def split(
        cls,
        dataset: GriddedDataset,
        given: dict[str, str | None],
        held_out: Mapping[str, Period] | None,
    ) -> dict[str, Period]:
        return split_run(dataset, given, held_out or {})


def feature_labels(channels: Sequence[Channel], mapped: Sequence[str]) -> tuple[Channel, ...]:
    """The labels of `Emulator.features`."""
    names = ("warming level", *(f"map of {name}" for name in mapped))
    return (*channels, *map(Channel, names))


def _checked(targets: GriddedDataset, inputs: Catalogue | None) -> Catalogue:
    if inputs is None:
        raise InputError(
            f"task=project needs the forcings of {targets.label}. Name them after it with "
            f"{FLAG.inputs}: a CSV file with a row for each year, or NetCDF series or maps."
        )
    step = targets.step or YEAR
    if targets.calendar != EQUAL_MONTHS or step % MONTH or YEAR % step:
        raise InputError(
            f"{targets.label} has a map every {targets.calendar.format_step(step)}, and "
            "task=project predicts yearly or monthly means. Average it first, for example with "
            "`cdo yearmean`."
        )
    return inputs


def _paired(
    targets: GriddedDataset, forcings: YearlyForcings, pairing: Pairing, keys: Mapping[str, Any]
) -> Paired:
    step, history = targets.step or YEAR, ForcingHistory.stored_in(pairing)
    if step != pairing.step:
        raise InputError(
            f"{targets.label} has a map every {EQUAL_MONTHS.format_step(step)}, and the first run "
            f"every {EQUAL_MONTHS.format_step(pairing.step)}. Average them over the same period."
        )
    scenario = Scenario(forcings, history, pairing.grid, step, int(targets.times[0] % step))
    if keys["train"] is None:
        scenario.require_years(targets.times, targets.label)
    beginnings = np.array([field.axes.labels["time"].min() for field in targets.fields])
    facts = {"first_years": np.unique(years_of(beginnings, targets.calendar)).tolist()}
    return Paired(targets, scenario, replace(pairing, facts={**pairing.facts, **facts}))
