"""What a ranking of errors hides: no skill, smoothing, the amount of rain, and the blend."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import xarray as xr

from climate_vit.verify.baselines import TRAINING_MEAN
from climate_vit.verify.metrics import METRICS, ratio
from climate_vit.verify.report.leads import LeadUnit
from climate_vit.verify.report.views import leading_metric

# A forecast is smoother than the truth, or than another, if its activity is this much lower.
_SMOOTHER = 0.1


class Remarks:
    """Sentences on one channel of the first forecast, at the leads that the mask `scored` marks."""

    def __init__(self, scores: xr.Dataset, channel: str, scored: np.ndarray) -> None:
        self._scores, self._channel, self._scored = scores, channel, scored
        self._systems: list[str] = scores.system.values.tolist()
        self._first, self._leading = self._systems[0], leading_metric(scores)
        self._hours, self._unit = scores.lead_hours.values[scored], LeadUnit.of(scores)
        self._at = partial(self._unit.at, self._hours)

    def against_baselines(self, wins: np.ndarray, significant: np.ndarray) -> list[str]:
        """The masks mark where it beats every baseline, and where the difference is significant."""
        return [
            *self._lack_of_skill(wins, significant),
            *self._smoothing(wins),
            *self._rain(),
            *self._blend(),
        ]

    def against_forecast(self, rival: str) -> list[str]:
        """Where the better of the two is also the smoother."""
        remarks = []
        for one, other in ((self._first, rival), (rival, self._first)):
            own, theirs = self._values("activity", one), self._values("activity", other)
            wins = self._values(self._leading, one) < self._values(self._leading, other)
            if (smoother := wins & (own < np.minimum(theirs, 1) - _SMOOTHER)).any():
                remarks.append(
                    f"{one} wins with smoother fields{self._at(smoother)}: its activity is "
                    f"{_span(own[smoother])}, against {_span(theirs[smoother])}."
                )
        return remarks

    def _values(self, metric: str, system: str | None = None) -> np.ndarray:
        """By lead, over the whole grid; NaN where there is no such score."""
        system = system or self._first
        if metric not in self._scores or system not in self._systems:
            return np.full(len(self._hours), np.nan)
        values = self._scores[f"{metric}_mean"].sel(system=system, variable=self._channel)
        return np.asarray(values.sel(region="all").values[self._scored])

    def _lack_of_skill(self, wins: np.ndarray, significant: np.ndarray) -> Iterator[str]:
        def at(leads: np.ndarray) -> str:
            return self._at(leads).replace("every lead", "any lead")

        # Without leads the strongest baseline is the model's own first guess, which has skill.
        if not wins.all() and not self._hours.any():
            yield "The network adds nothing to the strongest baseline."
        elif not wins.all():
            yield f"No skill{at(~wins)}: it is no better than the strongest baseline."
        # Means over weeks have so few independent cases that a win is often chance.
        if self._scores.attrs.get("mean") and (doubtful := wins & ~significant).any():
            yield f"No skill is shown{at(doubtful)}: its win there may be chance."
        rpss = self._values("rpss")
        if (none := rpss <= 0).any():
            yield (
                f"No skill in terciles{at(none)}: the RPSS is {_span(rpss[none])}, and not "
                "above zero."
            )

    def _smoothing(self, wins: np.ndarray) -> Iterator[str]:
        activity = self._values("activity")
        if not (smooth := activity < 1 - _SMOOTHER).any():
            return
        whose = "its members'" if self._is_ensemble else "its"
        yield (
            f"Smoother than the weather{self._at(smooth)}: {whose} anomalies have "
            f"{_span(activity[smooth])} of the true amplitude."
        )
        if self._leading != "rmse":
            return
        baselines = self._scores.system.values[self._scores.is_baseline.values]
        best = np.fmin.reduce([self._values("rmse", name) for name in baselines])
        if (bought := wins & smooth & (self._mse_at_full_amplitude() > best**2)).any():
            yield f"It wins by smoothing{self._at(bought)}: at the true amplitude it would lose."

    def _mse_at_full_amplitude(self) -> np.ndarray:
        """With the truth's variance v, activity a and correlation r, MSE = v (1 + a² - 2ar)."""
        usual = TRAINING_MEAN if self._scores.attrs["climatology"] == "none" else "climatology"
        variance, activity = self._values("rmse", usual) ** 2, self._values("activity")
        relative = ratio(self._values("rmse") ** 2, variance)
        correlation = ratio(1 + activity**2 - relative, 2 * activity)
        return np.asarray(2 * variance * (1 - correlation))

    @property
    def _is_ensemble(self) -> bool:
        return bool(self._scores.members.values[0] > 1)

    def _rain(self) -> Iterator[str]:
        scores, volume = self._scores, self._values("volume_ratio")
        if np.isfinite(volume).any():
            yield f"It makes {_span(volume)} times the water that fell (volume ratio)."
        if not np.isfinite(volume).any() or "frequency_bias" not in scores:
            return
        seeds = scores.model_system.values == self._first
        biases = scores.frequency_bias.sel(region="all").isel(model=seeds).mean("model")
        for event in scores.event.values[scores.event_variable.values == self._channel]:
            bias = biases.sel(event=event).values[self._scored]
            if np.isfinite(bias).any():
                yield (
                    f"{'Its mean' if self._is_ensemble else 'It'} has {event} over {_span(bias)} "
                    "times the observed area (frequency bias)."
                )

    def _blend(self) -> Iterator[str]:
        for blend in self._scores.system.values[self._scores.blend_of.values == self._first]:
            share = ratio(self._values(self._leading, blend), self._values(self._leading))[-1]
            activity = self._values("activity", blend)[-1]
            if np.isfinite(share):
                yield (
                    f"Blended with the climatology ({blend}), its {METRICS[self._leading].title} "
                    f"at {self._unit.text(self._hours[-1])} is {100 * abs(share - 1):.0f} % "
                    + ("lower" if share <= 1 else "higher")
                    + (f", and its activity {activity:.2f}." if np.isfinite(activity) else ".")
                )


def _span(values: np.ndarray) -> str:
    """The least and the greatest, such as `0.26 to 0.89`."""
    return " to ".join(
        dict.fromkeys(f"{end:.2f}" for end in (np.nanmin(values), np.nanmax(values)))
    )
