"""Tables of text, as people and spreadsheets save them: with any delimiter, titles and comments."""

import csv
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import IO, NamedTuple

import fsspec
import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from climate_vit.errors import InputError

_MOST_TITLE_LINES = 200
_DELIMITERS = ",;\t|"


@dataclass(frozen=True)
class Heading:
    """A column's heading, and what it means.

    meaning: a role in the table, such as `time`, or a channel's name
    rank: of two columns with the same meaning, the one with the lower rank is read
    """

    text: str
    meaning: str
    unit: str = ""
    rank: int = 0

    @property
    def stem(self) -> str:
        return re.split(r"[(\[]", self.text)[0].strip()


@dataclass(frozen=True)
class Column:
    """A column of the table that `label` names.

    cells: texts or, where the file has types, numbers or dates
    place: what their index counts, for messages
    """

    heading: Heading
    cells: pd.Series
    label: str
    place: str = "line"

    def refuse(self, wrong: ArrayLike, cause: str) -> None:
        """Raise an error about the first cell that `wrong` marks, if there is one."""
        for row in np.flatnonzero(wrong)[:1]:
            raise InputError(
                f"{self.label}, {self.place} {self.cells.index[row]}: "
                f"'{str(self.cells.iloc[row]).strip()[:60]}' in the column '{self.heading.text}' "
                f"{cause}"
            )


class SplitLine(NamedTuple):
    """A line that may be the header: the number of lines above it, and its cells."""

    above: int
    delimiter: str
    cells: list[str]


def read_rows(
    path: Path, find_header: Callable[[list[SplitLine]], SplitLine]
) -> tuple[list[str], pd.DataFrame]:
    """The header's names, and the rows of text under it, indexed by their line.

    `find_header` chooses among the first lines, each split at every delimiter that it holds.
    """
    try:
        with _opened(path) as file:
            above, delimiter, texts = find_header(_split(islice(file, _MOST_TITLE_LINES)))
        with _opened(path) as file:
            for _ in range(above):
                file.readline()
            # The header is read as a row, and one spare column takes a delimiter at a row's end.
            rows = pd.read_csv(
                file,
                sep=delimiter,
                header=None,
                names=range(len(texts) + 1),
                dtype="category",
                na_filter=False,
                skip_blank_lines=False,
                skipinitialspace=True,
            )
    except (OSError, EOFError, ValueError, csv.Error) as error:
        if isinstance(error, InputError):
            raise
        raise InputError(f"Cannot read {path} as a table: {str(error).strip()}") from error
    rows.index += above + 1
    blank = np.stack([_matches(rows[n], "") for n in rows.columns], 1)
    if not blank[:, -1].all():
        raise InputError(
            f"{path}, line {rows.index[~blank[:, -1]][0]} has more cells than the header has "
            f"names. Put quotes round a cell that holds '{delimiter}'."
        )
    headers = np.all([_matches(rows[n], text.strip()) for n, text in enumerate(texts)], 0)
    headers[0] = True
    return texts, rows[~(blank.all(1) | headers | _matches(rows[0], "#", prefix=True))]


def _opened(path: Path) -> IO[str]:
    return fsspec.filesystem("file").open(
        str(path), "rt", compression="infer", encoding="utf-8-sig", errors="replace"
    )


def _split(lines: Iterable[str]) -> list[SplitLine]:
    return [
        SplitLine(number, mark, next(csv.reader([line], delimiter=mark, skipinitialspace=True)))
        for number, line in enumerate(lines)
        for mark in _DELIMITERS
        if mark in line
    ]


def _matches(cells: pd.Series, text: str, prefix: bool = False) -> np.ndarray:
    distinct = cells.cat.categories.astype(str).str.strip()
    found = distinct.str.startswith(text) if prefix else distinct == text
    # The code -1 is a cell that a short row lacks.
    return np.append(found, text == "")[cells.cat.codes.to_numpy()]
