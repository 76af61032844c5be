"""Downscaling: the inputs of a trained model, and the network that suits them."""

from typing import Any, ClassVar

from climate_vit.data.assembly.coarsening import CoarsenedDataset
from climate_vit.data.readers.catalogue import Catalogue
from climate_vit.grid import Grid
from climate_vit.model.card import ModelCard
from climate_vit.model.pairing import Pairing
from climate_vit.selection.daily_labels import labelled_as
from climate_vit.selection.downscaling import DownscalingData
from climate_vit.selection.paired import InputReader
from climate_vit.tasks.downscaling.downscaler import Downscaler
from climate_vit.tasks.paired import PairedTask

_MOST_PLACED_VALUES = 2**19  # of the features; beyond it, the head would outweigh the network
# Within these limits a patch is one coarse cell.
_PATCH_SIZES, _MOST_BLOCK_TOKENS = range(3, 9), 800


class Downscaling(DownscalingData, PairedTask):
    """Fine maps from the coarse maps of the same time."""

    estimator = Downscaler
    baselines = ("interpolation", "bias_corrected", "regression")
    validation_baselines: ClassVar = {"regression": "the regression"}

    @classmethod
    def open_inputs(cls, card: ModelCard, catalogue: Catalogue) -> InputReader:
        """A model of block means also takes the fine record, and makes them as in training."""
        assert card.pairing
        catalogue.require(card.pairing.channels, "the model")
        catalogue = labelled_as(catalogue, card.pairing.facts.get("label_of_day"))
        grids = [field.axes.layout.grid for field in catalogue.varying]
        if card.pairing.coarsen and all(grid.has_block(card.grid) for grid in grids):
            return _coarsened(card, catalogue)
        return super().open_inputs(card, catalogue)

    @classmethod
    def inputs_from_truth(cls, card: ModelCard, catalogue: Catalogue) -> InputReader | None:
        assert card.pairing
        return _coarsened(card, catalogue) if card.pairing.coarsen else None

    @classmethod
    def preferred_keys(cls, pairing: Pairing, grid: Grid) -> dict[str, dict[str, Any]]:
        """On a small grid, each patch has a head of its own."""
        model: dict[str, Any] = {}
        if len(pairing.features) * grid.size <= _MOST_PLACED_VALUES:
            model["head"] = "placed"
        if pairing.coarsen in _PATCH_SIZES and pairing.grid.size <= _MOST_BLOCK_TOKENS:
            model["patch_size"] = pairing.coarsen
        return {"model": model}


def _coarsened(card: ModelCard, catalogue: Catalogue) -> CoarsenedDataset:
    pairing = card.pairing
    assert pairing
    return CoarsenedDataset(
        catalogue, pairing.channels, card.grid, pairing.coarsen, pairing.unmasked
    )
