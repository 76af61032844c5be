"""Scores of events. Their terms' second axis stands for thresholds, not for channels."""

from collections.abc import Sequence

import numpy as np
from scipy.ndimage import uniform_filter

from climate_vit.synoptic.thresholds import Threshold
from climate_vit.verify.areas import Areas, cell_weights
from climate_vit.verify.metrics import Case, Metric, ratio

PROBABILITY_BINS = 11
_SCALES = (1, 3, 5, 9, 17, 33, 65)


def _passed(threshold: Threshold, case: Case, maps: np.ndarray) -> np.ndarray:
    """(..., start, channel, cell) values to where, in (..., start, cell), the event happens."""
    values = maps[..., case.channels.index(threshold.channel), :]
    return threshold.passed(values, case.percentiles.get(str(threshold)))


class EventMetric(Metric):
    """A score of whether a channel passes a threshold."""

    dimensionless = True

    def __init__(self, thresholds: Sequence[Threshold], areas: Areas) -> None:
        self.thresholds, self.grid = thresholds, areas.grid

    def _events(self, case: Case) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """(start, threshold, cell): where it is forecast, where it happens, where both are known.

        For an ensemble, the event is forecast where the ensemble mean passes the threshold.
        """
        columns = [case.channels.index(each.channel) for each in self.thresholds]
        scored = case.scored[:, columns]
        for place, each in enumerate(self.thresholds):
            if each.percentile:
                scored[:, place] &= ~np.isnan(case.percentiles[str(each)])
        forecast, observed = (
            np.stack([_passed(each, case, maps) for each in self.thresholds], 1)
            for maps in (case.forecast, case.truth)
        )
        return forecast & scored, observed & scored, scored


class Contingency(EventMetric):
    """A score of the areas of hits, false alarms and misses, summed over all starts first."""

    statistic = "contingency"
    ideal = 1.0

    def terms(self, case: Case) -> list[np.ndarray]:
        forecast, observed, scored = self._events(case)
        outcomes = forecast & observed, forecast & ~observed, ~forecast & observed
        area = case.areas.sum(scored)
        return [*map(case.areas.sum, outcomes), np.where(area > 0, area, np.nan)]


class FrequencyBias(Contingency):
    name, title = "frequency_bias", "Frequency bias"
    definition = "area where the event is forecast / area where it happens, over all starts"

    def value(self, *means: np.ndarray) -> np.ndarray:
        hits, false_alarms, misses, _ = means
        return ratio(hits + false_alarms, hits + misses)


class Csi(Contingency):
    name, title = "csi", "CSI"
    definition = "hits / (hits + false alarms + misses), by area over all starts"
    bounds = (0.0, 1.0)

    def value(self, *means: np.ndarray) -> np.ndarray:
        hits, false_alarms, misses, _ = means
        return ratio(hits, hits + false_alarms + misses)


class Ets(Contingency):
    name, title = "ets", "ETS"
    definition = "the CSI, with the hits that chance would give taken from the hits"
    bounds = (-1 / 3, 1.0)

    def value(self, *means: np.ndarray) -> np.ndarray:
        hits, false_alarms, misses, area = means
        by_chance = (hits + false_alarms) / area * (hits + misses)
        return ratio(hits - by_chance, hits - by_chance + false_alarms + misses)


class Fss(EventMetric):
    """The fractions skill score (Roberts and Lean 2008). Rows are thresholds times `scales`."""

    name, title = "fss", "FSS"
    definition = (
        "1 - sum (F - O)² / sum (F² + O²) over all starts and all squares of `scale` cells that "
        "fit in the grid, F and O the shares of forecast and observed events in a square"
    )
    ideal, bounds = 1.0, (0.0, 1.0)

    def __init__(self, thresholds: Sequence[Threshold], areas: Areas) -> None:
        super().__init__(thresholds, areas)
        self.scales = [scale for scale in _SCALES if scale <= (min(self.grid.shape) + 1) // 2]
        self._sum = self.grid.region_sums(areas.regions, weighted=False)

    def terms(self, case: Case) -> list[np.ndarray]:
        forecast, observed, scored = self._events(case)
        errors, powers = [], []
        for scale in self.scales:
            counted = scored & self._fits(scale)
            known = scale**2 if scored.all() else np.maximum(self._counts(scored, scale), 1)
            predicted, happened = (
                self._counts(each, scale) / known for each in (forecast, observed)
            )
            power = self._sum(np.where(counted, predicted**2 + happened**2, 0))
            errors.append(self._sum(np.where(counted, (predicted - happened) ** 2, 0)))
            powers.append(np.where(self._sum(counted) > 0, power, np.nan))
        shape = (len(forecast), -1, len(case.areas.names))
        return [np.stack(term, 2).reshape(shape) for term in (errors, powers)]

    def value(self, *means: np.ndarray) -> np.ndarray:
        return 1 - ratio(*means)

    def _fits(self, scale: int) -> np.ndarray:
        """The cells whose square lies inside the grid. On a globe it wraps in longitude."""
        rows, columns = (np.minimum(np.arange(n), np.arange(n)[::-1]) for n in self.grid.shape)
        across = (columns >= scale // 2) | self.grid.periodic
        return ((rows >= scale // 2)[:, None] & across).ravel()

    def _counts(self, events: np.ndarray, scale: int) -> np.ndarray:
        maps = events.reshape(*events.shape[:2], *self.grid.shape).astype(float)
        shares = uniform_filter(maps, scale, mode="wrap", axes=(2, 3))
        return np.rint(shares * scale**2).reshape(events.shape)


class Brier(EventMetric):
    name, title = "brier", "Brier score"
    definition = (
        "area mean of (share of members past the threshold - outcome)², averaged over starts; "
        "not the fair form, so few members cost a little"
    )
    needs_ensemble = True

    def terms(self, case: Case) -> list[np.ndarray]:
        _, observed, scored = self._events(case)
        errors = np.square(self._probabilities(case) - observed)
        return [case.areas.mean(np.where(scored, errors, np.nan))]

    def reliability_sums(self, case: Case) -> np.ndarray:
        """(start, 3, threshold, bin): area, and its products with probability and outcome."""
        _, observed, scored = self._events(case)
        probabilities = self._probabilities(case)
        shape = (*scored.shape[:2], PROBABILITY_BINS)
        bins = np.rint(probabilities * (PROBABILITY_BINS - 1)).astype(int)
        bins += PROBABILITY_BINS * np.arange(shape[0] * shape[1]).reshape(*shape[:2], 1)
        area = cell_weights(self.grid) * scored
        sums = [
            np.bincount(bins.ravel(), weights.ravel(), int(np.prod(shape))).reshape(shape)
            for weights in (area, area * probabilities, area * observed)
        ]
        return np.stack(sums, 1)

    def _probabilities(self, case: Case) -> np.ndarray:
        members = case.members.swapaxes(0, 1)
        return np.stack([_passed(each, case, members).mean(0) for each in self.thresholds], 1)


EVENT_METRICS: dict[str, type[EventMetric]] = {
    kind.name: kind for kind in (Brier, Ets, Csi, FrequencyBias, Fss)
}
