"""The choice and size of a network's parts: the `model.*` keys."""

from dataclasses import dataclass, field, fields
from typing import Any

from climate_vit.errors import InputError

CHOICES = {
    "embedding": ("patches", "variables", "placed_variables", "levels"),
    "positions": ("sincos", "learned", "latitude", "rotary"),
    "conditioning": ("clock", "added_lead", "interval", "fourier_lead"),
    "backbone": ("vit", "pooled", "swin", "swin3d", "causal", "encoder_decoder"),
    "windows": ("even", "padded"),
    "codes": ("exact", "published"),
    "first_row": ("south", "north"),
    "block": ("adaptive", "plain", "gated", "post"),
    "mlp": ("plain", "local"),
    "head": ("increment", "stencil", "modulated", "deep", "levels"),
    "normalisation": ("cycle", "cell", "channel"),
    "noise_on": ("tokens", "cells"),
    "reach": ("steps", "direct", "intervals"),
    "accepts": ("subset", "crop", "levels", "resolution"),
}
_COUNTS = ("width", "depth", "heads", "patch_size", "window", "stages", "history", "context")
# The keys that say nothing to a plug-in.
TRANSFORMER_KEYS = (
    *("width", "depth", "heads", "embedding", "positions", "conditioning", "backbone", "block"),
    *("overlap", "window", "stages", "stage_depths", "mlp_ratio", "dropout", "drop_path"),
    *("windows", "codes", "first_row", "adapter_steps", "mlp", "noise_on"),
)
_MOST = {"width": 2**14, "depth": 2**9, "patch_size": 2**7, "history": 2**7, "context": 2**7}


@dataclass(frozen=True)
class Architecture:
    """The `model.*` keys. `intervals` and `horizon` count steps of the data.

    `network` names a plug-in that takes the transformer's place, and is built with `options`.
    """

    name: str
    width: int
    depth: int
    heads: int
    patch_size: int
    embedding: str = "patches"
    positions: tuple[str, ...] = ()
    conditioning: str = "clock"
    backbone: str = "vit"
    block: str = "adaptive"
    head: str = "increment"
    normalisation: str = "cell"
    reach: str = "steps"
    accepts: tuple[str, ...] = ()
    overlap: int = 0
    window: int = 6
    windows: str = "even"
    codes: str = "exact"
    first_row: str = "south"
    adapter_steps: int = 0
    stages: int = 2
    stage_depths: tuple[int, ...] = ()
    mlp_ratio: float = 4
    dropout: float = 0.0
    drop_path: float = 0.0
    history: int = 1
    context: int = 1
    season: bool = True
    intervals: tuple[int, ...] = (1,)
    horizon: int = 1
    noise: int = 0
    envelope: bool = False
    tendency_inputs: bool = False
    mean_maps: bool = False
    compress_skewed: bool = False
    network: str = ""
    options: dict[str, Any] = field(default_factory=dict)
    mlp: str = "plain"
    zonal_inputs: bool = False
    noise_on: str = "tokens"
    damping: bool = False

    @classmethod
    def of(cls, keys: dict[str, Any]) -> "Architecture":
        """From configuration or JSON, which have lists for tuples."""
        tuples: dict[str, Any] = {k: tuple(v) for k, v in keys.items() if isinstance(v, list)}
        return cls(**keys | tuples)

    def as_keys(self) -> dict[str, Any]:
        values = {key.name: getattr(self, key.name) for key in fields(self)}
        return {key: list(v) if isinstance(v, tuple) else v for key, v in values.items()}

    @property
    def past(self) -> int:
        """The states that a start needs."""
        return self.history + self.context - 1

    @property
    def strides(self) -> tuple[int, ...]:
        """The intervals that one pass of the network can span."""
        return tuple(range(1, self.horizon + 1)) if self.reach == "direct" else self.intervals

    @property
    def predicts_state(self) -> bool:
        return self.head in ("deep", "levels")

    @property
    def knows_longitude(self) -> bool:
        """Whether its weights may be tied to places, so that the maps cannot be rolled round."""
        has_table = bool({"learned", "sincos"} & set(self.positions))
        embedding_has_code = self.embedding in ("variables", "placed_variables", "levels")
        return has_table or embedding_has_code or bool(self.network)

    @property
    def channel_inputs(self) -> int:
        """The values of one channel that a patch sees."""
        return self.history * (self.patch_size + 2 * self.overlap) ** 2

    @property
    def path_inputs(self) -> int:
        """The values that the head's linear path sums over."""
        return 9 * self.history if self.head == "stencil" else self.channel_inputs

    @property
    def forced_steps(self) -> int:
        """The future states in a sample when all positions are trained at once."""
        return self.context if self.backbone == "encoder_decoder" else 1

    def __post_init__(self) -> None:
        for key in (*_COUNTS, "horizon"):
            if not 1 <= getattr(self, key) <= _MOST.get(key, 2**12):
                raise InputError(
                    f"model.{key} is {getattr(self, key)}; it must be from 1 to "
                    f"{_MOST.get(key, 2**12)}."
                )
        for key, choices in CHOICES.items():
            value = getattr(self, key)
            for name in value if isinstance(value, tuple) else [value]:
                if name not in choices:
                    raise InputError(
                        f"model.{key}: '{name}' is unknown. Choose from {', '.join(choices)}."
                    )
        for holds, message in self._rules():
            if not holds:
                raise InputError(message)

    def _rules(self) -> list[tuple[bool, str]]:
        levels = [self.embedding == "levels", self.backbone == "swin3d", self.head == "levels"]
        return [
            (
                0 <= self.overlap <= self.patch_size,
                f"model.overlap must be from 0 to model.patch_size ({self.patch_size}).",
            ),
            (1 <= self.mlp_ratio * self.width < 2**20, "model.mlp_ratio must be above 0."),
            (
                0 <= self.dropout < 1 and 0 <= self.drop_path < 1,
                "model.dropout and model.drop_path must be from 0 to under 1.",
            ),
            (
                self.width % (2 * self.heads) == 0,
                f"model.width ({self.width}) must be a multiple of twice model.heads "
                f"({self.heads}). Change one of them.",
            ),
            (
                all(levels) or not any(levels),
                "model.embedding=levels, model.backbone=swin3d and model.head=levels go together.",
            ),
            (
                not any(levels) or (self.patch_size > 1 and self.width % 4 == 0),
                "Fourier codes need model.patch_size of 2 or more, and a model.width that is a "
                "multiple of 4.",
            ),
            (
                all(levels) or (self.windows, self.codes) == ("even", "exact"),
                "model.windows=padded and model.codes=published are for model=aurora.",
            ),
            (
                self.first_row == "south" or (all(levels) and not self.positions),
                "model.first_row=north is for model=aurora, without model.positions.",
            ),
            (
                self.windows == "even" or "rotary" not in self.positions,
                "model.windows=padded takes no rotary positions.",
            ),
            (
                self.adapter_steps == 0 or (self.adapter_steps > 0 and self.windows == "padded"),
                "model.adapter_steps is for an imported Aurora with LoRA. Leave it out.",
            ),
            (
                not self.accepts or self.normalisation == "channel",
                "model.accepts needs model.normalisation=channel.",
            ),
            (
                not self.network or not (self.accepts or self.context > 1),
                f"The plug-in '{self.network}' takes its channels by position and one history at "
                "a time: it cannot have model.accepts or model.context. Raise model.history.",
            ),
            (
                not (self.zonal_inputs and self.accepts),
                "model.zonal_inputs ties a model to its grid: it cannot have model.accepts.",
            ),
            (
                not self.damping or not (self.accepts or self.predicts_state),
                "model.damping is for a head that gives changes, without model.accepts.",
            ),
            (0 <= self.noise <= 2**10, "model.noise must be from 0 to 1024."),
            (
                not self.noise or self.reach != "intervals",
                "train.ensemble=true needs single trajectories, and this model averages over "
                "intervals. Use model=auto, or add model.reach=steps.",
            ),
            (all(n > 0 for n in self.stage_depths), "model.stage_depths must all be 1 or more."),
            (
                self.context == 1 or self.backbone in ("causal", "encoder_decoder"),
                "model.context above 1 needs model=causal or model=encoder_decoder.",
            ),
            (
                self.intervals[:1] == (1,) and list(self.intervals) == sorted(set(self.intervals)),
                "model.intervals counts steps of the data, ascending from 1, such as [1,2,4].",
            ),
            (
                self.reach == "intervals" or self.intervals == (1,),
                "model.intervals needs model.reach=intervals, as in model=stormer.",
            ),
            (
                self.reach == "steps"
                or (self.past == 1 and (self.conditioning != "clock" or bool(self.network))),
                f"model.reach={self.reach} needs model.history=1 and a conditioning on the lead.",
            ),
        ]
