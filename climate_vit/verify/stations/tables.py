"""Station tables as weather services and spreadsheets write them."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from climate_vit.console import format_bytes
from climate_vit.data.readers.tables import Column, Heading, SplitLine, read_rows
from climate_vit.errors import InputError, listing
from climate_vit.verify.stations.headings import ROLES, read_heading

MOST_BYTES = 2 * 10**9


@dataclass(frozen=True)
class StationTable:
    """The columns of one station file, data frame or dataset."""

    label: str
    columns: list[Column]

    def all_of(self, meaning: str) -> list[Column]:
        return [each for each in self.columns if each.heading.meaning == meaning]

    def column(self, meaning: str) -> Column | None:
        found = sorted(self.all_of(meaning), key=lambda each: each.heading.rank)
        if len(found) > 1 and found[0].heading.rank == found[1].heading.rank:
            raise InputError(
                f"{self.label}: the columns {listing(each.heading.text for each in found)} all "
                f"stand for {meaning}. Remove or rename all but one."
            )
        return found[0] if found else None

    def where(self, rows: np.ndarray) -> "StationTable":
        return StationTable(
            self.label, [replace(each, cells=each.cells[rows]) for each in self.columns]
        )

    @property
    def headings(self) -> str:
        return listing((each.heading.text for each in self.columns), 30)


def table_of_frame(frame: pd.DataFrame, label: str, rename: dict[str, str]) -> StationTable:
    frame = frame.reset_index(drop=not any(frame.index.names))
    return StationTable(
        label,
        [Column(read_heading(str(n), rename), cells, label, "row") for n, cells in frame.items()],
    )


def read_table(path: Path, rename: dict[str, str]) -> StationTable:
    if path.stat().st_size > MOST_BYTES:
        raise InputError(f"{path} is over {format_bytes(MOST_BYTES)}. Keep the times you score.")
    texts, rows = read_rows(path, lambda lines: _header(lines, path, rename))
    headings = [read_heading(text, rename) for text in texts]
    if len(rows) and _are_units(first := [str(cell).strip() for cell in rows.iloc[0]], headings):
        headings = [
            replace(each, unit=each.unit or unit.strip("[]()").strip("-"))
            for each, unit in zip(headings, first, strict=False)
        ]
        rows = rows.iloc[1:]
    columns = [Column(each, rows[n], str(path)) for n, each in enumerate(headings) if each.text]
    return StationTable(str(path), columns)


def _header(lines: list[SplitLine], path: Path, rename: dict[str, str]) -> SplitLine:
    """The line that names the most of `ROLES`."""

    def roles(cells: list[str]) -> int:
        return len({read_heading(cell[:200], rename).meaning for cell in cells} & ROLES)

    best = max(lines, key=lambda line: roles(line.cells), default=None)
    if best is None or roles(best.cells) < 2:
        raise InputError(
            f"{path} has no header that names a station and a time or position. Save it as UTF-8 "
            "CSV with the columns station,time,latitude,longitude and one for each channel, or "
            "name yours, as in data.rename.COLUMN=station."
        )
    return best


def _are_units(cells: list[str], headings: list[Heading]) -> bool:
    """A row of units under the header has no number for its time or position."""
    placed = [
        cell
        for cell, heading in zip(cells, headings, strict=False)
        if heading.meaning in ROLES - {"station", "zone", "unit"}
    ]
    numbers = pd.to_numeric(pd.Series(cells).str.replace(",", "."), errors="coerce")
    has_digits = any(character.isdigit() for cell in placed for character in cell)
    return not has_digits and bool((numbers.isna() | (numbers == 1)).all())
