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
    """`step` is in seconds. The model has seen the times `offset + n * step`, for whole n.

    channels: all that it forecasts; the last `decoded` of them come from light decoders alone
    caveat: what whoever forecasts with it must be told
    ranking: for each lead, the mixed sequences of intervals that did best in validation
    blend: for each channel and lead, the shares of the state and of the rollout's mean so far
    trend: the first and last time of the cycle's trend, if it has one
    limits: for each bounded channel, its least value and, if it has one, its greatest
    skewed: the channels that enter compressed, and are forecast as states
    """

    architecture: Architecture
    grid: Grid
    channels: tuple[Channel, ...]
    statics: tuple[Channel, ...]
    step: int
    offset: int = 0
    decoded: int = 0
    reading: Reading = field(default_factory=Reading)
    periods: dict[str, str] = field(default_factory=dict)
    calendar: str = "proleptic_gregorian"
    simulated: bool = False
    objective: str = "forecast"
    caveat: str = ""
    ranking: list[list[int]] = field(default_factory=list)
    blend: dict[str, list[list[float]]] = field(default_factory=dict)
    trend: tuple[int, ...] = ()
    limits: dict[str, list[float]] = field(default_factory=dict)
    skewed: tuple[str, ...] = ()
    config: dict[str, Any] = field(default_factory=dict)

    @property
    def inputs(self) -> tuple[Channel, ...]:
        return self.channels[: len(self.channels) - self.decoded]

    def to_json(self) -> dict[str, Any]:
        grid = {"latitude": self.grid.latitude.tolist(), "longitude": self.grid.longitude.tolist()}
        return asdict(self) | {"grid": grid}

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "ModelCard":
        parts: dict[str, Any] = {
            "architecture": Architecture.of(stored["architecture"]),
            "reading": Reading(**stored["reading"]),
            "grid": Grid(**{axis: np.array(values) for axis, values in stored["grid"].items()}),
            "channels": tuple(Channel(**channel) for channel in stored["channels"]),
            "statics": tuple(Channel(**channel) for channel in stored["statics"]),
            "trend": tuple(stored["trend"]),
            "skewed": tuple(stored["skewed"]),
        }
        return cls(**stored | parts)
