"""What a model is and what it accepts: everything in a model file but the tensors."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import Any

from climate_vit.channels import Channel
from climate_vit.grid import Grid, grid_from_json
from climate_vit.model.architecture import Architecture
from climate_vit.model.pairing import Pairing
from climate_vit.periods import SeenPeriod, split_of, with_seen
from climate_vit.read_options import ReadOptions

_CHANNEL_LISTS = ("channels", "statics", "forcings", "diagnostics", "decoded")


@dataclass(frozen=True)
class ModelCard:
    """A model's description.

    step, offset: it was trained on the times `offset + n * step` in seconds, for whole n
    channels: the outputs; all but the `diagnostics` are prognostic, and so are inputs too
    forcings: read at every step, and never forecast
    decoded: the diagnostics that come from light decoders
    periods: its `train`, `val` and `test` periods, and the dates of this data that it has seen
        through `init=` or another dataset, as `init train` or `also val`
    ancestry: every period that the models behind `init=` have seen, in whatever data
    caveat: a warning that goes with each of its forecasts
    ranking: for each lead, the mixed sequences of intervals that did best in validation
    blend: for each channel and lead, the shares of the state and of the rollout's mean so far
    early_limiter: whether it was validated, and any blend fitted, with the limiter after 8 steps
    twins: whether the second share is of a second rollout with other noise, in place of that mean
    noise_strength: for each channel, factors on an ensemble's noise on the first day and after it
    trend: the first and last time of the climatology's trend, if it has one
    coarsening: for a channel whose cycle is kept on a coarser grid, the cells along a block's side
    limits: for each bounded channel, its least value and, if it has one, its greatest
    skewed: the channels, such as rain, that a forecaster reads compressed and gives as states
    pairing: for a model that predicts one dataset from another, its inputs
    training: its `updates`, `seconds`, `best_update` and `score`, and `notes` on compromises
    """

    architecture: Architecture
    grid: Grid
    channels: tuple[Channel, ...]
    statics: tuple[Channel, ...]
    step: int
    offset: int = 0
    forcings: tuple[Channel, ...] = ()
    diagnostics: tuple[Channel, ...] = ()
    decoded: tuple[Channel, ...] = ()
    read_options: ReadOptions = field(default_factory=ReadOptions)
    periods: Mapping[str, str] = field(default_factory=dict)
    ancestry: tuple[SeenPeriod, ...] = ()
    calendar: str = "proleptic_gregorian"
    simulated: bool = False
    objective: str = "forecast"
    caveat: str = ""
    ranking: Sequence[Sequence[int]] = ()
    blend: Mapping[str, Sequence[Sequence[float]]] = field(default_factory=dict)
    trend: tuple[int, ...] = ()
    coarsening: Mapping[str, int] = field(default_factory=dict)
    limits: Mapping[str, Sequence[float]] = field(default_factory=dict)
    skewed: tuple[str, ...] = ()
    config: Mapping[str, Any] = field(default_factory=dict)
    training: Mapping[str, Any] = field(default_factory=dict)
    twins: bool = False
    early_limiter: bool = False
    noise_strength: Mapping[str, Sequence[float]] = field(default_factory=dict)
    pairing: Pairing | None = None

    @cached_property
    def prognostic(self) -> tuple[Channel, ...]:
        """The channels that are forecast, and read again at the next step."""
        return tuple(channel for channel in self.channels if channel not in self.diagnostics)

    @property
    def carried(self) -> tuple[Channel, ...]:
        """The channels for which the network's output is added to the last anomaly."""
        incremental = () if self.architecture.predicts_state else self.prognostic
        return tuple(channel for channel in incremental if channel.name not in self.skewed)

    @property
    def inputs(self) -> tuple[Channel, ...]:
        """The channels that a start needs."""
        return (*self.prognostic, *self.forcings)

    @property
    def all_channels(self) -> tuple[Channel, ...]:
        """The channel axis of the model's statistics."""
        return (*self.channels, *self.forcings)

    @property
    def network_inputs(self) -> tuple[Channel, ...]:
        """The labels of the network's varying inputs.

        A forcing comes twice: at the times of the history, and one interval ahead of them.
        """
        if self.pairing:
            return self.pairing.features
        now = [Channel(forcing.name) for forcing in self.forcings]
        ahead = [Channel(f"{forcing} ahead") for forcing in self.forcings]
        return (*self.prognostic, *now, *ahead)

    @property
    def with_mean_maps(self) -> tuple[Channel, ...]:
        """The channels whose mean map the network reads."""
        if not self.architecture.mean_maps:
            return ()
        return self.channels if self.pairing else self.prognostic

    @property
    def with_linear_path(self) -> tuple[Channel, ...]:
        """The outputs that the network also reads, which a head can link directly."""
        inputs = set(self.network_inputs)
        return tuple(channel for channel in self.channels if channel in inputs)

    @property
    def network_statics(self) -> tuple[Channel, ...]:
        """The labels of the network's constant inputs."""
        return (*(Channel(f"mean of {channel}") for channel in self.with_mean_maps), *self.statics)

    @property
    def starts_at_zero(self) -> bool:
        """Whether the network gives a change or a correction, which is 0 before training."""
        return bool(self.pairing) or not self.architecture.predicts_state

    @property
    def head_outputs(self) -> tuple[Channel, ...]:
        return tuple(channel for channel in self.channels if channel not in self.decoded)

    @property
    def seen(self) -> list[SeenPeriod]:
        """Every period that the model or an ancestor was trained or validated on."""
        own = [
            SeenPeriod(split_of(name), text, self.calendar, self.simulated)
            for name, text in self.periods.items()
            if split_of(name) != "test"
        ]
        return list(dict.fromkeys([*own, *self.ancestry]))

    def having_seen(self, origin: str, others: Sequence["ModelCard"]) -> "ModelCard":
        """This card, with the periods that the others have seen added under the name `origin`."""
        seen = [period for card in others for period in card.seen]
        periods = with_seen(dict(self.periods), origin, seen, self.calendar, self.simulated)
        return replace(self, periods=periods)

    def to_json(self) -> dict[str, Any]:
        stored = asdict(self) | {"grid": self.grid.to_json()}
        stored["pairing"] = self.pairing and self.pairing.to_json()
        stored["reading"] = stored.pop("read_options")
        return stored

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "ModelCard":
        stored = dict(stored)
        parts: dict[str, Any] = {
            "architecture": Architecture.of(stored["architecture"]),
            "read_options": ReadOptions(**stored.pop("reading")),
            "grid": grid_from_json(stored["grid"]),
            "ancestry": tuple(SeenPeriod(**each) for each in stored["ancestry"]),
            "trend": tuple(stored["trend"]),
            "skewed": tuple(stored["skewed"]),
        }
        if stored.get("pairing"):
            parts["pairing"] = Pairing.from_json(stored["pairing"])
        for name in _CHANNEL_LISTS:
            parts[name] = tuple(Channel(**channel) for channel in stored[name])
        return cls(**stored | parts)
