"""How `evaluate` runs the models among its forecasts. Without one, torch is not imported."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from climate_vit.data.forecasts.base import Forecast
from climate_vit.data.readers.catalogue import Data
from climate_vit.errors import InputError
from climate_vit.reading import Reading
from climate_vit.workflows.forecast_sources import ForecastSource


@dataclass(frozen=True)
class Running:
    """`members` holds for every ensemble model; `combine` and `boundary` for the first forecast."""

    fields: Data
    reading: Reading
    combine: str
    members: int | None
    seed: int
    boundary: Any
    rim: int | None

    def require_use(self, sources: Sequence[ForecastSource]) -> None:
        first = sources[0]
        if not first.model and (self.boundary is not None or self.rim is not None):
            raise InputError(
                f"--boundary and --rim drive a model, and {first.label} is none. Leave them out."
            )
        if self.members is not None and not any(map(_is_ensemble, sources)):
            from climate_vit.forecast.rollout import no_ensemble

            raise no_ensemble(first.label)

    def rollout(
        self, source: ForecastSource, starts: np.ndarray, leads: np.ndarray, first: bool
    ) -> Forecast:
        from climate_vit.forecast.drivers import drive
        from climate_vit.forecast.rollout import Rollout

        assert source.model
        assert source.inputs
        rollout = Rollout(
            source.model,
            source.inputs,
            starts,
            leads,
            source.label,
            combine=self.combine if first else "equal",
            strict=False,
            members=self.members if _is_ensemble(source) else None,
            seed=self.seed,
        )
        if first:
            drive(rollout, self.boundary, self.rim, self.fields, self.reading)
        return rollout


def _is_ensemble(source: ForecastSource) -> bool:
    return bool(source.model and source.model.card.architecture.noise)
