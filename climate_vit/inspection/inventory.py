"""What a set of files holds, what reading does to it, and what is wrong with it."""

import re
import shlex
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from typing import Any

import numpy as np

from climate_vit.channels import Channel
from climate_vit.data import cache
from climate_vit.data.assembly.conversions import conversions_of
from climate_vit.data.assembly.dataset import GriddedDataset
from climate_vit.data.assembly.splits import split_dataset
from climate_vit.data.assembly.start_times import complete_starts, gaps
from climate_vit.data.audit.placement import UNAUDITED
from climate_vit.data.prepared.summary import summarise
from climate_vit.data.readers.catalogue import Catalogue, open_catalogue
from climate_vit.errors import InputError, listing
from climate_vit.grid import ProjectedGrid
from climate_vit.options import FLAG
from climate_vit.privacy import without_credentials
from climate_vit.read_options import ReadOptions

SAMPLE_BYTES = 2 * 10**9
_REMOTE_SAMPLE_BYTES = 10**8
_STRETCHES = 8


def take_inventory(paths: Sequence[str], read_options: ReadOptions, full: bool) -> dict[str, Any]:
    """The report as plain data. Channels on one grid and time axis form a group."""
    catalogue = open_catalogue(paths, read_options).in_equal_months()
    catalogue.require_members(read_options.member)
    errors: dict[str, None] = {}
    datasets = _groups(catalogue, errors)
    groups = [_describe(dataset, full, errors) for dataset in datasets]
    warnings = [warning for group in groups for warning in group.pop("warnings")]
    main = max(datasets, key=lambda each: len(each.times) * len(each.channels), default=None)
    if main:
        try:
            main.read_statics()
        except InputError as error:
            errors[str(error)] = None
    public = [without_credentials(path) for path in paths]
    command, obstacle = _train_command(public, main) if main else (None, None)
    return {
        "data": public,
        "files": len(
            {f.source for f in catalogue.fields} | {s.source for s in catalogue.all_series}
        ),
        "simulated": catalogue.simulated,
        "groups": groups,
        "statics": [{"name": c.name, "units": c.units} for c in catalogue.statics],
        "series": [_series(catalogue, channel) for channel in catalogue.series],
        "passed_over": list(catalogue.passed_over),
        "conversions": conversions_of(catalogue),
        "warnings": warnings if read_options.is_audited else [*warnings, UNAUDITED],
        "errors": list(errors),
        "train_command": None if errors else command,
        "cannot_train": obstacle,
    }


def _series(catalogue: Catalogue, channel: Channel) -> dict[str, Any]:
    parts = [each for each in catalogue.all_series if each.channel.name == channel.name]
    times = np.unique(np.concatenate([part.times for part in parts]))
    period = str(parts[0].calendar.between(times[0], times[-1]))
    return {"name": channel.name, "units": channel.units, "period": period, "times": len(times)}


def _groups(catalogue: Catalogue, errors: dict[str, None]) -> list[GriddedDataset]:
    """A dataset for each set of channels that share their grid and times."""
    by_variable: dict[str, list[Channel]] = defaultdict(list)
    for channel in catalogue.channels:
        by_variable[channel.variable].append(channel)
    pending = list(by_variable.values())
    alike: dict[Any, list[Any]] = defaultdict(list)
    while pending:
        channels = pending.pop(0)
        try:
            dataset = GriddedDataset(catalogue, channels)
        except InputError as error:
            errors[str(error)] = None
            continue
        if len(dataset.times) < len(dataset.all_times) and len(channels) > 1:
            pending += [[channel] for channel in channels]
        else:
            alike[str(dataset.grid), dataset.calendar, cache.key(dataset.times.tobytes())] += (
                channels
            )
    groups = list(alike.values())
    # Accumulations join the other channels even if they lack the first time, or have more times.
    for group in [each for each in groups if all(catalogue.accumulation_of(c.name) for c in each)]:
        hosts = [
            each for each in groups if each is not group and _share_times(catalogue, group, each)
        ]
        if hosts:
            hosts[0] += group
            groups.remove(group)
    return [GriddedDataset(catalogue, sorted(group, key=lambda c: c.order)) for group in groups]


def _share_times(catalogue: Catalogue, sums: list[Channel], others: list[Channel]) -> bool:
    """Whether the accumulations exist at every time of the other channels but the first."""
    own, theirs = GriddedDataset(catalogue, sums), GriddedDataset(catalogue, others)
    same_place = own.grid.matches(theirs.grid) and own.calendar == theirs.calendar
    return same_place and len(theirs.times) > 1 and bool(own.holds(theirs.times[1:]).all())


def _describe(dataset: GriddedDataset, full: bool, errors: dict[str, None]) -> dict[str, Any]:
    grid, calendar, times = dataset.grid, dataset.calendar, _sample(dataset, full)
    channels = [
        {"name": c.name, "variable": c.variable, "level": c.level, "units": c.units}
        for c in dataset.channels
    ]
    warnings = []
    try:
        chunk = max(field.chunk("time") for field in dataset.fields)
        summary = summarise(
            dataset,
            times,
            np.ones(len(times), bool),
            lambda rows, columns: dataset.read(times[rows], columns),
            chunk,
        )
    except InputError as error:
        errors[str(error)] = None
    else:
        warnings = summary.findings + summary.misplacements
        if summary.refusal:
            errors[summary.refusal] = None
        for channel, mean in zip(channels, summary.statistics.mean, strict=True):
            present = mean[np.isfinite(mean)]
            channel["mean"] = float(present.mean()) if present.size else None
            channel["masked_share"] = 1 - present.size / mean.size
    missing = gaps(dataset.times, dataset.step) if dataset.step else []
    return {
        "grid": {
            "text": str(grid),
            "shape": grid.shape,
            "latitude": [grid.extent.south, grid.extent.north],
            "longitude": [grid.extent.west, grid.extent.east],
            "periodic": grid.periodic,
            "projection": grid.projection.attributes if isinstance(grid, ProjectedGrid) else None,
        },
        "calendar": calendar.name,
        "step": dataset.step and calendar.format_step(dataset.step),
        "period": str(calendar.between(*dataset.times[[0, -1]])) if len(dataset.times) else None,
        "times": len(dataset.times),
        "times_checked": len(times),
        "gaps": [str(calendar.between(*gap)) for gap in missing],
        "missing_times": sum((last - first) // (dataset.step or 1) + 1 for first, last in missing),
        "channels": channels,
        "warnings": warnings + dataset.period_notes(dataset.step or 0),
    }


def _sample(dataset: GriddedDataset, full: bool) -> np.ndarray:
    """All times, or stretches spread over a dataset that is too large to read in passing."""
    remote = any(field.is_remote for field in dataset.fields)
    cells = sum(len(f.naming.channels) * f.axes.layout.grid.size for f in dataset.fields[:1])
    per_time = 4 * max(cells, len(dataset.channels) * dataset.fields[0].axes.layout.grid.size)
    count = max((_REMOTE_SAMPLE_BYTES if remote else SAMPLE_BYTES) // per_time, 1)
    if full or count >= len(dataset.times):
        return dataset.times
    if remote or count < 3 * _STRETCHES:
        return dataset.times[-count:]
    length = count // _STRETCHES
    firsts = np.linspace(0, len(dataset.times) - length, _STRETCHES).astype(int)
    return np.unique(dataset.times[firsts[:, None] + np.arange(length)])


def _train_command(paths: Sequence[str], dataset: GriddedDataset) -> tuple[str | None, str | None]:
    """A command that would work, or why none would."""
    catalogue = dataset.catalogue
    if dataset.step is None:
        return None, "the data has a single time."
    try:
        periods = split_dataset(dataset, {})
    except InputError as error:
        return None, str(error)
    for name in ("train", "val"):
        times = dataset.times[periods[name].holds(dataset.times)]
        if not len(complete_starts(times, dataset.step, 2, 1)):
            return None, f"data.{name}={periods[name]} would hold no three times in a row."
    keys = []
    if len(dataset.channels) < len(catalogue.channels):
        keys.append(f"data.variables=[{','.join(_quoted(c.name) for c in dataset.channels)}]")
    for key, value in asdict(catalogue.read_options).items():
        if isinstance(value, dict):
            keys += [f"data.{key}.{name}={entry}" for name, entry in value.items()]
        elif value is not None and key != "equal_months":
            keys.append(f"data.{key}={value}")
    keys += [f"data.{name}={period}" for name, period in periods.items()]
    places = [f"./{path}" if path.startswith("-") else path for path in paths]
    return shlex.join(["climate-vit", "train", *places, *keys, "--out", "runs/first"]), None


def _quoted(name: str) -> str:
    return name if re.fullmatch(r"\w+", name, re.ASCII) else repr(name)


def inventory_text(report: dict[str, Any]) -> str:
    simulated = ", simulated" if report["simulated"] else ""
    lines = [f"{listing(report['data'], 3)}: {report['files']:,} file(s){simulated}"]
    for group in report["groups"]:
        lines += ["", *_group_lines(group)]
    sections = {
        "Static fields": [f"{static['name']} ({static['units']})" for static in report["statics"]],
        "Series with no map, read when named in data.forcings": [
            f"{each['name']} ({each['units']}): {each['times']:,} times in {each['period']}"
            for each in report["series"]
        ],
        "Passed over": report["passed_over"],
        "Conversions": report["conversions"],
        "Warnings": report["warnings"],
        "To train": [report["train_command"]] if report["train_command"] else [],
        "Cannot train": [report["cannot_train"]] if report["cannot_train"] else [],
    }
    for title, entries in sections.items():
        if entries:
            lines += ["", f"{title}:", *(f"  {entry}" for entry in entries)]
    return "\n".join(lines)


def _group_lines(group: dict[str, Any]) -> Iterator[str]:
    grid, gaps = group["grid"], group["gaps"]
    yield f"Grid      {grid['text']}, {'round the globe' if grid['periodic'] else 'regional'}"
    yield f"Period    {group['period']}: {group['times']:,} times, {group['calendar']} calendar"
    yield f"Step      {group['step'] or 'none'}"
    missing = f"{len(gaps)}, of {group['missing_times']:,} missing times: {listing(gaps, 10)}"
    yield f"Gaps      {missing if gaps else 'none'}"
    if group["times_checked"] < group["times"]:
        yield f"Checked   the values of {group['times_checked']:,} times; {FLAG.full} checks all"
    yield "Channels"
    width = max(len(channel["name"]) for channel in group["channels"])
    for channel in group["channels"]:
        mean = "" if channel.get("mean") is None else f"mean {channel['mean']:.6g}"
        share = channel.get("masked_share")
        masked = f", {share:.0%} masked" if share and mean else ""
        yield f"  {channel['name']:<{width}}  {channel['units']:<12}  {mean}{masked}".rstrip()
