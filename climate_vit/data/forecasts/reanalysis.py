"""Reanalysis, read by start and lead as a forecast is."""

from collections.abc import Iterator, Sequence

import numpy as np

from climate_vit.channels import Channel
from climate_vit.data.assembly.dataset import GriddedDataset
from climate_vit.data.assembly.state_buffer import StateBuffer
from climate_vit.data.assembly.windows import Window, windowed
from climate_vit.data.audit.audited_dataset import audited
from climate_vit.data.conventions.accumulations import accumulation_named
from climate_vit.data.forecasts.base import Forecast
from climate_vit.errors import InputError

_BATCH_CELLS = 2**21


class Reanalysis(Forecast):
    """The perfect forecast: what happened at each valid time, or NaN where the dataset has none.

    By default each of the dataset's times is a start, with the single lead 0. Given `starts` and
    `leads`, it covers those on its own time step, and caches the states that they share. With a
    `window`, it gives the means that end at each time.
    """

    is_reanalysis = True

    def __init__(
        self,
        dataset: GriddedDataset,
        starts: np.ndarray | None = None,
        leads: np.ndarray | None = None,
        window: Window | None = None,
    ) -> None:
        self._dataset = dataset = windowed(audited(dataset), window)
        self._cache, self.window = None, window
        self.label, self.simulated = dataset.label, dataset.catalogue.simulated
        self.grid, self.calendar, self.channels = dataset.grid, dataset.calendar, dataset.channels
        self.starts, self.leads = dataset.times, np.zeros(1, np.int64)
        self.has_leads = leads is not None
        if starts is not None and leads is not None:
            step = dataset.step or int(leads[0])
            steps = -(-leads[-1] // step)
            # A start between two times takes the earlier one, and so needs one more step.
            self.starts = np.unique(starts - (starts - dataset.times[0]) % step)
            self.leads = step * np.arange(1, steps + 2)
            self.future = True
            self._cache = StateBuffer(self._dataset, np.unique(self.starts[:, None] + self.leads))

    @property
    def batch_size(self) -> int:
        return max(_BATCH_CELLS // (len(self.channels) * self.grid.size), 1)

    def stream(
        self, starts: np.ndarray, leads: np.ndarray, channels: Sequence[Channel]
    ) -> Iterator[np.ndarray]:
        names = [channel.name for channel in self.channels]
        columns = [names.index(channel.name) for channel in channels]
        if (cache := self._cache) is None:
            return (self._dataset.read(starts + lead, columns)[:, None] for lead in leads)
        cache.forget_before(int(starts[0]))
        return (cache.at(starts + lead)[:, None, columns] for lead in leads)

    def accumulation_delay(self, channel: Channel) -> int:
        """Beside daily means, a day's accumulation may share their time, which is its noon."""
        wanted, delays = accumulation_named(channel.name), set[int]()
        for field in self._dataset.catalogue.fields:
            if wanted and field.accumulated and field.accumulated.quantity == wanted.quantity:
                own = None if field.moved else field.accumulated.delays
                delays.update(own[1].tolist() if own else [0])
        if len(delays) > 1:
            raise InputError(
                f"The times of {channel} in {self.label} lie at different places within their "
                "bounds, so its days are unclear. Give files that are labelled alike."
            )
        return max(delays, default=0)
