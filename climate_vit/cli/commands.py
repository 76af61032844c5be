"""Each command: hand its arguments to a workflow, and print the result."""

import json
from argparse import Namespace
from typing import Any

from climate_vit.cli.arguments import split_keys, split_reading
from climate_vit.console import format_bytes
from climate_vit.errors import InputError
from climate_vit.outputs import MODEL_FILE
from climate_vit.reading import Reading


def demo(args: Namespace) -> None:
    from climate_vit.report.tables import rmse_table
    from climate_vit.workflows.demo import run_demo

    result = run_demo(args.out, args.time, args.overwrite)
    print(rmse_table(result.scores), end="\n\n")
    for name, path in result.outputs.items():
        print(f"{name:<14}{path}")
    print(
        "\nNow try your own reanalysis files:\n"
        "  climate-vit inspect YOUR_FOLDER\n"
        "  climate-vit train YOUR_FOLDER train.time=5min --out runs/first"
    )


def inspect(args: Namespace) -> None:
    from climate_vit.cli.inventory import inventory
    from climate_vit.workflows import inspection

    paths, keys = split_reading(args.data)
    report = inspection.inspect(paths, Reading(**keys), args.full)
    print(json.dumps(report, indent=2) if args.json else inventory(report))
    if report["errors"]:
        raise InputError("\n".join(report["errors"]))


def train(args: Namespace) -> None:
    from climate_vit.data.sources import find_sources
    from climate_vit.workflows.configuration import compose_config, data_keys

    paths, overrides = split_keys(args.data)
    # Keys and paths are checked before the slow import of Lightning.
    config = compose_config(overrides)
    also = [(others, data_keys(keys)) for others, keys in map(split_keys, args.also)]
    find_sources(paths)
    from climate_vit.workflows.training import run_training

    outcome = run_training(paths, config, args.out, also)
    print(
        f"Trained for {outcome.seconds:.0f} s and {outcome.updates:,} updates. Validation "
        f"{outcome.score}, at update {outcome.best_update:,}.\nModel: {args.out / MODEL_FILE}"
    )


def import_(args: Namespace) -> None:
    from climate_vit.workflows.importing import import_checkpoint

    arguments = args.checkpoint, args.preset, args.statistics, args.statics, args.out
    print(f"Model: {import_checkpoint(*arguments, args.overwrite)}")


def _running(args: Namespace) -> dict[str, Any]:
    names = "members", "seed", "boundary", "rim", "combine", "devices"
    return {name: getattr(args, name) for name in names}


def rollout(args: Namespace) -> None:
    from climate_vit.forecast.forecaster import Forecaster

    paths, keys = split_reading(args.data)
    Forecaster.load(args.model, args.device).rollout_to(
        args.out,
        paths,
        args.start,
        args.lead,
        args.every,
        precision=args.precision,
        variables=args.variables,
        overwrite=args.overwrite,
        **_running(args),
        **keys,
    )
    print(f"Forecast: {args.out}")


def evaluate(args: Namespace) -> None:
    from climate_vit.report.tables import rmse_table
    from climate_vit.workflows import evaluation

    paths, keys = split_reading(args.data)
    scores = evaluation.evaluate(
        args.forecast,
        paths,
        args.start,
        args.every,
        args.lead,
        args.climatology,
        args.compare,
        regions=args.region,
        variables=args.variables,
        metrics=args.metrics,
        regrid=args.regrid,
        complete_only=args.complete_only,
        thresholds=args.threshold,
        out=args.out,
        overwrite=args.overwrite,
        device=args.device,
        **_running(args),
        **keys,
    )
    print(rmse_table(scores))
    print(f"\nScores: {args.out / 'scores.csv'}\nReport: {args.out / 'report.html'}")


def plot(args: Namespace) -> None:
    from climate_vit.workflows.plotting import plot_forecast

    paths, keys = split_reading(args.data)
    plot_forecast(
        paths, args.out, args.start, args.variables, args.threshold, Reading(**keys), args.overwrite
    )
    print(*sorted(args.out.iterdir()), sep="\n")


def attention(args: Namespace) -> None:
    from climate_vit.forecast.forecaster import Forecaster
    from climate_vit.workflows.attention import map_attention

    paths, keys = split_reading(args.data)
    model = Forecaster.load(args.model, args.device)
    map_attention(model, paths, args.start, args.at, args.out, Reading(**keys), args.overwrite)
    print(*sorted(args.out.iterdir()), sep="\n")


def benchmark(args: Namespace) -> None:
    from climate_vit.benchmark.suite import run_benchmark
    from climate_vit.benchmark.summary import summary

    options = args.models, args.repeats, args.published, args.device
    print(
        summary(run_benchmark(args.out, *options, args.overwrite)), f"JSON: {args.out}", sep="\n\n"
    )


def cache(args: Namespace) -> None:
    from climate_vit.data import cache

    if args.clear:
        cache.clear()
    print(f"Cache: {cache.root()} (set {cache.VARIABLE} to move it)")
    for name, size in cache.sizes().items():
        print(f"  {name:<14}{format_bytes(size)}")
