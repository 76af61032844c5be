"""The runs in a climate model's files: one for each member, whatever pieces it comes in."""

import re
from collections import defaultdict
from itertools import combinations
from typing import Any

import numpy as np

from climate_vit.console import log
from climate_vit.data.assembly.segments import member_numbers
from climate_vit.data.conventions.bounds import limits_of
from climate_vit.data.conventions.naming import describe
from climate_vit.data.readers.catalogue import Catalogue, Data, open_catalogue
from climate_vit.data.readers.fields import Field
from climate_vit.errors import InputError, listing
from climate_vit.options import FLAG
from climate_vit.read_options import ReadOptions

ANOMALY_SUFFIX = "_anomaly"

_VARIANT = re.compile(r"(?<![a-z0-9])r\d+i\d+p\d+(?:f\d+)?(?![a-z0-9])")
_LARGEST_ANOMALY, _LARGEST_MEAN_ANOMALY = 25.0, 8.0  # K, early in a run
_NEGATIVE_SHARE = 0.01  # of the cells; rounding leaves fewer of a bounded quantity below 0


def separate_runs(data: Data, keys: dict[str, Any]) -> list[tuple[Data, dict[str, Any]]]:
    """Each member's files, with the `data.*` keys that read it.

    Members lie along an axis, as ClimateBench's do, or in files of their own, as CMIP's do.
    """
    options = ReadOptions.from_keywords(keys)
    catalogue = open_catalogue(data, options)
    keys = keys | _anomaly_keys(catalogue)
    by_variant: dict[str, list[Field]] = defaultdict(list)
    for field in catalogue.varying:
        by_variant[_variant(field)].append(field)
    statics = [field for field in catalogue.fields if catalogue.is_static(field)]
    runs: list[tuple[Data, dict[str, Any]]] = []
    for fields in by_variant.values():
        _require_one_scenario(fields)
        files: Data = data
        if len(by_variant) > 1:
            files = list(dict.fromkeys(field.source.location for field in (*fields, *statics)))
        members = member_numbers(fields) if options.member is None else []
        runs += [(files, keys | {"member": member}) for member in members] or [(files, keys)]
    if len(runs) > 1:
        log.info(f"{catalogue.label} holds {len(runs)} members. Each is a run of its own.")
    return runs or [(data, keys)]


def _variant(field: Field) -> str:
    """CMIP's name of a member, such as r1i1p1f1; empty if the file gives none."""
    named = _VARIANT.findall(field.label.rpartition("/")[2])
    return str(field.dataset.attrs.get("variant_label") or next(iter(named), ""))


def _require_one_scenario(fields: list[Field]) -> None:
    """Refuses experiments with the same dates, since one set of forcings cannot be that of both."""
    spans: dict[str, list[Field]] = defaultdict(list)
    for field in fields:
        if experiment := field.dataset.attrs.get("experiment_id"):
            spans[str(experiment)].append(field)

    def times(experiment: str) -> np.ndarray:
        return np.concatenate([field.axes.labels["time"] for field in spans[experiment]])

    for first, second in combinations(spans, 2):
        if np.isin(times(first), times(second)).any():
            raise InputError(
                f"{spans[first][0].label} is of {first}, and {spans[second][0].label} of {second} "
                "at the same dates. Name the files of one scenario and its forcings. To train "
                f"on a further one, add {FLAG.also} RUN... {FLAG.inputs} FORCING, but leave out "
                "the scenario that is to be the test."
            )


def _anomaly_keys(catalogue: Catalogue) -> dict[str, dict[str, str]]:
    """Keys that rename each known variable that holds anomalies, and so free it of its bounds."""
    earliest: dict[str, Field] = {}
    for field in sorted(catalogue.varying, key=lambda field: field.axes.labels["time"][0]):
        earliest.setdefault(field.name, field)
    found = {name: field for name, field in earliest.items() if _holds_anomalies(field)}
    if not found:
        return {}
    names = {name: name + ANOMALY_SUFFIX for name in found}
    log.info(
        f"The values of {listing(found)} in {catalogue.label} lie around 0, so they are read as "
        f"anomalies from the pre-industrial climate: {listing(names.values())}."
    )
    options, units = catalogue.read_options, {n: f.naming.units for n, f in found.items()}
    return {"rename": options.rename | names, "units": options.units | units}


def _holds_anomalies(field: Field) -> bool:
    """Whether its first map is near 0 K, or is often below 0 in a quantity that cannot be."""
    channel = field.naming.channels[0]
    if channel.level is not None or not describe(channel.variable):
        return False
    everywhere = slice(None)
    values = field.read(time=slice(2), member=everywhere, latitude=everywhere, longitude=everywhere)
    if not len(values := values[np.isfinite(values)]):
        return False
    if field.naming.units == "K":
        is_small = np.abs(values).max() < _LARGEST_ANOMALY
        return bool(is_small and abs(values.mean()) < _LARGEST_MEAN_ANOMALY)
    is_negative = values < -0.01 * np.abs(values).max()
    return limits_of(channel)[:1] == [0] and bool(is_negative.mean() > _NEGATIVE_SHARE)
