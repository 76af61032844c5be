"""A rank under torchrun: stopped, resumed, then forecasting. Arguments: starts, a train command."""

import atexit
import os
import signal
import sys
from pathlib import Path

from climate_vit.cli import main
from climate_vit.parallel.group import GROUPS
from climate_vit.training.losses.objective import Objective
from tests.training.test_resume import failing


def require_ended_groups():
    """A group that lives on into Python's shutdown aborts the process, but only now and then."""
    if GROUPS:
        print("The group of the last message is still alive.", file=sys.stderr, flush=True)
        os._exit(1)


if __name__ == "__main__":
    atexit.register(require_ended_groups)
    starts, *train = sys.argv[1:]
    data, run = train[1], train[-1]
    at = 3 * int(os.environ["RANK"])
    with failing(Objective, "forward", at, lambda: signal.raise_signal(signal.SIGTERM)):
        assert main(train) == 143
    assert main(train) == 0
    assert main(["rollout", run, data, f"--start={starts}", "--lead=1d", f"--out={run}.nc"]) == 0
    assert Path(f"{run}.nc").exists()
    assert GROUPS
