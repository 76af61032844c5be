"""The same as `climate-vit evaluate`."""

import sys

from climate_vit.cli import main

if __name__ == "__main__":
    sys.exit(main(["evaluate", *sys.argv[1:]]))
