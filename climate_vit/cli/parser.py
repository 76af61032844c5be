"""The arguments of each command."""

import argparse
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path

_DATA = "files, folders, patterns, Zarr stores or URLs, and any data.KEY=VALUE for reading them"
_WHEN = "a time or period in UTC, such as 2022-02-16T12 or 2022-01-02/2022-12-26T12"
_TRAIN_KEYS = """\
keys (all optional; what is left out is chosen, printed and stored):
  model=auto                  or vit, swin, climax, stormer, aurora, causal, encoder_decoder
  model.width, model.depth, model.heads, model.patch_size
  data.variables=[z500,t850]  channels to forecast
  data.train=1979/2018 data.val=2019 data.test=2020
  data.step=6h data.region=europe data.resolution=1.5
  train.time=10min            or train.steps=2000
  train.batch_size, train.rollout, train.lr, seed
  train.ensemble=true         a probabilistic model
  init=MODEL                  fine-tune; train.tune=all, lora or decoder
  trainer.NAME=VALUE          any argument of Lightning's Trainer, such as trainer.devices=4

Repeating the command continues its run.
"""
# Their values may begin with a minus sign, which argparse would take for a flag.
_SIGNED_FLAGS = ("--at", "--region")

Parser = argparse.ArgumentParser


def _names(text: str) -> list[str]:
    return [name.strip() for name in text.strip("[]").split(",")]


def _path(text: str) -> Path:
    return Path(text).expanduser()


def _output(parser: Parser, metavar: str, help: str, default: str | None = None) -> None:
    help += f" (default: {default})" if default else ""
    parser.add_argument(
        "--out", type=_path, metavar=metavar, required=not default, default=default, help=help
    )
    parser.add_argument("--overwrite", action="store_true", help="replace an existing output")


def _device(parser: Parser) -> None:
    parser.add_argument("--device", default="auto", help="cpu, cuda, cuda:N, mps (default: auto)")


def _running(parser: Parser) -> None:
    add = parser.add_argument
    add("--members", type=int, metavar="N", help="for an ensemble model (default: 8)")
    add("--seed", type=int, default=0, help="of the members' noise (default: 0)")
    add(
        "--boundary",
        metavar="FORECAST",
        help="drive a regional model by a forecast file, a model, or reanalysis files; the word "
        "`reanalysis` takes DATA itself",
    )
    add("--rim", type=int, metavar="CELLS", help="the width of that boundary (default: 3)")
    add(
        "--combine",
        default="equal",
        metavar="equal|mixed|raw",
        help="mixed: stormer's best mixed intervals; raw: no blend towards climatology",
    )
    _device(parser)
    add("--devices", type=int, default=1, metavar="N", help="divide the starts among N devices")


def _threshold(parser: Parser) -> None:
    text = "map an ensemble's probability of exceeding it; repeatable"
    parser.add_argument(
        "--threshold", metavar="CHANNEL=VALUE", action="append", default=[], help=text
    )


def _import(parser: Parser) -> None:
    add = parser.add_argument
    add("checkpoint", type=_path, metavar="CHECKPOINT", help="a published .ckpt file")
    add(
        "--preset",
        required=True,
        help="climax-5.625, climax-1.40625, stormer-1.40625 or a YAML file",
    )
    add("--statistics", type=_path, required=True, metavar="DIR", help="holds normalize_*.npz")
    add(
        "--statics", nargs="+", default=[], metavar="DATA", help="static fields, which ClimaX takes"
    )
    _output(parser, "MODEL", "a folder, or a file that ends in .safetensors")


def _demo(parser: Parser) -> None:
    _output(parser, "DIR", "folder for everything", "climate-vit-demo")
    parser.add_argument("--time", default="1min", help="training budget (default: 1min)")


def _inspect(parser: Parser) -> None:
    parser.add_argument("data", nargs="+", metavar="DATA", help=_DATA)
    parser.add_argument("--json", action="store_true", help="print JSON")
    parser.add_argument("--full", action="store_true", help="check all values of a large record")


def _train(parser: Parser) -> None:
    parser.epilog = _TRAIN_KEYS
    parser.add_argument(
        "data", nargs="+", metavar="DATA", help="files, folders, patterns, stores; then KEY=VALUE"
    )
    parser.add_argument(
        "--also",
        nargs="+",
        action="append",
        default=[],
        metavar="DATA",
        help="a further data set to pre-train on, with its own data.* keys; repeatable",
    )
    parser.add_argument("--out", type=_path, metavar="RUN", required=True, help="the run's folder")


def _rollout(parser: Parser) -> None:
    parser.add_argument("model", metavar="MODEL", help="a run folder or its model.safetensors")
    parser.add_argument("data", nargs="+", metavar="DATA", help=_DATA)
    parser.add_argument("--start", metavar="WHEN", help=f"{_WHEN} (default: the newest time)")
    parser.add_argument("--every", help="time between starts (default: the model's step)")
    parser.add_argument("--lead", required=True, help="how far ahead, such as 5d")
    parser.add_argument("--precision", default="float32", help="float32 (default) or bf16")
    parser.add_argument("--variables", type=_names, metavar="A,B", help="for climax and aurora")
    _running(parser)
    _output(parser, "FILE", "ends in .nc or .zarr")


def _evaluate(parser: Parser) -> None:
    parser.add_argument(
        "forecast", metavar="FORECAST", help="a model, a forecast file, persistence or climatology"
    )
    parser.add_argument("data", nargs="+", metavar="DATA", help=f"the truth: {_DATA}")
    add = parser.add_argument
    add("--start", metavar="WHEN", help=f"{_WHEN} (default: the test period, or the file's)")
    add("--every", help="time between starts, such as 12h")
    add("--lead", help="the longest lead (default: 5d, or the file's)")
    add("--climatology", metavar="PERIOD", help="a period or file (default: the training period)")
    add("--compare", metavar="FORECAST", action="append", default=[], help="repeatable")
    add("--region", metavar="NAME=S,N,W,E", action="append", default=[], help="a box; repeatable")
    add("--variables", type=_names, metavar="A,B", help="score only these channels")
    add("--metrics", type=_names, metavar="A,B", help="only these beside RMSE; no maps or spectra")
    add(
        "--regrid",
        nargs="?",
        const=True,
        default=False,
        type=float,
        metavar="DEGREES",
        help="score on the coarsest of the grids, or on one of this spacing",
    )
    add("--complete-only", action="store_true", help="leave out starts with missing values")
    _running(parser)
    _threshold(parser)
    _output(parser, "DIR", "folder for scores, figures and report")


def _plot(parser: Parser) -> None:
    parser.add_argument("data", nargs="+", metavar="FORECAST", help="a forecast from any producer")
    parser.add_argument("--start", metavar="WHEN", help="which start (default: the first)")
    parser.add_argument("--variables", type=_names, metavar="A,B", help="default: up to six")
    _threshold(parser)
    _output(parser, "DIR", "folder for the pictures", "plots")


def _attention(parser: Parser) -> None:
    parser.add_argument("model", metavar="MODEL", help="a run folder or its model.safetensors")
    parser.add_argument("data", nargs="+", metavar="DATA", help=_DATA)
    parser.add_argument("--start", metavar="WHEN", help="a time (default: the newest)")
    parser.add_argument("--at", metavar="LAT,LON", required=True, help="the place, in degrees")
    _device(parser)
    _output(parser, "DIR", "folder for the pictures", "attention")


def _benchmark(parser: Parser) -> None:
    add = parser.add_argument
    add("--models", type=_names, metavar="A,B", help="default: all")
    add("--repeats", type=int, default=5, metavar="N", help="timed rounds of each (default: 5)")
    add("--published", action="store_true", help="Stormer at its published size; needs a GPU")
    _device(parser)
    _output(parser, "FILE", "JSON", "benchmark.json")


def _cache(parser: Parser) -> None:
    parser.add_argument("--clear", action="store_true", help="empty it")


COMMANDS: dict[str, tuple[str, Callable[[Parser], None]]] = {
    "demo": ("train, forecast and score on simulated data, offline", _demo),
    "inspect": ("show what files hold, and audit them", _inspect),
    "train": ("train a forecaster on reanalysis files", _train),
    "rollout": ("make forecasts with a trained model", _rollout),
    "evaluate": ("score a model or any forecast file, beside baselines", _evaluate),
    "plot": ("draw maps and an animation of a forecast file", _plot),
    "attention": ("map where a model looks from one place", _attention),
    "import": ("turn a published ClimaX or Stormer checkpoint into a model", _import),
    "benchmark": ("measure the speed and memory of each model here", _benchmark),
    "cache": ("show or empty the cache of prepared data", _cache),
}


def parse(argv: list[str]) -> tuple[str, argparse.Namespace]:
    top = Parser("climate-vit", description="A vision transformer for gridded weather fields.")
    top.add_argument("--version", action="version", version=f"%(prog)s {version('climate-vit')}")
    group = top.add_subparsers(title="commands", metavar="COMMAND", required=True)
    parsers = {}
    for name, (summary, add_arguments) in COMMANDS.items():
        parsers[name] = group.add_parser(
            name,
            help=summary,
            description=f"{summary[0].upper()}{summary[1:]}.",
            formatter_class=argparse.RawDescriptionHelpFormatter,
            allow_abbrev=False,
        )
        add_arguments(parsers[name])
    if not argv or argv[0] not in parsers:
        top.parse_args(argv or ["--help"])
    name, *rest = argv
    for place in range(len(rest) - 2, -1, -1):
        if rest[place] in _SIGNED_FLAGS:
            rest[place : place + 2] = [f"{rest[place]}={rest[place + 1]}"]
    # Intermixed, so that paths and keys may stand on both sides of a flag.
    return name, parsers[name].parse_intermixed_args(rest)
