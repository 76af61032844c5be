"""The errors that end a command with one message and no traceback."""

import difflib
from collections.abc import Iterable


class ClimateVitError(Exception):
    """A failure that is no bug in climate-vit."""

    status = 1


class InputError(ClimateVitError, ValueError):
    """A user's mistake. The message names the file or key, the cause and the fix."""

    status = 2


class DivergedError(ClimateVitError):
    """Training produced a loss that is not finite."""


class StoppedError(ClimateVitError):
    """A signal stopped training, after its state was saved."""

    def __init__(self, message: str, signal: int = 0) -> None:
        super().__init__(message)
        self.status = 128 + signal


def listing(names: Iterable[object], most: int = 12) -> str:
    """Names joined for a message, cut short when there are many."""
    texts = [str(name) for name in names]
    rest = f" and {len(texts) - most} more" if len(texts) > most else ""
    return ", ".join(texts[:most]) + rest


def suggestion(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known name, or nothing if none is near."""
    nearest = difflib.get_close_matches(name, list(known), n=1)
    return f" Did you mean {nearest[0]}?" if nearest else ""
