"""Telling a forecast from reanalysis, by the headers of its files."""

from collections.abc import Iterator
from contextlib import contextmanager
from enum import Enum

import numpy as np

from climate_vit.console import log
from climate_vit.data.readers.catalogue import Data, open_catalogue
from climate_vit.data.readers.fields import Field
from climate_vit.outputs import FORMAT_ATTRIBUTE
from climate_vit.reading import Reading


class Kind(Enum):
    REANALYSIS = "fields at valid times"
    STEP_ZERO = "the start of a forecast or ensemble, and no later lead"
    OUR_FORECAST = "a forecast that climate-vit wrote"
    OTHER_FORECAST = "another producer's forecast"
    MIXED = "a forecast among reanalysis files"


def kind_of(data: Data, reading: Reading) -> Kind:
    with _quietly():
        catalogue = open_catalogue(data, reading, forecasts=True)
    fields = [field for field in catalogue.fields if not catalogue.is_static(field)]
    timeless = [field for field in fields if "lead" not in field.axes.labels]
    ahead = [field for field in fields if _labels(field, "lead").any()]
    # In GRIB, reanalysis has a lead of 0, and its totals have the leads of short forecasts.
    if not ahead or (len(ahead) < len(fields) and all(field.coverage for field in ahead)):
        starts, members = (_count(fields, role) for role in ("time", "member"))
        is_start = starts == 1 or (members > 1 and reading.member is None)
        return Kind.STEP_ZERO if is_start and not timeless else Kind.REANALYSIS
    if timeless:
        return Kind.MIXED
    is_ours = FORMAT_ATTRIBUTE in ahead[0].dataset.attrs
    return Kind.OUR_FORECAST if is_ours else Kind.OTHER_FORECAST


def _labels(field: Field, role: str) -> np.ndarray:
    return field.axes.labels.get(role, np.zeros(1))


def _count(fields: list[Field], role: str) -> int:
    return len({label for field in fields for label in _labels(field, role)[:2].tolist()})


@contextmanager
def _quietly() -> Iterator[None]:
    """The files are opened again to be read, and their notes are given then."""
    before, log.disabled = log.disabled, True
    try:
        yield
    finally:
        log.disabled = before
