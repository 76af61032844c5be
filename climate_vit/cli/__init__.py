"""The command line: arguments and messages. Slow imports wait until a command runs."""

import io
import os
import sys
from argparse import Namespace
from collections.abc import Callable, Sequence
from contextlib import ExitStack, redirect_stdout

from climate_vit.cli.commands import Command
from climate_vit.cli.memory import import_frozen, keep_freed_memory
from climate_vit.cli.openmp import limit_spinning
from climate_vit.cli.parser import parse
from climate_vit.console import SafeStream, logging_to_stderr, logs_without_credentials
from climate_vit.errors import ClimateVitError
from climate_vit.options.declaration import naming_flags
from climate_vit.parallel.cluster import is_rank_zero

# The module that brings in most of a command's libraries.
_SLOW_IMPORTS = {
    "prepare": "climate_vit.training.prepare",
    "rollout": "climate_vit.forecast.forecaster",
    "predict": "climate_vit.forecast.predictor",
    "evaluate": "climate_vit.verify.evaluate",
    "plot": "climate_vit.products.plotting",
}


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    with redirect_stdout(SafeStream(sys.stdout) if is_rank_zero() else io.StringIO()):
        command, args = parse(words)
        limit_spinning()
        keep_freed_memory()
        return guarded(lambda: _run(words[0], command, args))


def _run(name: str, command: Command, args: Namespace) -> None:
    """Loads plug-ins, locks --out against other commands, and runs the command."""
    from climate_vit.outputs import claimed
    from climate_vit.plugins import load_plugin

    _import_libraries(name, args)
    for source in getattr(args, "plugin", ()):
        load_plugin(source)
    with ExitStack() as stack:
        out = getattr(args, "out", None)
        if out and is_rank_zero() and not command.claims_its_output:
            stack.enter_context(claimed(out))
        command.run(args)


def _import_libraries(name: str, args: Namespace) -> None:
    from climate_vit.outputs import MODEL_FILE

    if name in _SLOW_IMPORTS:
        import_frozen(_SLOW_IMPORTS[name])
    # Forecast files are scored without torch.
    if name == "evaluate" and os.path.isfile(os.path.join(args.forecast, MODEL_FILE)):
        import_frozen(_SLOW_IMPORTS["rollout"])


def guarded(job: Callable[[], object]) -> int:
    """Runs a job as a command. An expected failure becomes one message and an exit status."""
    try:
        with naming_flags(), logging_to_stderr(), logs_without_credentials():
            job()
    except ClimateVitError as error:
        SafeStream(sys.stderr).write(f"Error: {error}\n")
        return error.status
    except KeyboardInterrupt:
        SafeStream(sys.stderr).write("Interrupted.\n")
        return 130
    return 0
