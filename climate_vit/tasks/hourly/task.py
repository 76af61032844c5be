"""The steps of a record as samples: their two ends are the inputs, and their hours the targets."""

from collections.abc import Iterator
from itertools import islice
from typing import Any, ClassVar

import numpy as np

from climate_vit.data.forecasts.scoring_rules import ScoringRules
from climate_vit.data.readers.catalogue import Catalogue
from climate_vit.grid import Grid
from climate_vit.model.card import ModelCard
from climate_vit.model.pairing import Pairing
from climate_vit.model.step.stepper import Stepper
from climate_vit.selection.hourly import HourlyData
from climate_vit.selection.paired import InputReader
from climate_vit.tasks.hourly.augmentation import with_other_weather
from climate_vit.tasks.hourly.step_filler import StepFiller
from climate_vit.tasks.paired import PairedTask
from climate_vit.tasks.samples import Batch
from climate_vit.tasks.task import Members, Pair

_SHORT_RECORD, _FEW_CHANNELS = 120, 4  # days; so little fills only a narrow network
_SMALL_STATE = 2**12  # values; on so few, the smallest patches are affordable


class HourlyOutput(HourlyData, PairedTask):
    """A sample is anchored at the end of its step, which in training may be any time of day."""

    estimator = StepFiller
    baselines = ("interpolation", "bias_corrected")
    validation_baselines: ClassVar = {
        "bias_corrected": "the bias-corrected interpolation",
        "interpolation": "the interpolation",
    }

    @classmethod
    def inputs_from_truth(cls, card: ModelCard, catalogue: Catalogue) -> InputReader:
        return cls.open_inputs(card, catalogue)

    @classmethod
    def scoring_rules(cls, card: ModelCard) -> ScoringRules:
        assert card.pairing
        return ScoringRules(cls.baselines, input_step=card.pairing.step)

    @classmethod
    def preferred_keys(cls, pairing: Pairing, grid: Grid) -> dict[str, dict[str, Any]]:
        """The hours follow from the weather nearby, by one rule for all places."""
        model: dict[str, Any] = {"positions": ("rotary",)}
        train: dict[str, Any] = {"lr": 0.004}
        if len(pairing.channels) * grid.size <= _SMALL_STATE:
            model["patch_size"], train["batch_size"] = 2, 4
            if pairing.facts["days"] < _SHORT_RECORD and len(pairing.channels) <= _FEW_CHANNELS:
                model["width"], train["weight_decay"] = 32, 0.3
        return {"model": model, "train": train}

    def loss_pairs(
        self, stepper: Stepper, batch: Batch, members: Members, random: np.random.Generator
    ) -> Iterator[Pair]:
        varied = with_other_weather(self.estimator(stepper), batch, self.samples.calendar, random)
        return super().loss_pairs(stepper, varied, members, random)

    def validation_pairs(self, stepper: Stepper, batch: Batch, members: Members) -> Iterator[Pair]:
        """The end of a step is left out, since every method has it right."""
        pairs = super().loss_pairs(stepper, batch, members, np.random.default_rng(0))
        return islice(pairs, batch.future.shape[1] - 1)
