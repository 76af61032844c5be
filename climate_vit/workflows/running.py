"""How `evaluate` runs the models among its forecasts. Without one, torch is not imported."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from climate_vit.data.catalogue import Data
from climate_vit.data.forecasts import Forecast
from climate_vit.errors import InputError
from climate_vit.reading import Reading
from climate_vit.workflows.contenders import Contender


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

    def require_use(self, contenders: Sequence[Contender]) -> None:
        first = contenders[0]
        if not first.model and (self.boundary is not None or self.rim is not None):
            raise InputError(
                f"--boundary and --rim drive a model, and {first.label} is none. Leave them out."
            )
        if self.members is not None and not any(map(_is_ensemble, contenders)):
            from climate_vit.forecast.rollout import no_ensemble

            raise no_ensemble(first.label)

    def rollout(
        self, contender: Contender, starts: np.ndarray, leads: np.ndarray, first: bool
    ) -> Forecast:
        from climate_vit.forecast.drivers import drive
        from climate_vit.forecast.rollout import Rollout

        assert contender.model
        assert contender.inputs
        rollout = Rollout(
            contender.model,
            contender.inputs,
            starts,
            leads,
            contender.label,
            combine=self.combine if first else "equal",
            strict=False,
            members=self.members if _is_ensemble(contender) else None,
            seed=self.seed,
        )
        if first:
            drive(rollout, self.boundary, self.rim, self.fields, self.reading)
        return rollout


def _is_ensemble(contender: Contender) -> bool:
    return bool(contender.model and contender.model.card.architecture.noise)
