"""What a model is and what it accepts: everything in a model file but the tensors."""

from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np

from climate_vit.channels import Channel
from climate_vit.grid import Grid
from climate_vit.model.architecture import Architecture
from climate_vit.reading import Reading


@dataclass(frozen=True)
class ModelCard:
    """`step` is in seconds. The model has seen the times `offset + n * step`, for whole n."""

    architecture: Architecture
    grid: Grid
    channels: tuple[Channel, ...]
    statics: tuple[Channel, ...]
    step: int
    offset: int = 0
    reading: Reading = field(default_factory=Reading)
    periods: dict[str, str] = field(default_factory=dict)
    calendar: str = "proleptic_gregorian"
    simulated: bool = False
    config: dict[str, Any] = field(default_factory=dict)

    def to_json(self) -> dict[str, Any]:
        grid = {"latitude": self.grid.latitude.tolist(), "longitude": self.grid.longitude.tolist()}
        return asdict(self) | {"grid": grid}

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "ModelCard":
        architecture = stored["architecture"]
        parts = {
            "architecture": Architecture(
                **architecture | {"positions": tuple(architecture["positions"])}
            ),
            "reading": Reading(**stored["reading"]),
            "grid": Grid(**{axis: np.array(values) for axis, values in stored["grid"].items()}),
            "channels": tuple(Channel(**channel) for channel in stored["channels"]),
            "statics": tuple(Channel(**channel) for channel in stored["statics"]),
        }
        return cls(**stored | parts)
