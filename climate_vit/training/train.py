"""Training: from files and keys to a run folder."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any

import lightning

from climate_vit.console import log
from climate_vit.data.prepared.in_place import InPlace
from climate_vit.data.prepared.storage import TrainingArray, choose_storage, opened
from climate_vit.data.readers.catalogue import Data, PathLike
from climate_vit.errors import InputError
from climate_vit.forecast.binding import bind
from climate_vit.forecast.forecaster import Forecaster
from climate_vit.forecast.loading import load
from climate_vit.forecast.predictor import Predictor
from climate_vit.migrations.runs import migrated_command
from climate_vit.model.devices import device_name
from climate_vit.model.step.stepper import Stepper
from climate_vit.model.weights.transfer import tie
from climate_vit.options import FLAG
from climate_vit.outputs import CHECKPOINTS, LOG_FILE, MODEL_FILE, writing
from climate_vit.parallel.cluster import launched_group
from climate_vit.parallel.group import SINGLE_PROCESS, ProcessGroup
from climate_vit.parallel.launch import on_devices
from climate_vit.parallel.scheduler import on_scheduler
from climate_vit.tasks import PairedTask, task_named
from climate_vit.training.configuration import compose_config
from climate_vit.training.loop.checkpoints import Checkpoints, State
from climate_vit.training.loop.fitting import Job, RunOutcome, fit, seeded, within_memory
from climate_vit.training.loop.loader import DataWait
from climate_vit.training.loop.trainer import devices_asked, make_trainer
from climate_vit.training.loop.validation import Validation
from climate_vit.training.loss_curve import save_loss_curve
from climate_vit.training.losses.objective import Objective
from climate_vit.training.optimisation.finetuning import initialise
from climate_vit.training.overrides import Overrides
from climate_vit.training.prepare import wanted_arrays
from climate_vit.training.runs import dry_run, plan_text
from climate_vit.training.runs.data_sets import (
    DataSet,
    Further,
    data_sets,
    further_data_sets,
    select,
)
from climate_vit.training.runs.folder import RunFolder
from climate_vit.training.runs.paired_selection import PairedSelection
from climate_vit.training.runs.paired_set import PairedSet
from climate_vit.training.runs.plan import Plan
from climate_vit.training.runs.record import chosen_keys, starting_digest
from climate_vit.training.runs.request import RunRequest
from climate_vit.training.runs.selection import DataRequest
from climate_vit.training.runs.training_set import TrainingSet
from climate_vit.training.runs.unused_keys import refuse_unused_keys

# A continued run takes these from the command, and all its other choices from the folder.
_OWN_KEYS = ("workers", "recompute", "compile")


def train(
    fields: Data,
    overrides: Overrides = (),
    *,
    out: PathLike,
    inputs: Data | None = None,
    also: Sequence[Further] = (),
    config_dir: PathLike | None = None,
) -> Forecaster | Predictor:
    """Train a model on a dataset or paths, into a folder. Repeating the call continues it.

    overrides: configuration keys, as `["train.time=5min"]` or `{"train.time": "5min"}`
    inputs: what the fields are predicted from, with `task=downscale` or `task=project`
    also: further datasets, each as `(data, overrides)` or `(data, overrides, inputs)`
    config_dir: a folder with `model/` and `task/` YAML files of your own
    """
    config = compose_config(overrides, config_dir)
    run_training(fields, config, Path(out), further_data_sets(also), inputs=inputs)
    return load(out)


def plan_training(
    fields: Data,
    overrides: Overrides = (),
    *,
    inputs: Data | None = None,
    also: Sequence[Further] = (),
    config_dir: PathLike | None = None,
) -> dry_run.CostEstimate:
    """What `train` would do with these arguments, and take. It reads no field values."""
    config = compose_config(overrides, config_dir)
    return estimate_training(fields, config, None, further_data_sets(also), inputs)


def run_training(
    data: Data,
    config: dict[str, Any],
    run: Path,
    also: Sequence[DataSet] = (),
    callbacks: Sequence[lightning.Callback] = (),
    inputs: Data | None = None,
) -> RunOutcome:
    task = task_named(config["train"]["objective"])
    sets, run = data_sets(data, inputs, config, also, task), run.expanduser()
    config = config | {"also": [each.keys for each in sets[1:]]}
    folder = RunFolder(run)
    folder.require_ours()
    config = migrated_command(config, folder.stored)
    job = partial(_on_rank, sets, config, run, callbacks)
    outcome = on_devices(devices_asked(config["trainer"], run), job)
    for warning in outcome.warnings:
        log.warning(warning)
    return outcome


def estimate_training(
    data: Data,
    config: dict[str, Any],
    run: Path | None,
    also: Sequence[DataSet] = (),
    inputs: Data | None = None,
) -> dry_run.CostEstimate:
    """With `run`, a command that could not write there is refused as the real one would be."""
    task = task_named(config["train"]["objective"])
    sets, stored = data_sets(data, inputs, config, also, task), {}
    config = config | {"also": [each.keys for each in sets[1:]]}
    if run:
        folder = RunFolder(run.expanduser())
        folder.require_ours()
        stored = folder.stored
        config = migrated_command(config, stored)
    devices = devices_asked(config["trainer"], run or Path())
    process_group = launched_group() or ProcessGroup(0, devices, 0, devices)
    placement = {"devices": 1, "num_nodes": 1, "strategy": "auto", "logger": False}
    trainer = make_trainer(config["trainer"] | placement, Path(), ProcessGroup())
    with seeded(config["seed"]):
        folder = RunFolder(run or Path())
        plan = _plan(sets, config, folder, stored, trainer, process_group, SINGLE_PROCESS)
        device, accumulation = trainer.strategy.root_device, trainer.accumulate_grad_batches
        return dry_run.estimate(plan, device, str(trainer.precision), accumulation)


def _plan(
    sets: list[DataSet],
    config: dict[str, Any],
    folder: RunFolder,
    stored: Mapping[str, Any],
    trainer: lightning.Trainer,
    process_group: ProcessGroup,
    planners: ProcessGroup,
) -> Plan:
    """Plan a run, refusing what can be refused from headers. `stored` is of a run to continue.

    `planners` are the processes that make this call: the run's, or one alone in a dry run.
    """
    before = None
    if stored:
        folder.require_same_keys(config)
        chosen, own = stored["chosen"], {key: config["train"][key] for key in _OWN_KEYS}
        config = config | {"model": chosen["model"], "train": chosen["train"] | own}
        before = [chosen["data"], *chosen["also"]]
    request = RunRequest.of(config, continued=bool(stored))
    if len(sets) > 1 and request.frozen:
        raise InputError(f"A light decoder learns from one dataset. Leave {FLAG.also} out.")
    if len(sets) > 1 and process_group.size > 1 and config["trainer"].get("strategy") == "fsdp":
        raise InputError(
            "trainer.strategy=fsdp cannot divide weights that several datasets share. Use ddp, "
            f"or leave {FLAG.also} out."
        )
    source, frozen = next(iter(request.sources), None), request.frozen
    of_data = DataRequest(
        request.task, source.card if source else None, frozen.card if frozen else None
    )
    selections = select(sets, of_data, before)
    dataset = selections[0].dataset
    if request.frozen and not request.frozen.card.grid.matches(dataset.grid):
        adapted, _ = bind([request.frozen], sets[0].data, dataset.catalogue.read_options)
        request = replace(request, sources=[adapted])
    # Ranks may see different disks, but must all read equally far ahead.
    storages = planners.on_rank_zero(lambda: choose_storage(wanted_arrays(sets, selections)))
    plan = Plan(request, selections, trainer.strategy.root_device, process_group, storages)
    refuse_unused_keys(plan, config, continued=bool(stored))
    return plan


def _on_rank(
    given: list[DataSet],
    asked: dict[str, Any],
    run: Path,
    callbacks: Sequence[lightning.Callback],
    process_group: ProcessGroup,
) -> RunOutcome:
    folder = RunFolder(run)
    with ExitStack() as stack:
        stack.enter_context(within_memory())
        process_group.on_rank_zero(lambda: stack.enter_context(folder.held()))
        stored = process_group.on_rank_zero(lambda: folder.stored)
        trainer = make_trainer(asked["trainer"], run, process_group)
        plan = _plan(given, asked, folder, stored, trainer, process_group, process_group)
        log.info(plan_text.as_text(plan_text.storage_lines(plan)))
        with on_scheduler() as scheduler:
            arrays = _arrays(plan, stack)
            sets = _training_sets(plan, arrays)
            scheduler.close()
        plan.fit_to([each.clean for each in sets])
        digest = process_group.on_rank_zero(lambda: starting_digest(sets, asked["init"]))
        if stored:
            folder.require_same_data(digest)
            if "outcome" in stored and (run / MODEL_FILE).exists():
                log.info(f"The run in {run} has finished already.")
                return RunOutcome(**stored["outcome"])

        process_group.gather(None)  # the budget begins once every rank has its data
        budget = plan.budget()
        wait = DataWait([array for array in arrays if isinstance(array, InPlace)])
        stack.enter_context(seeded(asked["seed"]))
        state = Checkpoints(run / CHECKPOINTS, process_group).newest() if stored else None
        steppers = [_stepper(each, plan, state, number) for number, each in enumerate(sets)]
        tie(steppers)
        chosen = chosen_keys(given, asked, plan, steppers, str(trainer.precision))
        cards = [stepper.card for stepper in steppers]
        for stepper in steppers:
            notes = stored.get("notes", stepper.card.training["notes"])
            card = stepper.card.having_seen("also", cards)
            early = stored.get("early_limiter", card.early_limiter)
            stepper.card = replace(
                card, config=chosen, training={"notes": notes}, early_limiter=early
            )
        device = f"{device_name(trainer.strategy.root_device)}, {trainer.precision}"
        log.info(plan_text.as_text(plan_text.model_lines(plan, steppers, device)))
        notes = [note for stepper in steppers for note in stepper.card.training["notes"]]
        process_group.on_rank_zero(lambda: folder.begin(asked, chosen, digest, notes))

        job = _job(sets, steppers, plan, asked, state, wait)
        del state
        sets.clear()
        with writing(run):
            try:
                outcome = fit(trainer, job, budget, run, callbacks)
            finally:
                if process_group.is_rank_zero and (run / LOG_FILE).exists():
                    save_loss_curve(run / LOG_FILE, run / "loss.png", steppers[0].card.simulated)
        process_group.on_rank_zero(lambda: folder.finish(asdict(outcome)))
        return outcome


def _arrays(plan: Plan, stack: ExitStack) -> list[TrainingArray]:
    """Those of each selection in turn. A copy of data in memory lasts until `stack` closes."""
    wanted = [array for selection in plan.selections for array in selection.arrays()]
    return [
        stack.enter_context(opened(dataset, times, storage, plan.process_group))
        for (dataset, times), storage in zip(wanted, plan.storages, strict=True)
    ]


def _training_sets(plan: Plan, all_arrays: Sequence[TrainingArray]) -> list[TrainingSet]:
    sets: list[TrainingSet] = []
    task, pool, unused = plan.request.task, [], iter(all_arrays)
    for selection in plan.selections:
        arrays = [next(unused) for _ in selection.arrays()]
        if not isinstance(selection, PairedSelection):
            sets.append(TrainingSet(selection, *arrays))
            continue
        sets.append(paired := PairedSet(selection, *arrays))
        if issubclass(task, PairedTask) and task.pools_datasets:
            pool.append(paired)
            paired.pool = pool
    return sets


def _stepper(data_set: TrainingSet, plan: Plan, state: State | None, number: int) -> Stepper:
    stepper, past = data_set.stepper(plan, state, number), plan.architecture.past
    lines = [
        *plan_text.data_lines(stepper.card),
        ("data.train", data_set.account("train", past)),
        ("data.val", data_set.account("val", past)),
        ("data.test", stepper.card.periods.get("test", "none")),
    ]
    if sources := plan.request.sources_for(data_set.selection.dataset):
        lines += [("init", line) for line in initialise(stepper, sources, plan.recipe).lines()]
    log.info(plan_text.as_text(lines))
    return stepper


def _job(
    sets: Sequence[TrainingSet],
    steppers: list[Stepper],
    plan: Plan,
    asked: dict[str, Any],
    state: State | None,
    wait: DataWait,
) -> Job:
    objectives, validations = [], []
    for each, stepper in zip(sets, steppers, strict=True):
        training, validation = (
            plan.request.task(
                each.samples(split, plan.architecture.past), plan.recipe, plan.process_group
            )
            for split in ("train", "val")
        )
        objectives.append(Objective(stepper, training, plan.trained(each.roles), asked["seed"]))
        validations.append(Validation(validation, objectives[-1]))
    interval = asked["trainer"].get("val_check_interval")
    return Job(steppers, objectives, validations, interval, state, wait)
