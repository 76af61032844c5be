"""`climate-vit evaluate`."""

from argparse import ArgumentParser, Namespace

from climate_vit.cli import flags

SUMMARY = "score a model or any forecast file, beside baselines"


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "forecast", metavar="FORECAST", help="a model, a forecast file, persistence or climatology"
    )
    parser.add_argument("data", nargs="+", metavar="DATA", help=f"the truth: {flags.DATA}")
    add = parser.add_argument
    add("--start", metavar="WHEN", help=f"{flags.WHEN} (default: the test period, or the file's)")
    add("--every", help="time between starts, such as 12h")
    add("--lead", help="the longest lead (default: 5d, or the file's)")
    add("--climatology", metavar="PERIOD", help="a period or file (default: the training period)")
    add("--compare", metavar="FORECAST", action="append", default=[], help="repeatable")
    add("--region", metavar="NAME=S,N,W,E", action="append", default=[], help="a box; repeatable")
    add("--variables", type=flags.names, metavar="A,B", help="score only these channels")
    add(
        "--metrics",
        type=flags.names,
        metavar="A,B",
        help="only these beside RMSE; no maps or spectra",
    )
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
    flags.add_running(parser)
    text = "map an ensemble's probability of exceeding it; repeatable"
    parser.add_argument(
        "--threshold", metavar="CHANNEL=VALUE", action="append", default=[], help=text
    )
    flags.add_output(parser, "DIR", "folder for scores, figures and report")


def run(args: Namespace) -> None:
    from climate_vit.cli.arguments import split_reading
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
        **flags.running(args),
        **keys,
    )
    print(rmse_table(scores))
    print(f"\nScores: {args.out / 'scores.csv'}\nReport: {args.out / 'report.html'}")
