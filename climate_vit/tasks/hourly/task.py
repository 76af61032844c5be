"""The steps of a record as samples: their two ends are the inputs, and their hours the targets."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import islice
from typing import Any, ClassVar

import numpy as np

from climate_vit.channels import Channel
from climate_vit.data.assembly.dataset import GriddedDataset
from climate_vit.data.conventions.accumulations import accumulation_in
from climate_vit.data.forecasts.scoring_rules import ScoringRules
from climate_vit.data.readers.catalogue import Catalogue
from climate_vit.errors import InputError
from climate_vit.grid import Grid
from climate_vit.model.card import ModelCard
from climate_vit.model.pairing import Pairing
from climate_vit.model.step.stepper import Stepper
from climate_vit.options import FLAG
from climate_vit.tasks.hourly.step_filler import StepFiller, anomalies_of, feature_labels
from climate_vit.tasks.paired import Paired, PairedTask
from climate_vit.tasks.paired_samples import InputReader
from climate_vit.tasks.samples import Batch
from climate_vit.tasks.task import Members, Pair
from climate_vit.times import DAY, format_duration, parse_duration

_USUAL_INPUT_STEP = "6h"
_MOST_GAIN = 1.65  # of the anomalies in training, and the inverse of the least
_SHORT_RECORD, _FEW_CHANNELS = 120, 4  # days; so little fills only a narrow network
_SMALL_STATE = 2**12  # values; on so few, the smallest patches are affordable
_MOST_TIMES_IN_STEP = 96  # the network runs on all of them at once


class HourlyOutput(PairedTask):
    """A sample is anchored at the end of its step, which in training may be any time of day."""

    name = "interpolate"
    estimator = StepFiller
    baselines = ("interpolation", "bias_corrected")
    validation_baselines: ClassVar = {
        "bias_corrected": "the bias-corrected interpolation",
        "interpolation": "the interpolation",
    }
    keys = ("data.input_step",)

    @classmethod
    def pair(
        cls, targets: GriddedDataset, inputs: Catalogue | None, keys: Mapping[str, Any]
    ) -> Paired:
        if inputs is not None:
            raise InputError(
                f"task=interpolate takes the ends of each step from {targets.label} itself. Leave "
                f"{FLAG.inputs} out, and give the length of a step with data.input_step."
            )
        input_step = parse_duration(keys["input_step"] or _USUAL_INPUT_STEP, "data.input_step")
        step = _output_step(targets, input_step)
        channels = tuple(_over_input_step(c, step, input_step) for c in targets.channels)
        pairing = Pairing(
            channels,
            targets.grid,
            feature_labels(targets.channels),
            input_offsets=(-input_step, 0),
            output_offsets=tuple(range(step - input_step, 1, step)),
            step=input_step,
            # data.step thins the targets, and says nothing of the files that a model is given.
            read_options=replace(targets.catalogue.read_options.to_store(), step=None),
            facts={"days": len(targets.times) * step // DAY},
        )
        return Paired(targets, GriddedDataset(targets.catalogue, channels), pairing)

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
        """Each step's anomalies are made weaker or stronger, and so is what the first guess misses.

        A short record then teaches a rule for any strength of weather, and is harder to memorise.
        Accumulations and bounded channels stay as they are.
        """
        card, estimator = stepper.card, self.estimator(stepper)
        is_free = [not accumulation_in(c) and c.name not in card.limits for c in card.channels]
        exponents = random.uniform(-1, 1, (batch.share.total, 1))[batch.share.padded] * is_free
        gain = batch.history.new_tensor(_MOST_GAIN**exponents - 1)[:, None, :, None, None]
        anomalies = anomalies_of(estimator, self._inputs(batch))
        scaled = batch._replace(history=batch.history + gain * anomalies)
        own, other = (estimator.first_guess(self._inputs(each)) for each in (batch, scaled))
        scaled = scaled._replace(future=other + (1 + gain) * (batch.future - own))
        return super().loss_pairs(stepper, scaled, members, random)

    def validation_pairs(self, stepper: Stepper, batch: Batch, members: Members) -> Iterator[Pair]:
        """The end of a step is left out, since every method has it right."""
        pairs = super().loss_pairs(stepper, batch, members, np.random.default_rng(0))
        return islice(pairs, batch.future.shape[1] - 1)


def _output_step(targets: GriddedDataset, input_step: int) -> int:
    step = targets.step or input_step
    spacing = f"{targets.label} has a map every {targets.calendar.format_step(step)}"
    wanted = f"data.input_step={format_duration(input_step)}"
    if step >= input_step:
        raise InputError(
            f"{spacing}, so it has no times within a step of {wanted} to learn from. Train on "
            "hourly data, or set a longer data.input_step."
        )
    if input_step % step:
        raise InputError(f"{spacing}, which does not divide {wanted}. Set a multiple of it.")
    if input_step > _MOST_TIMES_IN_STEP * step:
        raise InputError(
            f"{spacing}, which puts over {_MOST_TIMES_IN_STEP} times into a step of {wanted}. Set "
            "a shorter data.input_step, or thin the data with data.step."
        )
    return step


def _over_input_step(channel: Channel, step: int, input_step: int) -> Channel:
    """The input that an output comes from: `tp6h` for `tp`, and any other channel itself."""
    if not (accumulation := accumulation_in(channel)):
        return channel
    if accumulation.period != step:
        raise InputError(
            f"{channel} is summed over {format_duration(accumulation.period)}, and the outputs are "
            f"{format_duration(step)} apart, so they would not add up to a step's total. Name "
            f"{accumulation._replace(period=step).name} in data.variables."
        )
    return replace(channel, variable=accumulation._replace(period=input_step).name)
