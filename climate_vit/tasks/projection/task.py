"""Runs of a climate model as samples: a scenario's forcings in, and the run's maps out."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
import torch

from climate_vit.data.assembly.climate_runs import separate_runs
from climate_vit.data.assembly.dataset import GriddedDataset
from climate_vit.data.assembly.splits import split_run
from climate_vit.data.assembly.yearly_forcings import (
    YearlyForcings,
    forcings_in,
    read_forcings,
    years_of,
)
from climate_vit.data.forecasts.scoring_rules import ScoringRules
from climate_vit.data.readers.catalogue import Catalogue, Data
from climate_vit.errors import InputError
from climate_vit.grid import Grid
from climate_vit.model.card import ModelCard
from climate_vit.model.pairing import Pairing
from climate_vit.model.step.stepper import Stepper
from climate_vit.options import FLAG
from climate_vit.periods import split_of
from climate_vit.tasks.paired import Paired, PairedTask
from climate_vit.tasks.paired_samples import InputReader, PairedSamples
from climate_vit.tasks.projection.emulator import Emulator, feature_labels
from climate_vit.tasks.projection.history import ForcingHistory
from climate_vit.tasks.projection.scenario import Scenario
from climate_vit.tasks.projection.seen_years import seen_periods
from climate_vit.tasks.samples import Batch, Draw
from climate_vit.tasks.task import Members, Pair
from climate_vit.times import EQUAL_MONTHS, MONTH, YEAR, Period

_SCORED_YEARS = 21  # ClimateBench scores 2080 to 2100
_MOST_FORCINGS = 200
_VALIDATED_TIMES, _SMALL_GRID = 128, 2**14
_MOST_SHIFT = 30  # years, the span over which weather averages to a climate


class ClimateProjection(PairedTask):
    """All runs train one model. It has no test period, since a whole scenario is the test."""

    name = "project"
    estimator = Emulator
    baselines = ("pattern_scaling", "regression")
    validation_baselines: ClassVar = {
        "pattern_scaling": "pattern scaling",
        "regression": "the regression that it starts from",
    }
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

    @classmethod
    def preferred_keys(cls, pairing: Pairing, grid: Grid) -> dict[str, dict[str, Any]]:
        """The network's gain is small beside a year's noise, so many years are validated on."""
        return {"train": {"val_starts": _VALIDATED_TIMES}} if grid.size <= _SMALL_GRID else {}

    @classmethod
    def open_inputs(cls, card: ModelCard, catalogue: Catalogue) -> InputReader:
        assert card.pairing
        forcings = read_forcings(catalogue, card.pairing.channels, card.grid)
        history = ForcingHistory.stored_in(card.pairing)
        return Scenario(forcings, history, card.pairing.grid, card.step, card.offset)

    @classmethod
    def periods_for(cls, stepper: Stepper, inputs: InputReader) -> dict[str, str]:
        """What the model in `init=` has seen is known by its dates alone."""
        assert isinstance(inputs, Scenario)
        by_date = {
            name: text
            for name, text in stepper.card.periods.items()
            if name.startswith("init") or split_of(name) == "test"
        }
        return seen_periods(stepper.fitted, inputs) | by_date

    @classmethod
    def scoring_rules(cls, card: ModelCard) -> ScoringRules:
        return ScoringRules(cls.baselines, climate_years=_SCORED_YEARS)

    def read(self, draw: Draw) -> Batch:
        """A batch's `history` holds each sample's own forcings, and then those of a year nearby."""
        assert isinstance(self.samples, PairedSamples)
        batch, (first, last) = super().read(draw), self.samples.times[[0, -1]]
        random = np.random.default_rng(draw.info.number)
        nearby = draw.starts + YEAR * random.integers(
            -_MOST_SHIFT, _MOST_SHIFT + 1, len(draw.starts)
        )
        # Near an end of the run, the shift goes the other way, or is left out.
        for other in (2 * draw.starts - nearby, draw.starts):
            nearby = np.where((first <= nearby) & (nearby <= last), nearby, other)
        forcings = self.samples.inputs(nearby[draw.share.padded]).maps
        return batch._replace(history=torch.cat([batch.history, forcings], 1))

    def loss_pairs(
        self, stepper: Stepper, batch: Batch, members: Members, random: np.random.Generator
    ) -> Iterator[Pair]:
        """What the first guess misses in one year is learnt with the forcings of a year nearby.

        The network could otherwise tell the years apart, and would take a run's warm and cold
        decades for a response.
        """
        estimator, shifted = self.estimator(stepper), batch._replace(history=batch.history[:, 1:])
        own, other = (estimator.first_guess(self._inputs(each)) for each in (batch, shifted))
        shifted = shifted._replace(future=other + (batch.future - own))
        return super().loss_pairs(stepper, shifted, members, random)

    def validation_pairs(self, stepper: Stepper, batch: Batch, members: Members) -> Iterator[Pair]:
        return super().loss_pairs(stepper, batch, members, np.random.default_rng(0))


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
