"""Tasks without a rollout, which predict one dataset from another."""

from abc import abstractmethod
from collections.abc import Iterator, Mapping
from typing import Any, ClassVar, NamedTuple

import numpy as np
from torch import Tensor

from climate_vit.data.assembly.dataset import GriddedDataset
from climate_vit.data.assembly.splits import split_dataset, split_further_dataset
from climate_vit.data.forecasts.scoring_rules import ScoringRules
from climate_vit.data.readers.catalogue import Catalogue, Data
from climate_vit.grid import Grid
from climate_vit.model.card import ModelCard
from climate_vit.model.pairing import Pairing
from climate_vit.model.step.stepper import Stepper
from climate_vit.tasks.estimator import Estimator
from climate_vit.tasks.paired_samples import InputMaps, InputReader
from climate_vit.tasks.samples import Batch
from climate_vit.tasks.task import Members, Pair, Task
from climate_vit.times import Period


class Paired(NamedTuple):
    """The two datasets of a task, and how they are paired."""

    targets: GriddedDataset
    inputs: InputReader
    pairing: Pairing


class PairedTask(Task):
    """A subclass says how its datasets are paired, and its `estimator` does the arithmetic.

    pools_datasets: whether further datasets are more samples of the first, so that they share its
        grid and channels, and one first guess is fitted to all
    """

    estimator: type[Estimator]
    pools_datasets: ClassVar[bool] = False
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
        **dict.fromkeys(
            ("envelope", "damping", "tendency_inputs", "zonal_inputs", "compress_skewed"), False
        ),
    }

    @classmethod
    def datasets_in(cls, data: Data, keys: dict[str, Any]) -> list[tuple[Data, dict[str, Any]]]:
        """The datasets that one argument names, such as a run's members, each with its keys."""
        return [(data, keys)]

    @classmethod
    @abstractmethod
    def pair(
        cls, targets: GriddedDataset, inputs: Catalogue | None, keys: Mapping[str, Any]
    ) -> Paired:
        """Pair a dataset with its inputs, if it has any, as its `data.*` keys say."""

    @classmethod
    def pair_further(
        cls,
        targets: GriddedDataset,
        inputs: Catalogue | None,
        keys: Mapping[str, Any],
        first: Pairing,
    ) -> Paired:
        """As `pair`, for a dataset that is trained on beside a `first` one."""
        return cls.pair(targets, inputs, keys)

    @classmethod
    def split(
        cls,
        dataset: GriddedDataset,
        given: dict[str, str | None],
        held_out: Mapping[str, Period] | None,
    ) -> dict[str, Period]:
        """The periods of a dataset. For a further one, `held_out` are those of the first."""
        if held_out is None:
            return split_dataset(dataset, given)
        return split_further_dataset(dataset, given, held_out)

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
