"""The same as `climate-vit rollout`."""

import sys

from climate_vit.cli import main

if __name__ == "__main__":
    sys.exit(main(["rollout", *sys.argv[1:]]))
