"""The inputs of a prediction, cut into the samples that a model reads."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from climate_vit.channels import Channel
from climate_vit.data.conventions.accumulations import accumulation_period
from climate_vit.data.forecasts.base import Forecast
from climate_vit.model.card import ModelCard
from climate_vit.model.step.stepper import Stepper
from climate_vit.selection.paired import InputReader
from climate_vit.tasks import paired_task_of


class SampleBatch(NamedTuple):
    """Samples of inputs, and which of their outputs are wanted.

    maps: physical (sample, member, input offset, input channel, row, column)
    anchors: the (sample,) times that the offsets are counted from
    lead: that of the anchors
    wanted: for each of some leads, the sample and the place of the output offset of each start
    """

    maps: np.ndarray
    anchors: np.ndarray
    lead: int
    wanted: list[tuple[np.ndarray, np.ndarray]]


class InputSamples(ABC):
    """`source` holds the inputs, on the model's input grid. `starts` and `leads` are the output's.

    step: the time between the inputs
    reader: the task's reader behind `source`, unless that is a forecast file
    ends: of a model that fills the time between two inputs, the channels that come back exactly
    output_offsets: those of the model; and that of the earlier input, where it has `ends`
    """

    starts: np.ndarray
    leads: np.ndarray
    step: int
    reader: InputReader | None = None

    def __init__(self, source: Forecast, card: ModelCard) -> None:
        assert card.pairing
        self.source, self.pairing = source, card.pairing
        self.rules = paired_task_of(card).scoring_rules(card)
        self.ends: list[Channel] = []
        if self.rules.input_step:
            self.ends = [c for c in states_among(card.channels) if c in self.pairing.channels]
        self.input_offsets = np.array(self.pairing.input_offsets)
        self.output_offsets = np.array(self.pairing.output_offsets)
        if self.ends:
            self.output_offsets = np.append(self.input_offsets[0], self.output_offsets)

    @property
    def is_read(self) -> np.ndarray:
        """(input offset, input channel): a step does not read what accumulated before it."""
        is_read = np.ones((len(self.input_offsets), len(self.pairing.channels)), dtype=bool)
        if self.rules.input_step:
            is_read[0] = [not accumulation_period(channel) for channel in self.pairing.channels]
        return is_read

    def outputs_of(self, anchors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The sorted times or leads of the outputs, and the anchor that gives each.

        A time that ends one step and begins the next is of the first, which has its accumulations.
        """
        outputs, first = np.unique(anchors[:, None] + self.output_offsets, return_index=True)
        return outputs, anchors[first // len(self.output_offsets)]

    @abstractmethod
    def batches(self, starts: np.ndarray, leads: np.ndarray) -> Iterator[SampleBatch]:
        """The samples for some starts and leads. Their `wanted` name each lead once, in order."""


def states_among(channels: tuple[Channel, ...]) -> list[Channel]:
    return [channel for channel in channels if not accumulation_period(channel)]


def reads_maps(stepper: Stepper) -> bool:
    """Whether its inputs are weather maps, whose mean in training it knows, and not forcings."""
    return len(stepper.fitted.get("input_mean", ())) > 0
