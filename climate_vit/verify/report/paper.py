"""Tables for a paper, as LaTeX with booktabs and as Markdown."""

import re

import xarray as xr

from climate_vit.charts.figures import pretty_units
from climate_vit.verify.report import tables
from climate_vit.verify.report.leads import cases_word, has_leads
from climate_vit.verify.report.tables import Cell, RowGroup, ScoreTable

# A page holds about this many rows. A longer table is continued in another.
_MOST_ROWS = 40
_LATEX = {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    **{character: f"{{{character}}}" for character in "[]*"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "|": r"\textbar{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "°": r"\textdegree{}",
    "±": r"$\pm$",
}
# What pdfLaTeX cannot set: other scripts than Latin-1, and four of its letters.
_UNPRINTABLE = re.compile(r"[^ -~À-ÿ°±]|[ÐðÞþ]")


def paper_tables(scores: xr.Dataset) -> list[ScoreTable]:
    found = [
        *tables.main_tables(scores),
        *tables.group_tables(scores),
        *tables.event_tables(scores),
        *tables.station_tables(scores),
    ]
    return [table for table in found if table.blocks]


def caption(table: ScoreTable, scores: xr.Dataset) -> str:
    by_lead, cases = ", by lead" if has_leads(scores) else "", cases_word(scores).capitalize()
    sentences = [f"{table.title}{by_lead}. {cases}: {scores.attrs['starts']}."]
    if any(cell.best for block in table.blocks for row in block.rows.values() for cell in row):
        sentences.append("The best is in bold.")
    for blend, system in scores.blend_of.to_series().items():
        if system:
            sentences.append(f"{blend} is {system}, blended with the climatology.")
    seeds = scores.seeds.to_series()
    if groups := [f"{count} of {system}" for system, count in seeds.items() if count > 1]:
        sentences.append(f"Mean ± standard deviation over seeds: {', '.join(groups)}.")
    return " ".join(sentences)


def latex(found: list[ScoreTable], scores: xr.Dataset) -> str:
    parts = [r"% Needs \usepackage{booktabs}."]
    for table in found:
        pages: list[list[RowGroup]] = [[]]
        for block in table.blocks:
            if pages[-1] and sum(len(each.rows) for each in (*pages[-1], block)) > _MOST_ROWS:
                pages.append([])
            pages[-1].append(block)
        parts += [_latex_table(table, blocks, caption(table, scores)) for blocks in pages]
    return "\n\n".join(parts) + "\n"


def _latex_table(table: ScoreTable, blocks: list[RowGroup], text: str) -> str:
    head = [table.kind.capitalize(), "Model", *(lead.replace(" ", r"\,") for lead in table.leads)]
    has_seeds = any(cell.std for block in blocks for row in block.rows.values() for cell in row)
    lines = [
        r"\begin{table}[htbp]",
        r"\centering" + (r"\scriptsize\setlength{\tabcolsep}{3pt}" if has_seeds else r"\small"),
        rf"\caption{{{_escaped(text)}}}",
        rf"\begin{{tabular}}{{ll{'r' * len(table.hours)}}}",
        r"\toprule",
        " & ".join(head) + r" \\",
    ]
    for block in blocks:
        lines.append(r"\midrule")
        units = re.sub(r"\{\*\}\{\*\}(-?\d+)", r"$^{\1}$", _escaped(block.units))
        label = _escaped(block.name) + (f" ({units})" if units else "")
        for system, cells in block.rows.items():
            lines.append(" & ".join([label, _escaped(system), *map(_latex_cell, cells)]) + r" \\")
            label = ""
    return "\n".join([*lines, r"\bottomrule", r"\end{tabular}", r"\end{table}"])


def _latex_cell(cell: Cell) -> str:
    if not cell.value:
        return "--"
    value = cell.value.replace("-", "$-$")
    value = rf"\textbf{{{value}}}" if cell.best else value
    return rf"{value}\,$\pm$\,{cell.std}" if cell.std else value


def _escaped(text: str) -> str:
    text = _UNPRINTABLE.sub(lambda match: f"<U+{ord(match[0]):04X}>", text)
    return "".join(_LATEX.get(character, character) for character in text)


def markdown(found: list[ScoreTable], scores: xr.Dataset) -> str:
    parts = []
    for table in found:
        rows = [
            [table.kind.capitalize(), "Model", *table.leads],
            [":--", ":--", *["--:"] * len(table.hours)],
        ]
        for block in table.blocks:
            label = block.name + (f" ({pretty_units(block.units)})" if block.units else "")
            for system, cells in block.rows.items():
                rows.append(
                    [_markdown_text(label), _markdown_text(system), *map(_markdown_cell, cells)]
                )
                label = ""
        lines = "\n".join(f"| {' | '.join(row)} |" for row in rows)
        parts.append(f"{_markdown_text(caption(table, scores))}\n\n{lines}\n")
    return "\n".join(parts)


def _markdown_cell(cell: Cell) -> str:
    value = f"**{cell.value}**" if cell.best else cell.value or "-"
    return f"{value} ± {cell.std}" if cell.std else value


def _markdown_text(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|$&~])", r"\\\1", " ".join(text.split()))
