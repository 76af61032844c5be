"""The datasets that a command names, and what their keys select of each."""

from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any, NamedTuple

from climate_vit.data.conventions.variable_keys import refusing_unused_keys
from climate_vit.data.readers.catalogue import Data
from climate_vit.errors import InputError
from climate_vit.options import FLAG
from climate_vit.read_options import ReadOptions
from climate_vit.selection import TASK_DATA
from climate_vit.selection.paired import PairedData
from climate_vit.selection.task_data import TaskData
from climate_vit.training.configuration import (
    data_keys,
    listed_data_keys,
)
from climate_vit.training.overrides import Overrides
from climate_vit.training.runs.paired_selection import PairedSelection
from climate_vit.training.runs.selection import DataRequest, Selection


class DataSet(NamedTuple):
    """Files or a dataset, with their `data.*` keys and, for a task that reads any, their inputs."""

    data: Data
    keys: dict[str, Any]
    inputs: Data | None = None


# A further dataset as Python gives it: the data, its `data.*` overrides, and perhaps its inputs.
Further = tuple[Data, Overrides] | tuple[Data, Overrides, Data]


def further_data_sets(also: Sequence[Further]) -> list[DataSet]:
    return [DataSet(data, data_keys(keys), *inputs) for data, keys, *inputs in also]


def data_sets(
    data: Data,
    inputs: Data | None,
    config: dict[str, Any],
    also: Sequence[DataSet],
    task: type[TaskData],
) -> list[DataSet]:
    for key, value in (("out", config["out"]), ("data.paths", config["data"]["paths"])):
        if value is not None:
            raise InputError(
                f"The key {key} is for scripts/train.py. Here, name the data first, and the run's "
                f"folder with {FLAG.out}."
            )
    listed = [DataSet(keys["paths"] or [], keys) for keys in map(listed_data_keys, config["also"])]
    sets = [
        each._replace(inputs=each.keys["inputs"]) if each.inputs is None else each
        for each in (DataSet(data, config["data"], inputs), *listed, *also)
    ]
    if not issubclass(task, PairedData):
        return sets
    return [
        DataSet(*own, each.inputs)
        for each in sets
        for own in task.datasets_in(each.data, each.keys)
    ]


def select(
    sets: Sequence[DataSet], request: DataRequest, before: Sequence[dict[str, Any]] | None = None
) -> list[Selection]:
    """`before` holds each dataset's keys as they were chosen when a continued run began."""
    selections: list[Selection] = []
    earlier_keys = [None] * len(sets) if before is None else before
    with ExitStack() as key_checks:
        for each, earlier in zip(sets, earlier_keys, strict=True):
            if not before:
                key_checks.enter_context(refusing_unused_keys(ReadOptions.from_keywords(each.keys)))
            first = selections[0] if selections else None
            _refuse_other_tasks_data(request.task, each.keys, each.inputs is not None)
            if issubclass(request.task, PairedData):
                found: Selection = PairedSelection.of_pair(
                    each.data, each.inputs, each.keys, request, earlier, first
                )
            else:
                found = Selection.of(each.data, each.keys, request, earlier, first)
            selections.append(found)
    return selections


def _refuse_other_tasks_data(task: type[TaskData], keys: dict[str, Any], has_inputs: bool) -> None:
    """Refuse the inputs and the `data.*` keys of one dataset, if the task does not read them."""
    if has_inputs and not issubclass(task, PairedData):
        raise InputError(
            f"{FLAG.inputs} is for a task that predicts one dataset from another. Add "
            "task=downscale or task=project, or leave it out."
        )
    for name, value in keys.items():
        key = f"data.{name}"
        is_role = name in ("forcings", "diagnostics")
        readers = [f"task={t.name}" for t in TASK_DATA.values() if key in t.keys and not is_role]
        if value not in (None, []) and readers and key not in task.keys:
            raise InputError(
                f"{key} would have no effect: it is for {' or '.join(readers)}. Leave it out."
            )
    if issubclass(task, PairedData):
        for key in ("data.forcings", "data.diagnostics"):
            if keys[key.removeprefix("data.")] and key not in task.keys:
                raise InputError(
                    f"{key} is for forecasts. With task={task.name}, data.variables names the "
                    "outputs, and data.input_variables the inputs."
                )
