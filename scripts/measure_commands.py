"""Time `rollout` and the default `evaluate` as whole processes, beside another checkout.

python scripts/measure_commands.py OTHER_CHECKOUT MODEL DATA SCRATCH_FOLDER --start 2022-02-15

Both checkouts must be able to open the model. They take turns, so that both meet the same load.
"""

import argparse
import compileall
import json
import os
import resource
import shutil
import subprocess
import sys
import time
from collections import defaultdict
from pathlib import Path
from statistics import median

from measuring import cpu_name

_THIS_CHECKOUT = Path(__file__).resolve().parents[1]


def installed(checkout: Path, folder: Path) -> Path:
    """A copy with its bytecode, as pip would leave it."""
    for part in ("climate_vit", "conf", "data"):
        shutil.copytree(checkout / part, folder / part)
    compileall.compile_dir(folder / "climate_vit", quiet=1)
    return folder


def timed(copy: Path, arguments: list[object]) -> dict[str, float]:
    """A command of one copy, with a cache of its own."""
    environment = os.environ | {"PYTHONPATH": str(copy), "CLIMATE_VIT_CACHE": str(copy / "cache")}
    line = [sys.executable, "-m", "climate_vit", *map(str, arguments), "--overwrite"]
    began, before = time.monotonic(), resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run(line, cwd=copy, env=environment, stdout=subprocess.DEVNULL, check=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    cpu = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    return {"seconds": time.monotonic() - began, "cpu_seconds": cpu}


def compare(copies: dict[str, Path], arguments: list[object], repeats: int) -> None:
    """Prints the medians with an empty cache, and with the cache that this run leaves."""
    runs = defaultdict(list)
    for _ in range(repeats):
        for cache in ("cold", "warm"):
            for name, copy in copies.items():
                if cache == "cold":
                    shutil.rmtree(copy / "cache", ignore_errors=True)
                runs[cache, name].append(timed(copy, arguments))
    for cache in ("cold", "warm"):
        for measure in ("seconds", "cpu_seconds"):
            this, other = (median(run[measure] for run in runs[cache, name]) for name in copies)
            figures = {"this": this, "other": other, "ratio": this / other}
            rounded = {name: round(value, 2) for name, value in figures.items()}
            print(json.dumps({"command": arguments[0], "cache": cache, measure: rounded}))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("other_checkout", "model", "data", "scratch"):
        parser.add_argument(name, type=lambda text: Path(text).resolve())
    parser.add_argument("--start", required=True, help="of the rollout, which runs for 5 days")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--only", choices=("rollout", "evaluate"))
    args = parser.parse_args()
    if args.scratch.exists():
        parser.error(f"{args.scratch} exists. Name a new folder.")
    checkouts = {"this": _THIS_CHECKOUT, "other": args.other_checkout}
    copies = {name: installed(each, args.scratch / name) for name, each in checkouts.items()}
    flags = {
        "rollout": [f"--start={args.start}", "--lead=5d", "--out=forecast.nc"],
        "evaluate": ["--out=scores"],
    }
    for command in [args.only] if args.only else flags:
        compare(copies, [command, args.model, args.data, *flags[command]], args.repeats)
    print(json.dumps({"cpu": cpu_name(), "threads": os.environ.get("OMP_NUM_THREADS", "all")}))


if __name__ == "__main__":
    main()
