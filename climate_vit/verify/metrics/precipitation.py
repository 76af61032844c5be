"""Scores of rain alone."""

from collections.abc import Sequence

import numpy as np

from climate_vit.channels import Channel
from climate_vit.verify.metrics.base import Case, Metric, ratio
from climate_vit.verify.rain import DRY, is_accumulated_rain, is_rain

# SEEPS leaves out the cells that are dry less or more often than this.
_DRY_SHARES = (0.1, 0.85)


class VolumeRatio(Metric):
    name, title = "volume_ratio", "Volume ratio"
    definition = "water forecast / water that fell, by area over all starts"
    ideal, dimensionless = 1.0, True

    def columns(self, channels: Sequence[Channel]) -> list[tuple[int, ...]]:
        return [(column,) for column, channel in enumerate(channels) if is_rain(channel)]

    def terms(self, case: Case) -> list[np.ndarray]:
        rain = [column for (column,) in self.columns(case.channels)]
        return [
            case.areas.mean(np.where(case.scored[:, rain], maps[:, rain].astype(float), np.nan))
            for maps in (case.forecast, case.truth)
        ]

    def value(self, *means: np.ndarray) -> np.ndarray:
        return ratio(*means)


class Seeps(Metric):
    """The stable equitable error in probability space (Rodwell et al. 2010)."""

    name, title = "seeps", "SEEPS"
    definition = (
        "error among dry (up to 0.25 mm), light and heavy rain, weighted by their climatological "
        "odds; cells that are dry under 10 % or over 85 % of the time are left out"
    )
    dimensionless = True

    def columns(self, channels: Sequence[Channel]) -> list[tuple[int, ...]]:
        return [
            (column,) for column, channel in enumerate(channels) if is_accumulated_rain(channel)
        ]

    def terms(self, case: Case) -> list[np.ndarray]:
        errors = [self._errors(case, column) for (column,) in self.columns(case.channels)]
        return [case.areas.mean(np.stack(errors, 1))]

    def _errors(self, case: Case, column: int) -> np.ndarray:
        """The paper's matrix, as a penalty for each boundary between categories that is missed."""
        forecast, truth = case.forecast[:, column].astype(np.float32), case.truth[:, column]
        if column not in case.rain:
            return np.full(truth.shape, np.nan)
        dry, heavy = case.rain[column]
        rounded = dry.astype(np.float32)
        dry = np.where((rounded >= _DRY_SHARES[0]) & (rounded <= _DRY_SHARES[1]), dry, np.nan)
        errors = np.zeros(truth.shape)
        wet = forecast > DRY, truth > DRY
        boundaries = (
            (*wet, 1 - dry.astype(float)),
            (wet[0] & (forecast >= heavy), wet[1] & (truth >= heavy), (1 - dry.astype(float)) / 3),
        )
        for predicted, happened, chance in boundaries:
            errors += (happened & ~predicted) / chance + (predicted & ~happened) / (1 - chance)
        return np.where(case.scored[:, column] & ~np.isnan(heavy), errors / 2, np.nan)
