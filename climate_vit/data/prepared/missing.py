"""Finding missing values, maps of one value, and channels that never change."""

from collections.abc import Mapping, Sequence

import numpy as np

from climate_vit.channels import Channel
from climate_vit.data.audit.placement import name_times
from climate_vit.data.conventions.naming import describe
from climate_vit.grid import Grid
from climate_vit.times import Calendar

_LASTING_SHARE = 0.25
_FRINGE_SHARE = 0.01
_FEWEST_CELLS = 4
_RARE_SHARE = 0.1


class MissingCounts:
    """Counts missing values and notes flat maps, in (channel, row, column) states of a `shape`."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        self._missing: list[np.ndarray] = []
        self._flat: list[np.ndarray] = []
        self._changes = np.zeros(shape[0], dtype=bool)
        self._missing_by_cell = np.zeros(shape, dtype=np.int32)
        self._first: np.ndarray | None = None

    def follow(self, state: np.ndarray) -> None:
        """Takes the state before the first one, which the others may differ from."""
        self._first = state.copy()

    def add(self, values: np.ndarray, counted: np.ndarray) -> None:
        """Takes the next (time, channel, row, column) maps. Those `counted` make lasting masks."""
        least, most = values.min((2, 3)), values.max((2, 3))
        missing = np.zeros(least.shape, dtype=np.int32)
        for column in np.flatnonzero(np.isnan(least).any(0)):
            maps = values[:, column]
            absent = np.isnan(maps)
            missing[:, column] = absent.sum((1, 2))
            partial = counted & (missing[:, column] < maps[0].size)
            self._missing_by_cell[column] += absent[partial].sum(0)
            least[:, column] = np.fmin.reduce(maps, axis=(1, 2))
            most[:, column] = np.fmax.reduce(maps, axis=(1, 2))
        self._missing.append(missing)
        self._flat.append(least == most)
        if self._first is None:
            self._first = values[0].copy()
        for column in np.flatnonzero(~self._changes):
            maps = values[:, column]
            first = np.broadcast_to(self._first[column], maps.shape)
            self._changes[column] = not np.array_equal(maps, first, equal_nan=True)

    def sums(self) -> dict[str, np.ndarray]:
        return {"changes": self._changes, "missing by cell": self._missing_by_cell}

    def by_time(self) -> dict[str, np.ndarray]:
        return {"missing": np.concatenate(self._missing), "flat": np.concatenate(self._flat)}


class MissingValues:
    """What the arrays of `MissingCounts` show. Lasting masks are of the `counted` times alone."""

    def __init__(
        self,
        grid: Grid,
        channels: Sequence[Channel],
        times: np.ndarray,
        counted: np.ndarray,
        counts: Mapping[str, np.ndarray],
    ) -> None:
        self.grid, self.channels, self.times, self.counted = grid, channels, times, counted
        self.missing, self.flat = counts["missing"], counts["flat"]
        self._changes, self._missing_by_cell = counts["changes"], counts["missing by cell"]

    @property
    def empty(self) -> np.ndarray:
        """(time, channel): maps without a single value."""
        return np.asarray(self.missing == self.grid.size)

    @property
    def wrongly_flat(self) -> np.ndarray:
        """(time, channel): maps of one value, in a variable that weather never makes so."""
        known = [describe(channel.variable) for channel in self.channels]
        varies = np.array([bool(each and not each.may_vanish) for each in known])
        return np.asarray(self.flat & varies & (self.grid.size >= _FEWEST_CELLS))

    @property
    def filled(self) -> np.ndarray:
        """(time, channel): maps of one value that coarse packing or a frozen sea cannot explain."""
        flat, is_sea = self.wrongly_flat, np.array([c.name == "sst" for c in self.channels])
        return np.asarray(flat & (flat.mean(0) <= _RARE_SHARE) & ~is_sea)

    def lasting_masks(self) -> np.ndarray:
        """(channel, row, column): cells that are often missing, and their flickering fringe.

        A pressure level dips below the ground and out again as the weather passes.
        """
        maps = np.maximum((~self.empty)[self.counted].sum(0), 1)[:, None, None]
        counts = self._missing_by_cell
        if not counts.any():
            return np.zeros(counts.shape, dtype=bool)
        from scipy.ndimage import binary_propagation  # slow to import, and rarely needed

        core = (counts >= _LASTING_SHARE * maps) & ((counts > 1) | (maps == 1))
        fringe = core | (counts >= np.maximum(_FRINGE_SHARE * maps, 2))
        square = np.ones((3, 3), dtype=bool)
        return np.stack(
            [
                binary_propagation(a, square, b) if a.any() else a
                for a, b in zip(core, fringe, strict=True)
            ]
        )

    def findings(self, calendar: Calendar, absent: np.ndarray) -> list[str]:
        """A sentence on each fault. `absent` marks the (time, channel) maps with stray gaps."""
        found, flat = [], self.wrongly_flat
        for column, channel in enumerate(self.channels):
            if self.empty[:, column].all():
                found.append(f"{channel} is empty: every value is missing.")
                continue
            if len(self.times) > 1 and not self._changes[column]:
                found.append(f"{channel} is constant in time.")
                continue
            flags = {"has missing values": absent, "is constant over the whole map": flat}
            for text, flagged in flags.items():
                if len(rows := np.flatnonzero(flagged[:, column])):
                    found.append(f"{channel} {text} at {name_times(self.times, rows, calendar)}.")
        return found
