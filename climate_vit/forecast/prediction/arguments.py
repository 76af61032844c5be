"""Telling a forecast from the reanalysis or forcings among the inputs of `predict`."""

from pathlib import Path
from typing import Any, NamedTuple

import xarray as xr

from climate_vit.console import quiet
from climate_vit.data.forecasts.file_kinds import is_predicted_at_valid_times
from climate_vit.data.forecasts.map_reader import labels_of
from climate_vit.data.readers.catalogue import Data, open_catalogue
from climate_vit.data.readers.fields import Field
from climate_vit.errors import InputError
from climate_vit.outputs import FORMAT_ATTRIBUTE
from climate_vit.read_options import ReadOptions


class GivenInputs(NamedTuple):
    """A forecast or predictions, and data at valid times. Either may be absent."""

    forecast: Data | None
    data: Data | None


def split_inputs(inputs: Any, read_options: ReadOptions) -> GivenInputs:
    """`inputs` is a dataset or a path, or a list of them."""
    given = list(inputs) if isinstance(inputs, list | tuple) else [inputs]
    in_memory = [each for each in given if isinstance(each, xr.Dataset | xr.DataArray)]
    paths = [each for each in given if not isinstance(each, xr.Dataset | xr.DataArray)]
    pieces = [*in_memory, paths] if paths or not in_memory else in_memory
    parts = [_split(piece, read_options) for piece in pieces]
    forecasts = [part.forecast for part in parts if part.forecast is not None]
    others = [part.data for part in parts if part.data is not None]
    if len(forecasts) > 1 or len(others) > 1:
        raise InputError(
            "The inputs hold several datasets of one kind. Join them with xarray.merge or "
            "xarray.concat: a list is for a forecast and the reanalysis of its starts."
        )
    return GivenInputs(next(iter(forecasts), None), next(iter(others), None))


def _split(data: Data, read_options: ReadOptions) -> GivenInputs:
    # The files are opened again to be read, and their notes are given then.
    with quiet():
        catalogue = open_catalogue(data, read_options, forecasts=True)
    fields = _without_stray_outputs(catalogue.varying)
    forecast = {field.source.location for field in _of_forecast(fields)}
    others = {field.source.location for field in fields} - forecast
    if not forecast:
        return GivenInputs(None, data)
    if not others:
        return GivenInputs(data, None)
    return GivenInputs(sorted(forecast), sorted(others))


def _is_ours(field: Field) -> bool:
    return FORMAT_ATTRIBUTE in field.dataset.attrs


def _without_stray_outputs(fields: list[Field]) -> list[Field]:
    """Our own outputs in a folder of data are passed over, as by every command."""
    folders = {Path(field.source.location).parent for field in fields if not _is_ours(field)}
    return [
        field
        for field in fields
        if field.source.named
        or not _is_ours(field)
        or folders.isdisjoint(Path(field.source.location).parents)
    ]


def _of_forecast(fields: list[Field]) -> set[Field]:
    """In GRIB, reanalysis has a lead of 0, and its accumulations the leads of short forecasts."""
    ahead = {field for field in fields if labels_of(field, "lead").any()}
    states = {field for field in ahead if not field.accumulated}
    if ours := {*filter(is_predicted_at_valid_times, fields), *filter(_is_ours, ahead)}:
        return ours | states
    if not states:
        return ahead if len(ahead) == len(fields) else set()
    # A producer may keep lead 0, or the accumulations, in files of their own.
    starts, others = _labels(states, "time"), set(fields) - states
    rest = {f for f in others if "lead" in f.axes.labels and _labels({f}, "time") <= starts}
    return states | rest if _labels(rest, "member") == _labels(states, "member") else states


def _labels(fields: set[Field], role: str) -> set[int]:
    return {label for field in fields for label in labels_of(field, role).tolist()}
