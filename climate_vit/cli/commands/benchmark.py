"""`climate-vit benchmark`."""

from argparse import ArgumentParser, Namespace

from climate_vit.cli import flags

SUMMARY = "measure the speed and memory of each model here"


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    models = "default: all, and aurora_original where microsoft-aurora is installed"
    add("--models", type=flags.names, metavar="A,B", help=models)
    add("--repeats", type=int, default=5, metavar="N", help="timed rounds of each (default: 5)")
    add("--published", action="store_true", help="Stormer at its published size; needs a GPU")
    add("--full-size", action="store_true", help="also a step of Aurora at 0.25°; needs 10 GB")
    flags.add_device(parser)
    flags.add_output(parser, "FILE", "JSON", "benchmark.json")


def run(args: Namespace) -> None:
    from climate_vit.benchmark.suite import run_benchmark
    from climate_vit.benchmark.summary import summary

    options = args.models, args.repeats, args.published, args.device
    results = run_benchmark(args.out, *options, args.overwrite, args.full_size)
    print(summary(results), f"JSON: {args.out}", sep="\n\n")
