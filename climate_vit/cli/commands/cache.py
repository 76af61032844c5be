"""`climate-vit cache`."""

from argparse import ArgumentParser, Namespace

SUMMARY = "show or empty the cache of prepared data"


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--clear", action="store_true", help="empty it")


def run(args: Namespace) -> None:
    from climate_vit.console import format_bytes
    from climate_vit.data import cache

    if args.clear:
        cache.clear()
    print(f"Cache: {cache.root()} (set {cache.VARIABLE} to move it)")
    for name, size in cache.sizes().items():
        print(f"  {name:<14}{format_bytes(size)}")
