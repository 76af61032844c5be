"""The values of an anemoi data set, whose chunks each hold every variable of a date."""

import threading
from collections import OrderedDict
from typing import Any

import numpy as np
import zarr

_MOST_BYTES = 2**27

# The (variable, cell) states that were last decoded, by store, date and member; the oldest first.
_recent: OrderedDict[tuple[object, int, int], np.ndarray] = OrderedDict()
_lock = threading.Lock()


class StoredValues:
    """Reads some of the variables, and keeps the latest chunks for the others.

    A chunk is decoded once if all variables are read for `times_at_once` dates before the next.
    """

    def __init__(self, data: "zarr.Array[Any]") -> None:
        self.data, self._identity = data, object()
        self.times_at_once = max(_MOST_BYTES // (4 * data.shape[1] * data.shape[3]), 1)

    def read(self, times: np.ndarray, variables: np.ndarray, members: np.ndarray) -> np.ndarray:
        """(time, variable, member, cell), at these indexes of the store."""
        values = np.empty((len(times), len(variables), len(members), self.data.shape[3]), "f4")
        for place, member in enumerate(members.tolist()):
            for first in range(0, len(times), self.times_at_once):
                states = self._states(times[first : first + self.times_at_once].tolist(), member)
                for row, state in enumerate(states, first):
                    values[row, :, place] = state[variables]
        return values

    def _states(self, times: list[int], member: int) -> list[np.ndarray]:
        keys = [(self._identity, time, member) for time in times]
        with _lock:
            if lacking := [key for key in keys if key not in _recent]:
                wanted = np.array([time for _, time, _ in lacking])
                decoded = np.asarray(self.data.oindex[wanted, :, member])
                _recent.update(zip(lacking, (each.astype("f4") for each in decoded), strict=True))
            for key in keys:
                _recent.move_to_end(key)
            size = sum(state.nbytes for state in _recent.values()) if lacking else 0
            while size > _MOST_BYTES and len(_recent) > len(keys):
                size -= _recent.popitem(last=False)[1].nbytes
            return [_recent[key] for key in keys]
