"""The keys that are set per variable, such as `data.units.msl`, and the check that each is used.

That check covers `data.winds` too.

A key may be meant for any input of a command: the data, a forecast file, a table of stations or a
forcing. So readers look keys up with `key_value`, and a command opens all its inputs within
`refusing_unused_keys`.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar

from climate_vit.errors import InputError, listing, suggestion
from climate_vit.read_options import FOR_FORECASTS, TABLES, ReadOptions


class _KeyUsage:
    """Keys are (table, variable, value). `variables` are the names sought in each table."""

    def __init__(self) -> None:
        self.given: list[tuple[str, str, str]] = []
        self.used: set[tuple[str, str, str]] = set()
        self.variables: dict[str, set[str]] = defaultdict(set)
        self.winds: str | None = None
        self.is_winds_used = False

    def require_all_used(self) -> None:
        if self.winds and not self.is_winds_used:
            raise InputError(
                f"data.winds={self.winds} has no effect. It speaks for winds on a projected or "
                "curvilinear grid whose file does not say what they are relative to, and there "
                "are none. Leave it out."
            )
        for table, name, value in self.given:
            variable = name.removeprefix(FOR_FORECASTS) if table == "accumulation" else name
            if (table, variable, value) in self.used:
                continue
            known = sorted(self.variables[table])
            key = f"data.{table}.{name}"
            if variable != name and variable in known:
                raise InputError(
                    f"{key} has no effect: no forecast file has {variable}. For the data, set "
                    f"data.{table}.{variable}."
                )
            nearest = suggestion(variable, known) or suggestion(variable.swapcase(), known)
            raise InputError(
                f"{key} matches no variable that it can apply to.{nearest} "
                + (f"Choose from {listing(known, 40)}, or leave it out." if known else "Remove it.")
            )


_usage: ContextVar[_KeyUsage | None] = ContextVar("key_usage", default=None)


@contextmanager
def refusing_unused_keys(given: ReadOptions) -> Iterator[None]:
    """Refuses, as the block ends, a key that matched no input that was opened within it.

    `given` holds the user's own keys: those that a model has stored may match nothing. Where
    blocks are nested, the outermost checks the keys of all.
    """
    outer = _usage.get()
    usage = outer or _KeyUsage()
    usage.winds = usage.winds or given.winds
    for table in TABLES:
        usage.given += [(table, name, value) for name, value in getattr(given, table).items()]
    token = _usage.set(usage)
    try:
        yield
    finally:
        _usage.reset(token)
    if outer is None:
        usage.require_all_used()


def note_winds_key_used() -> None:
    if usage := _usage.get():
        usage.is_winds_used = True


def key_value(
    table: str, entries: Mapping[str, str], *names: str, fold: Callable[[str], str] = str
) -> str | None:
    """The value of `data.TABLE.NAME`, for the first of a variable's `names` that has one.

    Names are compared after `fold`, which may ignore case.
    """
    found = [key for name in names for key in entries if fold(key) == fold(name)]
    if usage := _usage.get():
        usage.variables[table].update(names)
        usage.used.update((table, key, entries[key]) for key in found)
    return entries[found[0]] if found else None
