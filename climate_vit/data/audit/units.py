"""Noticing a map that is in another unit than a model's, or that is one filled-in value."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from climate_vit.channels import Channel
from climate_vit.data.audit.patterns import Thinning, is_global
from climate_vit.data.conventions.bounds import is_skewed, limits_of
from climate_vit.data.conventions.naming import describe
from climate_vit.data.conventions.spellings import GRAVITY
from climate_vit.data.conventions.units import Conversion
from climate_vit.grid import Grid
from climate_vit.times import DAY, HOUR

_FEWEST_CELLS, _MOST_CELLS = 9, 2**13
_AT_BOUND = 0.01  # in standard deviations: what packing makes of a dry map
_FROZEN_SEA = (271.3, 271.5)  # kelvin
_ALWAYS_PRESENT = ("q", "r", "sh2", "tcwv", "si10")

_FACTORS = (100, 1000, HOUR, DAY)
_OFFSET = 273.15
_KNOTS, _KILOMETRES_AN_HOUR = 1852 / HOUR, 1000 / HOUR
# What a conversion may leave: a share of the misfit, and at most so many standard deviations.
_SHARE_LEFT, _MOST_LEFT = 0.6, 6.0


class _Correction(NamedTuple):
    """A conversion to try on a map that misses the climate by `least_misfit` deviations.

    Any large anomaly shrinks when it is divided, so a better fit alone proves nothing: the
    converted map must also have the usual size.
    """

    conversion: Conversion
    least_misfit: float
    size_within: float = 3.0  # a factor
    least_size: float = 0.0  # the root mean square of the map, in its stated unit


def filled(channel: Channel, maps: np.ndarray, usual: np.ndarray, std: float) -> np.ndarray:
    """Which (map, row, column) are constant, as where a converter fills in an absent field.

    `usual` is the (row, column) climate. A map at a physical bound, such as a dry one, is weather.
    """
    known, counted = describe(channel.variable), np.isfinite(usual)
    if counted.sum() < _FEWEST_CELLS or not (known or np.ptp(usual[counted]) > 0):
        return np.zeros(len(maps), dtype=bool)
    values = maps.reshape(len(maps), -1) if counted.all() else maps[:, counted]
    least = np.fmin.reduce(values, axis=1)
    # Of a variable outside the table only this is known: one that keeps its sign ends at 0.
    one_sign = np.nanmin(usual) >= -_AT_BOUND * std or np.nanmax(usual) <= _AT_BOUND * std
    bounds = limits_of(channel) if known else [0.0] if one_sign else []
    at_bound = (np.abs(least[:, None] - np.array(bounds)) <= _AT_BOUND * std).any(1)
    if channel.variable in _ALWAYS_PRESENT:
        at_bound &= np.abs(least - np.nanmean(usual)) < 2 * std
    if channel.name == "sst":
        at_bound |= (least >= _FROZEN_SEA[0]) & (least <= _FROZEN_SEA[1])
    return np.asarray((least == np.fmax.reduce(values, axis=1)) & ~at_bound)


def other_unit(
    channel: Channel, grid: Grid, maps: np.ndarray, usual: np.ndarray, std: float
) -> tuple[int, Conversion] | None:
    """The first of the (map, row, column) that fits `usual` far better once converted, and how."""
    thinning = Thinning(grid, _MOST_CELLS)
    maps, usual, weights = thinning(maps), thinning(usual), thinning.grid.areas

    def size(values: np.ndarray) -> np.ndarray:
        counted = np.where(np.isfinite(values + usual), weights, 0)
        squares = np.nansum(counted * np.square(values, dtype=float), (-2, -1))
        return np.asarray(np.sqrt(squares / np.maximum(counted.sum((-2, -1)), 1e-30)))

    corrections, misfits = list(_corrections(channel, grid)), size(maps - usual) / std
    expected = np.hypot(size(usual), std)
    for row in np.flatnonzero(misfits > min(each.least_misfit for each in corrections)).tolist():
        if is_skewed(channel) and _is_a_possible_cloudburst(channel, maps[row]):
            continue
        fitting = {}
        for conversion, least_misfit, size_within, least_size in corrections:
            if misfits[row] <= least_misfit or size(maps[row]) < least_size:
                continue
            converted = conversion(maps[row])
            off = abs(np.log(size(converted) / expected + 1e-30))
            fits = size(converted - usual) / std < min(_SHARE_LEFT * misfits[row], _MOST_LEFT)
            if fits and off < np.log(size_within):
                fitting[conversion] = off
        if fitting:
            return row, min(fitting, key=fitting.__getitem__)
    return None


def _is_a_possible_cloudburst(channel: Channel, values: np.ndarray) -> bool:
    """After a dry training period any rain is far from the climate, so it must also be extreme."""
    known = describe(channel.variable)
    return known is not None and bool(np.nanmax(values) < known.possible[1] / 20)


def _corrections(channel: Channel, grid: Grid) -> Iterator[_Correction]:
    known = describe(channel.variable)
    if is_skewed(channel):
        yield from (_Correction(Conversion(1 / factor), 100.0, 30.0) for factor in _FACTORS[1:])
        return
    for factor in (*_FACTORS, *([] if known and known.name != "z" else [GRAVITY])):
        yield _Correction(Conversion(1 / factor), 40.0)
        # Cloud, ice and sunshine may all but vanish, and so may a variable outside the table.
        if known and (known.name in _ALWAYS_PRESENT or not known.may_vanish):
            yield _Correction(Conversion(factor), 1.2 if factor > _FACTORS[0] else 2.0, 2.0)
        elif factor != GRAVITY:
            yield _Correction(Conversion(factor), 10.0, 1.5)
    if not known:
        yield from (_Correction(Conversion(offset=offset), 10.0) for offset in (_OFFSET, -_OFFSET))
    elif known.units == "m s**-1":
        # A storm can fill a region, and a warming the stratosphere, but nothing fills the globe.
        if is_global(grid) and (channel.level or 1000) >= 200:
            yield _Correction(Conversion(_KILOMETRES_AN_HOUR), 2.5, 1.3)
            yield _Correction(Conversion(_KNOTS), 1.6, 1.15)
        elif channel.level is None:
            yield _Correction(Conversion(_KILOMETRES_AN_HOUR), 6.0, 1.3, least_size=15.0)
