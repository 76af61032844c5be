"""Unit conversions, worked out by Pint with CF's spellings."""

import re
from dataclasses import dataclass
from functools import cache

import numpy as np

from climate_vit.data.conventions.spellings import UNIT_SPELLINGS

_LONGEST = 60
_POWER_OF_A_NUMBER = re.compile(r"(\*\*|\^)[\s(+-]*[\d.]+[\s)]*(\*\*|\^)")  # 9**9**9 never ends
_NAME_AND_SYMBOL = re.compile(r"[A-Za-z ]+\(([A-Za-z%]+)\)")


@dataclass(frozen=True)
class Conversion:
    scale: float = 1.0
    offset: float = 0.0

    def __call__(self, values: np.ndarray) -> np.ndarray:
        if self == Conversion():
            return values
        return values.astype(np.float64) * self.scale + self.offset

    def __str__(self) -> str:
        scale = f"x {self.scale:g}" if self.scale != 1 else ""
        offset = f"{self.offset:+g}" if self.offset else ""
        return f"{scale} {offset}".strip()


@cache
def conversion(
    source: str, target: str, bridge: tuple[str, float] | None = None
) -> Conversion | None:
    """How to get from one unit to another, directly or over a bridge; None if there is no way."""
    source, target = _respelt(source), _respelt(target)
    if source.replace("**", "") == target.replace("**", ""):
        return Conversion()
    if len(source) > _LONGEST or _POWER_OF_A_NUMBER.search(source):
        return None
    from cf_xarray.units import units

    try:
        zero, one = units.Quantity(np.array([0.0, 1.0]), source).to(target).magnitude
    except Exception:  # Pint's parser fails with many kinds of error on free text.
        across = conversion(source, bridge[0]) if bridge else None
        return Conversion(across.scale * bridge[1]) if across and bridge else None
    return Conversion(float(f"{one - zero:.12g}"), float(zero))


def _respelt(units: str) -> str:
    """ARCO-ERA5 writes `Hectopascal(hPa)`, and MERRA-2 `m+2 s-2`."""
    units = units.strip()
    if both := _NAME_AND_SYMBOL.fullmatch(units):
        units = both[1]
    return UNIT_SPELLINGS.get(units.lower(), re.sub(r"(?<=[A-Za-z])\+(?=\d)", "", units))
