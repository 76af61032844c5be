"""A model among the forecasts of an evaluation. Without one, torch is not imported."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np

from climate_vit.channels import Channel
from climate_vit.data.forecasts.base import Forecast
from climate_vit.data.forecasts.summed import part_of
from climate_vit.errors import InputError
from climate_vit.options import FLAG
from climate_vit.options.declaration import options_of
from climate_vit.options.evaluate import EvaluateOptions
from climate_vit.options.rollout import InferenceOptions, RolloutOptions
from climate_vit.times import Calendar
from climate_vit.verify.evaluation.predictions import OnDemandPrediction

if TYPE_CHECKING:
    from climate_vit.forecast.plan import BoundModel
    from climate_vit.forecast.rollout import ModelForecast

_FOR_FIRST_SYSTEM = ("combine", "boundary", "rim", "forcings", "perturb")
_FOR_ENSEMBLES = ("members", "seed")
_FOR_ANY_MODEL = ("precision", "batch_size")
_DEFAULTS = RolloutOptions()


class OnDemandForecast(Forecast):
    """A model bound to its data. It has no starts or leads of its own, and runs any it is given."""

    def __init__(self, model: "BoundModel") -> None:
        from climate_vit.tasks import task_of

        self.model, card = model, model.card
        self.label, self.grid, self.calendar = model.label, card.grid, Calendar(card.calendar)
        self.channels, self.periods = tuple(card.channels), card.periods
        self.read_options = card.read_options
        self.starts = self.leads = np.zeros(0, np.int64)
        self.baselines = list(task_of(card).baselines)

    def gives(self, channel: Channel) -> bool:
        is_sum = part_of(channel, self.channels, self.model.card.step) is not None
        return is_sum or super().gives(channel)

    def at(self, starts: np.ndarray, leads: np.ndarray) -> "ModelForecast":
        """Its forecast for these times. A start with missing values comes out as NaN."""
        return self.model.forecast(starts, leads, strict=False)

    def with_blend_at(
        self, starts: np.ndarray, leads: np.ndarray
    ) -> tuple[Forecast, Forecast | None]:
        """That forecast and, from the same rollout, its blend, if it has one that is not in use."""
        from climate_vit.forecast.blended import with_blended

        return with_blended(self.at(starts, leads))

    def stream(
        self, starts: np.ndarray, leads: np.ndarray, channels: Sequence[Channel]
    ) -> Iterator[np.ndarray]:
        return self.at(starts, leads).stream(starts, leads, channels)


def rollout_options(options: EvaluateOptions, is_first: bool, is_ensemble: bool) -> RolloutOptions:
    """The options that apply to one model. `is_first` also holds for the first system's seeds."""
    is_ensemble = is_ensemble or (is_first and options.perturb is not None)
    unused = (() if is_first else _FOR_FIRST_SYSTEM) + (() if is_ensemble else _FOR_ENSEMBLES)
    shared = ("start", "every", *options_of(InferenceOptions))
    return RolloutOptions(**{name: getattr(options, name) for name in shared if name not in unused})


def refuse_unused_options(options: EvaluateOptions, sources: Sequence[object], first: str) -> None:
    """Refuses an option for models that no forecast takes. `first` is the first one's label."""
    models = [each.model for each in sources if isinstance(each, OnDemandForecast)]
    predictions = [each for each in sources if isinstance(each, OnDemandPrediction)]
    causes: dict[str, str] = {}
    if not isinstance(sources[0], OnDemandForecast):
        what = "makes no rollouts" if sources[0] in predictions else "is no model"
        cause = f"it is for the first forecast, and {first} {what}"
        causes |= dict.fromkeys(_FOR_FIRST_SYSTEM, cause)
    if not any([*(m.is_ensemble for m in models), *(p.is_ensemble for p in predictions)]):
        perturb = f"{FLAG.perturb}, or " if models or not predictions else ""
        cause = f"it needs {perturb}a model trained with train.ensemble=true"
        causes |= dict.fromkeys(_FOR_ENSEMBLES, cause)
    if options.inputs is not None and not predictions:
        raise _no_effect("inputs", "it is for models of downscaling, hourly output or projection")
    if not (models or predictions):
        cause = "no forecast is a model, and scoring runs on the CPU"
        causes |= dict.fromkeys(_FOR_ANY_MODEL, cause)
        if options.device not in ("auto", "cpu"):
            raise _no_effect("device", cause)
    for name, cause in causes.items():
        value, default = getattr(options, name), getattr(_DEFAULTS, name)
        if value is not default and (default is None or value != default):
            raise _no_effect(name, cause)


def _no_effect(name: str, cause: str) -> InputError:
    return InputError(f"{getattr(FLAG, name)} would have no effect: {cause}. Leave it out.")
