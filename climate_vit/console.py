"""Notes, warnings and progress bars. All go to stderr; stdout is kept for results."""

import logging
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

log = logging.getLogger("climate_vit")

_SECONDS_BETWEEN_LINES = 15


class _Stderr(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        # Looked up each time: a progress bar swaps sys.stderr to keep lines above itself.
        prefix = "Warning: " if record.levelno >= logging.WARNING else ""
        print(prefix + record.getMessage(), file=sys.stderr, flush=True)


log.addHandler(_Stderr())
log.setLevel(logging.INFO)
log.propagate = False


@contextmanager
def progress(title: str, total: float) -> Iterator[Callable[..., None]]:
    """Yields `show(done, detail="")`: a bar on a terminal, and a line now and then in a log."""
    from rich import progress as bars
    from rich.console import Console

    console = Console(stderr=True)
    columns = (
        bars.TextColumn(title, markup=False),
        bars.BarColumn(),
        bars.TaskProgressColumn(),
        bars.TimeRemainingColumn(),
        bars.TextColumn("{task.fields[detail]}", markup=False),
    )
    live = (console.is_terminal or console.is_jupyter) and log.isEnabledFor(logging.INFO)
    bar = bars.Progress(*columns, console=console, transient=True, redirect_stdout=False)
    task = bar.add_task(title, total=total, detail="")
    last_line = bar.get_time()

    def show(done: float, detail: str = "") -> None:
        nonlocal last_line
        bar.update(task, completed=done, detail=detail)
        if not live and bar.get_time() - last_line > _SECONDS_BETWEEN_LINES:
            last_line = bar.get_time()
            log.info(f"{title}: {min(done / total, 1):.0%} {detail}".rstrip())

    if live:
        with bar:
            yield show
    else:
        yield show


def format_bytes(count: float) -> str:
    from rich.filesize import decimal

    return decimal(int(count))
