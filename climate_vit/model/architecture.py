"""The choice and size of a network's parts: the `model.*` keys."""

from dataclasses import dataclass

from climate_vit.errors import InputError

BACKBONES = ("vit", "swin")
POSITIONS = ("sincos", "learned", "latitude", "rotary")


@dataclass(frozen=True)
class Architecture:
    name: str
    backbone: str
    width: int
    depth: int
    heads: int
    patch_size: int
    overlap: int
    positions: tuple[str, ...]
    window: int
    stages: int
    mlp_ratio: float
    history: int
    season: bool

    def __post_init__(self) -> None:
        for key in ("width", "depth", "heads", "patch_size", "window", "stages", "history"):
            if getattr(self, key) < 1:
                raise InputError(f"model.{key} is {getattr(self, key)}; it must be 1 or more.")
        if not 0 <= self.overlap <= self.patch_size:
            raise InputError(
                f"model.overlap is {self.overlap}; it must be from 0 to model.patch_size "
                f"({self.patch_size})."
            )
        if self.mlp_ratio * self.width < 1:
            raise InputError(f"model.mlp_ratio is {self.mlp_ratio}; it must be above 0.")
        if self.width % (2 * self.heads):
            raise InputError(
                f"model.width ({self.width}) must be a multiple of twice model.heads "
                f"({self.heads}). Change one of them."
            )
        if self.backbone not in BACKBONES:
            raise InputError(
                f"model.backbone: '{self.backbone}' is unknown. Choose {' or '.join(BACKBONES)}."
            )
        for position in self.positions:
            if position not in POSITIONS:
                raise InputError(
                    f"model.positions: '{position}' is unknown. Choose from {', '.join(POSITIONS)}."
                )
