"""Comparing each start with the model's own climate, to notice data that was stored wrongly."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from climate_vit.channels import Channel
from climate_vit.data.conventions.bounds import is_skewed, limits_of
from climate_vit.data.conventions.naming import describe
from climate_vit.data.conventions.spellings import GRAVITY
from climate_vit.data.conventions.units import Conversion
from climate_vit.errors import InputError, listing
from climate_vit.forecast.likeness import Likeness
from climate_vit.grid import Grid, area_weights
from climate_vit.times import DAY, HOUR, Calendar

_FEWEST_CELLS = 9
_FEWEST_ROWS = 8
_MOST_CELLS = 2**13  # a larger map is thinned
_AT_BOUND = 0.01  # in standard deviations: what packing makes of a dry map
_FROZEN_SEA = (271.3, 271.5)  # kelvin
# Temperature and geopotential keep their contrast from north to south where they have no marks.
_COLD_AT_THE_POLES = ("K", "m**2 s**-2")
_BETTER_UNITS = 0.6

_FACTORS = (100, 1000, HOUR, DAY)
_OFFSET = 273.15
_KNOTS, _KILOMETRES_AN_HOUR = 1852 / HOUR, 1000 / HOUR


class StartAudit:
    """`std` is each channel's in training, and `varied` whether it varied there.

    `found` holds a lead of 0 and a sentence for each kind of finding, as `Watch.found` does.
    """

    def __init__(
        self,
        channels: Sequence[Channel],
        grid: Grid,
        std: np.ndarray,
        varied: np.ndarray,
        calendar: Calendar,
    ) -> None:
        self.channels, self.grid, self.std, self.varied = channels, grid, std, varied
        self.calendar = calendar
        self._stride = math.ceil(math.sqrt(grid.size / _MOST_CELLS))
        self._likeness = Likeness(area_weights(grid.latitude)[:: self._stride])
        # For each finding, the channels and the starts that it concerns.
        self._findings: dict[tuple[str, str], tuple[dict[str, None], set[int]]] = {}

    def check(
        self, states: np.ndarray, climatology: np.ndarray, starts: np.ndarray, label: str
    ) -> None:
        """Both are (start, channel, row, column) in physical units; one climate may serve all."""
        for column in np.flatnonzero(self.varied).tolist() if len(starts) else []:
            channel, std = self.channels[column], float(self.std[column])
            maps, usual = states[:, column], climatology[:, column]
            findings = [
                *self._constant(channel, maps, usual, std, starts, label),
                *self._misplaced(channel, maps, usual, std),
                *self._other_unit(channel, self._thinned(maps), self._thinned(usual), std),
            ]
            for finding, flagged in findings:
                if flagged.any():
                    names, times = self._findings.setdefault((label, finding), ({}, set()))
                    names[channel.name] = None
                    times.update(starts[flagged].tolist())

    @property
    def found(self) -> dict[str, tuple[int, str]]:
        found = {}
        for (label, finding), (names, times) in self._findings.items():
            first = self.calendar.format(min(times))
            when = (
                f"{len(times):,} starts from {first} on" if len(times) > 1 else f"the start {first}"
            )
            found[finding] = 0, f"{label}: at {when}, {listing(names, 6)} {finding}"
        return found

    def notes(self) -> list[str]:
        return [text for _, text in self.found.values()]

    def _constant(
        self,
        channel: Channel,
        maps: np.ndarray,
        usual: np.ndarray,
        std: float,
        starts: np.ndarray,
        label: str,
    ) -> Iterator[tuple[str, np.ndarray]]:
        """A converter may fill an absent field with one value."""
        known, counted = describe(channel.variable), np.isfinite(usual[0])
        if counted.sum() < _FEWEST_CELLS or not (known or np.ptp(usual[0][counted]) > 0):
            return
        values = maps.reshape(len(maps), -1) if counted.all() else maps[:, counted]
        least = np.fmin.reduce(values, axis=1)
        constant = least == np.fmax.reduce(values, axis=1)
        # Of a variable outside the table only this is known: one that keeps its sign ends at 0.
        one_sign = np.nanmin(usual) >= -_AT_BOUND * std or np.nanmax(usual) <= _AT_BOUND * std
        bounds = limits_of(channel) if known else [0.0] if one_sign else []
        at_bound = (np.abs(least[:, None] - np.array(bounds)) <= _AT_BOUND * std).any(1)
        if channel.name == "sst":
            at_bound |= (least >= _FROZEN_SEA[0]) & (least <= _FROZEN_SEA[1])
        for start in np.flatnonzero(constant & ~at_bound)[:1]:
            raise InputError(
                f"{label}: {channel} is {least[start]:.6g} {channel.units} everywhere at the start "
                f"{self.calendar.format(starts[start])}, but varied in training. The field was "
                "probably absent, and filled with one value. Repair the file, or choose another "
                "start."
            )
        far = np.abs(least - np.nanmean(usual, (1, 2))) > 3 * std
        yield "is at its bound everywhere, far from the model's climate.", constant & far

    def _misplaced(
        self, channel: Channel, maps: np.ndarray, usual: np.ndarray, std: float
    ) -> Iterator[tuple[str, np.ndarray]]:
        """Rain is not judged: one shower may happen to fall on the mirror image of a wet spot."""
        if min(self.grid.shape) < _FEWEST_ROWS or is_skewed(channel):
            return
        arrangements = {"upside down. Check the order of the latitudes": maps[:, ::-1]}
        if self.grid.periodic:
            shifted = np.roll(maps, self.grid.shape[1] // 2, -1)
            arrangements["shifted by half a globe. Check where the longitudes begin"] = shifted
            both = "upside down and shifted by half a globe. Check both axes"
            arrangements[both] = shifted[:, ::-1]
        stored, climate = self._thinned(maps), self._thinned(usual)
        others = [self._thinned(each) for each in arrangements.values()]
        gains = np.stack([self._likeness.fine_gain(stored, each, climate) for each in others])
        flagged = (gains > 1) & (gains == gains.max(0))
        if channel.units in _COLD_AT_THE_POLES:
            mirrored = self._thinned(usual[:, ::-1])
            coarse = self._likeness.fits_coarsely(stored, others[0], climate, mirrored, std)
            flagged[0] |= coarse & ~flagged.any(0) & (gains[0] > -1)
        for how, own in zip(arrangements, flagged, strict=True):
            yield f"fits the model's climate far better {how} in the file.", own

    def _other_unit(
        self, channel: Channel, maps: np.ndarray, usual: np.ndarray, std: float
    ) -> Iterator[tuple[str, np.ndarray]]:
        """Any large anomaly shrinks when it is divided, so the result must also have its size."""
        misfit = self._likeness.size(maps - usual) / std
        if not np.any(misfit > min(least for _, least in self._conversions(channel))):
            return
        expected = np.hypot(self._likeness.size(usual), std)
        conversions, least = zip(*self._conversions(channel), strict=True)
        converted = [conversion(maps) for conversion in conversions]
        misfits = np.stack([self._likeness.size(each - usual) / std for each in converted])
        with np.errstate(divide="ignore"):
            sizes = np.abs(
                np.log(np.stack([self._likeness.size(each) / expected for each in converted]))
            )
        fitting = (misfit > np.array(least)[:, None]) & (
            misfits < np.fmin(_BETTER_UNITS * misfit, 6)
        )
        best = np.where(fitting, sizes, np.inf).argmin(0)
        for number, conversion in enumerate(conversions):
            finding = (
                f"fits the model's climate far better after {conversion}, so it may be in another "
                f"unit than {channel.units or 'in training'}. If so, set data.units.NAME=UNITS."
            )
            yield finding, fitting[number] & (best == number)

    def _conversions(self, channel: Channel) -> Iterator[tuple[Conversion, float]]:
        """Each likely correction, and the misfit in standard deviations past which it is tried."""
        known = describe(channel.variable)
        if is_skewed(channel):
            # A cloudburst can be a hundred standard deviations, and a dry map is never suspect.
            yield from ((Conversion(1 / factor), 300.0) for factor in _FACTORS[1:])
            return
        for factor in (*_FACTORS, *([] if known and known.name != "z" else [GRAVITY])):
            yield Conversion(1 / factor), 40.0
            if factor != GRAVITY or known:
                yield Conversion(factor), 2.0
        if not known:
            yield from ((Conversion(offset=offset), 10.0) for offset in (_OFFSET, -_OFFSET))
        elif known.units == "m s**-1":
            # A storm can fill a region, but not the globe.
            global_ = self.grid.periodic and np.ptp(self.grid.latitude) > 120
            yield Conversion(_KILOMETRES_AN_HOUR), 2.5 if global_ else 6.0
            if global_:
                yield Conversion(_KNOTS), 1.8

    def _thinned(self, maps: np.ndarray) -> np.ndarray:
        return maps[:, :: self._stride, :: self._stride].astype(np.float64)
