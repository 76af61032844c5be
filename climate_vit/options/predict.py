"""The options of `predict`."""

from dataclasses import dataclass

from climate_vit.options.common import WHEN
from climate_vit.options.declaration import option
from climate_vit.options.rollout import ComputeOptions


@dataclass(frozen=True, kw_only=True)
class PredictOptions(ComputeOptions):
    """What is predicted."""

    start: object = option(
        None,
        f"{WHEN}: the times to predict, or a forecast's starts (default: all)",
        metavar="WHEN",
        action="append",
    )
