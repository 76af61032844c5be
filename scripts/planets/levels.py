"""From a model's sigma layers to pressure levels and sea level, below the ground too."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

_GAS_CONSTANT = 287.0  # J / (kg K)
# With a lapse rate of 6.5 K/km, temperature goes as pressure to this power.
_LAPSE_EXPONENT = _GAS_CONSTANT * 0.0065 / 9.80665


@dataclass(frozen=True)
class Columns:
    """An atmosphere at one time, in SI units.

    sigma: of the layers, from the top down
    ground: the surface geopotential, (latitude, longitude)
    maps: `z`, `t`, `u`, `v`, `q` as (layer, latitude, longitude), and `sp`, `t2m`, `tp6h`
    """

    sigma: np.ndarray
    ground: np.ndarray
    maps: dict[str, np.ndarray]

    def on_levels(self, levels: Sequence[int]) -> dict[str, np.ndarray]:
        """The variables that are written. Levels are in hPa.

        Between layers they are linear in log pressure. Below the lowest, wind and humidity stay
        as they are there, and the air warms by the standard lapse rate.
        """
        maps, layers = self.maps, np.log(self.sigma)
        wanted = np.log(100 * np.array(levels)[:, None, None] / maps["sp"])
        above = np.clip(np.searchsorted(layers, wanted) - 1, 0, len(layers) - 2)
        share = np.minimum((wanted - layers[above]) / np.diff(layers)[above], 1)
        found = {}
        for name in "ztuvq":
            upper, lower = (np.take_along_axis(maps[name], above + n, 0) for n in (0, 1))
            found[name] = upper + share * (lower - upper)
        warming = np.exp(_LAPSE_EXPONENT * np.maximum(wanted - layers[-1], 0))
        found["z"] -= _GAS_CONSTANT * found["t"] * (warming - 1) / _LAPSE_EXPONENT
        found["t"] *= warming
        # Spectral ringing leaves humidity a little under zero.
        found["q"] = np.maximum(found["q"], 0)
        return found | {"msl": self._sea_level_pressure(), "t2m": maps["t2m"], "tp6h": maps["tp6h"]}

    def _sea_level_pressure(self) -> np.ndarray:
        at_ground = self.maps["t"][-1] / self.sigma[-1] ** _LAPSE_EXPONENT
        warming = 1 + _LAPSE_EXPONENT * self.ground / (_GAS_CONSTANT * at_ground)
        return self.maps["sp"] * warming ** (1 / _LAPSE_EXPONENT)
