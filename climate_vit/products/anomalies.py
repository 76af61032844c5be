"""The climate that `plot` draws departures from: a model's, a file's, or that of past years."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from climate_vit.channels import Channel
from climate_vit.console import log
from climate_vit.data.assembly.dataset import GriddedDataset
from climate_vit.data.assembly.regrid import regridded
from climate_vit.data.assembly.windows import windowed
from climate_vit.data.audit.audited_dataset import audited
from climate_vit.data.forecasts.base import Forecast
from climate_vit.data.readers.catalogue import open_catalogue
from climate_vit.errors import InputError, listing
from climate_vit.forecast.sources import names_model
from climate_vit.options import FLAG
from climate_vit.privacy import file_name
from climate_vit.products.inputs import reanalysis_options
from climate_vit.read_options import ReadOptions
from climate_vit.times import Period
from climate_vit.verify.climatology.files import WindowedClimatology, file_climatology, parts_among
from climate_vit.verify.climatology.means import Climatology, DatasetClimatology
from climate_vit.verify.climatology.seasons import NoClimatologyError, Seasons
from climate_vit.verify.climatology.terciles import Terciles, apart_from

if TYPE_CHECKING:
    from climate_vit.forecast.trained_model import TrainedModel


@dataclass(frozen=True)
class ChartClimate:
    """A climatology of a forecast's channels, on its grid. `name` is for the charts' headings."""

    name: str
    channels: Sequence[Channel]
    climatology: Climatology
    terciles: Terciles | None = None
    simulated: bool = False

    def mean(self, channel: Channel, time: int) -> np.ndarray:
        """(row, column)."""
        return np.asarray(self.climatology.at(np.array([time]))[0, self.channels.index(channel)])

    def thirds(self, channel: Channel, time: int) -> np.ndarray:
        """(lower or upper tercile, row, column)."""
        assert self.terciles
        return self.terciles.at(np.array([time]))[:, 0, self.channels.index(channel)]


def open_climate(
    given: Any, weather: Forecast, read_options: ReadOptions, times: np.ndarray
) -> ChartClimate:
    """The climate at the sorted valid `times`. Only past years give an ensemble its terciles."""
    each = list(given) if isinstance(given, list | tuple) else [given]
    if any(map(names_model, each)):
        if len(each) > 1:
            raise InputError(f"{FLAG.anomaly} takes one model, or data. Give one of the two.")
        climate = _of_model(each[0], weather)
    else:
        catalogue = open_catalogue(given, reanalysis_options(weather, read_options))
        if not any("dayofyear" in field.axes.dims for field in catalogue.fields):
            catalogue.require(weather.channels, FLAG.anomaly)
            return _of_past_years(GriddedDataset(catalogue, weather.channels), weather, times)
        stored = file_climatology(given, weather, weather.window, False, FLAG.anomaly)
        climate = ChartClimate(file_name(stored.label), weather.channels, stored)
    if weather.members > 1:
        log.warning(
            f"There are no terciles: {climate.climatology.label} holds the climate's mean, and not "
            f"its spread. Give past years of reanalysis as {FLAG.anomaly}."
        )
    return climate


def _of_past_years(dataset: GriddedDataset, weather: Forecast, times: np.ndarray) -> ChartClimate:
    """Every time of the dataset counts, other than those that are drawn."""
    given, grid = f"{FLAG.anomaly} {dataset.label}", weather.grid
    if dataset.calendar != weather.calendar:
        raise InputError(f"{given} has another calendar than {weather.label}. Give the same.")
    if not dataset.grid.has_block(grid) and dataset.grid.spacing > 0.99 * grid.spacing:
        raise InputError(
            f"{given} is on {dataset.grid}, and the charts are on {grid}. Give data on that grid "
            "or a finer one, or the terrain would show as an anomaly."
        )
    if not dataset.grid.matches(grid):
        dataset = GriddedDataset(dataset.catalogue, dataset.channels, onto=grid)
    window = weather.window and weather.window.sampled(dataset.step)
    past = apart_from(windowed(audited(dataset), window), times)
    try:
        if not len(past.times):
            raise NoClimatologyError("it holds only the times that are drawn")
        period = past.calendar.between(past.times[0], past.times[-1])
        seasons = Seasons(past, period, times, whole_year=False)
    except NoClimatologyError as cause:
        raise InputError(f"{given} gives no climatology: {cause}. Give more years.") from cause
    terciles = None
    try:
        terciles = Terciles(seasons) if weather.members > 1 else None
    except NoClimatologyError as cause:
        log.warning(f"There are no terciles: {cause}.")
    years = "\N{EN DASH}".join(dict.fromkeys(end[:4] for end in period.text.split("/")))
    name = f"{seasons.fewest_years:.0f} years in {years}" if seasons.fewest_years >= 1.5 else years
    means, simulated = DatasetClimatology(seasons), dataset.catalogue.simulated
    return ChartClimate(name, weather.channels, means, terciles, simulated)


def _of_model(given: Any, weather: Forecast) -> ChartClimate:
    from climate_vit.forecast.trained_model import TrainedModel

    model = given if isinstance(given, TrainedModel) else TrainedModel.load(given, "cpu")
    fitted, window, card = _FittedClimatology(model, weather), weather.window, model.stepper.card
    climatology: Climatology = fitted
    if window:
        climatology = WindowedClimatology(fitted, fitted.channels, window.sampled(card.step))
    name = f"the model's training period, {card.periods.get('train', 'unknown')}"
    return ChartClimate(name, weather.channels, climatology, simulated=card.simulated)


class _FittedClimatology:
    """A model's own climatology, for the channels and grid of a forecast."""

    period: Period | None = None

    def __init__(self, model: "TrainedModel", weather: Forecast) -> None:
        self._model, self._weather, self.label = model, weather, model.label
        card, given = model.stepper.card, f"{FLAG.anomaly} {model.label}"
        self.channels = list(weather.channels)
        if weather.window:
            self.channels = parts_among(weather.channels, card.channels)
        if lacking := [channel for channel in self.channels if channel not in card.channels]:
            raise InputError(
                f"{given} has no climatology of {listing(lacking)}. Choose other {FLAG.variables}, "
                "or give reanalysis instead."
            )
        if not card.grid.has_block(weather.grid) or card.calendar != weather.calendar.name:
            raise InputError(
                f"{given} is on {card.grid} with the {card.calendar} calendar, unlike "
                f"{weather.label}. Give reanalysis instead."
            )
        if not (card.architecture.season and model.stepper.climatology.cycles):
            raise InputError(
                f"{given} has no climatology of the seasons, which would show as anomalies. Give "
                "a model that was trained on two years or more, or reanalysis."
            )

    def at(self, times: np.ndarray) -> np.ndarray:
        distinct, order = np.unique(times, return_inverse=True)
        fields = self._model.climatology([self._weather.calendar.format(t) for t in distinct])
        maps = np.stack([fields[channel.name].values for channel in self.channels], 1)
        return regridded(maps[order], self._model.grid, self._weather.grid)
