"""The command line: arguments and messages. Whatever is slow to import waits for its command."""

import io
import sys
from collections.abc import Callable, Sequence
from contextlib import nullcontext, redirect_stdout

from climate_vit.cli.parser import parse
from climate_vit.errors import ClimateVitError
from climate_vit.parallel.cluster import launched_group
from climate_vit.parallel.group import SINGLE_PROCESS


def main(argv: Sequence[str] | None = None) -> int:
    command, args = parse(list(sys.argv[1:] if argv is None else argv))

    def job() -> None:
        process_group = launched_group() or SINGLE_PROCESS
        with nullcontext() if process_group.is_rank_zero else redirect_stdout(io.StringIO()):
            command.run(args)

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
