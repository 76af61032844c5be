"""`climate-vit import`."""

from argparse import ArgumentParser, Namespace

from climate_vit.cli import flags

SUMMARY = "turn a published ClimaX or Stormer checkpoint into a model"
CLAIMS_ITS_OUTPUT = True


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("checkpoint", type=flags.path, metavar="CHECKPOINT", help="a published .ckpt file")
    add(
        "--preset",
        required=True,
        help="climax-5.625, climax-1.40625, stormer-1.40625 or a YAML file",
    )
    add("--statistics", type=flags.path, required=True, metavar="DIR", help="holds normalize_*.npz")
    add(
        "--statics", nargs="+", default=[], metavar="DATA", help="static fields, which ClimaX takes"
    )
    flags.add_output(parser, "MODEL", "a folder, or a file that ends in .safetensors")


def run(args: Namespace) -> None:
    from climate_vit.workflows.importing import import_checkpoint

    arguments = args.checkpoint, args.preset, args.statistics, args.statics, args.out
    print(f"Model: {import_checkpoint(*arguments, args.overwrite)}")
