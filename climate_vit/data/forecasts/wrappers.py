"""Forecasts made from another: on another grid, of one member, or shared among processes."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from climate_vit.channels import Channel
from climate_vit.data.assembly.regrid import regridded
from climate_vit.data.forecasts.base import Excursions, Forecast, ForecastWrapper
from climate_vit.errors import InputError, listing
from climate_vit.grid import Grid
from climate_vit.parallel.group import SINGLE_PROCESS, ProcessGroup


class Regridded(ForecastWrapper):
    """A forecast on another grid. Cells that it does not reach are masked."""

    def __init__(self, source: Forecast, grid: Grid) -> None:
        super().__init__(source)
        self.grid = grid
        beyond = np.isnan(self._regrid(np.zeros(source.grid.shape, np.float32)))
        self.masks = {channel.name: beyond for channel in self.channels if beyond.any()} | {
            name: np.isnan(self._regrid(np.where(mask, np.nan, 0.0)))
            for name, mask in source.masks.items()
        }

    def _regrid(self, values: np.ndarray) -> np.ndarray:
        return regridded(values, self.source.grid, self.grid)

    def stream(
        self, starts: np.ndarray, leads: np.ndarray, channels: Sequence[Channel]
    ) -> Iterator[np.ndarray]:
        return map(self._regrid, self.source.stream(starts, leads, channels))


def on_grid(forecast: Forecast, grid: Grid) -> Forecast:
    return forecast if forecast.grid.matches(grid) else Regridded(forecast, grid)


class OneMember(ForecastWrapper):
    """The member of an ensemble that `data.member` names."""

    def __init__(self, source: Forecast, number: int) -> None:
        super().__init__(source)
        numbers = source.member_numbers.tolist()
        if number not in numbers:
            raise InputError(f"data.member={number}: {self.label} has {listing(numbers)}.")
        self.members, self._index = 1, [numbers.index(number)]

    @property
    def member_numbers(self) -> np.ndarray:
        return self.source.member_numbers[self._index]

    def stream(
        self, starts: np.ndarray, leads: np.ndarray, channels: Sequence[Channel]
    ) -> Iterator[np.ndarray]:
        return (values[:, self._index] for values in self.source.stream(starts, leads, channels))


class Divided(ForecastWrapper):
    """A forecast whose starts are divided among the ranks. Every rank receives all of them."""

    def __init__(self, source: Forecast, process_group: ProcessGroup) -> None:
        super().__init__(source)
        self._process_group = process_group
        self._excursions: Excursions = {}

    @property
    def batch_size(self) -> int:
        return self.source.batch_size * self._process_group.size

    def stream(
        self, starts: np.ndarray, leads: np.ndarray, channels: Sequence[Channel]
    ) -> Iterator[np.ndarray]:
        own = starts[self._process_group.share(len(starts)).own]
        shares = self.source.stream(own, leads, channels) if len(own) else [None] * len(leads)
        for share in shares:
            gathered = self._process_group.gather((share, self.source.excursions()))
            self._excursions = _earliest(excursions for _, excursions in gathered)
            yield np.concatenate([part for part, _ in gathered if part is not None])

    def excursions(self) -> Excursions:
        return self._excursions


def excursion_notes(forecast: Forecast, process_group: ProcessGroup = SINGLE_PROCESS) -> list[str]:
    """For each channel that has left its plausible range on any rank, the earliest note."""
    excursions = _earliest(process_group.gather(forecast.excursions()))
    return sorted(note for _, note in excursions.values())


def _earliest(of_ranks: Iterable[Excursions]) -> Excursions:
    earliest: Excursions = {}
    for excursions in of_ranks:
        for name, excursion in excursions.items():
            earliest[name] = min(excursion, earliest.get(name, excursion))
    return earliest
