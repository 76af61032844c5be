"""The options of `prepare` and `train`. Their keys are Hydra's, in `training.configuration`."""

from __future__ import annotations

from argparse import Action, ArgumentParser, Namespace
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from climate_vit.options.common import Data, PathLike, path
from climate_vit.options.declaration import Options, option


class _OfLatestDataSet(Action):
    """Collects values under the number of the dataset before them; 1 is the first --also."""

    def __call__(
        self, parser: ArgumentParser, namespace: Namespace, values: Any, flag: str | None = None
    ) -> None:
        collected = getattr(namespace, self.dest) or {}
        collected.setdefault(len(namespace.also), []).extend(values)
        setattr(namespace, self.dest, collected)


@dataclass(frozen=True, kw_only=True)
class PrepareOptions(Options):
    """What a run reads beside its data and keys."""

    inputs: Data | None = option(
        None,
        "what the data is predicted from: coarse fields for task=downscale, or forcings for "
        "task=project",
        metavar="INPUT",
        nargs="+",
        action=_OfLatestDataSet,
    )
    also: Sequence[Any] = option(
        (),
        "a further dataset to train on, followed by its own data.* keys and inputs",
        metavar="DATA",
        nargs="+",
        action="append",
    )
    config_dir: PathLike | None = option(
        None, "a folder with model/ and task/ YAML files of your own", metavar="DIR"
    )


@dataclass(frozen=True, kw_only=True)
class TrainOptions(PrepareOptions):
    """Where a run goes."""

    out: PathLike | None = option(
        None, "the run's folder; only a dry run needs none", metavar="RUN", type=path
    )
    dry_run: bool = option(
        False, "print the plan and its cost, and read no field values", in_python="plan_training"
    )
