"""The climatology of an evaluation, for its baselines, the ACC and SEEPS."""

import os
from dataclasses import dataclass
from typing import Any

import numpy as np

from climate_vit.charts.selection import evenly
from climate_vit.data.assembly.dataset import GriddedDataset
from climate_vit.data.assembly.windows import window_of
from climate_vit.data.readers.sources import is_url
from climate_vit.errors import InputError, listing
from climate_vit.options import FLAG
from climate_vit.options.evaluate import EvaluateOptions
from climate_vit.times import Period
from climate_vit.verify.areas import WHOLE, Areas
from climate_vit.verify.baselines import TRAINING_MEAN
from climate_vit.verify.caveats import Caveats
from climate_vit.verify.climatology.cache import NoRoomError
from climate_vit.verify.climatology.files import FileClimatology, file_climatology
from climate_vit.verify.climatology.means import Climatology, DatasetClimatology
from climate_vit.verify.climatology.rain import DatasetRainClimatology, RainClimatology
from climate_vit.verify.climatology.seasons import NoClimatologyError, Seasons
from climate_vit.verify.climatology.terciles import Terciles, apart_from, outer_shares
from climate_vit.verify.evaluation.names import NamedForecasts
from climate_vit.verify.evaluation.predictions import rules_of
from climate_vit.verify.evaluation.preindustrial import (
    Preindustrial,
    mean_of_run,
    mean_over,
    preindustrial_of,
)
from climate_vit.verify.evaluation.times import model_periods
from climate_vit.verify.rain import is_accumulated_rain

_MOST_PROBED = 64  # valid times
_NOTABLE_RPSS = 0.1


@dataclass(frozen=True)
class ReferenceClimate:
    """What is known of the usual weather.

    period: the period that was given, or that of training, if the truth holds any of it
    seasons: the times of that period, if the climatology is computed from them
    preindustrial: all that a projection has, since its climate changes
    """

    period: Period | None
    climatology: Climatology | None = None
    seasons: Seasons | None = None
    preindustrial: Preindustrial | None = None


def reference_climate(
    options: EvaluateOptions,
    named: NamedForecasts,
    truth: GriddedDataset,
    valid_times: np.ndarray,
    caveats: Caveats,
) -> ReferenceClimate:
    """The climate of the given file or period, or else of the first known training period."""
    given, regrid = options.climatology, bool(options.regrid)
    asked = _period_named(given, truth)
    if rules_of(named.forecasts).climate_years:
        if given is None:
            found = preindustrial_of(named.forecasts, truth, caveats)
        elif asked:
            found = mean_over(truth, asked)
        else:
            found = mean_of_run(given, named.forecasts[0], truth)
        return ReferenceClimate(None, preindustrial=found)
    trained = (model_periods(each, truth.calendar).get("train") for each in named.forecasts)
    period = asked or next(filter(None, trained), None)
    if given is not None and not asked:
        stored = file_climatology(given, truth, window_of(truth), regrid, FLAG.climatology)
        return ReferenceClimate(_if_held(period, truth), stored)
    try:
        if period is None:
            raise NoClimatologyError("the forecast names no training period")
        seasons = Seasons(truth, period, valid_times)
        return ReferenceClimate(period, DatasetClimatology(seasons), seasons)
    except (NoClimatologyError, NoRoomError) as cause:
        fix = f"Give a period or a file as {FLAG.climatology}"
        message = f"No climatology: {str(cause).rstrip('.')}. {fix}"
        if named.first.label == "climatology":
            raise InputError(f"{message}.") from cause
        period = _if_held(period, truth)
        instead = ""
        if period and all(each.has_leads for each in named.forecasts):
            instead = f", and the mean of {period} is the baseline {TRAINING_MEAN}"
        tell = caveats.warn if isinstance(cause, NoRoomError) else caveats.note
        tell(f"{message}. Without one there is no ACC{instead}.")
        return ReferenceClimate(period)


def _period_named(given: object, truth: GriddedDataset) -> Period | None:
    """The period that the option names; none if it names a file, or nothing."""
    text = str(given) if isinstance(given, str | int | os.PathLike) else ""
    if not text[:4].isdecimal() or "." in text or os.path.isfile(text) or is_url(text):
        return None
    period = truth.calendar.period(text, FLAG.climatology)
    if not _if_held(period, truth):
        raise InputError(
            f"{FLAG.climatology} {period} is empty: {truth.label} runs from {truth.span}."
        )
    return period


def _if_held(period: Period | None, truth: GriddedDataset) -> Period | None:
    return period if period and period.holds(truth.times).any() else None


def terciles_of(
    climate: ReferenceClimate, truth: GriddedDataset, valid_times: np.ndarray, caveats: Caveats
) -> Terciles | None:
    """What the RPSS needs. The scored times have no part in it, even where the period has them."""
    try:
        if climate.period is None:
            raise NoClimatologyError(
                f"terciles need past years of the truth, named with {FLAG.climatology}"
            )
        past = apart_from(truth, valid_times)
        terciles = Terciles(Seasons(past, climate.period, valid_times, whole_year=False))
    except (NoClimatologyError, NoRoomError) as cause:
        caveats.note(f"There is no RPSS: {str(cause).rstrip('.')}.")
        return None
    _warn_of_shifts(terciles, truth, valid_times, caveats)
    return terciles


def _warn_of_shifts(
    terciles: Terciles, truth: GriddedDataset, valid_times: np.ndarray, caveats: Caveats
) -> None:
    """In a climate that has warmed since its terciles, a forecast scores by just being warm."""
    whole, shares = Areas(truth.grid, [WHOLE]), []
    for time in valid_times[evenly(len(valid_times), _MOST_PROBED), None]:
        outcomes = outer_shares(truth.read(time)[:, None], terciles.at(time), axis=1)
        shares.append(whole.mean(outcomes.reshape(2, len(truth.channels), -1))[..., 0])
    below, above = np.ma.masked_invalid(shares).mean(0).filled(1 / 3)
    # The RPSS of always forecasting those two shares.
    scores = 1 - (below * (1 - below) + above * (1 - above)) / (2 / 9 + (below + above) / 3)
    shifted = [
        f"{channel} ({low:.0%} below normal, {high:.0%} above: {score:.2f})"
        for channel, low, high, score in zip(truth.channels, below, above, scores, strict=True)
        if score > _NOTABLE_RPSS
    ]
    if shifted:
        caveats.warn(
            "The scored times do not fall evenly into the climatology's thirds. Forecasting just "
            "that shift, such as a warming, earns this RPSS with no skill in weather: "
            f"{listing(shifted, 6)}. Recent years as {FLAG.climatology} are a harder test."
        )


def rain_climatologies(
    climate: ReferenceClimate, truth: GriddedDataset, caveats: Caveats
) -> dict[int, RainClimatology]:
    """What SEEPS needs, by the column of each accumulation of rain that has it."""
    found: dict[int, Any] = {}
    for column, channel in enumerate(truth.channels):
        if is_accumulated_rain(channel):
            found[column] = None
            if climate.seasons:
                found[column] = DatasetRainClimatology(climate.seasons, column)
            elif isinstance(climate.climatology, FileClimatology):
                found[column] = climate.climatology.rain(column)
    if lacking := [truth.channels[column] for column, each in found.items() if each is None]:
        caveats.note(
            f"There is no SEEPS for {listing(lacking)}: it needs a climatology of whole years, or "
            "a file with the accumulation's _seeps_threshold and _seeps_dry_fraction."
        )
    return {column: each for column, each in found.items() if each}
