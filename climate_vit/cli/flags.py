"""The arguments that several commands share."""

from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import Any

from climate_vit.errors import InputError

DATA = "files, folders, patterns, Zarr stores or URLs, and any data.KEY=VALUE for reading them"
MODEL = "a run folder, its model.safetensors, hub:NAME or hf:OWNER/REPO"
START_DATA = f"opendata:ifs, or {DATA}"
WHEN = "a time or period in UTC, such as 2022-02-16T12 or 2022-01-02/2022-12-26T12"


def names(text: str) -> list[str]:
    return [name.strip() for name in text.strip("[]").split(",")]


def path(text: str) -> Path:
    return Path(text).expanduser()


def add_output(parser: ArgumentParser, metavar: str, help: str, default: str | None = None) -> None:
    help += f" (default: {default})" if default else ""
    parser.add_argument(
        "--out", type=path, metavar=metavar, required=not default, default=default, help=help
    )
    parser.add_argument("--overwrite", action="store_true", help="replace an existing output")


def add_device(parser: ArgumentParser) -> None:
    parser.add_argument("--device", default="auto", help="cpu, cuda, cuda:N, mps (default: auto)")


def add_plugin(parser: ArgumentParser) -> None:
    text = "a Python file or module that registers networks or losses; repeatable"
    parser.add_argument("--plugin", metavar="FILE", action="append", default=[], help=text)


def add_stand_in(parser: ArgumentParser) -> None:
    text = "put another channel or `climatology` in a channel's place, as in sst=skt; repeatable"
    parser.add_argument(
        "--stand-in", metavar="CHANNEL=SOURCE", action="append", default=[], help=text
    )


def stand_ins(args: Namespace) -> dict[str, str]:
    found: dict[str, str] = {}
    for text in args.stand_in:
        channel, _, source = (part.strip() for part in text.partition("="))
        if not (channel and source):
            raise InputError(
                f"--stand-in {text} is not CHANNEL=SOURCE, such as sst=skt or w850=climatology."
            )
        if found.setdefault(channel, source) != source:
            raise InputError(f"--stand-in names two sources for {channel}. Keep one.")
    return found


def add_running(parser: ArgumentParser) -> None:
    add_plugin(parser)
    add = parser.add_argument
    add(
        "--forcings",
        nargs="+",
        metavar="DATA",
        help="prescribe the model's forcings from these files; the word `reanalysis` takes DATA "
        "itself (default: they hold their anomaly from the start)",
    )
    add("--members", type=int, metavar="N", help="for an ensemble model (default: 8)")
    add("--seed", type=int, default=0, help="of the members' noise (default: 0)")
    add(
        "--boundary",
        metavar="FORECAST",
        help="drive a regional model by a forecast file, opendata:ifs, opendata:aifs, a model, or "
        "reanalysis files; the word `reanalysis` takes DATA itself",
    )
    add("--rim", type=int, metavar="CELLS", help="the width of that boundary (default: 3)")
    add(
        "--combine",
        default="equal",
        metavar="equal|mixed|raw",
        help="mixed: stormer's best mixed intervals; raw: no blend and no spectral limiter",
    )
    add("--precision", default="float32", help="float32 (default), bf16, or tf32 on CUDA")
    add(
        "--batch-size",
        type=int,
        metavar="N",
        help="starts times members to compute at once (default: fitted to the device)",
    )
    add_device(parser)
    add("--devices", type=int, default=1, metavar="N", help="divide the starts among N devices")


def running(args: Namespace) -> dict[str, Any]:
    given = "members", "seed", "boundary", "rim", "combine", "devices"
    return {name: getattr(args, name) for name in given}
