"""`climate-vit plot`."""

from argparse import ArgumentParser, Namespace

from climate_vit.cli import flags

SUMMARY = "draw maps and an animation of a forecast file"


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("data", nargs="+", metavar="FORECAST", help="a forecast from any producer")
    parser.add_argument("--start", metavar="WHEN", help="which start (default: the first)")
    parser.add_argument("--variables", type=flags.names, metavar="A,B", help="default: up to six")
    text = "map an ensemble's probability of exceeding it; repeatable"
    parser.add_argument(
        "--threshold", metavar="CHANNEL=VALUE", action="append", default=[], help=text
    )
    flags.add_output(parser, "DIR", "folder for the pictures", "plots")


def run(args: Namespace) -> None:
    from climate_vit.cli.arguments import split_reading
    from climate_vit.reading import Reading
    from climate_vit.workflows.plotting import plot_forecast

    paths, keys = split_reading(args.data)
    plot_forecast(
        paths, args.out, args.start, args.variables, args.threshold, Reading(**keys), args.overwrite
    )
    print(*sorted(args.out.iterdir()), sep="\n")
