"""Predictions in an evaluation: those of downscaling, hourly output and projection."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from climate_vit.data.forecasts.base import Forecast, ForecastWrapper
from climate_vit.data.forecasts.scoring_rules import ScoringRules
from climate_vit.errors import InputError
from climate_vit.options import FLAG
from climate_vit.options.evaluate import EvaluateOptions

if TYPE_CHECKING:
    from climate_vit.forecast.prediction.stream import Prediction
    from climate_vit.verify.evaluation.names import Source


class OnDemandPrediction(ForecastWrapper):
    """A model without a rollout, bound to its inputs. It holds its task's `baselines` too."""

    def __init__(self, prediction: "Prediction", is_ensemble: bool) -> None:
        super().__init__(prediction)
        self.is_ensemble = is_ensemble
        offered = {name: prediction.baseline(name) for name in rules_of([prediction]).baselines}
        self.baselines: dict[str, Forecast] = {name: each for name, each in offered.items() if each}


def rules_of(sources: Sequence[object]) -> ScoringRules:
    """Those of the first prediction among the forecasts. They hold for all."""
    found = (each.rules for each in sources if isinstance(each, Forecast) and each.rules)
    return next(found, ScoringRules())


def not_comparable(prediction: str, forecast: str) -> InputError:
    return InputError(
        f"{prediction} has no leads, so it cannot be compared with the forecast {forecast}. "
        "Leave one of the two out."
    )


def require_one_kind(sources: Sequence["Source"], options: EvaluateOptions) -> None:
    """Refuses what has no meaning for predictions without leads."""
    forecasts = [each for each in sources if isinstance(each, Forecast)]
    without = [each for each in forecasts if not each.has_leads]
    if not without:
        return
    label = without[0].label
    if others := [each for each in sources if each not in without]:
        raise not_comparable(label, others[0].label)
    for flag, value in ((FLAG.lead, options.lead), (FLAG.mean, options.mean)):
        if value is not None:
            raise InputError(
                f"{flag} would have no effect: {label} has no leads. Leave it out, and choose "
                f"the times with {FLAG.start}."
            )
    if rules_of(forecasts).climate_years and options.stations is not None:
        raise InputError(
            f"{FLAG.stations} scores single observations, and {label} projects a climate, whose "
            "dates have no real weather. Leave it out."
        )
