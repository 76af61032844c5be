"""The folders that `plot`, `points` and `track` write."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

import pandas as pd

from climate_vit.outputs import require_vacant, staged
from climate_vit.report.csv_files import inert


def vacant_folder(
    out: str | os.PathLike[str] | None, overwrite: bool, patterns: Sequence[str]
) -> Path | None:
    """A folder may be replaced only if all its files fit the patterns of this command's own."""
    if out is None:
        return None

    def is_ours(folder: Path) -> bool:
        names = (path.name for path in folder.iterdir() if path.name != ".DS_Store")
        return all(any(fnmatch(name, pattern) for pattern in patterns) for name in names)

    require_vacant(Path(out).expanduser(), overwrite, is_ours)
    return Path(out).expanduser()


@contextmanager
def staged_folder(out: Path) -> Iterator[Path]:
    with staged(out) as stage:
        stage.mkdir()
        yield stage


def write_table(table: pd.DataFrame, path: Path) -> None:
    """As CSV, with times in ISO 8601, and names that a spreadsheet takes as text."""
    columns: dict[str, Any] = {}
    for name in table.columns.intersection(["name", "variable", "units"]):
        columns[name] = table[name].map({text: inert(text) for text in table[name].unique()})
    for name in table.columns.intersection(["start", "valid_time"]):
        times = table[name].dropna().unique()
        columns[name] = table[name].map({time: time.isoformat() for time in times})
    if "lead_hours" in table:
        columns["lead_hours"] = table.lead_hours.map("{:.10g}".format, na_action="ignore")
    if "whole_day" in table:
        columns["whole_day"] = table.whole_day.map({True: "true", False: "false"})
    table.assign(**columns).to_csv(path, index=False, lineterminator="\n")
