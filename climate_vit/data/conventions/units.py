"""Unit conversions, worked out by Pint with CF's spellings."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from climate_vit.data.conventions.spellings import UNIT_SPELLINGS


@dataclass(frozen=True)
class Conversion:
    scale: float = 1.0
    offset: float = 0.0

    def __call__(self, values: np.ndarray) -> np.ndarray:
        if self == Conversion():
            return values
        return values.astype(np.float64) * self.scale + self.offset

    def __str__(self) -> str:
        parts = [f"x {self.scale:g}"] * (self.scale != 1) + [f"{self.offset:+g}"] * bool(
            self.offset
        )
        return " ".join(parts)


@cache
def conversion(
    source: str, target: str, bridge: tuple[str, float] | None = None
) -> Conversion | None:
    """How to get from one unit to another, directly or over a bridge; None if there is no way."""
    source, target = (UNIT_SPELLINGS.get(u.strip().lower(), u.strip()) for u in (source, target))
    if source.replace("**", "") == target.replace("**", ""):
        return Conversion()
    from cf_xarray.units import units

    try:
        zero, one = units.Quantity(np.array([0.0, 1.0]), source).to(target).magnitude
    except Exception:  # Pint's parser fails with many kinds of error on free text.
        across = conversion(source, bridge[0]) if bridge else None
        return Conversion(across.scale * bridge[1]) if across and bridge else None
    return Conversion(float(f"{one - zero:.12g}"), float(zero))
