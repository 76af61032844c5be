"""The choice and size of a network's parts: the `model.*` keys."""

from dataclasses import dataclass, fields
from typing import Any

from climate_vit.errors import InputError
from climate_vit.options.declaration import REQUIRED, option, options_of

_COUNTS = ("width", "depth", "heads", "patch_size", "window", "stages", "history", "context")
# The keys that have no effect on a plug-in.
TRANSFORMER_KEYS = (
    *("width", "depth", "heads", "embedding", "positions", "conditioning", "backbone", "block"),
    *("overlap", "window", "stages", "stage_depths", "mlp_ratio", "dropout", "drop_path"),
    *("windows", "codes", "first_row", "adapter_steps", "mlp", "noise_on", "mirror"),
)
_MAXIMA = {"width": 2**14, "depth": 2**9, "patch_size": 2**7, "history": 2**7, "context": 2**7}


@dataclass(frozen=True)
class Architecture:
    """The `model.*` keys. A preset sets some, and training chooses the rest to suit the data."""

    name: str = option(REQUIRED, "the preset that the keys come from")
    width: int = option(REQUIRED, "the features of a token")
    depth: int = option(REQUIRED, "the number of blocks")
    heads: int = option(REQUIRED, "the number of attention heads")
    patch_size: int = option(REQUIRED, "the cells along the side of a patch")
    embedding: str = option(
        "patches",
        "how a patch becomes a token: by one linear map, or as in ClimaX, Stormer or Aurora",
        choices=("patches", "variables", "placed_variables", "levels"),
    )
    positions: tuple[str, ...] = option(
        (), "a list of position codes", choices=("sincos", "learned", "latitude", "rotary")
    )
    conditioning: str = option(
        "clock",
        "what the norms depend on: the time, or the lead as in ClimaX, Stormer or Aurora",
        choices=("clock", "added_lead", "interval", "fourier_lead"),
    )
    backbone: str = option(
        "vit",
        "which tokens attend to each other",
        choices=("vit", "pooled", "swin", "swin3d", "causal", "encoder_decoder"),
    )
    block: str = option(
        "adaptive",
        "where a block has its norms, and how the condition acts on them",
        choices=("adaptive", "plain", "gated", "post"),
    )
    head: str = option(
        "increment",
        "how tokens become fields; `deep` and `levels` give the state, and the others its change",
        choices=("increment", "stencil", "placed", "modulated", "deep", "levels"),
    )
    normalisation: str = option(
        "cell",
        "what anomalies are taken from: each cell's cycle, each cell's mean or the channel's mean",
        choices=("cycle", "cell", "channel"),
    )
    reach: str = option(
        "steps",
        "how a lead is reached: step by step, directly, or as a mean over several intervals",
        choices=("steps", "direct", "intervals"),
    )
    accepts: tuple[str, ...] = option(
        (),
        "a list of the ways in which data may differ from the training data",
        choices=("subset", "crop", "levels", "resolution"),
    )
    overlap: int = option(0, "how many cells a patch sees beyond its own, on each side")
    window: int = option(6, "the tokens along the side of an attention window")
    windows: str = option(
        "even",
        "for `swin3d`: windows divide each axis evenly, or are padded as in the published Aurora",
        choices=("even", "padded"),
    )
    codes: str = option(
        "exact",
        "for `levels`: Fourier codes are exact, or rounded as in the published Aurora",
        choices=("exact", "published"),
    )
    first_row: str = option(
        "south",
        "for `levels`: where patches are counted from; the published Aurora starts in the north",
        choices=("south", "north"),
    )
    adapter_steps: int = option(0, "for how many steps of a rollout an imported LoRA acts")
    stages: int = option(2, "the number of resolutions in a U-Net backbone")
    stage_depths: tuple[int, ...] = option((), "for `swin3d`: the blocks in each stage")
    mlp_ratio: float = option(4, "the inner width of an MLP, as a multiple of `width`")
    dropout: float = option(0.0, "the share of features that training drops")
    drop_path: float = option(0.0, "the chance that training skips a layer of the last block")
    history: int = option(1, "the number of consecutive states in a token")
    context: int = option(1, "the number of states that a sequence model attends to")
    season: bool = option(True, "whether the time of year is an input; it needs two years of data")
    intervals: tuple[int, ...] = option((1,), "with `reach=intervals`: each interval, in steps")
    horizon: int = option(1, "with `reach=direct`: the longest lead, in steps")
    noise: int = option(0, "an ensemble's random numbers for each token, or its random fields")
    envelope: bool = option(False, "whether the spectral limiter guards rollouts after 15 days")
    tendency_inputs: bool = option(False, "whether earlier states enter as differences")
    mean_maps: bool = option(False, "whether each channel's mean map is an input")
    compress_skewed: bool = option(
        False, "whether rain enters compressed by asinh, and is forecast as a state"
    )
    network: str = option("", "the name of a plug-in that takes the transformer's place")
    options: dict[str, Any] = option({}, "the plug-in's arguments")  # noqa: RUF009
    mlp: str = option(
        "plain",
        "a `local` MLP mixes neighbouring tokens, is scaled by latitude, and is gated",
        choices=("plain", "local"),
    )
    zonal_inputs: bool = option(
        False, "whether inputs lose only the zonal mean and daily cycle, and keep standing waves"
    )
    noise_on: str = option(
        "tokens",
        "where an ensemble's noise enters: on the tokens, or as smooth fields on the cells",
        choices=("tokens", "cells"),
    )
    damping: bool = option(False, "whether large anomalies are damped by a tanh at every step")
    mirror: bool = option(
        False, "whether the southern hemisphere is read in a mirror, by the northern one's weights"
    )

    @classmethod
    def of(cls, keys: dict[str, Any]) -> "Architecture":
        """An architecture from a configuration or from JSON, which have lists for tuples."""
        tuples: dict[str, Any] = {k: tuple(v) for k, v in keys.items() if isinstance(v, list)}
        return cls(**keys | tuples)

    def as_keys(self) -> dict[str, Any]:
        values = {key.name: getattr(self, key.name) for key in fields(self)}
        return {key: list(v) if isinstance(v, tuple) else v for key, v in values.items()}

    @property
    def past(self) -> int:
        """The number of states that a start needs."""
        return self.history + self.context - 1

    @property
    def strides(self) -> tuple[int, ...]:
        """The intervals that one pass of the network can span."""
        return tuple(range(1, self.horizon + 1)) if self.reach == "direct" else self.intervals

    @property
    def predicts_state(self) -> bool:
        return self.head in ("deep", "levels")

    @property
    def follows_seasons(self) -> bool:
        """Whether the time of year reaches the forecast, through the network or the climatology."""
        reads_date = self.embedding in ("patches", "levels") or self.conditioning == "clock"
        return self.season and (reads_date or bool(self.network) or self.normalisation == "cycle")

    @property
    def knows_longitude(self) -> bool:
        """Whether weights may be tied to places, so that maps cannot be shifted in longitude."""
        has_table = bool({"learned", "sincos"} & set(self.positions)) or self.head == "placed"
        embedding_has_code = self.embedding in ("variables", "placed_variables", "levels")
        return has_table or embedding_has_code or bool(self.network)

    @property
    def channel_inputs(self) -> int:
        """The number of values of one channel that a patch sees."""
        return self.history * (self.patch_size + 2 * self.overlap) ** 2

    @property
    def path_inputs(self) -> int:
        """The number of values that the head's linear path sums over."""
        return 9 * self.history if self.head == "stencil" else self.channel_inputs

    @property
    def forced_steps(self) -> int:
        """The number of future states in a sample when all positions are trained at once."""
        return self.context if self.backbone == "encoder_decoder" else 1

    def __post_init__(self) -> None:
        for key in (*_COUNTS, "horizon"):
            value, maximum = getattr(self, key), _MAXIMA.get(key, 2**12)
            if not 1 <= value <= maximum:
                raise InputError(f"model.{key} is {value}; it must be from 1 to {maximum}.")
        for key, field in options_of(Architecture).items():
            value, choices = getattr(self, key), field.metadata["option"].argparse.get("choices")
            for name in value if isinstance(value, tuple) else [value]:
                if choices and name not in choices:
                    raise InputError(
                        f"model.{key}: '{name}' is unknown. Choose from {', '.join(choices)}."
                    )
        for holds, message in self._rules():
            if not holds:
                raise InputError(message)

    def _rules(self) -> list[tuple[bool, str]]:
        """Each condition on the keys, with the message for when it fails."""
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
                not self.mirror or (self.embedding == "patches" and not self.accepts),
                "model.mirror needs model.embedding=patches, and no model.accepts.",
            ),
            (
                not self.damping or not (self.accepts or self.predicts_state),
                "model.damping is for a head that gives changes, without model.accepts.",
            ),
            (0 <= self.noise <= 2**10, "model.noise must be from 0 to 1024."),
            (
                not self.noise or self.reach != "intervals",
                "train.ensemble=true needs single trajectories, and model.reach=intervals "
                "averages over several. Leave out model.reach and model.intervals.",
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
