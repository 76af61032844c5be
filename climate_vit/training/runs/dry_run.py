"""What a run would do and take, from the headers of its files. No field value is read."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import psutil
import torch
from torch import Tensor

from climate_vit.console import format_bytes
from climate_vit.data.prepared.array import Prepared
from climate_vit.errors import InputError
from climate_vit.model.card import ModelCard
from climate_vit.model.step.climatology import term_count
from climate_vit.model.step.statistics import Statistics
from climate_vit.model.step.stepper import Stepper
from climate_vit.options import FLAG
from climate_vit.tasks import PairedTask
from climate_vit.tasks.samples import KEPT_TRUTH_BYTES
from climate_vit.training.loop.draws import Draws
from climate_vit.training.losses.objective import Objective
from climate_vit.training.optimisation.finetuning import initialise
from climate_vit.training.runs.paired_selection import PairedSelection
from climate_vit.training.runs.plan import Plan
from climate_vit.training.runs.plan_text import (
    Line,
    as_text,
    data_lines,
    model_lines,
    storage_lines,
)
from climate_vit.training.runs.selection import Selection
from climate_vit.training.sizing.footprint import (
    Footprint,
    PairedShapesOnly,
    ShapesOnly,
    Unfitted,
    footprint,
)

# Copies of a trained weight beside its gradient: itself, its average, and two of the optimiser.
_COPIES_IN_TRAINING = 4
_LIBRARY_BYTES = 2e8  # that torch and Lightning take once they compute
_ALLOCATOR_FACTOR = 1.15  # freed blocks that the allocator keeps
_UPDATING_SHARE = 0.85  # of a time budget; the rest is set-up and validation


@dataclass(frozen=True)
class CostEstimate:
    """The cost of a training run. Sizes are in bytes, and memory is that of one process.

    updates: at the nominal speed of the device, unless `train.steps` fixes them
    peak_memory: of main memory; `device_memory` is that of a GPU, and 0 without one
    cache_disk: what remains to be written of the prepared array; `run_disk` is the run's folder
    transfer: from remote stores, before compression
    """

    updates: int
    peak_memory: int
    device_memory: int
    cache_disk: int
    run_disk: int
    transfer: int
    text: str

    def __str__(self) -> str:
        return self.text


def estimate(plan: Plan, device: torch.device, precision: str, accumulation: int) -> CostEstimate:
    loaded = psutil.Process().memory_info().rss + _LIBRARY_BYTES
    steppers = [_blank_stepper(plan, selection) for selection in plan.selections]
    largest = max(
        (
            _footprint(plan, *pair, precision)
            for pair in zip(plan.selections, steppers, strict=True)
        ),
        key=lambda each: each.peak_bytes,
    )
    weights = _bytes(list(steppers[0].parameters()))
    trained = _bytes([weight for weight in steppers[0].parameters() if weight.requires_grad])
    statistics = _bytes([buffer for stepper in steppers for buffer in stepper.buffers()])
    if issubclass(task := plan.request.task, PairedTask):
        statistics += sum(task.estimator.fitted_bytes(stepper.card) for stepper in steppers)
    state = 4 * plan.problem.state_values
    replay = plan.recipe.replay * plan.architecture.past * state
    held = statistics + weights + (_COPIES_IN_TRAINING - 1) * trained
    computing = held + _ALLOCATOR_FACTOR * largest.peak_bytes
    # The best weights, the mean that identifies the data, and batches that are read ahead.
    batches_ahead = 1 + 2 * plan.recipe.workers
    in_main_memory = loaded + weights + state + batches_ahead * largest.batch_bytes
    in_main_memory += replay / plan.process_group.size
    validated = plan.recipe.val_starts * max(plan.recipe.val_steps, plan.recipe.blend_steps)
    in_place = sum(storage.in_place for storage in plan.storages)
    in_main_memory += in_place * min(validated * state, KEPT_TRUTH_BYTES)
    on_cpu = device.type == "cpu"
    peak = in_main_memory + (computing if on_cpu else held)

    arrays = [storage.copy for storage in plan.storages]
    checkpoint = held + weights + replay
    figures = {
        "updates": _updates(plan, largest, accumulation),
        "peak_memory": round(peak),
        "device_memory": 0 if on_cpu else round(computing),
        "cache_disk": sum(array.to_write for array in arrays),
        "run_disk": statistics + weights + 3 * checkpoint,  # two are kept while a third is written
        "transfer": sum(array.to_transfer for array in arrays),
    }
    lines = [
        line
        for s, stepper in zip(plan.selections, steppers, strict=True)
        for line in _data(s, stepper.card)
    ]
    lines += storage_lines(plan)
    lines += model_lines(plan, steppers, f"{device.type}, {precision}")
    lines += _cost_lines(plan, figures, sum(array.size for array in arrays), device)
    return CostEstimate(**figures, text=as_text(lines))


def _data(selection: Selection, card: ModelCard) -> list[Line]:
    periods = [
        (f"data.{name}", f"{period}: {len(selection.times(name)):,} times")
        for name, period in selection.periods.items()
    ]
    return [*data_lines(card), *periods]


def _cost_lines(
    plan: Plan, figures: dict[str, int], prepared: int, device: torch.device
) -> list[Line]:
    sizes = {name: format_bytes(size) for name, size in figures.items()}
    updates = f"{figures['updates']:,}"
    if figures["updates"] != plan.recipe.steps:
        updates = f"about {updates}, at the nominal speed of a {device.type} device"
    memory = f"about {sizes['peak_memory']} at the peak"
    if figures["device_memory"]:
        memory += f", and {sizes['device_memory']} on the {device.type} device"
    if plan.process_group.size > 1:
        memory += ", for each process"
    available = psutil.virtual_memory().total
    if figures["peak_memory"] * plan.process_group.local_size > available:
        memory += f"; this machine has only {format_bytes(available)}"
    disk = f"about {sizes['run_disk']} for the run"
    if prepared:
        disk = (
            f"{format_bytes(prepared)} of prepared data in the cache, {sizes['cache_disk']} of it "
            f"still to write; {disk}"
        )
    return [
        ("Updates", updates),
        ("Memory", memory),
        ("Disk", disk),
        ("Transfer", f"up to {sizes['transfer']}" if figures["transfer"] else "none"),
    ]


def _bytes(tensors: Sequence[Tensor]) -> int:
    return sum(tensor.nbytes for tensor in tensors)


def _blank_stepper(plan: Plan, selection: Selection) -> Stepper:
    """An untrained model whose statistics have the right shapes, and no real values."""
    card = plan.card(selection, selection.roles, selection.dataset.catalogue.statics)
    count, shape = len(card.all_channels), card.grid.shape

    def ones(*sizes: int) -> Tensor:
        return torch.ones(()).expand(sizes)

    cycles = {}
    if card.architecture.normalisation == "cycle":
        for channel in card.all_channels:
            side = card.coarsening.get(channel.name, 1)
            cycles[channel.name] = ones(term_count(card), *(math.ceil(n / side) for n in shape))
    statistics = Statistics(
        mean=ones(count, *shape),
        std=ones(count),
        tendency_std=ones(len(card.architecture.intervals), count),
        statics=ones(len(card.statics), *shape),
        static_moments=ones(2, len(card.statics)),
        cycles=cycles,
        largest_anomaly=ones(count if card.architecture.damping else 0),
        fitted=Unfitted.fit(card) if card.pairing else {},
    )
    stepper = Stepper(card, statistics)
    if sources := plan.request.sources_for(selection.dataset):
        initialise(stepper, sources, plan.recipe)
    return stepper


def _footprint(plan: Plan, selection: Selection, stepper: Stepper, precision: str) -> Footprint:
    dataset, roles, recipe = selection.dataset, selection.roles, plan.recipe
    times = selection.times("train")
    samples = ShapesOnly(
        Prepared(Path(), times, (len(times), len(dataset.channels), *dataset.grid.shape)),
        dataset.channels,
        roles.outputs,
        roles.forcings,
        times,
        selection.step,
        plan.architecture.past,
        dataset.calendar,
    )
    if isinstance(selection, PairedSelection):
        samples = PairedShapesOnly(
            **vars(samples),
            pairing=selection.pairing,
            reader=selection.inputs,
            mean=torch.zeros(0),
            input_mean=torch.zeros(0),
            input_std=torch.zeros(0),
        )
    task = plan.request.task(samples, recipe, plan.process_group)
    if isinstance(task, PairedTask):
        task.estimator = Unfitted
    objective = Objective(stepper, task, plan.trained(roles), seed=0)
    draws = Draws([task], plan.architecture, plan.budget(), seed=0)
    try:
        return footprint(stepper, objective, draws, low_precision=precision != "32-true")
    except InputError as error:
        raise InputError(
            f"{FLAG.dry_run} follows an update on tensors without values, and that failed. "
            f"{error} If it needs their values, train without {FLAG.dry_run}."
        ) from error


def _updates(plan: Plan, largest: Footprint, accumulation: int) -> int:
    recipe = plan.recipe
    most, seconds = recipe.steps or math.inf, recipe.time
    if seconds is None:
        return int(most)
    per_sample = plan.problem.seconds_per_sample(plan.architecture, largest.operations)
    lengths = [1 if recipe.replay else recipe.rollout_at(at) for at in np.linspace(0, 0.99, 100)]
    batches_per_second = np.mean([1 / (n * recipe.batch_size_at(n) * per_sample) for n in lengths])
    return int(min(_UPDATING_SHARE * seconds * batches_per_second / accumulation, most))
