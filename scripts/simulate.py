"""Simulate a planet's weather, 6-hourly from 2001 on, and write it as NetCDF.

Needs the `simulate` extra. The defaults make the demo's data, on a dry and flat planet:

    python scripts/simulate.py data/simulated-held-suarez.nc

A longer run with many levels:

    python scripts/simulate.py globe.nc --days 1500 --layers 12 --levels 250 500 700 850 925

Four years of an Earth-like planet. The same command continues a run that was interrupted:

    python scripts/simulate.py earth.nc --planet earth
"""

import argparse
from pathlib import Path

_EARTH_LEVELS = [250, 500, 700, 850, 925]
_EARTH_LAYERS = 8
_EARTH_RESOLUTION = 31
# The pressure of the top layer, in hPa, and a limit for continuing the air below the ground.
_HIGHEST_LEVEL, _LOWEST_LEVEL = 30, 1000


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("out", type=Path)
    parser.add_argument("--planet", choices=["dry", "earth"], default="dry")
    parser.add_argument("--resolution", type=int, help="spectral truncation (dry: 21, earth: 31)")
    parser.add_argument("--layers", type=int, default=8, help="sigma layers of the core")
    parser.add_argument(
        "--levels",
        type=int,
        nargs="+",
        help="in hPa. Dry: write msl, and z, t, u, v on these (default: msl, z500, t850 only). "
        f"Earth: {' '.join(map(str, _EARTH_LEVELS))}",
    )
    parser.add_argument("--days", type=int, help="to write (dry: 400, earth: 1461)")
    parser.add_argument("--spin-up", type=int, default=200, help="days to run before writing")
    parser.add_argument("--seed", type=int, default=0)
    return parser


def main() -> None:
    parser = _parser()
    args = parser.parse_args()
    if args.out.exists():
        parser.error(f"{args.out} exists")
    if args.spin_up < 0 or (args.days is not None and args.days < 1):
        parser.error("--days must be 1 or more, and --spin-up 0 or more")
    if args.planet == "dry":
        from planets import dry

        planet = dry.Planet(args.resolution or 21, args.layers, args.seed)
        dry.simulate(args.out, args.days or 400, args.spin_up, args.levels, planet)
        return
    if args.layers != _EARTH_LAYERS or args.resolution not in (None, _EARTH_RESOLUTION):
        parser.error(f"--planet earth runs at T{_EARTH_RESOLUTION} with {_EARTH_LAYERS} layers")
    levels = sorted(set(args.levels or _EARTH_LEVELS))
    if levels[0] < _HIGHEST_LEVEL or levels[-1] > _LOWEST_LEVEL:
        parser.error(f"--levels must lie from {_HIGHEST_LEVEL} to {_LOWEST_LEVEL} hPa")
    from planets import earth, speedy

    settings = earth.Settings(levels, args.spin_up, args.seed)
    earth.simulate(args.out, args.days or 1461, settings, speedy.Speedy)


if __name__ == "__main__":
    main()
