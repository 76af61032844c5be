"""The climatologies of events such as `t2m>p99`."""

import math
from collections.abc import Sequence

import numpy as np

from climate_vit.errors import InputError
from climate_vit.options import FLAG
from climate_vit.synoptic.thresholds import Threshold
from climate_vit.verify.caveats import Caveats
from climate_vit.verify.climatology.quantiles import SeasonalPercentile
from climate_vit.verify.climatology.seasons import WINDOW_DAYS
from climate_vit.verify.evaluation.climate import ReferenceClimate


def percentile_climatologies(
    thresholds: Sequence[Threshold],
    climate: ReferenceClimate,
    valid_times: np.ndarray,
    caveats: Caveats,
) -> dict[str, SeasonalPercentile]:
    """By the name of each threshold that is a percentile."""
    shares = {each: each.percentile / 100 for each in thresholds if each.percentile}
    if not shares:
        return {}
    seasons, given = climate.seasons, f"{FLAG.thresholds} '{next(iter(shares))}'"
    if climate.preindustrial:
        raise InputError(
            f"{given} needs a climatology, and a projection's climate changes. Give a value with "
            "its unit."
        )
    if seasons is None:
        cause = "a file of means has no percentiles" if climate.climatology else "there is none"
        raise InputError(
            f"{given} needs a climatology, and {cause}. Give past years of the truth as "
            f"{FLAG.climatology}, such as 1991/2020, or give a value with its unit."
        )
    if count := seasons.period.holds(valid_times).sum():
        raise InputError(
            f"{given} would be taken from the scored times: {count:,} of them lie in the "
            f"climatology's period, {seasons.period}. Give other years as {FLAG.climatology}."
        )
    samples = seasons.fewest_years * (WINDOW_DAYS // 2)  # a triangle weighs half of its base
    for threshold, share in shares.items():
        if samples < (needed := math.ceil(round(1 / min(share, 1 - share), 6))):
            raise InputError(
                f"{FLAG.thresholds} '{threshold}' needs {needed:,} values of each hour and season, "
                f"and {seasons.period} has {samples:,.0f}. Give more years as {FLAG.climatology}, "
                "or a less extreme percentile."
            )
    caveats.note(
        f"Percentiles are each cell's own in {seasons.period}, for the hour and the season: in a "
        f"triangular window of {WINDOW_DAYS} days. The season's drift across it is taken out, "
        "unless the channel has a physical bound."
    )
    columns = seasons.dataset.channels
    return {
        str(threshold): SeasonalPercentile(seasons, columns.index(threshold.channel), [share])
        for threshold, share in shares.items()
    }
