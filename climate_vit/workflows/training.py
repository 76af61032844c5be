"""Training: from files and keys to a run folder."""

import hashlib
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

import xarray as xr
from lightning import Callback

from climate_vit.console import log
from climate_vit.data.assembly.splits import SPLITS
from climate_vit.data.prepared.array import prepare
from climate_vit.data.readers.catalogue import Data, PathLike, paths_of
from climate_vit.errors import InputError
from climate_vit.forecast.forecaster import Forecaster
from climate_vit.model.card import ModelCard
from climate_vit.model.step.stepper import Stepper
from climate_vit.model.weights.file import weights_digest
from climate_vit.model.weights.transfer import Account, tie
from climate_vit.outputs import LOG_FILE, MODEL_FILE, writing
from climate_vit.parallel.group import ProcessGroup
from climate_vit.parallel.launch import on_devices
from climate_vit.report.loss_curve import save_loss_curve
from climate_vit.times import format_duration
from climate_vit.training.budget import Budget
from climate_vit.training.loop.fitting import Job, Outcome, fit, seeded, within_memory
from climate_vit.training.loop.trainer import devices_asked, make_trainer
from climate_vit.training.optimisation.finetuning import initialise
from climate_vit.training.recipe import Recipe
from climate_vit.workflows.configuration import compose_config, data_keys, listed_data_keys
from climate_vit.workflows.planning import Plan, Request
from climate_vit.workflows.run_folder import RunFolder
from climate_vit.workflows.training_set import Selection, TrainingSet

DataSet = tuple[Data, dict[str, Any]]

# A continued run takes these from the command, and all its other choices from the folder.
_OWN_KEYS = ("workers", "recompute", "compile")


def train(
    fields: Data,
    overrides: Sequence[str] = (),
    *,
    out: PathLike,
    also: Sequence[tuple[Data, Sequence[str]]] = (),
) -> Forecaster:
    """Train a forecaster on a dataset or paths, with `key=value` overrides, into a folder.

    Repeating the call continues its run.

    `also` holds further data sets for pre-training, each with its own `data.*` overrides.
    """
    others = [(data, data_keys(keys)) for data, keys in also]
    run_training(fields, compose_config(overrides), Path(out), others)
    return Forecaster.load(out)


def run_training(
    data: Data,
    config: dict[str, Any],
    run: Path,
    also: Sequence[DataSet] = (),
    callbacks: Sequence[Callback] = (),
) -> Outcome:
    listed = [(keys["paths"] or [], keys) for keys in map(listed_data_keys, config["also"])]
    given = [(data, config["data"]), *listed, *also]
    config, run = config | {"also": [keys for _, keys in given[1:]]}, run.expanduser()
    RunFolder(run).require_ours()
    job = partial(_on_rank, given, config, run, callbacks)
    return on_devices(devices_asked(config["trainer"], run), job)


def _on_rank(
    given: list[DataSet],
    asked: dict[str, Any],
    run: Path,
    callbacks: Sequence[Callback],
    process_group: ProcessGroup,
) -> Outcome:
    folder = RunFolder(run)
    with ExitStack() as stack:
        stack.enter_context(within_memory())
        process_group.on_rank_zero(lambda: stack.enter_context(folder.held()))
        config, stored = asked, process_group.on_rank_zero(lambda: folder.stored)
        if stored:
            folder.require_same_keys(asked)
            own = {key: asked["train"][key] for key in _OWN_KEYS}
            chosen = stored["chosen"]
            config = asked | {"model": chosen["model"], "train": chosen["train"] | own}
        request, trainer = Request.of(config), make_trainer(config["trainer"], run, process_group)
        if len(given) > 1 and request.frozen:
            raise InputError("A light decoder learns from one data set. Leave --also out.")
        if (
            len(given) > 1
            and process_group.size > 1
            and config["trainer"].get("strategy") == "fsdp"
        ):
            raise InputError(
                "trainer.strategy=fsdp cannot divide weights that several data sets share. Use "
                "ddp, or leave --also out."
            )
        selections = [Selection.of(data, keys, request.frozen) for data, keys in given]
        device = trainer.strategy.root_device
        plan = Plan(request, selections, device, process_group)
        times = [selection.times("train", "val") for selection in selections]
        plan.recipe(times)  # refuses what it can before any data is read

        sets = [
            TrainingSet(
                selection, stack.enter_context(prepare(selection.record, own, process_group))
            )
            for selection, own in zip(selections, times, strict=True)
        ]
        recipe, past = plan.recipe([each.clean for each in sets]), plan.architecture.past
        process_group.gather(None)  # the budget begins once every rank has its data
        budget = Budget(recipe.time, recipe.steps, process_group)
        stack.enter_context(seeded(config["seed"]))
        steppers = [_stepper(each, plan, recipe) for each in sets]
        tie(steppers)
        _announce(
            steppers,
            recipe,
            f"{process_group.size} x " * (process_group.size > 1)
            + f"{device.type}, {trainer.precision}",
        )

        data = [_data_keys(data, s.card) for (data, _), s in zip(given, steppers, strict=True)]
        chosen = {
            "data": data[0],
            "also": data[1:],
            "model": plan.architecture.as_keys(),
            "train": asdict(recipe) | {"time": recipe.time and format_duration(recipe.time)},
            "trainer": config["trainer"] | {"precision": str(trainer.precision)},
            "seed": config["seed"],
            "init": config["init"],
        }
        steppers[0].card.config.update(chosen)
        process_group.on_rank_zero(lambda: folder.begin(asked, chosen, _digest(sets, request)))
        if "outcome" in stored and (run / MODEL_FILE).exists():
            log.info(f"The run in {run} has finished already.")
            return Outcome(**stored["outcome"])
        training, validation = ([s.samples(split, past) for s in sets] for split in SPLITS[:2])
        learnt = len(request.frozen.card.channels) if request.frozen else 0
        job = Job(steppers, training, validation, recipe, config["seed"], learnt)
        with writing(run):
            try:
                outcome = fit(trainer, job, budget, run, callbacks)
            finally:
                if process_group.is_rank_zero and (run / LOG_FILE).exists():
                    save_loss_curve(run / LOG_FILE, run / "loss.png", steppers[0].card.simulated)
        process_group.on_rank_zero(lambda: folder.finish(asdict(outcome)))
        return outcome


def _digest(sets: Sequence[TrainingSet], request: Request) -> str:
    """Of what a run starts from, wherever its files lie."""
    digest = hashlib.sha256(weights_digest(request.sources).encode())
    for each in sets:
        states = each.prepared.open()
        digest.update(repr((each.channels, str(each.selection.record.grid))).encode())
        digest.update(each.clean.tobytes() + each.statistics.mean.astype("f4").tobytes())
        for state in states[:: -(-len(states) // 32)]:
            digest.update(state.tobytes())
    return digest.hexdigest()


def _stepper(data_set: TrainingSet, plan: Plan, recipe: Recipe) -> Stepper:
    sources = plan.request.sources_for(data_set.selection)
    stepper = data_set.stepper(
        plan.architecture, next(iter(sources), None), objective=recipe.objective
    )
    account = initialise(stepper, sources, recipe) if sources else Account()
    card, past = stepper.card, plan.architecture.past
    _tell(
        ("Channels", ", ".join(map(str, card.channels)) + " (simulated)" * card.simulated),
        ("Static", ", ".join(map(str, card.statics))),
        ("Grid", f"{card.grid}, every {format_duration(card.step)}"),
        ("data.train", data_set.account("train", past)),
        ("data.val", data_set.account("val", past)),
        ("data.test", card.periods.get("test", "none: no times are left")),
        *(("init", line) for line in account.lines() if sources),
    )
    return stepper


def _data_keys(data: Data, card: ModelCard) -> dict[str, Any]:
    """With every choice filled in."""
    return {
        "paths": None if isinstance(data, xr.Dataset | xr.DataArray) else paths_of(data),
        "variables": [channel.name for channel in card.channels],
        **{name: card.periods.get(name) for name in SPLITS},
        **asdict(card.reading),
    }


def _announce(steppers: Sequence[Stepper], recipe: Recipe, machine: str) -> None:
    a = steppers[0].card.architecture
    weights = {parameter for stepper in steppers for parameter in stepper.parameters()}
    total, trained = (
        sum(w.numel() for w in weights if w.requires_grad or f) for f in (True, False)
    )
    budget = f"time={format_duration(recipe.time)}" if recipe.time else f"steps={recipe.steps}"
    _tell(
        (
            "Model",
            f"{a.name} ({a.backbone}), width {a.width}, depth {a.depth}, heads {a.heads}, patch "
            f"size {a.patch_size}, history {a.past}: {total / 1e6:.2f} M weights"
            + f", {trained:,} of them trained"
            * (trained < total),
        ),
        (
            "Budget",
            f"train.{budget} on {machine}; batch size {recipe.batch_size}, "
            f"rollouts of up to {recipe.rollout} steps"
            + " by replay" * bool(recipe.replay)
            + "; an ensemble" * recipe.ensemble,
        ),
    )


def _tell(*lines: tuple[str, str]) -> None:
    for name, text in lines:
        if text:
            log.info(f"{name:<11}{text}")
