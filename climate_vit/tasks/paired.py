"""Tasks without a rollout, which predict one dataset from another."""

from collections.abc import Iterator, Mapping
from typing import Any, ClassVar

import numpy as np
from torch import Tensor

from climate_vit.data.assembly.dataset import GriddedDataset
from climate_vit.data.forecasts.scoring_rules import ScoringRules
from climate_vit.data.readers.catalogue import Catalogue
from climate_vit.grid import Grid
from climate_vit.model.card import ModelCard
from climate_vit.model.pairing import Pairing
from climate_vit.model.step.stepper import Stepper
from climate_vit.selection.paired import InputReader, PairedData
from climate_vit.tasks.estimator import Estimator
from climate_vit.tasks.paired_samples import InputMaps
from climate_vit.tasks.samples import Batch
from climate_vit.tasks.task import Members, Pair, Task


class PairedTask(PairedData, Task):
    """A task on paired data, whose `estimator` does the arithmetic."""

    estimator: type[Estimator]
    # The network reads one set of features, and makes no step in time.
    model_keys: ClassVar[Mapping[str, Any]] = {
        "history": 1,
        "context": 1,
        "reach": "steps",
        "intervals": [1],
        "horizon": 1,
        "normalisation": "cycle",
        "accepts": [],
        "first_row": "south",
        "adapter_steps": 0,
        "mirror": False,
        **dict.fromkeys(
            ("envelope", "damping", "tendency_inputs", "zonal_inputs", "compress_skewed"), False
        ),
    }

    @classmethod
    def preferred_keys(cls, pairing: Pairing, grid: Grid) -> dict[str, dict[str, Any]]:
        """`model` and `train` keys that take the place of the sizing rules' choices."""
        return {}

    @classmethod
    def open_inputs(cls, card: ModelCard, catalogue: Catalogue) -> InputReader:
        """The inputs of a trained model, on the grid that it reads."""
        assert card.pairing
        return GriddedDataset(catalogue, card.pairing.channels, onto=card.pairing.grid)

    @classmethod
    def inputs_from_truth(cls, card: ModelCard, catalogue: Catalogue) -> InputReader | None:
        """The inputs that follow from the targets, if they do."""
        return None

    @classmethod
    def periods_for(cls, stepper: Stepper, inputs: InputReader) -> dict[str, str] | None:
        """The model's periods among these inputs, where dates alone do not say what it has seen."""
        return None

    @classmethod
    def scoring_rules(cls, card: ModelCard) -> ScoringRules:
        return ScoringRules(cls.baselines)

    def loss_pairs(
        self, stepper: Stepper, batch: Batch, members: Members, random: np.random.Generator
    ) -> Iterator[Pair]:
        estimator, (own, noise) = self.estimator(stepper), members.inputs(batch)
        outputs = estimator(self._inputs(own), noise, training=True)
        times = estimator.valid_times(self._inputs(batch))
        for parts in zip(outputs.unbind(1), batch.future.unbind(1), times.unbind(1), strict=True):
            yield Pair(*parts, estimator.fitted["unit"])

    def baseline(self, name: str, stepper: Stepper, batch: Batch, time: Tensor) -> Tensor:
        estimator = self.estimator(stepper)
        place = estimator.pairing.output_offsets.index(int(time[0] - batch.starts[0]))
        return estimator.baseline(name, self._inputs(batch))[:, place]

    def _inputs(self, batch: Batch) -> InputMaps:
        return InputMaps(batch.history, batch.starts, self.samples.calendar)
