import sys

from climate_vit.cli import main

if __name__ == "__main__":
    sys.argv[0] = "climate-vit"  # as scores record their command
    sys.exit(main())
