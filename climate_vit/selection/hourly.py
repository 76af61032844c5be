"""The pairs of hourly output, which all come from one record."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from climate_vit.channels import Channel
from climate_vit.data.assembly.dataset import GriddedDataset
from climate_vit.data.conventions.accumulations import accumulation_in
from climate_vit.data.readers.catalogue import Catalogue
from climate_vit.errors import InputError
from climate_vit.model.pairing import Pairing
from climate_vit.options import FLAG
from climate_vit.selection.paired import Paired, PairedData
from climate_vit.times import DAY, format_duration, parse_duration

_USUAL_INPUT_STEP = "6h"
_MOST_TIMES_IN_STEP = 96  # the network runs on all of them at once


class HourlyData(PairedData):
    """The two ends of a step are the inputs, and its hours the targets."""

    name = "interpolate"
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


def feature_labels(channels: Sequence[Channel]) -> tuple[Channel, ...]:
    """The labels of `StepFiller.features`."""
    kinds = ("start of", "change of", "usual increment of")
    return (
        *channels,
        *(Channel(f"{kind} {channel}") for kind in kinds for channel in channels),
        *map(Channel, ("place in the step", "sunlight", "sunlight beside the step's")),
    )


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
