"""The sums of a long scoring pass, saved now and then, so that a killed command continues."""

import json
import time
from contextlib import suppress
from dataclasses import replace
from importlib.metadata import version

import numpy as np
from dask.base import tokenize

from climate_vit.console import log
from climate_vit.data import cache
from climate_vit.data.assembly.passes import stamps_in
from climate_vit.errors import InputError
from climate_vit.options.evaluate import EvaluateOptions
from climate_vit.outputs import staged
from climate_vit.read_options import ReadOptions
from climate_vit.verify.scoring_plan import ScoringPlan
from climate_vit.verify.sums import Sums

_SECTION = "scratch"
_FEWEST_VALUES = 10**8  # of a forecast; fewer are scored in seconds
_SECONDS_BETWEEN_SAVES = 30


class SavedSums:
    """The sums of a plan's first starts, in the cache until the pass has ended."""

    def __init__(self, key: str) -> None:
        self._key, self._saved_at, self._is_writable = key, time.monotonic(), True
        self._path = cache.root() / _SECTION / key / f"{key}.npz"

    @classmethod
    def of(
        cls, plan: ScoringPlan, options: EvaluateOptions, read_options: ReadOptions
    ) -> "SavedSums | None":
        """None for a short pass, and where a change to its inputs or metrics could go unnoticed."""
        has_plugin = any(not m.__module__.startswith("climate_vit.") for m in plan.metrics)
        if plan.values < _FEWEST_VALUES or has_plugin or (stamps := stamps_in(plan)) is None:
            return None
        asked = replace(options, out=None, overwrite=False), read_options
        labels = [(name, forecast.label) for name, forecast in plan.forecasts.items()]
        observations = plan.stations and plan.stations.observations
        scored = labels, plan.dataset.label, plan.starts, plan.leads, observations
        return cls(cache.key(version("climate-vit"), stamps, tokenize(asked, scored)))

    def restored(self, empty: Sums) -> tuple[int, Sums] | None:
        """How many starts are done, and their sums. An absent or damaged file gives None."""
        with suppress(Exception), self._path.open("rb") as file, np.load(file) as stored:
            arrays = {tuple(json.loads(name)): stored[name] for name in stored}
            return int(arrays.pop(("done",))), empty.filled_from(arrays)
        return None

    def save_if_due(self, done: int, sums: Sums) -> None:
        if not self._is_writable or time.monotonic() - self._saved_at < _SECONDS_BETWEEN_SAVES:
            return
        arrays = sums.as_arrays() | {("done",): np.array(done)}
        try:
            with cache.entry(_SECTION, self._key), staged(self._path) as stage:
                named = {json.dumps(name): values for name, values in arrays.items()}
                np.savez(stage, allow_pickle=False, **named)
        except InputError as error:
            log.warning(f"If it is stopped, scoring will begin again. {error}")
            self._is_writable = False
        self._saved_at = time.monotonic()

    def discard(self) -> None:
        if self._path.exists():
            cache.remove(_SECTION, self._key)
