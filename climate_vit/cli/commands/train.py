"""`climate-vit train`."""

from argparse import ArgumentParser, Namespace

from climate_vit.cli import flags

SUMMARY = "train a forecaster on reanalysis files"
CLAIMS_ITS_OUTPUT = True
_TRAIN_KEYS = """\
keys (all optional; what is left out is chosen, printed and stored):
  model=auto                  or vit, swin, climax, stormer, aurora, causal, encoder_decoder
  model.width, model.depth, model.heads, model.patch_size
  data.variables=[z500,t850]  channels to forecast
  data.train=1979/2018 data.val=2019 data.test=2020
  data.step=6h data.region=europe data.resolution=1.5
  train.time=10min            or train.steps=2000
  train.batch_size, train.rollout, train.lr, seed
  train.ensemble=true         a probabilistic model
  init=MODEL                  fine-tune; train.tune=all, lora or decoder
  trainer.NAME=VALUE          any argument of Lightning's Trainer, such as trainer.devices=4

Repeating the command continues its run.
"""


def add_arguments(parser: ArgumentParser) -> None:
    parser.epilog = _TRAIN_KEYS
    parser.add_argument(
        "data", nargs="+", metavar="DATA", help="files, folders, patterns, stores; then KEY=VALUE"
    )
    parser.add_argument(
        "--also",
        nargs="+",
        action="append",
        default=[],
        metavar="DATA",
        help="a further data set to pre-train on, with its own data.* keys; repeatable",
    )
    parser.add_argument(
        "--out", type=flags.path, metavar="RUN", required=True, help="the run's folder"
    )


def run(args: Namespace) -> None:
    from climate_vit.cli.arguments import split_keys
    from climate_vit.data.readers.sources import find_sources
    from climate_vit.outputs import MODEL_FILE
    from climate_vit.workflows.configuration import compose_config, data_keys

    paths, overrides = split_keys(args.data)
    # Keys and paths are checked before the slow import of Lightning.
    config = compose_config(overrides)
    also = [(others, data_keys(keys)) for others, keys in map(split_keys, args.also)]
    find_sources(paths)
    from climate_vit.workflows.training import run_training

    outcome = run_training(paths, config, args.out, also)
    print(
        f"Trained for {outcome.seconds:.0f} s and {outcome.updates:,} updates. Validation "
        f"{outcome.score}, at update {outcome.best_update:,}.\nModel: {args.out / MODEL_FILE}"
    )
