"""Scores in three steps: terms for each start, their mean over starts, and the final value.

A new metric is one class in this package, listed in `METRICS`.
"""

from climate_vit.verify.metrics.base import Case, Metric, ratio
from climate_vit.verify.metrics.ensembles import Crps, CrpsSkill, Rpss, SpreadSkill
from climate_vit.verify.metrics.errors import Acc, Activity, Bias, Mae, Rmse, WindVectorRmse
from climate_vit.verify.metrics.precipitation import Seeps, VolumeRatio
from climate_vit.verify.metrics.projections import (
    GlobalMeanRmse,
    GlobalNrmse,
    MeanMapRmse,
    SpatialNrmse,
    TotalNrmse,
)

__all__ = ["METRICS", "Case", "Metric", "ratio"]

METRICS = {
    metric.name: metric
    for metric in (
        *(Rmse(), Mae(), Bias(), Acc(), Activity(), WindVectorRmse()),
        *(Crps(), CrpsSkill(), Rpss(), SpreadSkill(), Seeps(), VolumeRatio()),
        *(TotalNrmse(), SpatialNrmse(), GlobalNrmse(), MeanMapRmse(), GlobalMeanRmse()),
    )
}
