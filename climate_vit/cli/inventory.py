"""The report of `inspect`, as text."""

from collections.abc import Iterator
from typing import Any

from climate_vit.errors import listing


def inventory(report: dict[str, Any]) -> str:
    simulated = ", simulated" if report["simulated"] else ""
    lines = [f"{listing(report['data'], 3)}: {report['files']:,} file(s){simulated}"]
    for group in report["groups"]:
        lines += ["", *_group(group)]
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


def _group(group: dict[str, Any]) -> Iterator[str]:
    grid, gaps = group["grid"], group["gaps"]
    yield f"Grid      {grid['text']}, {'round the globe' if grid['periodic'] else 'regional'}"
    yield f"Period    {group['period']}: {group['times']:,} times, {group['calendar']} calendar"
    yield f"Step      {group['step'] or 'none'}"
    missing = f"{len(gaps)}, of {group['missing_times']:,} missing times: {listing(gaps, 10)}"
    yield f"Gaps      {missing if gaps else 'none'}"
    if group["times_checked"] < group["times"]:
        yield f"Checked   the values of {group['times_checked']:,} times; --full checks all"
    yield "Channels"
    width = max(len(channel["name"]) for channel in group["channels"])
    for channel in group["channels"]:
        mean = "" if channel.get("mean") is None else f"mean {channel['mean']:.6g}"
        share = channel.get("masked_share")
        masked = f", {share:.0%} masked" if share and mean else ""
        yield f"  {channel['name']:<{width}}  {channel['units']:<12}  {mean}{masked}".rstrip()
