"""`climate-vit inspect`."""

import json
from argparse import ArgumentParser, Namespace

from climate_vit.cli import flags

SUMMARY = "show what files hold, and audit them"


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("data", nargs="+", metavar="DATA", help=flags.DATA)
    parser.add_argument("--json", action="store_true", help="print JSON")
    parser.add_argument("--full", action="store_true", help="check all values of a large record")


def run(args: Namespace) -> None:
    from climate_vit.cli.arguments import split_reading
    from climate_vit.cli.inventory import inventory
    from climate_vit.errors import InputError
    from climate_vit.reading import Reading
    from climate_vit.workflows import inspection

    paths, keys = split_reading(args.data)
    report = inspection.inspect(paths, Reading(**keys), args.full)
    print(json.dumps(report, indent=2) if args.json else inventory(report))
    if report["errors"]:
        raise InputError("\n".join(report["errors"]))
