"""Telling forecasts and predictions from reanalysis, by the headers of its files."""

from enum import Enum

import numpy as np

from climate_vit.console import quiet
from climate_vit.data.forecasts.base import AT_VALID_TIMES, PREDICTION_ATTRIBUTE
from climate_vit.data.readers.catalogue import Data, open_catalogue
from climate_vit.data.readers.fields import Field
from climate_vit.outputs import FORMAT_ATTRIBUTE
from climate_vit.read_options import ReadOptions


class FileKind(Enum):
    REANALYSIS = "fields at valid times"
    STEP_ZERO = "the start of a forecast or ensemble, and no later lead"
    OUR_FORECAST = "a forecast or predictions that climate-vit wrote"
    OTHER_FORECAST = "another producer's forecast"
    MIXED = "a forecast among reanalysis files"


def is_predicted_at_valid_times(field: Field) -> bool:
    """Whether `predict` wrote a field without leads. By its axes alone it would be reanalysis."""
    return str(field.dataset.attrs.get(PREDICTION_ATTRIBUTE)) == AT_VALID_TIMES


def kind_of(data: Data, read_options: ReadOptions) -> FileKind:
    # The files are opened again to be read, and their notes are given then.
    with quiet():
        catalogue = open_catalogue(data, read_options, forecasts=True)
    fields = [field for field in catalogue.fields if not catalogue.is_static(field)]
    if predicted := sum(map(is_predicted_at_valid_times, fields)):
        return FileKind.OUR_FORECAST if predicted == len(fields) else FileKind.MIXED
    without_lead = [field for field in fields if "lead" not in field.axes.labels]
    ahead = [field for field in fields if _labels(field, "lead").any()]
    # In GRIB, reanalysis has a lead of 0, and its accumulations have the leads of short forecasts.
    if not ahead or (len(ahead) < len(fields) and all(field.accumulated for field in ahead)):
        starts, members = (_count(fields, role) for role in ("time", "member"))
        is_start = starts == 1 or (members > 1 and read_options.member is None)
        return FileKind.STEP_ZERO if is_start and not without_lead else FileKind.REANALYSIS
    if without_lead:
        return FileKind.MIXED
    is_ours = FORMAT_ATTRIBUTE in ahead[0].dataset.attrs
    return FileKind.OUR_FORECAST if is_ours else FileKind.OTHER_FORECAST


def _labels(field: Field, role: str) -> np.ndarray:
    return field.axes.labels.get(role, np.zeros(1))


def _count(fields: list[Field], role: str) -> int:
    return len({label for field in fields for label in _labels(field, role)[:2].tolist()})
