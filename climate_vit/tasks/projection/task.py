"""Runs of a climate model as samples: a scenario's forcings in, and the run's maps out."""

from collections.abc import Iterator
from typing import Any, ClassVar

import numpy as np
import torch

from climate_vit.data.assembly.yearly_forcings import read_forcings
from climate_vit.data.forecasts.scoring_rules import ScoringRules
from climate_vit.data.readers.catalogue import Catalogue
from climate_vit.grid import Grid
from climate_vit.model.card import ModelCard
from climate_vit.model.devices import without_autocast
from climate_vit.model.pairing import Pairing
from climate_vit.model.step.stepper import Stepper
from climate_vit.periods import split_of
from climate_vit.selection.history import ForcingHistory
from climate_vit.selection.paired import InputReader
from climate_vit.selection.projection import ProjectionData
from climate_vit.selection.scenario import Scenario
from climate_vit.tasks.paired import PairedTask
from climate_vit.tasks.paired_samples import PairedSamples
from climate_vit.tasks.projection.emulator import Emulator
from climate_vit.tasks.projection.seen_years import seen_periods
from climate_vit.tasks.samples import Batch, Draw
from climate_vit.tasks.task import Members, Pair
from climate_vit.times import YEAR

_SCORED_YEARS = 21  # ClimateBench scores 2080 to 2100
_VALIDATED_TIMES, _SMALL_GRID = 128, 2**14
_MOST_SHIFT = 30  # years, the span over which weather averages to a climate


class ClimateProjection(ProjectionData, PairedTask):
    """All runs train one model. It has no test period, since a whole scenario is the test."""

    estimator = Emulator
    baselines = ("pattern_scaling", "regression")
    validation_baselines: ClassVar = {
        "pattern_scaling": "pattern scaling",
        "regression": "the regression that it starts from",
    }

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
        with without_autocast(batch.future):
            own, other = (estimator.first_guess(self._inputs(each)) for each in (batch, shifted))
        shifted = shifted._replace(future=other + (batch.future - own))
        return super().loss_pairs(stepper, shifted, members, random)

    def validation_pairs(self, stepper: Stepper, batch: Batch, members: Members) -> Iterator[Pair]:
        return super().loss_pairs(stepper, batch, members, np.random.default_rng(0))
