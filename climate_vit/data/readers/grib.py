"""A GRIB file as datasets, through cfgrib: one for each group of messages that fit together."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import xarray as xr
from cfgrib import cfmessage, dataset, messages
from cfgrib.xarray_plugin import ECCODES_LOCK, CfGribDataStore

from climate_vit.data import cache
from climate_vit.data.conventions.spellings import (
    AT_HEIGHT,
    HAS_MESSAGE,
    MONTHLY_MEAN_STEP_TYPES,
    PACKING,
    STATED_PERIODS,
    SYNOPTIC_MEAN_STEP_TYPES,
    USUAL_LEVEL_TYPES,
    Kind,
    variable_named,
)
from climate_vit.data.readers.grib_grids import PLANE_GRID_TYPES, on_plane
from climate_vit.data.readers.own_grib import Provenance
from climate_vit.data.readers.sources import Source
from climate_vit.errors import InputError
from climate_vit.outputs import staged
from climate_vit.outputs.grib_provenance import LOCAL_SECTION_NUMBER
from climate_vit.times import DAY, HOUR, MONTH, YEAR, Calendar

_MORE_KEYS = (
    *("startStep:int", "endStep:int", "stepUnits:int", "cfVarName", "shortName"),
    *("bitsPerValue", "binaryScaleFactor", "decimalScaleFactor"),
)
_LOCAL_KEY = "grib2LocalSectionNumber"
_KEYS = sorted({*dataset.compute_index_keys(), *_MORE_KEYS, _LOCAL_KEY})
# What cfgrib demands to be the same throughout a dataset.
_SHARED_KEYS = (*dataset.GLOBAL_ATTRIBUTES_KEYS, *dataset.DATA_ATTRIBUTES_KEYS, "md5GridSection")
_PLACE_KEYS = ("time", "step", "number", "level:float", "directionNumber", "frequencyNumber")
_FORECAST_TYPES = ("fc", "cf", "pf")
# Flags of a scanning mode (WMO code table 3.4). The last three shift rows by half a cell.
_BY_COLUMN, _ALTERNATING, _STAGGERED = 32, 16, 8 | 4 | 2
_column_orders: dict[str, np.ndarray] = {}  # by the checksum of each grid


class _Message(NamedTuple):
    header: dict[str, Any]
    offset: Any
    whole_months: int = 0
    provenance: Provenance | None = None  # of a message that climate-vit wrote

    @property
    def name(self) -> str:
        name = self.header["cfVarName"]
        return str(self.header["shortName"] if name in ("unknown", "undef") else name)

    @property
    def period(self) -> int | None:
        """The seconds that an accumulation covers; None for other fields."""
        if self.header["stepType"] != "accum":
            return None
        return self.whole_months * MONTH or self.interval

    @property
    def interval(self) -> int | None:
        """The seconds between its first and last step."""
        header = self.header
        if "undef" in (header["startStep:int"], header["step"]):
            return None
        unit = cfmessage.GRIB_STEP_UNITS_TO_SECONDS[header["stepUnits:int"]]
        # ECMWF's GRIB 1 gives an accumulation since the start by its end alone.
        steps = header["endStep:int"] - header["startStep:int"] or header["endStep:int"]
        return int(steps * unit)

    @property
    def packing(self) -> float:
        """The distance between neighbouring values that it can hold."""
        bits, binary, decimal = (self.header[key] for key in _MORE_KEYS[-3:])
        if not bits or "undef" in (bits, binary, decimal):
            return 0.0
        return float(2.0**binary / 10.0**decimal)


def _values_in_rows(adapter: messages.ComputedKeysAdapter) -> np.ndarray:
    """A message's values in the order that cfgrib assumes, whatever the scanning mode."""
    message = adapter.context
    values, mode = message["values"], message["scanningMode"]
    if message["edition"] == 1:
        mode &= ~(_ALTERNATING | _STAGGERED)
    if mode & _STAGGERED:
        raise InputError(
            f"{message['shortName']} lies on a staggered GRIB grid (scanning mode {mode}). "
            "Convert it to a regular latitude-longitude grid first."
        )
    is_plane = message["gridType"] in PLANE_GRID_TYPES
    if not (is_plane or message["gridType"] in dataset.GRID_TYPES_DIMENSION_COORDS):
        return np.asarray(values)
    rows, columns = message["Ny"], message["Nx"]
    lines = np.array(values).reshape((columns, rows) if mode & _BY_COLUMN else (rows, columns))
    if mode & _ALTERNATING:
        lines[1::2] = lines[1::2, ::-1]
    lines = lines.T if mode & _BY_COLUMN else lines
    if is_plane:
        return np.asarray(lines.ravel())
    # Latitudes come in the order of the scan. Longitudes are sorted, even across the meridian.
    if (grid := message["md5GridSection"]) not in _column_orders:
        longitudes = np.atleast_1d(message["longitudes"])
        scanned = longitudes[::rows] if mode & _BY_COLUMN else longitudes[:columns]
        _column_orders[grid] = np.argsort(scanned, kind="stable")
    return np.asarray(lines.take(_column_orders[grid], axis=1).ravel())


# A getter and a setter for each key. To cfgrib, a plane is a regular grid whose axes count cells.
_COMPUTED = {"values": (_values_in_rows, None), "alternativeRowScanning": (lambda _: 0, None)}
_AS_REGULAR = {
    "gridType": (lambda _: "regular_ll", None),
    "distinctLatitudes": (lambda message: np.arange(message["Ny"]), None),
    "distinctLongitudes": (lambda message: np.arange(message["Nx"]), None),
}


class _MessageIndex(messages.FileIndex):  # type: ignore[misc]
    def get_field(self, message_id: Any) -> messages.ComputedKeysAdapter:
        message = self.fieldset[message_id]
        is_plane = message["gridType"] in PLANE_GRID_TYPES
        return messages.ComputedKeysAdapter(message, _COMPUTED | (_AS_REGULAR if is_plane else {}))


class _Store(CfGribDataStore):  # type: ignore[misc]
    """One group of messages as a store. cfgrib's own would read the whole index again."""

    def __init__(self, path: str, group: list[_Message]) -> None:
        entries = [(tuple(m.header[key] for key in _KEYS), [m.offset]) for m in group]
        index = _MessageIndex(messages.FileStream(path, "raise"), _KEYS, {}, entries)
        # Other users of cfgrib share its cache of grids, which must not hold a plane's counts.
        is_cached = group[0].header["gridType"] not in PLANE_GRID_TYPES
        self.ds = dataset.open_from_index(index, errors="raise", cache_geo_coords=is_cached)
        self.lock = ECCODES_LOCK
        # Caveats arise while a forecast is written, so its last message has them all.
        if provenance := group[-1].provenance:
            provenance.describe(self.ds)


def open_grib(source: Source, **decoding: Any) -> tuple[list[xr.Dataset], list[str]]:
    """The datasets, and the names of the fields on odd levels, which are not opened."""
    usable, odd = _sort_out(_index(source))
    datasets = []
    for group in _groups(_without_false_leads(usable)):
        opened = xr.open_dataset(_Store(source.location, group), engine="store", **decoding)
        if group[0].header["gridType"] in PLANE_GRID_TYPES:
            first = messages.FileStream(source.location, "raise")[group[0].offset]
            opened = on_plane(opened, first, source.label)
        for variable in opened.values():
            variable.encoding[PACKING] = max(message.packing for message in group)
            variable.encoding[HAS_MESSAGE] = has_message = _has_message(group)
            if (period := group[0].period) is not None:
                variable.encoding[STATED_PERIODS] = period * has_message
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
    found = [
        _Message(dict(zip(_KEYS, map(_hashable, values), strict=True)), _hashable(offset))
        for values, offsets in rows
        for offset in offsets
    ]
    with open(source.location, "rb") as file:
        return [
            message._replace(provenance=Provenance.at(file, message.offset))
            if message.header[_LOCAL_KEY] == LOCAL_SECTION_NUMBER
            else message
            for message in found
        ]


def _hashable(value: Any) -> Any:
    return tuple(value) if isinstance(value, list) else value


def _sort_out(found: list[_Message]) -> tuple[list[_Message], list[str]]:
    """The usable messages, and the names of the others.

    A name stands for one field: that on its usual levels, and instantaneous rather than averaged.
    """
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


def _without_false_leads(found: list[_Message]) -> Iterator[_Message]:
    """The messages, with no lead for a day's or month's statistic, whose steps only span it."""
    forms: dict[tuple[str, str], list[_Message]] = defaultdict(list)
    for message in found:
        forms[message.name, message.header["stepType"]].append(message)
    for (_, step_type), group in forms.items():
        if step_type == "instant" or any(m.interval is None or m.provenance for m in group):
            yield from group
        elif step_type in MONTHLY_MEAN_STEP_TYPES | SYNOPTIC_MEAN_STEP_TYPES:
            for message in group:
                valid = message.header["time"] + round(message.header["step"] * HOUR)
                yield message._replace(header=message.header | {"time": valid, "step": 0.0})
        elif _are_calendar_statistics(group):
            for message in group:
                header = message.header | {"step": 0.0}
                yield _Message(header, message.offset, _whole_months(message))
        else:
            yield from group


def _whole_months(message: _Message) -> int:
    """1 or 12 if it covers the month or the year that begins at its reference time; else 0."""
    _, into_month = Calendar().months(np.array([message.header["time"]]))
    length = message.interval or 0
    if into_month[0] or message.header["startStep:int"]:
        return 0
    return 1 if 27 * DAY < length <= 31 * DAY else 12 if YEAR <= length <= 366 * DAY else 0


def _are_calendar_statistics(group: list[_Message]) -> bool:
    """Whether each reference time has one message, over its month or (if no sum) its day."""
    starts = {message.header["time"] for message in group}
    if len({(message.header["time"], message.header["step"]) for message in group}) > len(starts):
        return False
    is_accumulation = group[0].header["stepType"] == "accum"
    is_forecast = group[0].header["dataType"] in _FORECAST_TYPES
    if all(map(_whole_months, group)):
        # A file with one step of a long forecast looks the same.
        return len(starts) > 1 or not (is_accumulation and is_forecast)
    is_daily = all(m.interval == DAY and not m.header["startStep:int"] for m in group)
    return is_daily and not (is_accumulation or is_forecast)


def _groups(found: Iterable[_Message]) -> Iterator[list[_Message]]:
    """The messages that fit one dataset. A duplicate starts another, so that both are compared."""
    groups: dict[tuple[Any, ...], list[_Message]] = defaultdict(list)
    copies: dict[tuple[Any, ...], int] = defaultdict(int)
    for message in found:
        shared = (message.period, message.provenance, *map(message.header.get, _SHARED_KEYS))
        place = (*shared, *(message.header.get(key) for key in _PLACE_KEYS))
        groups[*shared, copies[place]].append(message)
        copies[place] += 1
    return iter(groups.values())


def _has_message(group: list[_Message]) -> np.ndarray:
    """(time, step): where there is a message, in cfgrib's order. It fills the rest with NaN."""
    places = [
        np.unique([message.header[key] for message in group], return_inverse=True)[1]
        for key in ("time", "step")
    ]
    present = np.zeros([place.max() + 1 for place in places], bool)
    present[*places] = True
    return present
