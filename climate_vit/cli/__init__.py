"""The command line: arguments and messages. Whatever is slow to import waits for its command."""

import io
import sys
from collections.abc import Callable, Sequence
from contextlib import nullcontext, redirect_stdout

from climate_vit.cli.parser import parse
from climate_vit.errors import ClimateVitError
from climate_vit.parallel.cluster import launched_team
from climate_vit.parallel.team import SOLO


def main(argv: Sequence[str] | None = None) -> int:
    name, args = parse(list(sys.argv[1:] if argv is None else argv))
    from climate_vit.cli import commands

    command = getattr(commands, "import_" if name == "import" else name)

    def job() -> None:
        team = launched_team() or SOLO
        with nullcontext() if team.leads else redirect_stdout(io.StringIO()):
            command(args)

    return guarded(job)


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
