"""Channels that follow from others by physics.

Saturation is that of the IFS and ERA5 (IFS documentation, part IV): over water above 0 °C, over
ice below -23 °C, and a quadratic blend between. A dewpoint is always over water.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from climate_vit.channels import Channel
from climate_vit.data.conventions.naming import channel_named
from climate_vit.data.conventions.spellings import VARIABLES

_EPSILON = 0.621981  # the gas constant of dry air over that of water vapour
_TRIPLE_POINT, _ALL_ICE = 273.16, 250.16  # K
_TRIPLE_PRESSURE = 611.21  # Pa
_WATER, _ICE = (17.502, 32.19), (22.587, -0.7)  # the constants of Tetens' formula
_DRIEST = 1e-9  # kg/kg: packing can make humidity zero, which has no dewpoint


class Derivation(NamedTuple):
    """`formula` takes the maps of `sources`, in ERA5's units."""

    sources: tuple[Channel, ...]
    formula: Callable[..., np.ndarray]


def derivation_of(channel: Channel) -> Derivation | None:
    known = VARIABLES.get(channel.variable)
    if known is None or known.units != channel.units:
        return None
    if channel.level and channel.variable in ("q", "r"):
        other, formula = ("r", specific) if channel.variable == "q" else ("q", relative)
        sources = tuple(Channel(n, channel.level, VARIABLES[n].units) for n in (other, "t"))
        return Derivation(sources, partial(formula, pressure=100 * channel.level))
    if channel.name in _AT_THE_SURFACE:
        names, at_surface = _AT_THE_SURFACE[channel.name]
        return Derivation(tuple(map(channel_named, names)), at_surface)
    return None


def _tetens(temperature: np.ndarray, constants: tuple[float, float]) -> np.ndarray:
    slope, origin = constants
    return _TRIPLE_PRESSURE * np.exp(slope * (temperature - _TRIPLE_POINT) / (temperature - origin))


def _saturation(temperature: np.ndarray) -> np.ndarray:
    water = ((temperature - _ALL_ICE) / (_TRIPLE_POINT - _ALL_ICE)).clip(0, 1) ** 2
    return water * _tetens(temperature, _WATER) + (1 - water) * _tetens(temperature, _ICE)


def _of_vapour(vapour: np.ndarray, pressure: np.ndarray | float) -> np.ndarray:
    return _EPSILON * vapour / (pressure - (1 - _EPSILON) * vapour)


def _vapour(humidity: np.ndarray, pressure: np.ndarray | float) -> np.ndarray:
    return humidity * pressure / (_EPSILON + (1 - _EPSILON) * humidity)


def specific(percent: np.ndarray, temperature: np.ndarray, pressure: float) -> np.ndarray:
    """Specific from relative humidity, at a pressure in Pa."""
    return _of_vapour(percent.clip(min=0) / 100 * _saturation(temperature), pressure)


def relative(humidity: np.ndarray, temperature: np.ndarray, pressure: float) -> np.ndarray:
    """Relative humidity in percent from specific humidity, at a pressure in Pa."""
    return 100 * _vapour(humidity.clip(min=0), pressure) / _saturation(temperature)


def _of_dewpoint(dewpoint: np.ndarray, pressure: np.ndarray) -> np.ndarray:
    return _of_vapour(_tetens(dewpoint, _WATER), pressure)


def _dewpoint(humidity: np.ndarray, pressure: np.ndarray) -> np.ndarray:
    slope, origin = _WATER
    share = np.log(_vapour(humidity.clip(min=_DRIEST), pressure) / _TRIPLE_PRESSURE) / slope
    return (_TRIPLE_POINT - origin * share) / (1 - share)


_AT_THE_SURFACE: dict[str, tuple[tuple[str, ...], Callable[..., np.ndarray]]] = {
    "sh2": (("d2m", "sp"), _of_dewpoint),
    "d2m": (("sh2", "sp"), _dewpoint),
    "si10": (("u10", "v10"), np.hypot),
}
