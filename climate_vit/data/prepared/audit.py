"""Signs of damage in a record, gathered from its maps in time order."""

from collections.abc import Sequence

import numpy as np
from scipy.ndimage import binary_propagation

from climate_vit.channels import Channel
from climate_vit.data.conventions.naming import describe
from climate_vit.errors import listing
from climate_vit.grid import Grid
from climate_vit.times import Calendar

_PROBES = 12  # rows and columns compared from one time to the next
_LASTING_SHARE = 0.25
_FRINGE_SHARE = 0.01
_AS_STORED, _FLIPPED, _SHIFTED = range(3)


class Audit:
    """`counted` marks the times from which lasting masks are judged."""

    def __init__(
        self, grid: Grid, channels: Sequence[Channel], times: np.ndarray, counted: np.ndarray
    ) -> None:
        self.grid, self.channels, self.times, self.counted = grid, channels, times, counted
        shape = (len(times), len(channels))
        self.missing = np.zeros(shape, dtype=np.int32)
        self.flat = np.zeros(shape, dtype=bool)
        self.unchanged = np.zeros(shape, dtype=bool)
        self._missing_by_cell = np.zeros((len(channels), *grid.shape), dtype=np.int32)
        # Mean squared distance from the map before: as stored, upside down, turned by 180°.
        self._distances = np.full((3, *shape), np.nan, dtype=np.float32)
        self._previous = np.full((1, len(channels), *grid.shape), np.nan, dtype=np.float32)
        self._done = 0

    def add(self, values: np.ndarray) -> None:
        """The next (time, channel, row, column) maps."""
        rows = slice(self._done, self._done + len(values))
        self._done = rows.stop
        least, most = values.min((2, 3)), values.max((2, 3))
        for column in np.flatnonzero(np.isnan(least).any(0)):
            maps = values[:, column]
            holes = np.isnan(maps)
            self.missing[rows, column] = holes.sum((1, 2))
            partial = self.counted[rows] & (self.missing[rows, column] < self.grid.size)
            self._missing_by_cell[column] += holes[partial].sum(0)
            least[:, column] = np.fmin.reduce(maps, axis=(1, 2))
            most[:, column] = np.fmax.reduce(maps, axis=(1, 2))
        self.flat[rows] = least == most
        self._compare(values, rows)

    def _compare(self, values: np.ndarray, rows: slice) -> None:
        height, width = self.grid.shape
        down = np.linspace(0, height - 1, min(height, _PROBES)).round().astype(int)[:, None]
        across = np.linspace(0, width, min(width, _PROBES), endpoint=False).astype(int)
        before = np.concatenate([self._previous[..., down, across], values[:-1, :, down, across]])
        views = (down, across), (height - 1 - down, across), (down, (across + width // 2) % width)
        for distance, (row, column) in zip(self._distances, views, strict=True):
            squares = np.square(values[..., row, column] - before)
            with np.errstate(invalid="ignore"):
                distance[rows] = np.nansum(squares, (2, 3)) / np.isfinite(squares).sum((2, 3))
        for time, column in np.argwhere(~(self._distances[_AS_STORED, rows] > 0)):
            earlier = values[time - 1, column] if time else self._previous[0, column]
            same = np.array_equal(values[time, column], earlier, equal_nan=True)
            self.unchanged[rows.start + time, column] = same
        self._previous = values[-1:].copy()

    @property
    def empty(self) -> np.ndarray:
        """(time, channel): maps without a single value."""
        return np.asarray(self.missing == self.grid.size)

    def lasting_masks(self) -> np.ndarray:
        """(channel, row, column): cells that are often missing, and their flickering fringe.

        A pressure level dips below the ground and out again as the weather passes.
        """
        maps = np.maximum((~self.empty)[self.counted].sum(0), 1)[:, None, None]
        counts = self._missing_by_cell
        if not counts.any():
            return np.zeros(counts.shape, dtype=bool)
        core = (counts >= _LASTING_SHARE * maps) & ((counts > 1) | (maps == 1))
        fringe = core | (counts >= np.maximum(_FRINGE_SHARE * maps, 2))
        square = np.ones((3, 3), dtype=bool)
        return np.stack(
            [
                binary_propagation(a, square, b) if a.any() else a
                for a, b in zip(core, fringe, strict=True)
            ]
        )

    def findings(self, calendar: Calendar, holes: np.ndarray) -> list[str]:
        """`holes` is (time, channel): maps with missing values outside their lasting mask."""
        found = []
        for column, channel in enumerate(self.channels):
            if self.empty[:, column].all():
                found.append(f"{channel} is empty: every value is missing.")
                continue
            if len(self.times) > 1 and self.unchanged[1:, column].all():
                found.append(f"{channel} is constant in time.")
                continue
            known = describe(channel.variable)
            flags = {"has missing values": holes[:, column]}
            if self.grid.size >= 4 and known and not known.may_vanish:
                flags["is constant over the whole map"] = self.flat[:, column]
            flags["looks upside down"] = self._misplaced(_FLIPPED, column)
            if self.grid.periodic:
                flags["looks shifted by half a globe"] = self._misplaced(_SHIFTED, column)
            for text, times in flags.items():
                if times.any():
                    found.append(f"{channel} {text} at {self._name(times, calendar)}.")
        return found

    def _misplaced(self, view: int, column: int) -> np.ndarray:
        """Times between jumps that vanish once the map is turned; the fewer of the two sides."""
        stored, turned = self._distances[[_AS_STORED, view], :, column]
        if not np.any(stored > 0):
            return np.zeros(len(stored), dtype=bool)
        best = np.fmin(stored, turned)
        typical = np.median(best[stored > 0])
        jumps = (turned < stored / 6) & (stored > 4 * typical) & (turned < 3 * typical)
        steps = np.diff(self.times, prepend=self.times[0])
        flagged = np.zeros(len(stored), dtype=bool)
        # Across a gap nothing can be compared, so each stretch is judged alone.
        breaks = np.flatnonzero((steps > np.median(steps[1:])) | np.isnan(stored))
        for stretch in np.split(np.arange(len(stored)), breaks):
            side = np.cumsum(jumps[stretch] & (stretch != stretch[:1])) % 2 == 1
            flagged[stretch] = side if 2 * side.sum() <= len(side) else ~side
        return flagged

    def _name(self, flagged: np.ndarray, calendar: Calendar) -> str:
        places = np.flatnonzero(flagged)
        runs = np.split(places, np.flatnonzero(np.diff(places) > 1) + 1)
        spans = [calendar.between(*self.times[run[[0, -1]]]) for run in runs]
        count = f"{len(places):,} times" if len(places) > 1 else "1 time"
        return f"{count}: {listing(spans, 8)}"
