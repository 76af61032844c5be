"""A data set of anemoi-datasets, as ordinary datasets of maps.

Its Zarr store has one array, `data`, on (date, variable, member, cell). The other arrays and the
group's attributes say what lies along each axis.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr
import zarr

from climate_vit.data.readers.anemoi_cells import arranged
from climate_vit.data.readers.anemoi_values import StoredValues
from climate_vit.data.readers.anemoi_variables import AnemoiVariable, variables_in
from climate_vit.data.readers.lazy_variables import lazy_variable
from climate_vit.data.readers.local_store import lacking_chunks
from climate_vit.data.readers.sources import Source
from climate_vit.errors import InputError

_CELL = "cell"
# Where `create`, its older versions and `copy` mark each part that they have written.
_PROGRESS = ("_build/flags", "_build_flags", "_copy")


def is_anemoi(group: zarr.Group) -> bool:
    return bool({"variables", "name_to_index"} & group.attrs.keys()) and "data" in group


def open_anemoi(group: zarr.Group, source: Source) -> tuple[Source, list[xr.Dataset], list[str]]:
    """The source as it is best read, its datasets, and the variables that are passed over."""
    _require_gridded(group, source.label)
    _require_finished(group, source)
    data, attrs, dates = _array(group, "data"), group.attrs.asdict(), _values(group, "dates")
    missing = np.array(attrs.get("missing_dates") or [], "datetime64[s]")
    present = np.flatnonzero(~np.isin(dates, missing))
    variables, passed_over = variables_in(attrs)
    latitude, longitude = (_values(group, name, name[:-1]) for name in ("latitudes", "longitudes"))
    described = len(dates), len(variables) + len(passed_over), len(latitude)
    if (data.shape[0], data.shape[1], data.shape[3]) != described or not len(present):
        raise InputError(
            f"{source.label} describes {described[0]:,} dates ({len(present):,} of them present), "
            f"{described[1]:,} variables and {described[2]:,} cells, but its data has the shape "
            f"{data.shape}. Create it again with `anemoi-datasets create`."
        )
    values = StoredValues(data)
    if len(present) == 1:  # anemoi then calls every field constant, as only the ground's `z` is
        variables = [
            replace(v, is_constant=(v.field_name, v.level) == ("z", None)) for v in variables
        ]
    elif "constant_fields" not in attrs:
        variables = _with_constants_found(variables, values, present)
    on_grid = arranged(latitude, longitude, attrs, _CELL, source.label)
    datasets = [on_grid(each) for each in _datasets(variables, values, dates, present)]
    return replace(source, times_at_once=values.times_at_once), datasets, passed_over


def _array(group: zarr.Group, *names: str) -> "zarr.Array[Any]":
    """The first array of these names that the store has. Early versions spelt some otherwise."""
    for name in names:
        if isinstance(array := group.get(name), zarr.Array):
            return array
    raise ValueError(f"it has no array '{names[0]}'")


def _values(group: zarr.Group, *names: str) -> np.ndarray:
    return np.asarray(_array(group, *names)[:])


def _require_gridded(group: zarr.Group, label: str) -> None:
    layout = group.attrs.get("layout", group.attrs.get("format", "gridded"))
    if layout != "gridded" or _array(group, "data").ndim != 4:
        raise InputError(
            f"{label} is not in anemoi's gridded layout, of dates, variables, members and a list "
            f"of cells{'' if layout == 'gridded' else f', but in the {layout!s:.40} one'}. Give a "
            "gridded data set, or the files that this was made from."
        )


def _require_finished(group: zarr.Group, source: Source) -> None:
    """`create` marks its progress, then adds statistics, and at last removes the marks."""
    marks = [_values(group, name) for name in _PROGRESS if name in group]
    if not (all(each.all() for each in marks) if marks else "mean" in group):
        raise InputError(
            f"{source.label} is unfinished: anemoi-datasets has not written all of its dates. "
            "Let its `create` or `copy` finish, or run it again."
        )
    data = _array(group, "data")
    # Zarr leaves out a chunk that is all fill, so where that is NaN, a lost one is a mere gap.
    if source.format == "zarr" and not np.isnan(data.fill_value or 0):
        absent = len(group.attrs.get("missing_dates") or []) * np.prod(data.cdata_shape[1:])  # type: ignore[arg-type]
        if (lost := lacking_chunks(data) - absent) > 0:
            raise InputError(
                f"{source.label} lacks {lost:,} of its {data.nchunks:,} chunks, which would read "
                "as zeros. Copy the store again."
            )


def _with_constants_found(
    variables: list[AnemoiVariable], values: StoredValues, present: np.ndarray
) -> list[AnemoiVariable]:
    """Older stores list no constant fields. They are those that are the same at three dates."""
    times = np.unique(present[[0, len(present) // 3, -1]])
    single = np.array([each.index for each in variables if each.level is None], int)
    maps = values.read(times, single, np.zeros(1, int))[:, :, 0].swapaxes(0, 1)
    constant = {
        index
        for index, (first, *later) in zip(single.tolist(), maps, strict=True)
        # Rain or snow may be zero everywhere at all three.
        if np.any(first > 0) and all(np.array_equal(first, each, equal_nan=True) for each in later)
    }
    return [replace(v, is_constant=True) if v.index in constant else v for v in variables]


def _datasets(
    variables: list[AnemoiVariable], values: StoredValues, dates: np.ndarray, present: np.ndarray
) -> Iterator[xr.Dataset]:
    """A dataset on the list of cells for each set of fields that share their other axes."""
    by_field = defaultdict(list)
    for each in variables:
        by_field[each.field_name, each.index if each.level is None else None].append(each)
    by_axes: dict[tuple[object, ...], dict[str, list[AnemoiVariable]]] = defaultdict(dict)
    for (name, _), levels in by_field.items():
        axes = levels[0].period, levels[0].members, *(each.level for each in levels)
        # A field that is given twice goes apart, so that the two are compared.
        by_axes[(levels[0].index,) if name in by_axes[axes] else axes][name] = levels
    for fields in by_axes.values():
        maps = {name: _variable(levels, values, present) for name, levels in fields.items()}
        yield xr.Dataset(maps, _coordinates(next(iter(fields.values())), values, dates[present]))


def _variable(
    levels: list[AnemoiVariable], values: StoredValues, present: np.ndarray
) -> xr.Variable:
    """One field on (time, level, number, cell), less the axes that it does not vary along."""
    first, indexes = levels[0], np.array([each.index for each in levels])

    def read(
        time: np.ndarray, level: np.ndarray, member: np.ndarray, cell: np.ndarray
    ) -> np.ndarray:
        return values.read(present[time], indexes[level], member).take(cell, -1)

    shape = len(present), len(levels), *values.data.shape[2:]
    sizes = dict(zip(("time", "level", "number", _CELL), shape, strict=True))
    variable = lazy_variable(sizes, read, first.attributes, {})
    is_static = all(each.is_constant and not each.period for each in levels)
    needless = {"time": is_static, "level": first.level is None}
    needless["number"] = is_static or sizes["number"] == 1
    return variable.isel({dim: 0 for dim, is_needless in needless.items() if is_needless})


def _coordinates(
    levels: list[AnemoiVariable], values: StoredValues, dates: np.ndarray
) -> dict[str, xr.Variable]:
    first, members = levels[0], values.data.shape[2]
    coordinates = {"time": xr.Variable("time", dates)}
    if first.period:
        ends = np.stack([dates - np.timedelta64(first.period, "s"), dates], 1)
        coordinates["time_bounds"] = xr.Variable(("time", "bounds"), ends)
    if first.level is not None:
        coordinates["level"] = xr.Variable("level", [v.level for v in levels], {"units": "hPa"})
    if members > 1:
        numbers = first.members if len(first.members) == members else range(members)
        coordinates["number"] = xr.Variable("number", list(numbers))
    return coordinates
