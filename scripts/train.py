"""Training as a Hydra application: python scripts/train.py data.paths=era5 out=runs/a"""

import hydra

from climate_vit.cli.hydra_app import train_from
from climate_vit.resources import CONF

if __name__ == "__main__":
    hydra.main(str(CONF), "config", version_base="1.3")(lambda config: train_from(config))()
