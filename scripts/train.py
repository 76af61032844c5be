"""Training as a Hydra application: python scripts/train.py data.paths=era5 out=runs/a"""

from climate_vit.cli.hydra_app import main

if __name__ == "__main__":
    main()
