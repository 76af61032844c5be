"""Batches of consecutive states, read from the prepared arrays."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from climate_vit.channels import Channel
from climate_vit.data.assembly.start_times import unbroken_runs
from climate_vit.data.prepared.in_place import InPlace
from climate_vit.data.prepared.storage import TrainingArray
from climate_vit.parallel.group import Share
from climate_vit.times import Calendar

KEPT_TRUTH_BYTES = 10**9


class BatchInfo(NamedTuple):
    """When a batch was drawn: its number, the share of the budget spent, and the rollout then.

    `saves`: a checkpoint follows this batch.
    """

    number: int = 0
    progress: float = 0.0
    rollout: int = 1
    data_set: int = 0
    saves: bool = False


class Draw(NamedTuple):
    """The samples of a batch. Each has `steps` future states, its stride of data steps apart.

    Every rank makes the same draw, and reads its `share` of it.
    """

    starts: np.ndarray
    steps: int
    strides: np.ndarray
    share: Share
    info: BatchInfo = BatchInfo()


class ForcingMaps(NamedTuple):
    """Physical (time, forcing, row, column) `maps` at sorted `times`. Both stay in main memory."""

    times: Tensor
    maps: Tensor


class Batch(NamedTuple):
    """`history` and `future` are physical (sample, time, channel, row, column).

    Both hold all the channels that are forecast, diagnostics too.
    """

    history: Tensor
    future: Tensor
    starts: Tensor
    intervals: Tensor
    share: Share
    info: BatchInfo
    forcings: ForcingMaps | None = None

    def to(self, device: torch.device) -> "Batch":
        # Only CUDA orders such a copy with what follows; on Apple's GPUs it may read freed memory.
        def moved(tensor: Tensor) -> Tensor:
            return tensor.to(device, non_blocking=device.type == "cuda")

        return self._replace(
            history=moved(self.history),
            future=moved(self.future),
            starts=moved(self.starts),
            intervals=moved(self.intervals),
        )


@dataclass
class Samples:
    """The samples of one split of one dataset. `times` have no missing values.

    `stored` is the channel axis of the prepared array; `channels` are those that are forecast.
    """

    prepared: TrainingArray
    stored: Sequence[Channel]
    channels: Sequence[Channel]
    forcing_channels: Sequence[Channel]
    times: np.ndarray
    step: int
    history: int
    calendar: Calendar

    @cached_property
    def _ahead(self) -> tuple[np.ndarray, np.ndarray]:
        """The times that have their history, and how many steps follow each; the most first."""
        behind, ahead = unbroken_runs(self.times, self.step)
        usable = np.flatnonzero(behind >= self.history - 1)
        order = usable[np.argsort(-ahead[usable], kind="stable")]
        return self.times[order], -ahead[order]

    def count(self, steps: np.ndarray | int) -> np.ndarray:
        """How many starts are followed by that many steps."""
        return np.asarray(np.searchsorted(self._ahead[1], -steps, side="right"))

    def starts(self, steps: int) -> np.ndarray:
        return np.sort(self._ahead[0][: self.count(steps)])

    def choose(self, steps: np.ndarray, random: np.random.Generator) -> np.ndarray:
        """A start for each entry of `steps`."""
        return np.asarray(self._ahead[0][random.integers(self.count(steps))])

    def has(self, time: int) -> bool:
        place = np.searchsorted(self.times, time)
        return bool(place < len(self.times) and self.times[place] == time)

    @cached_property
    def _columns(self) -> dict[Channel, int]:
        return {channel: column for column, channel in enumerate(self.stored)}

    def read(self, times: np.ndarray, channels: Sequence[Channel]) -> Tensor:
        """Physical (..., channel, row, column), as a fresh tensor."""
        rows = np.searchsorted(self.prepared.times, times)
        return torch.from_numpy(self.prepared.read(rows, [self._columns[c] for c in channels]))

    def states(self, times: np.ndarray) -> Tensor:
        return self.read(times, self.channels)

    def truth(self, batch: Batch, step: int) -> Tensor:
        """The states `step` steps after the batch's starts, on its device.

        Every validation asks for the same ones, so the first that are decoded in place are kept.
        """
        times, kept = batch.starts.cpu().numpy() + step * self.step, self._kept_truths
        if (states := kept.get(times.tobytes())) is None:
            states = self.states(times)
            size = sum(each.nbytes for each in (states, *kept.values()))
            if not isinstance(self.prepared, InPlace) or size > KEPT_TRUTH_BYTES:
                return states.to(batch.starts.device)
            kept[times.tobytes()] = states
        return states.to(batch.starts.device, copy=True)

    @cached_property
    def _kept_truths(self) -> dict[bytes, Tensor]:
        return {}

    def forcings(self, times: Tensor) -> Tensor:
        """(..., forcing, row, column), on the device of `times`."""
        return self.read(times.cpu().numpy(), self.forcing_channels).to(times.device)

    def forcings_of(self, batch: Batch) -> Callable[[Tensor], Tensor]:
        """`forcings`, from the maps that were read ahead with the batch if it has those times."""

        def at(times: Tensor) -> Tensor:
            held, wanted = batch.forcings, times.cpu().contiguous()
            if held is None or not torch.isin(wanted, held.times).all():  # as in a replayed batch
                return self.forcings(times)
            return held.maps[torch.searchsorted(held.times, wanted)].to(times.device)

        return at

    def __getitem__(self, draw: Draw) -> Batch:
        starts, intervals = (x[draw.share.padded] for x in (draw.starts, self.step * draw.strides))
        times = starts[:, None] + intervals[:, None] * np.arange(1 - self.history, draw.steps + 1)
        history, future = self.states(times).split([self.history, draw.steps], dim=1)
        forcings = None
        if self.forcing_channels and draw.steps:
            times = np.unique(times)
            forcings = ForcingMaps(torch.tensor(times), self.read(times, self.forcing_channels))
        return Batch(
            history,
            future,
            torch.tensor(starts),
            torch.tensor(intervals),
            draw.share,
            draw.info,
            forcings,
        )
