"""Finding the times at which a channel is misplaced, by its reference and by its continuity."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress

import numpy as np

from climate_vit.channels import Channel
from climate_vit.data.audit.patterns import (
    AS_STORED,
    FEWEST_ROWS,
    FLIPPED,
    SHIFTED,
    Thinning,
    arranged,
    is_global,
    variance,
)
from climate_vit.data.audit.references import Certainty, Reference
from climate_vit.errors import listing
from climate_vit.grid import Grid
from climate_vit.times import DAY, Calendar

WAY_OUT = "If the data is right, set data.audit=false."
UNAUDITED = "The data was not audited (data.audit=false)."

_PROBED_CELLS = 2**10  # of a map, to compare it with the one before
# A map jumps if rearranging it divides three variances by these factors: that of its change from
# the map before, of that change's north-south slope, and of its mixed derivative. Weather may
# reverse one of them, but not all three. On the globe, with its many systems, less is enough.
_JUMP = np.array([8.0, 8.0, 3.5])
_JUMP_ON_THE_GLOBE = np.array([6.0, 3.0, 1.2])
_FEWEST_ROWS_FOR_JUMPS = 5
_LONGEST_RUN = 16
_BATCH_CELLS = 2**17  # so that intermediate arrays stay in the processor's cache
_SHORTEST_SEASON, _LONGEST_SEASON = 45 * DAY, 90 * DAY
# The costs by which the likeliest arrangements are chosen, beside a reference's leaning.
_MISPLACED_COST, _TURN_COST, _DISCONTINUITY_COST = 0.2, 2.0, 3.0

_LOOKS = {
    FLIPPED: "upside down",
    SHIFTED: "shifted by half a globe",
    FLIPPED | SHIFTED: "upside down and shifted by half a globe",
}
_CHECK = {
    FLIPPED: "the order of the latitudes",
    SHIFTED: "where the longitudes begin",
    FLIPPED | SHIFTED: "both axes",
}


@dataclass(frozen=True)
class Misplacement:
    """The times at which a channel is stored in a wrong arrangement.

    `rows` are places among `times`. `reference` names what the maps differ from.
    """

    channel: Channel
    arrangement: int
    times: np.ndarray
    rows: np.ndarray
    certainty: Certainty
    reference: str

    @property
    def advice(self) -> str:
        return f"Check {_CHECK[self.arrangement]} there, and repair the file or leave it out."

    def finding(self, calendar: Calendar) -> str:
        looks, when = _LOOKS[self.arrangement], name_times(self.times, self.rows, calendar)
        if self.certainty is not Certainty.UNKNOWN:
            return f"{self.channel} looks {looks} at {when}, compared with {self.reference}."
        return (
            f"{self.channel} is {looks} in one part of the data, and the values do not show in "
            f"which. One part is {when}; the other is the rest."
        )


class PlacementAudit:
    """The audit of one channel's maps. Maps up to a `step` apart should resemble each other."""

    def __init__(self, channel: Channel, grid: Grid, reference: Reference, step: int) -> None:
        self.channel, self.reference, self._reach = channel, reference, max(step, DAY)
        self._probes = Thinning(grid, _PROBED_CELLS)
        self._jump = _JUMP_ON_THE_GLOBE if is_global(grid) else _JUMP
        self._last: tuple[np.ndarray, np.ndarray] | None = None
        # For each call of `add`: times, arrangements found, jumps, leaning and continuity.
        self._parts: list[tuple[np.ndarray, ...]] = []

    def follow(self, time: int, values: np.ndarray) -> None:
        """Takes the (row, column) map before the first one, which is not judged itself."""
        self._last = np.array([time]), self._probes(values[None]).copy()

    def add(self, times: np.ndarray, maps: np.ndarray) -> None:
        """Takes the next (time, row, column) maps, in time order."""
        probes, maps = self._probes(maps), self.reference.thinning(maps)
        steps = [self._continuity(times[rows], probes[rows]) for rows in _batches(probes)]
        follows, continuity, jumps = map(np.concatenate, zip(*steps, strict=True))
        compared = [self.reference.compare(maps[rows]) for rows in _batches(maps)]
        found, leaning = map(np.concatenate, zip(*compared, strict=True))
        # A mean has less weather in it, so it shows what a single map does not.
        is_linked = follows & (continuity[:, 1:].max(1) < -0.3)
        runs = _firsts(is_linked, np.arange(len(times)) // _LONGEST_RUN)
        seasons = _firsts(follows & ~jumps, (times - times[0]) // _LONGEST_SEASON)
        for firsts, seasonal in ((runs, False), (seasons, True)):
            lengths = np.diff(firsts, append=len(times))
            spans = times[firsts + lengths - 1] - times[firsts]
            if (judged := spans >= (_SHORTEST_SEASON if seasonal else 1)).any():
                means = np.stack(
                    [run.mean(0) for run in compress(np.split(maps, firsts[1:]), judged)]
                )
                of_means = np.full(len(firsts), AS_STORED)
                of_means[judged] = self.reference.compare(means, seasonal).found
                of_maps = np.repeat(of_means, lengths)
                agrees = leaning[np.arange(len(times)), of_maps] >= 0
                found = np.where((found == AS_STORED) & agrees, of_maps, found)
        hints = leaning.astype(np.float16), continuity.astype(np.float16)
        self._parts.append((times, found.astype(np.int8), jumps, *hints))

    def _continuity(self, times: np.ndarray, maps: np.ndarray) -> tuple[np.ndarray, ...]:
        """Whether each map follows another, how well it does so when turned, and if it jumps.

        The second is (time, arrangement): the log of the factor by which its change lessens.
        """
        last_time, last_map = self._last or (times[:1], maps[:1])
        self._last = times[-1:], maps[-1:].copy()
        apart, before = np.diff(times, prepend=last_time), np.concatenate([last_map, maps[:-1]])
        follows = (apart > 0) & (apart <= self._reach)
        arrangements, rows = self._probes.arrangements, min(maps.shape[1:])
        if rows < _FEWEST_ROWS_FOR_JUMPS:
            return follows, np.zeros((len(times), len(arrangements))), np.zeros(len(times), bool)
        misfits = np.empty((len(times), len(arrangements), len(_JUMP)))
        for arrangement in arrangements:
            change = arranged(maps, arrangement) - before
            slope = np.diff(change, axis=1)
            parts = change, slope, np.diff(slope, axis=2)
            misfits[:, arrangement] = np.stack([variance(part) for part in parts], 1)
        gains = np.nan_to_num(np.log((misfits[:, :1] + 1e-30) / (misfits + 1e-30)))
        gains[~follows] = 0
        least = np.log(self._jump if rows >= FEWEST_ROWS else 2 * _JUMP)
        return follows, gains.mean(2).clip(-5, 5), (gains > least).all(2).any(1)

    def clues(self) -> tuple[np.ndarray, ...]:
        """What the maps since the last call have shown, as arrays with a row for each."""
        parts, self._parts = self._parts, []
        return tuple(map(np.concatenate, zip(*parts, strict=True)))

    def misplacements(
        self, is_all: bool = False, clues: tuple[np.ndarray, ...] = ()
    ) -> list[Misplacement]:
        """Those that the `clues` show, by default its own. `is_all`: they cover all the data."""
        times, found, jumps, leaning, continuity = clues or self.clues()
        if not (found.any() or jumps.any()):
            return []
        likeliest = _likeliest(found, leaning, continuity)
        arrangements, is_certain = found.copy(), True
        stretches = np.cumsum(np.diff(times, prepend=times[0]) > self._reach)
        for run in np.split(np.arange(len(times)), np.flatnonzero(np.diff(likeliest)) + 1):
            arrangement, is_found = likeliest[run[0]], found[run].any()
            if arrangement != AS_STORED and (is_found or jumps[run[0] : run[-1] + 2].any()):
                arrangements[run] = arrangement
                is_short = 5 * len(run) <= np.isin(stretches, stretches[run]).sum()
                leans = leaning[run, arrangement].mean(dtype=float) > 2 * _MISPLACED_COST
                is_certain &= bool(is_found or is_short or leans)
        if not arrangements.any():
            # Only a jump is known, such as one from the last map of the call before.
            row = int(jumps.argmax())
            arrangements[row], is_certain = continuity[row].argmax(), False
        result = []
        for arrangement in np.unique(arrangements[arrangements != AS_STORED]).tolist():
            rows = np.flatnonzero(arrangements == arrangement)
            share = len(rows) / len(times) if is_all else 0.0
            certainty = self.reference.certainty(arrangement, share)
            certainty, name = certainty if is_certain else Certainty.UNKNOWN, self.reference.name
            result.append(Misplacement(self.channel, arrangement, times, rows, certainty, name))
        return result


def _batches(maps: np.ndarray) -> list[slice]:
    size = max(_BATCH_CELLS // maps[0].size, 1)
    return [slice(first, first + size) for first in range(0, len(maps), size)]


def _firsts(continues: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """The first places of the runs in which every map continues the last, with the same key."""
    return np.flatnonzero(~continues | (np.diff(keys, prepend=-1) != 0))


def _likeliest(found: np.ndarray, leaning: np.ndarray, continuity: np.ndarray) -> np.ndarray:
    """(time,): the arrangements that best explain all the evidence (Viterbi 1967).

    One misplaced map or jump shows that something is wrong. This finds where it begins and ends.
    """
    each = np.arange(leaning.shape[1])
    is_turned = each != AS_STORED
    costs = is_turned * (_MISPLACED_COST - 2.0 * (found[:, None] == each)) - leaning
    turns = is_turned * _TURN_COST - _DISCONTINUITY_COST * continuity.astype(float)
    total, came_from = costs[0], np.zeros(costs.shape, np.int8)
    between = each[:, None] ^ each
    for row in range(1, len(costs)):
        ways = total + turns[row, between]
        came_from[row], total = ways.argmin(1), ways.min(1) + costs[row]
    path = np.full(len(costs), total.argmin())
    for row in range(len(costs) - 1, 0, -1):
        path[row - 1] = came_from[row, path[row]]
    return path


def reconciled(found: Sequence[Misplacement]) -> list[Misplacement]:
    """The findings to report: those that are certain, or else those in doubt, or else all."""
    for certainty in (Certainty.KNOWN, Certainty.UNKNOWN):
        if some := [each for each in found if each.certainty is certainty]:
            return some
    return list(found)


def name_times(times: np.ndarray, rows: np.ndarray, calendar: Calendar) -> str:
    """Some of the `times` for a message: their number, and the periods that they form."""
    runs = np.split(rows, np.flatnonzero(np.diff(rows) > 1) + 1)
    spans = [calendar.between(*times[run[[0, -1]]]) for run in runs]
    count = f"{len(rows):,} times" if len(rows) > 1 else "1 time"
    return f"{count}: {listing(spans, 8)}"
