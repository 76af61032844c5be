"""The inputs of a model that maps one dataset to another, and the times at which it reads them."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any

from climate_vit.channels import Channel
from climate_vit.grid import Grid, grid_from_json
from climate_vit.read_options import ReadOptions


@dataclass(frozen=True)
class Pairing:
    """How inputs are paired with targets. A sample is known by one time, its anchor.

    channels, grid, step, read_options: those of the inputs in training
    features: the labels of the maps that the network reads; one that bears an output's name also
        feeds the head's linear path to that output
    input_offsets, output_offsets: seconds from the anchor to each input and to each output
    coarsen: where the inputs were block means of the targets, the cells along a block's side
    unmasked: the outputs that had a value in every cell in training
    facts: whatever else the task stores, as JSON
    """

    channels: tuple[Channel, ...]
    grid: Grid
    features: tuple[Channel, ...]
    input_offsets: tuple[int, ...] = (0,)
    output_offsets: tuple[int, ...] = (0,)
    step: int = 0
    read_options: ReadOptions = field(default_factory=ReadOptions)
    coarsen: int = 0
    facts: Mapping[str, Any] = field(default_factory=dict)
    unmasked: tuple[str, ...] = ()

    def to_json(self) -> dict[str, Any]:
        return asdict(self) | {"grid": self.grid.to_json()}

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Pairing":
        parts: dict[str, Any] = {
            "channels": tuple(Channel(**channel) for channel in stored["channels"]),
            "grid": grid_from_json(stored["grid"]),
            "features": tuple(Channel(**label) for label in stored["features"]),
            "input_offsets": tuple(stored["input_offsets"]),
            "output_offsets": tuple(stored["output_offsets"]),
            "unmasked": tuple(stored.get("unmasked", ())),
            "read_options": ReadOptions(**stored["read_options"]),
        }
        return cls(**stored | parts)
