"""What the `data.*` keys choose: a dataset, the role of each of its channels, and its periods."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from climate_vit.channels import Channel
from climate_vit.console import log
from climate_vit.data.assembly.dataset import GriddedDataset
from climate_vit.data.assembly.splits import SPLITS, split_dataset, split_further_dataset
from climate_vit.data.assembly.start_times import complete_starts, unbroken_runs
from climate_vit.data.readers.catalogue import Catalogue, Data, open_catalogue
from climate_vit.errors import InputError, listing
from climate_vit.grid import Grid
from climate_vit.model.card import ModelCard
from climate_vit.periods import same_dates
from climate_vit.read_options import ReadOptions
from climate_vit.selection.task_data import Roles, TaskData
from climate_vit.times import Calendar, Period


class DataRequest(NamedTuple):
    """What chooses a run's data, beside the `data.*` keys.

    source: the card of the model in `init=`
    frozen: that card again, if light decoders are added to its model
    """

    task: type[TaskData]
    source: ModelCard | None
    frozen: ModelCard | None


@dataclass(frozen=True)
class Selection:
    """One dataset of a run. `required` are the channels that a key or a frozen model names."""

    dataset: GriddedDataset
    roles: Roles
    required: frozenset[Channel]
    periods: dict[str, Period]
    step: int

    @classmethod
    def of(
        cls,
        data: Data,
        keys: dict[str, Any],
        request: DataRequest,
        before: dict[str, Any] | None,
        first: "Selection | None" = None,
    ) -> "Selection":
        """`before` holds the keys as they were chosen when a continued run began.

        For a further dataset, `first` is the selection of the first one.
        """
        read_options = ReadOptions.from_keywords(keys)
        source, frozen = request.source, request.frozen
        catalogue = open_training_data(data, read_options, before, frozen)
        if source and source.pairing:
            source = None  # its channels had roles that a forecaster's do not
        known = (
            before["variables"] if before else [c.name for c in source.channels] if source else []
        )
        if frozen:
            roles = _with_decoders(catalogue, keys, frozen)
        else:
            roles = _roles(catalogue, keys, source, known)
        roles = request.task.roles(roles)
        dataset = GriddedDataset(catalogue, [*roles.outputs, *roles.forcings])
        step = step_of(dataset)
        dataset.require_maps(roles.outputs)
        if frozen and not (_can_run_on(frozen, dataset.grid) and step == frozen.step):
            raise InputError(
                f"A light decoder needs its model's grid, {frozen.grid}, and step, "
                f"{Calendar(frozen.calendar).format_step(frozen.step)}. Set data.region, "
                "data.resolution or data.step."
            )
        catalogue.note_passed_over(dataset.channels)
        report_unread(dataset, step)
        given = {name: (before or keys)[name] for name in SPLITS}
        if first:
            periods = split_further_dataset(dataset, given, first.held_out(dataset.calendar))
        else:
            periods = split_dataset(dataset, given)
        required = [*roles.diagnostics, *roles.forcings]
        if frozen or keys["variables"] is not None:
            required += roles.outputs
        return cls(dataset, roles, frozenset(required), periods, step)

    def held_out(self, calendar: Calendar) -> dict[str, Period]:
        """Its validation and test periods, in the calendar of another dataset."""
        own, found = self.dataset.calendar, {}
        for name in [name for name in SPLITS[1:] if name in self.periods]:
            period = self.periods[name]
            if own != calendar:
                # A monthly mean is dated at the month's beginning, and stands for all of it.
                last = max(period.last, int(self.times(name)[-1]) + self.step - 1)
                period = own.between(period.first, last)
            found[name] = same_dates(period, own, calendar)
        return found

    def times(self, *splits: str) -> np.ndarray:
        times = self.dataset.times
        return np.asarray(times[np.any([self.periods[name].holds(times) for name in splits], 0)])

    def arrays(self) -> list[tuple[GriddedDataset, np.ndarray]]:
        """What must be prepared for training: each dataset, with its times."""
        return [(self.dataset, self.times("train", "val"))]

    def in_training(self, dataset: GriddedDataset, times: np.ndarray) -> np.ndarray:
        """Which times of one of its `arrays` belong to training, and so to the statistics."""
        return self.periods["train"].holds(times)

    def longest_run(self, times: np.ndarray, split: str, history: int) -> int:
        """The longest rollout that a third of a period's samples among `times` still allow."""
        behind, ahead = unbroken_runs(times[self.periods[split].holds(times)], self.step)
        ahead = ahead[(behind >= history - 1) & (ahead > 0)]
        return int(np.quantile(ahead, 2 / 3, method="lower")) if len(ahead) else 1

    def require_samples(self, times: np.ndarray, split: str, history: int, steps: int) -> None:
        period = self.periods[split]
        if not len(complete_starts(times[period.holds(times)], self.step, history, steps)):
            keys = "train.rollout" if split == "train" else "train.val_steps and train.blend_steps"
            raise InputError(
                f"data.{split}={period} holds no sample: one needs {history + steps} times in a "
                f"row, {self.dataset.calendar.format_step(self.step)} apart and without missing "
                "values. Give a longer period, or lower model.history, model.context, "
                f"model.horizon or {keys}."
            )


def open_training_data(
    data: Data,
    read_options: ReadOptions,
    before: dict[str, Any] | None,
    frozen: ModelCard | None = None,
) -> Catalogue:
    """A continued run reads its files as it did `before`, and a frozen model as in its training."""
    if before and before.get("equal_months"):
        read_options = replace(read_options, equal_months=True)
    catalogue = open_catalogue(
        data, frozen.read_options.updated(read_options) if frozen else read_options
    )
    if before:
        return catalogue
    catalogue.require_members(read_options.member)
    return catalogue.in_equal_months()


def _can_run_on(frozen: ModelCard, grid: Grid) -> bool:
    """Earlier light decoders know their own grid alone."""
    takes_others = bool({"crop", "resolution"} & set(frozen.architecture.accepts))
    return grid.matches(frozen.grid) or (takes_others and not frozen.decoded)


def channel_names(value: object) -> list[str]:
    return [str(name) for name in (value if isinstance(value, list) else [value])]


def _roles(
    catalogue: Catalogue, keys: dict[str, Any], source: ModelCard | None, known: Sequence[str]
) -> Roles:
    """A channel keeps the role that it has in `init=`, unless a key gives it another.

    By default, accumulations are those among `known`, the channels of an earlier model or run.
    """
    named = {
        key: catalogue.pick(channel_names(keys[key]), f"data.{key}") if keys[key] != [] else []
        for key in ("diagnostics", "forcings")
        if keys[key] is not None
    }
    in_roles = [channel for channels in named.values() for channel in channels]
    if keys["variables"] is None:
        prefer = [*known, *(channel.name for channel in in_roles)]
        variables, taken = catalogue.pick(None, "data.variables", prefer=prefer), in_roles
    else:
        variables = catalogue.pick(channel_names(keys["variables"]), "data.variables")
        taken = [*in_roles, *variables]
    forcings, diagnostics = named.get("forcings", []), named.get("diagnostics", [])
    if source and "forcings" not in named:
        kept = [forcing for forcing in source.forcings if forcing not in taken]
        catalogue.require(kept, "the model in init= (unless you set 'data.forcings=[]')")
        forcings = kept
    if source and "diagnostics" not in named:
        kept = [c for c in source.diagnostics if c not in source.decoded and c not in forcings]
        diagnostics = [channel for channel in variables if channel in kept]
    forecast_by = {"diagnostics": diagnostics, "variables": variables if keys["variables"] else []}
    for key, channels in forecast_by.items():
        if both := [channel for channel in forcings if channel in channels]:
            raise InputError(
                f"{listing(both)} is in both data.forcings and data.{key}, but a forcing is never "
                "forecast. Take it out of one of them."
            )
    prognostic = [c for c in variables if c not in forcings and c not in diagnostics]
    return Roles((*prognostic, *diagnostics), tuple(diagnostics), tuple(forcings))


def _with_decoders(catalogue: Catalogue, keys: dict[str, Any], frozen: ModelCard) -> Roles:
    """The frozen model's roles, and the new channels as further diagnostics."""
    catalogue.require(frozen.all_channels, "the model in init=")
    if keys["forcings"] and set(
        catalogue.pick(channel_names(keys["forcings"]), "data.forcings")
    ) != set(frozen.forcings):
        raise InputError("A frozen model reads no new input. Leave data.forcings out.")
    given = [
        name
        for key in ("variables", "diagnostics")
        if keys[key]
        for name in channel_names(keys[key])
    ]
    known = [channel.name for channel in frozen.all_channels]
    wanted = catalogue.pick(given or None, "data.variables", prefer=known)
    new = tuple(channel for channel in wanted if channel.name not in known)
    if not new:
        raise InputError(
            f"train.tune=decoder needs a channel that the model lacks; it has {listing(known)}. "
            "Name one in data.variables."
        )
    return Roles((*frozen.channels, *new), (*frozen.diagnostics, *new), frozen.forcings)


def report_unread(dataset: GriddedDataset, step: int) -> None:
    """Name the parts of a step and the times that training does not read."""
    for note in dataset.period_notes(step):
        log.warning(note)
    if lost := len(dataset.all_times) - len(dataset.times):
        log.warning(f"{lost:,} times lack one of the channels, and are not used.")


def step_of(dataset: GriddedDataset) -> int:
    if dataset.step is None:
        spans = [
            f"{channel} ({dataset.calendar.between(*dataset.times_of(channel)[[0, -1]])})"
            for channel in dataset.channels
        ]
        raise InputError(
            f"{dataset.label} has {len(dataset.times)} time(s) at which all channels exist: "
            f"{listing(spans)}. Training needs a sequence. Add files, or choose channels with "
            "data.variables."
        )
    return dataset.step
