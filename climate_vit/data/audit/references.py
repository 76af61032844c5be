"""The references that maps are compared with: a climate, the data's own, or the terrain."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from enum import Enum
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np
from scipy.ndimage import uniform_filter

from climate_vit.channels import Channel
from climate_vit.data.audit.patterns import (
    AS_STORED,
    FEWEST_ROWS,
    FLIPPED,
    Pattern,
    Thinning,
    arranged,
    fine_structure,
    roughness,
    variance,
)
from climate_vit.data.conventions.accumulations import accumulation_period
from climate_vit.data.conventions.bounds import is_skewed
from climate_vit.grid import Grid
from climate_vit.resources import COASTLINES

_MOST_CELLS = 2**14  # a larger map is thinned

# Evidence, in units of chance, from which a map counts as misplaced.
_PAST_CHANCE, _PAST_CHANCE_AT_LANDMARKS = 5.0, 4.5

# The root mean square difference from its mirror image that a climate needs to have a contrast.
_LEAST_CONTRAST = {"K": 3.0, "m**2 s**-2": 400.0}
# The share of the misfit's variance that is left after flipping. Across the equator it must be
# less, since a flipped July is somewhat like January.
_CONTRAST_FITS, _CONTRAST_FITS_ACROSS = 0.3, 0.12
# Degrees of latitude. A blocking high can reverse the contrast over 20°, but not for a season.
_LEAST_SPAN, _SPAN_PAST_BLOCKS, _PAST_MONSOONS, _SPAN_FOR_POLE = 8, 35, 45, 15

_STRETCHES, _STRETCH_TIMES = 12, 8
_STRETCH_CELLS, _SAMPLE_CELLS = 2**22, 2**26

# Where two parts of the data disagree: the evidence that decides, and that which raises doubt.
_TAKES_SIDES, _RAISES_DOUBT = 2.5, 1.5
# With no such evidence, a part up to this share of the data is taken for the wrong one.
_MINORITY = 0.17

_OF_THE_SUN = re.compile(r"\b[WJ] ?/?m|solar|insolation|zenith|sza|local_time|julian")


def can_be_placed(channel: Channel) -> bool:
    """Whether the audit can tell where its maps belong, which it cannot for rain or sunshine.

    One shower may fall on the mirror image of another. Midnight is noon shifted by half a globe,
    and June is December upside down.
    """
    is_sunshine = _OF_THE_SUN.search(f"{channel.variable.lower()} {channel.units}")
    return not (is_sunshine or is_skewed(channel) or accumulation_period(channel))


class Certainty(Enum):
    """How sure it is that the maps which differ from a reference are the wrong ones."""

    KNOWN = "by a model's climate, the landmarks, or the cold of the pole"
    LIKELY = "since they are few"
    UNKNOWN = "either side may be wrong"


class PlacementEvidence(NamedTuple):
    """How maps compare with a reference.

    found: (map,), the arrangement that each is in beyond doubt, or else `AS_STORED`
    leaning: (map, arrangement), a hint from -2 to 2, positive where that fits better than as stored
    """

    found: np.ndarray
    leaning: np.ndarray


class Reference(ABC):
    """What correctly placed maps look like. In messages, `name` follows "compared with"."""

    name: str
    thinning: Thinning

    @abstractmethod
    def compare(self, maps: np.ndarray, seasonal: bool = False) -> PlacementEvidence:
        """Compares thinned (map, row, column) maps. `seasonal` maps are means over months."""

    def certainty(self, arrangement: int, share: float) -> Certainty:
        """How sure the verdict is, when that `share` of the data is in that arrangement."""
        return Certainty.KNOWN


class Landmarks(Reference):
    """The coasts and mountains: fields are rough along coasts, and follow the `statics`.

    This needs no climate, but it does need a grid that resolves many coasts or mountains.
    """

    name = "the coasts and mountains"

    def __init__(self, grid: Grid, statics: Sequence[np.ndarray] = ()) -> None:
        self.grid, self.thinning = grid, Thinning(grid, _MOST_CELLS)
        self._statics = [self.thinning(each) for each in statics]
        self.has_patterns = min(self.thinning.grid.shape) >= FEWEST_ROWS

    def pattern_of(self, values: np.ndarray, signed: bool = True) -> Pattern:
        """The fine structure of one thinned map."""
        arrangements = np.stack([arranged(values, each) for each in self.thinning.arrangements])
        return Pattern(fine_structure(arrangements), signed)

    @cached_property
    def _coasts(self) -> Pattern:
        grid, (longitude, latitude) = self.thinning.grid, _coast_points().T
        inside = grid.contains(latitude, longitude)
        rows, columns, _ = grid.locate(latitude[inside], longitude[inside])
        has_coast = np.zeros(grid.shape, dtype=bool)
        has_coast[(rows + 0.5).astype(int), (columns + 0.5).astype(int) % grid.shape[1]] = True
        each = np.stack([arranged(has_coast, each) for each in self.thinning.arrangements])
        near = uniform_filter(each.astype(np.float32), (1, 3, 3))[:, 1:-1, 1:-1]
        return Pattern(near - near.mean(-1, keepdims=True))

    @cached_property
    def _static_patterns(self) -> list[Pattern]:
        return [self.pattern_of(each, signed=False) for each in self._statics]

    def evidence(self, maps: np.ndarray) -> np.ndarray:
        """(map, arrangement): the strongest evidence of any landmark, in units of chance."""
        if not self.has_patterns:
            return np.zeros((len(maps), len(self.thinning.arrangements)))
        found = [pattern.evidence(fine_structure(maps)) for pattern in self._static_patterns]
        return np.asarray(np.max([self._coasts.evidence(roughness(maps)), *found], 0))

    def compare(self, maps: np.ndarray, seasonal: bool = False) -> PlacementEvidence:
        evidence = self.evidence(maps)
        return PlacementEvidence(
            _convicted(evidence, _PAST_CHANCE_AT_LANDMARKS), np.zeros(evidence.shape)
        )


class Climate(Reference):
    """One channel's mean map, thinned as the `landmarks` are."""

    def __init__(self, name: str, channel: Channel, landmarks: Landmarks, mean: np.ndarray) -> None:
        self.name, self.channel, self.landmarks, self.mean = name, channel, landmarks, mean
        self.thinning = landmarks.thinning
        south, north, _, _ = self.thinning.grid.extent
        self._highest_latitude = max(north, -south)
        # From the first row to the last, which on a polar grid may lie equally far north.
        latitude, _ = self.thinning.grid.places
        self._span = float(np.abs(latitude[-1] - latitude[0]).min())
        self._is_one_hemisphere = south * north >= 0
        self._pattern = landmarks.pattern_of(mean) if landmarks.has_patterns else None

    def compare(self, maps: np.ndarray, seasonal: bool = False) -> PlacementEvidence:
        means = [arranged(self.mean, each) for each in self.thinning.arrangements]
        misfits = np.stack([variance(maps - mean) for mean in means], 1)
        evidence, correlations = np.zeros((2, *misfits.shape), misfits.dtype)
        if self._pattern:
            structure = fine_structure(maps)
            correlations = self._pattern.correlations(structure)
            evidence = self._pattern.evidence(structure, correlations)
        if self._has_contrast:
            # A reversed contrast counts unless the fine structure shows that the map is sound.
            share = _CONTRAST_FITS if self._is_one_hemisphere else _CONTRAST_FITS_ACROSS
            is_reversed = misfits[:, FLIPPED] < share * misfits[:, AS_STORED]
            is_reversed &= correlations[:, AS_STORED] < correlations[:, FLIPPED] + 0.1
            is_proof = seasonal or self._span >= _SPAN_PAST_BLOCKS
            evidence[is_reversed, FLIPPED] += _PAST_CHANCE * (1.1 if is_proof else 0.5)
        fits = 4 * correlations - np.log(misfits + 1e-30) / 2
        leaning = np.nan_to_num(fits - fits[:, :1]).clip(-2, 2)
        return PlacementEvidence(_convicted(evidence, _PAST_CHANCE), leaning)

    @cached_property
    def _has_contrast(self) -> bool:
        """Whether it falls towards the pole in every season, as tropospheric temperature does."""
        level, units = self.channel.level, self.channel.units
        if units not in _LEAST_CONTRAST or (level and level < 300):
            return False
        if units != "K" and not (level and level <= 700):
            return False
        return bool(
            self._span >= _LEAST_SPAN
            and self._highest_latitude >= _PAST_MONSOONS
            and variance((self.mean - self.mean[::-1])[None])[0] > _LEAST_CONTRAST[units] ** 2
        )

    def warming_to_the_pole(self) -> float:
        """The correlation of the mean with the distance from the equator, where that can tell."""
        if not (self._has_contrast and self._is_one_hemisphere and self._span >= _SPAN_FOR_POLE):
            return 0.0
        (latitude, _), known = self.thinning.grid.places, np.isfinite(self.mean)
        distances = np.broadcast_to(np.abs(latitude), known.shape)
        return float(np.corrcoef(distances[known], self.mean[known])[0, 1])


class SampledClimate(Climate):
    """The mean of those sampled stretches of the data that agree with most others.

    `stretches` is (stretch, row, column). Most of the data may be misplaced, so the landmarks
    overrule the majority where they can. `outvoted` is the share of the stretches left out.
    """

    def __init__(self, channel: Channel, landmarks: Landmarks, stretches: np.ndarray) -> None:
        name = "the rest of the data"
        stretches = stretches[~np.isnan(stretches).all((1, 2))]
        each = [Climate(name, channel, landmarks, stretch) for stretch in stretches]
        conflicts = np.array([one.compare(stretches, seasonal=True).found for one in each])
        agreeing = _without_conflicts(conflicts.reshape(len(each), len(each)) != AS_STORED)
        self.outvoted = float(np.mean(~agreeing)) if len(each) else 0.0
        mean = np.ma.masked_invalid(stretches[agreeing]).mean(0).filled(np.nan)
        evidence = landmarks.evidence(mean[None])
        if self.outvoted and Climate(name, channel, landmarks, mean).warming_to_the_pole() > 0.5:
            evidence[:, FLIPPED] *= 2.5  # a hint from the coasts is then enough
        wrong = _convicted(evidence, _TAKES_SIDES if self.outvoted else _PAST_CHANCE_AT_LANDMARKS)[
            0
        ]
        name = name if wrong == AS_STORED or self.outvoted else landmarks.name
        super().__init__(name, channel, landmarks, arranged(mean, wrong))

    def certainty(self, arrangement: int, share: float) -> Certainty:
        both = np.stack([self.mean, arranged(self.mean, arrangement)])
        against, in_favour = self.landmarks.evidence(both)[:, arrangement]
        warming = self.warming_to_the_pole() if arrangement & FLIPPED else 0.0
        if in_favour > _TAKES_SIDES or warming < -0.5:
            return Certainty.KNOWN
        is_doubtful = against > _RAISES_DOUBT or warming > 0.5
        is_minority = max(share, self.outvoted) <= _MINORITY
        return Certainty.LIKELY if is_minority and not is_doubtful else Certainty.UNKNOWN


def stretch_means(
    grid: Grid, channels: int, times: int, read: Callable[[slice], np.ndarray]
) -> np.ndarray:
    """(channel, stretch, row, column): thinned means of short stretches, spread over the times.

    `read` gives the (time, channel, row, column) maps of one.
    """
    thinning, cells = Landmarks(grid).thinning, channels * grid.size
    count = min(max(_SAMPLE_CELLS // cells, 3), _STRETCHES, times)
    length = max(min(_STRETCH_CELLS // cells, _STRETCH_TIMES, times // count), 1)
    firsts = np.linspace(0, times - length, count).astype(int).tolist()
    return np.stack([thinning(read(slice(n, n + length))).mean(0) for n in firsts], 1)


def sampled_climates(
    channels: Sequence[Channel], grid: Grid, means: np.ndarray
) -> list[Reference | None]:
    """Each channel's reference from `stretch_means`; None if it cannot be placed."""
    landmarks = Landmarks(grid)
    return [
        SampledClimate(channel, landmarks, stretches) if can_be_placed(channel) else None
        for channel, stretches in zip(channels, means, strict=True)
    ]


def _without_conflicts(conflicts: np.ndarray) -> np.ndarray:
    """Which stretches remain when those with most conflicts are dropped, one by one."""
    conflicts, kept = conflicts | conflicts.T, np.ones(len(conflicts), dtype=bool)
    while (counts := conflicts[:, kept].sum(1) * kept).any():
        kept[counts.argmax()] = False
    return kept


def _convicted(evidence: np.ndarray, least: float) -> np.ndarray:
    """(map,): the arrangement with most (map, arrangement) evidence, if that is enough."""
    return np.where(evidence.max(1) > least, evidence.argmax(1), AS_STORED)


@cache
def _coast_points() -> np.ndarray:
    """(point, 2): longitude and latitude."""
    with np.load(COASTLINES) as stored:
        return np.asarray(stored["hundredths"] / 100)
