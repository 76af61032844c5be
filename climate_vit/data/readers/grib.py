"""A GRIB file as datasets, through cfgrib: one for each group of messages that fit together."""

import json
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import xarray as xr
from cfgrib import cfmessage, dataset, messages
from cfgrib.xarray_plugin import ECCODES_LOCK, CfGribDataStore

from climate_vit.data import cache
from climate_vit.data.conventions.spellings import (
    AT_HEIGHT,
    PACKING,
    STATED_PERIODS,
    USUAL_LEVEL_TYPES,
    Kind,
    variable_named,
)
from climate_vit.data.readers.sources import Source
from climate_vit.outputs import staged

_MORE_KEYS = (
    *("startStep:int", "endStep:int", "stepUnits:int", "cfVarName", "shortName"),
    *("bitsPerValue", "binaryScaleFactor", "decimalScaleFactor"),
)
_KEYS = sorted({*dataset.compute_index_keys(), *_MORE_KEYS})
# What cfgrib demands to be the same throughout a dataset.
_SHARED_KEYS = (*dataset.GLOBAL_ATTRIBUTES_KEYS, *dataset.DATA_ATTRIBUTES_KEYS, "md5GridSection")
_PLACE_KEYS = ("time", "step", "number", "level:float", "directionNumber", "frequencyNumber")


class _Message(NamedTuple):
    header: dict[str, Any]
    offset: Any

    @property
    def name(self) -> str:
        name = self.header["cfVarName"]
        return str(self.header["shortName"] if name in ("unknown", "undef") else name)

    @property
    def period(self) -> int | None:
        """The seconds that a total covers; None for other fields."""
        header = self.header
        if header["stepType"] != "accum" or "undef" in (header["startStep:int"], header["step"]):
            return None
        unit = cfmessage.GRIB_STEP_UNITS_TO_SECONDS[header["stepUnits:int"]]
        # ECMWF's GRIB 1 gives a total since the start by its end alone.
        steps = header["endStep:int"] - header["startStep:int"] or header["endStep:int"]
        return int(steps * unit)

    @property
    def packing(self) -> float:
        """The distance between neighbouring values that it can hold."""
        bits, binary, decimal = (self.header[key] for key in _MORE_KEYS[-3:])
        if not bits or "undef" in (bits, binary, decimal):
            return 0.0
        return float(2.0**binary / 10.0**decimal)


class _Store(CfGribDataStore):  # type: ignore[misc]
    """cfgrib's own store would read the whole index again for each group."""

    def __init__(self, path: str, group: list[_Message]) -> None:
        entries = [(tuple(m.header[key] for key in _KEYS), [m.offset]) for m in group]
        index = messages.FileIndex(messages.FileStream(path, "raise"), _KEYS, {}, entries)
        self.lock, self.ds = ECCODES_LOCK, dataset.open_from_index(index, errors="raise")


def open_grib(source: Source, **decoding: Any) -> tuple[list[xr.Dataset], list[str]]:
    """The datasets, and the names of the fields on odd levels, which are not opened."""
    usable, odd = _sort_out(_index(source))
    datasets = []
    for group in _groups(usable):
        opened = xr.open_dataset(_Store(source.location, group), engine="store", **decoding)
        for variable in opened.values():
            variable.encoding[PACKING] = max(message.packing for message in group)
            if group[0].period is not None:
                variable.encoding[STATED_PERIODS] = _periods(group)
        datasets.append(opened)
    return datasets, odd


def _index(source: Source) -> list[_Message]:
    with cache.entry("grib-indexes", f"{cache.key(source.stamp, _KEYS)}.json") as path:
        rows = None
        with suppress(OSError, ValueError):  # absent or truncated
            rows = json.loads(path.read_bytes())
        if rows is None:
            stream = messages.FileStream(source.location, "raise")
            rows = dataset.open_fileindex(stream, "", _KEYS).field_ids_index
            with staged(path) as stage:
                stage.write_text(json.dumps(rows), encoding="utf-8")
    return [
        _Message(dict(zip(_KEYS, map(_hashable, values), strict=True)), _hashable(offset))
        for values, offsets in rows
        for offset in offsets
    ]


def _hashable(value: Any) -> Any:
    return tuple(value) if isinstance(value, list) else value


def _sort_out(found: list[_Message]) -> tuple[list[_Message], list[str]]:
    """A name stands for one field: that on its usual levels, at an instant rather than averaged."""
    forms: dict[str, dict[tuple[str, str], list[_Message]]] = defaultdict(lambda: defaultdict(list))
    for message in found:
        form = message.header["typeOfLevel"], message.header["stepType"]
        forms[message.name][form].append(message)
    usable, odd = [], []
    for name, by_form in forms.items():
        level_types = {level_type for level_type, _ in by_form}
        for (level_type, step_type), group in by_form.items():
            if not _is_usual(name, level_type, level_types, group):
                odd.append(f"{name} on {level_type}")
            elif step_type not in ("instant", "accum") and (level_type, "instant") in by_form:
                odd.append(f"{name} as {step_type}")
            else:
                usable += group
    return usable, odd


def _is_usual(name: str, level_type: str, level_types: set[str], group: list[_Message]) -> bool:
    known, levels = variable_named(name), {message.header["level:float"] for message in group}
    if name in ("unknown", "undef") and len(level_types) > 1:
        return False
    if level_type.startswith("isobaricIn"):
        return True
    if len(levels) > 1:
        return False
    if known and known.kind is Kind.UPPER:
        if level_type == "heightAboveGround" and (known.name, *levels) in AT_HEIGHT:
            return True
        if level_type == "surface" and known.name == "z":
            return True
        return len(level_types) == 1 and level_type in ("surface", "heightAboveGround", "hybrid")
    if len(level_types) == 1:
        return True
    return level_type == next((usual for usual in USUAL_LEVEL_TYPES if usual in level_types), None)


def _groups(found: list[_Message]) -> Iterator[list[_Message]]:
    """A message that repeats another goes to a further group, so that the two are compared."""
    groups: dict[tuple[Any, ...], list[_Message]] = defaultdict(list)
    copies: dict[tuple[Any, ...], int] = defaultdict(int)
    for message in found:
        shared = (message.period, *(message.header.get(key) for key in _SHARED_KEYS))
        place = (*shared, *(message.header.get(key) for key in _PLACE_KEYS))
        groups[*shared, copies[place]].append(message)
        copies[place] += 1
    return iter(groups.values())


def _periods(group: list[_Message]) -> np.ndarray:
    """(time, step), sorted as cfgrib sorts them; 0 where the file has no message."""
    places = [
        np.unique([message.header[key] for message in group], return_inverse=True)[1]
        for key in ("time", "step")
    ]
    periods = np.zeros([place.max() + 1 for place in places], np.int64)
    periods[*places] = group[0].period or 0
    return periods
