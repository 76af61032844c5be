"""What `evaluate` prints: the main tables, then the verdict."""

import xarray as xr

from climate_vit.errors import listing
from climate_vit.origin import Origin
from climate_vit.verify.report import tables
from climate_vit.verify.report.leads import cases_word
from climate_vit.verify.report.tables import Cell, ScoreTable
from climate_vit.verify.report.verdicts import Verdict, against_baselines, against_forecasts


def summary(scores: xr.Dataset) -> str:
    main = tables.main_tables(scores)
    others = [*main[1:], *tables.group_tables(scores), *tables.event_tables(scores)]
    parts = [_table(table, scores) for table in main[:1]]
    parts += [_table(table) for table in (*others, *tables.station_tables(scores))]
    if "station_counts" in scores:
        counts = scores.station_counts.to_series()
        parts[-1] += "\n" + "; ".join(f"{fate}: {count:,}" for fate, count in counts.items())
    if len(scores.attrs["forecasts"].splitlines()) > 1:
        parts.append(
            "\n".join(line.split(";")[0] for line in scores.attrs["forecasts"].split("\n"))
        )
    name, origin = scores.system.values[0], Origin.of(scores.attrs)
    if verdicts := against_forecasts(scores):
        parts.append(_verdicts(origin.titled(f"'{name}' against the other forecasts"), verdicts))
    if verdicts := against_baselines(scores):
        title = origin.titled(f"'{name}' against the baselines")
        parts.append(_verdicts(title, verdicts, "Strongest"))
    return "\n\n".join(parts)


def _table(table: ScoreTable, counted: xr.Dataset | None = None) -> str:
    """A table as aligned text. A last row counts the starts of the scores `counted`."""
    rows = [[table.kind, "units", "model", *table.leads]]
    for block in table.blocks:
        rows += [
            [block.name, block.units, name, *map(_cell, row)] for name, row in block.rows.items()
        ]
    if counted is not None:
        starts = counted.rmse_starts.isel(model=0).sel(region="all", lead_hours=table.hours)
        rows.append([cases_word(counted), "", "", *map(str, starts.max("variable").values)])
    if not any(block.units for block in table.blocks):
        rows = [[row[0], *row[2:]] for row in rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    texts = len(widths) - len(table.hours)
    lines = [
        "  ".join(
            cell.ljust(width) if place < texts else cell.rjust(width)
            for place, (cell, width) in enumerate(zip(row, widths, strict=True))
        )
        for row in rows
    ]
    more = [f"and {table.omitted} more in the files"] if table.omitted else []
    return "\n".join([table.title, *lines, *more])


def _cell(cell: Cell) -> str:
    return f"{cell.value} ± {cell.std}" if cell.std else cell.value or "-"


def _verdicts(title: str, verdicts: list[Verdict], against: str = "") -> str:
    """The verdicts for the first channels, and the names of the others that have a loss."""
    shown = tables.first_few(list(dict.fromkeys(verdict.channel for verdict in verdicts)))
    lines = [title]
    for verdict in verdicts:
        if verdict.channel in shown:
            rival = f" {against}: {verdict.against}." if against else ""
            lines.append(f"{verdict.channel}, {verdict.metric}: {verdict.summary}")
            lines += [f"  {line}" for line in (verdict.text + rival, *verdict.remarks)]
    others = {verdict.channel for verdict in verdicts} - set(shown)
    if others:
        losing = dict.fromkeys(v.channel for v in verdicts if v.loses and v.channel in others)
        where = f"somewhere in {listing(losing, 100)}" if losing else "in none"
        lines.append(f"Of the {len(others)} other channels, it loses {where}.")
    return "\n".join(lines)
