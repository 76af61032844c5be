"""Reanalysis, a climate run or forcings, read by time as a forecast without leads is."""

from collections.abc import Iterator, Sequence

import numpy as np

from climate_vit.channels import Channel
from climate_vit.data.assembly.dataset import GriddedDataset
from climate_vit.data.forecasts.base import Forecast
from climate_vit.data.forecasts.cell_methods import says_mean
from climate_vit.data.readers.catalogue import Catalogue
from climate_vit.data.readers.fields import close_files
from climate_vit.errors import InputError
from climate_vit.forecast.prediction.samples import states_among
from climate_vit.options import FLAG
from climate_vit.selection.paired import InputReader
from climate_vit.times import DAY, Period, distinct

_AUDITED_EVERY = 8  # times


class ReadInputs(Forecast):
    """A reader's inputs. Its starts are the times that it holds and a sample may need.

    original: the inputs before they are cropped or coarsened, which may leave too few cells to show
        that a map is misplaced. Some of its times are read for its audit alone.
    """

    has_leads = False
    original: GriddedDataset | None = None
    _latest_file = ""

    def __init__(self, reader: InputReader, catalogue: Catalogue, offsets: Sequence[int]) -> None:
        self.reader, self.simulated = reader, catalogue.simulated
        self.label, self.grid, self.calendar = reader.label, reader.grid, reader.calendar
        needed = distinct(reader.times[:, None] + np.array(offsets) - offsets[-1])
        self.starts, self.leads = needed[reader.holds(needed)], np.zeros(1, np.int64)
        self.channels, self.read_options = reader.channels, catalogue.read_options
        if isinstance(reader, GriddedDataset):
            is_monthly = bool(self.read_options.equal_months)
            self.says_mean = is_monthly or any(map(says_mean, reader.fields))

    def stream(
        self, starts: np.ndarray, leads: np.ndarray, channels: Sequence[Channel]
    ) -> Iterator[np.ndarray]:
        if isinstance(self.reader, GriddedDataset):
            # An open file keeps its decompressed chunks, and times never return to an earlier one.
            if (file := self.reader.where(self.channels[0], starts[-1])) != self._latest_file:
                close_files()
            self._latest_file = file
        if self.original and self.read_options.is_audited:
            self.original.read(starts[::-_AUDITED_EVERY][::-1])
        yield self.reader.read(starts)[:, None]

    def require_every_channel(self, periods: Sequence[Period], first: int, step: int) -> None:
        """Refuse a time, whole steps from `first`, that has some of the inputs and not all."""
        dataset = self.reader
        if not isinstance(dataset, GriddedDataset):
            return
        for state in states_among(dataset.channels):
            times = dataset.times_of(state)
            times = times[(times - first) % step == 0]
            if periods:
                times = times[Period.joined(periods).holds(times)]
            for channel in dataset.channels:
                lacking = np.setdiff1d(times, dataset.times_of(channel))
                if channel not in states_among(dataset.channels):
                    # A stretch of the record begins with a time that nothing was summed up to.
                    lacking = lacking[np.isin(lacking - max(step, DAY), times)]
                if len(lacking):
                    raise InputError(
                        f"{self.label} lacks {channel} at {len(lacking):,} time(s) that have "
                        f"{state}, first at {self.calendar.format(lacking[0])}. Add them, or "
                        f"choose other times with {FLAG.start}."
                    )
