"""The interface that scoring, drawing and writing read a forecast through."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from types import MappingProxyType

import numpy as np

from climate_vit.channels import Channel
from climate_vit.data.assembly.windows import Window
from climate_vit.data.conventions.accumulations import accumulation_period
from climate_vit.data.forecasts.scoring_rules import ScoringRules
from climate_vit.grid import Grid
from climate_vit.origin import Origin
from climate_vit.read_options import ReadOptions
from climate_vit.times import Calendar

MASK_PREFIX, PREINDUSTRIAL_PREFIX = "mask_", "preindustrial_"
# It marks a GRIB file whose bitmaps are masks.
BITMAP_MASKS_ATTRIBUTE = "climate_vit_bitmaps_are_masks"
# It marks the files of `predict`, and says whether they are `at valid times` or `by lead`.
PREDICTION_ATTRIBUTE, AT_VALID_TIMES, BY_LEAD = (
    "climate_vit_prediction",
    "at valid times",
    "by lead",
)

# By channel, the first lead at which it is out of its plausible range, and a sentence on that.
Excursions = dict[str, tuple[int, str]]

_BATCH_CELLS = 2**19
_LARGEST_BATCH = 128


class Forecast(ABC):
    """Fields by start and lead, whether from a model, a file or reanalysis.

    starts, leads: sorted, in seconds
    has_leads: if not, as in reanalysis, its `starts` are valid times and its only lead is 0
    is_prediction: whether `predict` made it, from reanalysis, forcings or another forecast
    future: whether it has read reanalysis later than its starts
    periods: the training, validation and test periods of the model behind it, where known
    settings: how that model was run, such as its blend, seed and precision
    masks: for each channel that has one, the (row, column) cells that are never forecast
    window: where its maps are means, that of each, which ends at its lead
    says_mean: whether its files call any field a mean over time, with or without a `window`
    rules: for predictions, how their task is scored
    preindustrial: for a projection, the (row, column) mean of each channel in 1850 to 1900
    """

    label: str
    grid: Grid
    calendar: Calendar
    channels: tuple[Channel, ...]
    starts: np.ndarray
    leads: np.ndarray
    members: int = 1
    has_leads: bool = True
    is_reanalysis: bool = False
    is_prediction: bool = False
    simulated: bool = False
    future: bool = False
    caveat: str = ""
    read_options: ReadOptions = ReadOptions()
    periods: Mapping[str, str] = MappingProxyType({})
    settings: Mapping[str, str] = MappingProxyType({})
    masks: Mapping[str, np.ndarray] = MappingProxyType({})
    window: Window | None = None
    says_mean: bool = False
    rules: ScoringRules | None = None
    preindustrial: Mapping[str, np.ndarray] = MappingProxyType({})

    @abstractmethod
    def stream(
        self, starts: np.ndarray, leads: np.ndarray, channels: Sequence[Channel]
    ) -> Iterator[np.ndarray]:
        """For each lead, (start, member, channel, row, column), in the channels' units."""

    def initial(self, starts: np.ndarray) -> np.ndarray:
        """The (start, channel, row, column) states at lead 0; NaN where they are not known.

        Where members start from states of their own, a member axis follows that of the starts.
        """
        return np.full((len(starts), len(self.channels), *self.grid.shape), np.nan, np.float32)

    @property
    def origin(self) -> Origin:
        return Origin(self.simulated, self.future, blended=self.settings.get("blend") == "on")

    @property
    def member_numbers(self) -> np.ndarray:
        return np.arange(self.members)

    @property
    def batch_size(self) -> int:
        """How many starts to stream at once."""
        cells = self.members * len(self.channels) * self.grid.size
        return min(max(_BATCH_CELLS // cells, 1), _LARGEST_BATCH)

    def gives(self, channel: Channel) -> bool:
        """Whether it has a channel, or can derive it at any of its leads."""
        return any(own.name == channel.name for own in self.channels)

    def covers(self, channel: Channel, leads: np.ndarray) -> np.ndarray:
        """At which leads it has a channel. An accumulation must lie wholly after the start."""
        period = accumulation_period(channel)
        return leads >= period if period and self.has_leads else np.ones(len(leads), dtype=bool)

    def accumulation_delay(self, channel: Channel) -> int:
        """The seconds from an accumulation's valid time to the end of its period."""
        return 0

    def why_missing(self) -> str:
        """A sentence on the cause of missing values, if it is known."""
        return ""

    def excursions(self) -> Excursions:
        """The channels that have left their plausible range in what has been streamed so far."""
        return {}


class ForecastWrapper(Forecast):
    """A forecast that equals `source` in all that a subclass does not override."""

    def __init__(self, source: Forecast) -> None:
        self.source = source
        self.label, self.grid, self.calendar = source.label, source.grid, source.calendar
        self.channels, self.masks = source.channels, source.masks
        self.starts, self.leads, self.members = source.starts, source.leads, source.members
        self.has_leads, self.caveat = source.has_leads, source.caveat
        self.is_reanalysis, self.is_prediction = source.is_reanalysis, source.is_prediction
        self.simulated, self.future = source.simulated, source.future
        self.read_options, self.window = source.read_options, source.window
        self.periods, self.settings = source.periods, source.settings
        self.says_mean = source.says_mean
        self.rules, self.preindustrial = source.rules, source.preindustrial

    def stream(
        self, starts: np.ndarray, leads: np.ndarray, channels: Sequence[Channel]
    ) -> Iterator[np.ndarray]:
        return self.source.stream(starts, leads, channels)

    def initial(self, starts: np.ndarray) -> np.ndarray:
        """A wrapper that changes the grid or the channels has no state of its own at lead 0."""
        is_alike = self.grid is self.source.grid and self.channels == self.source.channels
        return self.source.initial(starts) if is_alike else super().initial(starts)

    @property
    def member_numbers(self) -> np.ndarray:
        return self.source.member_numbers

    @property
    def batch_size(self) -> int:
        return self.source.batch_size

    def covers(self, channel: Channel, leads: np.ndarray) -> np.ndarray:
        return self.source.covers(channel, leads)

    def accumulation_delay(self, channel: Channel) -> int:
        return self.source.accumulation_delay(channel)

    def why_missing(self) -> str:
        return self.source.why_missing()

    def excursions(self) -> Excursions:
        return self.source.excursions()
