"""Persistence and climatology, as forecasts like any other."""

from collections.abc import Iterator, Sequence

import numpy as np

from climate_vit.channels import Channel
from climate_vit.data.assembly.record import Record
from climate_vit.data.assembly.states import States
from climate_vit.data.forecasts.base import Forecast
from climate_vit.verify.climatology import Climatology

BASELINES = ("persistence", "climatology")


class Baseline(Forecast):
    """Made from the truth itself, and so on its grid, with its channels and its holes."""

    def __init__(self, label: str, truth: Record, starts: np.ndarray, leads: np.ndarray) -> None:
        self.label, self.starts, self.leads = label, starts, leads
        self.grid, self.calendar, self.channels = truth.grid, truth.calendar, truth.channels


class Persistence(Baseline):
    def __init__(self, states: States, starts: np.ndarray, leads: np.ndarray) -> None:
        super().__init__("persistence", states.record, starts, leads)
        self._states = states

    def stream(
        self, starts: np.ndarray, leads: np.ndarray, channels: Sequence[Channel]
    ) -> Iterator[np.ndarray]:
        return iter([self._states.at(starts)[:, None]] * len(leads))


class ClimateForecast(Baseline):
    def __init__(
        self, climatology: Climatology, truth: Record, starts: np.ndarray, leads: np.ndarray
    ) -> None:
        super().__init__("climatology", truth, starts, leads)
        self._climatology = climatology

    def stream(
        self, starts: np.ndarray, leads: np.ndarray, channels: Sequence[Channel]
    ) -> Iterator[np.ndarray]:
        return (self._climatology.at(starts + lead)[:, None] for lead in leads)
