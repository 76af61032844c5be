"""The look that all figures share."""

import io
import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

# Okabe and Ito's colours, which colour-blind readers can tell apart.
_COLOURS = ("#0072B2", "#D55E00", "#CC79A7", "#56B4E9", "#E69F00", "#882255", "#44AA99")
_RESERVED = {
    "persistence": ("#777777", "--"),
    "climatology": ("#009E73", ":"),
    "climatology_ensemble": ("#009E73", "--"),
    "training_mean": ("#999933", ":"),
    "no_rain": ("#8C6D31", "-."),
    "interpolation": ("#777777", "--"),
    "bias_corrected": ("#999933", ":"),
    "regression": ("#009E73", "-."),
    "pattern_scaling": ("#8C6D31", "--"),
    "damped_persistence": ("#8C6D31", "--"),
    "truth": ("#000000", "-"),
    "analysis": ("#000000", ":"),
}
_SUPERSCRIPTS = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")


@contextmanager
def styled() -> Iterator[None]:
    settings = {
        "font.size": 9,
        "axes.titlesize": 9.5,
        "axes.titley": 1.0,  # searching for a free height is slow
        "axes.spines.top": False,
        "axes.spines.right": False,
        "axes.formatter.useoffset": False,
        "legend.frameon": False,
        "savefig.dpi": 110,
        "pdf.fonttype": 42,
        "ps.fonttype": 42,  # the PDF writer reads this too, and would embed the font twice
        "text.parse_math": False,  # a $ in a user's name is a dollar sign
    }
    with matplotlib.rc_context(settings), warnings.catch_warnings():  # type: ignore[arg-type]
        # This warning would hand a name's control character to the terminal.
        warnings.filterwarnings("ignore", r"Glyph (\d\d?|1[2-5]\d) ")
        yield


def line_style(model: str, models: Sequence[str]) -> dict[str, Any]:
    if model in _RESERVED:
        colour, line = _RESERVED[model]
    else:
        place = [name for name in models if name not in _RESERVED].index(model)
        colour, line = _COLOURS[place % len(_COLOURS)], "-" if place < len(_COLOURS) else "-."
    if model.endswith("_blended"):
        line = "--"  # at short leads, a solid line would hide the forecast's own
    return {"color": colour, "linestyle": line}


def pretty_units(units: str) -> str:
    """`m**2 s**-2` as m² s⁻²."""
    return (
        re.sub(r"\*\*(-?\d+)", lambda match: match[1].translate(_SUPERSCRIPTS), units) or "no unit"
    )


def fixed(value: float, decimals: int, sign: str = "") -> str:
    """A number to fixed decimals, unsigned if it rounds to zero. `sign` may be '+'."""
    text = f"{value:{sign}.{decimals}f}"
    return text.lstrip("+-") if float(text) == 0 else text


def panels(
    count: int, width: float = 3.7, height: float = 2.8, across: int = 3
) -> tuple[Figure, list[Axes]]:
    columns = 2 if count == 4 and across == 3 else min(count, across)
    rows = -(-count // columns)
    size = (max(width * columns, 5.5), height * rows + 0.7)
    figure = Figure(figsize=size, layout="constrained")
    return figure, [figure.add_subplot(rows, columns, n + 1) for n in range(count)]


def legend(figure: Figure, *all_axes: Axes) -> None:
    """Add one legend below the figure, of the lines that have a `gid`."""
    # Passed by hand, since matplotlib would hide a name that begins with an underscore.
    lines = {line.get_gid(): line for axes in all_axes for line in axes.get_lines()}
    lines.pop(None, None)
    names = [str(name).replace("_", "\u200b_", 1) for name in lines]
    if lines:
        across = max(int(figure.get_figwidth() / (0.07 * max(map(len, names)) + 0.6)), 1)
        figure.legend(lines.values(), names, loc="outside lower center", ncols=across)


def save_figure(figure: Figure, folder: Path, stem: str) -> bytes:
    """Writes it as PNG and PDF, and returns the PNG.

    It is drawn in memory, where a full disk cannot break matplotlib's writers halfway.
    """
    # Laid out once. With an engine, each `savefig` would draw the figure twice.
    if engine := figure.get_layout_engine():
        engine.execute(figure)
        figure.set_layout_engine(None)
    content = {}
    for suffix in ("png", "pdf"):
        buffer = io.BytesIO()
        figure.savefig(buffer, format=suffix)
        content[suffix] = buffer.getvalue()
        (folder / f"{stem}.{suffix}").write_bytes(content[suffix])
    return content["png"]


def file_stem(name: str) -> str:
    return re.sub(r"[^\w.-]", "_", name)
