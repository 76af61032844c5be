"""The numbers in a table, whatever their decimal mark and marker of missing values."""

import numpy as np
import pandas as pd

from climate_vit.data.readers.tables import Column

_MISSING = (
    r"|mq|m|na|n/a|n\.a\.|#n/a|#[a-z/0]+!|nan|nat|<na>|null|none|missing|[-\u2013\u2014/?.*]+"
)
_SENTINELS = (-99999, -9999.9, -9999, -999.9, -999)
_NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?"
_AMBIGUOUS = r"[-+]?[1-9]\d{0,2}[.,]\d{3}"


def distinct_texts(column: Column, missing: bool = True) -> tuple[pd.Series, np.ndarray]:
    """The distinct cells, and each row's index into them. If `missing`, its markers become ''."""
    places, distinct = pd.factorize(column.cells, use_na_sentinel=False)
    texts = pd.Series(
        ["" if pd.isna(cell) else str(cell).strip() for cell in distinct], dtype=object
    )
    return texts.mask(texts.str.fullmatch(_MISSING, case=False) & missing, ""), places


def decimal_mark(columns: list[Column]) -> str | None:
    """The mark that the cells prove to be decimal. In 1,234 it could as well group thousands."""
    marks = set()
    for column in columns:
        if column.cells.dtype.kind not in "fiu":
            texts = distinct_texts(column)[0]
            if column.heading.meaning not in ("latitude", "longitude"):
                texts = texts[~texts.str.fullmatch(_AMBIGUOUS)]
            marks |= set(texts.str.extract(r"([.,])\d+(?:[eE][-+]?\d+)?$")[0].dropna())
    return marks.pop() if len(marks) == 1 else None


def numbers(column: Column, mark: str | None) -> np.ndarray:
    """NaN where a cell is missing. `mark` is the table's decimal mark, if it has just one."""
    if column.cells.dtype.kind in "fiu":
        values = column.cells.to_numpy(float, na_value=np.nan)
        return np.where(np.isin(values.round(2), _SENTINELS), np.nan, values)
    texts, places = distinct_texts(column)
    texts = texts.str.lower().str.replace("\u2212", "-")
    if column.heading.meaning in ("latitude", "longitude"):
        texts = texts.str.replace(r"^([\d.,]+) ?°? ?[sw]$", r"-\1", regex=True).str.rstrip(" °ne")
    group = {".": ",", ",": r"\.", None: ""}[mark]
    separator = f"[ '\u2019\u00a0\u202f{group}]"
    grouped = texts.str.fullmatch(rf"[-+]?\d{{1,3}}(?:{separator}\d{{3}})+(?:[.,]\d*)?")
    texts = texts.mask(grouped, texts.str.replace(separator, "", regex=True)).str.replace(",", ".")
    wrong = ~(texts.str.fullmatch(_NUMBER) | (texts == "")).to_numpy()
    column.refuse(wrong[places], "is no number. Correct it, or leave the cell empty.")
    values = np.array([float(text or "nan") for text in texts])
    return np.where(np.isin(values, _SENTINELS), np.nan, values)[places]
