"""The command line: arguments and messages. Whatever is slow to import waits for its command."""

import sys
from collections.abc import Callable, Sequence

from climate_vit.cli.parser import parse
from climate_vit.errors import ClimateVitError


def main(argv: Sequence[str] | None = None) -> int:
    name, args = parse(list(sys.argv[1:] if argv is None else argv))
    from climate_vit.cli import commands

    return guarded(lambda: getattr(commands, "import_" if name == "import" else name)(args))


def guarded(job: Callable[[], object]) -> int:
    """Runs a job, and turns the ways it can fail without a bug into a message and a status."""
    try:
        job()
    except ClimateVitError as error:
        print(f"Error: {error}", file=sys.stderr)
        return error.status
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr)
        return 130
    return 0
