"""Every command: its arguments, and the function that runs it.

Whatever is slow to import is imported when a command runs, so that --help answers at once.
"""

import json
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import climate_vit as cv
from climate_vit.cli import texts
from climate_vit.cli.arguments import split_keys, split_read_options, split_with_inputs
from climate_vit.console import format_bytes, log
from climate_vit.errors import InputError
from climate_vit.options import add_flags, products, read_flags, tools
from climate_vit.options.common import DeviceOptions, PluginOptions, SchedulerOptions, path
from climate_vit.options.evaluate import EvaluateOptions
from climate_vit.options.means import MeanOptions
from climate_vit.options.predict import PredictOptions
from climate_vit.options.rollout import ForecastFileOptions, RolloutOptions
from climate_vit.options.train import PrepareOptions, TrainOptions
from climate_vit.read_options import ReadOptions


@dataclass(frozen=True)
class Command:
    """A command. Unless it `claims_its_output` itself, --out is locked while it runs.

    arguments: for each positional argument, the keywords of argparse's `add_argument`
    options: the declarations of its flags
    """

    run: Callable[[Namespace], None]
    summary: str
    arguments: Sequence[dict[str, Any]]
    options: Sequence[type]
    epilog: str | None = None
    claims_its_output: bool = False

    def add_arguments(self, parser: ArgumentParser) -> None:
        for argument in self.arguments:
            parser.add_argument(**argument)
        add_flags(parser, *self.options)


def _demo(args: Namespace) -> None:
    from climate_vit.demo import OUTPUTS, run_demo
    from climate_vit.verify.report.terminal import summary

    print(summary(run_demo(args.out, args.time, args.overwrite)), end="\n\n")
    for name, file in OUTPUTS.items():
        print(f"{name:<15}{args.out / file}")
    print(
        "\nNow try your own reanalysis files:\n"
        "  climate-vit inspect YOUR_FOLDER\n"
        "  climate-vit train YOUR_FOLDER train.time=5min --out runs/first"
    )


def _inspect(args: Namespace) -> None:
    from climate_vit.hub.store import model_path
    from climate_vit.inspection import holds_model, inspect_files
    from climate_vit.inspection.description import describe_model, model_text

    if not holds_model(first := model_path(args.data[0])):
        paths, keys = split_read_options(args.data)
        report, text = inspect_files(paths, ReadOptions(**keys), args.full)
    elif args.data[1:] or args.full:
        raise InputError(f"{first} is a model. Inspect it alone, without data, keys or --full.")
    else:
        model = describe_model(first)
        report, text = {"model": model}, model_text(model)
    print(json.dumps(report, indent=2) if args.json else text)
    if report.get("errors"):
        raise InputError("\n".join(report["errors"]))


def _with_workers(run: Callable[[Namespace], None]) -> Callable[[Namespace], None]:
    """The command, on the workers that --scheduler names."""

    def on_workers(args: Namespace) -> None:
        from climate_vit.parallel.scheduler import on_scheduler

        with on_scheduler(args.scheduler):
            run(args)

    return on_workers


def _training_data(args: Namespace) -> tuple[list[str], dict[str, Any], list[Any], Any]:
    """The paths, configuration, further datasets and inputs of `prepare` and `train`."""
    from climate_vit.data.readers.sources import find_sources
    from climate_vit.training.configuration import compose_config, data_keys
    from climate_vit.training.runs.data_sets import DataSet

    (paths, overrides, inputs), *further = (
        split_with_inputs(arguments, (args.inputs or {}).get(number))
        for number, arguments in enumerate([args.data, *args.also])
    )
    config = compose_config(overrides, args.config_dir)
    also = [DataSet(files, data_keys(keys), own_inputs) for files, keys, own_inputs in further]
    find_sources(paths)
    return paths, config, also, inputs


def _prepare(args: Namespace) -> None:
    from climate_vit.training.prepare import run_preparation

    for folder in run_preparation(*_training_data(args)):
        print(f"Prepared: {folder}")
    print("`climate-vit train` with the same data, keys and cache starts from there.")


def _train(args: Namespace) -> None:
    from climate_vit.outputs import MODEL_FILE

    if args.out is None and not args.dry_run:
        raise InputError("--out is required: the folder for the run, such as --out runs/first.")
    # Keys and paths are checked before the slow import of Lightning.
    paths, config, also, inputs = _training_data(args)
    from climate_vit.training.train import estimate_training, run_training

    if args.dry_run:
        print(estimate_training(paths, config, args.out, also, inputs=inputs))
        return
    outcome = run_training(paths, config, args.out, also, inputs=inputs)
    print(
        f"Trained for {outcome.seconds:.0f} s and {outcome.updates:,} updates. Validation "
        f"{outcome.score}, at update {outcome.best_update:,}.\nModel: {args.out / MODEL_FILE}"
    )


def _rollout(args: Namespace) -> None:
    paths, keys = split_read_options(args.data)
    options = read_flags(args, RolloutOptions, MeanOptions, ForecastFileOptions)
    cv.Forecaster.load(args.model, args.device).rollout_to(fields=paths, **options, **keys)
    print(f"Forecast: {args.out}")


def _predict(args: Namespace) -> None:
    paths, keys = split_read_options(args.data)
    options = read_flags(args, PredictOptions, ForecastFileOptions)
    cv.Predictor.load(args.model, args.device).predict_to(inputs=paths, **options, **keys)
    print(f"Prediction: {args.out}")


def _evaluate(args: Namespace) -> None:
    from climate_vit.verify.report.terminal import summary

    paths, keys, args.inputs = split_with_inputs(args.data, args.inputs)
    options = read_flags(args, EvaluateOptions) | split_read_options(keys)[1]
    print(summary(cv.evaluate(args.forecast, paths, **options)))
    print(f"\nScores: {args.out / 'scores.csv'}\nReport: {args.out / 'report.html'}")


def _plot(args: Namespace) -> None:
    cv.plot(**_product_keywords(args, products.PlotOptions))
    _print_files(args.out)


def _points(args: Namespace) -> None:
    cv.points(**_product_keywords(args, products.PointsOptions))
    if args.daily:
        log.info(
            "Daily values are those of the steps held in each UTC day: an extreme between steps "
            "is missed. The columns `steps` and `whole_day` say what each rests on."
        )
    _print_files(args.out)


def _track(args: Namespace) -> None:
    result = cv.track(**_product_keywords(args, products.TrackOptions))
    print(*texts.track_summary(result), "", sep="\n")
    _print_files(args.out)


def _product_keywords(args: Namespace, options: type) -> dict[str, Any]:
    """The function's arguments. The `data.*` keys may follow the files or those of the truth."""
    truth, truth_keys = split_keys(args.truth or [])
    if args.truth and not truth:
        raise InputError("--truth names no file.")
    paths, read_options = split_read_options([*args.data, *truth_keys])
    files = {"data": paths, "truth": truth or None, "reading": read_options}
    return read_flags(args, options) | files


def _print_files(folder: Path) -> None:
    print(*sorted(folder.glob("[!.]*")), sep="\n")


def _attention(args: Namespace) -> None:
    from climate_vit.products.attention import map_attention

    paths, keys = split_read_options(args.data)
    options = products.AttentionOptions(**read_flags(args, products.AttentionOptions))
    map_attention(cv.Forecaster.load(args.model, args.device), paths, options, ReadOptions(**keys))
    _print_files(args.out)


def _import(args: Namespace) -> None:
    from climate_vit.hub.importing import import_checkpoint

    arguments = args.checkpoint, args.preset, args.statistics, args.statics, args.out
    print(f"Model: {import_checkpoint(*arguments, args.overwrite)}")


def _fetch(args: Namespace) -> None:
    from climate_vit.hub import store

    fetching = args.statistics or args.statics or args.overwrite
    if args.name is None and (fetching or args.remove):
        raise InputError("These flags need a NAME. Without any, the command lists the names.")
    if args.remove and fetching:
        raise InputError("--remove takes no other flag. Leave them out.")
    if args.name is None:
        print(texts.named_models())
    elif args.remove:
        store.remove(args.name)
        print(f"Removed: {args.name}")
    else:
        print(f"Model: {store.fetch(args.name, args.statistics, args.statics, args.overwrite)}")


def _benchmark(args: Namespace) -> None:
    from climate_vit.benchmark.suite import run_benchmark, summary

    results = run_benchmark(tools.BenchmarkOptions(**read_flags(args, tools.BenchmarkOptions)))
    print(summary(results), f"JSON: {args.out}", sep="\n\n")


def _cache(args: Namespace) -> None:
    from climate_vit.data import cache

    if args.clear is not None and (others := cache.clear(args.clear)):
        print(cache.note_on(others))
    print(f"Cache: {cache.root()} (set {cache.VARIABLE} to move it)")
    for name, size in cache.sizes().items():
        print(f"  {name:<14}{format_bytes(size)}")


def _argument(name: str, help: str, **settings: Any) -> dict[str, Any]:
    return {"dest": name, "metavar": name.upper(), "help": help} | settings


def _data(help: str, metavar: str = "DATA") -> dict[str, Any]:
    return _argument("data", help, metavar=metavar, nargs="+")


_DATA = "files, folders, patterns, Zarr stores or URLs, and any data.KEY=VALUE for reading them"
_START_DATA = f"opendata:ifs, or {_DATA}"
_FILES = "a forecast from any producer, or reanalysis, and any data.KEY=VALUE for reading it"
_MODEL = _argument("model", "a run folder, its model.safetensors, hub:NAME or hf:OWNER/REPO")
_FORECAST = _argument(
    "forecast",
    "a model, a forecast file, opendata:ifs, opendata:aifs, persistence or climatology; "
    "a named pattern, such as 'swin=runs/swin/*', is a group of seeds",
    metavar="[NAME=]FORECAST",
)

COMMANDS = {
    "demo": Command(
        _demo, "train, forecast and score on simulated data, offline", [], [tools.DemoOptions]
    ),
    "inspect": Command(
        _with_workers(_inspect),
        "describe a model or a forecast, or show what data holds and audit it",
        [_data(f"a model, a forecast, or {_DATA}", "MODEL|FORECAST|DATA")],
        [products.InspectOptions, SchedulerOptions],
    ),
    "prepare": Command(
        _with_workers(_prepare),
        "copy, audit and take statistics of the data for `train`, without torch or a GPU",
        [_data("the data and keys that `train` will be given")],
        [PrepareOptions, SchedulerOptions],
    ),
    "train": Command(
        _with_workers(_train),
        "train a model to forecast, downscale, give hourly output or project the climate",
        [_data("files, folders, patterns, stores; then KEY=VALUE")],
        [TrainOptions, SchedulerOptions, PluginOptions],
        epilog=texts.training_keys(),
        claims_its_output=True,
    ),
    "rollout": Command(
        _rollout,
        "make forecasts with a trained model",
        [_MODEL, _data(_START_DATA)],
        [RolloutOptions, MeanOptions, ForecastFileOptions, DeviceOptions, PluginOptions],
    ),
    "predict": Command(
        _predict,
        "downscale, give hourly output or project the climate with a trained model",
        [_MODEL, _data(f"reanalysis, a climate run, forcings or a forecast: {_DATA}", "INPUT")],
        [PredictOptions, ForecastFileOptions, DeviceOptions, PluginOptions],
    ),
    "evaluate": Command(
        _with_workers(_evaluate),
        "score a model or any forecast file, beside baselines",
        [_FORECAST, _data(f"the truth: {_START_DATA}")],
        [EvaluateOptions, SchedulerOptions, PluginOptions],
    ),
    "plot": Command(
        _plot,
        "draw weather charts of a forecast or of reanalysis, or the figures of scores",
        [_data(f"{_FILES}; or a scores.nc or its folder", "FILE")],
        [products.PlotOptions],
    ),
    "points": Command(
        _points,
        "give the weather at named places, as tables and meteograms",
        [_data(_FILES, "FILE")],
        [products.PointsOptions],
    ),
    "track": Command(
        _track,
        "follow a low through a forecast or reanalysis",
        [_data(_FILES, "FILE")],
        [products.TrackOptions],
    ),
    "attention": Command(
        _attention,
        "map where a model looks from one place",
        [_MODEL, _data(_START_DATA)],
        [products.AttentionOptions, DeviceOptions, PluginOptions],
    ),
    "import": Command(
        _import,
        "turn a published Aurora, ClimaX or Stormer checkpoint into a model",
        [_argument("checkpoint", "a published .ckpt file", type=path)],
        [tools.ImportOptions],
        claims_its_output=True,
    ),
    "fetch": Command(
        _fetch,
        "list the published models, or bring one into the cache for use offline",
        [_argument("name", "hub:NAME or hf:OWNER/REPO, with any @REVISION", nargs="?")],
        [tools.FetchOptions],
    ),
    "benchmark": Command(
        _benchmark, "measure the speed and memory of each model here", [], [tools.BenchmarkOptions]
    ),
    "cache": Command(
        _cache,
        "show or empty the cache of prepared data, downloads and models",
        [],
        [tools.CacheOptions],
    ),
}
